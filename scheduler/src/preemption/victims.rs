//! Choosing the victims on one node: remove all that may be evicted, then spare as many as possible.

use std::{cmp::Reverse, sync::Arc};

use super::{
    Candidate, NodeStatus,
    budgets::over_budget,
    policy::{Eligibility, VictimPolicy},
};
use crate::{Attempt, NodeId, PluginError, Pod};

const NEEDS_PROTECTED_PODS: &str = "node(s) could be freed only by evicting protected pods";

pub(super) fn examine(
    attempt: &Attempt<'_>,
    node: NodeId,
    priority_limit: i32,
    policies: &[&dyn VictimPolicy],
) -> Result<NodeStatus, PluginError> {
    let (mut victims, mut protected) = (Vec::new(), Vec::new());
    for pod in attempt.view().cluster.pods_below(node, priority_limit) {
        match policies.iter().map(|policy| policy.eligibility(attempt, pod)).max() {
            None | Some(Eligibility::Evictable) => victims.push(pod.clone()),
            Some(Eligibility::Protected) => protected.push(pod.clone()),
            Some(Eligibility::Exempt) => {}
        }
    }
    let rejections = attempt.rejections_without(node, &victims)?;
    if !rejections.is_empty() {
        let needs_protected =
            !protected.is_empty() && attempt.fits_without(node, &[victims, protected].concat())?;
        return Ok(if needs_protected {
            forbidden(attempt, NEEDS_PROTECTED_PODS)
        } else {
            NodeStatus::StillUnfit(rejections)
        });
    }

    let mut candidate = reprieve(attempt, node, victims, policies)?;
    for policy in policies {
        match policy.review(attempt, &candidate) {
            Ok(penalty) => candidate.penalty += penalty,
            Err(reason) => return Ok(forbidden(attempt, reason)),
        }
    }
    Ok(NodeStatus::Candidate(candidate))
}

/// Puts the victims back one by one, and keeps as victims those beside which the pod does not fit.
fn reprieve(
    attempt: &Attempt<'_>,
    node: NodeId,
    mut victims: Vec<Arc<Pod>>,
    policies: &[&dyn VictimPolicy],
) -> Result<Candidate, PluginError> {
    let importance =
        |pod: &Arc<Pod>| (Reverse(pod.priority()), pod.started.unwrap_or(attempt.now()));
    victims.sort_by_key(importance);
    let violations = over_budget(attempt, &victims, |budget| budget.disruptions_allowed.into());
    // Pods that a budget covers get the first chance to stay, and then those that a policy prefers.
    let mut in_turn: Vec<_> = violations.into_iter().zip(victims).collect();
    let is_preferred = |pod: &Pod| policies.iter().any(|it| it.spares_first(attempt, node, pod));
    in_turn.sort_by_cached_key(|(violates, pod)| (!violates, !is_preferred(pod)));
    let (violations, mut victims): (Vec<_>, Vec<_>) = in_turn.into_iter().unzip();

    let (mut confirmed, mut budget_violations) = (0, 0);
    for violates in violations {
        let pod = victims.remove(confirmed);
        if !attempt.fits_without(node, &victims)? {
            victims.insert(confirmed, pod);
            confirmed += 1;
            budget_violations += usize::from(violates);
        }
    }
    if victims.is_empty() {
        let node = &attempt.view().node(node).name;
        return Err(PluginError::new(format!("expected at least one victim pod on node {node:?}")));
    }
    victims.sort_by_key(importance);
    Ok(Candidate::new(node, victims).violating(budget_violations))
}

fn forbidden(attempt: &Attempt<'_>, reason: &str) -> NodeStatus {
    NodeStatus::StillUnfit(vec![attempt.rejection("DefaultPreemption", reason)])
}
