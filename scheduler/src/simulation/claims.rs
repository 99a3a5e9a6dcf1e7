//! Plays the API server's and the drivers' part in allocating a resource claim, for a
//! [`Simulation`](crate::Simulation).

use serde::{Deserialize, de::DeserializeSeed};

use crate::{
    ApiRequest, Input, Kind, Object, Pod, View,
    object::{List, Record},
};

/// The deletion of each claim that was made for a pod's extended resources. The engine would delete
/// them too, but only by failing an attempt, so the pod would lose its place in the order.
pub(crate) fn release(pod: &Pod, view: View<'_>) -> Vec<Input> {
    let made = view.devices().extended.claims_made_for(pod);
    made.map(|it| Object::simulated(it.key.clone(), Record::ResourceClaim(it.clone())))
        .map(Input::Deleted)
        .collect()
}

/// Each claim of a deleted pod without the pod's reservation, and without its devices if that was the
/// last one.
pub(crate) fn unreserve(pod: &Pod, view: View<'_>) -> Vec<Input> {
    let names = pod.claims.iter().filter_map(|claim| claim.name());
    let claims = names.filter_map(|it| view.cluster.objects.resource_claim(&pod.key.namespace, it));
    let reserved = claims.filter(|claim| claim.reserved_for.iter().any(|it| it.is(pod)));
    let unreserved = reserved.map(|claim| {
        let mut claim = (**claim).clone();
        claim.reserved_for = claim.reserved_for.iter().filter(|it| !it.is(pod)).cloned().collect();
        if claim.reserved_for.is_empty() {
            (claim.allocation, claim.device_statuses) = Default::default();
        }
        Input::Applied(Object::simulated(claim.key.clone(), Record::ResourceClaim(claim.into())))
    });
    unreserved.collect()
}

/// What the watch shows after a request, if that creates, deletes or merges into a claim.
pub(crate) fn write(request: &ApiRequest, view: View<'_>) -> Option<Input> {
    let path = request.path.strip_prefix("/apis/resource.k8s.io/v1/namespaces/")?;
    let [namespace, _, name, ..] = path.split('/').collect::<Vec<_>>()[..] else {
        return Kind::ResourceClaim.deserialize(&request.body).ok().map(Input::Applied);
    };
    let mut claim = (**view.cluster.objects.resource_claim(&namespace.into(), name)?).clone();
    if let Some(finalizers) = request.body.pointer("/metadata/finalizers") {
        claim.finalizers = List::deserialize(finalizers).ok()?;
    }
    if let Some(allocation) = request.body.pointer("/status/allocation") {
        claim.allocation = Option::deserialize(allocation).ok()?;
        // Devices are ready at once.
        let awaited = claim.allocation.iter().flat_map(|it| &it.awaited);
        claim.device_statuses = awaited.map(|it| it.ready_status()).collect();
    }
    if let Some(consumers) = request.body.pointer("/status/reservedFor") {
        claim.reserved_for = List::deserialize(consumers).ok()?;
    }
    let claim = Object::simulated(claim.key.clone(), Record::ResourceClaim(claim.into()));
    match request.content_type {
        _ if request.method == "DELETE" => Some(Input::Deleted(claim)),
        "application/merge-patch+json" => Some(Input::Applied(claim)),
        _ => None,
    }
}
