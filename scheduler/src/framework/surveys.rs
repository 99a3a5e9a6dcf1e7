//! What preemption has found on each node, kept for the attempt's next turn or the next replica.

use std::cell::RefCell;

use super::{Candidate, PluginError, Rejection};
use crate::NodeId;

/// A survey of up to so many nodes is made afresh for each replica.
const SMALL: usize = 100;

/// What preemption can do on one node.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum NodeStatus {
    /// Evicting some pods makes room.
    Candidate(Candidate),
    /// The node would reject the pod even without all pods of lower priority, for these reasons.
    StillUnfit(Vec<Rejection>),
    /// The node has no pod of lower priority.
    NoVictims,
    /// The node rejects the pod for a reason that no eviction removes.
    Unhelpful,
    /// The search had found enough candidates before it came to this node.
    NotExamined,
    /// A filter failed in the dry run, so nobody on this node may be evicted.
    Error(PluginError),
}

/// The nodes of one survey, in the order in which they were examined.
pub(crate) type Examined = Vec<(NodeId, NodeStatus)>;

/// One for each survey that the PostFilter plugins make in a cycle, in that order.
#[derive(Default)]
pub(crate) struct SavedSurveys {
    all: RefCell<Vec<Examined>>,
    /// Whether a large survey is saved even if its turn has steps left.
    is_for_replicas: bool,
}

impl SavedSurveys {
    /// For pods that are planned one after another, and may be alike.
    pub(crate) fn for_replicas() -> Self {
        Self { is_for_replicas: true, ..Self::default() }
    }

    pub(super) fn wants(&self, examined: &Examined) -> bool {
        self.is_for_replicas && examined.len() > SMALL
    }

    /// Leaves what the next replica can build on, now that one has taken `node`. Returns whether
    /// there is any. A penalty may be less once a victim has paid it, as when a gang is broken.
    pub(crate) fn pass_on(&mut self, node: NodeId, has_paid_penalty: bool) -> bool {
        let has_penalty =
            |it: &NodeStatus| matches!(it, NodeStatus::Candidate(it) if it.penalty > 0);
        for examined in self.all.get_mut() {
            let is_large = examined.len() > SMALL;
            examined.retain(|(id, it)| {
                is_large && *id != node && !(has_paid_penalty && has_penalty(it))
            });
        }
        self.all.get_mut().iter().any(|examined| !examined.is_empty())
    }

    pub(super) fn take(&self, number: usize) -> Examined {
        self.all.borrow_mut().get_mut(number).map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn put(&self, number: usize, examined: Examined) {
        let saved = &mut *self.all.borrow_mut();
        saved.resize_with(saved.len().max(number + 1), Vec::new);
        saved[number] = examined;
    }
}
