//! Keeps a pod in the zones and regions with which its volumes are labelled.

use super::{not_found, uses};
use crate::{
    Advice, Change, NodeSet, Plugin, PluginError, Pod, PreFilter, Severity, Sieve, Symbol, View,
    object::{
        List, Operator, Requirement,
        storage::{ClaimUse, Volume, ZONE_LABELS},
    },
    text::listed,
};

#[derive(Default)]
pub(in crate::plugins) struct VolumeZone {
    /// The nodes that the pod's volumes allow.
    allowed: NodeSet,
}

/// A claim's volume, or `None` if that is chosen together with the node.
fn volume_of<'a>(used: &ClaimUse, view: View<'a>) -> Result<Option<&'a Volume>, String> {
    let claim = view.cluster.volume_claim(&used.key).ok_or_else(|| not_found(used))?;
    if let Some(name) = &claim.volume {
        let volume = view.cluster.volume(name).map(|volume| Some(&**volume));
        return volume.ok_or_else(|| format!("persistentvolume {name:?} not found"));
    }
    let class = &claim.properties.class;
    match view.cluster.storage_class(class) {
        Some(class) if class.waits_for_pod => Ok(None),
        Some(_) => Err("PersistentVolume had no name".into()),
        None if class.is_empty() => {
            Err("PersistentVolumeClaim had no pv name and storageClass name".into())
        }
        None => Err(format!("storageclass.storage.k8s.io {class:?} not found")),
    }
}

fn lacks(key: &Symbol) -> Requirement {
    Requirement { key: key.clone(), operator: Operator::DoesNotExist, values: List::default() }
}

/// The nodes that each of a volume's labels allows.
fn zone_node_sets(volume: &Volume, view: View<'_>) -> Vec<NodeSet> {
    let mut zone_node_sets = Vec::new();
    for [label, beta] in &*ZONE_LABELS {
        zone_node_sets.extend(
            volume.zone_requirement(label, label).map(|places| view.nodes_meeting(&[places])),
        );
        // A volume's beta label also matches the current label of a node that lacks the beta one.
        // The reverse does not hold.
        if let Some((places, current)) =
            volume.zone_requirement(beta, beta).zip(volume.zone_requirement(beta, label))
        {
            let mut nodes = view.nodes_meeting(&[places]);
            nodes.unite(&view.nodes_meeting(&[current, lacks(beta)]));
            zone_node_sets.push(nodes);
        }
    }
    zone_node_sets
}

impl Plugin for VolumeZone {
    fn filter_reads_pods(&self) -> bool {
        false
    }

    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let mut all_sets = Vec::new();
        for used in uses(pod).filter(|claim| !claim.ephemeral) {
            match volume_of(used, view) {
                Ok(volume) => {
                    all_sets.extend(volume.iter().flat_map(|it| zone_node_sets(it, view)))
                }
                Err(reason) => {
                    self.allowed.clear();
                    return Ok(PreFilter::Reject(Severity::Unresolvable, reason));
                }
            }
        }
        if all_sets.is_empty() {
            return Ok(PreFilter::Skip);
        }
        self.allowed.clone_from(view.nodes());
        all_sets.iter().for_each(|allowed| self.allowed.intersect(allowed));
        let without_zone: Vec<_> = ZONE_LABELS.as_flattened().iter().map(lacks).collect();
        self.allowed.unite(&view.nodes_meeting(&without_zone));
        Ok(PreFilter::Run)
    }

    fn filter(&self, _: &Pod, _: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        sieve.narrow(Severity::Unresolvable, "node(s) had no available volume zone", |nodes| {
            nodes.intersect(&self.allowed)
        });
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        for used in uses(pod).filter(|claim| !claim.ephemeral) {
            let Ok(Some(volume)) = volume_of(used, view) else { continue };
            let excludes_some =
                |allowed: &NodeSet| advice.nodes().iter().any(|it| !allowed.contains(it));
            if zone_node_sets(volume, view).iter().any(excludes_some) {
                let labels = ZONE_LABELS.as_flattened().iter();
                let places =
                    listed(labels.filter_map(|label| volume.zone_requirement(label, label)));
                let (claim, volume) = (used.key.name(), &volume.name);
                advice.note(format!(
                    "Claim {claim} is bound to volume {volume}, which is in {places}."
                ));
            }
        }
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        super::is_of_node_labels(change) || super::is_of_storage(change)
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        super::is_of_node_labels(change) || super::is_of_own_storage(pod, view, change)
    }
}
