//! Evicts a victim of preemption.

use std::time::Duration;

use berth_scheduler::{Note, Outcome, Pod};
use http::{Method, StatusCode};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    bodies::{Condition, DeleteOptions, Metadata, Status, StatusPatch},
    events::{EventRecord, ObjectReference},
};
use crate::run::{
    api::{ApiError, Call, JSON, STRATEGIC_MERGE_PATCH},
    fenced_client::{FencedClient, pod_path},
};

/// How long each request of an eviction is retried. A preemption plan goes stale, so after that the
/// engine should make a new one.
const RETRY_FOR: Duration = Duration::from_secs(3);

pub(super) async fn evict(client: &FencedClient, victim: &Pod, preemptor: &Pod) -> Outcome {
    match mark_and_delete(client, victim, preemptor).await {
        Ok(()) => Outcome::Done,
        Err(error) if error.is(StatusCode::NOT_FOUND) => Outcome::Gone,
        // If a new pod has taken the victim's name, the UID precondition fails, and the victim is
        // gone.
        Err(error) if !error.is_transient() && matches!(client.look_up(victim).await, Ok(None)) => {
            Outcome::Gone
        }
        Err(error) => {
            error.log("evict a pod");
            Outcome::Failed(error.to_string())
        }
    }
}

async fn mark_and_delete(
    client: &FencedClient,
    victim: &Pod,
    preemptor: &Pod,
) -> Result<(), ApiError> {
    let scheduler = preemptor.scheduler_name();
    let whom = match preemptor.priority() > victim.priority() {
        true => "a higher priority pod",
        false => "a pod of another queue",
    };
    let condition = Condition {
        r#type: "DisruptionTarget",
        status: "True",
        reason: "PreemptionByScheduler",
        message: &format!("{scheduler}: preempting to accommodate {whom}"),
        observed_generation: victim.generation(),
        last_transition_time: Time(jiff::Timestamp::now()),
    };
    let status = Status { conditions: Some([condition]), nominated_node_name: None };
    let patch = StatusPatch { metadata: Metadata::uid(victim.uid()), status };
    let mark =
        Call::new(Method::PATCH, pod_path(victim, "/status")).with(STRATEGIC_MERGE_PATCH, &patch);
    client.send_with_retries(&mark, RETRY_FOR).await?;

    let options = DeleteOptions { preconditions: Metadata::uid(victim.uid()) };
    client
        .send_with_retries(
            &Call::new(Method::DELETE, pod_path(victim, "")).with(JSON, &options),
            RETRY_FOR,
        )
        .await
}

/// The victim's Event. Of a preemptor in another namespace it gives the UID alone, as its text does.
pub(super) fn event(note: Note, preemptor: &Pod) -> EventRecord {
    let mut related = ObjectReference::pod(preemptor);
    if preemptor.namespace() != note.regarding.namespace() {
        (related.namespace, related.name) = Default::default();
    }
    EventRecord { related: Some(Box::new(related)), ..note.into() }
}
