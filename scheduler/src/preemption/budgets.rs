//! Counts victims against disruption budgets.

use std::{ptr, sync::Arc};

use crate::{Attempt, PluginError, Pod, intern::Map, object::DisruptionBudget};

/// For each pod, whether evicting it would exceed what a budget allows, after those before it and
/// those that the same plan evicts for other pods.
pub(super) fn over_budget<'p>(
    attempt: &Attempt<'_>,
    pods: impl IntoIterator<Item = &'p Arc<Pod>>,
    allowed: impl Fn(&DisruptionBudget) -> i64,
) -> Result<Vec<bool>, PluginError> {
    let (view, mut counts) = (attempt.view(), Map::default());
    let earlier = |budget: &DisruptionBudget| {
        attempt.earlier_victims.and_then(|it| it.by_budget.get(&budget.key)).map_or(0, |it| *it)
    };
    let mut answers = Vec::new();
    for pod in pods {
        view.charge(5)?;
        answers.push(view.cluster.budgets_covering(pod).fold(false, |exceeded, budget| {
            let count = counts.entry(ptr::from_ref(budget)).or_insert_with(|| earlier(budget));
            *count += 1;
            exceeded || *count > allowed(budget)
        }));
    }
    Ok(answers)
}
