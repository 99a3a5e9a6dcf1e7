//! Bounds the work of one turn.
//!
//! All profiles share one thread, so a search without a bound would stop every pod. Work is counted
//! in steps and not in time, so that the same inputs always give the same decisions. A step stands
//! for about 10 ns.

use std::cell::Cell;

/// The steps that the turn under way may still take. Between turns it has no limit.
pub(crate) struct WorkBudget {
    limit: Cell<u64>,
    spent: Cell<u64>,
    has_progress: Cell<bool>,
}

/// A turn needed more steps than it may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the search was given up after {0} steps, so that other pods can be scheduled")]
pub(crate) struct OutOfBudget(pub(crate) u64);

impl Default for WorkBudget {
    fn default() -> Self {
        Self { limit: Cell::new(u64::MAX), spent: Cell::new(0), has_progress: Cell::new(false) }
    }
}

impl WorkBudget {
    pub(crate) fn begin(&self, limit: u64) {
        self.limit.set(limit);
        self.spent.set(0);
        self.has_progress.set(false);
    }

    /// Lifts the limit, and returns the steps that were taken.
    pub(crate) fn end(&self) -> u64 {
        self.limit.set(u64::MAX);
        self.spent()
    }

    /// Call it before the work is done. Once it has failed, it does so until the turn ends.
    #[inline]
    pub(crate) fn charge(&self, steps: usize) -> Result<(), OutOfBudget> {
        self.spent.set(self.spent().saturating_add(steps as u64));
        self.check()
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), OutOfBudget> {
        let limit = self.limit.get();
        if self.spent() <= limit { Ok(()) } else { Err(OutOfBudget(limit)) }
    }

    pub(crate) fn spent(&self) -> u64 {
        self.spent.get()
    }

    /// Some of the turn's work has been saved, so another turn would get further.
    pub(crate) fn note_progress(&self) {
        self.has_progress.set(true);
    }
}
