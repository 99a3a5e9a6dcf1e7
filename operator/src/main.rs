//! The `berth` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    berth::main(berth::Registry::default())
}
