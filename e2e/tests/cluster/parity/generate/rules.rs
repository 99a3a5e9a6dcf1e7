//! A pod's rules about nodes and about other pods.

use berth_e2e::Object;
use berth_e2e::objects::{HOSTNAME, ZONE};
use serde_json::{Value, json};

use super::*;

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

impl Generator {
    pub(super) fn node_selector(&self, _: &Object) -> Value {
        let options = [
            json!({ZONE: self.random.pick(&ZONES)}),
            json!({RACK: ""}),
            json!({HOSTNAME: self.node_name()}),
        ];
        json!({"spec": {"nodeSelector": self.random.pick(&options)}})
    }

    pub(super) fn required_node_affinity(&self, _: &Object) -> Value {
        let terms = self.random.repeat(1..=2, || self.node_term());
        json!({"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}})
    }

    pub(super) fn preferred_node_affinity(&self, _: &Object) -> Value {
        json!({"spec": {"affinity": {"nodeAffinity": {PREFERRED: self.preferred_node_terms()}}}})
    }

    pub(super) fn pod_affinity(&self, _: &Object) -> Value {
        json!({"spec": {"affinity": {"podAffinity": self.pod_terms()}}})
    }

    pub(super) fn pod_anti_affinity(&self, _: &Object) -> Value {
        json!({"spec": {"affinity": {"podAntiAffinity": self.pod_terms()}}})
    }

    pub(super) fn topology_spread(&self, pod: &Object) -> Value {
        let mut constraints = self.spread_constraints();
        for constraint in &mut constraints {
            let own = json!({"matchLabels": {"app": pod["metadata"]["labels"]["app"]}});
            let selector = if self.random.chance(0.7) { own } else { self.pod_selector() };
            if !selector.is_null() {
                constraint["matchLabelKeys"] = self.random.maybe(0.2, json!(["track"])).into();
            }
            constraint["labelSelector"] = selector;
        }
        json!({"spec": {"topologySpreadConstraints": constraints}})
    }

    /// Without selectors, as a profile's default constraints are.
    pub(super) fn spread_constraints(&self) -> Vec<Value> {
        let random = &self.random;
        let policy = || random.maybe(0.3, random.pick(&["Honor", "Ignore"]));
        let constraint = |key| {
            let hard = random.chance(0.45);
            json!({
                "topologyKey": key,
                "maxSkew": random.pick(&[1, 1, 2, 4]),
                "whenUnsatisfiable": if hard { "DoNotSchedule" } else { "ScheduleAnyway" },
                "minDomains": random.maybe(0.25, random.between(2..=5)).filter(|_| hard),
                "nodeAffinityPolicy": policy(),
                "nodeTaintsPolicy": policy(),
            })
        };
        random.some(1..=2, &[HOSTNAME, ZONE, RACK]).into_iter().map(constraint).collect()
    }

    pub(super) fn preferred_node_terms(&self) -> Vec<Value> {
        self.random.repeat(
            1..=3,
            || json!({"weight": self.random.between(1..=100), "preference": self.node_term()}),
        )
    }

    fn node_term(&self) -> Value {
        let random = &self.random;
        let by_label = || {
            random.pick(&[
                requirement(ZONE, "In", &random.some(1..=3, &ZONES)),
                requirement(RACK, "NotIn", &random.some(1..=2, &["r1", "r2", "r3"])),
                requirement(CORES, random.pick(&["Gt", "Lt"]), &[random.pick(&["4", "16"])]),
                requirement(RACK, random.pick(&["Exists", "Exists", "DoesNotExist"]), &[]),
            ])
        };
        let by_name = || {
            requirement("metadata.name", random.pick(&["In", "In", "NotIn"]), &[&self.node_name()])
        };
        match random.between(0..=11) {
            0 => json!({}),
            1 | 2 => {
                json!({"matchFields": random.repeat(1..=2, by_name), "matchExpressions": random.repeat(0..=1, by_label)})
            }
            _ => json!({"matchExpressions": random.repeat(1..=2, by_label)}),
        }
    }

    fn pod_terms(&self) -> Value {
        let random = &self.random;
        let weighted =
            || json!({"weight": random.between(1..=100), "podAffinityTerm": self.pod_term()});
        json!({
            REQUIRED: random.maybe(0.3, random.repeat(1..=random.pick(&[1, 2]), || self.pod_term())),
            PREFERRED: random.maybe(0.75, random.repeat(1..=2, weighted)),
        })
    }

    fn pod_term(&self) -> Value {
        let random = &self.random;
        let teams = [
            json!({}),
            json!({"matchLabels": {"team": "sales"}}),
            json!({"matchExpressions": [requirement("team", "NotIn", &["research"])]}),
            json!({"matchExpressions": [requirement("team", "DoesNotExist", &[])]}),
        ];
        let selector = self.pod_selector();
        let mut term = json!({
            "topologyKey": random.pick(&[HOSTNAME, HOSTNAME, HOSTNAME, ZONE, RACK]),
            "labelSelector": selector,
            "namespaces": random.maybe(0.2, random.some(1..=2, &NAMESPACES[1..])),
            "namespaceSelector": random.maybe(0.3, random.pick(&teams)),
        });
        if !selector.is_null() && random.chance(0.1) {
            term[random.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["track"]);
        }
        term
    }

    fn pod_selector(&self) -> Value {
        let random = &self.random;
        match random.between(0..=11) {
            0 => Value::Null,
            1 => json!({}),
            2 | 3 => {
                json!({"matchExpressions": [requirement("app", random.pick(&["In", "NotIn"]), &random.some(1..=3, &APPS))]})
            }
            _ => json!({"matchLabels": {"app": random.pick(&APPS)}}),
        }
    }
}

pub(super) fn requirement(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}
