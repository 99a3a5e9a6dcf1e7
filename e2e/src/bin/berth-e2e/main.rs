//! The demo and the benchmarks.
//!
//! Under the name `berth` this binary is the operator itself. So the tests and the demo always run
//! the code of this checkout, with no second build.

mod bench;
mod demo;
mod workloads;

use std::env;
use std::process::ExitCode;

use anyhow::Result;
use berth_e2e::Berth;
use clap::Parser;

/// Runs berth on a throwaway control plane.
#[derive(Parser)]
enum Command {
    Demo(demo::Options),
    Bench(bench::Options),
    BenchGuard(bench::guard::Options),
}

fn main() -> ExitCode {
    if env::args_os().next().is_some_and(|name| name == "berth") {
        return berth::main(berth::Registry::default());
    }
    let result = match Command::parse() {
        Command::Demo(options) => demo::run(&options),
        Command::Bench(options) => bench::run(&options),
        Command::BenchGuard(options) => bench::guard::run(&options),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn this_berth() -> Result<Berth> {
    Ok(Berth::new(env::current_exe()?))
}
