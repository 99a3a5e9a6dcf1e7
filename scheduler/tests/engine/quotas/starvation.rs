//! A gang that has waited long holds room only as far as its queue could keep it.

use super::*;

/// Two nodes of 4 GPUs, of which a pod in no queue fills one. A gang of team `a` starves for both.
fn starving(queues: [Manifest; 2]) -> Cluster {
    let profile = gangs().configuring("Coscheduling", json!({"starvationTimeoutSeconds": 60}));
    let members = ["a/g0", "a/g1"].map(|name| job(name, 4).in_gang("g").created_at(0));
    let others =
        [gpu_node("n0", 4), gpu_node("n1", 4), job("x/busy", 4).running("n0", 0), group("a/g", 2)];
    let mut cluster = given(profile, queues.into_iter().chain(others).chain(members));
    cluster.wait_secs(61);
    cluster
}

#[test]
fn held_room_goes_to_a_pod_that_could_reclaim_it() {
    let held = Pending("Insufficient");
    for (a, b, expected) in [
        (queue("a"), queue("b"), held),
        (queue("a").guaranteed(8), queue("b").guaranteed(1), held),
        (queue("a").guaranteed(4), queue("b").guaranteed(1), Bound),
        (queue("a").limited(7), queue("b"), Bound),
    ] {
        starving([a, b]).when(job("b/p", 1).priority(9).created_at(61)).then(expected);
    }
}

#[test]
fn a_borrowing_gang_gets_its_turn() {
    let mut cluster = starving([queue("a"), queue("b")]);
    cluster.when(job("b/p", 1).created_at(61)).delete(pod("x/busy")).wait_secs(11);
    assert_eq!(cluster.server.bound, ["g0", "g1"]);
    assert_eq!(cluster.server.evicted, [""; 0]);
}

#[test]
fn held_room_does_not_raise_the_share_for_which_running_pods_are_reclaimed() {
    let mut cluster = starving([queue("a"), queue("b")]);
    let on_own_node = |pod: Manifest| pod.selecting("kubernetes.io/hostname=small");
    cluster.apply([gpu_node("small", 1), job("a/runs", 1).running("small", 0)]);
    cluster.when(on_own_node(job("b/p", 1)).created_at(61)).wait_secs(11);
    assert_eq!(cluster.server.evicted, [""; 0]);
}

#[test]
fn held_room_counts_against_the_limit_and_not_against_the_guarantee() {
    let elsewhere = [gpu_node("small", 1), job("b/borrowed", 1).running("small", 0)];
    let pod = job("a/p", 1).selecting("kubernetes.io/hostname=small").created_at(61);
    for (a, expected) in [
        (queue("a").guaranteed(2), Bound),
        (queue("a").guaranteed(2).limited(8), Pending("8 more held for a gang")),
    ] {
        let mut cluster = starving([a, queue("b")]);
        cluster.apply(elsewhere.clone()).when(pod.clone()).wait_secs(11).expect("a/p", expected);
    }
}
