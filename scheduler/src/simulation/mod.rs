//! Drives the engine from memory: a stand-in for an API server on which every write succeeds at
//! once, and a clock that jumps to the engine's next timer.

mod claims;
mod clock;
mod consolidation;
mod volumes;

use std::{collections::BTreeMap, sync::Arc};

use self::clock::Clock;
pub use self::consolidation::Consolidated;
use crate::{
    Effect, Engine, Explanation, Input, Object, ObjectKey, Options, Outcome, Pod, Profile,
    ProfileError, Registry, Release, Report, Symbol, Ticket, Time, View,
    intern::Interned,
    io::Purpose,
    object::{Record, Shape},
};

/// What profiles would do with a cluster. The same objects and seed give the same answer.
pub struct Simulation {
    engine: Engine,
    /// The one that it was begun with.
    profile: Profile,
    scheduler_name: Symbol,
    clock: Clock,
    placed: BTreeMap<ObjectKey, Arc<Pod>>,
    pending: BTreeMap<ObjectKey, (Arc<Pod>, Option<Arc<str>>)>,
    evicted: Vec<(Arc<Pod>, Arc<Pod>)>,
    /// How many of those the statuses of disruption budgets show.
    shown_in_budgets: usize,
    /// If time is told, the pods that have been bound since they were last asked for.
    newly_bound: Option<Vec<(Arc<Pod>, Time)>>,
}

impl Simulation {
    /// A cluster without objects. The profile's extenders are left out.
    pub fn new(registry: Registry, profile: &Profile, seed: u64) -> Result<Self, ProfileError> {
        let mut simulation = Self {
            engine: Engine::new(registry, Options { seed, ..Options::default() }).without_shares(),
            scheduler_name: profile.scheduler_name.as_str().into(),
            clock: Clock::new(),
            placed: BTreeMap::new(),
            pending: BTreeMap::new(),
            evicted: Vec::new(),
            shown_in_budgets: 0,
            newly_bound: None,
            profile: profile.clone(),
        };
        simulation.set_profile(profile)?;
        Ok(simulation)
    }

    /// Starts the clock at a real time, so that the ages of pods count. It must come before any object.
    #[must_use]
    pub fn starting_at(self, time: Time) -> Self {
        Self { clock: Clock::starting_at(time), newly_bound: Some(Vec::new()), ..self }
    }

    /// Starts a further profile, or replaces the one with the same scheduler name. Its extenders are
    /// left out. Pods reach it through [`Self::add_for`].
    pub fn set_profile(&mut self, profile: &Profile) -> Result<(), ProfileError> {
        let mut profile = profile.clone();
        (profile.extenders, profile.consolidation) = Default::default();
        self.clock.note_progress();
        self.engine.set_profile(self.clock.now(), &profile)
    }

    /// Stops a profile. Its pending pods stay pending.
    pub fn remove_profile(&mut self, scheduler_name: &str) {
        self.engine.remove_profile(self.clock.now(), scheduler_name);
    }

    /// Sets the release whose kube-scheduler it decides as, which is 1.34 until then.
    pub fn set_release(&mut self, release: Release) {
        self.clock.note_progress();
        self.engine.handle(self.clock.now(), Input::Release(release));
    }

    /// Adds an object. The profile takes an unbound pod whatever scheduler it names.
    pub fn add(&mut self, object: Object) {
        self.clock.note_progress();
        match object.as_pod() {
            Some(pod) if pod.node_name.is_none() => self.add_unbound(object),
            _ => self.apply(object),
        }
    }

    /// As [`Self::add`], but a pod is taken off its node, to be placed afresh.
    pub fn add_unbound(&mut self, object: Object) {
        let Some(pod) = object.as_pod() else { return self.add(object) };
        self.add_for(&self.scheduler_name.clone(), pod);
    }

    /// Adds a pod without its node, for the profile with this scheduler name. If there is none, the
    /// pod stays pending without a message.
    pub fn add_for(&mut self, scheduler_name: &str, pod: &Pod) {
        if pod.finished || pod.terminating {
            return;
        }
        for deletion in claims::release(pod, self.view()) {
            self.engine.handle(self.clock.now(), deletion);
        }
        let shape = Interned::new(Shape {
            scheduler_name: scheduler_name.into(),
            ..Shape::clone(&pod.shape)
        });
        let pod = Arc::new(Pod {
            shape,
            node_name: None,
            nominated_node: None,
            unscheduled: None,
            ..Pod::clone(pod)
        });
        // A gated pod is never tried, so no status will say why it waits.
        let gates: Vec<_> = pod.shape.gates.iter().map(Symbol::as_str).collect();
        let gated = || format!("waiting for scheduling gates: [{}]", gates.join(" ")).into();
        self.pending.insert(pod.key.clone(), (pod.clone(), (!gates.is_empty()).then(gated)));
        self.clock.note_progress();
        self.apply(Object::of_pod(pod));
    }

    /// Deletes an object at once. The pods on a node stay until they are removed too.
    pub fn remove(&mut self, object: Object) {
        match object.as_pod() {
            Some(pod) => self.remove_pod(pod),
            None => self.engine.handle(self.clock.now(), Input::Deleted(object)),
        }
    }

    /// Deletes a pod at once, and frees the devices that no other pod uses.
    pub fn remove_pod(&mut self, pod: &Arc<Pod>) {
        self.clock.note_progress();
        self.forget(pod);
    }

    fn forget(&mut self, pod: &Arc<Pod>) {
        self.placed.remove(&pod.key);
        self.pending.remove(&pod.key);
        let claims = [claims::unreserve(pod, self.view()), claims::release(pod, self.view())];
        let deletion = Input::Deleted(Object::of_pod(pod.clone()));
        for input in [deletion].into_iter().chain(claims.into_iter().flatten()) {
            self.engine.handle(self.clock.now(), input);
        }
    }

    /// Tries one pod. When none can be tried, time jumps past backoffs and timeouts. Returns false
    /// once that has stopped helping.
    pub fn step(&mut self) -> bool {
        self.step_before(None)
    }

    /// As [`Self::step`], but time does not pass `end`. Once it returns false, the time is that.
    pub fn step_until(&mut self, end: Time) -> bool {
        self.step_before(Some(end)) || self.clock.move_to(end) && self.step_before(Some(end))
    }

    /// Since the last call, the pods that have got their nodes, each with the time. There are none
    /// without [`Self::starting_at`].
    pub fn take_bindings(&mut self) -> Vec<(Arc<Pod>, Time)> {
        self.newly_bound.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The time on its clock.
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// The name of the SchedulerQueue that a pod is in, as of the last step.
    pub fn queue_of(&self, pod: &Pod) -> Option<&str> {
        let cluster = self.view().cluster;
        Some(&cluster.quotas.account(cluster.quota_of(pod)?).name)
    }

    fn step_before(&mut self, end: Option<Time>) -> bool {
        loop {
            let (tried, mut has_answered) = (self.engine.step(self.clock.now()), false);
            while let Some(effect) = self.engine.poll_effect() {
                has_answered |= self.carry_out(effect);
            }
            if tried || !has_answered && !self.clock.jump(&self.engine, end) {
                return tried;
            }
            if !has_answered {
                self.update_budgets();
            }
        }
    }

    /// Returns whether the engine was given an answer, which may let it try more pods.
    fn carry_out(&mut self, effect: Effect) -> bool {
        let (ticket, seen) = match effect {
            Effect::Bind { ticket, .. } | Effect::BindWithRecord { ticket, .. } => {
                (ticket, self.bind(ticket))
            }
            Effect::Evict { ticket, victim, preemptor, .. } => {
                self.engine.handle(self.clock.now(), Input::Answered(ticket, Outcome::Done));
                self.forget(&victim);
                self.evicted.push((victim, preemptor));
                return true;
            }
            Effect::Write { ticket, request } => {
                let bound = volumes::bind(&request, self.engine.view());
                bound.into_iter().flatten().for_each(|object| self.apply(object));
                let claim = claims::write(&request, self.view());
                // The request may also be a custom Bind plugin's way of binding a pod.
                (ticket, claim.or_else(|| self.bind(ticket)))
            }
            Effect::SetStatus { pod, condition: Some(condition), .. } => {
                self.pending
                    .entry(pod.key.clone())
                    .and_modify(|(_, message)| *message = Some(condition.message));
                self.clock.note_new_message(&pod.key);
                return false;
            }
            Effect::SetStatus { .. } | Effect::Record(_) => return false,
            // The profile has no extenders.
            Effect::Consult { .. } | Effect::BindThrough { .. } => return false,
        };
        for input in [Input::Answered(ticket, Outcome::Done)].into_iter().chain(seen) {
            self.engine.handle(self.clock.now(), input);
        }
        true
    }

    /// Binds the pod that a ticket was issued to bind, if any, and gives the watch's event for that.
    fn bind(&mut self, ticket: Ticket) -> Option<Input> {
        let Purpose::Bind { pod, node } = self.engine.purpose(ticket)? else { return None };
        let (node_name, now) = (Some(node.clone()), self.clock.now());
        let scheduled = self.newly_bound.is_some().then_some(now).or(pod.scheduled);
        let bound = Arc::new(Pod { node_name, scheduled, is_ready: true, ..Pod::clone(pod) });
        self.newly_bound.iter_mut().for_each(|pods| pods.push((bound.clone(), now)));
        self.pending.remove(&bound.key);
        self.placed.insert(bound.key.clone(), bound.clone());
        self.clock.note_progress();
        Some(Input::Applied(Object::of_pod(bound)))
    }

    /// Plays the disruption controller. The engine counts an eviction against its budgets only for a
    /// while, so their statuses must show it once time passes.
    fn update_budgets(&mut self) {
        while let Some((victim, _)) = self.evicted.get(self.shown_in_budgets) {
            self.shown_in_budgets += 1;
            let budgets = self.engine.view().cluster.objects.budgets_in(&victim.key.namespace);
            let lowered =
                budgets.filter(|budget| budget.covers(victim)).cloned().map(|mut budget| {
                    budget.disruptions_allowed = budget.disruptions_allowed.max(1) - 1;
                    Object::simulated(
                        budget.key.clone(),
                        Record::PodDisruptionBudget(budget.into()),
                    )
                });
            lowered.collect::<Vec<_>>().into_iter().for_each(|object| self.apply(object));
        }
    }

    fn apply(&mut self, object: Object) {
        self.engine.handle(self.clock.now(), Input::Applied(object));
    }

    /// The pods that were placed, each with its [`Pod::node_name`], in the order of their keys.
    pub fn placed(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.placed.values()
    }

    /// The pods that were not, in the order of their keys, each with its message if it was tried.
    pub fn pending(&self) -> impl ExactSizeIterator<Item = (&Arc<Pod>, Option<&str>)> {
        self.pending.values().map(|(pod, message)| (pod, message.as_deref()))
    }

    /// Each victim, with the pod that it made room for.
    pub fn evicted(&self) -> &[(Arc<Pod>, Arc<Pod>)] {
        &self.evicted
    }

    /// The pod of this name as it now is, unless it is gone.
    pub fn pod(&self, key: &ObjectKey) -> Option<&Arc<Pod>> {
        self.engine.latest_pod(key)
    }

    /// What the profile that a pod names makes of it now, if there is such a profile.
    pub fn explain(&mut self, pod: &Arc<Pod>) -> Option<Explanation> {
        self.engine.explain(self.clock.now(), pod.scheduler_name(), pod)
    }

    /// The pending pods by cause, as the profile's status would show them.
    pub fn report(&mut self) -> Report {
        self.engine.report(self.clock.now(), &self.scheduler_name)
    }

    /// The cluster as it now is.
    pub fn view(&self) -> View<'_> {
        self.engine.view()
    }
}
