//! The operator.

mod cli;
mod commands;
mod files;

use std::process::ExitCode;

use clap::Parser;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    cli::Cli::parse().execute()
}
