//! Counts victims against disruption budgets.

use std::{collections::BTreeMap, sync::Arc};

use smallvec::SmallVec;

use crate::{Attempt, ObjectKey, Pod, cluster::Objects, object::DisruptionBudget};

/// Counts one node's victims on top of those that the same plan evicts for other pods.
pub(super) struct BudgetCounter<'a> {
    objects: &'a Objects,
    /// By budget. A large gang has thousands of earlier victims, so they are counted only once.
    earlier: BTreeMap<&'a ObjectKey, i64>,
}

impl<'a> BudgetCounter<'a> {
    pub(super) fn new(attempt: &Attempt<'a>) -> Self {
        let mut counter =
            Self { objects: &attempt.view().cluster.objects, earlier: BTreeMap::new() };
        for victim in attempt.earlier_victims {
            for budget in covering(counter.objects, victim) {
                *counter.earlier.entry(&budget.key).or_default() += 1;
            }
        }
        counter
    }

    /// For each pod, whether evicting it after those before it would exceed what a budget allows.
    pub(super) fn over_budget<'p>(
        &self,
        pods: impl IntoIterator<Item = &'p Arc<Pod>>,
        allowed: impl Fn(&DisruptionBudget) -> i64,
    ) -> Vec<bool> {
        let mut counts: SmallVec<[(&DisruptionBudget, i64); 4]> = SmallVec::new();
        let exceeds = |pod: &Arc<Pod>| {
            covering(self.objects, pod).fold(false, |exceeded, budget| {
                let known = counts.iter().position(|(other, _)| std::ptr::eq(*other, budget));
                let at = known.unwrap_or_else(|| {
                    counts.push((budget, self.earlier.get(&budget.key).copied().unwrap_or(0)));
                    counts.len() - 1
                });
                counts[at].1 += 1;
                exceeded || counts[at].1 > allowed(budget)
            })
        };
        pods.into_iter().map(exceeds).collect()
    }
}

fn covering<'a: 'p, 'p>(
    objects: &'a Objects,
    pod: &'p Pod,
) -> impl Iterator<Item = &'a DisruptionBudget> + use<'a, 'p> {
    objects.budgets_in(&pod.key.namespace).filter(move |budget| budget.covers(pod))
}
