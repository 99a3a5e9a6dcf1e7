//! A preemption on one node, and how two of them compare.

use std::{cmp::Reverse, sync::Arc};

use crate::{NodeId, Pod, Time};

/// A node that takes the pod once some of its pods are evicted.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    node: NodeId,
    /// Shared, since a survey of thousands of candidates may be kept for later.
    victims: Arc<Victims>,
    budget_violations: usize,
    /// What the victim policies count against it. Disruption budgets weigh more.
    pub(crate) penalty: usize,
    /// How often evicting its victims has failed of late. Nothing weighs more, since the others
    /// might be evicted in vain.
    pub(crate) failed_evictions: usize,
    /// The node's other pods that an extender may add to the victims.
    pub(crate) addable: Vec<Arc<Pod>>,
}

/// With what ranks them, so that comparing candidates reads no pod.
#[derive(Debug, PartialEq)]
struct Victims {
    pods: Vec<Arc<Pod>>,
    highest_priority: Option<i32>,
    /// Shifted to be positive, or evicting more pods of negative priority would seem to be better.
    sum_of_priorities: i64,
    /// The earliest start among those of the highest priority.
    started: Option<Time>,
    /// Whether one of those has not started.
    has_unstarted: bool,
}

impl Victims {
    fn new(pods: Vec<Arc<Pod>>) -> Self {
        let priorities = || pods.iter().map(|pod| pod.priority());
        let highest_priority = priorities().max();
        let most_important = || pods.iter().filter(|pod| Some(pod.priority()) == highest_priority);
        Self {
            highest_priority,
            sum_of_priorities: priorities().map(|it| i64::from(it) - i64::from(i32::MIN)).sum(),
            started: most_important().filter_map(|pod| pod.started).min(),
            has_unstarted: most_important().any(|pod| pod.started.is_none()),
            pods,
        }
    }
}

impl Candidate {
    /// A plan to evict `victims` from `node`. The engine tries it before it evicts anyone.
    pub fn new(node: NodeId, victims: Vec<Arc<Pod>>) -> Self {
        Self {
            node,
            victims: Arc::new(Victims::new(victims)),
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
        &self.victims.pods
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
        let Victims { pods, highest_priority, sum_of_priorities, started, has_unstarted } =
            &*self.victims;
        let running_since = started.iter().copied().chain(has_unstarted.then_some(now)).min();
        (
            (self.failed_evictions, self.budget_violations, self.penalty),
            *highest_priority,
            *sum_of_priorities,
            pods.len(),
            Reverse(running_since),
        )
    }
}
