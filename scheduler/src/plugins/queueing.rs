//! SchedulingGates and PrioritySort: which pods enter the queue, and in which order they leave it.

use crate::{Advice, Change, Plugin, Pod, View, text::listed};

pub(super) struct SchedulingGates;

impl Plugin for SchedulingGates {
    fn pre_enqueue(&self, pod: &Pod, _: View<'_>) -> Result<(), String> {
        if pod.shape.gates.is_empty() {
            return Ok(());
        }
        let gates: Vec<_> = pod.shape.gates.iter().map(|gate| gate.as_str()).collect();
        Err(format!("waiting for scheduling gates: [{}]", gates.join(" ")))
    }

    fn advise(&self, pod: &Pod, _: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        let gates = listed(&pod.shape.gates);
        advice.note(format!(
            "The pod is not tried until whoever set {gates} takes that out of spec.schedulingGates."
        ));
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        matches!(change, Change::OwnUpdate { .. })
    }

    /// Any gate's removal counts, so that the reason names the gates that are left.
    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        matches!(change, Change::OwnUpdate { old } if old.shape.gates != pod.shape.gates)
    }
}

pub(super) struct PrioritySort;

impl Plugin for PrioritySort {
    fn rank(&self, pod: &Pod) -> i64 {
        pod.priority().into()
    }
}
