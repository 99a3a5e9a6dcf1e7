//! The operator and its command line, as a library.
//!
//! A binary with plugins of its own adds them to a [`Registry`] and calls [`main`]. It then has
//! every command that `berth` has, and they all know its plugins.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     berth::main(berth::Registry::default())
//! }
//! ```

// These macros panic on a closed pipe.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod cli;
mod cluster_args;
mod commands;
mod error;
mod files;
mod release;
mod run;
mod stored;

use std::process::ExitCode;

pub use berth_scheduler::Registry;
use clap::Parser;

/// Runs the command that the process's arguments name, with the plugins in `registry`.
pub fn main(registry: Registry) -> ExitCode {
    cli::Cli::parse().execute(registry)
}
