//! The demo and the benchmark do what the README and the docs say.

use std::process::Command;

use berth_e2e::programs::run;

fn command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_berth-e2e"))
}

#[test]
fn the_demo_shows_placements_a_preemption_diagnostics_and_reclaiming() {
    let shown = run(command().arg("demo")).unwrap();
    for fragment in [
        "batch-1 batch-2 batch-3",
        "was preempted on node-",
        "5 waiting",
        "Insufficient cpu",
        "Advice: ",
        "queue vision had borrowed, and queue speech needs it within its guarantee",
    ] {
        assert!(shown.contains(fragment), "{fragment:?} is not in:\n{shown}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_benchmark_runs_both_schedulers_to_the_last_event() {
    let table = run(command().args(["bench", "preemption", "--nodes=10", "--runs=1"])).unwrap();
    for scheduler in ["kube-scheduler", "berth"] {
        let row = table.lines().find(|row| row.contains(scheduler));
        assert!(
            row.is_some_and(|row| row.trim_end_matches([' ', '|']).ends_with(" 100.00")),
            "{table}"
        );
    }
}
