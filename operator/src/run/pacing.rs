//! Lets answers gather during a burst.
//!
//! Waking up, reading a socket and writing to it cost more than all else that is done for a pod. So while
//! many writes are in flight the thread naps before it waits for the network, and then deals with many
//! answers at once. The API server has enough to do meanwhile, and a lone pod is never delayed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

const NAP: Duration = Duration::from_millis(5);

#[derive(Clone, Default)]
pub(super) struct Pacing(Arc<AtomicBool>);

impl Pacing {
    pub(super) fn set_busy(&self, busy: bool) {
        self.0.store(busy, Ordering::Relaxed);
    }

    /// For the runtime to call when it has run out of work.
    pub(super) fn hook(&self) -> impl Fn() + Send + Sync + use<> {
        let busy = self.0.clone();
        move || {
            if busy.load(Ordering::Relaxed) {
                std::thread::sleep(NAP);
            }
        }
    }
}
