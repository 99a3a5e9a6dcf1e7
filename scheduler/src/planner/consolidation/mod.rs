//! The planner for consolidation: moving running pods, so that nodes become empty.
//!
//! | File | Its part |
//! |---|---|
//! | `movable` | Which pods may be moved. |
//! | `proof` | Tries moves with every filter, and chooses where they go. |
//! | `survey` | Finds the nodes that can be emptied together. |
//! | `execution`, `emptying` | Hold room, evict, and place the replacements. |
//!
//! Nothing is stored. A new leader holds no room, and makes its own plan after a pause.

mod emptying;
mod execution;
mod movable;
mod proof;
mod survey;

use std::{collections::BTreeMap, time::Duration};

use berth_crds::{ConsolidationStatus, FreeableNode, resolved::ConsolidationArgs};

pub(crate) use self::survey::Findings;
use self::{execution::Execution, movable::Setbacks, proof::Relocation, survey::Survey};
use super::{Context, Plan, Planner, Turn};
use crate::{
    Input, Kind, ObjectKey, Outcome, Symbol, Time,
    budget::{STEPS_PER_TURN, duration_of, scaled},
    state::State,
};

/// A turn of a survey is followed by a rest of this many times as long.
const REST_PER_WORK: u32 = 10;
/// The same between surveys, and the least that it lasts.
const REST_PER_SURVEY: u32 = 50;
const SURVEY_EVERY: Duration = Duration::from_secs(10);
/// After a start, the moves of an earlier leader may still be under way.
const PAUSE_AT_START: Duration = Duration::from_secs(15);
/// The pause after a surprise doubles until a node has been emptied.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const NODES_SHOWN: usize = 10;
const MOVES_SHOWN: usize = 5;

#[derive(Default)]
pub(super) struct Consolidator {
    steps_per_turn: u64,
    /// By scheduler name, those that ask for it.
    profiles: BTreeMap<Symbol, OfProfile>,
    execution: Execution,
    /// Until when no node is begun. `None` before the first turn.
    paused_until: Option<Time>,
    last_pause: Duration,
    /// Whether there may be a node to begin once the pause is over.
    may_begin: bool,
    /// A step does one costly thing, and leaves the next to a later one.
    next_step: Time,
}

struct OfProfile {
    args: ConsolidationArgs,
    /// Those of the last survey, less the nodes that have been begun since.
    findings: Findings,
    /// The one under way, with the steps that it has taken.
    survey: Option<(Survey, u64)>,
    not_before: Time,
    is_outdated: bool,
    /// Why its last attempt was given up.
    message: Option<String>,
}

impl Consolidator {
    pub(super) fn new(steps_per_turn: u64) -> Self {
        Self { steps_per_turn, ..Self::default() }
    }

    fn emptied_for<'a>(
        &'a self,
        profile: &'a Symbol,
    ) -> impl Iterator<Item = &'a emptying::Emptying> {
        self.execution.nodes.iter().filter(move |it| it.profile == *profile)
    }

    /// The profile that is to survey next, and when. One that is emptying nodes keeps to its plan.
    fn next_survey(&self) -> Option<(Time, &Symbol)> {
        let wanting = self.profiles.iter().filter(|(name, it)| {
            (it.is_outdated || it.survey.is_some()) && self.emptied_for(name).next().is_none()
        });
        wanting.map(|(name, it)| (it.not_before, name)).min()
    }

    fn survey(&mut self, name: &Symbol, state: &mut State) {
        let Some(profile) = self.profiles.get_mut(name) else { return };
        state.cluster.budget.begin(u64::MAX);
        let (mut survey, earlier) = profile.survey.take().unwrap_or_else(|| {
            profile.is_outdated = false;
            (Survey::new(name, profile.args.evicts, &self.execution.setbacks, state), 0)
        });
        let has_ended = survey.advance(steps_for_survey(self.steps_per_turn, state), state);
        let steps = state.cluster.budget.spent();
        state.cluster.budget.lift();
        if has_ended {
            profile.not_before =
                state.now + SURVEY_EVERY.max(duration_of(earlier + steps) * REST_PER_SURVEY);
            profile.is_outdated |= survey.findings.changes_with_time;
            (profile.findings, self.may_begin) = (survey.findings, true);
        } else {
            profile.not_before = state.now + duration_of(steps) * REST_PER_WORK;
            profile.survey = Some((survey, earlier + steps));
        }
    }

    fn begin_nodes(&mut self, state: &mut State) {
        for (name, profile) in self.profiles.iter_mut().filter(|(_, it)| it.args.evicts) {
            let own = |execution: &Execution| {
                execution.nodes.iter().filter(|it| it.profile == *name).count()
            };
            while own(&self.execution) < profile.args.max_nodes
                && let Some(drain) = profile.findings.drains.first()
            {
                if self.execution.begin(name, &profile.args, drain, state) {
                    profile.findings.drains.remove(0);
                    profile.survey = None;
                } else {
                    // It may count on the nodes before it being empty. If they are, the plan is out of date.
                    profile.is_outdated = true;
                    break;
                }
            }
        }
    }

    fn give_up(&mut self, message: &str, state: &mut State) {
        for emptying in std::mem::take(&mut self.execution.nodes) {
            if let Some((pod, rest)) = emptying.setback(state.now) {
                self.execution.setbacks.add(pod, rest, state.now);
            }
            if let Some(profile) = self.profiles.get_mut(&emptying.profile) {
                (profile.message, profile.is_outdated) = (Some(message.to_owned()), true);
                profile.findings.drains.clear();
            }
            state.metrics.consolidation.given_up.inc();
            emptying.release(state);
        }
        self.last_pause = (2 * self.last_pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.paused_until = Some(state.now + self.last_pause);
    }

    fn stop(&mut self, cause: &str) {
        if !self.execution.nodes.is_empty() {
            self.execution.surprise = Some(format!("Emptying nodes was given up, since {cause}."));
        }
    }
}

/// A pod's turn may follow in the same step.
fn steps_for_survey(steps_per_turn: u64, state: &State) -> u64 {
    scaled(steps_per_turn, state.cluster.node_count()) / 3
}

/// A whole survey at once, for when nobody waits behind it.
pub(crate) fn survey_at_once(profile: &Symbol, state: &mut State) -> Findings {
    let mut survey = Survey::new(profile, false, &Setbacks::default(), state);
    while !survey.advance(steps_for_survey(STEPS_PER_TURN, state), state) {
        state.cluster.budget.lift();
    }
    state.cluster.budget.lift();
    survey.findings
}

impl Planner for Consolidator {
    fn plan(&mut self, turn: &mut Turn, context: &mut Context<'_>) -> Option<Plan> {
        self.execution.plan(&turn.pod, context)
    }

    fn observe(&mut self, input: &Input, state: &mut State) {
        let (Input::Applied(object) | Input::Deleted(object)) = input else { return };
        self.profiles.values_mut().for_each(|profile| profile.is_outdated = true);
        if !self.execution.nodes.is_empty()
            && let (Input::Applied(_), Some(pod)) = (input, object.as_pod())
            && state.pods.latest(&pod.key).is_none_or(|known| known.uid != pod.uid)
        {
            self.execution.nodes.iter_mut().for_each(|emptying| emptying.recognise(pod));
        }
    }

    fn profile_changed(&mut self, name: &Symbol, state: &State) {
        let is_concerned = |it: &emptying::Emptying| {
            it.profile == *name || it.moves().any(|it| it.pod.shape.scheduler_name == *name)
        };
        if self.execution.nodes.iter().any(is_concerned) {
            self.stop("a profile has changed");
        }
        self.profiles.remove(name);
        self.profiles.values_mut().for_each(|profile| profile.is_outdated = true);
        if let Some(args) =
            state.schedulers.get(name).and_then(|it| it.framework.profile.consolidation.clone())
        {
            let (findings, not_before) = (Findings::default(), state.now);
            let profile = OfProfile {
                args,
                findings,
                survey: None,
                not_before,
                is_outdated: true,
                message: None,
            };
            self.profiles.insert(name.clone(), profile);
        }
    }

    fn status_written(&mut self, kind: Kind, object: &ObjectKey, outcome: &Outcome, _: Time) {
        if kind == Kind::Pod {
            self.execution.answered(object, outcome);
        }
    }

    fn run_timers(&mut self, state: &mut State) {
        self.paused_until.get_or_insert(state.now + PAUSE_AT_START);
        if self.profiles.is_empty() && self.execution.nodes.is_empty() {
            return;
        }
        self.next_step = state.now + Duration::from_millis(1);
        match self.execution.carry_on(state) {
            Err(message) => self.give_up(&message, state),
            Ok(false) => {}
            Ok(true) => {
                (self.last_pause, self.may_begin) = (Duration::ZERO, true);
                self.profiles.values_mut().for_each(|profile| profile.message = None);
            }
        }
        if self.may_begin && self.paused_until <= Some(state.now) {
            self.may_begin = false;
            self.begin_nodes(state);
        } else if let Some((_, name)) = self.next_survey().filter(|(due, _)| *due <= state.now) {
            self.survey(&name.clone(), state);
        }
    }

    fn next_timer(&self) -> Option<Time> {
        let begin = self.paused_until.filter(|_| self.may_begin && !self.profiles.is_empty());
        let survey = self.next_survey().map(|(due, _)| due);
        [begin, survey, self.execution.next_timer()]
            .into_iter()
            .flatten()
            .min()
            .map(|due| due.max(self.next_step))
    }

    fn stand_by(&mut self, state: &State) {
        self.stop("berth has stood by");
        self.paused_until = None;
        for profile in self.profiles.values_mut() {
            (profile.findings, profile.survey) = Default::default();
            (profile.is_outdated, profile.not_before) = (true, state.now);
        }
    }

    fn consolidation(&self, name: &Symbol) -> Option<ConsolidationStatus> {
        let OfProfile { findings, message, .. } = self.profiles.get(name)?;
        let freeable = |node: &Symbol, moves: Vec<&Relocation>| {
            let mut freeable = FreeableNode::default();
            (freeable.name, freeable.pods) = (node.to_string(), moves.len() as u32);
            freeable.moves =
                moves.into_iter().take(MOVES_SHOWN).map(Relocation::describe).collect();
            freeable
        };
        let begun = self.emptied_for(name).map(|it| freeable(&it.node, it.moves().collect()));
        let planned =
            findings.drains.iter().map(|it| freeable(&it.node, it.moves.iter().collect()));
        let mut status = ConsolidationStatus::default();
        status.emptying = self.emptied_for(name).map(|it| it.node.to_string()).collect();
        status.freeable_nodes = (status.emptying.len() + findings.drains.len()) as u32;
        status.nodes = begun.chain(planned).take(NODES_SHOWN).collect();
        status.blocked.clone_from(&findings.blocked);
        status.message.clone_from(message);
        Some(status)
    }
}
