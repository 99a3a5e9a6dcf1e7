//! The victim policy that DefaultPreemption's arguments set: what a profile forbids it to do.

use std::sync::Arc;

use super::{
    budgets::over_budget,
    policy::{Eligibility, VictimPolicy},
};
use crate::{Attempt, Pod, object::Selector};

/// By default, nothing is protected.
#[derive(Clone, Debug, Default)]
pub(crate) struct Protection {
    pub(crate) enforces_budgets: bool,
    pub(crate) protects_daemon_sets: bool,
    pub(crate) protected_labels: Option<Selector>,
}

impl VictimPolicy for Protection {
    fn eligibility(&self, _: &Attempt<'_>, pod: &Pod) -> Eligibility {
        let is_protected = self.protects_daemon_sets
            && pod.owner.as_ref().is_some_and(|owner| owner.kind == *"DaemonSet")
            || self.protected_labels.as_ref().is_some_and(|selector| selector.matches(&pod.labels));
        if is_protected { Eligibility::Protected } else { Eligibility::Evictable }
    }

    fn review(&self, attempt: &Attempt<'_>, victims: &[Arc<Pod>]) -> Result<usize, &'static str> {
        if self.enforces_budgets {
            // A victim that is terminating already has been counted against its budget.
            let running = victims.iter().filter(|victim| !victim.terminating);
            let disruptions = &attempt.view().cluster.disruptions;
            let allowed = |budget: &_| disruptions.allowance(budget, attempt.now());
            // If the turn is out of steps, its result is not used.
            if over_budget(attempt, running, allowed).is_ok_and(|over| over.contains(&true)) {
                return Err("node(s) could be freed only by breaking a disruption budget");
            }
        }
        Ok(0)
    }

    /// What a budget still allows depends on the evictions of the last two minutes.
    fn can_be_cached(&self) -> bool {
        !self.enforces_budgets
    }
}
