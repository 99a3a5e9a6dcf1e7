//! What a process has used, from `/proc`.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_e2e::{Process, wait};

/// The unit of the times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

/// The CPU time of all its threads, once a second has passed in which that grew by a tick at most.
pub(super) fn cpu_once_idle(process: &Process) -> Result<Duration> {
    wait::within(Duration::from_secs(300), "the scheduler is idle", || {
        let before = cpu(process)?;
        sleep(Duration::from_secs(1));
        Ok(Some(cpu(process)?).filter(|&after| after <= before + TICK))
    })
}

pub(super) fn peak_mebibytes(process: &Process) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .context("the scheduler has ended")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

pub(super) fn cpu(process: &Process) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
    // User and system time are the 14th and 15th field. The second, a name, may hold spaces.
    let (_, from_third) = stat.rsplit_once(") ").context("/proc has an unknown format")?;
    let ticks: Result<u32, _> = from_third.split(' ').skip(11).take(2).map(str::parse::<u32>).sum();
    Ok(TICK * ticks?)
}
