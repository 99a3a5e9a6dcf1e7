//! Settles races with other schedulers, by reviewing their bindings before those take effect.
//!
//! A binding must not wait for a turn, which can take tens of milliseconds. So reviews do not read
//! the cluster. They read a ledger, which has a copy of what each node holds behind a lock of its own.
//!
//! ```text
//!   any thread                                 the engine's thread
//! Guard::review ── admits ──► Ledger ── admissions, before each turn ──► cluster
//!                               ▲ ▲──── each plan, before its commit ─── planners
//!                               └────── changed nodes, after each call ─ cluster
//! ```
//!
//! Room is handed out only under that lock: to another scheduler's pod when it is admitted, and to
//! the engine's when its plan is booked. Whichever comes second sees the first. A binding that loses
//! is refused, and a plan that loses is dropped and made again.

mod ledger;
mod refusal;
mod room;
mod sync;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::ledger::Ledger;
pub use self::refusal::Refusal;
pub(crate) use self::sync::{LedgerSync, PodNews};
use crate::{ObjectKey, Pod, Time};

/// What the guard leaves unjudged.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GuardOptions {
    /// The schedulers whose pods are never refused, by `spec.schedulerName`.
    pub exempt_schedulers: Vec<String>,
    /// The resources for which no pod is refused, beside those that some profile ignores.
    pub ignored_resources: Vec<String>,
}

/// What becomes of a binding.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Review {
    /// The node has room for the pod.
    Admitted,
    /// The binding passes, because the pod's scheduler is exempt.
    Exempt,
    /// The binding passes, because the guard cannot tell or the API server will refuse it anyway.
    Unjudged,
    /// The node has no room for the pod.
    Refused(Refusal),
}

/// Reviews other schedulers' bindings for an [`Engine`](crate::Engine), from any thread. No method
/// waits for a turn of the engine. Clones share one ledger.
#[derive(Clone)]
pub struct Guard(Arc<Mutex<Ledger>>);

impl Guard {
    /// Has bindings judged until this time, and passed from then on.
    ///
    /// Renew it for as long as the engine leads and is in step with the cluster. If the engine's
    /// thread then hangs, nothing is refused on a view that has gone stale.
    pub fn judge_until(&self, time: Time) {
        self.ledger().judges_until = time;
    }

    /// The pod of this name, if the engine's inputs show one that is not bound.
    pub fn unbound_pod(&self, key: &ObjectKey) -> Option<Arc<Pod>> {
        self.ledger().unbound.get(key).cloned()
    }

    /// Reviews a binding. The pod need not be among the engine's inputs yet.
    ///
    /// Unless it is refused, the pod counts on the node at once. It does so until the inputs show it
    /// bound, deleted or failed to bind, another binding of it passes, or the API server must have
    /// given this one up.
    pub fn review(&self, now: Time, pod: &Pod, node: &str) -> Review {
        let node = node.into();
        let mut ledger = self.ledger();
        let review = ledger.judge(now, pod, &node);
        match review {
            Review::Refused(_) => ledger.note_refusal(pod, node),
            _ => ledger.admit(now, pod, node),
        }
        review
    }

    /// What [`Self::review`] would answer. It changes nothing.
    pub fn dry_run(&self, now: Time, pod: &Pod, node: &str) -> Review {
        self.ledger().judge(now, pod, &node.into())
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
