//! What a scheduling cycle is given.

use super::{Attempt, Candidate, PluginTimer, Replies, SavedSurveys};
use crate::{NodeSet, Pod, Symbol, Time, cluster::Removals};

pub(crate) struct CycleInput<'a> {
    pub(crate) pod: &'a Pod,
    /// The node that is held for it, which is tried first and alone.
    pub(crate) nominated: Option<&'a Symbol>,
    pub(crate) allowed_nodes: Option<AllowedNodes<'a>>,
    /// What extenders have said so far. Without any, none is asked.
    pub(crate) replies: Option<&'a Replies>,
    /// The victims that the same plan evicts for other pods, which count against disruption budgets.
    pub(crate) earlier_victims: Option<&'a Removals>,
    /// Where preemption finds what earlier turns of the attempt have done, and leaves its own.
    pub(crate) surveys: Option<&'a SavedSurveys>,
    /// What a planner runs in place of the profile's PostFilter plugins.
    pub(crate) post_filter: Option<&'a PostFilterFn<'a>>,
    pub(crate) now: Time,
    /// Breaks ties.
    pub(crate) random: u64,
    pub(crate) timer: Option<&'a PluginTimer>,
}

pub(crate) type PostFilterFn<'a> = dyn Fn(&Attempt<'_>) -> Option<Candidate> + 'a;

/// The only nodes that a planner lets a pod have.
#[derive(Clone, Copy)]
pub(crate) struct AllowedNodes<'a> {
    pub(crate) nodes: &'a NodeSet,
    /// The plugin that messages blame for the others. The planner has worked out what its PreFilter
    /// would answer, so that is not run again for each pod.
    pub(crate) plugin: &'a Symbol,
}

impl<'a> CycleInput<'a> {
    /// For a pod that may go anywhere, as if every extender agreed.
    pub(crate) fn new(pod: &'a Pod, now: Time) -> Self {
        Self {
            pod,
            nominated: None,
            allowed_nodes: None,
            replies: None,
            earlier_victims: None,
            surveys: None,
            post_filter: None,
            now,
            random: 0,
            timer: None,
        }
    }
}
