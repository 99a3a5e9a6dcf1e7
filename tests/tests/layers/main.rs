//! Holds the library crates to their architecture, by reading which module uses which.

mod modules;
mod rules;
mod samples;

use std::{fs, path::Path};

use crate::modules::Crate;

/// The scheduler's top-level modules, lowest first. Each may use only those before it.
const SCHEDULER_LAYERS: &[&str] = &[
    "intern",
    "time",
    "text",
    "recent",
    "budget",
    "quantity",
    "release",
    "expression",
    "object",
    "io",
    "cluster",
    "framework",
    "preemption",
    "plugins",
    "queue",
    "metrics",
    "state",
    "planner",
    "shares",
    "extenders",
    "binding",
    "evictions",
    "guard",
    "commit",
    "events",
    "diagnostics",
    "engine",
    "simulation",
    "shadow",
];

fn workspace_crate(folder: &str) -> Crate {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    Crate::parse(&format!("{folder}/src"), &|file| fs::read_to_string(workspace.join(file)).ok())
}

#[track_caller]
fn assert_none(violations: &[String]) {
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

#[test]
fn the_modules_of_crds_form_no_cycle() {
    assert_none(&rules::cycles(&workspace_crate("crds")));
}

#[test]
fn the_modules_of_protobuf_form_no_cycle() {
    assert_none(&rules::cycles(&workspace_crate("protobuf")));
}

#[test]
fn the_modules_of_the_operator_form_no_cycle() {
    assert_none(&rules::cycles(&workspace_crate("operator")));
}

#[test]
fn the_modules_of_the_scheduler_form_no_cycle() {
    assert_none(&rules::cycles(&workspace_crate("scheduler")));
}

#[test]
fn each_layer_of_the_scheduler_uses_only_lower_ones() {
    assert_none(&rules::layer_violations(&workspace_crate("scheduler"), SCHEDULER_LAYERS));
}

#[test]
fn the_engine_has_one_impl_block() {
    let scheduler = workspace_crate("scheduler");
    let files = scheduler.inherent_impls("Engine");
    assert!(
        files.len() == 1,
        "expected one `impl Engine`, so that each part owns its state, but found these: {files:#?}"
    );
}
