//! Holds a pod at PreBind until its devices have met their binding conditions.

use std::{sync::Arc, time::Duration};

use crate::{
    Note, ObjectKey, Placement, PluginError, Time, View,
    object::devices::{Readiness, ResourceClaim},
};

/// Whether a claim's devices will not become ready, so that only another allocation can help.
pub(super) fn are_lost(claim: &ResourceClaim, view: View<'_>) -> bool {
    match claim.allocation.as_ref().map(|allocation| claim.readiness(allocation)) {
        Some(Readiness::Failed { .. }) => true,
        Some(Readiness::Pending) => view.devices().allocations.is_overdue(&claim.key),
        Some(Readiness::Ready) | None => false,
    }
}

/// How much longer the devices of these claims may take, if any is not ready. A claim that does not
/// exist yet counts with its pending allocation.
pub(super) fn time_left(
    keys: &[ObjectKey],
    timeout: Duration,
    now: Time,
    view: View<'_>,
) -> Option<Duration> {
    let left = |key: &ObjectKey| {
        let claim = view.cluster.objects.resource_claim(&key.namespace, &key.name);
        let Some((claim, allocation)) = claim.and_then(|it| Some((it, it.allocation.as_ref()?)))
        else {
            let pending = view.devices().allocations.pending_allocation(key)?;
            return (!pending.allocation.awaited.is_empty()).then_some(timeout);
        };
        let waited = now.since(allocation.timestamp.unwrap_or(now));
        (claim.readiness(allocation) == Readiness::Pending).then(|| timeout.saturating_sub(waited))
    };
    keys.iter().filter_map(left).min()
}

/// Whether the devices of all written allocations are ready. One that has failed is an error, as is
/// one that is not ready when time is up.
pub(super) fn are_met(
    claims: &[Arc<ResourceClaim>],
    is_time_up: bool,
    placement: &mut Placement<'_>,
) -> Result<bool, PluginError> {
    let written =
        claims.iter().filter_map(|it| Some((it.readiness(it.allocation.as_ref()?), &it.key)));
    match written.max() {
        Some((Readiness::Failed { reason, message }, claim)) => Err(PluginError::new(format!(
            "device binding failed: claim={}, reason={reason}, message={message:?}",
            claim.name
        ))),
        Some((Readiness::Pending, claim)) if is_time_up => {
            placement.cluster.devices.allocations.mark_overdue(claim.clone());
            Err(PluginError::new(format!("device binding timeout: claim={}", claim.name)))
        }
        Some((Readiness::Pending, _)) => Ok(false),
        Some((Readiness::Ready, _)) | None => Ok(true),
    }
}

pub(super) fn record_wait(placement: &mut Placement<'_>) {
    let message = format!("waiting for binding conditions for device on node {}", placement.node);
    let pod = Arc::new(placement.pod.clone());
    placement.output.notes.push(Note::normal(
        &pod,
        "BindingConditionsPending",
        "Scheduling",
        message,
    ));
}
