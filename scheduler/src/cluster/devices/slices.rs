//! Resource slices by node and by pool.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Journal, Matches};
use crate::{
    Symbol,
    intern::Map,
    object::devices::{Reach, ResourceSlice},
};

#[derive(Default)]
pub(crate) struct SliceIndex {
    /// The slices that belong to one node, by its name.
    local: Map<Symbol, Vec<SliceEntry>>,
    shared: Vec<SliceEntry>,
    /// By the names of the driver and of the pool.
    pools: Map<(Symbol, Symbol), SmallVec<[Arc<ResourceSlice>; 1]>>,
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

    /// Notes a change for the nodes that a pool may reach.
    pub(super) fn note_pool(&self, driver: &Symbol, pool: &Symbol, journal: &mut Journal) {
        for slice in self.pools.get(&(driver.clone(), pool.clone())).into_iter().flatten() {
            note_reached(slice, journal);
        }
    }

    pub(super) fn update(
        &mut self,
        old: Option<&Arc<ResourceSlice>>,
        new: Option<&Arc<ResourceSlice>>,
        journal: &mut Journal,
    ) {
        let pool_of = |slice: &ResourceSlice| (slice.driver.clone(), slice.pool.name.clone());
        if let Some(old) = old {
            note_reached(old, journal);
            let entries = self.entries(&old.reach);
            entries.retain(|entry| entry.slice.name != old.name);
            if let (Reach::Node(node), true) = (&old.reach, entries.is_empty()) {
                self.local.remove(node);
            }
            let pool = self.pools.entry(pool_of(old)).or_default();
            pool.retain(|slice| slice.name != old.name);
            if pool.is_empty() {
                self.pools.remove(&pool_of(old));
            }
        }
        if let Some(slice) = new.cloned() {
            note_reached(&slice, journal);
            self.pools.entry(pool_of(&slice)).or_default().push(slice.clone());
            self.entries(&slice.reach).push(SliceEntry { slice, matches: Matches::default() });
        }
    }

    fn entries(&mut self, reach: &Reach) -> &mut Vec<SliceEntry> {
        match reach {
            Reach::Node(node) => self.local.entry(node.clone()).or_default(),
            Reach::Selected(..) | Reach::Everywhere => &mut self.shared,
        }
    }
}

fn note_reached(slice: &ResourceSlice, journal: &mut Journal) {
    match &slice.reach {
        Reach::Node(node) => journal.note_node(node),
        Reach::Selected(..) | Reach::Everywhere => journal.note_all(),
    }
}
