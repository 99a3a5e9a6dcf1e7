//! Choosing the victims on one node: evict all that may be evicted, then spare as many as possible.

use std::{cmp::Reverse, sync::Arc};

use super::{Candidate, NodeStatus};
use crate::{Attempt, NodeId, PluginError, Pod, View, object::Budget};

pub(super) fn examine(attempt: &Attempt<'_>, node: NodeId) -> Result<NodeStatus, PluginError> {
    let view = attempt.view();
    let mut victims: Vec<_> = view
        .pods_on(node)
        .filter(|pod| pod.priority() < attempt.pod().priority())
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
    // Pods that a budget protects get the first chance to stay.
    let mut in_turn: Vec<_> = protected.into_iter().zip(victims).collect();
    in_turn.sort_by_key(|(protected, _)| !protected);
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
    Ok(NodeStatus::Candidate(Candidate { node, victims, budget_violations }))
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
    pods.iter().map(overdraws).collect()
}
