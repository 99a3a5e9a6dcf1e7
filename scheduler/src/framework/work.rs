//! How a plugin accounts for its work.

use super::PluginError;
use crate::{View, budget::OutOfBudget};

impl View<'_> {
    /// Counts work that is about to be done against the turn's budget. A step is about 10 ns.
    ///
    /// Call it wherever the work grows with what a pod or another tenant's object holds.
    ///
    /// # Errors
    /// Once the turn has run out of steps. Return the error, and keep nothing that is half done.
    #[inline]
    pub fn charge(self, steps: usize) -> Result<(), PluginError> {
        self.cluster.budget.charge(steps).map_err(PluginError::out_of_budget)
    }

    /// Says that some work has been saved where the next cycle will find it. A turn that then runs
    /// out of steps is not given up: the cycle is run again, after other pods have had their turns.
    pub fn note_progress(self) {
        self.cluster.budget.note_progress();
    }

    /// Counts work whose steps were known only once it was done, and whose result has been saved.
    /// A turn overruns its budget by one such piece at most, so each must have a limit of its own.
    pub(crate) fn charge_saved(self, steps: usize) -> Result<(), PluginError> {
        if steps > 0 {
            self.note_progress();
        }
        self.cluster.budget.record(steps);
        self.charge(0)
    }
}

impl PluginError {
    #[cold]
    pub(crate) fn out_of_budget(error: OutOfBudget) -> Self {
        Self::new(error.to_string())
    }
}
