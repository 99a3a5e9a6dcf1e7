//! Counts victims against disruption budgets.

use std::sync::Arc;

use crate::{Attempt, Pod, object::DisruptionBudget};

/// For each pod, whether evicting it after those before it would exceed what a budget allows.
pub(super) fn over_budget(
    attempt: &Attempt<'_>,
    pods: &[Arc<Pod>],
    allowed: impl Fn(&DisruptionBudget) -> i64,
) -> Vec<bool> {
    let objects = &attempt.view().cluster.objects;
    let mut disrupted: Vec<&DisruptionBudget> = Vec::new();
    let exceeds = |pod: &Arc<Pod>| {
        let covering = objects.budgets_in(&pod.key.namespace).filter(|budget| budget.covers(pod));
        covering.fold(false, |exceeded, budget| {
            disrupted.push(budget);
            let count = disrupted.iter().filter(|other| std::ptr::eq(**other, budget)).count();
            exceeded || count as i64 > allowed(budget)
        })
    };
    let earlier = attempt.earlier_victims;
    let mut answers: Vec<_> = earlier.iter().chain(pods).map(exceeds).collect();
    answers.drain(..earlier.len());
    answers
}
