//! Queues count devices whether they come from a device plugin or from claims.

use std::collections::BTreeMap;

use super::*;
use crate::{
    quotas::queue,
    support::generator::{Dice, for_seeds},
};

fn with_devices(class: Manifest, queue: Manifest) -> Cluster {
    given(profile(), [node("n"), slice("n", &[0; 8]), class, queue])
}

#[test]
fn a_limit_may_name_a_classs_devices_in_any_of_four_ways() {
    let annotated =
        class().metadata(json!({"annotations": {"scheduling.berth.dev/counts-as": GPU}}));
    for (class, resource) in [
        (backing(), GPU),
        (annotated, GPU),
        (class(), "deviceclass.resource.kubernetes.io/gpu"),
        (class(), "gpu.deviceclass.resource.k8s.io/devices"),
    ] {
        let mut cluster = with_devices(class, queue("default").limited(format!("{resource}=3")));
        cluster
            .apply([claim("first", json!([{"count": 2}])), claim("second", json!([{"count": 2}]))]);
        cluster.when(pod("p").claiming("first")).then(Bound);
        cluster.when(pod("q").claiming("second")).then(Pending("over its limit"));
        let status = cluster.queue_status("default");
        assert_eq!([&status["used"][resource], &status["share"]], ["2", "0.250"]);
    }
}

#[test]
fn plugins_backed_resources_and_claims_add_up_and_a_shared_claim_counts_once() {
    let mut cluster = with_devices(backing(), queue("default").limited(4));
    cluster.apply([node("plugin").with(&format!("{GPU}=2")), one_gpu("shared"), one_gpu("more")]);
    cluster.when(gpus("from-plugin", 2).selecting("kubernetes.io/hostname=plugin")).then(Bound);
    cluster.when(gpus("backed", 1)).then(BoundTo("n"));
    cluster
        .when(pod("first").claiming("shared"))
        .then(Bound)
        .when(pod("second").claiming("shared"))
        .then(Bound);
    cluster.when(pod("over").claiming("more")).then(Pending("over its limit"));
    assert_eq!(cluster.queue_status("default")["share"], "0.400");
    cluster.delete(pod("first")).then(Pending("over its limit")).delete(pod("second")).then(Bound);
}

#[test]
fn a_claim_counts_with_the_most_that_it_may_get_until_it_is_allocated() {
    let ways = json!([[{"name": "few", "count": 1}, {"name": "many", "count": 3}]]);
    let mut cluster = with_devices(backing(), queue("default").limited(4));
    cluster.apply(["a", "b", "c"].map(|name| claim(name, ways.clone())));
    cluster.apply(["a", "b", "c"].map(|name| pod(name).claiming(name))).wait_secs(3);
    cluster.expect("a", Bound).expect("b", Bound).expect("c", Pending("The pod asks for 3"));
    assert_eq!(cluster.queue_status("default")["used"][GPU], "2");
}

/// A node with two devices, both borrowed by team `a`, while team `b` is guaranteed two.
fn lent(profile: Manifest, with_gpu: impl Fn(Manifest) -> Manifest) -> Cluster {
    let supply = [node("n"), slice("n", &[0, 0]), backing()];
    let mut cluster =
        given(profile, supply.into_iter().chain([queue("a"), queue("b").guaranteed(2)]));
    cluster.apply(["a/old0", "a/old1", "a/again", "b/p", "b/q"].map(|key| {
        let (namespace, name) = key.split_once('/').unwrap();
        one_gpu(name).metadata(json!({"namespace": namespace}))
    }));
    cluster.apply(["a/old0", "a/old1"].map(|name| with_gpu(pod(name))));
    cluster
}

/// Deletes the victims' claims, as their controller does a moment after the pods.
fn free_claims(cluster: &mut Cluster) {
    let evicted = cluster.server.evicted.clone();
    let is_left = |claim: &&Manifest| evicted.iter().any(|it| claim.consumers() == [it.as_str()]);
    for claim in Vec::from_iter(cluster.claims().into_iter().filter(is_left).cloned()) {
        cluster.delete(claim);
    }
}

#[test]
fn devices_that_were_lent_are_taken_back_once_and_held_until_they_are_free() {
    let claiming = |pod: Manifest| pod.clone().claiming(pod.name());
    let extended = |pod: Manifest| pod.requesting(&format!("{GPU}=1"));
    for with_gpu in [&claiming as &dyn Fn(Manifest) -> Manifest, &extended] {
        let mut cluster = lent(profile(), with_gpu);
        cluster
            .when(with_gpu(pod("b/p")))
            .when(with_gpu(pod("a/again").priority(-1)))
            .wait_secs(30);
        assert_eq!(cluster.expect("b/p", NominatedTo("n")).server.evicted.len(), 1);
        free_claims(&mut cluster);
        cluster.wait_secs(11).expect("b/p", Bound).expect("a/again", Pending(NO_DEVICES));
        assert_eq!(cluster.server.evicted.len(), 1);
    }
}

#[test]
fn two_pods_or_a_gang_take_back_two_devices_of_one_node() {
    let claiming = |pod: Manifest| pod.clone().claiming(pod.name());
    for label in ["", "scheduling.x-k8s.io/pod-group=g"] {
        let mut cluster = lent(profile().enabling("Coscheduling"), claiming);
        cluster.when(object(Kind::PodGroup, "b/g").spec(json!({"minMember": 2})));
        cluster.apply(["b/p", "b/q"].map(|name| claiming(pod(name).labelled(label))));
        for _ in 0..2 {
            free_claims(cluster.wait_secs(30));
        }
        cluster.wait_secs(11).expect("b/p", Bound).expect("b/q", Bound);
        assert_eq!(cluster.server.evicted.len(), 2);
    }
}

#[test]
fn the_clusters_devices_are_counted_right_after_any_history() {
    for_seeds(10, |seed| {
        let mut dice = Dice::new(seed, 3);
        let mut cluster = given(profile(), [backing(), queue("default").guaranteed(1000)]);
        // What each node offers itself, and each slice's node, if it has one, and devices.
        let (mut nodes, mut slices) = (BTreeMap::new(), BTreeMap::new());
        for _ in 0..40 {
            let (name, slice_name) = (dice.node_name(), dice.one_of(["s0", "s1", "s2", "s3"]));
            match dice.within(0..6) {
                0 | 1 => {
                    let offered = dice.one_of([0, 0, 2]);
                    cluster.when(node(&name).with(&format!("{GPU}={offered}")));
                    nodes.insert(name, offered);
                }
                2 => _ = (cluster.delete(node(&name)), nodes.remove(&name)),
                3 => _ = (cluster.delete(slice(slice_name, &[])), slices.remove(slice_name)),
                _ => {
                    let (node, count) = (dice.percent(75).then_some(name), dice.within(1..9));
                    let reach =
                        json!({"nodeName": node, "allNodes": node.is_none().then_some(true)});
                    cluster.when(slice(slice_name, &vec![0; count]).spec(reach));
                    slices.insert(slice_name, (node, count));
                }
            }
            let counts = |node: &Option<String>| node.iter().all(|it| nodes.get(it) == Some(&0));
            let devices = slices.values().filter(|(node, _)| counts(node)).map(|(_, count)| count);
            let expected =
                format!("the cluster has {}.", devices.chain(nodes.values()).sum::<usize>());
            let status = cluster.wait_secs(2).queue_status("default");
            let message = status["conditions"][1]["message"].as_str().unwrap();
            assert!(message.ends_with(&expected), "{message} Expected: {expected}");
        }
    });
}
