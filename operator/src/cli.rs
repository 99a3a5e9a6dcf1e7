//! The command line: one variant of [`Command`] for each subcommand.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use berth_scheduler::Registry;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    commands,
    error::{Exit, describe, is_closed_pipe, remark},
    run,
};

/// What a shell reports for a program that SIGPIPE has ended.
const CLOSED_PIPE: u8 = 141;

/// Runs a scheduler for each SchedulerProfile, and explains what it decides.
#[derive(Debug, Parser)]
#[command(name = "berth", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the operator
    Run(Box<run::Args>),
    /// Save what scheduling needs of a cluster, without env values, commands or Secrets
    Snapshot(commands::snapshot::Args),
    /// Schedule a snapshot or manifests under one profile, or several side by side
    Simulate(commands::simulate::Args),
    /// Say why a pod is pending and what would fix it, or how its node ranks
    Explain(commands::explain::Args),
    /// Follow a cluster without writing to it, and compare its scheduler's decisions with berth's
    Shadow(commands::shadow::Args),
    /// Check profiles as the operator would, without a cluster
    Validate(commands::validate::Args),
    /// Turn a KubeSchedulerConfiguration into profiles
    Import(commands::import::Args),
    /// Print a shell's completion script
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

impl Cli {
    pub(crate) fn execute(self, registry: Registry) -> ExitCode {
        let exit: Exit = match self.command {
            Command::Run(args) => run::run(*args, registry),
            Command::Snapshot(args) => args.run(),
            Command::Simulate(args) => args.run(&registry),
            Command::Explain(args) => args.run(&registry),
            Command::Shadow(args) => args.run(&registry),
            Command::Validate(args) => args.run(&registry),
            Command::Import(args) => args.run(&registry.catalog()),
            Command::Completions { shell } => {
                // clap_complete panics if its writer fails, as a closed pipe does, so the script is
                // buffered first.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "berth", &mut script);
                io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS).map_err(Into::into)
            }
        };
        exit.unwrap_or_else(|error| {
            if is_closed_pipe(&*error) {
                return ExitCode::from(CLOSED_PIPE);
            }
            remark!("error: {}", describe(&*error));
            ExitCode::FAILURE
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }
}
