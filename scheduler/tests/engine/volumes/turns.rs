//! The search among free volumes, within a turn's budget.

use berth_scheduler::Release;

use super::*;
use crate::budget::{GIVEN_UP, with_turns_of};

/// Nodes with so many free local volumes each.
fn local_volumes(nodes: usize, each: usize) -> impl Iterator<Item = Manifest> {
    let volumes = (0..nodes * each)
        .map(move |at| volume(&format!("v{at}")).local_to(&format!("n{}", at / each)));
    (0..nodes).map(|at| node(&format!("n{at}"))).chain(volumes).chain([manual_class()])
}

#[test]
fn no_number_of_free_volumes_keeps_an_ordinary_pod_out_but_a_long_selector_does() {
    let absent = (0..200).map(|at| json!({"key": format!("k{at}"), "operator": "DoesNotExist"}));
    // No volume meets the last, so all are tried.
    let absent = absent.chain([json!({"key": "unknown", "operator": "Exists"})]);
    let picky =
        claim("picky").spec(json!({"selector": {"matchExpressions": Value::from_iter(absent)}}));
    let objects = local_volumes(20, 100).chain([claim("data"), claim("logs"), picky]);
    with_turns_of(10_000, Registry::default(), 0)
        .given(profile(), objects)
        .when(pod("p").mounting("data").mounting("logs"))
        .bind_claims()
        .then(Bound)
        .when(pod("large").mounting("picky"))
        .then(Pending(GIVEN_UP));
}

#[test]
fn checking_a_gangs_nodes_again_takes_no_pass_over_the_volumes_of_all_nodes() {
    const MEMBERS: usize = 40;
    let members = (0..MEMBERS).flat_map(|at| {
        let name = format!("m{at}");
        [claim(&name), pod(&name).labelled("scheduling.x-k8s.io/pod-group=g").mounting(&name)]
    });
    let group = object(Kind::PodGroup, "default/g").spec(json!({"minMember": MEMBERS}));
    // No volume is on this node, so a search for all nodes goes through every volume.
    let objects = local_volumes(80, 100).chain(members).chain([group, node("bare")]);
    let mut cluster = given(profile().enabling("Coscheduling"), objects);
    assert_eq!(cluster.bind_claims().server.bound.len(), MEMBERS);
}

#[test]
fn local_volumes_are_gone_through_once_though_each_node_has_a_larger_one_under_another_key() {
    let modes = json!({"accessModes": ["ReadWriteOnce", "ReadOnlyMany"]});
    let of_node = |at: usize| {
        let name = format!("n{at}");
        let other = volume(&format!("w{at}")).sized("9Gi").reachable_from("disk.io/node", &name);
        let local = (0..30).map(|nth| volume(&format!("v{at}-{nth}")).local_to(&name));
        let volumes = local.chain([other]).map(|it| it.spec(modes.clone()));
        Vec::from_iter(volumes.chain([node(&name).labelled(&format!("disk.io/node={name}"))]))
    };
    let objects =
        (0..64).flat_map(of_node).chain([manual_class(), claim("data").spec(modes.clone())]);
    with_turns_of(10_000, Registry::default(), 0)
        .given(profile(), objects)
        .upgrade_to(Release::V1_37)
        .when(pod("p").mounting("data"))
        .bind_claims()
        .then(Bound);
}

#[test]
fn the_score_is_not_charged_for_bound_claims_on_nodes_that_do_not_fit() {
    let nodes = (0..5000).map(|at| node(&format!("n{at}")).labelled(&format!("big={}", at < 2)));
    let names = Vec::from_iter((0..200).map(|at| format!("b{at}")));
    let bound = names.iter().flat_map(|name| [bound_claim(name), bound_volume(name)]);
    let pod = pod("p").selecting("big=true").mounting("new");
    given(profile(), nodes.chain(bound).chain([class(), claim("new")]))
        .upgrade_to(Release::V1_37)
        .when(names.iter().fold(pod, |pod, name| pod.mounting(name)))
        .bind_claims()
        .then(Bound);
}
