//! Structured logs on standard error, which stay short while a fault lasts.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

/// The least time between two log lines on the same topic.
const REPEAT_INTERVAL: Duration = Duration::from_secs(300);
/// How many subjects of one topic are logged in that time.
const MOST_SUBJECTS: usize = 10;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Format {
    Json,
    Text,
}

pub(super) fn init(format: Option<Format>, filter: Targets) {
    let on_terminal = io::stderr().is_terminal();
    // kube logs every failed attempt, which would flood the log during an outage. We log those
    // failures ourselves, without repeats.
    let filter = filter.with_target("kube_client", None).with_target("kube_runtime", None);
    let subscriber = tracing_subscriber::registry().with(filter);
    let layer = fmt::layer().with_writer(io::stderr).with_ansi(on_terminal);
    // A custom binary may have installed a subscriber of its own, which then stays.
    let _ = match format.unwrap_or(if on_terminal { Format::Text } else { Format::Json }) {
        Format::Json => subscriber.with(layer.json().flatten_event(true)).try_init(),
        Format::Text => subscriber.with(layer).try_init(),
    };
}

/// Whether `topic` has not been logged recently. A true answer starts a new interval, so the caller
/// must then log it.
pub(super) fn should_log(topic: &str) -> bool {
    should_log_about(topic, "")
}

/// As [`should_log`], for each of the first [`MOST_SUBJECTS`] subjects of `topic`.
pub(super) fn should_log_about(topic: &str, subject: &str) -> bool {
    type Subjects = BTreeMap<String, Instant>;
    static LOGGED: Mutex<BTreeMap<String, Subjects>> = Mutex::new(BTreeMap::new());
    let mut logged = LOGGED.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    logged.retain(|_, subjects| {
        subjects.retain(|_, at| now < *at + REPEAT_INTERVAL);
        !subjects.is_empty()
    });
    let subjects = logged.entry(topic.to_owned()).or_default();
    subjects.len() < MOST_SUBJECTS
        && !subjects.contains_key(subject)
        && subjects.insert(subject.to_owned(), now).is_none()
}

#[test]
fn each_subject_is_logged_once_and_a_topic_with_many_hides_no_other() {
    assert_eq!(["a", "a", "b"].map(|it| should_log_about("few", it)), [true, false, true]);
    let logged = (0..100).filter(|at| should_log_about("many", &at.to_string()));
    assert_eq!(logged.count(), MOST_SUBJECTS);
    assert!(should_log_about("few", "c"));
}
