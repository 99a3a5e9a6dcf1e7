//! Tests on a real control plane. They are one binary, so that they share a few control planes.
//!
//! The operator always runs as the ServiceAccount of `manifests/`, so a missing verb fails a test.

mod commands;
mod connecting;
#[cfg(target_os = "linux")]
mod consolidation;
mod deployment;
mod devices;
mod encodings;
mod examples;
mod explain;
mod extenders;
mod faults;
mod freshness;
mod gangs;
mod guard;
mod harness;
mod install;
mod isolation;
mod leadership;
mod lists;
mod native_gangs;
mod newer_devices;
mod observability;
mod odd_objects;
mod optional_apis;
mod owners;
mod parity;
mod preemption;
mod profiles;
mod proxy;
mod queues;
mod random;
mod released;
mod releases;
mod rollouts;
mod routing;
mod scheduling;
mod shadow;
mod snapshot;
mod soak;
mod tunnel;
mod volumes;

use std::env;

use berth_e2e::objects::{SCHEDULER, profile};
use berth_e2e::{Berth, Object, Scheduler, World};
use serde_json::Value;

/// The operator. Cargo builds this binary along with the tests, so it is never stale.
fn berth() -> Berth {
    Berth::new(env!("CARGO_BIN_EXE_berth-e2e"))
}

/// Starts the operator with the profile that pods name by default, and waits until that is ready.
///
/// It has listed every object that was created before. Later changes reach it on one watch per kind,
/// and watches are not ordered with each other: it may see a pod before a node that was created first.
fn serve(world: &World, spec: Value) -> (Scheduler, Object) {
    let profile = world.add(profile(SCHEDULER, spec));
    let operator = berth().start(world).unwrap();
    (operator, world.reports(&profile, "Ready", "True"))
}

/// A number from the environment.
fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |set| {
        set.parse().unwrap_or_else(|error| panic!("{variable}={set}: {error}"))
    })
}
