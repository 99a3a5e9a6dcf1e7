//! The volumes of one class that any claim can have.

use std::{collections::BTreeMap, iter, sync::Arc};

use crate::{
    Labels, Symbol,
    intern::Map,
    object::{Operator, Quantity, storage::Volume},
};

/// The smallest volume comes first.
pub(super) type BySize = BTreeMap<(Quantity, Arc<str>), Arc<Volume>>;

#[derive(Default)]
pub(super) struct FreeVolumes {
    pub(super) all: BySize,
    /// By a label that each of a volume's nodes must have, if there is one. To check one node then
    /// takes no pass over the local volumes of all others.
    by_label: Map<Option<(Symbol, Symbol)>, BySize>,
}

impl FreeVolumes {
    /// Lists that hold at least the volumes which a node with these labels can reach.
    pub(super) fn near<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a BySize> {
        let labels = labels.iter().map(|(key, value)| Some((key.clone(), value.clone())));
        iter::once(None).chain(labels).filter_map(|label| self.by_label.get(&label))
    }

    /// Adds a volume, or takes it out.
    pub(super) fn set(&mut self, volume: &Arc<Volume>, member: bool) {
        let (place, label) = ((volume.capacity, volume.name.clone()), required_label(volume));
        let labelled = self.by_label.entry(label.clone()).or_default();
        for volumes in [&mut self.all, &mut *labelled] {
            if member {
                volumes.insert(place.clone(), volume.clone());
            } else {
                volumes.remove(&place);
            }
        }
        if labelled.is_empty() {
            self.by_label.remove(&label);
        }
    }
}

/// The hostname is preferred, since the fewest nodes share it.
fn required_label(volume: &Volume) -> Option<(Symbol, Symbol)> {
    let [term] = &*volume.affinity.as_ref()?.terms else { return None };
    let equalities =
        term.on_labels.iter().filter(|it| it.operator == Operator::In && it.values.len() == 1);
    let chosen = equalities.min_by_key(|it| it.key != *"kubernetes.io/hostname")?;
    Some((chosen.key.clone(), chosen.values[0].clone()))
}
