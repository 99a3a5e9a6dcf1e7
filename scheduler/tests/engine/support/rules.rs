//! Builders for the rules between pods.

use serde_json::{Value, json};

use super::{
    Manifest,
    manifest::{ZONE, pairs},
};

pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(crate) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(crate) fn term(labels: &str, topology_key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": pairs(labels)}, "topologyKey": topology_key})
}

/// Adds a required term of `podAffinity` or `podAntiAffinity`.
pub(crate) fn requiring(pod: Manifest, affinity: &str, term: Value) -> Manifest {
    pod.pushing(&format!("spec.affinity.{affinity}.{REQUIRED}"), term)
}

pub(crate) fn preferring(pod: Manifest, affinity: &str, weight: i32, term: Value) -> Manifest {
    let weighted = json!({"weight": weight, "podAffinityTerm": term});
    pod.pushing(&format!("spec.affinity.{affinity}.{PREFERRED}"), weighted)
}

pub(crate) fn beside(pod: Manifest, labels: &str, topology_key: &str) -> Manifest {
    requiring(pod, "podAffinity", term(labels, topology_key))
}

pub(crate) fn apart_from(pod: Manifest, labels: &str, topology_key: &str) -> Manifest {
    requiring(pod, "podAntiAffinity", term(labels, topology_key))
}

/// Adds a hard constraint on `app=web`, with a skew of 1 between zones, as `patch` changes it.
pub(crate) fn spread(pod: Manifest, patch: Value) -> Manifest {
    let usual = json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    let constraint = Manifest(term("app=web", ZONE)).merged(usual).merged(patch);
    pod.pushing("spec.topologySpreadConstraints", constraint.0)
}
