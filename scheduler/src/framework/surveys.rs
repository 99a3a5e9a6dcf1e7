//! What preemption has found on each node, kept for the attempt's next turn or the next replica.

use std::{cell::RefCell, ops::Deref, sync::Arc};

use super::{Candidate, PluginError, Rejection};
use crate::{NodeId, NodeSet};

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
#[derive(Clone, Debug, Default)]
pub(crate) struct Examined {
    /// Shared, since each of a gang's members saves thousands of them for the next.
    statuses: Arc<Vec<(NodeId, NodeStatus)>>,
    nodes: NodeSet,
}

impl Examined {
    pub(crate) fn nodes(&self) -> &NodeSet {
        &self.nodes
    }

    pub(crate) fn push(&mut self, node: NodeId, status: NodeStatus) {
        Arc::make_mut(&mut self.statuses).push((node, status));
        self.nodes.insert(node);
    }

    pub(crate) fn set_status(&mut self, at: usize, status: NodeStatus) {
        Arc::make_mut(&mut self.statuses)[at].1 = status;
    }

    pub(crate) fn remove(&mut self, nodes: &NodeSet) {
        let nodes = self.nodes.take(nodes);
        if let Some(only) = nodes.only() {
            let at = self.iter().position(|(node, _)| *node == only);
            at.map(|at| Arc::make_mut(&mut self.statuses).remove(at));
        } else if !nodes.is_empty() {
            Arc::make_mut(&mut self.statuses).retain(|(node, _)| !nodes.contains(*node));
        }
    }

    /// The nodes whose status is a candidate for which `test` is true.
    pub(crate) fn candidates_where(&self, test: impl Fn(&Candidate) -> bool) -> NodeSet {
        let passes = |it: &NodeStatus| matches!(it, NodeStatus::Candidate(it) if test(it));
        self.iter().filter(|(_, status)| passes(status)).map(|(node, _)| *node).collect()
    }
}

impl Deref for Examined {
    type Target = [(NodeId, NodeStatus)];

    fn deref(&self) -> &Self::Target {
        &self.statuses
    }
}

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
        for examined in self.all.get_mut() {
            if examined.len() <= SMALL {
                *examined = Examined::default();
            } else if has_paid_penalty {
                examined.remove(&examined.candidates_where(|it| it.penalty > 0));
            }
            examined.remove(&node.into());
        }
        self.all.get_mut().iter().any(|examined| !examined.is_empty())
    }

    pub(super) fn take(&self, number: usize) -> Examined {
        self.all.borrow_mut().get_mut(number).map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn put(&self, number: usize, examined: Examined) {
        let saved = &mut *self.all.borrow_mut();
        saved.resize_with(saved.len().max(number + 1), Examined::default);
        saved[number] = examined;
    }
}
