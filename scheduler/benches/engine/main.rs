//! The engine alone, in process and on one thread.
//!
//! ```text
//! cargo bench -p berth-scheduler [-- SECTION... WORKLOAD...]
//! ```
//!
//! | Section | Measures |
//! |---|---|
//! | `memory` | The peak for 5,000 nodes with 150,000 realistic pods, and a million pod lifetimes. Needs Linux. |
//! | `decoding` | Reading 5,000 nodes with 150,000 realistic pods from protobuf, and indexing them. |
//! | `time` | A decision in each workload, as nodes and pods grow tenfold. |
//! | `neighbours` | What 10,000 unplaceable pods, or fifty idle profiles, cost a pod that fits. |
//! | `rules` | What a rule on labels adds to a decision. |
//! | `queues` | What 500 SchedulerQueues add to a decision, with 10,000 pods waiting. |
//! | `fragmentation` | What that score adds to MostAllocated, while 400 kinds of pods fill a cluster. |
//! | `consolidation` | A plan, as nodes grow tenfold: its work for each node, and its longest step. |
//! | `tenants` | The longest call, and the share of the thread, that each costly input gets. Runs only when named. |
//! | `instructions` | A decision in each workload, counted by callgrind. Runs only when named. |

mod consolidation;
mod decoding;
mod devices;
mod driver;
mod fragmentation;
mod gangs;
mod instructions;
mod memory;
mod queues;
mod server;
mod tenant_inputs;
mod tenants;
mod volumes;
mod workloads;

use std::time::{Duration, Instant};

use berth_scheduler::Kind;

use self::{
    driver::{DEFAULT_SPEC, Driver, median},
    workloads::{
        BASIC, BASIC_RULED, ClusterSize, UNIQUE, UNIQUE_RULED, UNPLACEABLE, WORKLOADS, Workload,
    },
};

const SECTIONS: [&str; 11] = [
    "memory",
    "decoding",
    "time",
    "neighbours",
    "rules",
    "queues",
    "fragmentation",
    "consolidation",
    "tenants",
    "instructions",
    instructions::SUBJECT,
];
static WITH_OBJECTS: [Workload; 8] = [
    volumes::LOCAL,
    volumes::PROVISIONED,
    volumes::WITH_CAPACITY,
    devices::CLAIM,
    queues::RECLAIM,
    gangs::FITTING,
    gangs::PREEMPTING,
    gangs::UNDER_BUDGETS,
];
const USUAL: ClusterSize = ClusterSize { nodes: 5_000, pods_per_node: 30 };
/// The things compared take turns this many times, so that changes in the machine's load affect
/// them all alike.
const ROUNDS: usize = 9;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Without this flag it is `cargo test` that runs the program, unoptimised.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let words = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let (mut sections, names): (Vec<_>, Vec<_>) = words.partition(|it| SECTIONS.contains(&&**it));
    if sections == ["tenants"] {
        return tenants::run(&names);
    }
    let all = || WORKLOADS.iter().chain(&WITH_OBJECTS);
    let find = |name: &String| {
        let found = all().find(|workload| workload.name == name);
        found.ok_or_else(|| format!("no section or workload is named {name}"))
    };
    let workloads = match &names[..] {
        [] => all().collect(),
        _ => names.iter().map(find).collect::<Result<Vec<_>, _>>()?,
    };
    if sections.is_empty() {
        sections.extend(SECTIONS[..8].iter().map(ToString::to_string));
    }
    // A peak never comes down, so memory is measured first.
    sections.sort_by_key(|section| section != "memory");
    for section in sections {
        match section.as_str() {
            "memory" => memory::run()?,
            "decoding" => decoding::run(),
            "time" => time(&workloads),
            "neighbours" => neighbours(),
            "rules" => rules(),
            "queues" => queues::run(),
            "consolidation" => consolidation::run(),
            "fragmentation" => fragmentation::run(),
            "tenants" => tenants::run(&[])?,
            "instructions" => instructions::run(&workloads)?,
            _ => instructions::be_counted(&workloads),
        }
    }
    Ok(())
}

fn micros(span: Duration) -> f64 {
    span.as_secs_f64() * 1e6
}

fn time(workloads: &[&Workload]) {
    let sizes = [
        ClusterSize { nodes: 500, ..USUAL },
        USUAL,
        ClusterSize { nodes: 50_000, ..USUAL },
        ClusterSize { pods_per_node: 3, ..USUAL },
    ];
    let mut drivers = sizes.map(ClusterSize::start);
    println!("\nMedian microseconds of deciding for a pod or a gang, and their ratios");
    println!(
        "{:20}{:>10}{:>10}{:>10}{:>14}{:>16}{:>12}",
        "nodes", "500", "5,000", "50,000", "5,000 / 500", "50,000 / 5,000", "10 x pods"
    );
    for workload in workloads {
        let mut costs = [const { Vec::new() }; 4];
        // It takes far longer to create the objects than to decide.
        let has_objects = WITH_OBJECTS.iter().any(|other| other.name == workload.name);
        for at in (0..4).cycle().take(4 * if has_objects { ROUNDS / 3 } else { ROUNDS }) {
            let run = workload.run(&mut drivers[at], sizes[at], || ());
            costs[at].extend(run.iter().map(|cost| cost.deciding));
        }
        let [small, usual, large, sparse] = costs.map(|costs| micros(median(costs.into_iter())));
        println!(
            "{:20}{small:10.1}{usual:10.1}{large:10.1}{:14.1}{:16.1}{:12.2}",
            workload.name,
            usual / small,
            large / usual,
            usual / sparse
        );
    }
}

fn neighbours() {
    let [mut alone, mut crowded, mut shared] = [USUAL; 3].map(ClusterSize::start);
    (0..10_000).for_each(|at| _ = crowded.schedule(&(UNPLACEABLE.pod)(at).named("stuck", at)));
    (0..50).for_each(|at| shared.set_profile(&format!("idle-{at}"), DEFAULT_SPEC));

    let mut costs = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for (driver, costs) in [&mut alone, &mut crowded, &mut shared].into_iter().zip(&mut costs) {
            costs.extend(BASIC.run(driver, USUAL, || ()).iter().map(|cost| cost.whole));
        }
    }
    let [usual, behind_stuck, beside_idle] = costs.map(|costs| micros(median(costs.into_iter())));
    println!("\nMedian microseconds from a pod's arrival to its confirmed binding, at 5,000 nodes");
    println!("{:36}{usual:8.1}", "alone");
    for (label, cost) in
        [("behind 10,000 unplaceable pods", behind_stuck), ("beside 50 idle profiles", beside_idle)]
    {
        println!("{label:36}{cost:8.1}{:8.2} x", cost / usual);
    }
    heartbeats(&mut crowded);
}

fn rules() {
    let mut driver = USUAL.start();
    println!("\nMedian microseconds of deciding for a pod at 5,000 nodes, without and with a rule");
    for pair in [[BASIC, BASIC_RULED], [UNIQUE, UNIQUE_RULED]] {
        let mut costs = [const { Vec::new() }; 2];
        for (workload, at) in pair.iter().zip(0..).cycle().take(2 * ROUNDS) {
            costs[at].extend(workload.run(&mut driver, USUAL, || ()).iter().map(|it| it.deciding));
        }
        let [plain, ruled] = costs.map(|costs| micros(median(costs.into_iter())));
        println!("{:28}{plain:8.1}{ruled:8.1}{:8.2} x", pair[0].name, ruled / plain);
    }
}

fn heartbeats(driver: &mut Driver) {
    let before = driver.attempts;
    let beat = |at| {
        let node = driver::decode(Kind::Node, &USUAL.node(at, "2026-01-01T00:05:00Z"));
        let began = Instant::now();
        driver.handle(berth_scheduler::Input::Applied(node));
        driver.step();
        began.elapsed()
    };
    let cost = micros(median((0..USUAL.nodes).map(beat)));
    let retried = driver.attempts - before;
    println!("{:36}{cost:8.1}    {retried} of those pods retried", "a node's heartbeat");
}
