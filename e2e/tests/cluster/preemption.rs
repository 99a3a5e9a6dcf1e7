//! What a preemption writes, and what its nomination holds.

use berth_e2e::World;
use berth_e2e::objects::{SCHEDULER, budget, node, pod};
use serde_json::json;

use crate::serve;

#[test]
fn a_victim_is_marked_and_told_and_its_room_is_held_for_the_preemptor() {
    let world = World::new();
    world.add(node("a"));
    let victim = world.add(
        pod("victim")
            .cpu("2")
            .on("a")
            .started(1)
            .spec(json!({"terminationGracePeriodSeconds": 600})),
    );
    let spared = world.add(pod("spared").cpu("1").on("a").started(1).priority(10));
    let (_operator, _) = serve(&world, json!({}));

    let preemptor = world.add(pod("preemptor").cpu("3").priority(100));
    world.wait_for(&preemptor, "it is nominated", |pod| pod.nomination() == Some("a"));
    let marked = world.wait_for(&victim, "it is terminating", |pod| pod.is_terminating());
    let condition = marked.condition("DisruptionTarget").unwrap();
    assert_eq!([&condition["status"], &condition["reason"]], ["True", "PreemptionByScheduler"]);
    assert_eq!(
        condition["message"],
        format!("{SCHEDULER}: preempting to accommodate a higher priority pod")
    );
    assert_eq!(marked["metadata"]["deletionGracePeriodSeconds"], 600);
    assert_eq!(marked["status"]["phase"], "Running");
    let uid = preemptor["metadata"]["uid"].as_str().unwrap();
    assert_eq!(
        world.event(&victim, "Preempted")["note"],
        format!("Preempted by pod {uid} on node a")
    );

    // One cpu is free, but the nominated pod needs it.
    let latecomer = world.add(pod("latecomer").cpu("1"));
    world.pending(&latecomer, "Insufficient cpu");
    world.delete(&victim);
    assert_eq!(world.placed(&preemptor), "a");
    assert!(!world.is_deleted(&spared));
    assert_eq!(world.read(&latecomer).node_name(), None);
}

#[test]
fn a_disruption_budget_outweighs_a_lower_priority() {
    let world = World::new();
    world.add_all([node("a"), node("b"), budget("guarded", 0)]);
    let guarded = world.add(pod("guarded").label("app", "guarded").cpu("4").on("a"));
    let dearer = world.add(pod("dearer").cpu("4").on("b").priority(10));
    let (_operator, _) = serve(&world, json!({}));
    assert_eq!(world.placed(&world.add(pod("p").cpu("4").priority(100))), "b");
    assert_eq!([world.is_deleted(&guarded), world.is_deleted(&dearer)], [false, true]);
}

#[test]
fn nobody_is_evicted_where_another_filter_would_still_reject_the_pod() {
    let world = World::new();
    world.add(node("a"));
    let ports = json!({"containers": [{"name": "main", "image": "proxy", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    world.add(pod("holds-the-port").spec(ports.clone()).on("a").priority(1000));
    let filler = world.add(pod("filler").cpu("4").on("a"));
    let (_operator, _) =
        serve(&world, json!({"plugins": {"filter": {"enabled": [{"name": "NodeResourcesFit"}]}}}));

    let pod = world.add(pod("p").spec(ports).cpu("1").priority(100));
    assert_eq!(
        world.pending(&pod, ""),
        "0/1 nodes are available: 1 Insufficient cpu. preemption: 0/1 nodes are available: 1 node(s) didn't have free \
         ports for the requested pod ports."
    );
    assert!(!world.is_deleted(&filler));
}

#[test]
fn a_nomination_outlasts_a_restart_and_brings_no_second_victim() {
    let world = World::new();
    world.add_all([node("a"), node("b")]);
    let slow = |name: &str, minute| {
        world.add(
            pod(name)
                .cpu("4")
                .on(name)
                .started(minute)
                .spec(json!({"terminationGracePeriodSeconds": 600})),
        )
    };
    let (newer, older) = (slow("a", 2), slow("b", 1));
    let (mut operator, _) = serve(&world, json!({}));
    let pod = world.add(pod("p").cpu("4").priority(100));
    world.wait_for(&pod, "it is nominated", |pod| pod.nomination() == Some("a"));
    world.wait_for(&newer, "it is terminating", |pod| pod.is_terminating());

    operator.kill();
    let successor = crate::berth().start(&world).unwrap();
    // The message alone could be one that the first operator wrote.
    world.eventually("the new operator has tried the pod", || {
        let refused = [("result", "unschedulable")];
        successor.metrics().unwrap().sum("scheduler_schedule_attempts_total", &refused) >= Some(1.0)
    });
    world.pending(&pod, "not eligible due to a terminating pod on the nominated node");
    world.delete(&newer);
    assert_eq!(world.placed(&pod), "a");
    assert!(!world.is_deleted(&older));
}
