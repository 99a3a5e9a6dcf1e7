//! Binds a pod, and finds out for certain whether that worked.
//!
//! The engine holds the pod's room until it has an answer, and gives the room away after `Failed`. So a
//! failure is reported only when no request of ours can still take effect and the pod was read unbound.

use std::time::{Duration, Instant};

use berth_scheduler::{Outcome, Pod, extender::Extender};
use http::{Method, StatusCode};
use tokio::time::sleep_until;

use super::bodies::{Binding, Metadata, Target};
use crate::run::{
    api::{ApiError, Call, JSON},
    backoff::Backoff,
    extenders::Extenders,
    fenced_client::{FencedClient, LivePod, pod_path},
};

/// The API server abandons a write after 34 seconds, even if its client has gone.
const SERVER_WRITE_TIMEOUT: Duration = Duration::from_secs(35);
/// An internal error is often a broken admission webhook, which the pod's status should tell of.
const INTERNAL_ERRORS_RETRIED: u32 = 2;
/// How long an extender's binding may take to show, after it has reported success or said nothing.
const EXTENDER_GRACE: Duration = Duration::from_secs(5);

pub(super) async fn bind(client: &FencedClient, pod: &Pod, node: &str) -> Outcome {
    let metadata = Metadata { name: Some(pod.name()), ..Metadata::uid(pod.uid()) };
    let binding = Binding { metadata, target: Target { name: node } };
    let call = Call::new(Method::POST, pod_path(pod, "/binding")).with(JSON, &binding);
    let mut backoff = Backoff::default();
    let mut doubt_until = None;
    let refusal = loop {
        let Err(error) = client.send(&call).await else { return Outcome::Done };
        let internal = error.is(StatusCode::INTERNAL_SERVER_ERROR);
        if !error.is_transient() || (internal && backoff.failures() >= INTERNAL_ERRORS_RETRIED) {
            break error;
        }
        // A gateway's error says no more than silence does.
        if !internal && error.status().is_none_or(|status| status.is_server_error()) {
            doubt_until = Some(Instant::now() + SERVER_WRITE_TIMEOUT);
        }
        error.log("bind a pod");
        backoff.pause(&error).await;
    };

    // Boxed, or every binding would carry the state of this rare case.
    Box::pin(outcome_after_refusal(client, pod, node, refusal, doubt_until)).await
}

/// Repeating a binding that succeeded is refused too, so the pod itself has the last word.
async fn outcome_after_refusal(
    client: &FencedClient,
    pod: &Pod,
    node: &str,
    refusal: ApiError,
    doubt_until: Option<Instant>,
) -> Outcome {
    let mut backoff = Backoff::default();
    loop {
        let asked = Instant::now();
        match client.look_up(pod).await.map(|live| outcome(live.as_ref(), node)) {
            Ok(Some(outcome)) => return outcome,
            Ok(None) => match doubt_until.filter(|&until| asked < until) {
                Some(until) => sleep_until(until.min(asked + Duration::from_secs(5)).into()).await,
                None => return failure(&refusal),
            },
            Err(error) => {
                error.log("read a pod");
                backoff.pause(&error).await;
            }
        }
    }
}

/// Nothing bounds when an extender may still act, so a failure is only as certain as a grace makes it.
pub(super) async fn bind_through(
    client: &FencedClient,
    extenders: &Extenders,
    extender: &Extender,
    pod: &Pod,
    node: &str,
) -> Outcome {
    let answer = extenders.bind(extender, pod, node).await;
    // What follows the failure of an ignorable extender is a binding to the same node.
    let may_yet_bind =
        answer.as_ref().err().is_none_or(|it| it.is_in_doubt() && !extender.ignorable);
    let doubt_until = Instant::now() + if may_yet_bind { EXTENDER_GRACE } else { Duration::ZERO };
    let mut backoff = Backoff::default();
    loop {
        let asked = Instant::now();
        match client.look_up(pod).await.map(|live| outcome(live.as_ref(), node)) {
            Ok(Some(outcome)) => return outcome,
            Ok(None) if asked < doubt_until => backoff.wait().await,
            Ok(None) => break,
            Err(error) => {
                error.log("read a pod");
                backoff.pause(&error).await;
            }
        }
    }
    Outcome::Failed(answer.map_or_else(
        |error| error.to_string(),
        |()| {
            format!("extender {:?} reported success, but did not bind the pod", extender.url_prefix)
        },
    ))
}

/// What has become of the binding, unless the pod is still waiting.
fn outcome(live: Option<&LivePod>, node: &str) -> Option<Outcome> {
    let Some(live) = live else { return Some(Outcome::Gone) };
    match live.spec.node_name.as_deref() {
        Some(bound) if bound == node => Some(Outcome::Done),
        Some(_) => Some(Outcome::Gone),
        None => live.metadata.deletion_timestamp.as_ref().map(|_| Outcome::Gone),
    }
}

fn failure(refusal: &ApiError) -> Outcome {
    refusal.log("bind a pod");
    Outcome::Failed(match refusal {
        ApiError::Refused { message, .. } => message.clone(),
        other => other.to_string(),
    })
}
