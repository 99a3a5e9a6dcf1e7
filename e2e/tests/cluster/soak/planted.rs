//! Shows that each of the oracle's rules can fail. The test plays a scheduler that makes the mistake.

use anyhow::Result;
use berth_e2e::objects::{node, object, pod};
use berth_e2e::{Object, World, wait};
use http::Method;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::history::{ALONE, History};
use super::oracle::{Fault, Needless, Oracle};
use super::workloads::gang;

/// What the oracle finds after `play`, on the nodes `a` and `b` of 4 cpus.
fn faults_after(play: impl FnOnce(&World)) -> Result<Vec<Fault>> {
    let world = World::new();
    let oracle = Oracle::new(&world.add_all([node("a"), node("b")]))?;
    let mut history = History::record(&world)?;
    play(&world);
    let marker = world.add(pod("marker").on("a"));
    wait::until("the history has caught up", || {
        history.update()?;
        Ok(history.of(&marker).map(drop))
    })?;
    history.read_preemptors(&world)?;
    Ok(oracle
        .past_faults(&history)
        .into_iter()
        .chain(oracle.work_left(&history, |_| true))
        .collect())
}

fn bind(world: &World, pod: &Object, node: &str) {
    let binding = json!({"metadata": {"name": pod.name()}, "target": {"name": node}});
    world.api().request(Method::POST, &format!("{}/binding", pod.path()), Some(&binding)).unwrap();
}

/// Without a preemptor there is no Event.
fn evict(world: &World, victim: &Object, preemptor: Option<&Object>) {
    let mark = json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]});
    world.api().patch_status(victim, mark).unwrap();
    world.delete(victim);
    let Some(preemptor) = preemptor else { return };
    let reference = |pod: &Object| json!({"namespace": "default", "uid": pod["metadata"]["uid"]});
    world.add(object("events.k8s.io/v1", "Event", victim.name()).within("default").with(json!({
        "regarding": reference(victim), "related": reference(preemptor),
        "type": "Normal", "reason": "Preempted", "action": "Preempting",
        "eventTime": format!("{:.6}", Timestamp::now()), "reportingController": "test", "reportingInstance": "test",
    })));
}

/// Members of 3 cpus, without their PodGroup, which the oracle does not read.
fn members(world: &World, count: usize) -> Vec<Object> {
    let objects = gang("g", vec![pod("").cpu("3").priority(100); count]);
    objects.into_iter().filter(|it| it["kind"] == "Pod").map(|it| world.add(it)).collect()
}

fn needless(victim: &str, because: Needless) -> Fault {
    Fault::NeedlessEviction { victim: victim.into(), because }
}

#[test]
fn an_overcommit_is_found_even_if_it_has_passed() -> Result<()> {
    for (resource, first, second) in [("cpu", "3", "1001m"), ("memory", "1e30", "256Mi")] {
        let faults = faults_after(|world| {
            let first = world.add(pod("first").requesting(resource, first).on("a"));
            bind(world, &world.add(pod("second").requesting(resource, second)), "a");
            world.delete(&first);
        })?;
        assert_eq!(faults, [Fault::Overcommit { pod: "second".into() }]);
    }
    Ok(())
}

#[test]
fn pods_and_gangs_that_fit_are_found_stuck_and_others_are_not() -> Result<()> {
    let stuck = |pod: &str| Fault::Stuck { pod: pod.into() };
    let faults = faults_after(|world| {
        world.add_all(["a", "b"].map(|node| pod(node).cpu("3").priority(10).on(node)));
        world.add(pod("fits").cpu("1"));
        world.add(pod("too-low").cpu("2").priority(10));
        world.add(pod("could-preempt").cpu("2").priority(100));
        world.add(pod("nominated").cpu("5").status(json!({"nominatedNodeName": "a"})));
    })?;
    let stale = Fault::StaleNomination { pod: "nominated".into() };
    assert_eq!(faults, [stuck("fits"), stuck("could-preempt"), stale]);
    assert_eq!(faults_after(|world| drop(members(world, 2)))?, [stuck("g-0"), stuck("g-1")]);
    assert_eq!(faults_after(|world| drop(members(world, 3)))?, []);
    Ok(())
}

#[test]
fn an_eviction_from_which_nobody_gains_is_found() -> Result<()> {
    let preemptors: [fn(&World) -> Object; 3] = [
        |world| world.add(pod("too-low").cpu("4")),
        |world| world.add(pod("too-large").cpu("5").priority(100)),
        |world| members(world, 3).remove(0),
    ];
    for (preemptor, has_event) in preemptors.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let faults = faults_after(|world| {
            let victim = world.add(pod("victim").cpu("4").on("a"));
            let preemptor = preemptor(world);
            evict(world, &victim, has_event.then_some(&preemptor));
            world.delete(&preemptor);
        })?;
        assert_eq!(faults, [needless("victim", Needless::NobodyGains)]);
    }
    Ok(())
}

#[test]
fn a_lone_preemptor_may_evict_only_what_it_must() -> Result<()> {
    // Node `a` holds pods of 3 and 1 cpus, and `b` one of 3.
    for (cpu, victims, node, expected) in [
        ("2", &["large"][..], "a", None),
        ("1", &["small"], "a", Some(needless("small", Needless::PreemptorHadRoom))),
        ("2", &["large", "other"], "b", Some(needless("large", Needless::PreemptorWentElsewhere))),
        ("2", &["large", "small"], "a", Some(needless("small", Needless::OtherVictimsSufficed))),
    ] {
        let faults = faults_after(|world| {
            let bound = [("large", "3", "a"), ("small", "1", "a"), ("other", "3", "b")]
                .map(|(name, cpu, node)| world.add(pod(name).cpu(cpu).on(node)));
            let preemptor = world.add(pod("p").cpu(cpu).priority(100).label(ALONE, "true"));
            for victim in bound.iter().filter(|pod| victims.contains(&pod.name())) {
                evict(world, victim, Some(&preemptor));
            }
            bind(world, &preemptor, node);
        })?;
        assert_eq!(faults, Vec::from_iter(expected));
    }
    Ok(())
}
