//! A gang starts only on nodes that extenders accept.

use std::{cell::Cell, rc::Rc};

use berth_scheduler::Kind;

use super::*;
use crate::support::manifest::object;

fn with_gangs(extender: Value) -> Manifest {
    let plugins = json!({"multiPoint": {"enabled": [{"name": "Coscheduling"}]}});
    extended([extender]).merged(json!({"plugins": plugins}))
}

/// Members that each fill a node, and a group that needs two of them.
fn gang<const N: usize>(members: [Manifest; N]) -> impl Iterator<Item = Manifest> {
    let group = object(Kind::PodGroup, "default/g").spec(json!({"minMember": 2}));
    let join = |pod: Manifest| pod.labelled("scheduling.x-k8s.io/pod-group=g").requesting("cpu=4");
    [group].into_iter().chain(members.map(join))
}

fn nodes() -> impl Iterator<Item = Manifest> {
    (0..20).map(|number| node(&format!("n{number}")))
}

#[test]
fn members_go_where_their_extender_lets_them_and_only_together() {
    let mut cluster =
        playing(with_gangs(dongle_filter()), nodes(), |call| keeping(call, |node| node == "n7"));
    cluster
        .hold(REPLIES)
        .apply(gang([with_dongle("worker"), pod("leader").selecting("kubernetes.io/hostname=n1")]));
    cluster.expect("leader", Untouched).when(pod("plain")).then(Bound).release(REPLIES);
    cluster.expect("worker", BoundTo("n7")).expect("leader", BoundTo("n1"));
    assert_eq!(calls(&cluster).len(), 1);
}

#[test]
fn a_rejected_gang_holds_nothing_and_is_woken_by_any_change() {
    for is_during_the_call in [false, true] {
        let is_cured = Rc::new(Cell::new(false));
        let seen = is_cured.clone();
        let mut cluster = playing(with_gangs(filter()), nodes(), move |call| {
            keeping(call, |node| node == "n7" || seen.get() && node == "n8")
        });
        cluster.hold(REPLIES).apply(gang(["a", "b"].map(pod)));
        if !is_during_the_call {
            cluster.release(REPLIES).wait_secs(60).expect("a", Pending("no free dongle"));
            assert!(cluster.server.bound.is_empty());
            let so_far = calls(&cluster).len();
            assert_eq!(calls(cluster.wait_secs(60)).len(), so_far);
            is_cured.set(true);
        }
        cluster.edit(node("n8"), |it| it.metadata(json!({"annotations": {"dongles": "1"}})));
        cluster.release(REPLIES);
        is_cured.set(true);
        cluster.wait_secs(10).expect("a", Bound).expect("b", Bound);
    }
}

#[test]
fn a_member_whose_call_fails_stops_its_gang_only_if_it_is_needed() {
    let script = |call: &Call| {
        if call.pod.name() == "a" { Err("it is down".into()) } else { agreeing(call) }
    };
    let mut cluster = playing(with_gangs(filter()), nodes(), script);
    cluster.apply(gang(["a", "b"].map(pod))).wait_secs(30).expect("a", Pending("it is down"));
    assert!(cluster.server.bound.is_empty());

    let mut cluster = playing(with_gangs(filter()), nodes(), script);
    cluster.apply(gang(["a", "b", "c"].map(pod))).expect("b", Bound).expect("c", Bound);
}

#[test]
fn a_gang_evicts_nobody_behind_the_back_of_an_extender_that_vets_preemption() {
    for (verb, victims) in [("filterVerb", 1), ("preemptVerb", 0)] {
        let objects = [node("x"), node("y"), pod("old").requesting("cpu=4").on("x")];
        let mut cluster = playing(with_gangs(json!({verb: "v"})), objects, agreeing);
        cluster.apply(gang(["a", "b"].map(|name| pod(name).priority(9))));
        assert_eq!(
            (cluster.server.evicted.len(), cluster.server.bound.len()),
            (victims, 2 * victims)
        );
    }
}

#[test]
fn a_gang_evicts_nobody_if_an_extender_rejects_the_free_node_that_it_also_needs() {
    for (is_accepted, victims) in [(false, 0), (true, 1)] {
        let objects = [node("x"), node("y"), pod("old").requesting("cpu=4").on("x")];
        let mut cluster = playing(with_gangs(filter()), objects, move |call| {
            keeping(call, |node| node == "x" || is_accepted)
        });
        cluster.apply(gang(["a", "b"].map(|name| pod(name).priority(9)))).wait_secs(30);
        assert_eq!(
            (cluster.server.evicted.len(), cluster.server.bound.len()),
            (victims, 2 * victims)
        );
    }
}

#[test]
fn an_extender_may_add_a_member_of_a_whole_gang_if_all_members_may_go() {
    for (allowed, victims) in [(2, &["here", "there"][..]), (1, &[])] {
        let is_freed = Cell::new(false);
        let script = move |call: &Call| match &call.question {
            Question::Preempt(_) => {
                is_freed.set(allowed == 2);
                Ok(Reply::Preempt([("n".into(), (vec!["here".into()], 0))].into()))
            }
            _ if is_freed.get() => agreeing(call),
            _ => {
                let failed = [("n".into(), "no vram".into())].into();
                Ok(Reply::Filter { kept: Vec::new(), failed, unresolvable: BTreeMap::new() })
            }
        };
        let group = object(Kind::NativePodGroup, "default/v")
            .spec(json!({"schedulingPolicy": {"basic": {}}, "disruptionMode": {"all": {}}}));
        let budget = object(Kind::PodDisruptionBudget, "default/b")
            .spec(json!({"selector": {}}))
            .status(json!({"disruptionsAllowed": allowed}));
        let member = |name, node| {
            let pod = pod(name).metadata(json!({"uid": name})).on(node);
            pod.spec(json!({"schedulingGroup": {"podGroupName": "v"}}))
        };
        let profile = extended([json!({"filterVerb": "filter", "preemptVerb": "preempt"})])
            .configuring("DefaultPreemption", json!({"enforceDisruptionBudgets": true}));
        let nodes = [node("n"), node("other").cordoned()];
        let objects = [group, budget, member("here", "n"), member("there", "other")];
        let mut cluster = playing(profile, nodes.into_iter().chain(objects), script);
        assert_eq!(cluster.when(pod("p").priority(9)).server.evicted, victims);
    }
}

#[test]
fn an_extender_that_keeps_only_its_favourite_is_last_asked_about_each_members_node() {
    // With 20 nodes every one is needed, and with 6 of them rejected there are too few.
    for (size, rejected, bound) in [(2, 0, 2), (20, 0, 20), (14, 6, 14), (15, 6, 0)] {
        let is_usable = move |node: &str| node[1..].parse::<usize>().unwrap() >= rejected;
        let favourite = move |call: &Call| offered(call).into_iter().find(|it| is_usable(it));
        let mut cluster = playing(with_gangs(filter()), nodes(), move |call| {
            keeping(call, |node| Some(node) == favourite(call).as_deref())
        });
        let group = object(Kind::PodGroup, "default/g").spec(json!({"minMember": size}));
        let member = |at| pod(&format!("m{at}")).labelled("scheduling.x-k8s.io/pod-group=g");
        cluster.apply((0..size).map(|at| member(at).requesting("cpu=4")).chain([group]));

        assert_eq!(cluster.server.bound.len(), bound);
        for name in &cluster.server.bound {
            let last = cluster.server.calls.iter().rfind(|call| call.pod.name() == name).unwrap();
            assert_eq!(favourite(last).as_deref(), cluster.pod(name).node_name());
        }
        let count = calls(&cluster).len();
        assert!(rejected > 0 || count <= 2 * size, "{count} calls");
    }
}
