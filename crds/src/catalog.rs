//! The plugins that a profile may name.

use std::collections::BTreeMap;

use crate::{
    Concern, Suggestion,
    extension_point::ExtensionPoint::{self, *},
};

pub(crate) const FIT: &str = "NodeResourcesFit";
pub(crate) const SPREAD: &str = "PodTopologySpread";
pub(crate) const GANGS: &str = "Coscheduling";

/// A plugin that runs unless a profile disables it.
pub(crate) struct DefaultPlugin {
    pub(crate) name: &'static str,
    pub(crate) weight: i32,
    points: &'static [ExtensionPoint],
}

const fn plugin(
    name: &'static str,
    weight: i32,
    points: &'static [ExtensionPoint],
) -> DefaultPlugin {
    DefaultPlugin { name, weight, points }
}

/// kube-scheduler's default `multiPoint` list, in its order.
pub(crate) const DEFAULTS: [DefaultPlugin; 20] = [
    plugin("SchedulingGates", 1, &[PreEnqueue]),
    plugin("PrioritySort", 1, &[QueueSort]),
    plugin("NodeUnschedulable", 1, &[Filter]),
    plugin("NodeName", 1, &[Filter]),
    plugin("TaintToleration", 3, &[Filter, PreScore, Score]),
    plugin("NodeAffinity", 2, &[PreFilter, Filter, PreScore, Score]),
    plugin("NodePorts", 1, &[PreFilter, Filter]),
    plugin(FIT, 1, &[PreFilter, Filter, PreScore, Score]),
    plugin("VolumeRestrictions", 1, &[PreFilter, Filter]),
    plugin("NodeVolumeLimits", 1, &[PreFilter, Filter]),
    plugin("VolumeBinding", 1, &[PreFilter, Filter, PreScore, Score, Reserve, PreBind]),
    plugin("VolumeZone", 1, &[PreFilter, Filter]),
    plugin(SPREAD, 2, &[PreFilter, Filter, PreScore, Score]),
    plugin("InterPodAffinity", 2, &[PreFilter, Filter, PreScore, Score]),
    plugin(
        "DynamicResources",
        2,
        &[PreEnqueue, PreFilter, Filter, PostFilter, Score, Reserve, PreBind],
    ),
    plugin("DefaultPreemption", 1, &[PreEnqueue, PostFilter]),
    plugin("NodeResourcesBalancedAllocation", 1, &[PreScore, Score]),
    plugin("ImageLocality", 1, &[Score]),
    plugin("DefaultBinder", 1, &[Bind]),
    plugin("NodeDeclaredFeatures", 1, &[PreFilter, Filter]),
];

/// The built-in plugins that run only where a profile enables them.
pub(crate) const OPTIONAL: &[(&str, &[ExtensionPoint])] = &[
    // Coscheduling does its work at QueueSort and PreFilter. The other points are accepted because
    // profiles written for scheduler-plugins name them too.
    (GANGS, &[QueueSort, PreFilter, PostFilter, Reserve, Permit, PostBind]),
    ("Fragmentation", &[PreScore, Score]),
    ("Rules", &[PreFilter, Filter, PreScore, Score]),
];

/// kube-scheduler's plugins that a profile may name, so that it can be pasted, and that never run.
const WITHOUT_EFFECT: [(&str, &[ExtensionPoint], Concern); 4] = [
    ("GangScheduling", &[PreEnqueue, Permit], Concern::NativeGangsNotConfigurable),
    ("TopologyPlacementGenerator", &[], Concern::NativeGangsNotConfigurable),
    ("PodGroupPodsCount", &[], Concern::NativeGangsNotConfigurable),
    ("DeferredPodScheduling", &[PreFilter, Filter, Permit], Concern::NoPreemptionForResize),
];

/// The names of all built-in plugins.
pub(crate) fn built_in() -> impl Iterator<Item = &'static str> {
    DEFAULTS.iter().map(|plugin| plugin.name).chain(OPTIONAL.iter().map(|(name, _)| *name))
}

/// Plugins' names, and the extension points that each implements.
#[derive(Clone, Debug)]
pub struct Catalog {
    plugins: BTreeMap<String, Vec<ExtensionPoint>>,
    /// Those of them that never run, each with the reason.
    without_effect: BTreeMap<&'static str, Concern>,
}

impl Default for Catalog {
    /// The built-in plugins.
    fn default() -> Self {
        let all = DEFAULTS.iter().map(|it| (it.name, it.points)).chain(OPTIONAL.iter().copied());
        let all = all.chain(WITHOUT_EFFECT.map(|(name, points, _)| (name, points)));
        Self {
            plugins: all.map(|(name, points)| (name.to_owned(), points.to_vec())).collect(),
            without_effect: WITHOUT_EFFECT.map(|(name, _, concern)| (name, concern)).into(),
        }
    }
}

impl Catalog {
    /// Adds a plugin, or replaces the one of that name. A new one runs only where it is enabled.
    pub fn add(&mut self, name: &str, points: &[ExtensionPoint]) -> &mut Self {
        self.plugins.insert(name.to_owned(), points.to_vec());
        self.without_effect.remove(name);
        self
    }

    /// Where the plugin can run, or `None` if no plugin has this name.
    pub fn points(&self, name: &str) -> Option<&[ExtensionPoint]> {
        self.plugins.get(name).map(Vec::as_slice)
    }

    /// Every plugin's name, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.plugins.keys().map(String::as_str)
    }

    /// The plugin that took over from one that kube-scheduler has retired.
    pub fn successor(retired: &str) -> Option<&'static str> {
        match retired {
            "EBSLimits" | "GCEPDLimits" | "AzureDiskLimits" | "CinderLimits" => {
                Some("NodeVolumeLimits")
            }
            "SelectorSpread" => Some(SPREAD),
            "NodeResourcesLeastAllocated"
            | "NodeResourcesMostAllocated"
            | "RequestedToCapacityRatio" => Some(FIT),
            _ => None,
        }
    }

    /// Why naming this plugin has no effect, if it has none.
    pub(crate) fn why_without_effect(&self, name: &str) -> Option<Concern> {
        self.without_effect.get(name).cloned()
    }

    pub(crate) fn implements(&self, name: &str, point: ExtensionPoint) -> bool {
        self.points(name).is_some_and(|points| points.contains(&point))
    }

    pub(crate) fn suggest(&self, unknown: &str) -> Suggestion {
        match Self::successor(unknown) {
            Some(successor) => Suggestion(Some(successor.to_owned())),
            None => Suggestion::nearest(unknown, self.names()),
        }
    }
}
