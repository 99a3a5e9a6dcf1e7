//! The rules for dependencies between modules. Each gives a message for every violation.
//!
//! Both compare siblings, each taken with all the modules below it. A module and its own
//! descendants may use each other freely.

use std::collections::BTreeMap;

use pathfinding::directed::bfs::bfs_loop;

use crate::modules::Crate;

/// For each module, the siblings that it uses, with one place where it does.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

/// Describes the shortest cycle through each module that is part of one.
pub(crate) fn cycles(library: &Crate) -> Vec<String> {
    let graph = sibling_graph(library);
    let used_by = |module: &&String| graph.get(*module).into_iter().flat_map(BTreeMap::keys);
    let mut messages = BTreeMap::new();
    for cycle in graph.keys().filter_map(|module| bfs_loop(&module, used_by)) {
        let names: Vec<_> = cycle.iter().map(|module| module.as_str()).collect();
        let mut message = format!("cycle: {}", names.join(" -> "));
        for [from, to] in names.array_windows() {
            message += &format!("\n  {from} -> {to}: {}", graph[*from][*to]);
        }
        // A cycle is found from each of its members, and should be reported once.
        let mut members = names[1..].to_vec();
        members.sort_unstable();
        messages.entry(members).or_insert(message);
    }
    messages.into_values().collect()
}

/// Describes where the top-level modules depart from `layers`, which lists them lowest first.
pub(crate) fn layer_violations(library: &Crate, layers: &[&str]) -> Vec<String> {
    let graph = sibling_graph(library);
    let height = |module: &str| layers.iter().position(|layer| *layer == module);
    let mut messages = Vec::new();
    for module in library.top_level_modules() {
        let Some(own_height) = height(module) else {
            messages.push(format!("{module} is missing from the table of layers"));
            continue;
        };
        for (used, place) in graph.get(module).into_iter().flatten() {
            if height(used).is_some_and(|height| height > own_height) {
                messages.push(format!("{module} uses the higher layer {used}: {place}"));
            }
        }
    }
    for layer in layers {
        if !library.top_level_modules().any(|module| module == *layer) {
            messages.push(format!("{layer} is in the table of layers, but is not a module"));
        }
    }
    messages
}

fn sibling_graph(library: &Crate) -> Graph {
    let mut graph = Graph::new();
    for dependency in library.dependencies() {
        let (from, to) = (dependency.from, &dependency.to);
        // The two paths part at a pair of siblings, unless one module contains the other.
        if let Some(depth) = from.iter().zip(to).position(|(from, to)| from != to) {
            let used = graph.entry(from[..=depth].join("::")).or_default();
            used.entry(to[..=depth].join("::"))
                .or_insert_with(|| format!("{} names {}", dependency.file, dependency.mention));
        }
    }
    graph
}
