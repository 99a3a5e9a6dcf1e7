//! The fields that came after 1.34. Each is generated only on a release that has it.

use berth_e2e::Object;
use berth_e2e::programs::reference_version;
use serde_json::{Value, json};

use super::*;
use crate::volumes::{DRIVER, storage};

/// The alpha features of 1.36 that the generator knows.
const ALPHA_GATES: &str = "--feature-gates=TaintTolerationComparisonOperators=true,\
    UserNamespacesHostNetworkSupport=true,VolumeLimitScaling=true";
const DECLARED_FEATURES: [&str; 2] =
    ["RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport"];
const GRADE: &str = "example.com/grade";

/// Which fields a cluster has.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Fields {
    Of1_34,
    /// Also those that are on by default in 1.36.
    Of1_36,
    /// Also those behind [`ALPHA_GATES`].
    Alpha,
}

impl Fields {
    /// Every second cluster has the gates, which cost it a restart of the API server.
    pub(super) fn of_cluster(seed: u64) -> Self {
        match crate::releases::minor(&reference_version()) {
            ..36 => Self::Of1_34,
            _ if seed.is_multiple_of(2) => Self::Of1_36,
            _ => Self::Alpha,
        }
    }
}

impl Generator {
    /// The flag that the API server needs for this cluster, if any.
    pub(in crate::parity) fn gates(&self) -> Option<&'static str> {
        (self.fields == Fields::Alpha).then_some(ALPHA_GATES)
    }

    /// `probability` is that in a cluster that has these `fields`.
    fn uses(&self, fields: Fields, probability: f64) -> bool {
        self.fields >= fields && self.random.chance(probability)
    }

    pub(super) fn with_newer_pod_fields(&self, mut pod: Object) -> Object {
        let random = &self.random;
        if self.uses(Fields::Of1_36, 0.2) {
            let image = json!({"reference": random.pick(&IMAGES).0});
            pod = pushing(pod, "volumes", json!({"name": "image", "image": image}));
        }
        if self.uses(Fields::Of1_36, 0.15) {
            let action = random.pick(&["Restart", "RestartAllContainers", "RestartAllContainers"]);
            let restarting = json!({
                "name": "restarting",
                "image": IMAGES[2].0,
                "restartPolicy": "Never",
                "restartPolicyRules": [{"action": action, "exitCodes": {"operator": "In", "values": [42]}}],
            });
            pod = pushing(pod, random.pick(&["containers", "initContainers"]), restarting);
        }
        // On the host's network, a container's port must be the host's.
        if self.uses(Fields::Alpha, 0.15) && !pod.to_string().contains("hostPort") {
            pod = pod.spec(json!({"hostNetwork": true, "hostUsers": random.chance(0.3)}));
        }
        if self.uses(Fields::Alpha, 0.6) {
            let (operator, value) = (random.pick(&["Lt", "Gt"]), random.pick(&["-1", "9", "10"]));
            let toleration = json!({"key": GRADE, "operator": operator, "value": value});
            pod = pushing(pod, "tolerations", toleration);
        }
        pod
    }

    /// Adds to the status of a pod that is being resized what the kubelet reports of the whole pod.
    pub(super) fn with_reported_totals(&self, mut status: Value) -> Value {
        if self.uses(Fields::Of1_36, 0.7) {
            status["resources"] = json!({"requests": self.reported_amounts()});
            status["allocatedResources"] = json!(self.random.maybe(0.8, self.reported_amounts()));
        }
        status
    }

    pub(super) fn declared_features(&self) -> Option<Vec<&str>> {
        let declared = DECLARED_FEATURES.into_iter().filter(|_| self.uses(Fields::Of1_36, 0.6));
        Some(Vec::from_iter(declared)).filter(|features| !features.is_empty())
    }

    /// A taint for tolerations that compare. Its value is not always a plain number.
    pub(super) fn graded_taint(&self) -> Option<Value> {
        self.uses(Fields::Alpha, 0.3).then(|| {
            let value = self.random.pick(&["0", "9", "10", "100", "010", "high"]);
            json!({"key": GRADE, "value": value, "effect": self.random.pick(&EFFECTS)})
        })
    }

    /// A driver that keeps its volumes' pods off the nodes that lack it.
    pub(super) fn required_driver(&self) -> Option<Object> {
        let required = json!({"preventPodSchedulingIfMissing": true});
        self.uses(Fields::Alpha, 0.7).then(|| storage("CSIDriver", DRIVER).spec(required))
    }
}
