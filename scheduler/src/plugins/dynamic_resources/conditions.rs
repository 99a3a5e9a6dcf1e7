//! Holds a pod at PreBind until its devices have met their binding conditions.

use std::{sync::Arc, time::Duration};

use crate::{
    Note, ObjectKey, Placement, PluginError, Symbol, Time, View,
    framework::DeviceWait,
    intern::Map,
    object::devices::{Readiness, ResourceClaim},
};

/// The pods at PreBind whose written allocations have binding conditions.
pub(super) struct Waits {
    timeout: Duration,
    by_pod: Map<ObjectKey, Wait>,
}

struct Wait {
    since: Time,
    /// That of each device with conditions.
    drivers: Vec<Symbol>,
    is_announced: bool,
}

/// How a wait ends.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Success,
    Failure,
    Timeout,
    /// The attempt ends for another reason.
    Error,
}

/// Whether a claim's devices will not become ready, so that only another allocation can help.
pub(super) fn are_lost(claim: &ResourceClaim, view: View<'_>) -> bool {
    match claim.allocation.as_ref().map(|allocation| claim.readiness(allocation)) {
        Some(Readiness::Failed { .. }) => true,
        Some(Readiness::Pending) => view.devices().allocations.is_overdue(&claim.key),
        Some(Readiness::Ready) | None => false,
    }
}

impl Waits {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, by_pod: Map::default() }
    }

    /// How much longer the devices of these claims may take, if any is not ready. A claim that does
    /// not exist yet counts with its pending allocation.
    pub(super) fn time_left(
        &self,
        keys: &[ObjectKey],
        now: Time,
        view: View<'_>,
    ) -> Option<Duration> {
        let left = |key: &ObjectKey| {
            let claim = view.cluster.objects.resource_claim(&key.namespace, &key.name);
            let Some((claim, allocation)) =
                claim.and_then(|it| Some((it, it.allocation.as_ref()?)))
            else {
                let pending = view.devices().allocations.pending_allocation(key)?;
                return (!pending.allocation.awaited.is_empty()).then_some(self.timeout);
            };
            let waited = now.since(allocation.timestamp.unwrap_or(now));
            let is_pending = claim.readiness(allocation) == Readiness::Pending;
            is_pending.then(|| self.timeout.saturating_sub(waited))
        };
        keys.iter().filter_map(left).min()
    }

    /// Whether the devices of all written allocations are ready. One that has failed is an error, as
    /// is one that is not ready when its own time is up or the pod cannot wait any longer.
    pub(super) fn are_met(
        &mut self,
        claims: &[Arc<ResourceClaim>],
        is_wait_over: bool,
        placement: &mut Placement<'_>,
    ) -> Result<bool, PluginError> {
        let (now, timeout) = (placement.now, self.timeout);
        let written = || claims.iter().filter_map(|it| Some((it, it.allocation.as_deref()?)));
        let awaited = written().flat_map(|(_, allocation)| &allocation.awaited);
        let drivers: Vec<_> = awaited.map(|it| it.driver().clone()).collect();
        if drivers.is_empty() {
            return Ok(true);
        }
        let begun = Wait { since: now, drivers: Vec::new(), is_announced: false };
        self.by_pod.entry(placement.pod.key.clone()).or_insert(begun).drivers = drivers;

        let worst = written().map(|(claim, allocation)| {
            let is_overdue =
                allocation.timestamp.map_or(is_wait_over, |it| now.since(it) >= timeout);
            (claim.readiness(allocation), is_overdue, &claim.key)
        });
        match worst.max() {
            Some((Readiness::Failed { reason, message }, _, claim)) => {
                self.end(Ending::Failure, placement);
                Err(PluginError::new(format!(
                    "device binding failed: claim={}, reason={reason}, message={message:?}",
                    claim.name
                )))
            }
            Some((Readiness::Pending, is_overdue, claim)) if is_overdue || is_wait_over => {
                // The pod's deadline may be that of another claim. This one then keeps its devices,
                // and the next attempt waits on.
                if is_overdue {
                    placement.cluster.devices.allocations.mark_overdue(claim.clone());
                }
                self.end(Ending::Timeout, placement);
                Err(PluginError::new(format!("device binding timeout: claim={}", claim.name)))
            }
            Some((Readiness::Pending, ..)) => Ok(false),
            Some((Readiness::Ready, ..)) | None => Ok(true),
        }
    }

    /// Records, once in an attempt, that only its devices hold the pod up.
    pub(super) fn announce(&mut self, placement: &mut Placement<'_>) {
        let wait = self.by_pod.get_mut(&placement.pod.key).filter(|wait| !wait.is_announced);
        let Some(wait) = wait else { return };
        wait.is_announced = true;
        let message =
            format!("waiting for binding conditions for device on node {}", placement.node);
        let pod = Arc::new(placement.pod.clone());
        let note = Note::normal(&pod, "BindingConditionsPending", "Scheduling", message);
        placement.output.notes.push(note);
    }

    /// Counts a pod's wait in the metrics, if it had one.
    pub(super) fn end(&mut self, ending: Ending, placement: &mut Placement<'_>) {
        let Some(Wait { since, drivers, .. }) = self.by_pod.remove(&placement.pod.key) else {
            return;
        };
        let status = match ending {
            Ending::Success => "success",
            Ending::Failure => "failure",
            Ending::Timeout => "timeout",
            Ending::Error => "error",
        };
        let (profile, took) = (&placement.pod.shape.scheduler_name, placement.now.since(since));
        let of_device = |driver| DeviceWait { profile: profile.clone(), driver, status, took };
        placement.output.device_waits.extend(drivers.into_iter().map(of_device));
    }
}
