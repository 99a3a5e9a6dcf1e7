//! The four volume plugins. Each skips a pod without volumes at PreFilter.

mod advice;
mod binding;
mod limits;
mod matching;
mod pod_bindings;
mod restrictions;
mod score;
mod zone;

use std::sync::Arc;

pub(super) use self::{
    binding::VolumeBinding, limits::NodeVolumeLimits, restrictions::VolumeRestrictions,
    zone::VolumeZone,
};
use crate::{
    Change, Kind, Pod, View,
    object::storage::{Claim, ClaimUse},
};

fn uses(pod: &Pod) -> impl Iterator<Item = &ClaimUse> {
    pod.mounts.iter().flat_map(|mounts| &mounts.claims)
}

/// Those of a pod's claims that exist.
fn claims<'a>(pod: &Pod, view: View<'a>) -> impl Iterator<Item = &'a Arc<Claim>> {
    uses(pod).filter_map(move |claim| view.cluster.volume_claim(&claim.key))
}

fn not_found(claim: &ClaimUse) -> String {
    format!("persistentvolumeclaim {:?} not found", claim.key.name())
}

/// Keeps a pod from taking a claim that only happens to have its ephemeral volume's name.
fn check_owner(pod: &Pod, used: &ClaimUse, claim: &Claim) -> Result<(), String> {
    if used.ephemeral && claim.controller.as_ref() != Some(&pod.uid) {
        let (claim, pod) = (&claim.key, &pod.key);
        return Err(format!("PVC {claim} was not created for pod {pod} (pod is not owner)"));
    }
    Ok(())
}

/// Whether the change is of one of the pod's claims, or of the volume or the class that one names.
fn is_of_own_storage(pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
    let Change::Object { kind, key } = *change else { return false };
    match kind {
        Kind::PersistentVolumeClaim => uses(pod).any(|claim| claim.key == *key),
        Kind::PersistentVolume => claims(pod, view).any(|it| it.volume.as_ref() == Some(&key.name)),
        Kind::StorageClass => claims(pod, view).any(|claim| claim.properties.class == *key.name()),
        _ => false,
    }
}

/// Whether a node appeared or was relabelled.
fn is_of_node_labels(change: &Change<'_>) -> bool {
    match change {
        Change::NodeUpdated { old, new, .. } => old.labels != new.labels,
        _ => matches!(change, Change::NodeAdded { .. }),
    }
}

/// Whether [`is_of_own_storage`] can be true for some pod.
fn is_of_storage(change: &Change<'_>) -> bool {
    use Kind::{PersistentVolume, PersistentVolumeClaim, StorageClass};
    matches!(
        change,
        Change::Object { kind: PersistentVolumeClaim | PersistentVolume | StorageClass, .. }
    )
}
