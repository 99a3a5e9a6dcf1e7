//! Bounds the work of one turn.
//!
//! All profiles share one thread, so a search without a bound would stop every pod. Work is counted
//! in steps and not in time, so that the same inputs always give the same decisions.

use std::cell::Cell;

/// The steps that a turn may still take. Putting one node through a profile's filters is one step.
pub(crate) struct WorkBudget {
    limit: u64,
    spent: Cell<u64>,
}

/// A turn needed more steps than it may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the search was given up after {0} steps, so that other pods can be scheduled")]
pub(crate) struct OutOfBudget(u64);

impl WorkBudget {
    /// Filters work on 64 nodes at once, so a dry run on one node costs about as much as those.
    pub(crate) const DRY_RUN: usize = 64;

    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, spent: Cell::new(0) }
    }

    /// Call it before the work is done. Once it has failed, it always does.
    pub(crate) fn charge(&self, steps: usize) -> Result<(), OutOfBudget> {
        self.spent.set(self.spent.get().saturating_add(steps as u64));
        self.check()
    }

    pub(crate) fn check(&self) -> Result<(), OutOfBudget> {
        if self.spent() <= self.limit { Ok(()) } else { Err(OutOfBudget(self.limit)) }
    }

    pub(crate) fn spent(&self) -> u64 {
        self.spent.get()
    }
}
