//! Evictions that disruption budgets do not show yet.
//!
//! A budget's status follows an eviction only once its controller has seen the victim go. Until then
//! a second preemptor would spend the same allowance again.

use std::time::Duration;

use super::Objects;
use crate::{ObjectKey, Pod, Time, object::DisruptionBudget};

/// How long an eviction counts as pending. Evicting an unhealthy pod never lowers its budget's
/// status, so without a limit it would count for ever. The eviction API uses the same limit.
const LIFETIME: Duration = Duration::from_secs(120);

/// The budget and the time of each eviction, the oldest first.
#[derive(Default)]
pub(crate) struct PendingDisruptions(Vec<(ObjectKey, Time)>);

impl PendingDisruptions {
    pub(crate) fn record(&mut self, victim: &Pod, objects: &Objects, now: Time) {
        self.0.retain(|(_, when)| now.since(*when) < LIFETIME);
        let covering =
            objects.budgets_in(&victim.key.namespace).filter(|budget| budget.covers(victim));
        self.0.extend(covering.map(|budget| (budget.key.clone(), now)));
    }

    /// Forgets as many evictions as the budget's allowance has fallen by. Its status now shows
    /// them, so keeping them would count them twice.
    pub(super) fn forget_observed(&mut self, old: &DisruptionBudget, new: &DisruptionBudget) {
        let mut observed = i64::from(old.disruptions_allowed) - i64::from(new.disruptions_allowed);
        self.0.retain(|(budget, _)| {
            observed -= i64::from(*budget == new.key);
            *budget != new.key || observed < 0
        });
    }

    /// How many more of its pods a budget can lose.
    pub(crate) fn allowance(&self, budget: &DisruptionBudget, now: Time) -> i64 {
        let open =
            self.0.iter().filter(|(key, when)| *key == budget.key && now.since(*when) < LIFETIME);
        i64::from(budget.disruptions_allowed) - open.count() as i64
    }
}
