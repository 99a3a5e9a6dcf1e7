//! Advice for replicas that keep each other away. To remove one would only make its replacement
//! wait instead, so what they need to hear is how many there are, and how many places.

use std::collections::BTreeSet;

use crate::{Advice, Pod, Symbol, View, text::counted};

/// Says `4 replicas, 3 zones`. A domain is a value of the node label `key`, or without one a node.
/// `obstacle` is the reason for which two replicas cannot share one.
pub(super) fn note_surplus(
    pod: &Pod,
    view: View<'_>,
    key: Option<&Symbol>,
    obstacle: &str,
    advice: &mut Advice<'_>,
) {
    let (mut domains, mut occupied) = (BTreeSet::new(), BTreeSet::new());
    let (mut replicas, mut is_rollout) = (advice.waiting_replicas, false);
    for id in view.nodes().iter() {
        let (node, pods) = (view.node(id), view.cluster.pods_on(id));
        if view.charge(4 + 2 * pods.len()).is_err() {
            return;
        }
        let Some(domain) = key.map_or(Some(&node.name), |key| node.labels.value(key)) else {
            continue;
        };
        domains.insert(domain);
        for replica in pods.iter().filter(|other| other.is_replica_of(pod)) {
            occupied.insert(domain);
            replicas += 1;
            is_rollout |= replica.owner != pod.owner;
        }
    }

    let noun = match key.and_then(|key| key.rsplit('/').next()) {
        None | Some("hostname") => "node",
        Some(noun @ ("zone" | "region" | "rack")) => noun,
        Some(_) => "domain",
    };
    let (replicas, places) = (counted(replicas, "replica"), counted(occupied.len(), noun));
    let way_out = if is_rollout {
        "The rollout can go on only if an old pod leaves first: set maxUnavailable to at least 1."
            .to_owned()
    } else {
        format!("Run fewer replicas or add a {noun}; removing one would not help.")
    };
    if occupied.len() == domains.len() {
        advice.note_root_cause(format!("{replicas}, {places}: {obstacle}. {way_out}"));
    } else {
        let others = counted(domains.len() - occupied.len(), &format!("other {noun}"));
        advice.note(format!(
            "{replicas}, {places}: {obstacle}, and something else keeps it out of {others}. {way_out}"
        ));
    }
}
