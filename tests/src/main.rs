//! The `berth` command under another name: cargo builds for a crate's tests only its own binaries.

fn main() -> std::process::ExitCode {
    berth::main(berth::Registry::default())
}
