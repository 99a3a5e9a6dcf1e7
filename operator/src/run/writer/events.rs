//! Events: a bounded queue in which the repeats of a warning become a series.

use std::{
    borrow::Cow,
    collections::HashMap,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use berth_scheduler::{Note, Pod};
use http::{Method, StatusCode};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde_json::json;

use super::{
    bodies::{Annotations, recording},
    fair_queue::FairQueue,
};
use crate::run::{
    api::{Call, JSON, MERGE_PATCH},
    fenced_client::FencedClient,
};

/// How many Events may be queued, and how many warnings are remembered.
const CAPACITY: usize = 20_000;
/// How often a series is brought up to date.
const SERIES_INTERVAL: Duration = Duration::from_secs(60);
/// A warning that comes again after this long is a new Event.
const SERIES_IDLE: Duration = Duration::from_secs(6 * 60);
const RETRY_FOR: Duration = Duration::from_secs(60);
/// The API server's limits, in bytes.
const NOTE_LIMIT: usize = 1024;
const CONTROLLER_LIMIT: usize = 63;
const INSTANCE_LIMIT: usize = 128;
const NAME_LIMIT: usize = 253;

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::run) struct ObjectReference {
    pub(in crate::run) api_version: &'static str,
    pub(in crate::run) kind: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(in crate::run) namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(in crate::run) name: String,
    pub(in crate::run) uid: String,
}

impl ObjectReference {
    pub(super) fn pod(pod: &Pod) -> Self {
        let (namespace, name, uid) = (pod.namespace().into(), pod.name().into(), pod.uid().into());
        Self { api_version: "v1", kind: "Pod", namespace, name, uid }
    }
}

/// The contents of an Event. Equal warnings are merged into a series.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(in crate::run) struct EventRecord {
    pub(in crate::run) regarding: ObjectReference,
    pub(in crate::run) related: Option<Box<ObjectReference>>,
    pub(in crate::run) controller: String,
    pub(in crate::run) warning: bool,
    pub(in crate::run) reason: Cow<'static, str>,
    pub(in crate::run) action: &'static str,
    pub(in crate::run) note: String,
    /// The record of a decision, for the Event's annotation.
    pub(in crate::run) decision: Option<Arc<str>>,
    /// As [`Note::is_standing`].
    pub(in crate::run) is_standing: bool,
}

impl EventRecord {
    /// The same for the same words about the same object, in every process.
    fn fingerprint(&self) -> u64 {
        let Self { regarding, reason, note, .. } = self;
        let hash = digest(&SHA256, format!("{}/{reason}/{note}", regarding.uid).as_bytes());
        u64::from_be_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default())
    }
}

impl From<Note> for EventRecord {
    fn from(note: Note) -> Self {
        Self {
            regarding: ObjectReference::pod(&note.regarding),
            related: None,
            controller: note.profile.to_string(),
            warning: note.warning,
            reason: note.reason.into(),
            action: note.action,
            note: note.message.to_string(),
            decision: note.decision,
            is_standing: note.is_standing,
        }
    }
}

pub(super) struct Events {
    host: String,
    queue: FairQueue<Queued>,
    series: HashMap<Rc<EventRecord>, Series>,
    next_sweep: Option<Instant>,
    /// The timestamp in the latest Event's name. Each Event gets a later one, so that no two names
    /// collide.
    latest: Timestamp,
}

struct Queued {
    record: Rc<EventRecord>,
    first: Timestamp,
    /// The count and the time of the last repeat, if this updates an existing Event.
    repeats: Option<(u32, Timestamp)>,
}

struct Series {
    first: Timestamp,
    last: (Instant, Timestamp),
    count: u32,
    reported: (Instant, u32),
}

impl Events {
    pub(super) fn new(host: &str) -> Self {
        Self {
            host: host.into(),
            queue: FairQueue::default(),
            series: HashMap::new(),
            next_sweep: None,
            latest: Timestamp::MIN,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.queue.len() > CAPACITY / 2
    }

    /// Returns false if an Event was dropped for lack of room: this one, or the newest of the
    /// namespace that has the most.
    pub(super) fn push(&mut self, mut record: EventRecord, now: Instant, wall: Timestamp) -> bool {
        if record.note.len() > NOTE_LIMIT {
            record.note = format!("{} ...", prefix(&record.note, NOTE_LIMIT - 4));
        }
        if record.warning
            && let Some(series) = self.series.get_mut(&record)
        {
            series.count = series.count.saturating_add(1);
            series.last = (now, wall);
            return true;
        }
        let has_room = self.queue.len() < CAPACITY;
        if !has_room && self.queue.displace_for(&record.regarding.namespace).is_none() {
            return false;
        }
        self.latest = wall.max(self.latest + Duration::from_nanos(1));
        let (record, first) = (Rc::new(record), self.latest);
        if record.warning && self.series.len() < CAPACITY {
            self.series.insert(
                record.clone(),
                Series { first, last: (now, wall), count: 1, reported: (now, 1) },
            );
        }
        let queued = Queued { record: record.clone(), first, repeats: None };
        self.queue.push(&record.regarding.namespace, queued, now);
        has_room
    }

    /// Queues the counts that are due, and forgets the warnings that have stopped.
    pub(super) fn sweep(&mut self, now: Instant) {
        if self.next_sweep.is_some_and(|next| now < next) {
            return;
        }
        self.next_sweep = Some(now + Duration::from_secs(5));
        self.series.retain(|record, series| {
            let (reported_at, reported) = series.reported;
            let is_due = reported == 1 || now >= reported_at + SERIES_INTERVAL;
            if series.count > reported && is_due && self.queue.len() < CAPACITY / 2 {
                series.reported = (now, series.count);
                let repeats = Some((series.count, series.last.1));
                let queued = Queued { record: record.clone(), first: series.first, repeats };
                self.queue.push(&record.regarding.namespace, queued, now);
            }
            now < series.last.0 + SERIES_IDLE
        });
    }

    /// As [`FairQueue::pop_if`].
    pub(super) fn pop_if(
        &mut self,
        may_start: impl Fn(&str, Instant) -> bool,
    ) -> Option<(Rc<str>, Write)> {
        let (namespace, queued) = self.queue.pop_if(may_start)?;
        Some((namespace, queued.into_write(&self.host)))
    }
}

pub(super) struct Write {
    first: Call,
    /// What is sent instead if `first` is refused with this status: the Event whose series was to be
    /// patched has expired, or the standing one that was to be created exists.
    otherwise: Option<(StatusCode, Call)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    metadata: Metadata<'a>,
    event_time: MicroTime,
    r#type: &'a str,
    reason: &'a str,
    action: &'a str,
    note: &'a str,
    regarding: &'a ObjectReference,
    #[serde(skip_serializing_if = "Option::is_none")]
    related: Option<&'a ObjectReference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    series: Option<&'a serde_json::Value>,
    reporting_controller: &'a str,
    reporting_instance: &'a str,
}

#[derive(Serialize)]
struct Metadata<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    annotations: Option<Annotations<'a>>,
}

impl Queued {
    fn into_write(self, host: &str) -> Write {
        let EventRecord { regarding, related, controller, warning, reason, action, note, .. } =
            &*self.record;
        let namespace =
            if regarding.namespace.is_empty() { "default" } else { &regarding.namespace };
        let collection = format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events");
        // The name is chosen here and not generated by the server, so that a retry cannot create
        // the Event twice.
        let stem = prefix(&regarding.name, NAME_LIMIT - 17).trim_end_matches(['-', '.']);
        let name = match self.record.is_standing {
            true => format!("{stem}.{:x}", self.record.fingerprint()),
            false => format!("{stem}.{:x}", self.first.as_nanosecond()),
        };
        let series = self
            .repeats
            .map(|(count, last)| json!({"count": count, "lastObservedTime": MicroTime(last)}));
        let controller = if controller.len() <= CONTROLLER_LIMIT { controller } else { "berth" };
        let instance = format!("{controller}-{host}");
        let event = Event {
            metadata: Metadata {
                name: &name,
                annotations: self.record.decision.as_deref().map(recording),
            },
            event_time: MicroTime(self.first),
            r#type: if *warning { "Warning" } else { "Normal" },
            reason,
            action,
            note,
            regarding,
            related: related.as_deref(),
            series: series.as_ref(),
            reporting_controller: controller,
            reporting_instance: prefix(&instance, INSTANCE_LIMIT),
        };
        let update = |series: &serde_json::Value| {
            Call::new(Method::PATCH, format!("{collection}/{name}"))
                .with(MERGE_PATCH, &json!({"series": series}))
        };
        // How often a standing Event was renewed is not known, and 2 is the least that a series takes.
        let renewal = (self.record.is_standing)
            .then(|| update(&json!({"count": 2, "lastObservedTime": MicroTime(self.first)})));
        let update = series.as_ref().map(update);
        let create = Call::new(Method::POST, collection).with(JSON, &event);
        match update {
            Some(first) => Write { first, otherwise: Some((StatusCode::NOT_FOUND, create)) },
            None => {
                Write { first: create, otherwise: renewal.map(|it| (StatusCode::CONFLICT, it)) }
            }
        }
    }
}

pub(super) async fn write(client: &FencedClient, Write { first, otherwise }: Write) {
    let mut answer = client.send_with_retries(&first, RETRY_FOR).await;
    if let (Err(error), Some((status, second))) = (&answer, &otherwise)
        && error.is(*status)
    {
        answer = client.send_with_retries(second, RETRY_FOR).await;
    }
    // A conflict means that an attempt whose answer was lost had succeeded.
    if let Some(error) = answer.err().filter(|error| !error.is(StatusCode::CONFLICT)) {
        error.log("write an Event");
        client.count_dropped("event");
    }
}

fn prefix(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(note: &str) -> EventRecord {
        EventRecord {
            regarding: ObjectReference {
                api_version: "v1",
                kind: "Pod",
                namespace: "ns".into(),
                name: "p".into(),
                uid: "1".into(),
            },
            related: None,
            controller: "binpack".into(),
            warning: true,
            reason: "FailedScheduling".into(),
            action: "Scheduling",
            note: note.into(),
            decision: None,
            is_standing: false,
        }
    }

    fn drain(events: &mut Events) -> impl Iterator<Item = Queued> {
        std::iter::from_fn(|| Some(events.queue.pop_if(|_, _| true)?.1))
    }

    /// What is written for warnings that come at these seconds: each note, and its count if it is a
    /// repeat.
    fn written(history: &[(u64, &str)]) -> Vec<(String, Option<u32>)> {
        let (mut events, start) = (Events::new("host"), Instant::now());
        for second in 0..1000 {
            let now = start + Duration::from_secs(second);
            for (_, note) in history.iter().filter(|(at, _)| *at == second) {
                assert!(events.push(warning(note), now, Timestamp::UNIX_EPOCH));
            }
            events.sweep(now);
        }
        assert!(events.series.is_empty());
        drain(&mut events)
            .map(|it| (it.record.note.clone(), it.repeats.map(|(count, _)| count)))
            .collect()
    }

    #[test]
    fn repeats_become_a_series_that_ends_on_the_right_count() {
        let every_second: Vec<_> = (0..50).map(|second| (second, "full")).collect();
        assert_eq!(
            written(&every_second),
            [("full".into(), None), ("full".into(), Some(6)), ("full".into(), Some(50))]
        );
    }

    #[test]
    fn a_new_message_or_a_late_repeat_is_a_new_event() {
        let expected = ["cpu", "memory", "cpu"].map(|note| (note.to_owned(), None));
        assert_eq!(written(&[(0, "cpu"), (1, "memory"), (400, "cpu")]), expected);
    }

    #[test]
    fn a_long_note_is_cut_between_characters() {
        let [(note, _)] = &written(&[(0, &format!("x{}", "é".repeat(600)))])[..] else {
            panic!("not one Event")
        };
        assert_eq!(*note, format!("x{} ...", "é".repeat(509)));
    }

    #[test]
    fn the_queue_is_bounded_and_no_two_events_share_a_name() {
        let (mut events, now) = (Events::new("host"), Instant::now());
        let taken = (0..CAPACITY + 5)
            .filter(|n| events.push(warning(&n.to_string()), now, Timestamp::UNIX_EPOCH))
            .count();
        assert_eq!(taken, CAPACITY);
        assert!(drain(&mut events).is_sorted_by(|a, b| a.first < b.first));
    }

    #[test]
    fn a_namespace_that_has_filled_the_queue_makes_way_for_another() {
        let (mut events, now) = (Events::new("host"), Instant::now());
        for n in 0..CAPACITY {
            events.push(warning(&n.to_string()), now, Timestamp::UNIX_EPOCH);
        }
        let mut other = warning("other");
        other.regarding.namespace = "other".into();
        events.push(other, now, Timestamp::UNIX_EPOCH);
        assert_eq!(events.len(), CAPACITY);
        assert_eq!(drain(&mut events).position(|it| it.record.note == "other"), Some(1));
    }
}
