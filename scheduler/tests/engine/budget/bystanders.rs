//! Another namespace's large objects do not have an ordinary pod deferred or given up.

use super::*;

/// Enough for any ordinary pod on a few nodes.
const SHORT: u64 = 10_000;

fn cluster_of(objects: impl IntoIterator<Item = Manifest>) -> Cluster {
    with_turns_of(SHORT, Registry::default(), 0).given(profile(), objects)
}

#[test]
fn a_placement_is_not_charged_for_the_pods_that_are_asked_about_it() {
    let selector = json!({"matchLabels": {"no": "pod"}});
    let rules = json!({
        "affinity": {"podAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": selector}]}},
        "tolerations": many(600, |at| json!({"key": at.to_string()})),
    });
    let waiting = (0..530).map(|at| pod(&format!("tenant/t{at}")).spec(rules.clone()));
    let mut cluster = given(profile(), waiting.chain([node("n")]));
    let urgent = (0..25).map(|at| pod(&format!("urgent{at}")).priority(9));
    cluster.wait_secs(20).apply(urgent.chain([pod("elsewhere/last").priority(8)]));
    assert_eq!(cluster.server.bound.last().unwrap(), "last");
}

#[test]
fn pods_with_thousands_of_labels_are_counted_like_any_others() {
    let labels = Value::from_iter((0..20_000).map(|at| (format!("k{at}"), "v")));
    let bound = (0..10).map(|at| {
        let large = pod(&format!("tenant/t{at}")).metadata(json!({"labels": labels}));
        large.labelled(&format!("app=x{at}")).on("a")
    });
    let objects = Vec::from_iter(bound.chain([node("a"), node("b")]));
    for terms in [1, 30] {
        cluster_of(objects.clone()).when(repelling_all(pod("p"), 0..terms)).then(BoundTo("b"));
    }
}

#[test]
fn a_port_that_is_open_on_thousands_of_addresses_is_looked_up_like_any_other() {
    let on = |address: &str| json!({"hostPort": 80, "hostIP": address});
    let ports = many(SHORT as usize, |at| on(&format!("10.0.{}.{}", at / 250, at % 250)));
    let large = pod("tenant/t").container(json!({"ports": ports})).on("n0");
    // With more than one block of nodes the index is read, and otherwise the pods are.
    for nodes in [1, 70] {
        let nodes = (0..nodes).map(|at| node(&format!("n{at}")));
        let mut cluster = cluster_of(nodes.chain([large.clone()]));
        let taken = Pending("didn't have free ports");
        for (address, expected) in [("10.0.7.7", taken), ("0.0.0.0", taken), ("10.1.0.0", Bound)] {
            let small = pod(address).selecting(&format!("{HOSTNAME}=n0"));
            cluster.when(small.container(json!({"ports": [on(address)]}))).then(expected);
        }
    }
}

#[test]
fn long_lists_of_terms_do_not_shield_their_pods_from_preemption() {
    let bound = (0..5).map(|at| repelling_all(pod(&format!("tenant/t{at}")), 0..500 + at).on("n"));
    cluster_of(bound.chain([node("n")])).when(pod("p").priority(9)).then(BoundTo("n"));
}
