//! When each node last changed in anything that a preemption on it depends on.

use super::{NodeId, PerNode};

/// A moment in the cluster's history.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(u64);

/// Unlike the cluster's journal, it also follows nominations and the statuses of pods, and it never
/// forgets.
#[derive(Default)]
pub(crate) struct NodeVersions {
    latest: Version,
    /// That of the last change which may concern every node.
    of_all: Version,
    of_node: PerNode<Version>,
}

impl NodeVersions {
    pub(crate) fn latest(&self) -> Version {
        self.latest
    }

    pub(crate) fn has_changed_since(&self, version: Version, node: NodeId) -> bool {
        self.of_node[node].max(self.of_all) > version
    }

    pub(super) fn grow_to(&mut self, blocks: usize) {
        self.of_node.grow_to(blocks);
    }

    pub(super) fn note(&mut self, node: NodeId) {
        self.latest.0 += 1;
        self.of_node[node] = self.latest;
    }

    pub(super) fn note_all(&mut self) {
        self.latest.0 += 1;
        self.of_all = self.latest;
    }
}
