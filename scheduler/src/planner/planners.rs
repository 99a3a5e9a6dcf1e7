//! Offers a turn to the planners, within its budget of work, and times it.

use std::time::Duration;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{
    Context, Plan, Planner, Turn, UnitForecast, consolidation::Consolidator, gang::GangPlanner,
    pod::PodPlanner, quota::QuotaPlanner, unfinished::TURNS_PER_ATTEMPT,
};
use crate::{Pod, budget::scaled, framework::PluginTimer, metrics::Lap, state::State};

/// Single plugins are timed in one turn of this many.
const TIMED_EVERY: u64 = 10;

pub(crate) struct Planners {
    /// In the order in which they are offered a turn. The last takes any.
    all: Vec<Box<dyn Planner>>,
    random: Pcg64Mcg,
    stopwatch: Option<fn() -> Duration>,
    steps_per_turn: u64,
    turns: u64,
}

impl Planners {
    pub(crate) fn new(seed: u64, stopwatch: Option<fn() -> Duration>, steps_per_turn: u64) -> Self {
        let all: Vec<Box<dyn Planner>> = vec![
            Box::new(QuotaPlanner::default()),
            Box::new(Consolidator::new(steps_per_turn)),
            Box::new(GangPlanner::default()),
            Box::new(PodPlanner::default()),
        ];
        Self { all, random: Pcg64Mcg::seed_from_u64(seed), stopwatch, steps_per_turn, turns: 0 }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &dyn Planner> {
        self.all.iter().map(|planner| &**planner)
    }

    pub(crate) fn each(&mut self, mut visit: impl FnMut(&mut dyn Planner)) {
        self.all.iter_mut().for_each(|planner| visit(&mut **planner));
    }

    fn steps_per_turn(&self, state: &State) -> u64 {
        scaled(self.steps_per_turn, state.cluster.node_count())
    }

    /// What an attempt may take in all its turns.
    pub(crate) fn steps_per_attempt(&self, state: &State) -> u64 {
        self.steps_per_turn(state).saturating_mul(TURNS_PER_ATTEMPT)
    }

    /// The plan of the first planner that takes the turn. The time for it is added to the turn's.
    pub(crate) fn plan(&mut self, turn: &mut Turn, state: &mut State) -> Plan {
        let sampling = self.stopwatch.filter(|_| self.turns.is_multiple_of(TIMED_EVERY));
        let timer = sampling.map(PluginTimer::new);
        let steps_per_turn = self.steps_per_turn(state);
        state.cluster.budget.begin(steps_per_turn);
        self.turns += 1;

        turn.lap = self.stopwatch.map(Lap::begin);
        let context = &mut context(state, &mut self.random, steps_per_turn, timer.as_ref());
        let plan = self.all.iter_mut().find_map(|planner| planner.plan(turn, context));
        let mut plan = plan.unwrap_or_default();
        context.cluster.budget.lift();
        self.all.iter_mut().for_each(|planner| planner.amend(&mut plan, turn, context));
        turn.took += turn.lap.map(Lap::elapsed).unwrap_or_default();

        let is_decided = !plan.placements.is_empty() || !plan.failures.is_empty();
        if let Some(scheduler) = state.schedulers.of(&turn.pod).filter(|_| is_decided) {
            let timings = timer.map(PluginTimer::into_timings).unwrap_or_default();
            state.metrics.observe_decision(turn.took, &timings, &scheduler.framework);
        }
        if let Some(result) = plan.group_result {
            state.metrics.observe_group_attempt(turn.pod.scheduler_name(), result, turn.took);
        }
        Plan { lap: sampling.map(Lap::begin), ..plan }
    }

    /// What a planner has to add to the pod's own cycle. It draws no random number of the engine's.
    pub(crate) fn explain(&self, pod: &Pod, state: &mut State) -> Option<UnitForecast> {
        let (mut random, steps) = (self.random.clone(), self.steps_per_attempt(state));
        let context = &mut context(state, &mut random, steps, None);
        self.iter().find_map(|planner| planner.explain(pod, context))
    }
}

fn context<'a>(
    State { cluster, schedulers, revisions, now, .. }: &'a mut State,
    random: &'a mut Pcg64Mcg,
    steps_per_turn: u64,
    timer: Option<&'a PluginTimer>,
) -> Context<'a> {
    Context { cluster, schedulers, revisions: *revisions, now: *now, steps_per_turn, random, timer }
}
