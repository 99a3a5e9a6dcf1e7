//! Choosing the victims on one node: remove all that may be evicted, then spare as many as possible.

use std::{cmp::Reverse, sync::Arc};

use super::{
    Candidate, NodeStatus,
    budgets::over_budget,
    policy::{Eligibility, VictimPolicy},
};
use crate::{Attempt, NodeId, PluginError, Pod};

const NEEDS_PROTECTED_PODS: &str = "node(s) could be freed only by evicting protected pods";

/// What the dry runs on all nodes have in common.
pub(super) struct DryRun<'d, 'a> {
    attempt: &'d Attempt<'a>,
    policies: &'d [&'d dyn VictimPolicy],
    /// Only pods of a lower priority than this are looked at.
    pub(super) priority_limit: i32,
}

impl<'d, 'a> DryRun<'d, 'a> {
    pub(super) fn new(attempt: &'d Attempt<'a>, policies: &'d [&'d dyn VictimPolicy]) -> Self {
        let limits = policies.iter().map(|policy| policy.priority_limit(attempt));
        let priority_limit = limits.fold(i32::MAX, i32::min);
        Self { attempt, policies, priority_limit }
    }

    /// A candidate has no victims if only an extender rejects the node, and may name some.
    pub(super) fn examine(&self, node: NodeId) -> Result<NodeStatus, PluginError> {
        let (attempt, mut victims, mut protected) = (self.attempt, Vec::new(), Vec::new());
        for pod in attempt.view().cluster.pods_below(node, self.priority_limit) {
            match self.policies.iter().map(|policy| policy.eligibility(attempt, pod)).max() {
                None | Some(Eligibility::Evictable) => victims.push(pod.clone()),
                Some(Eligibility::Protected) => protected.push(pod.clone()),
                Some(Eligibility::Exempt) => {}
            }
        }
        attempt.view().charge(20 + 20 * (victims.len() + protected.len()))?;
        let rejections = attempt.rejections_without(node, &victims)?;
        if !rejections.is_empty() {
            let needs_protected = !protected.is_empty()
                && attempt.fits_without(node, &[victims, protected].concat())?;
            return Ok(if needs_protected {
                self.forbidden(NEEDS_PROTECTED_PODS)
            } else {
                NodeStatus::StillUnfit(rejections)
            });
        }

        let mut candidate = self.reprieve(node, victims)?;
        for policy in self.policies {
            match policy.review(attempt, candidate.victims()) {
                Ok(penalty) => candidate.penalty += penalty,
                Err(reason) => return Ok(self.forbidden(reason)),
            }
        }
        self.restrict_additions(&mut candidate);
        if candidate.victims().is_empty() && candidate.addable.is_empty() {
            let node = &attempt.view().node(node).name;
            let message = format!("expected at least one victim pod on node {node:?}");
            return Err(PluginError::new(message));
        }
        Ok(NodeStatus::Candidate(candidate))
    }

    /// Puts the victims back one by one, and keeps as victims those beside which the pod does not fit.
    fn reprieve(&self, node: NodeId, mut victims: Vec<Arc<Pod>>) -> Result<Candidate, PluginError> {
        let (attempt, now) = (self.attempt, self.attempt.now());
        let importance = |pod: &Arc<Pod>| (Reverse(pod.priority()), pod.started.unwrap_or(now));
        victims.sort_by_key(importance);
        let violations = over_budget(attempt, &victims, |it| it.disruptions_allowed.into())?;
        // The first chance to stay goes to pods that could not be evicted before, then to those that
        // a budget covers, and then to those that a policy prefers.
        let failures = |pod: &Pod| attempt.view().cluster.failed_evictions.count(pod, now);
        let is_preferred =
            |pod: &Pod| self.policies.iter().any(|it| it.spares_first(attempt, node, pod));
        let mut in_turn: Vec<_> = violations.into_iter().zip(victims).collect();
        in_turn.sort_by_cached_key(|(violates, pod)| {
            (Reverse(failures(pod)), !violates, !is_preferred(pod))
        });
        let (violations, mut victims): (Vec<_>, Vec<_>) = in_turn.into_iter().unzip();

        let (mut confirmed, mut budget_violations, mut spared) = (0, 0, Vec::new());
        for violates in violations {
            let pod = victims.remove(confirmed);
            if !attempt.fits_without(node, &victims)? {
                victims.insert(confirmed, pod);
                confirmed += 1;
                budget_violations += usize::from(violates);
            } else if attempt.has_preempting_extender {
                spared.push(pod);
            }
        }
        victims.sort_by_key(importance);
        let failed_evictions = victims.iter().map(|victim| failures(victim)).sum();
        let mut candidate = Candidate::new(node, victims).violating(budget_violations);
        (candidate.failed_evictions, candidate.addable) = (failed_evictions, spared);
        Ok(candidate)
    }

    /// Leaves an extender only pods that the policies allow it to add, even if it adds them all.
    fn restrict_additions(&self, candidate: &mut Candidate) {
        if candidate.addable.is_empty() {
            return;
        }
        let mut all = candidate.victims().to_vec();
        // The least important come last, and are the ones that an extender should be able to take.
        candidate.addable.reverse();
        candidate.addable.retain(|pod| {
            if self.attempt.view().charge(all.len()).is_err() {
                return false;
            }
            all.push(pod.clone());
            let allows = |it: &&dyn VictimPolicy| it.review(self.attempt, &all).is_ok();
            let is_allowed = self.policies.iter().all(allows);
            all.truncate(all.len() - usize::from(!is_allowed));
            is_allowed
        });
    }

    fn forbidden(&self, reason: &str) -> NodeStatus {
        NodeStatus::StillUnfit(vec![self.attempt.rejection("DefaultPreemption", reason)])
    }
}
