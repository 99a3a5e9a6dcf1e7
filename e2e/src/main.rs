//! Under the name `berth`, this binary is the operator: the one that the tests run.

use std::process::ExitCode;

fn main() -> ExitCode {
    berth::main(berth::Registry::default())
}
