//! Checks `pluginConfig`, and fills in each plugin's defaults.

use std::{collections::BTreeSet, time::Duration};

use super::{
    plugins::{Merged, runs},
    selectors,
    values::{duration, percent},
};
use crate::{
    Catalog, Cause, Concern, FieldPath, SchedulerProfileSpec, Suggestion,
    catalog::{FIT, GANGS, SPREAD, built_in},
    findings::Findings,
    names,
    resolved::{
        Args, ExtensionPoint, FitArgs, GangArgs, InterPodAffinityArgs, PreemptionArgs,
        SpreadDefaults, Strategy,
    },
    spec::{
        CurvePoint, DefaultingType, DisruptionMode, PluginArgs, PluginConfig, ResourceWeight,
        ScoringStrategy, ScoringStrategyType, owners,
    },
};

const FRAGMENTATION: &str = "Fragmentation";
const MAX_FRAGMENTATION_RESOURCES: usize = 8;
const NATIVE_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// One plugin's arguments, empty if the spec gives none, and where they are.
struct Given<'a> {
    args: &'a PluginArgs,
    path: FieldPath,
}

pub(super) fn resolve(
    spec: &SchedulerProfileSpec,
    plugins: &Merged,
    catalog: &Catalog,
    findings: &mut Findings,
) -> Args {
    check_entries(&spec.plugin_config, plugins, catalog, findings);

    let none = PluginArgs::default();
    let of = |name: &str| match spec.plugin_config.iter().position(|it| it.name == name) {
        Some(index) => {
            Given { args: &spec.plugin_config[index].args, path: entry_path(index).field("args") }
        }
        None => Given { args: &none, path: FieldPath::spec().field("pluginConfig") },
    };
    let (affinity, inter_pod) = (of("NodeAffinity"), of("InterPodAffinity").args);
    if let Some(added) = &affinity.args.added_affinity {
        selectors::check_node_affinity(added, &affinity.path.field("addedAffinity"), findings);
    }
    let rules = of("Rules");
    let devices = of("DynamicResources");
    let filter_timeout = devices.args.filter_timeout.as_deref();
    let volumes = of("VolumeBinding");
    let bind_timeout = volumes.args.bind_timeout_seconds;

    let mut args = Args {
        fit: fit(&of(FIT), findings),
        balanced_resources: balanced(&of("NodeResourcesBalancedAllocation"), findings),
        fragmentation_resources: fragmentation(&of(FRAGMENTATION), plugins, findings),
        added_affinity: affinity.args.added_affinity.clone(),
        preemption: preemption(&of("DefaultPreemption"), findings),
        spread_defaults: spread(&of(SPREAD), findings),
        inter_pod_affinity: InterPodAffinityArgs {
            hard_pod_affinity_weight: percent(inter_pod.hard_pod_affinity_weight.unwrap_or(1)),
            ignore_preferred_terms_of_existing_pods: inter_pod
                .ignore_preferred_terms_of_existing_pods
                .unwrap_or(false),
        },
        volume_shape: Some(curve(&volumes.args.shape, &volumes.path, findings))
            .filter(|points| !points.is_empty()),
        volume_bind_timeout: Duration::from_secs(bind_timeout.map_or(600, i64::unsigned_abs)),
        device_filter_timeout: duration(
            filter_timeout,
            devices.path.field("filterTimeout"),
            findings,
        )
        .unwrap_or(Duration::from_secs(10)),
        device_binding_timeout: binding_timeout(&devices, findings),
        rules: super::rules::resolve(rules.args, &rules.path, findings),
        gangs: gangs(&of(GANGS), findings),
        custom: (spec.plugin_config.iter())
            .filter_map(|config| Some((config.name.clone(), config.args.custom.clone()?)))
            .collect(),
    };
    leave_to_extenders(spec, &mut args.fit, &of(FIT).path, findings);
    if spreading_undoes_packing(&args, plugins) {
        findings.warn(of(FIT).path.field("scoringStrategy"), Concern::SpreadingUndoesPacking);
    }
    args
}

fn binding_timeout(Given { args, path }: &Given, findings: &mut Findings) -> Duration {
    let path = path.field("bindingTimeout");
    let timeout = duration(args.binding_timeout.as_deref(), path.clone(), findings);
    if timeout.is_some_and(|timeout| timeout < Duration::from_secs(1)) {
        findings.refuse(path, Cause::Other("must be at least 1s".into()));
    }
    timeout.unwrap_or(Duration::from_secs(600))
}

fn entry_path(index: usize) -> FieldPath {
    FieldPath::spec().field("pluginConfig").index(index)
}

/// Checks that each entry names a plugin, once, and holds only that plugin's fields.
fn check_entries(
    entries: &[PluginConfig],
    plugins: &Merged,
    catalog: &Catalog,
    findings: &mut Findings,
) {
    let mut seen = BTreeSet::new();
    for (index, PluginConfig { name, args }) in entries.iter().enumerate() {
        let (name_path, path) = (entry_path(index).field("name"), entry_path(index).field("args"));
        if !seen.insert(name) {
            findings.refuse(name_path, Cause::Duplicate(name.clone()));
            continue;
        }
        if catalog.points(name).is_none() {
            let nearest = catalog.suggest(name);
            findings.warn(name_path, Concern::UnknownPlugin { name: name.clone(), nearest });
            continue;
        }
        if !ExtensionPoint::ALL.iter().any(|&point| runs(plugins, name, point)) {
            findings.warn(name_path, Concern::ArgumentsUnused(name.clone()));
        }

        let given = serde_json::json!(args);
        for (field, owners) in owners() {
            if !owners.contains(&name.as_str()) && given.get(field).is_some() {
                let cause = Cause::ForeignArgument { owner: owners[0], plugin: name.clone() };
                findings.refuse(path.field(field), cause);
            }
        }
        if args.custom.is_some() && built_in().any(|plugin| plugin == name) {
            findings.refuse(path.field("custom"), Cause::CustomOnBuiltIn);
        }
        let expected = format!("{name}Args");
        if let Some(found) = args.kind.clone().filter(|kind| *kind != expected) {
            findings.refuse(path.field("kind"), Cause::WrongKind { expected, found });
        }
    }
}

fn fit(Given { args, path }: &Given, findings: &mut Findings) -> FitArgs {
    for (index, name) in args.ignored_resources.iter().enumerate() {
        let path = path.field("ignoredResources").index(index);
        if !names::is_qualified(name) {
            findings.refuse(path, Cause::NotQualified(name.clone()));
        } else if !names::is_extended_resource(name) {
            findings.warn(path, Concern::NotIgnorable(name.clone()));
        }
    }
    for (index, group) in args.ignored_resource_groups.iter().enumerate() {
        let path = path.field("ignoredResourceGroups").index(index);
        if group.contains('/') {
            findings.refuse(path, Cause::GroupHasSlash(group.clone()));
        } else if !names::is_qualified(group) {
            findings.refuse(path, Cause::NotQualified(group.clone()));
        } else if NATIVE_RESOURCES.contains(&group.as_str())
            || !names::is_extended_resource(&format!("{group}/any"))
        {
            findings.warn(path, Concern::NotIgnorable(group.clone()));
        }
    }

    let path = path.field("scoringStrategy");
    let scoring = args.scoring_strategy.clone().unwrap_or_default();
    FitArgs {
        ignored_resources: args.ignored_resources.clone(),
        ignored_resource_groups: args.ignored_resource_groups.clone(),
        strategy: strategy(&scoring, &path, findings),
        resources: scored_resources(&scoring.resources, &path.field("resources"), findings),
    }
}

fn strategy(scoring: &ScoringStrategy, path: &FieldPath, findings: &mut Findings) -> Strategy {
    let path = path.field("requestedToCapacityRatio");
    let points =
        scoring.requested_to_capacity_ratio.as_ref().map(|it| curve(&it.shape, &path, findings));
    let strategy = match scoring.r#type {
        ScoringStrategyType::LeastAllocated => Strategy::LeastAllocated,
        ScoringStrategyType::MostAllocated => Strategy::MostAllocated,
        ScoringStrategyType::RequestedToCapacityRatio => {
            if points.is_none() {
                findings.refuse(path, Cause::Required);
            }
            return Strategy::RequestedToCapacityRatio(points.unwrap_or_default());
        }
    };
    if points.is_some() {
        findings.warn(path, Concern::CurveUnused);
    }
    strategy
}

fn curve(shape: &[CurvePoint], path: &FieldPath, findings: &mut Findings) -> Vec<(u8, u8)> {
    for (index, pair) in shape.windows(2).enumerate() {
        if pair[1].utilization <= pair[0].utilization {
            let path = path.field("shape").index(index + 1).field("utilization");
            findings.refuse(path, Cause::NotRising);
        }
    }
    shape.iter().map(|point| (percent(point.utilization), percent(point.score))).collect()
}

fn scored_resources(
    resources: &[ResourceWeight],
    path: &FieldPath,
    findings: &mut Findings,
) -> Vec<(String, u8)> {
    if resources.is_empty() {
        return vec![("cpu".to_owned(), 1), ("memory".to_owned(), 1)];
    }
    for (index, ResourceWeight { name, .. }) in resources.iter().enumerate() {
        let can_be_offered = NATIVE_RESOURCES.contains(&name.as_str())
            || name.starts_with("hugepages-")
            || name.starts_with("attachable-volumes-")
            || (name.contains('/') && names::is_qualified(name));
        if !can_be_offered {
            let known = NATIVE_RESOURCES.into_iter().chain(["nvidia.com/gpu"]);
            let nearest = Suggestion::nearest(name, known);
            let concern = Concern::UnknownResource { name: name.clone(), nearest };
            findings.warn(path.index(index).field("name"), concern);
        }
    }
    resources.iter().map(|it| (it.name.clone(), percent(it.weight.unwrap_or(1).max(1)))).collect()
}

fn balanced(Given { args, path }: &Given, findings: &mut Findings) -> Vec<String> {
    let path = path.field("resources");
    let mut resources = Vec::new();
    for (index, (name, weight)) in
        scored_resources(&args.resources, &path, findings).into_iter().enumerate()
    {
        if resources.contains(&name) {
            findings.refuse(path.index(index).field("name"), Cause::Duplicate(name.clone()));
        }
        if weight != 1 {
            let cause = Cause::TooLarge { max: 1, value: weight.into() };
            findings.refuse(path.index(index).field("weight"), cause);
        }
        resources.push(name);
    }
    resources
}

fn fragmentation(
    Given { args, path }: &Given,
    plugins: &Merged,
    findings: &mut Findings,
) -> Vec<(String, u8)> {
    let (resources, count) = (&args.resources, args.resources.len());
    if count == 0 && runs(plugins, FRAGMENTATION, ExtensionPoint::Score) {
        let text = "Fragmentation needs resources, such as [{name: nvidia.com/gpu}]";
        findings.refuse(path.clone(), Cause::Other(text.into()));
    } else if count > MAX_FRAGMENTATION_RESOURCES {
        let text =
            format!("has {count} entries, and Fragmentation takes {MAX_FRAGMENTATION_RESOURCES}");
        findings.refuse(path.field("resources"), Cause::Other(text));
    }
    for (index, ResourceWeight { name, .. }) in resources.iter().enumerate() {
        let path = path.field("resources").index(index).field("name");
        if !names::is_extended_resource(name) {
            let text = format!("{name:?} is no extended resource, such as nvidia.com/gpu");
            findings.refuse(path, Cause::Other(text));
        } else if resources[..index].iter().any(|earlier| earlier.name == *name) {
            findings.refuse(path, Cause::Duplicate(name.clone()));
        }
    }
    resources.iter().map(|it| (it.name.clone(), percent(it.weight.unwrap_or(1).max(1)))).collect()
}

fn preemption(Given { args, path }: &Given, findings: &mut Findings) -> PreemptionArgs {
    let percentage = percent(args.min_candidate_nodes_percentage.unwrap_or(10));
    let absolute = args.min_candidate_nodes_absolute.map_or(100, i32::unsigned_abs);
    if percentage == 0 && absolute == 0 {
        findings.refuse(path.field("minCandidateNodesAbsolute"), Cause::NoCandidates);
    }
    let protected = args.protected_pods.clone().unwrap_or_default();
    if let Some(selector) = &protected.selector {
        selectors::check_selector(
            selector,
            &path.field("protectedPods").field("selector"),
            findings,
        );
    }
    PreemptionArgs {
        enforce_disruption_budgets: args.enforce_disruption_budgets.unwrap_or(false),
        protect_daemon_sets: protected.daemon_sets.unwrap_or(false),
        protected_labels: protected.selector,
        min_candidate_nodes_percentage: percentage,
        min_candidate_nodes_absolute: absolute,
    }
}

fn gangs(Given { args, path }: &Given, findings: &mut Findings) -> GangArgs {
    for (field, is_given) in [
        ("podGroupRejectPercentage", args.pod_group_reject_percentage.is_some()),
        ("deniedPGExpirationTimeSeconds", args.denied_pg_expiration_time_seconds.is_some()),
    ] {
        if is_given {
            findings.warn(path.field(field), Concern::GangsNeverWaitInPart);
        }
    }
    let seconds = |given: Option<i64>, default| {
        Duration::from_secs(given.filter(|it| *it > 0).map_or(default, i64::unsigned_abs))
    };
    GangArgs {
        timeout: seconds(args.permit_waiting_time_seconds, 60),
        backoff: seconds(args.pod_group_backoff_seconds, 0),
        starvation_timeout: args.starvation_timeout_seconds.map(|it| seconds(Some(it), 0)),
        is_evicted_whole: args.disruption_mode == Some(DisruptionMode::All),
    }
}

fn spread(Given { args, path }: &Given, findings: &mut Findings) -> SpreadDefaults {
    let constraints = &args.default_constraints;
    selectors::check_default_constraints(constraints, &path.field("defaultConstraints"), findings);
    if args.defaulting_type == Some(DefaultingType::List) {
        return SpreadDefaults::List(constraints.clone());
    }
    if !constraints.is_empty() {
        findings.refuse(path.field("defaultingType"), Cause::ConstraintsNeedList);
    }
    SpreadDefaults::System
}

/// As in kube-scheduler, extenders' ignored resources replace the plugin's own list.
fn leave_to_extenders(
    spec: &SchedulerProfileSpec,
    fit: &mut FitArgs,
    path: &FieldPath,
    findings: &mut Findings,
) {
    let ignored: Vec<_> = (spec.extenders.iter())
        .flat_map(|extender| &extender.managed_resources)
        .filter(|resource| resource.ignored_by_scheduler)
        .map(|resource| resource.name.clone())
        .collect();
    if ignored.is_empty() {
        return;
    }
    if fit.ignored_resources.iter().any(|name| !ignored.contains(name)) {
        findings.warn(path.field("ignoredResources"), Concern::IgnoredResourcesReplaced);
    }
    fit.ignored_resources = ignored;
}

fn spreading_undoes_packing(args: &Args, plugins: &Merged) -> bool {
    let packs = match &args.fit.strategy {
        Strategy::LeastAllocated => false,
        Strategy::MostAllocated => true,
        Strategy::RequestedToCapacityRatio(points) => {
            points.first().map(|point| point.1) < points.last().map(|point| point.1)
        }
    };
    // An author who lists default constraints wants them, so only the implicit `System` ones earn a
    // warning.
    packs
        && args.spread_defaults == SpreadDefaults::System
        && runs(plugins, FIT, ExtensionPoint::Score)
        && runs(plugins, SPREAD, ExtensionPoint::Score)
}
