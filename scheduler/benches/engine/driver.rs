//! Plays an API server on which every write succeeds, and times the engine's share alone.

use std::time::{Duration, Instant};

use berth_crds::resolve;
use berth_scheduler::{Effect, Engine, Input, Kind, Object, Options, Outcome, Registry, Time};
use serde::de::DeserializeSeed;

use crate::workloads::Pod;

pub(crate) const SCHEDULER: &str = "berth";

pub(crate) const DEFAULT_SPEC: &str = "{}";

pub(crate) struct Driver {
    pub(crate) engine: Engine,
    /// The spec of the profile that the pods ask for.
    spec: &'static str,
    pub(crate) attempts: usize,
    pub(crate) now: Time,
}

/// What the engine spent on one pod. Decoding is the watch's work, and is left out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// The time in its attempts. A preemptor has two.
    pub(crate) deciding: Duration,
    /// That time, plus the time to handle the pod, the answers and the watch events.
    pub(crate) whole: Duration,
    pub(crate) is_bound: bool,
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
        let mut driver = Self { engine, spec: "", attempts: 0, now: Time::default() };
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

    pub(crate) fn step(&mut self) -> Duration {
        let began = Instant::now();
        self.attempts += usize::from(counted_step(&mut self.engine, self.now));
        began.elapsed()
    }

    /// Creates a pod, and sees it through until it is bound or refused.
    pub(crate) fn schedule(&mut self, pod: &Pod) -> Cost {
        let mut cost = Cost { whole: self.apply(Kind::Pod, &pod.json()), ..Cost::default() };
        let mut is_due = true;
        while std::mem::take(&mut is_due) {
            cost.deciding += self.step();
            while let Some(effect) = self.engine.poll_effect() {
                match effect {
                    Effect::Bind { ticket, node, .. } => {
                        cost.whole += self.handle(Input::Answered(ticket, Outcome::Done));
                        cost.whole += self.apply(Kind::Pod, &pod.clone().on(&node).json());
                        cost.is_bound = true;
                    }
                    Effect::Evict { ticket, victim, .. } => {
                        cost.whole += self.handle(Input::Answered(ticket, Outcome::Done));
                        let victim = Pod { name: victim.name().into(), ..Pod::default() };
                        cost.whole += self.delete(Kind::Pod, &victim.json());
                        is_due = true;
                    }
                    _ => {}
                }
            }
        }
        Cost { whole: cost.whole + cost.deciding, ..cost }
    }
}
