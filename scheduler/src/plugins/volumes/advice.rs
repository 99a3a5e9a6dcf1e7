//! Says which claim keeps a pod off some nodes, and why.

use super::{
    check_owner,
    matching::{PodVolumeClaims, delaying_class},
    uses,
};
use crate::{
    Advice, NodeSet, Pod, View,
    object::{
        NodeSelector,
        storage::{Claim, ClaimUse, Class},
    },
    text::{counted, listed},
};

pub(super) fn on_claims(pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
    let obstacles: Vec<_> = uses(pod)
        .filter_map(|used| Some((used.key.name(), obstacle(pod, used, view, advice.nodes())?)))
        .collect();
    if obstacles.is_empty() {
        let names = listed(uses(pod).map(|used| used.key.name()));
        advice.note(format!(
            "Claims {names} can each be met, but there are too few volumes for all."
        ));
    }
    obstacles.into_iter().for_each(|(name, why)| advice.note(format!("Claim {name} {why}.")));
}

/// Completes "Claim data …", if this claim alone keeps the pod off any of `nodes`.
fn obstacle(pod: &Pod, used: &ClaimUse, view: View<'_>, nodes: &NodeSet) -> Option<String> {
    let Some(claim) = view.cluster.volume_claim(&used.key) else {
        return Some(if used.ephemeral {
            "has not been created from the pod's template yet".into()
        } else {
            format!("does not exist in namespace {}", pod.namespace())
        });
    };
    if claim.terminating {
        return Some("is being deleted, and no new pod can use it".into());
    }
    if check_owner(pod, used, claim).is_err() {
        return Some("has the name of the pod's ephemeral volume, but another owner".into());
    }
    if let Some(name) = claim.volume.as_ref().filter(|_| claim.bind_completed || claim.lost) {
        let Some(volume) = view.cluster.volume(name).filter(|_| !claim.lost) else {
            return Some(format!("has lost its volume {name}"));
        };
        let conflicts = PodVolumeClaims::of_claims([&**claim], view).ok()?.check(view, nodes);
        let affinity = volume.affinity.as_ref().map_or_else(|| "its zone".into(), in_words);
        return (!conflicts.out_of_reach.is_empty())
            .then(|| format!("is bound to volume {name}, which needs a node with {affinity}"));
    }
    let why = match delaying_class(claim, view) {
        Some(class) => why_no_volume(claim, class, view, nodes)?,
        None => why_not_bound(claim, view),
    };
    Some(format!("is unbound: {why}"))
}

/// For a claim that should have been bound without the scheduler.
fn why_not_bound(claim: &Claim, view: View<'_>) -> String {
    let class = &claim.properties.class;
    match (&claim.volume, view.cluster.storage_class(class).map(|it| &it.provisioner)) {
        (Some(name), _) if view.cluster.volume(name).is_none() => {
            format!("it asks for volume {name}, which does not exist")
        }
        (Some(name), _) => format!("the volume controller has not bound it to {name}"),
        (None, Some(Some(provisioner))) => {
            format!("{provisioner}, the provisioner of class {class}, has made no volume for it")
        }
        (None, Some(None)) => {
            format!("class {class} has no provisioner, and no volume was matched")
        }
        (None, None) if class.is_empty() => {
            "it names no StorageClass, and no volume was matched".into()
        }
        (None, None) => format!("its StorageClass {class} does not exist"),
    }
}

/// For a claim that waits for its pod.
fn why_no_volume(claim: &Claim, class: &Class, view: View<'_>, nodes: &NodeSet) -> Option<String> {
    let conflicts = PodVolumeClaims::of_claims([claim], view).ok()?.check(view, nodes);
    let (name, storage) = (&claim.properties.class, &view.cluster.storage);
    if !conflicts.no_capacity.is_empty() {
        let nodes = counted(conflicts.no_capacity.len(), "node");
        return Some(format!("class {name} has published too little capacity for it on {nodes}"));
    }
    if conflicts.nothing_to_bind.is_empty() {
        return None;
    }
    if let Some(node) = storage.selected_node(claim) {
        return Some(format!("its volume is being provisioned for node {node}"));
    }
    if let Some(topologies) = class.topologies.as_ref().filter(|_| class.provisioner.is_some()) {
        return Some(format!(
            "class {name} provisions only for nodes with {}",
            in_words(topologies)
        ));
    }
    Some(
        match view
            .cluster
            .volume_reserved_for(claim)
            .or_else(|| view.cluster.first_volume_available_to(claim))
        {
            Some(volume) => format!(
                "class {name} has no provisioner, and the volumes that suit it, such as {}, are on other nodes",
                volume.name
            ),
            None => format!(
                "class {name} has no provisioner, and no free volume of the claim's size, modes and labels"
            ),
        },
    )
}

fn in_words(selector: &NodeSelector) -> String {
    let terms: Vec<_> = selector.terms.iter().map(|term| listed(&term.on_labels)).collect();
    terms.join(", or ")
}
