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
            json!({ZONE: self.dice.pick(&ZONES)}),
            json!({RACK: ""}),
            json!({HOSTNAME: self.node_name()}),
        ];
        json!({"spec": {"nodeSelector": self.dice.pick(&options)}})
    }

    pub(super) fn required_node_affinity(&self, _: &Object) -> Value {
        let terms = self.dice.repeat(1..=2, || self.node_term());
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
            let selector = if self.dice.chance(0.7) { own } else { self.pod_selector() };
            if !selector.is_null() {
                constraint["matchLabelKeys"] = self.dice.maybe(0.2, json!(["track"])).into();
            }
            constraint["labelSelector"] = selector;
        }
        json!({"spec": {"topologySpreadConstraints": constraints}})
    }

    /// Without selectors, as a profile's default constraints are.
    pub(super) fn spread_constraints(&self) -> Vec<Value> {
        let dice = &self.dice;
        let policy = || dice.maybe(0.3, dice.pick(&["Honor", "Ignore"]));
        let constraint = |key| {
            let hard = dice.chance(0.45);
            json!({
                "topologyKey": key,
                "maxSkew": dice.pick(&[1, 1, 2, 4]),
                "whenUnsatisfiable": if hard { "DoNotSchedule" } else { "ScheduleAnyway" },
                "minDomains": dice.maybe(0.25, dice.between(2..=5)).filter(|_| hard),
                "nodeAffinityPolicy": policy(),
                "nodeTaintsPolicy": policy(),
            })
        };
        dice.some(1..=2, &[HOSTNAME, ZONE, RACK]).into_iter().map(constraint).collect()
    }

    pub(super) fn preferred_node_terms(&self) -> Vec<Value> {
        self.dice.repeat(
            1..=3,
            || json!({"weight": self.dice.between(1..=100), "preference": self.node_term()}),
        )
    }

    fn node_term(&self) -> Value {
        let dice = &self.dice;
        let by_label = || {
            dice.pick(&[
                requirement(ZONE, "In", &dice.some(1..=3, &ZONES)),
                requirement(RACK, "NotIn", &dice.some(1..=2, &["r1", "r2", "r3"])),
                requirement(CORES, dice.pick(&["Gt", "Lt"]), &[dice.pick(&["4", "16"])]),
                requirement(RACK, dice.pick(&["Exists", "Exists", "DoesNotExist"]), &[]),
            ])
        };
        let by_name = || {
            requirement("metadata.name", dice.pick(&["In", "In", "NotIn"]), &[&self.node_name()])
        };
        match dice.between(0..=11) {
            0 => json!({}),
            1 | 2 => {
                json!({"matchFields": dice.repeat(1..=2, by_name), "matchExpressions": dice.repeat(0..=1, by_label)})
            }
            _ => json!({"matchExpressions": dice.repeat(1..=2, by_label)}),
        }
    }

    fn pod_terms(&self) -> Value {
        let dice = &self.dice;
        let weighted =
            || json!({"weight": dice.between(1..=100), "podAffinityTerm": self.pod_term()});
        json!({
            REQUIRED: dice.maybe(0.3, dice.repeat(1..=dice.pick(&[1, 2]), || self.pod_term())),
            PREFERRED: dice.maybe(0.75, dice.repeat(1..=2, weighted)),
        })
    }

    fn pod_term(&self) -> Value {
        let dice = &self.dice;
        let teams = [
            json!({}),
            json!({"matchLabels": {"team": "sales"}}),
            json!({"matchExpressions": [requirement("team", "NotIn", &["research"])]}),
            json!({"matchExpressions": [requirement("team", "DoesNotExist", &[])]}),
        ];
        let selector = self.pod_selector();
        let mut term = json!({
            "topologyKey": dice.pick(&[HOSTNAME, HOSTNAME, HOSTNAME, ZONE, RACK]),
            "labelSelector": selector,
            "namespaces": dice.maybe(0.2, dice.some(1..=2, &NAMESPACES[1..])),
            "namespaceSelector": dice.maybe(0.3, dice.pick(&teams)),
        });
        if !selector.is_null() && dice.chance(0.1) {
            term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["track"]);
        }
        term
    }

    fn pod_selector(&self) -> Value {
        let dice = &self.dice;
        match dice.between(0..=11) {
            0 => Value::Null,
            1 => json!({}),
            2 | 3 => {
                json!({"matchExpressions": [requirement("app", dice.pick(&["In", "NotIn"]), &dice.some(1..=3, &APPS))]})
            }
            _ => json!({"matchLabels": {"app": dice.pick(&APPS)}}),
        }
    }
}

pub(super) fn requirement(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}
