//! berth and kube-scheduler on the same backlog of pods, each on a new control plane.
//!
//! The pods exist before the scheduler starts, so their creation does not limit it. Throughput runs
//! from the first binding to the last. CPU runs until the process is idle again, so it includes
//! Events, and what the scheduler spends on starting in the same cluster without the backlog is
//! subtracted. kube-scheduler has its rate limit lifted and otherwise its defaults, so it samples
//! nodes, where berth scores them all.

pub(crate) mod guard;
mod steady;
mod usage;

use std::collections::HashSet;
use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use berth_e2e::objects::{SCHEDULER, profile};
use berth_e2e::programs::REFERENCE_VERSION;
use berth_e2e::{Api, Berth, ControlPlane, KubeScheduler, Scheduler, runtime, wait};
use clap::ValueEnum;
use comfy_table::{Table, presets};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::core::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::Value;

use crate::workloads::{self, Objects, Workload};

/// Measure throughput, CPU and memory beside kube-scheduler's (Linux only)
#[derive(clap::Args)]
pub(crate) struct Options {
    /// The backlogs to schedule [default: all, and then the steady state]
    workloads: Vec<Workload>,
    /// Measure starting in a full cluster, following it, and placing single pods
    #[arg(long)]
    steady: bool,
    /// The size of the cluster
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(10..=5000))]
    nodes: u32,
    /// Report the median of so many runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The binary to measure [default: the operator as built into this program]
    #[arg(long, value_name = "FILE")]
    berth: Option<PathBuf>,
}

enum Implementation {
    KubeScheduler,
    Berth(Berth),
}

/// Pods a second, CPU milliseconds a pod, peak MiB, and the percentage of bound pods with an Event.
type Figures = [f64; 4];

pub(crate) fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, which only Linux has");
    if cfg!(debug_assertions) && options.berth.is_none() {
        eprintln!("warning: this measures a debug build; `cargo compare` makes a release build");
    }
    let berth = Implementation::Berth(
        options.berth.clone().map_or_else(crate::this_berth, |path| Ok(Berth::new(path)))?,
    );
    let is_all = options.workloads.is_empty() && !options.steady;
    let workloads = if is_all { Workload::value_variants() } else { &options.workloads };
    if !workloads.is_empty() {
        println!("{}", backlogs(&berth, workloads, options)?);
    }
    if is_all || options.steady {
        println!("{}", steady::compare(&berth, options)?);
    }
    Ok(())
}

fn backlogs(berth: &Implementation, workloads: &[Workload], options: &Options) -> Result<Table> {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header([
        "WORKLOAD",
        "PODS",
        "SCHEDULER",
        "PODS/S",
        "CPU MS/POD",
        "PEAK MIB",
        "EVENTS %",
    ]);
    for workload in workloads {
        let (name, objects) = (workload.name(), workload.objects(options.nodes));
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        // In turns, so that a change in the machine's load touches both.
        for run in 1..=options.runs {
            eprintln!("{name}: run {run} of {}", options.runs);
            theirs
                .push(measure(&Implementation::KubeScheduler, &objects).context("kube-scheduler")?);
            ours.push(measure(berth, &objects).context("berth")?);
        }
        let (theirs, ours) = (medians(&theirs), medians(&ours));
        let ratios = std::array::from_fn(|column| ours[column] / theirs[column]);
        for (label, figures) in [("kube-scheduler", theirs), ("berth", ours), ("ratio", ratios)] {
            let labels = [name.clone(), objects.backlog.len().to_string(), label.to_owned()];
            table.add_row(labels.into_iter().chain(figures.map(|figure| format!("{figure:.2}"))));
        }
    }
    Ok(table)
}

impl Implementation {
    fn spawn(&self, plane: &ControlPlane, profile: &Value) -> Result<Scheduler> {
        match self {
            Self::Berth(berth) => berth.spawn(plane),
            Self::KubeScheduler => {
                let mut profile = profile.clone();
                profile["percentageOfNodesToScore"] = 0.into();
                KubeScheduler::new(SCHEDULER, &profile).spawn(plane)
            }
        }
    }
}

fn measure(implementation: &Implementation, objects: &Objects) -> Result<Figures> {
    let plane = ControlPlane::start(REFERENCE_VERSION)?;
    let api = plane.api();
    plane.install_berth()?;
    api.create(&profile(SCHEDULER, objects.profile.clone()))?;
    api.create_all(&objects.cluster)?;
    let startup = usage::cpu_once_idle(&*implementation.spawn(&plane, &objects.profile)?.ready()?)?;

    api.create_all(&objects.backlog)?;
    let (scheduler, binding_time) =
        time_bindings(api, objects.fitting, || implementation.spawn(&plane, &objects.profile))?;
    // A scheduler is also idle while a slow API server holds up its Events, so those are awaited
    // first. Running out of time means that it has dropped some, which the last figure shows.
    let count_events =
        || anyhow::Ok(api.list("/api/v1/events?fieldSelector=reason%3DScheduled")?.len());
    let _ = wait::until("every Event is written", || {
        Ok((count_events()? >= objects.fitting).then_some(()))
    });
    let cpu = usage::cpu_once_idle(&scheduler)?.saturating_sub(startup);
    let events = count_events()?;
    Ok([
        (objects.fitting - 1) as f64 / binding_time.as_secs_f64(),
        1000.0 * cpu.as_secs_f64() / objects.backlog.len() as f64,
        usage::peak_mebibytes(&scheduler)?,
        100.0 * events as f64 / objects.fitting as f64,
    ])
}

/// Starts a scheduler, and times it from its first binding to its `count`th.
fn time_bindings(
    api: &Api,
    count: usize,
    start: impl FnOnce() -> Result<Scheduler>,
) -> Result<(Scheduler, Duration)> {
    let bound = watcher::Config::default().labels(workloads::BACKLOG).fields("spec.nodeName!=");
    let mut events = pin!(
        watcher(kube::Api::<PartialObjectMeta<Pod>>::all(api.client()), bound).default_backoff()
    );
    let mut next = || {
        runtime().block_on(async { tokio::time::timeout(wait::TIMEOUT, events.try_next()).await })
    };
    while !matches!(next()??, Some(watcher::Event::InitDone)) {}

    let scheduler = start()?;
    let (mut seen, mut first) = (HashSet::new(), None);
    while seen.len() < count {
        // The watcher recovers from its own errors.
        let event =
            next().with_context(|| format!("bindings stopped at {} of {count}", seen.len()))?;
        if let Ok(Some(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod))) = event {
            first.get_or_insert_with(Instant::now);
            seen.insert(pod.metadata.name);
        }
    }
    Ok((scheduler, first.context("no pod was to be bound")?.elapsed()))
}

fn medians<const N: usize>(runs: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|column| {
        let mut values: Vec<_> = runs.iter().map(|figures| figures[column]).collect();
        values.sort_by(f64::total_cmp);
        values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
    })
}
