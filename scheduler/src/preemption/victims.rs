//! Choosing the victims on one node: evict all that may be evicted, then spare as many as possible.

use std::{cmp::Reverse, sync::Arc};

use super::{Candidate, NodeStatus};
use crate::{Attempt, NodeId, PluginError, Pod, View, object::Budget, plugins::coscheduling};

pub(super) fn examine(attempt: &Attempt<'_>, node: NodeId) -> Result<NodeStatus, PluginError> {
    let view = attempt.view();
    let minds_gangs = attempt.reached(coscheduling::NAME);
    let is_mate = |pod: &Pod| minds_gangs && pod.gang.is_some() && pod.gang == attempt.pod().gang;
    let mut victims: Vec<_> = view
        .pods_on(node)
        .filter(|pod| pod.priority() < attempt.pod().priority() && !is_mate(pod))
        .cloned()
        .collect();
    let rejections = attempt.rejections_without(node, &victims)?;
    if !rejections.is_empty() {
        return Ok(NodeStatus::StillUnfit(rejections));
    }

    let importance =
        |pod: &Arc<Pod>| (Reverse(pod.priority()), pod.started.unwrap_or(attempt.now()));
    victims.sort_by_key(importance);
    let protected = over_budget(view, &victims);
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
    let broken_gangs = if minds_gangs { view.cluster.gangs_broken_by(&victims) } else { 0 };
    Ok(NodeStatus::Candidate(Candidate { node, victims, budget_violations, broken_gangs }))
}

/// For each pod, whether evicting it after those before it would overdraw a disruption budget.
fn over_budget(view: View<'_>, pods: &[Arc<Pod>]) -> Vec<bool> {
    let mut drawn: Vec<&Budget> = Vec::new();
    let overdraws = |pod: &Arc<Pod>| {
        let covering =
            view.cluster.objects.budgets_in(&pod.key.namespace).filter(|budget| budget.covers(pod));
        covering.fold(false, |overdrawn, budget| {
            drawn.push(budget);
            let draws = drawn.iter().filter(|other| std::ptr::eq(**other, budget)).count();
            overdrawn || draws as i64 > i64::from(budget.disruptions_allowed)
        })
    };
    // A gang's members draw on the budgets together.
    let earlier = &view.cluster.gangs.doomed;
    let mut verdicts: Vec<_> = earlier.iter().chain(pods).map(overdraws).collect();
    verdicts.drain(..earlier.len());
    verdicts
}
