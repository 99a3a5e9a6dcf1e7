//! Who may be a victim.
//!
//! The dry run knows only how to find the fewest pods that must go. Each rule about who may go is a
//! policy, and a preemption must satisfy all that apply.

use std::sync::Arc;

use crate::{Attempt, NodeId, Pod, cluster::Share};

#[expect(unused_variables, reason = "the names document the methods")]
pub(super) trait VictimPolicy {
    /// Only pods of a lower priority than this are looked at.
    fn priority_limit(&self, attempt: &Attempt<'_>) -> i32 {
        i32::MAX
    }

    fn eligibility(&self, attempt: &Attempt<'_>, pod: &Pod) -> Eligibility {
        Eligibility::Evictable
    }

    /// Whether a pod gets its chance to stay before others of any priority do.
    fn spares_first(&self, attempt: &Attempt<'_>, node: NodeId, pod: &Pod) -> bool {
        false
    }

    /// The higher, the sooner a pod should go. It counts before priority.
    fn expendability(&self, attempt: &Attempt<'_>, pod: &Pod) -> Share {
        Share::default()
    }

    /// Judges the final victims: gives a penalty, or the reason for which they must not be evicted.
    fn review(&self, attempt: &Attempt<'_>, victims: &[Arc<Pod>]) -> Result<usize, &'static str> {
        Ok(0)
    }

    /// Whether what it says of pods in no gang follows from those pods and the preemptor's shape alone.
    fn can_be_cached(&self) -> bool {
        false
    }

    /// Whether other victims on a node may pass [`Self::review`] where the least important do not.
    fn depends_on_choice(&self) -> bool {
        false
    }
}

/// Where policies differ, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Eligibility {
    Evictable,
    /// It stays, and the pod's message says so if that is all that keeps it off the node.
    Protected,
    /// It stays, as a pod of higher priority does.
    Exempt,
}

/// kube-scheduler's rule.
pub(super) struct LowerPriority;

impl VictimPolicy for LowerPriority {
    fn priority_limit(&self, attempt: &Attempt<'_>) -> i32 {
        attempt.pod().priority()
    }

    fn can_be_cached(&self) -> bool {
        true
    }
}
