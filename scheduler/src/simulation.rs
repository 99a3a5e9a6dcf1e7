//! Drives the engine from memory, playing an API server on which every write succeeds at once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    Effect, Engine, Input, Object, ObjectKey, Options, Outcome, Pod, Profile, ProfileError,
    Registry, Report, Symbol, Time, View, intern::Interned, object::Shape, simulated_claims,
    simulated_volumes,
};

/// Later than any pod can have started, so that a pod placed here is the youngest.
const START: Duration = Duration::from_secs(200 * 365 * 24 * 3600);

/// What one profile would do with a cluster. The same objects and seed give the same answer.
pub struct Simulation {
    engine: Engine,
    scheduler_name: Symbol,
    now: Time,
    placed: BTreeMap<ObjectKey, Arc<Pod>>,
    pending: BTreeMap<ObjectKey, (Arc<Pod>, Option<Arc<str>>)>,
    evicted: Vec<(Arc<Pod>, Arc<Pod>)>,
}

impl Simulation {
    /// A cluster without objects. The profile's extenders are left out.
    pub fn new(registry: Registry, profile: &Profile, seed: u64) -> Result<Self, ProfileError> {
        let (mut engine, now) =
            (Engine::new(registry, Options { seed, stopwatch: None }), Time::from_unix(START));
        let mut profile = profile.clone();
        profile.extenders.clear();
        engine.set_profile(now, &profile)?;
        let scheduler_name = profile.scheduler_name.as_str().into();
        Ok(Self {
            engine,
            scheduler_name,
            now,
            placed: BTreeMap::new(),
            pending: BTreeMap::new(),
            evicted: Vec::new(),
        })
    }

    /// Adds an object. The profile takes an unbound pod whatever scheduler it names.
    pub fn add(&mut self, object: Object) {
        match object.as_pod() {
            Some(pod) if pod.node_name.is_none() => self.add_unbound(object),
            _ => self.engine.handle(self.now, Input::Applied(object)),
        }
    }

    /// As [`Self::add`], but a pod is taken off its node, to be placed afresh.
    pub fn add_unbound(&mut self, object: Object) {
        let Some(pod) = object.as_pod() else { return self.add(object) };
        if pod.finished || pod.terminating {
            return;
        }
        let shape = Interned::new(Shape {
            scheduler_name: self.scheduler_name.clone(),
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
        self.engine.handle(self.now, Input::Applied(Object::of_pod(pod)));
    }

    /// Tries one pod. Returns false once no pod can be tried without time passing.
    pub fn step(&mut self) -> bool {
        let tried = self.engine.step(self.now);
        while let Some(effect) = self.engine.poll_effect() {
            self.carry_out(effect);
        }
        tried
    }

    fn carry_out(&mut self, effect: Effect) {
        let (ticket, seen) = match effect {
            Effect::Bind { ticket, pod, node } => {
                let bound = Arc::new(Pod { node_name: Some(node), ..Pod::clone(&pod) });
                self.pending.remove(&pod.key);
                self.placed.insert(pod.key.clone(), bound.clone());
                (ticket, Some(Input::Applied(Object::of_pod(bound))))
            }
            Effect::Evict { ticket, victim, preemptor, .. } => {
                self.placed.remove(&victim.key);
                self.evicted.push((victim.clone(), preemptor));
                (ticket, Some(Input::Deleted(Object::of_pod(victim))))
            }
            Effect::Write { ticket, request } => {
                let bound = simulated_volumes::bind(&request, self.engine.view());
                bound.into_iter().flatten().for_each(|object| self.add(object));
                (ticket, simulated_claims::write(&request, self.view()).map(Input::Applied))
            }
            Effect::SetStatus { pod, condition: Some(condition), .. } => {
                self.pending
                    .entry(pod.key.clone())
                    .and_modify(|(_, message)| *message = Some(condition.message));
                return;
            }
            Effect::SetStatus { .. } | Effect::Record(_) => return,
            // The profile has no extenders.
            Effect::Consult { .. } | Effect::BindThrough { .. } => return,
        };
        for input in [Input::Answered(ticket, Outcome::Done)].into_iter().chain(seen) {
            self.engine.handle(self.now, input);
        }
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

    /// The pending pods by cause, as the profile's status would show them.
    pub fn report(&mut self) -> Report {
        self.engine.report(self.now, &self.scheduler_name)
    }

    /// The cluster as it now is.
    pub fn view(&self) -> View<'_> {
        self.engine.view()
    }
}
