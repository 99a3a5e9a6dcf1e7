//! The nodes whose devices have changed lately, for caches of what was found on each node.

use std::collections::VecDeque;

use crate::Symbol;

/// How many changes are remembered. A cache that is further behind starts afresh.
const LENGTH: usize = 4096;

#[derive(Default)]
pub(crate) struct Journal {
    /// By name, since slices may come before their node.
    nodes: VecDeque<Symbol>,
    revision: u64,
}

impl Journal {
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// The nodes for which a search may end differently than it did at `revision`; `None` if that
    /// may be all.
    pub(crate) fn changed_since(
        &self,
        revision: u64,
    ) -> Option<impl ExactSizeIterator<Item = &Symbol>> {
        let count = usize::try_from(self.revision - revision).ok()?;
        Some(self.nodes.range(self.nodes.len().checked_sub(count)?..))
    }

    pub(super) fn note_node(&mut self, node: &Symbol) {
        if self.nodes.len() == LENGTH {
            self.nodes.pop_front();
        }
        self.nodes.push_back(node.clone());
        self.revision += 1;
    }

    pub(in crate::cluster) fn note_all(&mut self) {
        self.nodes.clear();
        self.revision += 1;
    }
}
