//! The command line: one variant of [`Command`] for each subcommand.

use std::{
    error::Error,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use berth_scheduler::Registry;
use clap::{Args, CommandFactory, Parser, Subcommand};
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::{commands, run};

/// How a command ends: with its own exit code, or with an error that is printed and exits with 1.
pub(crate) type Exit = Result<ExitCode, Box<dyn Error>>;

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
            Command::Validate(args) => args.run(&registry),
            Command::Import(args) => args.run(&registry.catalog()),
            Command::Completions { shell } => {
                // Written straight to standard output, it would panic on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "berth", &mut script);
                io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS).map_err(Into::into)
            }
        };
        exit.unwrap_or_else(|error| {
            eprintln!("error: {}", describe(&*error));
            ExitCode::FAILURE
        })
    }
}

/// An error and its causes on one line, leaving out a cause that its wrapper already quotes.
pub(crate) fn describe(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// kubectl's flags for finding a cluster.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig to read [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    /// Reads the configuration, without connecting.
    pub(crate) async fn config(&self) -> Result<kube::Config, Box<dyn Error>> {
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await?,
            (None, None) => kube::Config::infer().await?,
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
