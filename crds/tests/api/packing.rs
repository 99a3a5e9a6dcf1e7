//! `spec.consolidation`, and the arguments of Fragmentation.

use std::time::Duration;

use crate::{args, assert_only, errors, profile};

#[test]
fn consolidation_only_reports_unless_it_is_told_to_evict() {
    assert_eq!(profile("").consolidation, None);
    let defaults = profile("consolidation: {}").consolidation.unwrap();
    assert_eq!(
        (defaults.evicts, defaults.after, defaults.max_nodes),
        (false, Duration::from_secs(600), 3)
    );
    assert!(profile("consolidation: {mode: Evict}").consolidation.unwrap().evicts);
    for (given, field) in [
        ("mode: evict", "mode"),
        ("after: 1d", "after"),
        ("timeout: 0s", "timeout"),
        ("maxNodes: 0", "maxNodes"),
        ("alsoMove: [Pods]", "alsoMove[0]"),
    ] {
        let found = errors(&format!("consolidation: {{{given}}}"));
        assert_only(&found, &format!("spec.consolidation.{field}"), given);
    }
}

#[test]
fn fragmentation_needs_distinct_extended_resources() {
    let with = |given| {
        format!(
            "plugins: {{score: {{enabled: [{{name: Fragmentation}}]}}}}\n{}",
            args("Fragmentation", given)
        )
    };
    let resolved = profile(&with("resources: [{name: a.io/gpu, weight: 2}]"));
    assert_eq!(resolved.args.fragmentation_resources, [("a.io/gpu".to_owned(), 2)]);
    for (given, field) in [
        ("", ""),
        ("resources: [{name: cpu}]", ".resources[0].name"),
        ("resources: [{name: a.io/gpu}, {name: a.io/gpu}]", ".resources[1].name"),
    ] {
        assert_only(&errors(&with(given)), &format!("spec.pluginConfig[0].args{field}"), given);
    }
}
