//! What a scheduler costs without a backlog: to start in a full cluster, to follow it, and to place
//! one pod at a time.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use berth_e2e::objects::{SCHEDULER, pod, profile};
use berth_e2e::programs::REFERENCE_VERSION;
use berth_e2e::{Api, ControlPlane, Object, Watch, realistic, wait};
use comfy_table::{Table, presets};
use serde_json::json;

use super::{Implementation, Options, medians, usage};

const PODS_PER_NODE: u32 = 16;
const REPLICAS: u32 = 20;
const SINGLE_PODS: usize = 31;
/// For 250 ms after a write, berth reads its watches at once. A pod sent in that time would flatter it.
const BETWEEN_SINGLE_PODS: Duration = Duration::from_millis(400);

const FIGURES: [&str; 7] = [
    "CPU for an update that changes nothing, microseconds",
    "From launch to the first binding, seconds",
    "Own CPU for that start, seconds",
    "The API server's CPU for that start, seconds",
    "Heap, MiB",
    "Median wait of a single pod, milliseconds",
    "The same amid updates",
];

pub(super) fn compare(berth: &Implementation, options: &Options) -> Result<Table> {
    let mut plane = ControlPlane::start(REFERENCE_VERSION)?;
    plane.install_berth()?;
    let node_name = |at| format!("node-{}", at % options.nodes);
    let nodes: Vec<_> = (0..options.nodes).map(|at| realistic::node(&node_name(at))).collect();
    let pods: Vec<_> = (0..options.nodes * PODS_PER_NODE)
        .map(|at| {
            realistic::pod(&format!("pod-{at}"), &format!("app-{}", at / REPLICAS), &node_name(at))
        })
        .collect();
    for objects in [&[profile(SCHEDULER, json!({}))], &nodes[..], &pods] {
        plane.api().create_all(objects)?;
    }

    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    let updated = &pods[..pods.len() / 2];
    for run in 1..=options.runs {
        eprintln!("steady state: run {run} of {}", options.runs);
        let reference = measure(&Implementation::KubeScheduler, &mut plane, updated);
        theirs.push(reference.context("kube-scheduler")?);
        ours.push(measure(berth, &mut plane, updated).context("berth")?);
    }
    let mut table = Table::new();
    let title = format!("WITH {} RUNNING PODS", pods.len());
    table.load_style(presets::ASCII_MARKDOWN).set_header([
        &title,
        "KUBE-SCHEDULER",
        "BERTH",
        "RATIO",
    ]);
    for (label, (theirs, ours)) in
        FIGURES.into_iter().zip(medians(&theirs).into_iter().zip(medians(&ours)))
    {
        let figures = [theirs, ours, ours / theirs].map(|figure| format!("{figure:.2}"));
        table.add_row([label.to_owned()].into_iter().chain(figures));
    }
    Ok(table)
}

fn measure(
    implementation: &Implementation,
    plane: &mut ControlPlane,
    updated: &[Object],
) -> Result<[f64; FIGURES.len()]> {
    let api = plane.api().clone();
    let first = api.create(&pod("first"))?;
    let mut watch = Watch::after(&api, &first)?;
    let (launched, server_before) = (Instant::now(), usage::cpu(plane.apiserver())?);
    let scheduler = implementation.spawn(plane, &json!({}))?;
    await_binding(&mut watch)?;
    let (start, server) = (launched.elapsed(), usage::cpu(plane.apiserver())? - server_before);
    let to_start = usage::cpu_once_idle(&scheduler)?;

    // No scheduler reads this field.
    api.patch_statuses(updated, &json!({"message": first["metadata"]["uid"]}))?;
    let to_follow = usage::cpu_once_idle(&scheduler)? - to_start;

    let wait = median_wait(&api)?;
    let wait_amid_updates = thread::scope(|scope| {
        let waiting = scope.spawn(|| median_wait(&api));
        for (round, pods) in
            updated.chunks(40).cycle().enumerate().take_while(|_| !waiting.is_finished())
        {
            api.patch_statuses(pods, &json!({"message": format!("round {round}")}))?;
        }
        waiting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    api.delete(&first)?;
    Ok([
        1e6 * to_follow.as_secs_f64() / updated.len() as f64,
        start.as_secs_f64(),
        to_start.as_secs_f64(),
        server.as_secs_f64(),
        usage::heap_mebibytes(&scheduler)?,
        wait,
        wait_amid_updates,
    ])
}

fn median_wait(api: &Api) -> Result<f64> {
    let waits: Vec<_> = (0..SINGLE_PODS).map(|at| wait_of_one(api, at)).collect::<Result<_>>()?;
    Ok(medians(&waits)[0])
}

/// Milliseconds from the answer to a pod's creation until a watch shows it bound.
fn wait_of_one(api: &Api, at: usize) -> Result<[f64; 1]> {
    let pod = pod(&format!("single-{at}")).cpu("10m");
    let mut watch = Watch::of_future(api, &pod)?;
    api.create(&pod)?;
    let created = Instant::now();
    await_binding(&mut watch)?;
    let waited = created.elapsed();
    api.delete(&pod)?;
    sleep(BETWEEN_SINGLE_PODS);
    Ok([1e3 * waited.as_secs_f64()])
}

fn await_binding(watch: &mut Watch) -> Result<()> {
    while watch.next(wait::TIMEOUT)?.context("a pod was not bound")?.node_name().is_none() {}
    Ok(())
}
