//! The ledger's copy of one node.

use std::sync::Arc;

use super::refusal::Holder;
use crate::{Node, Pod};

/// A node and the pods for which the engine holds room on it, without the admitted ones.
pub(super) struct Room {
    pub(super) node: Arc<Node>,
    /// Those that are bound or assumed.
    pub(super) placed: Vec<Arc<Pod>>,
    pub(super) nominated: Vec<Arc<Pod>>,
}

impl Room {
    pub(super) fn holds(&self, pod: &Pod) -> bool {
        self.placed.iter().any(|placed| placed.uid == pod.uid)
    }

    /// The pods whose room this one must leave alone.
    pub(super) fn holders_before(&self, pod: &Pod) -> impl Iterator<Item = (Holder, &Pod)> {
        let placed = self.placed.iter().map(|placed| match placed.node_name {
            Some(_) => (Holder::Bound, &**placed),
            None => (Holder::Assumed, &**placed),
        });
        let priority = pod.priority();
        let nominated = self.nominated.iter().filter(move |other| other.priority() >= priority);
        placed.chain(nominated.map(|nominated| (Holder::Nominated, &**nominated)))
    }
}
