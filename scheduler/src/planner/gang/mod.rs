//! The planner for gangs: pods that start together or not at all.
//!
//! Members wait in their queues like any pod. While a gang has fewer than `minMember` on nodes, the
//! turn of one member is the turn of all:
//!
//! ```text
//! a member's turn ─► trials, each rolled back ─┬─► enough fit ──────────► place all
//!                                              ├─► they fit if victims go ► nominate all, evict
//!                                              └─► too few fit ─────────► all wait, and hold nothing
//!                                                                           until they starve
//! ```
//!
//! Further members are then scheduled one by one.
//!
//! | File | Its part |
//! |---|---|
//! | `members` | Which pods are planned together, and in which order. |
//! | `agreement` | What the members of a native gang must have in common. |
//! | `ties`, `roles` | Which members depend on each other, and which can swap nodes. |
//! | `placer`, `layout`, `choice` | Place one, place all in one way, and choose among the ways. |
//! | `fallback`, `anchors`, `backtracking` | Try further ways when the greedy ones fail. |
//! | `search` | Finds whether they fit now or after evictions, over as many turns as that takes. |
//! | `screening` | Asks extenders about them. |
//! | `turn`, `explain` | Make a plan, or a sentence, of what the search finds. |
//! | `starvation` | Holds room for a gang that has waited long. |
//! | `shortfall`, `quotas` | Say what a gang lacks. |
//! | `groups`, `status` | Follow PodGroups and members, and keep the PodGroup's status. |

mod agreement;
mod anchors;
mod backtracking;
mod choice;
mod explain;
mod fallback;
mod groups;
mod layout;
mod members;
mod placer;
mod quotas;
mod roles;
mod screening;
mod search;
mod shortfall;
mod starvation;
mod status;
mod ties;
mod turn;

pub(crate) use self::members::gang_timeout;
use self::{groups::Groups, turn::GangTurn};
use super::{
    contract::{Planner, UnitForecast},
    plan::Plan,
    turn::{Context, Turn},
};
use crate::{
    Input, Kind, ObjectKey, Outcome, Pod, Symbol, Time, object::GangKey, queue::PodState,
    state::State,
};

#[derive(Default)]
pub(super) struct GangPlanner {
    groups: Groups,
}

impl Planner for GangPlanner {
    fn plan(&mut self, turn: &mut Turn, context: &mut Context<'_>) -> Option<Plan> {
        turn.pod.gang.as_ref()?;
        let (pod, groups) = (&turn.pod.clone(), &mut self.groups);
        let (gang, _) = gang_timeout(pod, context.cluster, context.schedulers)?;
        if turn.resumed.is_some() {
            let resumed = turn.resumed.take_if(|_| groups.screenings.is_asking_about(&pod.key))?;
            let plan = groups.screenings.resume(pod, *resumed, context)?;
            if !plan.failures.is_empty() {
                // The gang may have enough members without this one.
                groups.wake_later(gang);
                groups.statuses.mark_stale(gang);
            }
            return Some(plan);
        }
        let has_nodes = context.cluster.node_count() > 0;
        let plan = has_nodes.then(|| GangTurn { gang, turn, groups, context }.plan()).flatten();
        if plan.is_none() {
            groups.screenings.forget(&pod.key);
        }
        plan
    }

    fn explain(&self, pod: &Pod, context: &mut Context<'_>) -> Option<UnitForecast> {
        let (gang, _) = gang_timeout(pod, context.cluster, context.schedulers)?;
        explain::forecast(gang, pod, &self.groups.screenings, context)
    }

    fn observe(&mut self, input: &Input, state: &mut State) {
        self.groups.observe(input, state);
    }

    fn profile_changed(&mut self, name: &Symbol, state: &State) {
        self.groups.screenings.forget_profile(name);
        self.groups.searches.retain(|search| !search.involves(name));
        for gang in self.groups.statuses.gangs() {
            self.groups.note_change(&gang, false, state);
        }
    }

    fn status_written(&mut self, kind: Kind, object: &ObjectKey, outcome: &Outcome, now: Time) {
        if let Some(gang) = GangKey::of(kind, object) {
            self.groups.statuses.answered(&gang, outcome, now);
        }
    }

    fn run_timers(&mut self, state: &mut State) {
        self.groups.wake_changed(state);
        self.groups.starvation.before_turn(state);
        self.groups.searches.expire(state.now);
        while let Some(gang) = self.groups.statuses.pop_due(state.now) {
            promote_if_partly_placed(&gang, state);
            self.groups.statuses.update(&gang, state);
        }
    }

    fn next_timer(&self) -> Option<Time> {
        self.groups.statuses.next_timer()
    }

    fn stand_by(&mut self, state: &State) {
        self.groups.screenings = Default::default();
        self.groups.searches = Default::default();
        self.groups.backoffs.clear();
        self.groups.starvation.forget_all();
        // Another process may write from now on, so each status is again what its PodGroup shows.
        for gang in self.groups.statuses.gangs() {
            self.groups.statuses.reset(&gang, true);
            self.groups.note_change(&gang, false, state);
        }
    }
}

/// Lets the rest of a gang that a restart left partly bound go before other pods of their rank.
fn promote_if_partly_placed(gang: &GangKey, state: &mut State) {
    let has_begun = !state.cluster.gangs.members(gang).placements.is_empty();
    if has_begun && state.cluster.missing_members(gang) != Some(0) {
        members::promote(gang, |state| matches!(state, PodState::Active { .. }), state);
    }
}
