//! What the engine asks of a planner.

use std::sync::Arc;

use berth_crds::ConsolidationStatus;

use super::{Context, Plan, Turn};
use crate::{
    Input, Kind, NodeId, ObjectKey, Outcome, Pod, Symbol, Time, framework::Candidate, state::State,
};

/// Decides for one pod or for several, on the one scheduling cycle. Only [`Self::plan`] is required.
/// The other methods are for a planner that follows objects or keeps time.
#[expect(unused_variables, reason = "the names document the methods")]
pub(crate) trait Planner {
    /// Takes a turn, or with `None` leaves it to the next planner.
    fn plan(&mut self, turn: &mut Turn, context: &mut Context<'_>) -> Option<Plan>;

    /// Has the last word on the plan of a turn, whichever planner made it.
    fn amend(&mut self, plan: &mut Plan, turn: &Turn, context: &mut Context<'_>) {}

    /// What a turn of the pod would come to, if this planner has a part in that.
    fn explain(&self, pod: &Pod, context: &mut Context<'_>) -> Option<UnitForecast> {
        None
    }

    /// Sees an input just before it takes effect.
    fn observe(&mut self, input: &Input, state: &mut State) {}

    /// A profile has been started, edited or stopped, and its suspended attempts called off.
    fn profile_changed(&mut self, name: &Symbol, state: &State) {}

    /// A write to an object's status, or a pod's eviction, has been answered.
    fn status_written(&mut self, kind: Kind, object: &ObjectKey, outcome: &Outcome, now: Time) {}

    /// Does what is due before the next turn, such as waking pods and writing statuses.
    fn run_timers(&mut self, state: &mut State) {}

    fn next_timer(&self) -> Option<Time> {
        None
    }

    /// When it will have woken the last pod that it now means to.
    fn last_deadline(&self) -> Option<Time> {
        None
    }

    /// Which nodes a profile could empty, if this planner looks after that.
    fn consolidation(&self, scheduler_name: &Symbol) -> Option<ConsolidationStatus> {
        None
    }

    /// Forgets what has not been confirmed, because another process may now be deciding.
    fn stand_by(&mut self, state: &State) {}
}

/// How a pod's [`Unit`](super::Unit) stands, in a sentence.
pub(crate) enum UnitForecast {
    /// The pod is decided by itself all the same.
    Alone(String),
    /// The unit would start.
    Starts(String),
    /// It would start, but the pod is not among those that it starts with.
    StartsWithout(String),
    /// Too few of its pods fit.
    TooFew(String, Shortage),
    /// It would not, or only after evictions, of which these are for this pod.
    Waits(String, Option<Candidate>),
}

/// How far a unit gets.
pub(crate) struct Shortage {
    /// In the order in which they were placed.
    pub(crate) placed: Vec<(Arc<Pod>, NodeId)>,
    pub(crate) unplaced: Vec<Arc<Pod>>,
    /// How many more would have to be placed.
    pub(crate) missing: usize,
    /// How many it needs on nodes, those that are bound included.
    pub(crate) min_member: usize,
}
