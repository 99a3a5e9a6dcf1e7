//! Counts the instructions of decisions, by running this program again under callgrind.

use std::{error::Error, fs, process::Command};

use crate::{USUAL, workloads::Workload};

/// The section that callgrind runs.
pub(crate) const SUBJECT: &str = "be-counted";

/// Callgrind writes its counts to the next numbered file at each call, and starts again from 0.
#[inline(never)]
fn dump_counts() {
    std::hint::black_box(SUBJECT);
}

pub(crate) fn be_counted(workloads: &[&Workload]) {
    let mut driver = USUAL.start();
    workloads.iter().for_each(|workload| drop(workload.run(&mut driver, USUAL, dump_counts)));
}

pub(crate) fn run(workloads: &[&Workload]) -> Result<(), Box<dyn Error>> {
    let stem = concat!(env!("CARGO_TARGET_TMPDIR"), "/callgrind");
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--collect-atstart=no"])
        .arg("--toggle-collect=engine::driver::counted_step")
        .arg("--dump-before=engine::instructions::dump_counts")
        .arg(format!("--callgrind-out-file={stem}"))
        .arg(std::env::current_exe()?)
        .args(["--bench", SUBJECT])
        .args(workloads.iter().map(|workload| workload.name))
        .status()
        .map_err(|error| format!("running valgrind: {error}"))?;
    if !status.success() {
        return Err(format!("valgrind ended with {status}").into());
    }

    println!("\nInstructions of a decision, at 5,000 nodes");
    println!("{:20}{:>12}{:>10}  for callgrind_annotate", "", "in all", "per node");
    for (at, workload) in workloads.iter().enumerate() {
        let profile = format!("{stem}.{}", 2 * (at + 1));
        fs::rename(&profile, format!("{stem}.{}", workload.name))?;
        let profile = format!("{stem}.{}", workload.name);
        let counts = fs::read_to_string(&profile)?;
        let total = counts.lines().find_map(|line| line.strip_prefix("totals: "));
        let (_, measured) = workload.decisions();
        let each = total.ok_or("callgrind wrote no total")?.parse::<f64>()? / measured as f64;
        println!("{:20}{each:12.0}{:10.1}  {profile}", workload.name, each / USUAL.nodes as f64);
    }
    Ok(())
}
