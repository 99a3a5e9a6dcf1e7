//! What a process has used.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_e2e::{Process, wait};

/// What timers and probes may use in a second.
const IDLE: Duration = Duration::from_millis(5);

/// The CPU time of all its threads, once a second has passed in which that grew by next to nothing.
pub(super) fn cpu_once_idle(process: &Process) -> Result<Duration> {
    wait::within(Duration::from_secs(300), "the scheduler is idle", || {
        let before = cpu(process)?;
        sleep(Duration::from_secs(1));
        Ok(Some(cpu(process)?).filter(|&after| after <= before + IDLE))
    })
}

pub(super) fn peak_mebibytes(process: &Process) -> Result<f64> {
    mebibytes(process, "VmHWM:")
}

/// Resident memory without the program's own file.
pub(super) fn heap_mebibytes(process: &Process) -> Result<f64> {
    mebibytes(process, "RssAnon:")
}

fn mebibytes(process: &Process, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let size = status.lines().find_map(|line| line.strip_prefix(field));
    Ok(size.context("the process has ended")?.trim_end_matches("kB").trim().parse::<f64>()?
        / 1024.0)
}

/// From the process's CPU clock, since the steps of 10 ms in `/proc` are too coarse for berth.
#[cfg(target_os = "linux")]
pub(super) fn cpu(process: &Process) -> Result<Duration> {
    let id = nix::unistd::Pid::from_raw(process.id().try_into()?);
    Ok(nix::time::clock_getcpuclockid(id)?.now()?.into())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn cpu(_: &Process) -> Result<Duration> {
    anyhow::bail!("only Linux tells another process's CPU time")
}
