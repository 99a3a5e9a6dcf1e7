//! Puts allocations and reservations into claims, and takes them out.
//!
//! PreBind keeps no state of its own. Each time, it looks at the claims as the watch shows them and
//! asks for the first write that is missing: the finalizer, then the allocation with the reservation.
//! Whether that succeeds or meets a conflict, a newer version of the claim follows, and it looks again.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    api::{FINALIZER, NOT_SHOWN, claim_path},
    claims::claims_of,
    conditions::{self, Ending, Waits},
    extended::{self, Publication, Step},
};
use crate::{
    ApiRequest, NodeSet, ObjectKey, Outcome, Placement, PluginError, Pod, Progress, Resumed,
    Symbol, Time, View,
    cluster::PendingAllocation,
    object::devices::{Consumer, ResourceClaim},
};

/// How long the watch may take to show all that is written for one pod.
const WATCH_TIMEOUT: Duration = Duration::from_secs(30);

/// Keeps the nodes that can use what a claim has been given.
pub(super) fn keep_reached_by(claim: &ResourceClaim, view: View<'_>, nodes: &mut NodeSet) {
    let allocation = view.devices().allocations.allocation(claim);
    if conditions::are_lost(claim, view) {
        nodes.clear();
    } else if let Some(selector) = allocation.and_then(|it| it.node_selector.as_ref()) {
        view.keep_matching(selector, nodes);
    }
}

pub(super) fn pre_bind(
    placement: &mut Placement<'_>,
    mut publication: Option<&mut Publication>,
    resumed: Resumed,
    waits: &mut Waits,
) -> Result<Progress, PluginError> {
    extended::check_need(placement, publication.as_deref())?;
    let (pod, view) = (placement.pod, placement.view());
    if pod.claims.is_empty() && publication.is_none() {
        return Ok(Progress::Done);
    }
    let made = publication.as_ref().and_then(|it| it.claim()).cloned();
    let keys: Vec<_> = keys_of(pod).chain(made.clone()).collect();
    // The first wait sets the deadline for all, so it must allow for devices that take longer.
    let wait = Progress::Wait(waits.time_left(&keys, placement.now, view).unwrap_or(WATCH_TIMEOUT));
    match publication.as_mut().map_or(Ok(Step::Reserve), |it| it.next(&resumed, view))? {
        Step::Write(request) => return Ok(Progress::Write(request)),
        Step::Wait => return Ok(wait),
        Step::Done => return Ok(Progress::Done),
        Step::Reserve => {}
    }

    let find = |key: &ObjectKey| {
        let claim = view.cluster.objects.resource_claim(&key.namespace, &key.name);
        claim.filter(|claim| !claim.terminating).cloned().ok_or_else(|| meanwhile(key, "deleted"))
    };
    let claims = keys.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    claims_of(pod, view).map_err(PluginError::new)?;
    let are_ready = waits.are_met(&claims, resumed == Resumed::TimedOut, placement)?;
    check_reach(&claims, placement)?;
    if let Some(claim) = claims.iter().find(|claim| !claim.is_reserved_for(pod)) {
        return Ok(reserve(claim, resumed, placement)?.map_or(wait, Progress::Write));
    }

    let devices = &mut placement.cluster.devices;
    keys.iter().for_each(|key| devices.forget(key, &pod.key, &mut placement.output.changes));
    if are_ready {
        waits.end(Ending::Success, placement);
        return Ok(publication.map_or(Progress::Done, |it| Progress::Write(it.name_in_status(pod))));
    }
    waits.announce(placement);
    Ok(wait)
}

fn meanwhile(claim: &ObjectKey, fate: &str) -> PluginError {
    PluginError::new(format!("claim {claim} got {fate} in the meantime"))
}

/// Whether each claim still has devices that the pod's node can use.
fn check_reach(
    claims: &[Arc<ResourceClaim>],
    placement: &Placement<'_>,
) -> Result<(), PluginError> {
    let view = placement.view();
    let node: NodeSet = view.cluster.id(placement.node).into_iter().collect();
    for claim in claims {
        let allocation = view.devices().allocations.allocation(claim);
        allocation.ok_or_else(|| meanwhile(&claim.key, "deallocated"))?;
        let mut reached = node.clone();
        keep_reached_by(claim, view, &mut reached);
        if reached.len() < node.len() {
            return Err(meanwhile(&claim.key, "allocated elsewhere"));
        }
    }
    Ok(())
}

/// The next write for a claim that is not yet reserved, unless one is under way.
fn reserve(
    claim: &ResourceClaim,
    resumed: Resumed,
    placement: &mut Placement<'_>,
) -> Result<Option<ApiRequest>, PluginError> {
    let (key, allocations) = (&claim.key, &mut placement.cluster.devices.allocations);
    let failure = |cause: &str| PluginError::new(format!("reserving claim {key}: {cause}"));
    match resumed {
        Resumed::Answered(Outcome::Gone) => return Err(meanwhile(key, "deleted")),
        Resumed::Answered(Outcome::Failed(cause)) => return Err(failure(&cause)),
        Resumed::TimedOut => return Err(failure(NOT_SHOWN)),
        _ if allocations.writer(key).is_some() => return Ok(None),
        _ => {}
    }
    let request =
        next_write(claim, allocations.pending_allocation(key), placement.pod, placement.now);
    allocations.begin_write(key, &placement.pod.key);
    Ok(Some(request))
}

fn next_write(
    claim: &ResourceClaim,
    pending: Option<&PendingAllocation>,
    pod: &Pod,
    now: Time,
) -> ApiRequest {
    let finalizer = Symbol::from(FINALIZER);
    if pending.is_some() && !claim.finalizers.contains(&finalizer) {
        let finalizers: Vec<_> = claim.finalizers.iter().chain([&finalizer]).collect();
        let metadata = json!({"resourceVersion": claim.resource_version, "finalizers": finalizers});
        return ApiRequest::merge_patch(claim_path(&claim.key), json!({"metadata": metadata}));
    }
    let consumers: Vec<_> = claim.reserved_for.iter().cloned().chain([Consumer::of(pod)]).collect();
    let mut status = json!({"reservedFor": consumers});
    if let Some(PendingAllocation { allocation, json }) = pending {
        status["allocation"] = json.clone();
        if !allocation.awaited.is_empty() {
            status["allocation"]["allocationTimestamp"] = json!(now.to_timestamp());
        }
    }
    set_status(claim, status)
}

/// Takes back a pod's reservations. An allocation that was written stays, for the next attempt to
/// use, but a claim that was made for this attempt is deleted.
pub(super) fn unreserve(placement: &mut Placement<'_>, publication: Option<&Publication>) {
    let (pod, view) = (placement.pod, placement.view());
    // If somebody else has bound the pod meanwhile, its claims must stay as they are, because its
    // kubelet needs them.
    let is_bound = view.cluster.id(placement.node).is_some_and(|node| {
        view.pods_on(node).any(|it| it.key == pod.key && it.node_name.is_some())
    });
    let made = view.devices().extended.claims_made_for(pod).filter(|_| !is_bound);
    let deletions: Vec<_> = made.flat_map(|claim| extended::deletion(claim)).collect();
    deletions.into_iter().for_each(|request| placement.send(request));
    if let Some(key) = publication.and_then(Publication::claim) {
        placement.cluster.devices.forget(key, &pod.key, &mut placement.output.changes);
    }
    for key in keys_of(pod) {
        let view = placement.view();
        let may_be_reserved = |claim: &&Arc<ResourceClaim>| {
            claim.is_reserved_for(pod) || view.devices().allocations.writer(&key) == Some(&pod.key)
        };
        let claim = view.cluster.objects.resource_claim(&key.namespace, &key.name);
        if let Some(claim) = claim.filter(may_be_reserved).filter(|_| !is_bound) {
            // This write is never retried, so it names no resourceVersion, which could make it
            // conflict.
            let status = json!({"reservedFor": [{"$patch": "delete", "uid": pod.uid}]});
            let body = json!({"metadata": {"uid": claim.uid}, "status": status});
            placement.send(ApiRequest {
                content_type: "application/strategic-merge-patch+json",
                ..ApiRequest::merge_patch(claim_path(&key) + "/status", body)
            });
        }
        placement.cluster.devices.forget(&key, &pod.key, &mut placement.output.changes);
    }
}

pub(super) fn deallocation(claim: &ResourceClaim) -> ApiRequest {
    set_status(claim, json!({"allocation": null, "reservedFor": null, "devices": null}))
}

fn set_status(claim: &ResourceClaim, status: Value) -> ApiRequest {
    let body = json!({"metadata": {"resourceVersion": claim.resource_version}, "status": status});
    ApiRequest::merge_patch(claim_path(&claim.key) + "/status", body)
}

fn keys_of(pod: &Pod) -> impl Iterator<Item = ObjectKey> {
    let names = pod.claims.iter().filter_map(|claim| claim.name().cloned());
    names.map(|name| ObjectKey { namespace: pod.key.namespace.clone(), name })
}
