//! Resource slices by node and by pool.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Journal, Matches};
use crate::{
    Symbol,
    intern::Map,
    object::devices::{PoolId, Reach, ResourceSlice},
};

/// A change to a larger pool counts as one to every node, so that following it takes constant time.
const MAX_NOTED_SLICES: usize = 64;

#[derive(Default)]
pub(crate) struct SliceIndex {
    /// The slices that belong to one node, by its name.
    local: Map<Symbol, Vec<SliceEntry>>,
    shared: Vec<SliceEntry>,
    pools: Map<PoolId, SmallVec<[Arc<ResourceSlice>; 1]>>,
}

pub(crate) struct SliceEntry {
    pub(crate) slice: Arc<ResourceSlice>,
    pub(crate) matches: Matches,
}

impl SliceIndex {
    pub(crate) fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    pub(crate) fn local_to(&self, node: &Symbol) -> &[SliceEntry] {
        self.local.get(node).map_or(&[], Vec::as_slice)
    }

    /// The slices that may reach any number of nodes.
    pub(crate) fn shared(&self) -> &[SliceEntry] {
        &self.shared
    }

    /// A pool's slices of all generations, on all nodes.
    pub(crate) fn of_pool(&self, pool: &PoolId) -> &[Arc<ResourceSlice>] {
        self.pools.get(pool).map_or(&[], SmallVec::as_slice)
    }

    /// Notes a change for all nodes that a pool may reach, since they share its counters and its
    /// completeness.
    pub(super) fn note_pool(&self, pool: &PoolId, journal: &mut Journal) {
        let slices = self.of_pool(pool);
        for slice in slices {
            match &slice.reach {
                Reach::Node(node) if slices.len() <= MAX_NOTED_SLICES => journal.note_node(node),
                _ => return journal.note_all(),
            }
        }
    }

    pub(super) fn update(
        &mut self,
        old: Option<&Arc<ResourceSlice>>,
        new: Option<&Arc<ResourceSlice>>,
        journal: &mut Journal,
    ) {
        if let Some(old) = old {
            self.note_pool(&old.pool, journal);
            let entries = self.entries(&old.reach);
            entries.retain(|entry| entry.slice.name != old.name);
            if let (Reach::Node(node), true) = (&old.reach, entries.is_empty()) {
                self.local.remove(node);
            }
            let pool = self.pools.entry(old.pool.clone()).or_default();
            pool.retain(|slice| slice.name != old.name);
            if pool.is_empty() {
                self.pools.remove(&old.pool);
            }
        }
        if let Some(slice) = new.cloned() {
            self.pools.entry(slice.pool.clone()).or_default().push(slice.clone());
            self.note_pool(&slice.pool, journal);
            self.entries(&slice.reach).push(SliceEntry { slice, matches: Matches::default() });
        }
    }

    fn entries(&mut self, reach: &Reach) -> &mut Vec<SliceEntry> {
        match reach {
            Reach::Node(node) => self.local.entry(node.clone()).or_default(),
            Reach::Selected(..) | Reach::Everywhere | Reach::PerDevice => &mut self.shared,
        }
    }
}
