//! Choosing the victims on one node: evict all that may be evicted, then spare as many as possible.

use std::{cmp::Reverse, sync::Arc};

use super::{
    Candidate, NodeStatus, Restraint,
    restraint::{BREAKS_BUDGET, NEEDS_PROTECTED_PODS},
};
use crate::{Attempt, NodeId, PluginError, Pod, View, object::Budget, plugins::coscheduling};

pub(super) fn examine(
    attempt: &Attempt<'_>,
    node: NodeId,
    restraint: &Restraint,
) -> Result<NodeStatus, PluginError> {
    let view = attempt.view();
    let minds_gangs = attempt.reached(coscheduling::NAME);
    let is_mate = |pod: &Pod| minds_gangs && pod.gang.is_some() && pod.gang == attempt.pod().gang;
    let lesser =
        view.cluster.pods_below(node, attempt.pod().priority()).filter(|pod| !is_mate(pod));
    let (exempt, mut victims): (Vec<_>, Vec<_>) =
        lesser.cloned().partition(|pod| restraint.protects(pod));
    let rejections = attempt.rejections_without(node, &victims)?;
    if !rejections.is_empty() {
        let is_their_doing =
            !exempt.is_empty() && attempt.fits_without(node, &[victims, exempt].concat())?;
        return Ok(if is_their_doing {
            forbidden(attempt, NEEDS_PROTECTED_PODS)
        } else {
            NodeStatus::StillUnfit(rejections)
        });
    }

    let importance =
        |pod: &Arc<Pod>| (Reverse(pod.priority()), pod.started.unwrap_or(attempt.now()));
    victims.sort_by_key(importance);
    let protected = over_budget(view, &victims, |budget| budget.disruptions_allowed.into());
    // Pods that a budget protects get the first chance to stay, and then those that a gang needs.
    let mut in_turn: Vec<_> = protected.into_iter().zip(victims).collect();
    let is_needed = |pod: &Pod| minds_gangs && view.cluster.is_needed_by_gang(pod, node);
    in_turn.sort_by_cached_key(|(protected, pod)| (!protected, !is_needed(pod)));
    let (protected, mut victims): (Vec<_>, Vec<_>) = in_turn.into_iter().unzip();

    let (mut doomed, mut budget_violations) = (0, 0);
    for protected in protected {
        let pod = victims.remove(doomed);
        if !attempt.fits_without(node, &victims)? {
            victims.insert(doomed, pod);
            doomed += 1;
            budget_violations += usize::from(protected);
        }
    }
    if victims.is_empty() {
        return Err(PluginError::new(format!(
            "expected at least one victim pod on node {:?}",
            view.node(node).name
        )));
    }
    victims.sort_by_key(importance);
    if restraint.enforces_budgets {
        // Only now is it known who goes. A pod that is leaving already has drawn its share.
        let staying: Vec<_> =
            victims.iter().filter(|victim| !victim.terminating).cloned().collect();
        if over_budget(view, &staying, |budget| view.cluster.draws.allowance(budget, attempt.now()))
            .contains(&true)
        {
            return Ok(forbidden(attempt, BREAKS_BUDGET));
        }
    }
    let broken_gangs = if minds_gangs { view.cluster.gangs_broken_by(&victims) } else { 0 };
    Ok(NodeStatus::Candidate(Candidate { node, victims, budget_violations, broken_gangs }))
}

fn forbidden(attempt: &Attempt<'_>, reason: &str) -> NodeStatus {
    NodeStatus::StillUnfit(vec![attempt.object("DefaultPreemption", reason)])
}

/// For each pod, whether evicting it after those before it would overdraw a disruption budget.
fn over_budget(view: View<'_>, pods: &[Arc<Pod>], allowance: impl Fn(&Budget) -> i64) -> Vec<bool> {
    let mut drawn: Vec<&Budget> = Vec::new();
    let overdraws = |pod: &Arc<Pod>| {
        let covering =
            view.cluster.objects.budgets_in(&pod.key.namespace).filter(|budget| budget.covers(pod));
        covering.fold(false, |overdrawn, budget| {
            drawn.push(budget);
            let draws = drawn.iter().filter(|other| std::ptr::eq(**other, budget)).count();
            overdrawn || draws as i64 > allowance(budget)
        })
    };
    // A gang's members draw on the budgets together.
    let earlier = &view.cluster.gangs.doomed;
    let mut verdicts: Vec<_> = earlier.iter().chain(pods).map(overdraws).collect();
    verdicts.drain(..earlier.len());
    verdicts
}
