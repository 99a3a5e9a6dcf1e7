//! How many devices of each counted resource the cluster has, kept node by node.

use std::collections::BTreeSet;

use super::Tally;
use crate::{Symbol, intern::Map};

/// Whose devices are counted together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum DeviceHolder {
    /// Those of the slices that belong to the node of this name, if there is one.
    Node(Symbol),
    /// Those of all other slices.
    Shared,
}

#[derive(Default)]
pub(crate) struct Inventory {
    /// Whether a class stands for some counted resource. If not, there is nothing to count.
    is_needed: bool,
    /// Those that have any.
    by_holder: Map<DeviceHolder, Tally>,
    total: Tally,
    uncounted: BTreeSet<DeviceHolder>,
}

impl Inventory {
    pub(super) fn of(nodes: impl Iterator<Item = Symbol>) -> Self {
        let uncounted = nodes.map(DeviceHolder::Node).chain([DeviceHolder::Shared]).collect();
        Self { is_needed: true, uncounted, ..Self::default() }
    }

    /// It holds once none is [uncounted](Self::uncounted).
    pub(super) fn total(&self) -> &Tally {
        &self.total
    }

    pub(crate) fn uncounted(&self) -> impl Iterator<Item = &DeviceHolder> {
        self.uncounted.iter()
    }

    pub(in crate::cluster) fn note_change(&mut self, holder: DeviceHolder) {
        self.uncounted.extend(self.is_needed.then_some(holder));
    }

    pub(crate) fn set(&mut self, holder: DeviceHolder, devices: Tally) {
        self.uncounted.remove(&holder);
        self.total += &devices;
        let before = match devices.is_zero() {
            true => self.by_holder.remove(&holder),
            false => self.by_holder.insert(holder, devices),
        };
        self.total -= &before.unwrap_or_default();
    }
}
