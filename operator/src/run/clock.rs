//! The engine's time: the wall clock as it stood at the start, moved on by the monotonic clock.

use std::{
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};

use berth_scheduler::Time;

static START: LazyLock<(Instant, Time)> = LazyLock::new(|| {
    (Instant::now(), Time::from_unix(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
});

pub(crate) fn now() -> Time {
    START.1 + stopwatch()
}

pub(super) fn stopwatch() -> Duration {
    LazyLock::force(&START).0.elapsed()
}

pub(crate) fn instant_of(time: Time) -> Instant {
    START.0 + time.since(START.1)
}
