//! Puts allocations and reservations into claims, and takes them out.
//!
//! PreBind keeps no state of its own. Each time, it looks at the claims as the watch shows them and
//! asks for the first write that is missing: the finalizer, then the allocation with the reservation.
//! Whether that succeeds or meets a conflict, a newer version of the claim follows, and it looks again.

use std::time::Duration;

use serde_json::{Value, json};

use super::{claims::claims_of, keep_reached_by};
use crate::{
    ApiRequest, NodeSet, ObjectKey, Outcome, Placement, PluginError, Pod, Progress, Resumed,
    Symbol,
    object::devices::{Consumer, ResourceClaim},
};

/// Keeps an allocated claim until its devices have been given back.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// How long the watch may take to show all that is written for one pod.
const WATCH_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn pre_bind(
    placement: &mut Placement<'_>,
    resumed: Resumed,
) -> Result<Progress, PluginError> {
    let (pod, view) = (placement.pod, placement.view());
    if pod.claims.is_empty() {
        return Ok(Progress::Done);
    }
    let meanwhile = |claim: &ObjectKey, fate: &str| {
        PluginError::new(format!("claim {claim} got {fate} in the meantime"))
    };
    let is_there = |key: &ObjectKey| {
        let claim = view.cluster.objects.resource_claim(&key.namespace, &key.name);
        claim.is_some_and(|claim| !claim.terminating)
    };
    if let Some(key) = keys_of(pod).find(|key| !is_there(key)) {
        return Err(meanwhile(&key, "deleted"));
    }
    let (allocations, claims) =
        (&view.devices().allocations, claims_of(pod, view).map_err(PluginError::new)?);
    let node: NodeSet = view.cluster.id(placement.node).into_iter().collect();
    for claim in &claims {
        allocations.allocation(claim).ok_or_else(|| meanwhile(&claim.key, "deallocated"))?;
        let mut reached = node.clone();
        keep_reached_by(claim, view, &mut reached);
        if reached.len() < node.len() {
            return Err(meanwhile(&claim.key, "allocated elsewhere"));
        }
    }

    let Some(claim) = claims.into_iter().find(|claim| !claim.is_reserved_for(pod)) else {
        keys_of(pod).for_each(|key| {
            placement.cluster.devices.forget(&key, &pod.key, &mut placement.output.changes)
        });
        return Ok(Progress::Done);
    };
    let key = claim.key.clone();
    let failure = |cause: &str| PluginError::new(format!("reserving claim {key}: {cause}"));
    match resumed {
        Resumed::Answered(Outcome::Gone) => return Err(meanwhile(&key, "deleted")),
        Resumed::Answered(Outcome::Failed(cause)) => return Err(failure(&cause)),
        Resumed::TimedOut => return Err(failure("the watch has not shown the write in time")),
        _ if allocations.writer(&key).is_some() => return Ok(Progress::Wait(WATCH_TIMEOUT)),
        _ => {}
    }
    let request =
        next_write(claim, allocations.pending_allocation(&key).map(|pending| &pending.json), pod);
    placement.cluster.devices.allocations.begin_write(&key, &pod.key);
    Ok(Progress::Write(request))
}

fn next_write(claim: &ResourceClaim, allocation: Option<&Value>, pod: &Pod) -> ApiRequest {
    let finalizer = Symbol::from(FINALIZER);
    if allocation.is_some() && !claim.finalizers.contains(&finalizer) {
        let finalizers: Vec<_> = claim.finalizers.iter().chain([&finalizer]).collect();
        let metadata = json!({"resourceVersion": claim.resource_version, "finalizers": finalizers});
        return ApiRequest::merge_patch(path(&claim.key), json!({"metadata": metadata}));
    }
    let consumers: Vec<_> = claim.reserved_for.iter().cloned().chain([Consumer::of(pod)]).collect();
    let mut status = json!({"reservedFor": consumers});
    if let Some(allocation) = allocation {
        status["allocation"] = allocation.clone();
    }
    set_status(claim, status)
}

/// Takes back a pod's reservations. An allocation that was written stays, for the next attempt to
/// use.
pub(super) fn unreserve(placement: &mut Placement<'_>) {
    let pod = placement.pod;
    for key in keys_of(pod) {
        let view = placement.view();
        // If somebody else has bound the pod meanwhile, the reservation must stay, because its
        // kubelet needs it.
        let is_bound = view.cluster.id(placement.node).is_some_and(|node| {
            view.pods_on(node).any(|it| it.key == pod.key && it.node_name.is_some())
        });
        let may_be_reserved = |claim: &&std::sync::Arc<ResourceClaim>| {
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
                ..ApiRequest::merge_patch(path(&key) + "/status", body)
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
    ApiRequest::merge_patch(path(&claim.key) + "/status", body)
}

fn path(claim: &ObjectKey) -> String {
    format!("/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims/{}", claim.namespace, claim.name)
}

fn keys_of(pod: &Pod) -> impl Iterator<Item = ObjectKey> {
    let names = pod.claims.iter().filter_map(|claim| claim.name().cloned());
    names.map(|name| ObjectKey { namespace: pod.key.namespace.clone(), name })
}
