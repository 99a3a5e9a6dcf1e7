//! Plays an API server on which every write succeeds, and times the engine's share alone.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use berth_crds::resolve;
use berth_scheduler::{Effect, Engine, Input, Kind, Object, Options, Outcome, Registry, Time};
use serde::de::DeserializeSeed;
use serde_json::Value;

use crate::{server::Server, workloads::Pod};

pub(crate) const SCHEDULER: &str = "berth";

pub(crate) const DEFAULT_SPEC: &str = "{}";

pub(crate) struct Driver {
    pub(crate) engine: Engine,
    /// The spec of the profile that the pods ask for.
    spec: &'static str,
    server: Server,
    pub(crate) attempts: usize,
    /// The names of the pods that have been evicted.
    pub(crate) evicted: Vec<String>,
    pub(crate) now: Time,
}

/// What the engine spent on one pod or gang. Decoding is the watch's work, and is left out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// The time in its attempts. A preemptor has two.
    pub(crate) deciding: Duration,
    /// That time, plus the time to handle the pod, the answers and the watch events.
    pub(crate) whole: Duration,
    pub(crate) is_bound: bool,
    /// How many changes to volumes and claims its writes have led to.
    pub(crate) changes: usize,
}

pub(crate) fn decode(kind: Kind, json: &str) -> Object {
    kind.deserialize(&mut serde_json::Deserializer::from_str(json)).expect("a valid object")
}

pub(crate) fn median(spans: impl Iterator<Item = Duration>) -> Duration {
    let mut spans: Vec<_> = spans.collect();
    spans.sort_unstable();
    spans[spans.len() / 2]
}

/// Callgrind counts inside this function, by its name.
#[inline(never)]
fn counted_step(engine: &mut Engine, now: Time) -> bool {
    std::hint::black_box(engine.step(now))
}

impl Driver {
    /// An engine with the default profile, which scores every node.
    pub(crate) fn new(options: Options) -> Self {
        let engine = Engine::new(Registry::default(), options);
        let (server, evicted, now) = Default::default();
        let mut driver = Self { engine, spec: "", server, attempts: 0, evicted, now };
        driver.serve(DEFAULT_SPEC);
        driver
    }

    pub(crate) fn serve(&mut self, spec: &'static str) {
        if std::mem::replace(&mut self.spec, spec) != spec {
            self.set_profile(SCHEDULER, spec);
        }
    }

    pub(crate) fn set_profile(&mut self, name: &str, spec: &str) {
        let spec = serde_json::from_str(spec).expect("a spec");
        let profile = resolve(name, &spec, &Default::default()).profile.expect("a valid spec");
        self.engine.set_profile(self.now, &profile).expect("its plugins build");
    }

    pub(crate) fn handle(&mut self, input: Input) -> Duration {
        let began = Instant::now();
        self.engine.handle(self.now, input);
        began.elapsed()
    }

    pub(crate) fn apply(&mut self, kind: Kind, json: &str) -> Duration {
        self.handle(Input::Applied(decode(kind, json)))
    }

    pub(crate) fn delete(&mut self, kind: Kind, json: &str) -> Duration {
        self.handle(Input::Deleted(decode(kind, json)))
    }

    /// Adds or changes an object that the engine may write to, until [`Self::delete_created`].
    pub(crate) fn create(&mut self, kind: Kind, object: Value) -> Duration {
        let json = self.server.store(kind, object);
        self.apply(kind, &json)
    }

    pub(crate) fn delete_created(&mut self) {
        self.server.take_all().for_each(|(kind, json)| _ = self.delete(kind, &json));
    }

    pub(crate) fn step(&mut self) -> Duration {
        let began = Instant::now();
        self.attempts += usize::from(counted_step(&mut self.engine, self.now));
        began.elapsed()
    }

    /// Creates a pod, and sees it through until it is bound or refused.
    pub(crate) fn schedule(&mut self, pod: &Pod) -> Cost {
        self.schedule_together(std::slice::from_ref(pod))
    }

    /// The same for the members of a gang.
    pub(crate) fn schedule_together(&mut self, pods: &[Pod]) -> Cost {
        let whole = pods.iter().map(|pod| self.apply(Kind::Pod, &pod.json())).sum();
        let mut unbound: HashMap<_, _> = pods.iter().map(|pod| (&*pod.name, pod)).collect();
        let (mut cost, mut is_due) = (Cost { whole, ..Cost::default() }, true);
        while is_due {
            let (attempts, evicted) = (self.attempts, self.evicted.len());
            cost.deciding += self.step();
            let mut is_refused = false;
            while let Some(effect) = self.engine.poll_effect() {
                is_refused |= matches!(effect, Effect::SetStatus { condition: Some(_), .. });
                self.carry_out(effect, &mut unbound, &mut cost);
            }
            is_due = self.attempts > attempts
                && !unbound.is_empty()
                && (!is_refused || self.evicted.len() > evicted);
        }
        Cost { whole: cost.whole + cost.deciding, is_bound: unbound.is_empty(), ..cost }
    }

    fn carry_out(&mut self, effect: Effect, unbound: &mut HashMap<&str, &Pod>, cost: &mut Cost) {
        match effect {
            Effect::Bind { ticket, pod, node } => {
                let pod = unbound.remove(pod.name()).expect("a pod is bound once");
                cost.whole += self.handle(Input::Answered(ticket, Outcome::Done));
                cost.whole += self.apply(Kind::Pod, &pod.clone().on(&node).json());
            }
            Effect::Evict { ticket, victim, .. } => {
                let (namespace, name) = (Some(victim.namespace().into()), victim.name().into());
                let victim = Pod { namespace, name, ..Pod::default() };
                cost.whole += self.handle(Input::Answered(ticket, Outcome::Done));
                cost.whole += self.delete(Kind::Pod, &victim.json());
                self.evicted.push(victim.name);
            }
            Effect::Write { ticket, request } => {
                cost.whole += self.handle(Input::Answered(ticket, Outcome::Done));
                for (kind, object) in self.server.serve(&request) {
                    cost.whole += self.create(kind, object);
                    cost.changes += 1;
                }
            }
            _ => {}
        }
    }
}
