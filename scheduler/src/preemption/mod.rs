//! Finding nodes on which evicting pods would make room, for any PostFilter plugin to build on.
//!
//! [`find_candidates`] changes nothing and keeps nothing. A plugin picks from its [`Survey`], or makes
//! a [`Candidate`] of its own, and answers [`PostFilter::Preempt`](crate::PostFilter::Preempt).

mod restraint;
mod victims;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

pub(crate) use self::restraint::Restraint;
use crate::{
    Attempt, NodeId, NodeSet, PluginError, Pod, Rejection, Time,
    cluster::lanes_where,
    framework::{Diagnosis, pick},
};

/// A node that takes the pod once some of its pods are evicted.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    node: NodeId,
    victims: Vec<Arc<Pod>>,
    budget_violations: usize,
    /// How many running gangs the victims' loss would leave below their quorum.
    pub(crate) broken_gangs: usize,
}

impl Candidate {
    /// A plan to evict `victims` from `node`. The engine tries it before it evicts anyone.
    pub fn new(node: NodeId, victims: Vec<Arc<Pod>>) -> Self {
        Self { node, victims, budget_violations: 0, broken_gangs: 0 }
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

    /// kube-scheduler's order of preference: the lower, the less harm.
    pub(crate) fn harm(&self, now: Time) -> impl Ord + use<> {
        let highest = self.victims.iter().map(|victim| victim.priority()).max();
        // Shifted to be positive, or evicting more pods of negative priority would seem to be better.
        let sum: i64 = self
            .victims
            .iter()
            .map(|victim| i64::from(victim.priority()) - i64::from(i32::MIN))
            .sum();
        let dearest = self.victims.iter().filter(|victim| Some(victim.priority()) == highest);
        let running_since = dearest.map(|victim| victim.started.unwrap_or(now)).min();
        (
            (self.budget_violations, self.broken_gangs),
            highest,
            sum,
            self.victims.len(),
            Reverse(running_since),
        )
    }
}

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

/// How far [`find_candidates`] looks.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    enough: usize,
}

impl Search {
    /// Examines every node.
    pub const EXHAUSTIVE: Self = Self { enough: usize::MAX };

    /// Starts at a random node, and stops once it has this many candidates, of which at least one
    /// breaks no disruption budget.
    pub fn until(candidates: usize) -> Self {
        Self { enough: candidates }
    }
}

/// A status for every node.
#[derive(Debug)]
pub struct Survey {
    /// In the order of the search.
    examined: Vec<(NodeId, NodeStatus)>,
    unhelpful: NodeSet,
    without_victims: NodeSet,
    node_count: usize,
    now: Time,
}

/// Works out, node by node, whom the pod of `attempt` would have to evict.
pub fn find_candidates(attempt: &Attempt<'_>, search: Search) -> Survey {
    find_candidates_under(&Restraint::default(), attempt, search)
}

pub(crate) fn find_candidates_under(
    restraint: &Restraint,
    attempt: &Attempt<'_>,
    search: Search,
) -> Survey {
    let (cluster, priority) = (attempt.view().cluster, attempt.pod().priority());
    let mut without_victims = attempt.resolvable_nodes();
    let (mut unhelpful, mut worth_examining) = (cluster.nodes.clone(), without_victims.clone());
    unhelpful.subtract(&without_victims);
    worth_examining.mask(|block| {
        lanes_where(cluster.lowest_priority.block(block.index), |lowest| lowest < priority)
    });
    without_victims.subtract(&worth_examining);

    let start = pick(attempt.random(), worth_examining.len());
    let (mut examined, mut found, mut found_harmless) = (Vec::new(), 0, false);
    for node in worth_examining.iter().skip(start).chain(worth_examining.iter().take(start)) {
        let status = victims::examine(attempt, node, restraint).unwrap_or_else(NodeStatus::Error);
        if let NodeStatus::Candidate(candidate) = &status {
            found += 1;
            found_harmless |= candidate.budget_violations == 0 && candidate.broken_gangs == 0;
        }
        examined.push((node, status));
        if found_harmless && found >= search.enough {
            break;
        }
    }
    Survey {
        examined,
        unhelpful,
        without_victims,
        node_count: cluster.node_count(),
        now: attempt.now(),
    }
}

impl Survey {
    /// What preemption can do on a node.
    pub fn status(&self, node: NodeId) -> &NodeStatus {
        if self.unhelpful.contains(node) {
            &NodeStatus::Unhelpful
        } else if self.without_victims.contains(node) {
            &NodeStatus::NoVictims
        } else {
            self.examined
                .iter()
                .find(|(id, _)| *id == node)
                .map_or(&NodeStatus::NotExamined, |(_, status)| status)
        }
    }

    /// The candidates that were found.
    pub fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.examined.iter().filter_map(|(_, status)| {
            if let NodeStatus::Candidate(it) = status { Some(it) } else { None }
        })
    }

    pub(crate) fn into_candidates(self) -> impl Iterator<Item = Candidate> {
        self.examined.into_iter().filter_map(|(_, status)| {
            if let NodeStatus::Candidate(it) = status { Some(it) } else { None }
        })
    }

    /// The candidate that kube-scheduler would choose: the one that breaks the fewest budgets, then
    /// whose victims have the lowest priorities, are fewest, and started last.
    pub fn best(&self) -> Option<&Candidate> {
        self.candidates().min_by_key(|candidate| candidate.harm(self.now))
    }

    /// The errors of filters in the dry run.
    pub fn errors(&self) -> impl Iterator<Item = &PluginError> {
        self.examined.iter().filter_map(|(_, status)| {
            if let NodeStatus::Error(it) = status { Some(it) } else { None }
        })
    }

    /// Why the nodes are no candidates, as kube-scheduler says it when there is none.
    pub fn summary(&self) -> String {
        let mut counts = BTreeMap::from([
            ("Preemption is not helpful for scheduling", self.unhelpful.len()),
            ("No preemption victims found for incoming pod", self.without_victims.len()),
        ]);
        for (_, status) in &self.examined {
            if let NodeStatus::StillUnfit(rejections) = status {
                rejections
                    .iter()
                    .for_each(|rejection| *counts.entry(rejection.reason()).or_default() += 1);
            }
        }
        Diagnosis::summary(self.node_count, counts)
    }
}
