//! Plays the API server's part in allocating a resource claim, for a [`Simulation`](crate::Simulation).

use serde::Deserialize;

use crate::{
    ApiRequest, Object, View,
    object::{List, Record},
};

/// The claim as it is after a request, if that is a merge patch to one.
pub(crate) fn write(request: &ApiRequest, view: View<'_>) -> Option<Object> {
    let path = request.path.strip_prefix("/apis/resource.k8s.io/v1/namespaces/")?;
    let [namespace, _, name, ..] = path.split('/').collect::<Vec<_>>()[..] else { return None };
    if request.content_type != "application/merge-patch+json" {
        return None;
    }
    let mut claim = (**view.cluster.objects.resource_claim(&namespace.into(), name)?).clone();
    if let Some(finalizers) = request.body.pointer("/metadata/finalizers") {
        claim.finalizers = List::deserialize(finalizers).ok()?;
    }
    if let Some(allocation) = request.body.pointer("/status/allocation") {
        claim.allocation = Option::deserialize(allocation).ok()?;
    }
    if let Some(consumers) = request.body.pointer("/status/reservedFor") {
        claim.reserved_for = List::deserialize(consumers).ok()?;
    }
    Some(Object::simulated(claim.key.clone(), Record::ResourceClaim(claim.into())))
}
