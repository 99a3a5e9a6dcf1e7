//! What the guard adds to a binding, as the scheduler that sends it sees that.
//!
//! Bindings are sent one at a time to a real API server, which in turn asks nobody, the leader and
//! the standby. So a change in the machine's load touches all three. The engine is first idle, and
//! then kept busy by pods that each take a whole turn.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use berth_e2e::guard::{GuardedReplicas, VIA_LEADER, VIA_STANDBY, Via, bind};
use berth_e2e::objects::{SCHEDULER, node, pod, profile};
use berth_e2e::programs::REFERENCE_VERSION;
use berth_e2e::{Berth, ControlPlane, Object, wait};
use comfy_table::{Table, presets};
use serde_json::{Value, json};

use super::usage;

const NODES: usize = 1000;
const PODS_PER_NODE: usize = 3;
/// How many bindings are timed for each row.
const BINDINGS: usize = 200;
const WAYS: [&str; 3] = ["unguarded", VIA_LEADER, VIA_STANDBY];
/// Enough to keep the engine busy, through their backoffs, until the last binding is timed.
const COSTLY_PODS: usize = 400;

/// Measure what the guard adds to a binding (Linux only)
#[derive(clap::Args)]
pub(crate) struct Options {
    /// The binary to measure [default: the operator as built into this program]
    #[arg(long, value_name = "FILE")]
    berth: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, which only Linux has");
    if cfg!(debug_assertions) && options.berth.is_none() {
        eprintln!(
            "warning: this measures a debug build; `cargo bench-guard` makes a release build"
        );
    }
    let berth =
        options.berth.clone().map_or_else(crate::this_berth, |path| Ok(Berth::new(path)))?;
    let plane = ControlPlane::start(REFERENCE_VERSION)?;
    plane.install_berth()?;
    let nodes = (0..NODES).map(|at| node(&format!("n{at}")).label("rank", &at.to_string()));
    let residents = (0..NODES * PODS_PER_NODE)
        .map(|at| pod(&format!("resident-{at}")).cpu("100m").on(&format!("n{}", at % NODES)));
    let objects = nodes.chain(residents).chain((0..COSTLY_PODS).map(costly_pod));
    plane.api().create_all(&Vec::from_iter(objects))?;
    let (idle, busy) = (create_pods(&plane, "idle")?, create_pods(&plane, "busy")?);
    let replicas = GuardedReplicas::start(&plane, berth)?;

    let mut table = Table::new();
    let header = ["ENGINE", "LEADER'S CPU %", "BINDING", "MEDIAN MS", "ADDED MS", "P99 MS"];
    table.load_style(presets::ASCII_MARKDOWN).set_header(header);
    usage::cpu_once_idle(&replicas.leader)?;
    table.add_rows(measure(&plane, &replicas, "idle", &idle)?);

    plane.api().create(&profile(SCHEDULER, json!({})))?;
    let first = pod("costly-0");
    wait::until("the engine is busy", || {
        Ok(plane.api().get(&first)?.filter(Object::was_attempted))
    })?;
    table.add_rows(measure(&plane, &replicas, "busy", &busy)?);

    let labels = [("result", "admitted")];
    let admitted = replicas.leader.metrics()?.sum("berth_guarded_bindings_total", &labels);
    ensure!(admitted == Some(4.0 * BINDINGS as f64), "only {admitted:?} bindings were judged");
    println!("{table}");
    Ok(())
}

/// Its node affinity compares every node's label until the turn's steps have run out.
fn costly_pod(number: usize) -> Object {
    let terms = (NODES..2 * NODES).map(|rank| {
        json!({"matchExpressions": [{"key": "rank", "operator": "Gt", "values": [rank.to_string()]}]})
    });
    let required = json!({"nodeSelectorTerms": Value::from_iter(terms)});
    let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": required});
    pod(&format!("costly-{number}")).spec(json!({"affinity": {"nodeAffinity": affinity}}))
}

/// Another scheduler's pods, which take the ways in turn.
fn create_pods(plane: &ControlPlane, phase: &str) -> Result<Vec<Object>> {
    let names = (0..BINDINGS).flat_map(|at| WAYS.map(|way| format!("{way}-{phase}-{at}")));
    names.map(|name| plane.api().create(&pod(&name).scheduled_by("other").cpu("100m"))).collect()
}

fn measure(
    plane: &ControlPlane,
    replicas: &GuardedReplicas,
    phase: &str,
    pods: &[Object],
) -> Result<Vec<[String; 6]>> {
    let (began, cpu_before) = (Instant::now(), usage::cpu(&replicas.leader)?);
    let mut times = WAYS.map(|_| Vec::new());
    for (at, pod) in pods.iter().enumerate() {
        let sent = Instant::now();
        let refusal = bind(plane, pod, &format!("n{}", at % NODES), Via::Subresource)?;
        times[at % WAYS.len()].push(sent.elapsed());
        ensure!(refusal.is_none(), "{refusal:?}");
    }
    let load = (usage::cpu(&replicas.leader)? - cpu_before).div_duration_f64(began.elapsed());

    times.iter_mut().for_each(|times| times.sort_unstable());
    let percentile =
        |times: &[Duration], rank: usize| 1e3 * times[BINDINGS * rank / 100].as_secs_f64();
    let rows = WAYS.iter().zip(&times).map(|(way, own)| {
        let (median, slow) = (percentile(own, 50), percentile(own, 99));
        let [median, added, slow] =
            [median, median - percentile(&times[0], 50), slow].map(|ms| format!("{ms:.2}"));
        [phase.to_owned(), format!("{:.0}", 100.0 * load), (*way).to_owned(), median, added, slow]
    });
    Ok(rows.collect())
}
