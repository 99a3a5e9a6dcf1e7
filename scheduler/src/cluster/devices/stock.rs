//! Slices by node, each with what selectors have said of its devices.

use std::{cell::RefCell, collections::VecDeque, sync::Arc};

use crate::{
    Symbol,
    intern::Map,
    object::devices::{DeviceSelector, Reach, ResourceSlice},
};

/// How many selectors' verdicts a slice keeps.
const REMEMBERED_SELECTORS: usize = 16;

#[derive(Default)]
pub(crate) struct Stock {
    /// The slices that belong to one node, by its name.
    local: Map<Symbol, Vec<Shelf>>,
    shared: Vec<Shelf>,
}

pub(crate) struct Shelf {
    pub(crate) slice: Arc<ResourceSlice>,
    /// By the device's place in the slice. The selector that came first is first.
    verdicts: RefCell<VecDeque<Verdicts>>,
}

type Verdicts = (DeviceSelector, Box<[Option<bool>]>);

impl Stock {
    pub(crate) fn local_to(&self, node: &Symbol) -> &[Shelf] {
        self.local.get(node).map_or(&[], Vec::as_slice)
    }

    /// The slices that may reach any number of nodes.
    pub(crate) fn shared(&self) -> &[Shelf] {
        &self.shared
    }

    pub(super) fn update(
        &mut self,
        old: Option<&Arc<ResourceSlice>>,
        new: Option<&Arc<ResourceSlice>>,
    ) {
        if let Some(old) = old {
            let shelves = self.shelves(&old.reach);
            shelves.retain(|shelf| shelf.slice.name != old.name);
            if let (Reach::Node(node), true) = (&old.reach, shelves.is_empty()) {
                self.local.remove(node);
            }
        }
        if let Some(slice) = new.cloned() {
            self.shelves(&slice.reach).push(Shelf { slice, verdicts: RefCell::default() });
        }
    }

    fn shelves(&mut self, reach: &Reach) -> &mut Vec<Shelf> {
        match reach {
            Reach::Node(node) => self.local.entry(node.clone()).or_default(),
            Reach::Selected(..) | Reach::Everywhere => &mut self.shared,
        }
    }
}

impl Shelf {
    /// What a selector said of the device at this place in the slice, if that is remembered.
    pub(crate) fn recall(&self, selector: &DeviceSelector, device: usize) -> Option<bool> {
        self.verdicts.borrow().iter().find(|(known, _)| known == selector)?.1[device]
    }

    pub(crate) fn remember(&self, selector: &DeviceSelector, device: usize, accepts: bool) {
        let mut verdicts = self.verdicts.borrow_mut();
        let at = verdicts.iter().position(|(known, _)| known == selector).unwrap_or_else(|| {
            if verdicts.len() == REMEMBERED_SELECTORS {
                verdicts.pop_front();
            }
            verdicts.push_back((selector.clone(), vec![None; self.slice.devices.len()].into()));
            verdicts.len() - 1
        });
        verdicts[at].1[device] = Some(accepts);
    }
}
