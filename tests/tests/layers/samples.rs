//! Shows on small crates in memory that the rules find what they should, and nothing else.

use crate::{modules::Crate, rules};

fn sample(files: &[(&str, &str)]) -> Crate {
    Crate::parse("src", &|wanted| {
        files.iter().find(|(file, _)| *file == wanted).map(|(_, text)| text.to_string())
    })
}

/// A crate in which `high` uses `low`, and `low` has this source.
fn with_low(source: &str) -> Crate {
    sample(&[
        ("src/lib.rs", "mod high; mod low; pub use high::Top;"),
        ("src/high/mod.rs", "mod top; pub use self::top::*;"),
        ("src/high/top.rs", "pub struct Top(crate::low::Bottom);"),
        ("src/low.rs", source),
    ])
}

#[test]
fn a_cycle_is_found_however_the_path_is_written() {
    for (source, cycles) in [
        ("use crate::high::Top;", 1),
        ("use crate::{Top as Renamed};", 1),
        ("use super::high::{self}; fn f(_: high::Top) {}", 1),
        ("use super::*; fn f(_: Top) {}", 1),
        ("fn f(_: Vec<super::Top>) {}", 1),
        ("fn f() { vec![(Pair { top: crate::Top::new() })]; }", 1),
        ("mod inner { use crate::Top; }", 1),
        ("use super::*; fn f(high: u8) -> u8 { high }", 0),
        ("use anyhow::anyhow;", 0),
        ("/// See [`crate::Top`].\npub struct Bottom;", 0),
        ("#[cfg(test)] mod tests { use crate::Top; }", 0),
        ("mod child { use super::Bottom; } pub struct Bottom(child::Part);", 0),
    ] {
        assert_eq!(rules::cycles(&with_low(source)).len(), cycles, "{source}");
    }
}

#[test]
fn a_cycle_below_the_top_level_is_reported_with_a_cause_for_each_edge() {
    let library = sample(&[
        ("src/lib.rs", "mod run;"),
        ("src/run/mod.rs", "mod a; mod b; mod c; use a::A;"),
        ("src/run/a.rs", "pub struct A(super::b::B);"),
        ("src/run/b.rs", "pub struct B(crate::run::c::C);"),
        ("src/run/c.rs", "pub struct C(Box<super::A>);"),
    ]);
    let expected = "cycle: run::a -> run::b -> run::c -> run::a
  run::a -> run::b: src/run/a.rs names super::b::B
  run::b -> run::c: src/run/b.rs names crate::run::c::C
  run::c -> run::a: src/run/c.rs names super::A";
    assert_eq!(rules::cycles(&library), [expected]);
}

#[test]
fn layers_must_list_every_module_after_those_that_it_uses() {
    let upwards = "high uses the higher layer low: src/high/top.rs names crate::low::Bottom";
    for (layers, expected) in [
        (&["low", "high"][..], &[][..]),
        (&["high", "low"], &[upwards]),
        (&["high"], &["low is missing from the table of layers"]),
        (&["low", "high", "gone"], &["gone is in the table of layers, but is not a module"]),
    ] {
        assert_eq!(rules::layer_violations(&with_low("pub struct Bottom;"), layers), expected);
    }
}

#[test]
fn only_inherent_impls_of_the_named_type_are_counted() {
    let library = with_low("impl crate::Top {} impl Top {} impl Drop for Top {} impl Bottom {}");
    assert_eq!(library.inherent_impls("Top"), ["src/low.rs", "src/low.rs"]);
}
