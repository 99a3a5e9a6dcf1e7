//! The client through which the leader writes. Each write waits for the rate limit, and is sent only
//! while the Lease is held, so that a deposed leader cannot go on writing.
//!
//! A `Retry-After` holds back only the write that got it. An admission webhook can send one too, and
//! must not be able to pause the writes of other namespaces.

use std::{
    cell::Cell,
    num::NonZeroU32,
    rc::Rc,
    time::{Duration, Instant},
};

use berth_scheduler::Pod;
use serde::Deserialize;
use tokio::time::sleep_until;

use super::{
    api::{ApiError, Call, Connection},
    backoff::Backoff,
    election::LeaseGuard,
    metrics::Metrics,
};

#[derive(Clone)]
pub(super) struct FencedClient {
    connection: Connection,
    lease_guard: LeaseGuard,
    limit: Option<Rc<RateLimit>>,
    /// A moving average of the time until a write is answered.
    latency: Rc<Cell<Duration>>,
    metrics: Metrics,
}

impl FencedClient {
    pub(super) fn new(
        connection: Connection,
        lease_guard: LeaseGuard,
        per_second: Option<NonZeroU32>,
        metrics: Metrics,
    ) -> Self {
        let now = Instant::now();
        let limit = per_second.map(|rate| RateLimit {
            interval: Duration::from_secs(1) / rate.get(),
            next: now.into(),
        });
        Self { connection, lease_guard, limit: limit.map(Rc::new), latency: Rc::default(), metrics }
    }

    /// A client on another connection, which shares this one's rate limit and average latency.
    pub(super) fn on(&self, connection: Connection) -> Self {
        Self { connection, ..self.clone() }
    }

    /// Sends a write once.
    pub(super) async fn send(&self, call: &Call) -> Result<(), ApiError> {
        self.await_turn().await;
        self.send_now(call).await
    }

    /// Sends a write, and retries it after transient errors. No attempt begins once `retry_for` has
    /// passed.
    pub(super) async fn send_with_retries(
        &self,
        call: &Call,
        retry_for: Duration,
    ) -> Result<(), ApiError> {
        let mut backoff = Backoff::default();
        self.await_turn().await;
        let began = Instant::now();
        loop {
            match self.send_now(call).await {
                Err(error) if error.is_transient() => {
                    backoff.pause(&error).await;
                    self.await_turn().await;
                    if began.elapsed() > retry_for {
                        return Err(error);
                    }
                }
                answer => return answer,
            }
        }
    }

    /// Reads `pod` from the API server. Returns `None` if it is gone, or if another pod now has its
    /// name.
    pub(super) async fn look_up(&self, pod: &Pod) -> Result<Option<LivePod>, ApiError> {
        let found: Option<LivePod> = self.connection.find(&pod_path(pod, "")).await?;
        Ok(found.filter(|found| found.metadata.uid == pod.uid()))
    }

    /// The connection itself, for reads, which are neither rate-limited nor fenced.
    pub(super) fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Returns only while the Lease is held. Calls to extenders wait on it, because an extender may
    /// write on our behalf.
    pub(super) async fn check_lease(&self) {
        self.lease_guard.check().await;
    }

    pub(super) fn latency(&self) -> Duration {
        self.latency.get()
    }

    pub(super) fn count_dropped(&self, what: &'static str) {
        self.metrics.dropped_writes.get_or_create(&[("type", what)]).inc();
    }

    async fn await_turn(&self) {
        if let Some(turn) = self.limit.as_ref().and_then(|limit| limit.reserve(Instant::now())) {
            sleep_until(turn.into()).await;
        }
    }

    async fn send_now(&self, call: &Call) -> Result<(), ApiError> {
        self.lease_guard.check().await;
        let sent = Instant::now();
        let answer = self.connection.perform(call).await;
        if answer.is_ok() {
            self.latency.update(|mean| (mean * 15 + sent.elapsed()) / 16);
        }
        answer
    }
}

/// Spaces requests evenly.
struct RateLimit {
    interval: Duration,
    next: Cell<Instant>,
}

impl RateLimit {
    /// Takes the next free turn, and returns it unless it is now.
    fn reserve(&self, now: Instant) -> Option<Instant> {
        let turn = self.next.get().max(now);
        self.next.set(turn + self.interval);
        (turn > now).then_some(turn)
    }
}

pub(super) fn pod_path(pod: &Pod, rest: &str) -> String {
    format!("/api/v1/namespaces/{}/pods/{}{rest}", pod.namespace(), pod.name())
}

#[derive(Deserialize)]
pub(super) struct LivePod {
    pub(super) metadata: LiveMetadata,
    pub(super) spec: LiveSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LiveMetadata {
    uid: String,
    pub(super) resource_version: String,
    pub(super) deletion_timestamp: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LiveSpec {
    pub(super) node_name: Option<String>,
}

#[test]
fn a_rate_limit_spaces_requests_and_saves_up_nothing() {
    let (start, second) = (Instant::now(), Duration::from_secs(1));
    let limit = RateLimit { interval: second, next: start.into() };
    for now in [start, start + 60 * second] {
        assert_eq!(
            [(); 3].map(|()| limit.reserve(now)),
            [None, Some(now + second), Some(now + 2 * second)]
        );
    }
}
