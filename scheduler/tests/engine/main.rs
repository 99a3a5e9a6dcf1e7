//! The engine as another crate sees it, driven by one simulated cluster. No test sleeps.

mod advice;
mod agreement;
mod binding;
mod devices;
mod dry_run;
mod evaluator;
mod extenders;
mod faults;
mod gangs;
mod hints;
mod memory;
mod placement;
mod preemption;
mod queue;
mod report;
mod resources;
mod restraint;
mod rules;
mod scoring;
mod sharing;
#[allow(dead_code, unused_imports, reason = "no single test needs every builder")]
mod support;
mod topology;
mod volumes;
