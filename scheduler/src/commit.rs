//! Carries out a plan. No pod is placed, refused or evicted for in any other way.

use std::{sync::Arc, time::Duration};

use crate::{
    NodeId, Nomination, Pod,
    binding::Binding,
    budget::steps_to_confirm,
    evictions::Evictions,
    extenders::Extenders,
    io::Purpose,
    planner::{Move, Obstacle, Plan, Trial, Unit, failure_of},
    queue::{Entry, Failure, Hints, PodState},
    state::{Scheduler, State},
};

/// What it takes to move a pod in its queue and to ask for a write.
const STEPS_PER_POD: usize = 500;

/// `took` is the time that the attempt has taken so far.
pub(crate) fn commit(
    mut plan: Plan,
    took: Duration,
    state: &mut State,
    binding: &mut Binding,
    evictions: &mut Evictions,
    extenders: &mut Extenders,
) {
    if let Some((first, _)) = plan.placements.first() {
        let assumed = assume(&plan.placements, plan.unit.as_ref(), state);
        if let Some(lap) = &mut plan.lap {
            let status = match assumed {
                Ok(()) => "Success",
                Err(Obstacle::Unschedulable(_)) => "Unschedulable",
                Err(Obstacle::Error(_)) => "Error",
            };
            state.metrics.observe_lap(lap, "Reserve", first, status);
        }
        if let Err(obstacle) = assumed {
            plan = Plan { failures: failures_after(obstacle, plan, state), ..Plan::default() };
        }
    }
    let Plan { placements, mut records, failures, preemptions, calls, moves, writes, lap, .. } =
        plan;

    let victims: usize =
        preemptions.iter().map(|(_, candidate)| candidate.all_victims().len()).sum();
    let writes_and_moves = placements.len() + failures.len() + victims + calls.len() + moves.len();
    state.cluster.budget.record(STEPS_PER_POD * writes_and_moves);

    // The plan's pods leave their queues first, so that none of its changes wakes them.
    for pod in placements.iter().map(|(pod, _)| pod).chain(failures.iter().map(|(pod, _)| pod)) {
        if let Some(scheduler) = state.schedulers.count_turn(pod) {
            scheduler.queue.count_attempt(&pod.key);
        }
    }
    for (pod, node) in &placements {
        let node = state.cluster.node(*node).name.clone();
        state.end_nomination(pod, Some(&node));
        state.note_placed(pod, &node);
    }
    for (pod, failure) in &failures {
        match &failure.nomination {
            Nomination::Set(node) => state.nominate(pod, Some(node)),
            Nomination::Clear => state.nominate(pod, None),
            Nomination::Keep => {}
        }
    }

    writes.into_iter().for_each(|request| _ = state.outbox.write(Purpose::Unawaited, request));
    failures.into_iter().for_each(|(pod, failure)| state.fail(&pod, failure, took));
    state.metrics.preemption_attempts.inc_by(plan.preemption_attempts);
    for (pod, candidate) in &preemptions {
        evictions.start(pod, candidate, binding, state);
    }
    for (pod, replies, ask) in calls {
        if let Some(scheduler) = state.schedulers.count_turn(&pod) {
            scheduler.queue.move_to(&pod.key, PodState::InFlight);
        }
        extenders.call(&pod, replies, ask, took, state);
    }
    for (pod, to) in moves {
        match (to, state.schedulers.of_mut(&pod)) {
            (Move::Activate, _) => state.activate(&pod),
            (Move::Wake(event), _) => state.wake(&pod, event),
            (Move::To(to), Some(scheduler)) => scheduler.queue.move_to(&pod.key, to),
            (Move::Resume, Some(_)) => resume_later(&pod, state),
            (Move::To(_) | Move::Resume, None) => {}
        }
    }
    for (pod, node) in &placements {
        let node = state.cluster.node(*node).name.clone();
        binding.start(pod, node, records.remove(&pod.key), took, lap, state);
    }
}

/// A pod keeps its place in its queue, but other profiles' equals go first.
fn resume_later(pod: &Pod, state: &mut State) {
    let Some(Scheduler { queue, .. }) = state.schedulers.count_turn(pod) else { return };
    match queue.get(&pod.key).map(Entry::state) {
        Some(&PodState::Deferred { rank, .. }) => {
            queue.move_to(&pod.key, PodState::Deferred { rank, is_unfinished: true });
        }
        // Extenders have been asked, and are asked again.
        Some(PodState::InFlight) => state.activate(pod),
        _ => {}
    }
}

/// Counts all pods on their nodes and runs Reserve for them, or else leaves the cluster as it was.
fn assume(
    placements: &[(Arc<Pod>, NodeId)],
    unit: Option<&Unit>,
    state: &mut State,
) -> Result<(), Obstacle> {
    state.cluster.budget.allow(steps_to_confirm(placements.len()));
    let mut trial = Trial::begin(&mut state.cluster, &mut state.schedulers, state.now);
    trial.withdraw_nominations(unit.iter().flat_map(|unit| &unit.pods));
    let assumed = placements.iter().try_for_each(|(pod, node)| {
        unit.map_or(Ok(()), |unit| trial.confirm(pod, *node, &unit.plugin))?;
        trial.assume(pod, *node)
    });
    let output = if assumed.is_ok() { trial.commit() } else { trial.abort() };
    state.cluster.budget.lift();
    state.publish(output);
    assumed
}

/// What the pods of a plan are told if one of them could not be assumed.
fn failures_after(obstacle: Obstacle, plan: Plan, state: &State) -> Vec<(Arc<Pod>, Failure)> {
    let plugins = plan.unit.iter().map(|unit| unit.plugin.clone()).collect();
    let mut failure = match obstacle {
        Obstacle::Unschedulable(mut error) => {
            failure_of(&mut error, Hints { plugins, ..Hints::default() }, &state.cluster)
        }
        Obstacle::Error(error) => Failure::error(error),
    };
    let pods = match plan.unit {
        Some(Unit { name, pods, .. }) => {
            failure.cause.message = format!("{name}: {}", failure.cause.message).into();
            pods
        }
        None => plan.placements.into_iter().map(|(pod, _)| pod).collect(),
    };
    pods.into_iter().map(|pod| (pod, failure.clone())).collect()
}
