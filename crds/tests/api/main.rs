//! The API as its users meet it: specs go in as YAML, and verdicts come out as text.

mod arguments;
mod crd;
mod errors;
mod extenders;
mod gangs;
mod merging;
mod packing;
mod status;
mod warnings;

use berth_crds::{
    Catalog, Resolution, resolve_json,
    resolved::{ExtensionPoint::*, Profile},
};

/// The built-in plugins, and three of another crate.
fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.add("Rack", &[Filter, Score]).add("Fifo", &[QueueSort]).add("Quota", &[Filter]);
    catalog
}

fn resolve(spec: &str) -> Resolution {
    resolve_json("test", &serde_saphyr::from_str(spec).unwrap(), &catalog())
}

#[track_caller]
fn profile(spec: &str) -> Profile {
    resolve(spec).profile.unwrap_or_else(|errors| panic!("{spec} is refused: {errors:?}"))
}

fn errors(spec: &str) -> Vec<String> {
    resolve(spec).profile.err().iter().flatten().map(ToString::to_string).collect()
}

/// Checks that there is one finding, and how it begins.
#[track_caller]
fn assert_only(found: &[String], start: &str, spec: &str) {
    assert!(
        matches!(found, [one] if one.starts_with(start)),
        "{spec}\n got {found:#?}\nwant {start}"
    );
}

fn args(plugin: &str, args: &str) -> String {
    format!("pluginConfig: [{{name: {plugin}, args: {{{args}}}}}]")
}
