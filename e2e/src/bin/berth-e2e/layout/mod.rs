//! Writes the linker script that gathers the functions which the operator runs.
//!
//! The kernel maps a program in stretches of 64 KiB. Left alone, the functions that run are strewn
//! over nearly all stretches, and the whole binary is resident. So this runs the benchmark's
//! workloads under callgrind, and describes the functions that it saw by the words in their names.
//! Unlike the hashes in those names, the words outlast a new compiler or dependency.

mod patterns;

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use berth_e2e::objects::{SCHEDULER, profile};
use berth_e2e::programs::{self, REFERENCE_VERSION};
use berth_e2e::{Berth, ControlPlane, Signal, wait};
use clap::ValueEnum;

use self::patterns::{Function, Patterns};
use crate::workloads::Workload;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../operator/layout.ld");
/// What runs with other certificates, kubeconfigs and orders of pods than those of a trace.
const LIKELY: [&str; 7] = [
    "*4ring3rsa*",
    "*4ring10arithmetic*",
    "ring_core*bn_*",
    "ring_core*LIMB*",
    "*6webpki5error*",
    "*14KeyFingerprint*9PartialEq*",
    "*4sort8unstable*15berth_scheduler*",
];
/// More than one block of nodes, and than are scored without sampling.
const NODES: u32 = 120;

/// Rewrite operator/layout.ld from what a release build runs (needs valgrind and nm)
#[derive(clap::Args)]
pub(crate) struct Options {
    /// The release build to trace
    #[arg(long, value_name = "FILE", default_value = "target/release/berth")]
    berth: PathBuf,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let symbols = programs::run(Command::new("nm").arg("--print-size").arg(&options.berth))?;
    let mut traced = HashSet::new();
    for workload in Workload::value_variants() {
        eprintln!("tracing {}", workload.name());
        traced.extend(names_in(&trace(&options.berth, *workload)?).map(str::to_owned));
    }
    let functions = functions(&symbols, &traced);
    ensure!(
        functions
            .iter()
            .any(|it| it.runs && it.name.starts_with("_R") && it.name.contains("Engine")),
        "{} lacks the names that the rustflags of .cargo/config.toml give",
        options.berth.display()
    );
    let Patterns { idle, busy } = patterns::describe(&functions);
    eprintln!("{} patterns for idle functions, and {} for busy ones", idle.len(), busy.len());
    let section = |name: &str, patterns: &mut dyn Iterator<Item = &str>| {
        let lines: String = patterns.map(|pattern| format!(".text.{pattern}\n")).collect();
        format!(".text.{name} : {{ *(\n{lines}) }}\n")
    };
    // Assembly stands in plain `.text`, and callgrind hides the newest instructions from it.
    let script = format!(
        "/* Written by `cargo layout`. See docs/performance.md. */\n\
         SECTIONS {{\n.text.assembly : {{ *(.text) }}\n{}{}{}}} INSERT BEFORE .text;\n",
        section("likely", &mut LIKELY.into_iter()),
        section("idle", &mut idle.iter().map(String::as_str)),
        section("busy", &mut busy.iter().map(String::as_str)),
    );
    fs::write(SCRIPT, script).context(SCRIPT)?;
    Ok(())
}

/// What callgrind writes of an operator that starts, schedules a workload and is scraped.
fn trace(berth: &Path, workload: Workload) -> Result<String> {
    let (plane, objects) = (ControlPlane::start(REFERENCE_VERSION)?, workload.objects(NODES));
    let api = plane.api();
    plane.install_berth()?;
    let profile = api.create(&profile(SCHEDULER, objects.profile.clone()))?;
    api.create_all(&objects.cluster)?;
    api.create_all(&objects.backlog)?;

    let sandbox = plane.sandbox();
    std::os::unix::fs::symlink(berth.canonicalize()?, sandbox.path("berth"))?;
    let wrapper = sandbox.write(
        "traced",
        "#!/bin/sh\ncd \"${0%/*}\" && exec valgrind --quiet --tool=callgrind --demangle=no \
         --compress-strings=no --callgrind-out-file=trace ./berth \"$@\"\n",
    )?;
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
    let berth = Berth::new(wrapper);
    let is_alone = matches!(workload, Workload::Replicas);
    let mut operator = if is_alone { berth } else { berth.electing() }.start(&plane)?;
    wait::until("the pods have their Events, and the profile counts the others", || {
        let events = api.list("/api/v1/events?fieldSelector=reason%3DScheduled")?.len();
        let profiles = api.list(&profile.collection())?;
        let left = objects.backlog.len() - objects.fitting;
        let is_counted = profiles.iter().all(|it| it["status"]["pendingPods"] == left);
        Ok((events == objects.fitting && is_counted).then_some(()))
    })?;
    operator.metrics()?;
    operator.signal(Signal::Terminate)?;
    operator.wait()?;
    Ok(fs::read_to_string(sandbox.path("trace"))?)
}

fn names_in(trace: &str) -> impl Iterator<Item = &str> {
    // A recursive call is marked with a quote and its depth.
    trace.lines().filter_map(|line| line.strip_prefix("fn=")?.split('\'').next())
}

/// Reads nm's output. Functions with the same code share an address, and callgrind names just one.
fn functions<'a>(symbols: &'a str, traced: &HashSet<String>) -> Vec<Function<'a>> {
    let read = |line: &'a str| {
        let [address, size, "t" | "T", name] = *line.split(' ').collect::<Vec<_>>() else {
            return None;
        };
        Some((address, u64::from_str_radix(size, 16).ok()?, name))
    };
    let symbols = symbols.lines().filter_map(read);
    let running: HashSet<_> =
        symbols.clone().filter(|(.., name)| traced.contains(*name)).map(|(at, ..)| at).collect();
    symbols.map(|(at, size, name)| Function { name, size, runs: running.contains(at) }).collect()
}
