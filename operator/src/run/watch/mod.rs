//! Lists and watches one kind of object for the engine, for ever.
//!
//! From its first error until it has caught up, a kind is reported as unsynced. A watch has caught up
//! when it has reached the resource version that the API server gives for the present. Silence proves
//! nothing, since the server's watch cache may lag. Without that proof the kind is listed again, and
//! the engine drops the objects that the list no longer holds.
//!
//! A replica that takes the lead may not have seen its predecessor's last writes yet. So the kinds in
//! [`RESERVING`] also catch up at the start of each term, and nothing is scheduled on them before that.
//!
//! Each list is tried in the kind's API versions in turn, the preferred one first, until one is served.
//! An upgrade that withdraws that version ends the watch with a 404, which starts a new list.

pub(super) mod custom;
mod decode;
mod list;
pub(super) mod served;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use berth_scheduler::{Input, Kind, KindVersion, Object, Release};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};

use self::decode::{Event, WatchDecoder};
use super::{
    api::{ApiError, Call, Connection, DEADLINE},
    backoff::Backoff,
    election::Term,
    logging,
    metrics::Metrics,
};
use crate::stored::{Undecodable, WithMetadata};

/// A whole page of JSON is held in memory, so pages start small and grow only as a list proves long.
const SMALLEST_PAGE: usize = 200;
const LARGEST_PAGE: usize = 500;
/// This is the server's own timeout. A page can take that long, because the server may have to skip
/// many finished pods to fill it.
const PAGE_DEADLINE: Duration = Duration::from_secs(60);
/// The server ends each watch after this long, so a longer silence is a fault.
const WATCH_SPAN: Duration = Duration::from_secs(90);
/// The server sends a bookmark two seconds before a watch ends, so no shorter watch gets one.
const CATCH_UP_SPAN: Duration = Duration::from_secs(3);
/// The least time from the start of one watch to that of the next.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// How long the first list of a reserving kind waits for a free Lease to be taken. One that began
/// before the term would not count as having caught up for it.
const FIRST_TERM: Duration = Duration::from_millis(500);
/// How often a custom resource that the server lacks is asked for again.
const ABSENT_RETRY: Duration = Duration::from_secs(3);
/// The same for a built-in kind, which can only appear when the API server restarts.
const ABSENT_BUILT_IN_RETRY: Duration = Duration::from_secs(15);
/// Finished pods use no resources, so they are not watched until a profile needs them to count a
/// gang's members.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// The kinds in which a leader hands out room and devices. Volumes are not among them, because the
/// API server refuses a write to one that has changed since it was read.
pub(super) const RESERVING: [Kind; 2] = [Kind::Pod, Kind::ResourceClaim];

/// What messages and metrics call a kind's collection. Two kinds have the plural `podgroups`.
pub(super) fn resource(kind: Kind) -> &'static str {
    if kind == Kind::NativePodGroup { "podgroups.scheduling.k8s.io" } else { kind.plural() }
}

/// What a watch tells the scheduling loop, in order.
pub(super) enum Update {
    Inputs(Vec<Input>),
    /// The objects that follow are of this version, which is the one to write them in.
    Served(KindVersion),
    Synced(Kind),
    Unsynced(Kind, String),
    /// Every change to this kind from before this term began has been passed on.
    CaughtUp(Kind, u64),
    /// The release whose rules hold, which may be the same as before.
    Release(Release),
}

pub(super) struct Watcher {
    kind: Kind,
    /// The version that was last asked for.
    served: KindVersion,
    connection: Connection,
    updates: mpsc::Sender<Update>,
    terms: watch::Receiver<Term>,
    /// No kind is listed before it is among these.
    needed: watch::Receiver<BTreeSet<Kind>>,
    /// Whether the latest list had finished pods.
    has_finished: bool,
    /// Whether a list from the watch cache has broken off, so that the next comes in pages.
    avoids_cache: bool,
    metrics: Metrics,
    /// The resource version to resume from, or `None` if a list is due.
    version: Option<String>,
    interrupted: bool,
    caught_up_for: u64,
    backoff: Backoff,
}

impl Watcher {
    pub(super) fn new(
        kind: Kind,
        connection: Connection,
        updates: mpsc::Sender<Update>,
        terms: watch::Receiver<Term>,
        needed: watch::Receiver<BTreeSet<Kind>>,
        metrics: Metrics,
    ) -> Self {
        Self {
            kind,
            served: kind.into(),
            connection,
            updates,
            terms,
            needed,
            has_finished: false,
            avoids_cache: false,
            metrics,
            version: None,
            interrupted: false,
            caught_up_for: 0,
            backoff: Backoff::default(),
        }
    }

    pub(super) async fn run(mut self) {
        // The scheduling loop only goes away with the process.
        let _ = self.needed.wait_for(|kinds| kinds.contains(&self.kind)).await;
        if RESERVING.contains(&self.kind) {
            let _ = timeout(FIRST_TERM, self.terms.wait_for(|term| term.number > 0)).await;
        }
        let mut has_synced = false;
        loop {
            let (began, term) = (Instant::now(), self.terms.borrow().number);
            let result = self.advance(term).await;
            if began.elapsed() > DEADLINE {
                self.backoff = Backoff::default();
            }
            has_synced |= result.is_ok();
            let Err(error) = result else { continue };
            let is_absent = error.is(StatusCode::NOT_FOUND) && self.kind.is_optional();
            // Only a list tries every version. Until then the objects must not be taken to be gone.
            if is_absent && self.version.take().is_none() {
                self.send(Update::Inputs(vec![
                    Input::ListStarted(self.kind),
                    Input::ListFinished(self.kind),
                ]))
                .await;
                self.send(Update::Synced(self.kind)).await;
                self.report_caught_up(term).await;
                let is_built_in = self.kind.group().ends_with(".k8s.io");
                tokio::select! {
                    () = sleep(if is_built_in { ABSENT_BUILT_IN_RETRY } else { ABSENT_RETRY }) => {}
                    Ok(_) = self.terms.wait_for(|now| now.number != term) => {}
                }
                continue;
            }
            let task = format!("list and watch {}", resource(self.kind));
            if has_expired(&error) {
                self.version = None;
            } else if !is_absent {
                error.log(&task);
            }
            self.interrupted = true;
            // All pods wait for the first list of queues, unless the role is one from before queues.
            if self.kind != Kind::SchedulerQueue || has_synced || error.is(StatusCode::FORBIDDEN) {
                self.send(Update::Unsynced(self.kind, format!("cannot {task}: {error}"))).await;
            }
            self.backoff.pause(&error).await;
        }
    }

    async fn advance(&mut self, term: u64) -> Result<(), ApiError> {
        let mut terms = self.terms.clone();
        let (is_pods, is_reserving) = (self.kind == Kind::Pod, RESERVING.contains(&self.kind));
        let mut needed = self.needed.clone();
        let needs_finished = |kinds: &BTreeSet<Kind>| kinds.contains(&Kind::PodGroup);
        if is_pods && !self.has_finished && needs_finished(&needed.borrow()) {
            (self.has_finished, self.version) = (true, None);
            // A list that was cancelled for this has not broken off.
            self.avoids_cache = false;
        }
        let may_widen = is_pods && !self.has_finished;
        if self.version.is_none() {
            tokio::select! {
                listed = self.list() => listed?,
                // At the start, the profiles arrive while pods are being listed.
                true = async { needed.wait_for(needs_finished).await.is_ok() }, if may_widen => return Ok(()),
            }
        } else if self.interrupted || (is_reserving && term != self.caught_up_for) {
            if !self.catch_up().await? {
                self.version = None;
                self.list().await?;
            }
        } else {
            let began = Instant::now();
            tokio::select! {
                ended = self.follow(WATCH_SPAN, None) => ended?,
                // Cancelling the watch loses nothing, since the version advances only after its
                // events have been passed on.
                Some(()) = async { terms.wait_for(|now| now.number != term).await.ok().map(drop) }, if is_reserving => return Ok(()),
                true = async { needed.wait_for(needs_finished).await.is_ok() }, if may_widen => return Ok(()),
            }
            // A server that hangs up at once must not be called in a tight loop.
            sleep(WATCH_INTERVAL.saturating_sub(began.elapsed())).await;
            return Ok(());
        }
        self.interrupted = false;
        self.report_caught_up(term).await;
        Ok(())
    }

    async fn report_caught_up(&mut self, term: u64) {
        if RESERVING.contains(&self.kind) {
            self.caught_up_for = term;
            self.send(Update::CaughtUp(self.kind, term)).await;
        }
    }

    /// Tries to pass on everything that has happened so far, which costs far less than a long list.
    /// Returns false if a list is needed instead.
    async fn catch_up(&mut self) -> Result<bool, ApiError> {
        let _in_flight = self.connection.begin_list();
        // A list that names no resource version is never stale.
        let call = self.call(&[("limit", &SMALLEST_PAGE.to_string())]).within(PAGE_DEADLINE);
        let present = self.connection.fetch::<WithMetadata>(&call).await?.metadata;
        let Ok(goal) = present.resource_version.parse() else { return Ok(false) };
        if self.position() > Some(goal) {
            if logging::should_log("restored") {
                tracing::warn!("resource versions went back, as after a restore of etcd");
            }
            return Ok(false);
        }
        // A short list is quicker than waiting for a bookmark.
        if present.next_page.is_empty() {
            return Ok(false);
        }
        // Writes to other kinds also raise the resource version, so in a quiet kind only a bookmark
        // can reach the goal.
        self.follow(CATCH_UP_SPAN, Some(goal)).await?;
        Ok(self.position() >= Some(goal))
    }

    /// The resource version up to which changes have been passed on.
    fn position(&self) -> Option<u64> {
        self.version.as_ref()?.parse().ok()
    }

    /// Watches until the server hangs up after `span`, or `goal` is reached.
    async fn follow(&mut self, span: Duration, goal: Option<u64>) -> Result<(), ApiError> {
        let call = self.call(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &span.as_secs().to_string()),
            ("resourceVersion", self.version.as_deref().unwrap_or_default()),
        ]);
        let (head, mut body) = self.connection.stream(&call).await?.into_parts();
        if goal.is_none() {
            self.send(Update::Synced(self.kind)).await;
        }
        let following = timeout(span + DEADLINE, async {
            let mut decoder = WatchDecoder::new(self.served, &head.headers);
            while goal.is_none_or(|goal| self.position() < Some(goal))
                && let Some(frame) = body.frame().await
            {
                if let Some(chunk) = frame?.data_ref() {
                    self.pass_on(decoder.decode(chunk)?).await?;
                }
            }
            Ok(())
        });
        following.await.map_err(|_| ApiError::timed_out(span + DEADLINE))?
    }

    async fn pass_on(&mut self, events: Vec<Event<Object>>) -> Result<(), ApiError> {
        let mut inputs = Vec::new();
        let mut version = None;
        let version_of = |object: &Object| Some(object.resource_version().to_owned());
        for event in events {
            match event {
                Event::Applied(object) => {
                    version = version_of(&object);
                    inputs.push(Input::Applied(object));
                }
                Event::Deleted(object) => {
                    version = version_of(&object);
                    inputs.push(Input::Deleted(object));
                }
                Event::Bookmark(metadata) => version = Some(metadata.resource_version),
                Event::Undecodable { object, deleted } => {
                    self.report(&object);
                    if let Some(pod) = object.stand_in(self.kind) {
                        inputs.push(if deleted {
                            Input::Deleted(pod)
                        } else {
                            Input::Applied(pod)
                        });
                    } else if deleted {
                        // The engine may hold an earlier version of this object that could be
                        // decoded. Only a new list removes it, so the watch is treated as expired.
                        return Err(refusal(
                            410,
                            "an object that cannot be decoded was deleted".into(),
                        ));
                    }
                    version = Some(object.metadata.resource_version);
                }
                Event::Error(status) => return Err(refusal(status.code, status.message)),
            }
        }
        if !inputs.is_empty() {
            self.send(Update::Inputs(inputs)).await;
        }
        if let Some(version) = version.filter(|version| !version.is_empty()) {
            self.version = Some(version);
        }
        Ok(())
    }

    fn call(&self, parameters: &[(&str, &str)]) -> Call {
        let root = if self.served.api_version().contains('/') { "apis" } else { "api" };
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        if self.kind == Kind::Pod && !self.has_finished {
            query.append_pair("fieldSelector", UNFINISHED);
        }
        Call::get(format!(
            "/{root}/{}/{}?{}",
            self.served.api_version(),
            self.kind.plural(),
            query.finish()
        ))
        .preferring_protobuf(decode::schema(self.served).is_some())
    }

    fn report(&self, Undecodable { metadata, cause, .. }: &Undecodable) {
        self.metrics.undecodable.get_or_create(&[("resource", resource(self.kind))]).inc();
        let (kind, namespace, name) = (self.kind.name(), &metadata.namespace, &metadata.name);
        if logging::should_log_about(&format!("undecodable {kind} {namespace}"), name) {
            tracing::warn!(kind, namespace, name, cause, "an object cannot be decoded");
        }
    }

    async fn send(&self, update: Update) {
        // The scheduling loop only goes away with the process.
        let _ = self.updates.send(update).await;
    }
}

fn refusal(code: u16, message: String) -> ApiError {
    let status = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    ApiError::Refused { status, message, retry_after: None }
}

/// Whether the watch cannot resume from its resource version, so that a new list is needed.
fn has_expired(error: &ApiError) -> bool {
    match error {
        // A version can also be too new: after etcd was restored from a backup.
        ApiError::Refused { status, message, .. } => {
            *status == StatusCode::GONE || message.contains("Too large resource version")
        }
        ApiError::Unreadable(_) => true,
        ApiError::Unanswered(_) | ApiError::Malformed(_) => false,
    }
}
