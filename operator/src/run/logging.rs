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
    static LOGGED: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());
    let mut logged = LOGGED.lock().unwrap_or_else(PoisonError::into_inner);
    logged.retain(|_, at| at.elapsed() < REPEAT_INTERVAL);
    !logged.contains_key(topic) && logged.insert(topic.to_owned(), Instant::now()).is_none()
}
