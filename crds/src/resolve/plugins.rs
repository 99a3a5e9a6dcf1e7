//! Merges a spec's plugin lists with the defaults, by kube-scheduler's rules.
//!
//! First `multiPoint` is laid over the default list. Then each extension point takes from the
//! result the plugins that implement it, and lays its own lists over those.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Catalog, Cause, Concern, FieldPath,
    catalog::{DEFAULTS, FIT, GANGS, SPREAD},
    findings::Findings,
    resolved::{
        EnabledPlugin,
        ExtensionPoint::{self, *},
    },
    spec::{Plugin, PluginSet, Plugins},
};

pub(super) type Merged = BTreeMap<ExtensionPoint, Vec<EnabledPlugin>>;

/// Each entry is a plugin, the points at which it reads prepared state, and the point at which it
/// prepares that state. Without the latter it would fail for every pod.
const DEPENDENCIES: [(&str, &[ExtensionPoint], ExtensionPoint); 11] = [
    (FIT, &[Filter], PreFilter),
    ("NodePorts", &[Filter], PreFilter),
    (SPREAD, &[Filter], PreFilter),
    ("InterPodAffinity", &[Filter], PreFilter),
    ("VolumeRestrictions", &[Filter], PreFilter),
    ("VolumeBinding", &[Filter, Reserve, PreBind], PreFilter),
    ("DynamicResources", &[Filter, Reserve, PreBind], PreFilter),
    (GANGS, &[Permit], PreFilter),
    ("TaintToleration", &[Score], PreScore),
    (SPREAD, &[Score], PreScore),
    ("InterPodAffinity", &[Score], PreScore),
];

/// The filters that keep pods off nodes on which they cannot run, and what happens without each.
const SAFEGUARDS: [(&str, &str); 3] = [
    (FIT, "pods are bound to nodes that have no room for them, where the kubelet refuses them"),
    (
        "TaintToleration",
        "pods are bound to nodes whose taints they do not tolerate, also to those that are not ready",
    ),
    ("NodeUnschedulable", "only its taint keeps pods off a cordoned node, and that is added late"),
];

/// An enabled plugin, with the place in the spec that named it unless it is an untouched default.
#[derive(Clone)]
struct Entry<'a> {
    name: &'a str,
    weight: Option<i32>,
    path: Option<FieldPath>,
}

impl Entry<'_> {
    fn weight(&self) -> i32 {
        self.weight.unwrap_or(1)
    }
}

pub(super) fn merge(plugins: &Plugins, catalog: &Catalog, findings: &mut Findings) -> Merged {
    let named = read(&plugins.multi_point, None, catalog, findings);
    let everywhere = over_defaults(&plugins.multi_point, named);
    let mut merged = Merged::new();
    for &point in ExtensionPoint::ALL {
        let set = plugins.at(point);
        let own = read(set, Some(point), catalog, findings);
        let inherited: Vec<_> = (everywhere.iter())
            .filter(|entry| catalog.implements(entry.name, point) && !disables(set, entry.name))
            .cloned()
            .collect();
        if point == Score {
            check_weights(&own, &inherited, findings);
        }
        let enabled = in_order(own, inherited).map(|entry| EnabledPlugin {
            name: entry.name.to_owned(),
            weight: if point == Score { entry.weight() } else { 1 },
        });
        merged.insert(point, enabled.collect());
    }
    // Only one plugin may sort the queue. Coscheduling sorts as PrioritySort does, so it is left
    // out here, and users can enable it without disabling PrioritySort.
    if let Some(sorters) = merged.get_mut(&QueueSort).filter(|sorters| sorters.len() > 1) {
        sorters.retain(|plugin| plugin.name != GANGS);
    }
    check_workable(&merged, findings);
    check_safeguards(plugins, &merged, findings);
    check_points_of_groups(plugins, catalog, findings);
    merged
}

/// Whether the plugin runs at this point.
pub(super) fn runs(merged: &Merged, name: &str, point: ExtensionPoint) -> bool {
    merged[&point].iter().any(|plugin| plugin.name == name)
}

/// Checks the names in one set, at a point or at `multiPoint`, and gives its usable entries.
fn read<'a>(
    set: &'a PluginSet,
    point: Option<ExtensionPoint>,
    catalog: &Catalog,
    findings: &mut Findings,
) -> Vec<Entry<'a>> {
    let path = path_of(point);
    for (index, Plugin { name, .. }) in set.disabled.iter().enumerate() {
        if name != "*" && catalog.points(name).is_none() {
            let concern =
                Concern::UnknownPlugin { name: name.clone(), nearest: catalog.suggest(name) };
            findings.warn(path.field("disabled").index(index).field("name"), concern);
        } else if let Some(concern @ Concern::NativeGangsNotConfigurable) =
            catalog.why_without_effect(name)
        {
            findings.warn(path.field("disabled").index(index).field("name"), concern);
        }
    }

    let mut seen = BTreeSet::new();
    let mut entries = Vec::new();
    for (index, Plugin { name, weight }) in set.enabled.iter().enumerate() {
        let path = path.field("enabled").index(index);
        let cause = match (catalog.points(name), point) {
            (None, _) => {
                Cause::UnknownPlugin { name: name.clone(), nearest: catalog.suggest(name) }
            }
            (Some(points), Some(point)) if !points.contains(&point) => {
                Cause::WrongPoint { name: name.clone(), point }
            }
            _ if !seen.insert(name) => Cause::Duplicate(name.clone()),
            _ => {
                if let Some(concern) = catalog.why_without_effect(name) {
                    findings.warn(path.field("name"), concern);
                    continue;
                }
                let weight = weight.filter(|&weight| weight != 0);
                if weight.is_some_and(|weight| weight != 1) && point.is_some_and(|at| at != Score) {
                    findings.warn(path.field("weight"), Concern::WeightUnused);
                }
                entries.push(Entry { name, weight, path: Some(path) });
                continue;
            }
        };
        findings.refuse(path.field("name"), cause);
    }
    entries
}

/// A default that is named again keeps its place and takes the new weight; others are appended.
fn over_defaults<'a>(set: &PluginSet, named: Vec<Entry<'a>>) -> Vec<Entry<'a>> {
    let mut entries: Vec<_> = (DEFAULTS.iter())
        .filter(|default| !disables(set, default.name))
        .map(|default| Entry { name: default.name, weight: Some(default.weight), path: None })
        .collect();
    for entry in named {
        match entries.iter_mut().find(|default| default.name == entry.name) {
            Some(default) => *default = entry,
            None => entries.push(entry),
        }
    }
    entries
}

/// Inherited plugins that the point names again, then the other inherited ones, then new ones.
fn in_order<'a>(
    own: Vec<Entry<'a>>,
    mut inherited: Vec<Entry<'a>>,
) -> impl Iterator<Item = Entry<'a>> {
    let (again, new): (Vec<_>, Vec<_>) = own.into_iter().partition(|it| holds(&inherited, it.name));
    inherited.retain(|entry| !holds(&again, entry.name));
    again.into_iter().chain(inherited).chain(new)
}

fn check_weights(own: &[Entry], inherited: &[Entry], findings: &mut Findings) {
    let scorers = own.iter().chain(inherited.iter().filter(|entry| !holds(own, entry.name)));
    let mut scorers = scorers.peekable();
    let mut sum = 0_i64;
    while let Some(entry) = scorers.next() {
        let was_negative = sum < 0;
        sum += i64::from(entry.weight());
        let Some(path) = &entry.path else { continue };
        if sum < 0 && !was_negative && scorers.peek().is_some() {
            findings.refuse(path.field("weight"), Cause::WeightsNegative);
        }
        let default = DEFAULTS.iter().find(|it| it.name == entry.name && it.weight != 1);
        if let (None, Some(default)) = (entry.weight, default) {
            let concern = Concern::WeightLost { name: default.name, default: default.weight };
            findings.warn(path.clone(), concern);
        }
    }
}

/// Checks the names at the points of kube-scheduler's cycle for a PodGroup, at which nothing runs.
fn check_points_of_groups(plugins: &Plugins, catalog: &Catalog, findings: &mut Findings) {
    for (point, set) in [
        ("placementGenerate", &plugins.placement_generate),
        ("placementScore", &plugins.placement_score),
        ("podGroupPostFilter", &plugins.pod_group_post_filter),
    ] {
        let path = FieldPath::spec().field("plugins").field(point);
        for (index, Plugin { name, .. }) in set.enabled.iter().enumerate() {
            if catalog.points(name).is_none() {
                let cause =
                    Cause::UnknownPlugin { name: name.clone(), nearest: catalog.suggest(name) };
                findings.refuse(path.field("enabled").index(index).field("name"), cause);
            }
        }
        if *set != PluginSet::default() {
            findings.warn(path, Concern::NativeGangsNotConfigurable);
        }
    }
}

/// Refuses lists under which no pod could be scheduled.
fn check_workable(merged: &Merged, findings: &mut Findings) {
    let sorters = merged[&QueueSort].len();
    if sorters != 1 {
        findings.refuse(path_of(Some(QueueSort)), Cause::QueueSortCount(sorters));
    }
    if merged[&Bind].is_empty() {
        findings.refuse(path_of(Some(Bind)), Cause::NoBinder);
    }
    for (name, points, needs) in DEPENDENCIES {
        let dependent = points.iter().find(|&&point| runs(merged, name, point));
        if let (Some(&point), false) = (dependent, runs(merged, name, needs)) {
            findings.refuse(path_of(Some(needs)), Cause::MissingPoint { name, point, needs });
        }
    }
}

/// Points at each entry of `disabled` that leaves one of the [`SAFEGUARDS`] out.
fn check_safeguards(plugins: &Plugins, merged: &Merged, findings: &mut Findings) {
    for (name, consequence) in SAFEGUARDS.into_iter().filter(|(it, _)| !runs(merged, it, Filter)) {
        let sets = [(Some(Filter), &plugins.filter), (None, &plugins.multi_point)];
        let entry = sets.into_iter().find_map(|(point, set)| {
            let index = set.disabled.iter().position(|it| it.name == name || it.name == "*")?;
            Some(path_of(point).field("disabled").index(index).field("name"))
        });
        if let Some(path) = entry {
            findings.warn(path, Concern::FilterDisabled { name, consequence });
        }
    }
}

fn path_of(point: Option<ExtensionPoint>) -> FieldPath {
    FieldPath::spec().field("plugins").field(point.map_or("multiPoint", ExtensionPoint::as_str))
}

fn disables(set: &PluginSet, name: &str) -> bool {
    set.disabled.iter().any(|plugin| plugin.name == name || plugin.name == "*")
}

fn holds(entries: &[Entry], name: &str) -> bool {
    entries.iter().any(|entry| entry.name == name)
}
