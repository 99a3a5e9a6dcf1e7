//! Profiles: every argument, other weights, and filters in another order.

use berth_e2e::objects::ZONE;
use serde_json::{Value, json};

use super::rules::{PREFERRED, REQUIRED, requirement};
use super::*;

const SCORERS: [&str; 7] = [
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
];

const FILTERS: [&str; 7] = [
    "NodeUnschedulable",
    "TaintToleration",
    "NodePorts",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    // The last one is never disabled. Without this one, the nominated pods would fit and be bound.
    "NodeAffinity",
];

impl Generator {
    pub(in crate::parity) fn profile(&self) -> Value {
        let random = &self.random;
        let named = |names: Vec<&str>| {
            Value::from_iter(names.into_iter().map(|name| json!({"name": name})))
        };
        let weighted = || {
            let weigh =
                |name| json!({"name": name, "weight": random.maybe(0.85, random.between(1..=7))});
            Value::from_iter(random.some(0..=3, &SCORERS).into_iter().map(weigh))
        };
        let arguments = [
            ("NodeResourcesFit", random.maybe(0.85, self.fit_arguments())),
            ("NodeResourcesBalancedAllocation", random.maybe(0.4, json!({"resources": self.scored_resources(1)}))),
            ("NodeAffinity", random.maybe(0.35, json!({"addedAffinity": self.added_affinity()}))),
            (
                "PodTopologySpread",
                random.maybe(0.4, json!({"defaultingType": "List", "defaultConstraints": random.maybe(0.85, self.spread_constraints())})),
            ),
            (
                "InterPodAffinity",
                random.maybe(0.5, json!({
                    "hardPodAffinityWeight": random.pick(&[0, 3, 100]),
                    "ignorePreferredTermsOfExistingPods": random.chance(0.4),
                })),
            ),
        ];
        let mut spec = json!({
            "plugins": {
                "multiPoint": {"enabled": weighted()},
                "score": {"enabled": weighted(), "disabled": random.maybe(0.25, named(random.some(1..=2, &SCORERS)))},
                "postFilter": random.maybe(0.1, json!({"disabled": [{"name": "*"}]})),
                "filter": {
                    "enabled": random.maybe(0.5, named(random.some(1..=4, &FILTERS))),
                    "disabled": random.maybe(0.15, named(random.some(1..=1, &FILTERS[..FILTERS.len() - 1]))),
                },
            },
            "pluginConfig": Value::from_iter(
                arguments.into_iter().filter_map(|(name, args)| Some(json!({"name": name, "args": args?})))
            ),
        });
        remove_nulls(&mut spec);
        spec
    }

    fn fit_arguments(&self) -> Value {
        let random = &self.random;
        let strategy =
            random.pick(&["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]);
        let mut utilizations = random.some(1..=4, &[0, 7, 30, 45, 81, 100]);
        utilizations.sort_unstable();
        let point =
            |utilization| json!({"utilization": utilization, "score": random.between(0..=10)});
        let ratio = json!({"shape": Value::from_iter(utilizations.into_iter().map(point))});
        json!({
            "ignoredResources": random.maybe(0.2, [random.pick(&[GPU, "memory"])]),
            "ignoredResourceGroups": random.maybe(0.3, [random.pick(&["vendor.example", "example"])]),
            "scoringStrategy": {
                "type": strategy,
                "resources": random.maybe(0.6, self.scored_resources(9)),
                "requestedToCapacityRatio": (strategy == "RequestedToCapacityRatio").then_some(ratio),
            },
        })
    }

    fn scored_resources(&self, heaviest: usize) -> Value {
        let names =
            self.random.some(2..=5, &["cpu", "memory", "ephemeral-storage", GPU, HUGE_PAGES]);
        names
            .into_iter()
            .map(|name| json!({"name": name, "weight": self.random.between(1..=heaviest)}))
            .collect()
    }

    fn added_affinity(&self) -> Value {
        let most_nodes =
            json!({"matchExpressions": [requirement(ZONE, "NotIn", &[self.random.pick(&ZONES)])]});
        json!({
            REQUIRED: self.random.maybe(0.6, json!({"nodeSelectorTerms": [most_nodes]})),
            PREFERRED: self.random.maybe(0.7, self.preferred_node_terms()),
        })
    }
}

/// Leaves a profile as someone would write it.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        _ => {}
    }
}
