//! SchedulerQueues: taking back what they have lent, and what they add to any decision.

use std::time::Duration;

use berth_scheduler::{Effect, Input, Kind, Options, Outcome};
use serde_json::{Value, json};

use crate::{
    USUAL,
    driver::{Driver, median},
    micros,
    workloads::{PREEMPTION, Pod, Workload, small},
};

const TEAMS: usize = 500;
const WAITING: usize = 10_000;
/// The clock moves on by this for each decision, so the work that is done once a second is counted.
const PACE: Duration = Duration::from_millis(1);

/// A hundred queues have borrowed all the room. Each pod is within its own queue's guarantee, and
/// evicts three of a node's four, which have its own priority.
pub(crate) const RECLAIM: Workload = Workload {
    name: "reclaim",
    objects: |_, driver| {
        driver.create(Kind::SchedulerQueue, queue("owner", json!({"guaranteed": {"cpu": "400"}})));
        for team in 0..BORROWERS {
            let spec = json!({"guaranteed": {"cpu": "1"}, "weight": 1 + team % 3});
            driver.create(Kind::SchedulerQueue, queue(&format!("team-{team}"), spec));
        }
    },
    pod: |_| Pod { millicores: 3000, namespace: Some("owner".into()), ..small() },
    present: Some(|at| {
        let namespace = Some(format!("team-{}", at / 7 % BORROWERS));
        Pod { millicores: 900, namespace, ..small() }
    }),
    ..PREEMPTION
};
const BORROWERS: usize = 100;

/// The queue of the namespace of the same name.
fn queue(name: &str, mut spec: Value) -> Value {
    spec["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    json!({"metadata": {"name": name}, "spec": spec})
}

/// A name, the waiting pods, and whether they fit.
type Case = (&'static str, fn(usize) -> Pod, bool);

const CASES: [Case; 3] = [
    ("replicas that fit", |_| small(), true),
    ("a size for each team", |at| Pod { mebibytes: 100 + at % TEAMS, ..small() }, true),
    ("pods that fit nowhere", |_| Pod { millicores: 9000, ..small() }, false),
];

fn of_team(pod: Pod, prefix: &str, at: usize) -> Pod {
    Pod { namespace: Some(format!("team-{}", at % TEAMS)), ..pod.named(prefix, at) }
}

fn start(has_queues: bool) -> Driver {
    let mut driver = Driver::new(Options::default());
    for team in (0..TEAMS).filter(|_| has_queues) {
        let spec = json!({"guaranteed": {"cpu": (25 + team % 10).to_string()},
            "limit": {"cpu": "200"}, "weight": 1 + team % 3});
        driver.create(Kind::SchedulerQueue, queue(&format!("team-{team}"), spec));
    }
    (0..USUAL.nodes).for_each(|at| _ = driver.apply(Kind::Node, &USUAL.node(at, "")));
    for at in 0..USUAL.nodes * USUAL.pods_per_node {
        let node = format!("n{}", at / USUAL.pods_per_node);
        driver.apply(Kind::Pod, &of_team(small(), "resident", at).on(&node).json());
    }
    driver.step();
    driver
}

/// Takes a turn and answers it. Returns its time, and whether it bound a pod.
fn turn(driver: &mut Driver) -> (Duration, bool) {
    driver.now = driver.now + PACE;
    let (took, mut has_bound) = (driver.step(), false);
    while let Some(effect) = driver.engine.poll_effect() {
        has_bound |= matches!(effect, Effect::Bind { .. });
        if let Effect::Bind { ticket, .. } | Effect::Write { ticket, .. } = effect {
            driver.handle(Input::Answered(ticket, Outcome::Done));
        }
    }
    (took, has_bound)
}

/// Two engines get the same pods, and one has the queues.
pub(crate) fn run() {
    println!("\nMicroseconds for each of {WAITING} waiting pods, without and with {TEAMS} queues");
    println!("{:24}{:>26}{:>26}", "", "median", "mean");
    for (name, pod, fits) in CASES {
        let mut drivers = [false, true].map(start);
        for driver in &mut drivers {
            let pods = (0..WAITING).map(|at| of_team(pod(at), "waiting", at));
            pods.for_each(|pod| _ = driver.apply(Kind::Pod, &pod.json()));
        }
        let mut times = [const { Vec::new() }; 2];
        for at in (0..2 * WAITING).map(|turn| turn / 100 % 2) {
            let (took, has_bound) = turn(&mut drivers[at]);
            assert_eq!(has_bound, fits, "{name}");
            times[at].push(took);
        }
        let medians = times.each_ref().map(|times| micros(median(times.iter().copied())));
        let means = times.map(|times| micros(times.iter().sum()) / WAITING as f64);
        let cells = [medians, means].map(|[a, b]| format!("{a:10.1}{b:8.1}{:6.2} x", b / a));
        println!("{name:24}{}", cells.concat());
    }
}
