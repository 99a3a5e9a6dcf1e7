//! The planner for SchedulerQueues. It takes no turn, and looks after the plans of the others.
//!
//! The limit is a filter, the rights are a victim policy, and the order is the queues'. What is left
//! needs a whole plan or all of a quota's pods:
//!
//! | File | Its part |
//! |---|---|
//! | `review` | Judges a plan's final victims. |
//! | `allowance` | Which waiting pods autoscalers get to see. |
//! | `words` | What a waiting pod is told. |
//! | `waiting` | Wakes the pods for which a change anywhere in the cluster may be a cure. |
//! | `status` | Keeps each SchedulerQueue's status. |

mod allowance;
mod review;
mod status;
mod waiting;
mod words;

use std::time::Duration;

pub(crate) use self::words::describe_quota;
use self::{status::Statuses, waiting::Waiting};
use super::{Context, Plan, Planner, Turn};
use crate::{Input, Kind, ObjectKey, Outcome, Time, budget::duration_of, state::State};

/// The least time between two passes over all waiting pods.
const PASS_EVERY: Duration = Duration::from_secs(1);
/// A pass that takes longer is followed by a rest of this many times as long.
const REST_PER_WORK: u32 = 16;

#[derive(Default)]
pub(super) struct QuotaPlanner {
    waiting: Waiting,
    statuses: Statuses,
    /// No pass is made before this.
    not_before: Time,
    /// When the next pass is wanted, if one is.
    wanted_at: Option<Time>,
}

impl QuotaPlanner {
    fn want_pass(&mut self, at: Time) {
        self.wanted_at = Some(self.wanted_at.map_or(at, |wanted| wanted.min(at)));
    }
}

impl Planner for QuotaPlanner {
    fn plan(&mut self, _: &mut Turn, _: &mut Context<'_>) -> Option<Plan> {
        None
    }

    fn amend(&mut self, plan: &mut Plan, turn: &Turn, context: &mut Context<'_>) {
        if context.cluster.quotas.is_empty() {
            return;
        }
        context.schedulers.count_turn_of_quota(context.cluster.quota_of(&turn.pod));
        review::judge_victims(plan, context);
        self.waiting.tell(plan, context);
        self.want_pass(context.now);
    }

    fn observe(&mut self, _: &Input, state: &mut State) {
        if !state.cluster.quotas.is_empty() {
            self.want_pass(state.now);
        }
    }

    fn status_written(&mut self, kind: Kind, object: &ObjectKey, outcome: &Outcome, now: Time) {
        if kind == Kind::SchedulerQueue {
            self.statuses.answered(object.name(), outcome, now);
        }
    }

    fn run_timers(&mut self, state: &mut State) {
        if self.waiting.follow_generation(&state.cluster.quotas) {
            self.want_pass(state.now);
        }
        if self.next_timer().is_none_or(|due| state.now < due) {
            return;
        }
        let pass = self.waiting.look_over(state);
        let next_write = self.statuses.update(&pass.pending_pods, state);
        self.not_before = state.now + PASS_EVERY.max(duration_of(pass.steps) * REST_PER_WORK);
        self.wanted_at = pass.next.into_iter().chain(next_write).min();
    }

    fn next_timer(&self) -> Option<Time> {
        self.wanted_at.map(|wanted| wanted.max(self.not_before))
    }

    fn last_deadline(&self) -> Option<Time> {
        self.next_timer().max(self.waiting.last_due)
    }

    fn stand_by(&mut self, state: &State) {
        *self = Self { wanted_at: Some(state.now), ..Self::default() };
    }
}
