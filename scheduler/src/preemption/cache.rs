//! What dry runs have found on each node, for the next preemptor of the same shape.
//!
//! A status is kept only if it follows from the shape, the node, the node's pods and the disruption
//! budgets alone, and it holds until the cluster notes a change to one of those.

use std::{rc::Rc, sync::Arc};

use smallvec::SmallVec;

use super::{Candidate, NodeStatus};
use crate::{
    Attempt, NodeId, Pod, Rejection, Time,
    cluster::Version,
    intern::{Interned, Map},
    object::Shape,
    recent::Recent,
};

/// How many shapes a profile remembers. Each takes up to a hundred bytes a node.
const CAPACITY: usize = 8;

#[derive(Default)]
pub(crate) struct StatusCache(Recent<Statuses, CAPACITY>);

/// Those of one shape.
pub(super) struct Statuses {
    shape: Interned<Shape>,
    priority_limit: i32,
    last_used: Time,
    by_node: Map<NodeId, (Version, Outcome)>,
    /// Most nodes that stay unfit give the same reasons, and share them.
    last_rejections: Rc<[Rejection]>,
}

enum Outcome {
    /// Victims are given by their places among the node's pods, so that no deleted pod is kept.
    Evicts {
        victims: SmallVec<[usize; 4]>,
        budget_violations: usize,
    },
    StillUnfit(Rc<[Rejection]>),
}

impl StatusCache {
    /// `None` if something other than its shape can tell this attempt from another.
    pub(super) fn entry(
        &mut self,
        attempt: &Attempt<'_>,
        priority_limit: i32,
    ) -> Option<&mut Statuses> {
        if !attempt.filters_read_one_node()
            || attempt.has_preempting_extender
            || attempt.earlier_victims.is_some_and(|victims| !victims.by_budget.is_empty())
        {
            return None;
        }
        let (shape, now, entries) = (&attempt.pod().shape, attempt.now(), &mut self.0);
        // If the clock is set back, pods that had started may seem not to have.
        entries.retain(|entry| entry.last_used <= now);
        let is_alike = |it: &Statuses| it.shape == *shape && it.priority_limit == priority_limit;
        let statuses = entries.find_or_insert(is_alike, |_| Statuses {
            shape: shape.clone(),
            priority_limit,
            last_used: now,
            by_node: Map::default(),
            last_rejections: Rc::default(),
        });
        statuses.last_used = now;
        Some(statuses)
    }
}

impl Statuses {
    pub(super) fn get(&self, node: NodeId, attempt: &Attempt<'_>) -> Option<NodeStatus> {
        let (cluster, (version, outcome)) = (attempt.view().cluster, self.by_node.get(&node)?);
        if cluster.versions.has_changed_since(*version, node) {
            return None;
        }
        Some(match outcome {
            Outcome::Evicts { victims, budget_violations } => {
                cluster.budget.record(20 + 5 * victims.len());
                let pods = cluster.pods_on(node);
                let victims = victims.iter().map(|place| pods[*place].clone()).collect();
                NodeStatus::Candidate(Candidate::new(node, victims).violating(*budget_violations))
            }
            Outcome::StillUnfit(rejections) => {
                cluster.budget.record(20 + 5 * rejections.len());
                attempt.note_rejectors(rejections);
                NodeStatus::StillUnfit(rejections.to_vec())
            }
        })
    }

    /// Keeps a status that has just been worked out, if the next preemptor would get the same.
    pub(super) fn put(&mut self, node: NodeId, status: &NodeStatus, attempt: &Attempt<'_>) {
        let (cluster, now) = (attempt.view().cluster, attempt.now());
        // A member's worth depends on its gang's other nodes. A failed eviction counts only for a
        // while, and a pod that has not started is taken to start now.
        let is_plain = |pod: &Arc<Pod>| {
            pod.gang.is_none()
                && cluster.failed_evictions.count(pod, now) == 0
                && pod.started < Some(now)
        };
        if cluster.budget.check().is_ok()
            && cluster.pods_below(node, self.priority_limit).all(is_plain)
            && cluster.nominated_to(&cluster.node(node).name).is_empty()
            && let Some(outcome) = self.outcome_of(status, cluster.pods_on(node))
        {
            self.by_node.insert(node, (cluster.versions.latest(), outcome));
        }
    }

    fn outcome_of(&mut self, status: &NodeStatus, pods: &[Arc<Pod>]) -> Option<Outcome> {
        match status {
            NodeStatus::Candidate(candidate) => {
                let place = |victim| pods.iter().position(|pod| Arc::ptr_eq(pod, victim));
                let victims = candidate.victims().iter().map(place).collect::<Option<_>>()?;
                Some(Outcome::Evicts { victims, budget_violations: candidate.budget_violations() })
            }
            NodeStatus::StillUnfit(rejections) => {
                // In these cases the pod also needs the hints of plugins that the reasons do not name.
                let is_forbidden = rejections.iter().any(|it| it.plugin() == super::PLUGIN);
                if is_forbidden || !self.shape.host_ports.is_empty() {
                    return None;
                } else if *self.last_rejections != **rejections {
                    self.last_rejections = rejections.as_slice().into();
                }
                Some(Outcome::StillUnfit(self.last_rejections.clone()))
            }
            _ => None,
        }
    }
}
