//! Tells a victim in a SchedulerQueue by which right it was evicted.

use std::sync::Arc;

use crate::{
    Note, Pod, Symbol,
    cluster::{Cluster, Right},
    preemption::Candidate,
    state::State,
};

pub(super) struct Justification {
    note: Note,
    /// The victim's queue.
    queue: Symbol,
    right: &'static str,
}

impl Justification {
    /// `None` unless both pods are in queues.
    pub(super) fn new(
        victim: &Arc<Pod>,
        preemptor: &Pod,
        candidate: &Candidate,
        cluster: &Cluster,
    ) -> Option<Self> {
        let (id, own) = (cluster.quota_of(victim)?, cluster.quota_of(preemptor)?);
        let (queue, claimant) =
            (&cluster.quotas.account(id).name, &cluster.quotas.account(own).name);
        let borrowed = format!("The pod ran on room that queue {queue} had borrowed");
        let (reason, right, message) = match candidate.rights.get(&id)? {
            Right::Guarantee => (
                "Reclaimed",
                "guarantee",
                format!("{borrowed}, and queue {claimant} needs it within its guarantee."),
            ),
            Right::FairShare => (
                "Reclaimed",
                "fair_share",
                format!("{borrowed}, and queue {claimant} needs it for its fair share."),
            ),
            Right::Priority => (
                "PreemptedInQueue",
                "priority",
                format!("A pod of a higher priority in the same queue, {queue}, needs its room."),
            ),
        };
        let note = Note::normal(victim, reason, "Preempting", message);
        let note = Note { profile: preemptor.shape.scheduler_name.clone(), ..note };
        Some(Self { note, queue: queue.clone(), right })
    }

    pub(super) fn record(self, state: &mut State) {
        state.metrics.quotas.count_eviction(&self.queue, self.right);
        state.outbox.record(self.note);
    }
}
