//! Lets answers gather during a burst.
//!
//! Waking up, reading a socket and writing to it cost more than all else that is done for a pod. So while
//! many writes are in flight the thread naps before it waits for the network, and then deals with many
//! answers at once. A nap is a fraction of the time that a write takes, so the API server keeps enough to
//! do however fast it is. A lone pod is never delayed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

const DELAYS_PER_WRITE: u32 = 3;
const LONGEST_DELAY: Duration = Duration::from_millis(25);

/// Holds the length of a nap in microseconds.
#[derive(Clone, Default)]
pub(super) struct Pacing(Arc<AtomicU64>);

impl Pacing {
    /// Takes how long writes take, if there is a burst of them.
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
