//! Bounds the work of one turn.
//!
//! All profiles share one thread, so a search without a bound would stop every pod. Work is counted
//! in steps and not in time, so that the same inputs always give the same decisions.
//!
//! Once the steps have run out, any loop may stop short. What it then leaves is wrong, so the budget
//! must be checked before a result is used or cached.

use std::{cell::Cell, time::Duration};

/// The time that so many steps stand for. Work is charged at no less than it takes.
pub(crate) fn duration_of(steps: u64) -> Duration {
    Duration::from_nanos(steps.saturating_mul(10))
}

/// How many steps a turn may take, in a cluster of up to 5,000 nodes.
pub(crate) const STEPS_PER_TURN: u64 = 3_000_000;

/// What cannot be split grows with the cluster, so the turns in a larger one are longer.
pub(crate) fn scaled(steps: u64, nodes: usize) -> u64 {
    steps.max(steps.saturating_mul(nodes as u64) / 5_000)
}

/// What a turn may take to place so many pods on nodes that were found for them before. It is far
/// above what ordinary pods need, since a gang that needs more cannot start.
pub(crate) fn steps_to_confirm(pods: usize) -> u64 {
    STEPS_PER_TURN + 20_000 * pods as u64
}

/// The steps that the turn under way may still take. Between turns it has no limit.
pub(crate) struct WorkBudget {
    limit: Cell<u64>,
    spent: Cell<u64>,
    /// By how much [`Self::with_extra`] has raised the limit.
    extra: Cell<u64>,
    has_progress: Cell<bool>,
}

/// A turn needed more steps than it may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the search was given up because it needs too much work, so that other pods can be scheduled"
)]
pub(crate) struct OutOfBudget;

impl Default for WorkBudget {
    fn default() -> Self {
        Self {
            limit: Cell::new(u64::MAX),
            spent: Cell::new(0),
            extra: Cell::new(0),
            has_progress: Cell::new(false),
        }
    }
}

impl WorkBudget {
    pub(crate) fn begin(&self, limit: u64) {
        self.spent.set(0);
        self.allow(limit);
    }

    /// Begins another part of the turn, which may take so many steps and has made no progress yet.
    pub(crate) fn allow(&self, steps: u64) {
        self.limit.set(self.spent().saturating_add(steps));
        self.extra.set(0);
        self.has_progress.set(false);
    }

    /// Gives so many steps to work that is no part of the turn, even if it is done during one.
    pub(crate) fn apart<T>(&self, steps: u64, work: impl FnOnce() -> T) -> T {
        let (limit, spent) = (self.limit.replace(steps), self.spent.replace(0));
        let result = work();
        self.limit.set(limit);
        self.spent.set(spent);
        result
    }

    /// Lengthens the turn by the steps that `work` takes, up to `most` for all such work together.
    ///
    /// It is for work that cannot be split, and that grows with objects which no tenant creates.
    pub(crate) fn with_extra<T>(&self, most: u64, work: impl FnOnce() -> T) -> T {
        let (limit, before) = (self.limit.get(), self.spent());
        let left = most.saturating_sub(self.extra.get());
        self.limit.set(limit.saturating_add(left));
        let result = work();
        let taken = left.min(self.spent() - before);
        self.limit.set(limit.saturating_add(taken));
        self.extra.update(|extra| extra + taken);
        result
    }

    pub(crate) fn lift(&self) {
        self.limit.set(u64::MAX);
    }

    /// Call it before the work is done. Once it has failed, it does so until the limit is set anew.
    #[inline]
    pub(crate) fn charge(&self, steps: usize) -> Result<(), OutOfBudget> {
        // Work that is refused is not done, so nobody must be made to rest for it.
        let most = self.spent().max(self.limit.get().saturating_add(1));
        self.spent.set(self.spent().saturating_add(steps as u64).min(most));
        self.check()
    }

    /// As [`Self::charge`], for work that is done in any case.
    #[inline]
    pub(crate) fn record(&self, steps: usize) {
        self.spent.set(self.spent().saturating_add(steps as u64));
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), OutOfBudget> {
        if self.spent() <= self.limit.get() { Ok(()) } else { Err(OutOfBudget) }
    }

    pub(crate) fn spent(&self) -> u64 {
        self.spent.get()
    }

    pub(crate) fn is_half_spent(&self) -> bool {
        self.spent() > self.limit.get() / 2
    }

    /// Some of the turn's work has been saved, so another turn would get further.
    pub(crate) fn note_progress(&self) {
        self.has_progress.set(true);
    }

    pub(crate) fn has_progress(&self) -> bool {
        self.has_progress.get()
    }
}
