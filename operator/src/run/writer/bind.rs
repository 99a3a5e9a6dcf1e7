//! Binds a pod, and finds out for certain whether that worked.
//!
//! The engine reserves the pod's resources until it has an answer, and frees them after `Failed`. A
//! binding that took effect after that would overcommit the node. So a failure is reported only
//! when none of our requests can still take effect and the pod has been read back unbound.

use std::time::{Duration, Instant};

use berth_scheduler::{Outcome, Pod, extender::Extender};
use http::{Method, StatusCode};
use tokio::time::sleep_until;

use super::bodies::{Binding, Metadata, Target, recording};
use crate::run::{
    api::{ApiError, Call, JSON},
    backoff::Backoff,
    extenders::Extenders,
    fenced_client::{FencedClient, LivePod, pod_path},
};

/// The API server abandons a write after 34 seconds, even if its client has gone.
const SERVER_WRITE_TIMEOUT: Duration = Duration::from_secs(35);
/// How often a 500 is retried. It often comes from a broken admission webhook, and endless retries
/// would keep that out of the pod's status.
const INTERNAL_ERRORS_RETRIED: u32 = 2;
/// How long an extender's binding may take to show, after it has reported success or said nothing.
const EXTENDER_GRACE: Duration = Duration::from_secs(5);

pub(super) async fn bind(
    client: &FencedClient,
    pod: &Pod,
    node: &str,
    decision: Option<&str>,
) -> Outcome {
    let (name, annotations) = (Some(pod.name()), decision.map(recording));
    let metadata = Metadata { name, annotations, ..Metadata::uid(pod.uid()) };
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
        // After a gateway's error, as after a timeout, the API server may still carry out the
        // binding.
        if !internal && error.status().is_none_or(|status| status.is_server_error()) {
            doubt_until = Some(Instant::now() + SERVER_WRITE_TIMEOUT);
        }
        error.log("bind a pod");
        backoff.pause(&error).await;
    };

    // This case is rare, so its future is boxed. Otherwise it would enlarge the future of every
    // binding.
    Box::pin(outcome_after_refusal(client, pod, node, refusal, doubt_until)).await
}

/// Reads the pod to learn what a refusal means. The retry of a binding that had succeeded is
/// refused too, so the refusal alone does not prove a failure.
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

/// Binds through an extender, and reads the pod to learn the outcome. Nothing limits how late an
/// extender may act, so a failure after [`EXTENDER_GRACE`] is likely but not certain.
pub(super) async fn bind_through(
    client: &FencedClient,
    extenders: &Extenders,
    extender: &Extender,
    pod: &Pod,
    node: &str,
) -> Outcome {
    let answer = extenders.bind(extender, pod, node).await;
    // When an ignorable extender fails, the pod is bound to the same node anyway. A late binding by
    // the extender does no harm then, so there is no need to wait for it.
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
