//! Tests on a real control plane. They are one binary, so that they share a few control planes.

mod harness;

use berth_e2e::Berth;

/// The operator. Cargo builds this binary along with the tests, so it is never stale.
fn berth() -> Berth {
    Berth::new(env!("CARGO_BIN_EXE_berth-e2e"))
}
