//! The writes that a claim for extended resources needs besides those of any claim.

use std::sync::Arc;

use serde_json::{Value, json};

use super::claim::{ExtendedClaim, needed_on};
use crate::{
    ApiRequest, ObjectKey, Outcome, Placement, PluginError, Pod, Resumed, Symbol, View,
    object::devices::ResourceClaim,
    plugins::dynamic_resources::api::{FINALIZER, NOT_SHOWN, claim_path, claims_path},
};

/// How far one pod's PreBind has got with them.
pub(in crate::plugins) struct Publication {
    /// `None` for a pod that needs none on its node, but whose status names one from an earlier
    /// attempt. Its kubelet would wait for that claim for ever.
    claim: Option<ExtendedClaim>,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Planned,
    Creating,
    Created,
    Naming,
}

pub(in crate::plugins) enum Step {
    Write(ApiRequest),
    /// The watch has yet to show the new claim.
    Wait,
    /// Its turn has come to be allocated and reserved like any other.
    Reserve,
    Done,
}

impl Publication {
    pub(in crate::plugins) fn new(claim: Option<ExtendedClaim>) -> Self {
        Self { claim, stage: Stage::Planned }
    }

    pub(in crate::plugins) fn claim(&self) -> Option<&ObjectKey> {
        self.claim.as_ref().map(|claim| &claim.record.key)
    }

    pub(in crate::plugins) fn next(
        &mut self,
        resumed: &Resumed,
        view: View<'_>,
    ) -> Result<Step, PluginError> {
        let cause = match resumed {
            Resumed::Answered(Outcome::Failed(cause)) => Some(cause.as_str()),
            Resumed::Answered(Outcome::Gone) => Some("not found"),
            Resumed::TimedOut => Some(NOT_SHOWN),
            _ => None,
        };
        match (self.stage, &self.claim) {
            (Stage::Naming, _) if *resumed == Resumed::Answered(Outcome::Done) => Ok(Step::Done),
            (Stage::Naming, _) => Err(PluginError::new(format!(
                "updating the pod's extendedResourceClaimStatus: {}",
                cause.unwrap_or("conflict")
            ))),
            (Stage::Created, _) | (_, None) => Ok(Step::Reserve),
            (Stage::Planned, Some(claim)) => {
                self.stage = Stage::Creating;
                let path = claims_path(&claim.record.key.namespace);
                Ok(Step::Write(ApiRequest::create(path, claim.json.clone())))
            }
            // A conflict means that a try whose answer was lost has created it.
            (Stage::Creating, Some(ExtendedClaim { record, .. })) => {
                let ObjectKey { namespace, name } = &record.key;
                if let Some(cause) = cause {
                    Err(PluginError::new(format!("create claim for extended resources: {cause}")))
                } else if view.cluster.objects.resource_claim(namespace, name).is_some() {
                    self.stage = Stage::Created;
                    Ok(Step::Reserve)
                } else {
                    Ok(Step::Wait)
                }
            }
        }
    }

    /// The last write, which tells the kubelet of the claim.
    pub(in crate::plugins) fn name_in_status(&mut self, pod: &Pod) -> ApiRequest {
        self.stage = Stage::Naming;
        let status = self.claim.as_ref().map_or(&Value::Null, |claim| &claim.status);
        let body = json!({"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}});
        let path = format!("/api/v1/namespaces/{}/pods/{}/status", pod.namespace(), pod.name());
        ApiRequest::merge_patch(path, body)
    }
}

/// Fails if the node has withdrawn a resource since Reserve, as it does while its device plugin is
/// down. NodeResourcesFit would then let the pod pass, for devices that it has not been given.
pub(in crate::plugins) fn check_need(
    placement: &Placement<'_>,
    publication: Option<&Publication>,
) -> Result<(), PluginError> {
    let (name, view) = (placement.node, placement.view());
    let claim = publication.and_then(|it| it.claim.as_ref());
    let is_missing = |resource: &&Symbol| claim.is_none_or(|it| !it.resources.contains(resource));
    match view.cluster.id(name).and_then(|it| needed_on(placement.pod, it, view).find(is_missing)) {
        Some(resource) => Err(PluginError::new(format!("node {name} no longer offers {resource}"))),
        None => Ok(()),
    }
}

/// A claim that an earlier attempt has made for the pod, and that is not yet on its way out. Its
/// requests suited one node, and its devices would be lost for as long as the pod lives.
pub(in crate::plugins) fn leftover<'a>(
    pod: &Pod,
    view: View<'a>,
) -> Option<&'a Arc<ResourceClaim>> {
    view.devices().extended.claims_made_for(pod).find(|claim| deletion(claim).next().is_some())
}

/// The writes that are still needed to delete a claim. They may arrive in any order.
pub(in crate::plugins) fn deletion(
    claim: &ResourceClaim,
) -> impl Iterator<Item = ApiRequest> + use<> {
    let path = claim_path(&claim.key);
    let others: Vec<_> = claim.finalizers.iter().filter(|it| **it != *FINALIZER).collect();
    let release = (others.len() < claim.finalizers.len()).then(|| {
        let body = json!({"metadata": {"uid": claim.uid, "finalizers": others}});
        ApiRequest::merge_patch(path.clone(), body)
    });
    let options = json!({"preconditions": {"uid": claim.uid}});
    let delete = ApiRequest { method: "DELETE", ..ApiRequest::create(path, options) };
    release.into_iter().chain((!claim.terminating).then_some(delete))
}
