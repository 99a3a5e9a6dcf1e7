//! Writes a pod's assumed bindings, and waits for the volume controller and the provisioners.
//!
//! Each binding is written once, as a patch on the version of the object that was read. After that,
//! and after a conflict, the next step depends only on what the watch shows, so answers and events
//! may arrive in any order.

use serde_json::{Value, json};

use super::matching::reach_once_bound;
use crate::{
    ApiRequest, NodeId, Outcome, View,
    cluster::{AssumedBinding, BindingTarget},
    object::storage::{Claim, SELECTED_NODE, Volume},
};

/// One pod's assumed bindings, and how far each has got.
pub(super) struct PodBindings {
    steps: Vec<Step>,
    /// The step whose write was sent last.
    writing: usize,
}

struct Step {
    binding: AssumedBinding,
    /// The version of the object that was last patched. While the watch still shows this version,
    /// it has not caught up with the write.
    patched: Option<Box<str>>,
    /// The API server has accepted the binding. If the object later lacks it, someone has undone
    /// it.
    written: bool,
}

pub(super) enum Next {
    Write(ApiRequest),
    Wait,
    Done,
}

impl PodBindings {
    pub(super) fn new(assumed_bindings: impl Iterator<Item = AssumedBinding>) -> Self {
        let mut steps: Vec<_> = assumed_bindings
            .map(|binding| Step { binding, patched: None, written: false })
            .collect();
        // Existing volumes are claimed first. Others can still take them, and a volume provisioned
        // before such a failure would be made in vain.
        steps.sort_by_key(|step| matches!(step.binding.target, BindingTarget::Node(_)));
        Self { steps, writing: 0 }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &AssumedBinding> {
        self.steps.iter().map(|step| &step.binding)
    }

    /// Takes the answer to the last write.
    pub(super) fn answered(&mut self, outcome: Outcome) -> Result<(), String> {
        let Some(step) = self.steps.get_mut(self.writing) else { return Ok(()) };
        match (outcome, &step.binding.target) {
            (Outcome::Done, _) => step.written = true,
            (Outcome::Conflict, _) => {}
            (Outcome::Gone, BindingTarget::Volume(name)) => return Err(volume_gone(name)),
            (Outcome::Gone, BindingTarget::Node(_)) => return Err(claim_gone(&step.binding)),
            (Outcome::Failed(cause), _) => return Err(cause),
        }
        Ok(())
    }

    pub(super) fn next(&mut self, view: View<'_>, node: NodeId) -> Result<Next, String> {
        let mut next = Next::Done;
        for (at, step) in self.steps.iter_mut().enumerate() {
            match step.next(view, node)? {
                write @ Next::Write(_) => {
                    self.writing = at;
                    return Ok(write);
                }
                Next::Wait if step.patched.is_some() && !step.written => return Ok(Next::Wait),
                Next::Wait => next = Next::Wait,
                Next::Done => {}
            }
        }
        Ok(next)
    }
}

impl Step {
    fn next(&mut self, view: View<'_>, node: NodeId) -> Result<Next, String> {
        let claim = view.cluster.volume_claim(&self.binding.claim);
        let claim = claim
            .filter(|claim| claim.uid == self.binding.uid)
            .ok_or_else(|| claim_gone(&self.binding))?;
        if let Some(name) = claim.bound_volume() {
            // Claims and volumes have separate watches. A volume that still looks free must stay
            // assumed, or another claim could be given it.
            return match view.cluster.volume(name).filter(|volume| !volume.is_free()) {
                Some(volume) => check_reach(volume, view, node).map(|()| Next::Done),
                None => Ok(Next::Wait),
            };
        }
        match self.binding.target.clone() {
            BindingTarget::Volume(name) => {
                let volume = view.cluster.volume(&name).ok_or_else(|| volume_gone(&name))?;
                check_reach(volume, view, node)?;
                self.claim_volume(claim, volume)
            }
            BindingTarget::Node(node) => self.select_node(claim, &node),
        }
    }

    fn claim_volume(&mut self, claim: &Claim, volume: &Volume) -> Result<Next, String> {
        let is_pre_bound = volume.is_pre_bound_to(claim);
        let is_shown = is_pre_bound && volume.claim.as_ref().is_some_and(|it| it.uid == claim.uid);
        if self.awaits(is_shown, &volume.version) {
            return Ok(Next::Wait);
        }
        if self.written {
            return Err(format!("ClaimRef got reset for pv {:?}", volume.name));
        }
        if !(is_pre_bound || volume.is_free() && volume.suits(claim)) {
            return Err(format!("pv {:?} is no longer available", volume.name));
        }
        let mut patch = json!({"spec": {"claimRef": {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "namespace": claim.key.namespace(),
            "name": claim.key.name(),
            "uid": claim.uid,
            "resourceVersion": claim.version,
        }}});
        if !is_pre_bound {
            patch["metadata"]["annotations"]["pv.kubernetes.io/bound-by-controller"] = "yes".into();
        }
        Ok(self.write(format!("/api/v1/persistentvolumes/{}", volume.name), &volume.version, patch))
    }

    fn select_node(&mut self, claim: &Claim, node: &str) -> Result<Next, String> {
        let (namespace, name) = (claim.key.namespace(), claim.key.name());
        let selected = claim.selected_node.as_deref();
        if self.awaits(selected == Some(node), &claim.version) {
            return Ok(Next::Wait);
        }
        if self.written && !claim.has_annotations {
            return Err(format!("selectedNode annotation reset for PVC {name:?}"));
        }
        if self.written || selected.is_some_and(|selected| selected != node) {
            return Err(format!("provisioning failed for PVC {name:?}"));
        }
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
        let patch = json!({"metadata": {"annotations": {SELECTED_NODE: node}}});
        Ok(self.write(path, &claim.version, patch))
    }

    /// Whether to wait: the binding has been sent, and this version of its object either shows it
    /// or predates it.
    fn awaits(&mut self, is_shown: bool, version: &str) -> bool {
        let Some(patched) = &self.patched else { return false };
        self.written |= is_shown;
        is_shown || **patched == *version
    }

    fn write(&mut self, path: String, version: &str, mut patch: Value) -> Next {
        self.patched = Some(version.into());
        patch["metadata"]["resourceVersion"] = version.into();
        Next::Write(ApiRequest::merge_patch(path, patch))
    }
}

fn check_reach(volume: &Volume, view: View<'_>, node: NodeId) -> Result<(), String> {
    if reach_once_bound(volume, view, &node.into()).is_empty() {
        let (volume, node) = (&volume.name, view.node(node).name());
        return Err(format!(
            "pv {volume:?} node affinity doesn't match node {node:?}: no matching NodeSelectorTerms"
        ));
    }
    Ok(())
}

fn claim_gone(binding: &AssumedBinding) -> String {
    format!("persistentvolumeclaim {:?} not found", binding.claim.name())
}

fn volume_gone(name: &str) -> String {
    format!("persistentvolume {name:?} not found")
}
