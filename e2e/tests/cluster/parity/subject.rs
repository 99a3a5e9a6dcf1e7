//! The scheduler that is compared with kube-scheduler.
//!
//! berth cannot be told to try a pod only once. It tries a preemptor again when the victims are
//! terminating, and may then bind it or give another message. It evicts nothing more, because the pod
//! is not eligible to preempt while they terminate, and here they never finish.

use std::env;
use std::time::Duration;

use berth_e2e::objects::SCHEDULER;
use berth_e2e::{KubeScheduler, Scheduler, World, wait};
use serde_json::Value;

use super::cluster::{Attempt, Cluster, Prepared};
use super::decision::Outcome;
use crate::berth;

/// Starts berth, whose SchedulerProfile must exist.
///
/// With `PARITY_SUBJECT=kube-scheduler` the comparison checks itself: it must find no difference.
pub(super) fn start(world: &World, spec: &Value) -> Scheduler {
    if env::var("PARITY_SUBJECT").is_ok_and(|subject| subject == "kube-scheduler") {
        return KubeScheduler::new(SCHEDULER, spec).attempting_once().start(world).unwrap();
    }
    berth().start(world).unwrap()
}

/// Has the running subject decide on the case, and undoes what it did.
///
/// berth writes a nomination, its evictions and its Event concurrently. So a nominated pod's outcome is
/// read until it is the `expected` one, for at most `limit`.
pub(super) fn decide(
    cluster: &mut Cluster,
    case: Prepared,
    expected: &Outcome,
    limit: Duration,
) -> Outcome {
    let attempt = cluster.attempt(case, SCHEDULER);
    let mut outcome = cluster.outcome(&attempt);
    if outcome != *expected
        && outcome.nomination().is_some_and(|it| Some(it) == expected.nomination())
    {
        // Running out of time is a difference, which the caller reports.
        let _ = wait::within(limit, "the preemption is written", || {
            outcome = with_first_message(cluster, &attempt);
            Ok((outcome == *expected).then_some(()))
        });
    }
    cluster.undo(attempt);
    outcome
}

/// berth merges the changes to a pod's status that it has not sent yet, so a second attempt that
/// follows at once replaces the message of the first. Each message has an Event of its own.
fn with_first_message(cluster: &Cluster, attempt: &Attempt) -> Outcome {
    let mut outcome = cluster.outcome(attempt);
    if let (Outcome::Refused { message, .. }, Some(first)) =
        (&mut outcome, cluster.first_event(attempt))
    {
        *message = first;
    }
    outcome
}
