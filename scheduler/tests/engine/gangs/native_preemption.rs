//! Whom a native gang evicts, and how one is evicted.

use berth_scheduler::{Input, Release};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde::de::DeserializeSeed;

use super::*;
use crate::support::manifest::SCHEDULER;

fn whole(name: &str) -> Manifest {
    native_group(name, 1).spec(json!({"disruptionMode": {"all": {}}}))
}

/// Members of `gang` that each take half of one of these nodes.
fn running(gang: &str, nodes: &[usize]) -> Vec<Manifest> {
    let place =
        |(index, node)| native_member(gang, index).requesting("cpu=2").on(&format!("n{node}"));
    nodes.iter().enumerate().map(place).collect()
}

fn half(name: &str, node: usize, priority: i32) -> Manifest {
    pod(name).requesting("cpu=2").on(&format!("n{node}")).priority(priority)
}

fn urgent() -> Manifest {
    pod("urgent").requesting("cpu=2").priority(100)
}

impl Cluster {
    fn evicted_names(&self) -> String {
        let mut names = self.server.evicted.clone();
        names.sort();
        names.join(" ")
    }
}

#[test]
fn the_disruption_mode_says_whether_one_member_takes_the_others_with_it() {
    for (mode, victims) in [
        (json!(null), 1),
        (json!("Pod"), 1),
        (json!({"single": {}}), 1),
        (json!("PodGroup"), 4),
        (json!({"all": {}}), 4),
    ] {
        let group = native_group("v", 4).spec(json!({"disruptionMode": mode}));
        let mut cluster =
            given(profile(), nodes(2).chain([group]).chain(running("v", &[0, 0, 1, 1])));
        let pod = urgent().decode();
        let about = cluster.engine.explain(cluster.now, SCHEDULER, pod.as_pod().unwrap()).unwrap();
        assert_eq!(about.preemption.unwrap().victims.len(), victims);
        assert_eq!(cluster.when(urgent()).then(Bound).server.evicted.len(), victims, "{mode}");
    }
}

#[test]
fn a_whole_gang_costs_what_all_its_members_cost() {
    let budget = object(Kind::PodDisruptionBudget, "default/b")
        .spec(json!({"selector": {"matchLabels": {"app": "x"}}}))
        .status(json!({"disruptionsAllowed": 0}));
    let elsewhere = || native_member("v", 1).requesting("cpu=2").on("n2");
    for (other_member, rival, victims) in [
        // On one node a single pod goes before a gang of its priority, though it is older.
        (elsewhere(), half("rival", 0, 0), "rival"),
        // Among nodes, one victim is less than two.
        (elsewhere(), half("rival", 1, 0), "rival"),
        (elsewhere(), half("rival", 1, 1), "v0 v1"),
        (elsewhere().priority(2), half("rival", 1, 1), "rival"),
        (elsewhere().labelled("app=x"), half("rival", 1, 1), "rival"),
        (elsewhere().labelled("app=x"), half("rival", 0, 1), "rival"),
    ] {
        let filler = if rival.node_name() == Some("n0") { 1 } else { 0 };
        let fixed = [half("a", 1, 200), half("b", filler, 200), half("c", 2, 200)];
        let objects = [whole("v"), budget.clone(), rival, other_member].into_iter().chain(fixed);
        let mut cluster = given(profile(), nodes(3).chain(objects).chain(running("v", &[0])));
        assert_eq!(cluster.when(urgent()).then(Bound).evicted_names(), victims);
    }
}

#[test]
fn a_whole_gang_stays_if_any_member_must() {
    let args = json!({"protectedPods": {"selector": {"matchLabels": {"keep": "me"}}}});
    let protecting = profile().configuring("DefaultPreemption", args);
    let other = || native_member("v", 1).on("n1");
    for (group, other, told) in [
        (whole("v"), other().priority(100), "Insufficient cpu"),
        (whole("v").spec(json!({"priority": 100})), other(), "Insufficient cpu"),
        (whole("v"), other().labelled("keep=me"), "only by evicting protected pods"),
    ] {
        let objects = nodes(2).chain([group, native_member("v", 0).on("n0"), other]);
        let mut cluster = given(protecting.clone(), objects);
        assert_eq!(cluster.when(urgent()).then(Pending(told)).evicted_names(), "");
    }
}

#[test]
fn a_preemptor_is_woken_when_the_member_that_kept_a_whole_gang_leaves() {
    let head = native_member("v", 1).requesting("cpu=1").priority(100).on("small");
    let objects = [node("n0"), node("small").with("cpu=1"), whole("v"), head];
    given(profile(), objects.into_iter().chain([native_member("v", 0).on("n0")]))
        .when(urgent())
        .then(Pending("only by evicting protected pods"))
        .delete(pod("v1"))
        .then(BoundTo("n0"));
}

#[test]
fn no_member_is_evicted_until_its_group_can_be_read() {
    for (group, victims) in [(Some(whole("v")), 2), (None, 1)] {
        let mut cluster = given(profile(), nodes(1).chain(running("v", &[0, 0])));
        cluster.engine.handle(cluster.now, Input::Unavailable(Kind::NativePodGroup, "403".into()));
        assert_eq!(cluster.when(urgent()).then(Pending("protected pods")).evicted_names(), "");
        cluster.apply(group);
        cluster.engine.handle(cluster.now, Input::Available(Kind::NativePodGroup));
        assert_eq!(cluster.settle().then(Bound).server.evicted.len(), victims);
    }
}

#[test]
fn a_disruption_mode_that_is_not_known_is_not_taken_for_single() {
    for mode in [json!("All"), json!({"All": {}}), json!({"newer": {}})] {
        let group = native_group("g", 1).spec(json!({"disruptionMode": mode}));
        let error = Kind::NativePodGroup.deserialize(&group.0).unwrap_err();
        assert!(error.to_string().contains("must be Pod, PodGroup, {single: {}} or"), "{error}");
    }
}

#[test]
fn a_gang_counts_on_all_the_room_of_a_whole_gang_that_it_evicts() {
    let victims =
        (0..3).map(|index| native_member("v", index).on(&format!("n{index}")).lingering());
    let others = (3..5).map(|it| pod(&format!("o{it}")).requesting("cpu=4").on(&format!("n{it}")));
    let others = others.map(|pod| pod.priority(1));
    let mut cluster = given(profile(), nodes(5).chain([whole("v")]).chain(victims).chain(others));
    cluster.when(native_group("g", 3)).apply(native_members("g", 3).map(|it| it.priority(9)));
    for victim in ["v0", "v1", "v2"] {
        cluster.wait_secs(30).expect_bound("g", 0).delete(pod(victim));
    }
    assert_eq!(cluster.expect_bound("g", 3).evicted_names(), "v0 v1 v2");
}

#[test]
fn a_gang_preempts_only_as_far_as_its_group_and_its_release_allow() {
    let topology = json!({"topology": [{"key": "rack"}]});
    let confined = json!({"priority": 9, "schedulingConstraints": topology});
    for (spec, release, expected) in [
        (json!({}), Release::V1_36, Bound),
        (json!({"priority": 6}), Release::V1_36, Bound),
        (json!({"priority": 5}), Release::V1_36, Pending("its PodGroup's priority, which is 5")),
        (json!({"preemptionPolicy": "Never"}), Release::V1_36, Pending("preemptionPolicy=Never")),
        (confined.clone(), Release::V1_36, Pending("with a topology does not preempt")),
        (confined, Release::V1_37, Bound),
    ] {
        let low = pod("low").requesting("cpu=4").priority(5).on("n0");
        given(profile(), [node("n0").labelled("rack=1"), low, native_group("g", 1).spec(spec)])
            .upgrade_to(release)
            .when(native_member("g", 0).priority(9))
            .then(expected)
            .expect("low", if matches!(expected, Bound) { Gone } else { Bound });
    }
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::default() })]

    /// Four nodes have four slots each, which gangs `a` to `c` and single pods `s` fill.
    #[test]
    fn whole_gangs_are_evicted_whole_and_only_if_that_is_needed_and_enough(
        slots in prop::collection::vec((prop::sample::select(&["a", "b", "c", "s"][..]), 0..4i32), 16),
        wanted in 1..=4usize,
        priority in 1..5i32,
    ) {
        let name = |slot: usize| format!("{}{slot}", slots[slot].0);
        let pods = slots.iter().enumerate().map(|(slot, &(gang, priority))| {
            let pod = if gang == "s" { pod(&name(slot)) } else { native_member(gang, slot) };
            pod.requesting("cpu=1").priority(priority).on(&format!("n{}", slot / 4))
        });
        let mut cluster = given(profile(), nodes(4).chain(["a", "b", "c"].map(whole)).chain(pods));
        cluster.when(pod("p").requesting(&format!("cpu={wanted}")).priority(priority));

        let unit = |slot: usize| -> Vec<usize> {
            let goes_with = |it: &usize| *it == slot || slots[slot].0 != "s" && slots[*it].0 == slots[slot].0;
            (0..16).filter(goes_with).collect()
        };
        let may_go = |slot: usize| unit(slot).iter().all(|it| slots[*it].1 < priority);
        let is_gone = |slot: &usize| cluster.server.evicted.contains(&name(*slot));
        let on = |node: usize| 4 * node..4 * node + 4;
        let could_fit = (0..4).any(|node| on(node).filter(|it| may_go(*it)).count() >= wanted);
        let node = cluster.pod("p").node_name().map(|name| name[1..].parse::<usize>().unwrap());
        prop_assert_eq!(node.is_some(), could_fit);
        for slot in (0..16).filter(is_gone) {
            prop_assert!(may_go(slot) && unit(slot).iter().all(is_gone));
            // The preemptor may end on another node that the same victims have freed.
            let is_needed_on = |node: usize| {
                let freed = on(node).filter(is_gone);
                freed.clone().count() >= wanted
                    && freed.filter(|it| !unit(slot).contains(it)).count() < wanted
            };
            prop_assert!((0..4).any(is_needed_on), "{} went in vain", name(slot));
        }
    }
}
