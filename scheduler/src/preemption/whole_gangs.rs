//! A gang that is evicted whole is one victim, with whatever speaks against evicting any member.

use std::cell::RefCell;

use super::{budgets::over_budget, policy::Eligibility};
use crate::{Attempt, PluginError, Pod, intern::Map, object::GangKey};

/// What it takes to find a member by its name, and to ask each policy about it.
const STEPS_PER_MEMBER: usize = 40;

#[derive(Clone, Copy)]
pub(super) struct WholeGang {
    /// A member that must stay protects the others.
    pub(super) eligibility: Eligibility,
    pub(super) breaks_budget: bool,
    pub(super) failed_evictions: usize,
}

/// The gangs that the dry runs of one survey have met. Each is judged once, and not on each node.
#[derive(Default)]
pub(super) struct WholeGangs(RefCell<Map<GangKey, WholeGang>>);

impl WholeGangs {
    /// The gang that goes with `pod`, if there is one.
    pub(super) fn of(
        &self,
        pod: &Pod,
        attempt: &Attempt<'_>,
        eligibility: impl Fn(&Pod) -> Eligibility,
    ) -> Result<Option<WholeGang>, PluginError> {
        let cluster = attempt.view().cluster;
        let Some(key) = cluster.whole_gang_of(pod) else { return Ok(None) };
        if let Some(known) = self.0.borrow().get(key) {
            return Ok(Some(*known));
        }
        let members = cluster.gangs.members(key);
        attempt.view().charge(STEPS_PER_MEMBER * members.placements.len())?;
        let pods = || members.on_nodes().map(|(pod, _)| pod);
        let over = over_budget(attempt, pods(), |budget| budget.disruptions_allowed.into())?;
        let failures = pods().map(|pod| cluster.failed_evictions.count(pod, attempt.now()));
        let may_go = pods().all(|pod| eligibility(pod) == Eligibility::Evictable);
        let gang = WholeGang {
            eligibility: if may_go { Eligibility::Evictable } else { Eligibility::Protected },
            breaks_budget: over.contains(&true),
            failed_evictions: failures.sum(),
        };
        self.0.borrow_mut().insert(key.clone(), gang);
        Ok(Some(gang))
    }
}
