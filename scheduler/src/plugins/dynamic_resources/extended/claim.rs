//! The claim for a pod's extended resources, and the nodes on which it is needed.

use std::sync::Arc;

use serde::de::DeserializeSeed;
use serde_json::{Value, json};

use super::requests::Requests;
use crate::{
    Kind, NodeId, NodeSet, ObjectKey, PluginError, Pod, Symbol, View,
    intern::hash_of,
    object::{
        Record,
        devices::{EXTENDED_ANNOTATION, ResourceClaim},
    },
    plugins::dynamic_resources::api::FINALIZER,
};

/// What messages call a claim that is only being tried.
pub(in crate::plugins) const TRIAL_NAME: &str = "<extended-resources>";
/// What the API server keeps of a `generateName`, so kube-scheduler's claims begin as berth's do.
const MAX_PREFIX: usize = 58;
const STEPS_PER_CLAIM: usize = 1500;
const STEPS_PER_REQUEST: usize = 500;

/// A claim for some of a pod's extended resources.
pub(in crate::plugins) struct ExtendedClaim {
    pub(in crate::plugins) record: Arc<ResourceClaim>,
    pub(super) resources: Vec<Symbol>,
    /// As it is created.
    pub(super) json: Value,
    /// As the pod's `status.extendedResourceClaimStatus`.
    pub(super) status: Value,
}

/// The resources that a pod requests and that a class backs, in the order of their names.
pub(in crate::plugins) fn backed<'a>(
    pod: &'a Pod,
    view: View<'_>,
) -> impl Iterator<Item = &'a Symbol> {
    let requests = &pod.shape.requests;
    let names =
        (!requests.backable.is_empty()).then(|| requests.actual.iter().map(|(name, _)| name));
    names.into_iter().flatten().filter(move |name| view.backing_class_for(pod, name).is_some())
}

/// The resources for which a pod needs devices on one node.
pub(in crate::plugins) fn needed_on<'a>(
    pod: &'a Pod,
    node: NodeId,
    view: View<'_>,
) -> impl Iterator<Item = &'a Symbol> {
    backed(pod, view).filter(move |resource| view.node(node).allocatable.get(resource) == 0)
}

/// Splits nodes by the resources for which a pod needs devices on them.
pub(in crate::plugins) fn by_need<'a>(
    pod: &'a Pod,
    nodes: &NodeSet,
    view: View<'_>,
) -> Result<Vec<(Vec<&'a Symbol>, NodeSet)>, PluginError> {
    let mut lacking = Vec::new();
    for resource in backed(pod, view) {
        let parts = nodes.len().min(1 << lacking.len().min(20));
        view.charge(nodes.blocks().len() * (8 + parts))?;
        lacking.push((resource, view.not_offering(resource, nodes)));
    }
    Ok(nodes.partition(lacking.iter().map(|(resource, nodes)| (*resource, nodes))))
}

/// A name for the claim of one attempt. The answer to a write does not tell a generated name, and a
/// name that is known in advance makes it safe to repeat the write.
pub(in crate::plugins) fn unique_name(pod: &Pod, attempt: impl std::hash::Hash) -> String {
    format!("{}{:010x}", name_prefix(pod), hash_of(&(&pod.uid, attempt)) >> 24)
}

/// Whether a claim of this name may be, or have been, one for the pod's extended resources.
pub(in crate::plugins) fn may_be_made_for(claim: &ObjectKey, pod: &Pod) -> bool {
    !pod.shape.requests.backable.is_empty() && claim.name.starts_with(&name_prefix(pod))
}

fn name_prefix(pod: &Pod) -> String {
    let mut prefix = format!("{}-extended-resources-", pod.name());
    prefix.truncate(prefix.floor_char_boundary(MAX_PREFIX));
    prefix
}

impl ExtendedClaim {
    pub(in crate::plugins) fn new(
        name: &str,
        pod: &Pod,
        resources: &[&Symbol],
        view: View<'_>,
    ) -> Result<Self, PluginError> {
        let count = pod.shape.requests.backable.len();
        view.charge(STEPS_PER_CLAIM + count * (STEPS_PER_REQUEST + count * STEPS_PER_REQUEST / 8))?;
        let Requests { requests, mappings } = Requests::of(pod, resources, view);
        let owner = json!({
            "apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid, "controller": true,
        });
        let json = json!({
            "apiVersion": Kind::ResourceClaim.api_version(),
            "kind": Kind::ResourceClaim.name(),
            "metadata": {
                "namespace": pod.namespace(),
                "name": name,
                "annotations": {EXTENDED_ANNOTATION: "true"},
                "ownerReferences": [owner],
                "finalizers": [FINALIZER],
            },
            "spec": {"devices": {"requests": requests}},
        });
        let Ok(Record::ResourceClaim(record)) =
            Kind::ResourceClaim.deserialize(&json).map(|it| it.record)
        else {
            return Err(PluginError::new("the pod's extended resources make no valid claim"));
        };
        let status = json!({"resourceClaimName": name, "requestMappings": mappings});
        Ok(Self { record, resources: resources.iter().copied().cloned().collect(), json, status })
    }
}
