//! Turns a spec into the profile that it means, or into everything that is wrong with it.
//!
//! Each part builds its share of the profile from whatever it is given and notes its findings on
//! the way; the profile is handed out only if no part found an error.

mod args;
mod consolidation;
mod extenders;
mod plugins;
mod queue;
mod rules;
mod selectors;
mod values;

use std::collections::BTreeSet;

use serde_json::Value;

pub use self::queue::check_queue;
use self::values::percent;
use crate::{
    Catalog, Cause, FieldError, FieldPath, MAX_TOTAL_WEIGHT, SchedulerProfileSpec, Warning,
    findings::Findings,
    parse_spec,
    resolved::{ExtensionPoint, Profile},
};

/// The result of validating a spec.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Resolution {
    /// The profile, or every error.
    pub profile: Result<Profile, Vec<FieldError>>,
    /// Settings that are valid and probably do not do what was meant.
    pub warnings: Vec<Warning>,
}

/// Validates the spec of the object called `object_name`, fills in its defaults, and merges its
/// plugins with kube-scheduler's.
pub fn resolve(object_name: &str, spec: &SchedulerProfileSpec, catalog: &Catalog) -> Resolution {
    // Ranges and limits are stated only in the schema, which checks JSON. A typed spec is therefore
    // turned back into JSON, or they would go unchecked.
    resolve_json(object_name, &serde_json::json!(spec), catalog)
}

/// As [`resolve`], for a spec that no API server has checked: unknown fields and wrong types are
/// among the errors.
pub fn resolve_json(object_name: &str, spec: &Value, catalog: &Catalog) -> Resolution {
    let (spec, mut errors) = parse_spec(spec);
    let mut findings = Findings::default();
    let profile = build(object_name, &spec, catalog, &mut findings);

    // `parse_spec` replaces a value that it cannot read with a placeholder. Findings about a
    // placeholder are dropped, since they would describe text that the user never wrote.
    let unreadable: BTreeSet<_> = errors.iter().map(|it| it.path.segments().to_vec()).collect();
    let was_read = |path: &FieldPath| {
        let segments = path.segments();
        !(1..=segments.len()).any(|len| unreadable.contains(&segments[..len]))
    };
    errors.extend(findings.errors.into_iter().filter(|error| was_read(&error.path)));
    findings.warnings.retain(|warning| was_read(&warning.path));
    Resolution {
        profile: if errors.is_empty() { Ok(profile) } else { Err(errors) },
        warnings: findings.warnings,
    }
}

fn build(
    object_name: &str,
    spec: &SchedulerProfileSpec,
    catalog: &Catalog,
    findings: &mut Findings,
) -> Profile {
    let plugins = plugins::merge(&spec.plugins, catalog, findings);
    let extenders = extenders::resolve(&spec.extenders, findings);
    let args = args::resolve(spec, &plugins, catalog, findings);
    if let Some(route) = &spec.route {
        selectors::check_route(route, findings);
    }
    // Extenders are built for kube-scheduler's sample. All nodes of a large cluster, whole, would
    // exceed what they accept in one request.
    let sends_whole_nodes = extenders.iter().any(|extender| {
        !extender.node_cache_capable
            && (extender.filter_verb.is_some() || extender.prioritize_verb.is_some())
    });
    let default_percentage = if sends_whole_nodes { 0 } else { 100 };
    let profile = Profile {
        scheduler_name: spec.scheduler_name_or(object_name).to_owned(),
        percentage_of_nodes_to_score: percent(
            spec.percentage_of_nodes_to_score.unwrap_or(default_percentage),
        ),
        plugins,
        args,
        extenders,
        route: spec.route.clone(),
        explain: spec.explain,
        consolidation: spec.consolidation.as_ref().map(|it| consolidation::resolve(it, findings)),
        source: None,
        is_stand_in: false,
        configured: spec.plugin_config.iter().map(|config| config.name.clone()).collect(),
    };
    check_total_weight(&profile, findings);
    profile
}

fn check_total_weight(profile: &Profile, findings: &mut Findings) {
    let scorers = profile.plugins_at(ExtensionPoint::Score).iter();
    let plugins: u64 = scorers.map(|plugin| u64::from(plugin.weight.unsigned_abs())).sum();
    let extenders: u64 =
        profile.extenders.iter().map(|it| u64::from(it.weight.unsigned_abs())).sum();
    if plugins + extenders > MAX_TOTAL_WEIGHT {
        let path =
            FieldPath::spec().field(if extenders > plugins { "extenders" } else { "plugins" });
        findings.refuse(path, Cause::WeightsTooLarge(plugins + extenders));
    }
}
