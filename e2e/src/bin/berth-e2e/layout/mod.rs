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
use serde_json::json;

use self::patterns::Function;
use crate::workloads::Workload;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../operator/layout.ld");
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
    let functions: Vec<_> = symbols.lines().filter_map(|line| function(line, &traced)).collect();
    ensure!(
        functions
            .iter()
            .any(|it| it.runs && it.name.starts_with("_R") && it.name.contains("Engine")),
        "{} lacks the names that the rustflags of .cargo/config.toml give",
        options.berth.display()
    );
    let patterns = patterns::describe(&functions);
    let lines: String = patterns.iter().map(|pattern| format!(".text.{pattern}\n")).collect();
    // Assembly stands in plain `.text`, and callgrind hides the newest instructions from it.
    let script = format!(
        "/* Written by `cargo layout`. See docs/performance.md. */\n\
         SECTIONS {{ .text.busy : {{ *(\n.text\n{lines}) }} }} INSERT BEFORE .text;\n"
    );
    fs::write(SCRIPT, script).context(SCRIPT)?;
    eprintln!("wrote {} patterns", patterns.len());
    Ok(())
}

/// What callgrind writes of an operator that starts, schedules a workload and is scraped.
fn trace(berth: &Path, workload: Workload) -> Result<String> {
    let (plane, objects) = (ControlPlane::start(REFERENCE_VERSION)?, workload.objects(NODES));
    let api = plane.api();
    plane.install_berth()?;
    api.create(&profile(SCHEDULER, json!({})))?;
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
    let mut operator = Berth::new(wrapper).electing().start(&plane)?;
    wait::until("the pods have their Events, and the profile counts the others", || {
        let events = api.list("/api/v1/events?fieldSelector=reason%3DScheduled")?.len();
        let profiles = api.list(&profile(SCHEDULER, json!({})).collection())?;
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

/// Reads a line of nm's.
fn function<'a>(line: &'a str, traced: &HashSet<String>) -> Option<Function<'a>> {
    let [_, size, "t" | "T", name] = *line.split(' ').collect::<Vec<_>>() else { return None };
    Some(Function { name, size: u64::from_str_radix(size, 16).ok()?, runs: traced.contains(name) })
}
