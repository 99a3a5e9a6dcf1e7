//! Plays the API server's and the drivers' part in allocating a resource claim, for a
//! [`Simulation`](crate::Simulation).

use serde::{Deserialize, de::DeserializeSeed};

use crate::{
    ApiRequest, Input, Kind, Object, View,
    object::{List, Record},
};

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
