//! Bounds the search for devices by a count of steps, since the engine has no clock.

use std::time::Duration;

/// What one step counts as, against `filterTimeout`.
const STEP: Duration = Duration::from_micros(10);
const MAX_SHARED_STEPS: u64 = 10_000_000;
const STEPS_PER_NODE: u64 = 1024;

/// The steps that an attempt has left. Each node has a few of its own, so that hard nodes cannot
/// use up the steps that an easy one needs. The rest are shared by all nodes, so that many hard
/// ones cannot stall the engine.
#[derive(Clone, Copy)]
pub(super) struct SearchSteps {
    own: u64,
    shared: u64,
}

/// Why the work on a node ended without an answer.
pub(super) enum SearchError {
    OutOfSteps,
    /// The attempt fails, with this message.
    Failed(String),
}

impl SearchSteps {
    /// A timeout of zero means none, and gives the most steps allowed.
    pub(super) fn new(timeout: Duration) -> Self {
        let limit = u64::try_from(timeout.as_nanos() / STEP.as_nanos()).ok();
        let limit = limit.filter(|_| !timeout.is_zero()).unwrap_or(u64::MAX);
        Self { own: 0, shared: limit.min(MAX_SHARED_STEPS) }
    }

    pub(super) fn begin_node(&mut self) {
        self.own = STEPS_PER_NODE;
    }

    pub(super) fn spend(&mut self, steps: u64) -> Result<(), SearchError> {
        let from_shared = steps.saturating_sub(self.own);
        self.shared = self.shared.checked_sub(from_shared).ok_or(SearchError::OutOfSteps)?;
        self.own -= steps - from_shared;
        Ok(())
    }
}
