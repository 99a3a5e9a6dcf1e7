//! A preemption on one node, and how two of them compare.

use std::{cmp::Reverse, sync::Arc};

use crate::{NodeId, Pod, Time};

/// A node that takes the pod once some of its pods are evicted.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    node: NodeId,
    victims: Vec<Arc<Pod>>,
    budget_violations: usize,
    /// What the victim policies count against it. Disruption budgets weigh more.
    pub(crate) penalty: usize,
    /// How often evicting its victims has failed of late. Nothing weighs more, since the others
    /// might be evicted in vain.
    pub(crate) failed_evictions: usize,
    /// The node's other pods that an extender may add to the victims.
    pub(crate) addable: Vec<Arc<Pod>>,
}

impl Candidate {
    /// A plan to evict `victims` from `node`. The engine tries it before it evicts anyone.
    pub fn new(node: NodeId, victims: Vec<Arc<Pod>>) -> Self {
        Self {
            node,
            victims,
            budget_violations: 0,
            penalty: 0,
            failed_evictions: 0,
            addable: Vec::new(),
        }
    }

    pub(crate) fn violating(self, budget_violations: usize) -> Self {
        Self { budget_violations, ..self }
    }

    /// The node.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The pods to evict, the most important first.
    pub fn victims(&self) -> &[Arc<Pod>] {
        &self.victims
    }

    /// How many of the victims a disruption budget would rather keep.
    pub fn budget_violations(&self) -> usize {
        self.budget_violations
    }

    /// Whether only its victims' priorities and number speak against it.
    pub(crate) fn is_harmless(&self) -> bool {
        self.failed_evictions == 0 && self.budget_violations == 0 && self.penalty == 0
    }

    /// kube-scheduler's order of preference: the lower, the less harm.
    pub(crate) fn harm(&self, now: Time) -> impl Ord + use<> {
        let highest = self.victims.iter().map(|victim| victim.priority()).max();
        // Shifted to be positive, or evicting more pods of negative priority would seem to be better.
        let sum: i64 = self
            .victims
            .iter()
            .map(|victim| i64::from(victim.priority()) - i64::from(i32::MIN))
            .sum();
        let most_important =
            self.victims.iter().filter(|victim| Some(victim.priority()) == highest);
        let running_since = most_important.map(|victim| victim.started.unwrap_or(now)).min();
        (
            (self.failed_evictions, self.budget_violations, self.penalty),
            highest,
            sum,
            self.victims.len(),
            Reverse(running_since),
        )
    }
}
