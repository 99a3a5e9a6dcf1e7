//! Batches the handling of the API server's answers during a burst of writes.
//!
//! Waking up, reading a socket and writing to it cost more than all other work for a pod. So while
//! many writes are in flight, the thread sleeps briefly before it waits for the network, and then
//! handles many answers at once. The delay is a fraction of a write's latency, so the API server
//! never runs out of requests. A single pod is never delayed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

const DELAYS_PER_WRITE: u32 = 3;
const LONGEST_DELAY: Duration = Duration::from_millis(25);

/// The current delay, in microseconds.
#[derive(Clone, Default)]
pub(super) struct Pacing(Arc<AtomicU64>);

impl Pacing {
    /// Sets the delay from the latency of writes during a burst. `None` means that there is no
    /// burst, and turns the delay off.
    pub(super) fn set(&self, latency: Option<Duration>) {
        let delay = (latency.unwrap_or_default() / DELAYS_PER_WRITE).min(LONGEST_DELAY);
        self.0.store(delay.subsec_micros().into(), Ordering::Relaxed);
    }

    /// For the runtime to call when it has run out of work.
    pub(super) fn hook(&self) -> impl Fn() + Send + Sync + use<> {
        let delay = self.0.clone();
        move || match delay.load(Ordering::Relaxed) {
            0 => {}
            micros => std::thread::sleep(Duration::from_micros(micros)),
        }
    }
}
