//! Tells a copy of the cluster which nodes it must copy again.

use std::collections::BTreeSet;

use crate::Symbol;

/// The nodes that have changed, or whose pods or nominations have. It records nothing until it is
/// started.
#[derive(Default)]
pub(crate) struct ChangedNodes(Option<BTreeSet<Symbol>>);

impl ChangedNodes {
    pub(crate) fn start(&mut self) {
        self.0.get_or_insert_default();
    }

    #[inline]
    pub(crate) fn note(&mut self, node: &Symbol) {
        if let Some(nodes) = &mut self.0 {
            nodes.insert(node.clone());
        }
    }

    /// The names that were noted since the last call.
    pub(crate) fn take(&mut self) -> BTreeSet<Symbol> {
        self.0.as_mut().map(std::mem::take).unwrap_or_default()
    }
}
