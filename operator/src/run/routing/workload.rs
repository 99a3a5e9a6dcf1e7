//! Which pods go the same way under a route's percentage.

use berth_crds::shared::top_controller;
use kube::{ResourceExt, api::DynamicObject};
use ring::digest::{SHA256, digest};

const MEMBER_LABEL: &str = "scheduling.x-k8s.io/pod-group";

/// A gang, or else a controller, or else pods whose names have one prefix, or else one pod.
///
/// It is known by name and not by UID, so one that is deleted and created again goes the same way.
#[derive(Debug, PartialEq)]
pub(super) struct Workload<'a> {
    pub(super) namespace: &'a str,
    pub(super) kind: &'a str,
    pub(super) name: &'a str,
}

impl<'a> Workload<'a> {
    pub(super) fn of(pod: &'a DynamicObject, namespace: &'a str) -> Self {
        let label = |key: &str| pod.labels().get(key).map(String::as_str);
        let native_gang = pod.data["spec"]["schedulingGroup"]["podGroupName"].as_str();
        let gang =
            [native_gang, label(MEMBER_LABEL)].into_iter().flatten().find(|it| !it.is_empty());
        let controller = pod.owner_references().iter().find(|it| it.controller == Some(true));
        // The API server generates a name only after the mutating webhooks have answered.
        let own_name = pod.metadata.generate_name.as_deref().or(pod.metadata.name.as_deref());

        let (kind, name) = match (gang, controller) {
            (Some(gang), _) => ("PodGroup", gang),
            (None, Some(owner)) => top_controller((&owner.kind, &owner.name), label),
            (None, None) => ("Pod", own_name.unwrap_or_default()),
        };
        Self { namespace, kind, name }
    }

    /// As [`Self::of`], for a pod as the engine keeps it.
    pub(super) fn of_record(pod: &'a berth_scheduler::Pod) -> Self {
        let gang = pod.pod_group_name().map(|name| ("PodGroup", name));
        let (kind, name) = gang.or(pod.workload()).unwrap_or(("Pod", pod.name()));
        Self { namespace: pod.namespace(), kind, name }
    }

    /// A number below 100. A route takes the workload if its percentage is higher.
    ///
    /// Every replica and every release must give the same, or a workload's pods would part ways. The
    /// scheduler's name is hashed too, so that two routes do not compete for the same workloads.
    pub(super) fn percentile(&self, scheduler_name: &str) -> u8 {
        let Self { namespace, kind, name } = self;
        let hash =
            digest(&SHA256, format!("{scheduler_name}/{namespace}/{kind}/{name}").as_bytes());
        let leading = hash.as_ref().first_chunk().copied().unwrap_or_default();
        (u64::from_be_bytes(leading) % 100) as u8
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn owned(kind: &str, name: &str, labels: Value) -> Value {
        let owner = |kind, name, controller| json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": "1", "controller": controller});
        let owners = [owner("ConfigMap", "settings", false), owner(kind, name, true)];
        json!({"generateName": "p-", "labels": labels, "ownerReferences": owners})
    }

    #[test]
    fn a_pod_belongs_to_its_gang_or_else_its_controller_or_else_its_name() {
        let (hash, native) = (
            json!({"pod-template-hash": "5d4f"}),
            json!({"schedulingGroup": {"podGroupName": "g"}}),
        );
        let rollout = json!({"rollouts-pod-template-hash": "5d4f"});
        for (metadata, spec, expected) in [
            (json!({"name": "p"}), json!({}), ("Pod", "p")),
            (json!({"generateName": "run-"}), json!({}), ("Pod", "run-")),
            (owned("StatefulSet", "db", json!({})), json!({}), ("StatefulSet", "db")),
            (owned("ReplicaSet", "web-5d4f", hash.clone()), json!({}), ("Deployment", "web")),
            (owned("ReplicaSet", "web-5d4f", rollout), json!({}), ("Rollout", "web")),
            (owned("ReplicaSet", "web-5d4f", json!({})), json!({}), ("ReplicaSet", "web-5d4f")),
            (owned("ReplicaSet", "web5d4f", hash.clone()), json!({}), ("ReplicaSet", "web5d4f")),
            (owned("Job", "web-5d4f", hash), json!({}), ("Job", "web-5d4f")),
            (owned("Job", "j", json!({MEMBER_LABEL: "g"})), json!({}), ("PodGroup", "g")),
            (owned("Job", "j", json!({MEMBER_LABEL: ""})), json!({}), ("Job", "j")),
            (owned("Job", "j", json!({})), native, ("PodGroup", "g")),
        ] {
            let pod = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
            let Workload { kind, name, .. } = Workload::of(&pod, "shop");
            assert_eq!((kind, name), expected, "{pod:?}");
        }
    }

    /// The numbers are the first 16 digits that `sha256sum` prints, modulo 100.
    #[test]
    fn percentiles_never_change() {
        for (scheduler_name, namespace, kind, name, percentile) in [
            ("canary", "shop", "Deployment", "web", 92),
            ("canary", "ml", "PodGroup", "train", 21),
            ("batch", "shop", "Deployment", "web", 59),
        ] {
            assert_eq!(Workload { namespace, kind, name }.percentile(scheduler_name), percentile);
        }
    }
}
