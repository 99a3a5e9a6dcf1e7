//! The volumes of one class that any claim can have.

use std::{cell::OnceCell, collections::BTreeMap, iter, sync::Arc};

use super::LocalVolumes;
use crate::{
    Labels, NodeSet, Symbol,
    cluster::NodeIndex,
    intern::Map,
    object::{NodeTerm, Operator, Quantity, Requirement, storage::Volume},
};

/// The smallest volume comes first.
pub(super) type BySize = BTreeMap<(Quantity, Arc<str>), Arc<Volume>>;

#[derive(Default)]
pub(super) struct FreeVolumes {
    /// Those that are tied to a host.
    pub(super) local: BySize,
    /// Those of them that are not assumed. It is made when a pod first asks, and dropped when a node
    /// comes, goes or is relabelled.
    pub(super) local_by_block: OnceCell<LocalVolumes>,
    pub(super) shared: BySize,
    /// The shared ones by a label that each of a volume's nodes must have, if there is one. To check
    /// one node then takes no pass over the volumes of all other zones.
    by_label: Map<Option<(Symbol, Symbol)>, BySize>,
}

impl FreeVolumes {
    pub(super) fn len(&self) -> usize {
        self.local.len() + self.shared.len()
    }

    /// Lists that hold at least the shared volumes which a node with these labels can reach.
    pub(super) fn near<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a BySize> {
        let labels = labels.iter().map(|(key, value)| Some((key.clone(), value.clone())));
        iter::once(None).chain(labels).filter_map(|label| self.by_label.get(&label))
    }

    /// Adds a volume, or takes it out.
    pub(super) fn set(&mut self, volume: &Arc<Volume>, member: bool) {
        let set_in = |volumes: &mut BySize| {
            let place = (volume.capacity, volume.name.clone());
            if member {
                volumes.insert(place, volume.clone())
            } else {
                volumes.remove(&place)
            };
        };
        if host_of(volume).is_some() {
            return set_in(&mut self.local);
        }
        let label = equalities(volume).next().map(|(_, it)| (it.key.clone(), it.values[0].clone()));
        let labelled = self.by_label.entry(label.clone()).or_default();
        set_in(labelled);
        set_in(&mut self.shared);
        if labelled.is_empty() {
            self.by_label.remove(&label);
        }
    }
}

/// The nodes of a volume that is tied to a host.
pub(super) fn reach_if_local(volume: &Volume, index: &NodeIndex) -> Option<NodeSet> {
    let (term, host) = host_of(volume)?;
    let nodes = index.shortlist(std::slice::from_ref(host)).filter(|_| term.can_match());
    let mut nodes = nodes.unwrap_or_default();
    term.on_labels.iter().for_each(|requirement| index.narrow(requirement, &mut nodes));
    Some(nodes)
}

fn host_of(volume: &Volume) -> Option<(&NodeTerm, &Requirement)> {
    equalities(volume).find(|(_, it)| it.key == *"kubernetes.io/hostname")
}

/// The requirements that a label have one value, if they hold for all of a volume's nodes.
fn equalities(volume: &Volume) -> impl Iterator<Item = (&NodeTerm, &Requirement)> {
    let affinity = volume.affinity.iter().filter(|affinity| affinity.terms.len() == 1);
    let terms = affinity.flat_map(|affinity| &affinity.terms);
    let requirements = terms.flat_map(|term| term.on_labels.iter().map(move |it| (term, it)));
    requirements.filter(|(_, it)| it.operator == Operator::In && it.values.len() == 1)
}
