//! The engine as another crate sees it, driven by one simulated cluster. No test sleeps.

mod advice;
mod advice_order;
mod agreement;
mod binding;
mod budget;
mod consolidation;
mod custom_plugins;
mod devices;
mod dry_run;
mod evaluator;
mod extenders;
mod faults;
mod fragmentation;
mod fuzzing;
mod gangs;
mod guard;
mod hints;
mod kinds;
mod memory;
mod owners;
mod placement;
mod preemption;
mod queue;
mod quotas;
mod records;
mod rejections;
mod releases;
mod report;
mod resources;
mod restraint;
mod rules;
mod scoring;
mod shadow;
mod sharing;
mod simulation;
#[allow(dead_code, unused_imports, reason = "no single test needs every builder")]
mod support;
mod topology;
mod unreadable;
mod volumes;

// For the built-in plugin that `custom_plugins` compiles into this crate, whose paths start at `crate`.
use berth_scheduler::*;
