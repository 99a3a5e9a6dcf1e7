//! What a tenant's costly objects do to the thread that all profiles share.

use std::{error::Error, time::Duration};

use berth_scheduler::{Effect, Engine, Input, Kind, Object, Options, Outcome, Time};
use rustix::time::{ClockId, clock_gettime};

use crate::{
    USUAL,
    driver::{decode, median},
    gangs,
    tenant_inputs::{INPUTS, NAMESPACE, Objects, PROFILE, TenantInput},
    workloads::BASIC,
};

/// For how long the tenant repeats itself while others wait, by the engine's own time.
const CONTEST: Duration = Duration::from_secs(8);

pub(crate) fn run(names: &[String]) -> Result<(), Box<dyn Error>> {
    if let Some(name) = names.iter().find(|name| INPUTS.iter().all(|it| it.name != *name)) {
        return Err(format!("no tenant's input is named {name}").into());
    }
    println!(
        "\nAt 5,000 nodes: the longest calls in milliseconds, the tenant's share of the thread"
    );
    println!(
        "while others wait, their median microseconds for a pod, and its own time to a decision"
    );
    println!(
        "{:20}{:>8}{:>8}{:>8}{:>8}{:>8}{:>8}{:>10}",
        "", "decode", "handle", "step", "report", "share", "others", "alone"
    );
    INPUTS
        .iter()
        .filter(|it| names.is_empty() || names.contains(&it.name.into()))
        .for_each(measure);
    Ok(())
}

/// The longest call is one sample, which a busy machine would spoil on a wall clock.
fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn measure(input: &TenantInput) {
    let mut options = Options::default();
    options.stopwatch = Some(thread_time);
    let mut driver = USUAL.start_with(options);
    driver.set_profile(PROFILE, gangs::SPEC);
    let mut thread = Thread { engine: driver.engine, clock: Clock::default(), decision: None };
    thread.create((input.lasting)(USUAL.nodes));

    let (mut created, began) = (thread.create((input.repeated)(0)), thread.clock.all);
    while thread.decision.is_none() && thread.step().is_some() {}
    let (alone, decision) = (thread.clock.all - began, thread.decision.clone().unwrap_or_default());
    let reporting = thread_time();
    thread.engine.report(thread.clock.now(), PROFILE);
    let report = thread_time() - reporting;

    let (before, mut others, mut round) = (thread.clock, Vec::new(), 0);
    while thread.clock.all - before.all < CONTEST {
        if thread.decision.take().is_some() {
            round += 1;
            created.into_iter().for_each(|object| thread.handle(Input::Deleted(object), true));
            created = thread.create((input.repeated)(round));
        }
        others.push(thread.serve_another(others.len()));
    }
    let share =
        (thread.clock.tenant - before.tenant).div_duration_f64(thread.clock.all - before.all);
    let Clock { longest_decode, longest_handle, longest_step, .. } = thread.clock;
    let [decode, handle, step, report, alone] =
        [longest_decode, longest_handle, longest_step, report, alone]
            .map(|it| it.as_secs_f64() * 1e3);
    println!(
        "{:20}{decode:8.1}{handle:8.1}{step:8.1}{report:8.1}{share:8.3}{:8.1}{alone:10.0}  {decision:.60}",
        input.name,
        crate::micros(median(others.into_iter())),
    );
}

/// The engine, under a clock that runs only while it works.
struct Thread {
    engine: Engine,
    clock: Clock,
    /// What has become of the tenant's pods.
    decision: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct Clock {
    all: Duration,
    tenant: Duration,
    longest_decode: Duration,
    longest_handle: Duration,
    longest_step: Duration,
}

impl Clock {
    fn now(&self) -> Time {
        Time::from_unix(self.all)
    }

    fn advance(&mut self, span: Duration, is_tenant: bool) {
        self.all += span;
        self.tenant += if is_tenant { span } else { Duration::ZERO };
    }
}

impl Thread {
    fn create(&mut self, objects: Objects) -> Vec<Object> {
        let create = |(kind, value): (Kind, serde_json::Value)| {
            let (json, began) = (value.to_string(), thread_time());
            let object = decode(kind, &json);
            self.clock.longest_decode = self.clock.longest_decode.max(thread_time() - began);
            self.handle(Input::Applied(object.clone()), true);
            object
        };
        objects.into_iter().map(create).collect()
    }

    fn handle(&mut self, input: Input, is_tenant: bool) {
        let began = thread_time();
        self.engine.handle(self.clock.now(), input);
        let took = thread_time() - began;
        self.clock.longest_handle = self.clock.longest_handle.max(took);
        self.clock.advance(took, is_tenant);
    }

    /// Gives whether the turn was the tenant's, if there was one. Nothing is written for the tenant.
    fn step(&mut self) -> Option<bool> {
        let began = thread_time();
        self.engine.step(self.clock.now()).then_some(())?;
        let (took, mut is_tenant) = (thread_time() - began, true);
        while let Some(effect) = self.engine.poll_effect() {
            match effect {
                Effect::Bind { ticket, pod, .. } if pod.namespace() != NAMESPACE => {
                    is_tenant = false;
                    self.handle(Input::Answered(ticket, Outcome::Done), false);
                }
                Effect::Bind { .. } => self.decision = Some("placed".into()),
                Effect::Evict { .. } => self.decision = Some("preempts".into()),
                Effect::SetStatus { condition: Some(condition), .. } => {
                    self.decision.get_or_insert_with(|| condition.message.to_string());
                }
                _ => {}
            }
        }
        self.clock.longest_step = self.clock.longest_step.max(took);
        self.clock.advance(took, is_tenant);
        Some(is_tenant)
    }

    /// Sees an ordinary pod of another namespace and profile through, and gives what it cost.
    fn serve_another(&mut self, number: usize) -> Duration {
        let pod = decode(Kind::Pod, &(BASIC.pod)(number).named("other", number).json());
        let before = self.clock.all - self.clock.tenant;
        self.handle(Input::Applied(pod.clone()), false);
        while self.step().expect("the pod waits") {}
        self.handle(Input::Deleted(pod), false);
        self.clock.all - self.clock.tenant - before
    }
}
