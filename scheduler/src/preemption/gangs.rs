//! The victim policy of a profile that schedules gangs.

use std::sync::Arc;

use super::policy::{Eligibility, VictimPolicy};
use crate::{Attempt, NodeId, Pod};

/// Never evicts a member of the preemptor's own gang, and prefers victims whose loss leaves every
/// running gang with its `minMember`.
pub(super) struct SpareGangs;

impl SpareGangs {
    pub(super) fn applies_to(attempt: &Attempt<'_>) -> bool {
        attempt.profile.gangs().is_some()
    }
}

impl VictimPolicy for SpareGangs {
    fn eligibility(&self, attempt: &Attempt<'_>, pod: &Pod) -> Eligibility {
        let is_fellow_member = pod.gang.is_some() && pod.gang == attempt.pod().gang;
        if is_fellow_member { Eligibility::Exempt } else { Eligibility::Evictable }
    }

    fn spares_first(&self, attempt: &Attempt<'_>, node: NodeId, pod: &Pod) -> bool {
        attempt.view().cluster.is_needed_by_gang(pod, node)
    }

    fn review(&self, attempt: &Attempt<'_>, victims: &[Arc<Pod>]) -> Result<usize, &'static str> {
        Ok(attempt.view().cluster.gangs_broken_by(victims))
    }
}
