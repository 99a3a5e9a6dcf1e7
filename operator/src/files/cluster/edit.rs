//! What an object of the cluster becomes when a manifest is applied to it.

use serde_json::Value;

use super::workload_kinds::{WorkloadKind, digest_of};

/// The kinds in whose spec controllers write too, so that a manifest holds only a part of it.
const SHARED_SPEC: [&str; 3] = ["PersistentVolume", "PersistentVolumeClaim", "ResourceClaim"];

/// A manifest replaces the spec of the object that is `stored`, and is merged into its labels and
/// annotations. The rest of the metadata and the status are the cluster's, also if the manifest was
/// exported from one.
pub(super) fn apply(kind: &str, stored: Option<Value>, mut manifest: Value) -> Value {
    if let Some(metadata) = manifest["metadata"].as_object_mut() {
        metadata.retain(|name, _| {
            ["name", "namespace", "labels", "annotations", "ownerReferences"]
                .contains(&name.as_str())
        });
        metadata.retain(|_, value| !value.is_null());
    }
    let workload = WorkloadKind::with_id(kind);
    if kind == "Pod" || workload.is_some() {
        manifest["status"] = Value::Null;
    }
    // A pod cannot be edited, so its manifest stands for a new one.
    let Some(mut stored) = stored.filter(|_| kind != "Pod") else { return manifest };

    if kind == "Node" {
        // A node that comes with its status is described in full.
        if manifest["status"].as_object().is_some_and(|it| !it.is_empty()) {
            stored["spec"] = Value::Null;
            if manifest["metadata"].get("labels").is_some() {
                stored["metadata"]["labels"] = Value::Null;
            }
            if manifest["status"].get("allocatable").is_none()
                && let Some(capacity) = manifest["status"].get("capacity")
            {
                manifest["status"]["allocatable"] = capacity.clone();
            }
        }
        manifest.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
        json_patch::merge(&mut stored, &manifest);
        return stored;
    }

    let mut merged = vec!["metadata"];
    merged.extend(SHARED_SPEC.contains(&kind).then_some("spec"));
    for name in merged {
        let patch = manifest[name].take();
        manifest[name] = stored[name].clone();
        if !patch.is_null() {
            json_patch::merge(&mut manifest[name], &patch);
        }
    }
    // A job with another template runs from its beginning.
    let digests = |json| {
        workload
            .map(|kind| Vec::from_iter(kind.templates(json).iter().map(|it| digest_of(it.value))))
    };
    if digests(&stored) == digests(&manifest)
        && let Some(status) = stored.get("status")
    {
        manifest["status"] = status.clone();
    }
    manifest
}
