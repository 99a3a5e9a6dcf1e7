//! The engine: routes inputs and timers to its parts, and commits what planners decide.

use std::{sync::Arc, time::Duration};

use crate::{
    Effect, Explanation, Guard, GuardOptions, Input, Kind, ObjectKey, Outcome, Pod, Profile,
    ProfileError, Registry, Report, Symbol, Ticket, Time, View,
    binding::Binding,
    budget::STEPS_PER_TURN,
    commit::commit,
    diagnostics::{self, Rating, Reporter},
    events::{EventHandlers, Lists},
    evictions::Evictions,
    extenders::Extenders,
    framework::Framework,
    guard::{LedgerSync, PodNews},
    io::Purpose,
    planner::{Findings, Planners, Turn, survey_at_once},
    shares::Shares,
    state::State,
};

/// What an engine takes from its surroundings.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Decides between equally good nodes.
    pub seed: u64,
    /// Reads a monotonic clock. Without one, decisions are not timed for the metrics, and a costly
    /// namespace's share of the thread goes by its steps alone.
    pub stopwatch: Option<fn() -> Duration>,
    /// The work after which a turn ends, if not the default of three million [steps](View::charge).
    /// It grows with the number of nodes above 5,000.
    pub steps_per_turn: Option<u64>,
}

/// Schedules the pods of any number of profiles. See the [crate's documentation](crate).
pub struct Engine {
    registry: Registry,
    state: State,
    lists: Lists,
    shares: Shares,
    planners: Planners,
    extenders: Extenders,
    binding: Binding,
    evictions: Evictions,
    ledger: LedgerSync,
    reporter: Reporter,
}

impl Engine {
    /// An engine that knows no object and no profile.
    pub fn new(registry: Registry, options: Options) -> Self {
        let steps_per_turn = options.steps_per_turn.unwrap_or(STEPS_PER_TURN);
        Self {
            registry,
            state: State::default(),
            lists: Lists::default(),
            shares: Shares::default(),
            planners: Planners::new(options.seed, options.stopwatch, steps_per_turn),
            extenders: Extenders::default(),
            binding: Binding::default(),
            evictions: Evictions::default(),
            ledger: LedgerSync::default(),
            reporter: Reporter::default(),
        }
    }

    /// Starts a profile's scheduler, or replaces the one of the same scheduler name and tries its
    /// pending pods again. After an error, or if the profile is the same, nothing has changed.
    pub fn set_profile(&mut self, now: Time, profile: &Profile) -> Result<(), ProfileError> {
        self.state.now = now;
        if !self.state.schedulers.profiles().any(|running| running == profile) {
            let name = Symbol::from(profile.scheduler_name.as_str());
            let framework = Framework::new(&self.registry, profile)?;
            self.handlers().set_profile(&name, framework);
            self.planners.each(|planner| planner.profile_changed(&name, &self.state));
            self.binding.settle(&mut self.state);
            self.ledger.follow_profiles(&mut self.state);
        }
        Ok(())
    }

    /// Stops a profile's scheduler. Its pending pods stay pending, and bindings under way finish.
    pub fn remove_profile(&mut self, now: Time, scheduler_name: &str) {
        self.state.now = now;
        let name = Symbol::from(scheduler_name);
        self.handlers().remove_profile(&name);
        self.planners.each(|planner| planner.profile_changed(&name, &self.state));
        self.reporter.forget_profile(&name);
        self.binding.settle(&mut self.state);
        self.ledger.follow_profiles(&mut self.state);
    }

    /// Starts to keep the ledger on which other schedulers' bindings are reviewed, or gives it other
    /// options. Every binding passes until [`Guard::judge_until`] is called.
    pub fn guard(&mut self, options: GuardOptions) -> Guard {
        self.ledger.start(options, &mut self.state)
    }

    /// Takes in what happened.
    pub fn handle(&mut self, now: Time, input: Input) {
        self.state.now = now;
        self.planners.each(|planner| planner.observe(&input, &mut self.state));
        let news = self.ledger.observe(&input, &mut self.state);
        match input {
            Input::Applied(object) => self.handlers().apply(object),
            Input::Deleted(object) => self.handlers().delete(&object),
            Input::ListStarted(kind) => self.handlers().start_list(kind),
            Input::ListFinished(kind) => self.handlers().finish_list(kind),
            Input::Unavailable(kind, why) => self.handlers().set_outage(kind, Some(why)),
            Input::Available(kind) => self.handlers().set_outage(kind, None),
            Input::Release(release) => self.handlers().set_release(release),
            Input::Answered(ticket, outcome) => self.route_answer(ticket, outcome),
            Input::Replied(ticket, reply) => {
                if let Some(Purpose::Extender { pod, session }) = self.state.outbox.close(ticket) {
                    self.extenders.replied(&pod, session, reply, now);
                }
            }
        }
        self.binding.settle(&mut self.state);
        self.ledger.publish(news, &mut self.state);
    }

    /// Acts on the timers that are due, and gives one pod a turn. Returns whether there was one to
    /// try. A costly attempt takes several turns.
    ///
    /// Call it only while the engine has seen every object and may write.
    pub fn step(&mut self, now: Time) -> bool {
        let Self { state, shares, planners, extenders, binding, evictions, ledger, .. } = self;
        state.now = now;
        state.renew_quotas();
        ledger.reserve_for_refused(binding, state);
        ledger.count_admissions(evictions, state);
        binding.run_timers(state);
        state.run_timers();
        planners.each(|planner| planner.run_timers(state));
        ledger.publish(PodNews::default(), state);

        let resumed = extenders.next_turn(state, |pod| binding.is_binding(&pod.key));
        let is_resumed = resumed.is_some();
        let next = || shares.next(state).map(Turn::new);
        let Some(mut turn) = resumed.or_else(next) else { return false };

        let plan = planners.plan(&mut turn, state);
        let plan = ledger.book(plan, &turn.pod, state);
        let has_placed = !plan.placements.is_empty();
        commit(plan, turn.took, state, binding, evictions, extenders);
        binding.settle(state);
        ledger.publish(PodNews::default(), state);
        shares.charge(&turn, has_placed, state);
        if is_resumed {
            extenders.end_turn(&turn.pod, binding.is_binding(&turn.pod.key), state);
        }
        true
    }

    /// The next thing to do, in the order in which it was decided.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.state.outbox.poll()
    }

    /// When [`Self::step`] has something to do even if no input comes, once it has returned false.
    pub fn next_wakeup(&self) -> Option<Time> {
        let planners = self.planners.iter().filter_map(|planner| planner.next_timer());
        let others =
            [self.state.next_timer(), self.extenders.next_timer(), self.ledger.next_timer()];
        planners.chain(self.binding.deadlines()).chain(others.into_iter().flatten()).min()
    }

    /// Forgets all that has not been confirmed, because another process may now be deciding.
    ///
    /// Effects that were not polled are dropped, and the answers to the others are ignored. Pending
    /// pods are again as their status shows them.
    pub fn stand_by(&mut self, now: Time) {
        self.state.now = now;
        self.handlers().stand_by();
        self.planners.each(|planner| planner.stand_by(&self.state));
        self.ledger.stand_by(&mut self.evictions, &mut self.state);
        self.reporter.stand_by();
    }

    /// The cluster as the engine sees it.
    pub fn view(&self) -> View<'_> {
        self.state.cluster.view()
    }

    /// The pods that are known and have not finished, in no particular order.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.state.pods.iter().map(|known| &known.pod)
    }

    /// Whether some profile schedules gangs. Until one does, PodGroups and finished pods can be left
    /// out of the inputs, and a pod that finishes can be reported as deleted.
    pub fn schedules_gangs(&self) -> bool {
        self.state.schedulers.profiles().any(|profile| profile.gangs().is_some())
    }

    /// Whether objects of this kind can matter yet. Until they do, they can be left out of the inputs.
    pub fn needs(&self, kind: Kind) -> bool {
        match kind {
            Kind::PodGroup => self.schedules_gangs(),
            Kind::NativePodGroup => self.state.cluster.gangs.has_native_members(),
            Kind::ResourceQuota => self.needs(Kind::PodGroup) || self.needs(Kind::NativePodGroup),
            _ => true,
        }
    }

    /// What the profile with this scheduler name, if there is one, makes of a pod.
    ///
    /// The pod need not be known or name that scheduler. One that is on a node is judged as if it
    /// had just left. Nothing is decided, and no extender is called.
    pub fn explain(
        &mut self,
        now: Time,
        scheduler_name: &str,
        pod: &Arc<Pod>,
    ) -> Option<Explanation> {
        self.state.now = now;
        self.state.renew_quotas();
        self.reporter.explain(&scheduler_name.into(), pod, &self.planners, &mut self.state)
    }

    /// How the pods of the profile with this scheduler name stand. It changes only when they or the
    /// advice on them do.
    ///
    /// Each call renews a bounded amount of advice, so call it about once a second. For a profile
    /// that sends advice to pods, it also leaves those Events to be [polled](Self::poll_effect).
    pub fn report(&mut self, now: Time, scheduler_name: &str) -> Report {
        self.state.now = now;
        self.reporter.report(&scheduler_name.into(), &self.binding, &self.planners, &mut self.state)
    }

    /// Appends the engine's metrics in Prometheus's text format.
    pub fn encode_metrics(&self, text: &mut String) {
        self.state.metrics.encode(&diagnostics::gauges(&self.state, &self.extenders), text);
    }

    /// Keeps to the queues' order whatever the turns cost, for when nobody waits in real time.
    pub(crate) fn without_shares(self) -> Self {
        Self { shares: Shares::unlimited(), ..self }
    }

    /// When the last backoff or wait ends that is now under way. The retry that every unschedulable
    /// pod gets after five minutes does not count.
    pub(crate) fn last_deadline(&self) -> Option<Time> {
        let planners = self.planners.iter().filter_map(|planner| planner.last_deadline());
        self.binding.deadlines().chain(self.state.last_deadline()).chain(planners).max()
    }

    /// How a node stands for an unbound pod, or without one the best node. Nothing is decided.
    pub(crate) fn rate(&mut self, now: Time, pod: &Pod, node: Option<&Symbol>) -> Option<Rating> {
        self.state.now = now;
        diagnostics::rate(pod, node, &self.planners, &mut self.state)
    }

    /// The nodes that a profile could empty together. Nothing is decided.
    pub(crate) fn survey(&mut self, now: Time, scheduler_name: &Symbol) -> Findings {
        self.state.now = now;
        self.state.renew_quotas();
        survey_at_once(scheduler_name, &mut self.state)
    }

    /// The pod of this name, unless it has finished.
    pub(crate) fn latest_pod(&self, key: &ObjectKey) -> Option<&Arc<Pod>> {
        self.state.pods.latest(key)
    }

    /// What an unanswered ticket was issued for.
    pub(crate) fn purpose(&self, ticket: Ticket) -> Option<&Purpose> {
        self.state.outbox.purpose(ticket)
    }

    fn route_answer(&mut self, ticket: Ticket, outcome: Outcome) {
        let (now, state) = (self.state.now, &mut self.state);
        match state.outbox.close(ticket) {
            Some(Purpose::Bind { pod, node }) => {
                self.binding.bind_answered(ticket, &pod, &node, outcome, state);
            }
            Some(Purpose::Plugin { pod }) => {
                self.binding.plugin_answered(ticket, &pod, outcome, state)
            }
            Some(Purpose::Evict { victim, preemptor }) => {
                self.evictions.answered(&victim, &preemptor, &outcome, state);
            }
            Some(Purpose::Status { kind, object }) => {
                self.planners.each(|planner| planner.status_written(kind, &object, &outcome, now));
            }
            Some(Purpose::Extender { pod, session }) => {
                let error = format!("the call to an extender ended as {outcome:?}");
                self.extenders.replied(&pod, session, Err(error), now);
            }
            Some(Purpose::Unawaited) | None => {}
        }
    }

    fn handlers(&mut self) -> EventHandlers<'_> {
        let Self { state, lists, binding, evictions, extenders, .. } = self;
        EventHandlers { state, lists, binding, evictions, extenders }
    }
}
