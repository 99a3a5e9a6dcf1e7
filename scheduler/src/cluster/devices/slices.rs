//! Resource slices by node, each with the cached results of selectors on its devices.

use std::{cell::RefCell, collections::VecDeque, sync::Arc};

use crate::{
    Symbol,
    intern::Map,
    object::devices::{DeviceSelector, Reach, ResourceSlice},
};

/// For how many selectors a slice caches results.
const CACHED_SELECTORS: usize = 16;

#[derive(Default)]
pub(crate) struct SliceIndex {
    /// The slices that belong to one node, by its name.
    local: Map<Symbol, Vec<SliceEntry>>,
    shared: Vec<SliceEntry>,
}

pub(crate) struct SliceEntry {
    pub(crate) slice: Arc<ResourceSlice>,
    /// Each selector's results, by the device's index in the slice. The oldest selector is first,
    /// and is the first to be evicted.
    matches: RefCell<VecDeque<SelectorMatches>>,
}

type SelectorMatches = (DeviceSelector, Box<[Option<bool>]>);

impl SliceIndex {
    pub(crate) fn local_to(&self, node: &Symbol) -> &[SliceEntry] {
        self.local.get(node).map_or(&[], Vec::as_slice)
    }

    /// The slices that may reach any number of nodes.
    pub(crate) fn shared(&self) -> &[SliceEntry] {
        &self.shared
    }

    pub(super) fn update(
        &mut self,
        old: Option<&Arc<ResourceSlice>>,
        new: Option<&Arc<ResourceSlice>>,
    ) {
        if let Some(old) = old {
            let entries = self.entries(&old.reach);
            entries.retain(|entry| entry.slice.name != old.name);
            if let (Reach::Node(node), true) = (&old.reach, entries.is_empty()) {
                self.local.remove(node);
            }
        }
        if let Some(slice) = new.cloned() {
            self.entries(&slice.reach).push(SliceEntry { slice, matches: RefCell::default() });
        }
    }

    fn entries(&mut self, reach: &Reach) -> &mut Vec<SliceEntry> {
        match reach {
            Reach::Node(node) => self.local.entry(node.clone()).or_default(),
            Reach::Selected(..) | Reach::Everywhere => &mut self.shared,
        }
    }
}

impl SliceEntry {
    /// Whether a selector accepts the device at this index in the slice, if that is cached.
    pub(crate) fn cached_match(&self, selector: &DeviceSelector, device: usize) -> Option<bool> {
        self.matches.borrow().iter().find(|(known, _)| known == selector)?.1[device]
    }

    pub(crate) fn cache_match(&self, selector: &DeviceSelector, device: usize, accepts: bool) {
        let mut matches = self.matches.borrow_mut();
        let at = matches.iter().position(|(known, _)| known == selector).unwrap_or_else(|| {
            if matches.len() == CACHED_SELECTORS {
                matches.pop_front();
            }
            matches.push_back((selector.clone(), vec![None; self.slice.devices.len()].into()));
            matches.len() - 1
        });
        matches[at].1[device] = Some(accepts);
    }
}
