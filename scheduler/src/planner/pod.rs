//! The planner for one pod, which does as kube-scheduler does: one cycle, and perhaps a preemption.

use std::sync::Arc;

use rand::Rng;

use super::{
    Context, Move, Plan, Planner, Resumption, Turn,
    unfinished::{Effort, Unfinished},
};
use crate::{
    Nomination, Pod, Symbol,
    cluster::Cluster,
    framework::{Cycle, CycleInput, Decision, FitError, Replies, SavedSurveys},
    queue::{Cause, ExtenderHint, Failure, Hints, Retry},
    state::State,
};

#[derive(Default)]
pub(super) struct PodPlanner {
    unfinished: Unfinished<Progress>,
}

/// What one turn of an attempt leaves to the next.
struct Progress {
    pod: Arc<Pod>,
    random: u64,
    surveys: SavedSurveys,
}

impl PodPlanner {
    fn save(&mut self, effort: Effort, progress: Progress, context: &Context<'_>) {
        // The attempt of a pod that is gone would take the place of one that can still end.
        self.unfinished.retain(|other| context.schedulers.entry(&other.pod).is_some());
        self.unfinished.put(&progress.pod.key.clone(), effort, progress, context);
    }
}

impl Planner for PodPlanner {
    fn plan(&mut self, turn: &mut Turn, context: &mut Context<'_>) -> Option<Plan> {
        let pod = turn.pod.clone();
        let is_same = |saved: &Pod| saved.uid == pod.uid && saved.schedules_like(&pod);
        let (effort, progress) = self.unfinished.take(&pod.key, turn, context);
        let progress = progress.filter(|it| is_same(&it.pod)).unwrap_or_else(|| Progress {
            pod,
            random: context.random.next_u64(),
            surveys: SavedSurveys::default(),
        });
        let (plan, pod) = (run_cycle(turn, &progress, context)?, &turn.pod);

        let plan = match context.cluster.budget.check() {
            // The cycle is run again with the extender's reply, and must not start over then.
            Ok(()) if !plan.calls.is_empty() && effort.is_resumed() => {
                self.save(effort, progress, context);
                plan
            }
            Ok(()) => plan,
            Err(_) if effort.may_go_on(1, context) => {
                self.save(effort, progress, context);
                Plan::move_pod(pod, Move::Resume)
            }
            Err(error) => Plan::fail(pod, Failure::error(error)),
        };
        Some(effort.conclude(plan, context))
    }

    fn profile_changed(&mut self, name: &Symbol, _: &State) {
        self.unfinished.retain(|progress| progress.pod.shape.scheduler_name != *name);
    }

    fn run_timers(&mut self, state: &mut State) {
        self.unfinished.expire(state.now);
    }

    fn stand_by(&mut self, _: &State) {
        self.unfinished = Unfinished::default();
    }
}

fn run_cycle(turn: &mut Turn, progress: &Progress, context: &mut Context<'_>) -> Option<Plan> {
    let (pod, cluster) = (&turn.pod, &*context.cluster);
    let scheduler = context.schedulers.of_mut(pod)?;
    let entry = scheduler.queue.get(&pod.key)?;
    let (replies, has_changed) = match turn.resumed.take().map(|resumed| *resumed) {
        None => (scheduler.framework.extenders_for(pod), false),
        Some(Resumption { replies: Ok(replies), has_changed }) => (replies, has_changed),
        Some(Resumption { replies: Err(error), .. }) => {
            return Some(Plan::fail(pod, Failure::error(error)));
        }
    };
    let input = CycleInput {
        nominated: entry.nominated.as_ref(),
        replies: Some(&replies).filter(|replies| !replies.extenders().is_empty()),
        random: progress.random,
        surveys: Some(&progress.surveys),
        timer: context.timer,
        ..CycleInput::new(pod, context.now)
    };
    let cycle = Cycle::begin(&mut scheduler.framework, cluster, &input);

    Some(match cycle.and_then(Cycle::decide) {
        Ok(Decision::Placed(node, record)) => Plan::place(pod, node, record),
        Ok(Decision::Unschedulable(mut error)) => {
            let extenders = extender_hint(&replies, &error, has_changed);
            let mut hints = Hints { extenders, ..Hints::default() };
            if let Some((node, until)) = entry.preemption_backoff.pause(context.now)
                && error.preemption.take().is_some()
            {
                error.remarks = vec![format!(
                    "preemption: paused, because another scheduler filled the room that was \
                         freed on node {node}."
                )];
                hints.deadline = Some(until);
            }
            unschedulable(pod, *error, hints, cluster)
        }
        Ok(Decision::Ask(ask)) => Plan::call(pod, replies, ask),
        Ok(Decision::Outdated) => Plan::move_pod(pod, Move::Activate),
        Err(error) => Plan::fail(pod, error),
    })
}

fn extender_hint(replies: &Replies, error: &FitError, has_changed: bool) -> ExtenderHint {
    if !replies.have_rejected() || error.preemption.is_some() {
        ExtenderHint::None
    } else if has_changed || matches!(replies.preemptions(), Some(Err(_))) {
        ExtenderHint::Changed
    } else {
        ExtenderHint::NextChange
    }
}

fn unschedulable(pod: &Arc<Pod>, mut error: FitError, hints: Hints, cluster: &Cluster) -> Plan {
    let failure = failure_of(&mut error, hints, cluster);
    Plan {
        preemptions: Vec::from_iter(error.preemption.map(|candidate| (pod.clone(), candidate))),
        preemption_attempts: error.tried_preemption.into(),
        writes: error.writes,
        ..Plan::fail(pod, failure)
    }
}

/// What a pod that no node takes is told, and what wakes it beside `hints`.
pub(crate) fn failure_of(error: &mut FitError, mut hints: Hints, cluster: &Cluster) -> Failure {
    hints.plugins.append(&mut error.rejectors);
    let nomination = match &error.preemption {
        Some(candidate) => Nomination::Set(cluster.node(candidate.node()).name.clone()),
        None if error.clears_nomination => Nomination::Clear,
        None => Nomination::Keep,
    };
    let cause = Cause::of(&error.diagnosis, error.message(cluster.node_count()).into());
    Failure { nomination, ..Failure::new(cause, Retry::OnHint(hints)) }
}
