//! The victim policies that gangs bring.

use std::sync::Arc;

use super::policy::{Eligibility, VictimPolicy};
use crate::{Attempt, Behavior, Kind, NodeId, Pod, object::GroupPreemption};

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
        if is_fellow_member(attempt, pod) { Eligibility::Exempt } else { Eligibility::Evictable }
    }

    fn spares_first(&self, attempt: &Attempt<'_>, node: NodeId, pod: &Pod) -> bool {
        attempt.view().cluster.is_needed_by_gang(pod, node)
    }

    fn review(&self, attempt: &Attempt<'_>, victims: &[Arc<Pod>]) -> Result<usize, &'static str> {
        Ok(attempt.view().cluster.gangs_broken_by(victims))
    }

    fn can_be_cached(&self) -> bool {
        true
    }
}

/// Holds the members of native gangs to what their PodGroups say.
///
/// Before 1.37 a member's priority may differ from its group's. Room is held by the pod's own, so
/// both must allow an eviction, or the victim could come back and take the room again.
pub(super) struct NativeGangs;

impl NativeGangs {
    pub(super) fn applies_to(attempt: &Attempt<'_>) -> bool {
        attempt.view().cluster.gangs.has_native_members()
    }

    /// The priority with which a pod preempts, which is the lowest if it must not.
    fn priority(attempt: &Attempt<'_>) -> i32 {
        let (view, pod) = (attempt.view(), attempt.pod());
        let gang = pod.gang.as_deref().filter(|gang| gang.is_native());
        let Some(group) = gang.and_then(|gang| view.cluster.pod_group(gang)) else {
            return pod.priority();
        };
        let is_confined = group.gang.as_ref().is_ok_and(|spec| spec.has_topology());
        match group.preemption {
            _ if is_confined && !view.release().has(Behavior::PreemptsWithinTopology) => i32::MIN,
            GroupPreemption { may_preempt: Some(false), .. } => i32::MIN,
            GroupPreemption { priority, .. } => pod.priority().min(priority.unwrap_or(i32::MAX)),
        }
    }
}

impl VictimPolicy for NativeGangs {
    fn priority_limit(&self, attempt: &Attempt<'_>) -> i32 {
        let is_in_quota = attempt.view().cluster.quota_of(attempt.pod()).is_some();
        match Self::priority(attempt) {
            priority if is_in_quota && priority > i32::MIN => i32::MAX,
            priority => priority,
        }
    }

    fn eligibility(&self, attempt: &Attempt<'_>, pod: &Pod) -> Eligibility {
        let Some(gang) = pod.gang.as_deref().filter(|gang| gang.is_native()) else {
            return Eligibility::Evictable;
        };
        let cluster = attempt.view().cluster;
        match cluster.pod_group(gang) {
            _ if is_fellow_member(attempt, pod) => Eligibility::Exempt,
            Some(_) if cluster.reclaims(attempt.pod(), pod) => Eligibility::Evictable,
            Some(group) if group.preemption.priority >= Some(Self::priority(attempt)) => {
                Eligibility::Exempt
            }
            // A PodGroup that cannot be read may forbid the eviction of single members.
            None if cluster.objects.outage(Kind::NativePodGroup).is_some() => {
                Eligibility::Protected
            }
            _ => Eligibility::Evictable,
        }
    }

    fn can_be_cached(&self) -> bool {
        true
    }
}

pub(super) fn is_fellow_member(attempt: &Attempt<'_>, pod: &Pod) -> bool {
    pod.gang.is_some() && pod.gang == attempt.pod().gang
}
