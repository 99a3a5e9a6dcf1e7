//! Bounds the search on one node by a count of steps, since the engine has no clock.

use std::time::Duration;

use crate::{PluginError, View, object::devices::PoolId};

/// How much of `filterTimeout` allows one step. All profiles wait for a search, so it gets a
/// thousandth of the time that kube-scheduler would give it.
const TIMEOUT_PER_STEP: Duration = Duration::from_micros(10);
const MIN_STEPS: usize = 10_000;
const MAX_STEPS: usize = 1_500_000;
/// What Reserve may spend on selectors whose results have been forgotten since the filter ran.
const RESERVE_STEPS: usize = 1_000_000;

/// The steps of the search on one node.
///
/// Running a selector is charged to the turn at once, and does not count against the search's own
/// limit. The result of a search thus does not depend on what was cached when it began.
#[derive(Clone, Copy)]
pub(super) struct SearchSteps {
    limit: usize,
    spent: usize,
    counts_selectors: bool,
}

/// Why the work on a node ended without an answer.
pub(super) enum SearchError {
    /// The node has had all its steps.
    TimedOut,
    /// A request is for all devices, and those of this pool are not known. If it is not invalid, it
    /// is incomplete.
    UnknownPool { pool: PoolId, is_invalid: bool },
    /// The attempt fails, with this message.
    Failed(String),
    /// The turn has had all its steps.
    Interrupted(PluginError),
}

impl SearchSteps {
    /// A timeout of zero means none, and gives the most steps allowed.
    pub(super) fn new(timeout: Duration) -> Self {
        let limit = usize::try_from(timeout.as_nanos() / TIMEOUT_PER_STEP.as_nanos()).ok();
        let limit = limit.filter(|_| !timeout.is_zero()).unwrap_or(usize::MAX);
        Self { limit: limit.clamp(MIN_STEPS, MAX_STEPS), spent: 0, counts_selectors: false }
    }

    pub(super) fn most() -> Self {
        Self::new(Duration::ZERO)
    }

    /// Reserve may run after the turn's budget has ended, so its limit covers selectors too.
    pub(super) fn for_reserve(self) -> Self {
        Self { limit: self.limit + RESERVE_STEPS, counts_selectors: true, ..self }
    }

    /// Whether a search that ended thus might get further if it were run again.
    pub(super) fn is_interrupted_by<T>(&self, outcome: &Result<T, SearchError>) -> bool {
        match outcome {
            Err(SearchError::Interrupted(_)) => true,
            Err(SearchError::TimedOut) => self.counts_selectors,
            Err(SearchError::UnknownPool { .. } | SearchError::Failed(_)) | Ok(_) => false,
        }
    }

    pub(super) fn spent(&self) -> usize {
        self.spent.min(self.limit)
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), SearchError> {
        self.spent = self.spent.saturating_add(steps);
        if self.spent <= self.limit { Ok(()) } else { Err(SearchError::TimedOut) }
    }

    /// Counts an evaluation whose result has been saved.
    pub(super) fn spend_on_selector(
        &mut self,
        steps: usize,
        view: View<'_>,
    ) -> Result<(), SearchError> {
        view.charge_saved(steps).map_err(SearchError::Interrupted)?;
        self.spend(if self.counts_selectors { steps } else { 0 })
    }
}
