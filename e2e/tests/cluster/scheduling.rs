//! Pods are bound, explained and woken. `parity` tests which node a pod gets.

use std::collections::BTreeMap;

use berth_e2e::objects::{HOSTNAME, SCHEDULER, ZONE, namespace, node, pod, profile};
use berth_e2e::{Object, World};
use serde_json::json;

use crate::serve;

#[test]
fn a_bound_pod_gets_kube_schedulers_event() {
    let world = World::new();
    world.add(node("a"));
    let (_operator, _) = serve(&world, json!({}));
    let pod = world.add(pod("web"));
    assert_eq!(world.placed(&pod), "a");
    let event = world.event(&pod, "Scheduled");
    assert_eq!(
        ["type", "action", "reportingController", "note"].map(|field| event[field].clone()),
        ["Normal", "Binding", SCHEDULER, "Successfully assigned default/web to a"],
    );
}

#[test]
fn a_refused_pod_gets_kube_schedulers_message_as_a_condition_and_an_event() {
    let world = World::new();
    world.add_all([
        node("full"),
        node("small").offering("cpu", "1"),
        node("tainted").taint("spot", "", "NoSchedule"),
    ]);
    world.add(pod("filler").cpu("3").on("full"));
    let (_operator, _) = serve(&world, json!({}));
    let pod = world.add(pod("p").cpu("2"));
    let message = world.pending(&pod, "");
    assert_eq!(
        message,
        "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu. preemption: 0/3 nodes are \
         available: 1 No preemption victims found for incoming pod, 2 Preemption is not helpful for scheduling."
    );
    let event = world.event(&pod, "FailedScheduling");
    assert_eq!([&event["type"], &event["note"]], ["Warning", &message]);
}

#[test]
fn a_backlog_is_served_by_priority() {
    let world = World::new();
    world.add(node("a").offering("pods", "1"));
    let pods = [0, 100, 10]
        .map(|priority| world.add(pod(&format!("priority-{priority}")).priority(priority)));
    let (_operator, _) =
        serve(&world, json!({"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}));
    world.placed(&pods[1]);
    world.pending(&pods[0], "Too many pods");
    world.pending(&pods[2], "Too many pods");
}

#[test]
fn two_profiles_never_hand_out_the_same_room() {
    let world = World::new();
    world.add_all(
        (0..10).map(|index| node(&format!("node-{index}"))).chain([profile("second", json!({}))]),
    );
    let (_operator, _) = serve(&world, json!({}));
    world.add_all((0..120).map(|index| {
        pod(&format!("p-{index}")).cpu("500m").scheduled_by([SCHEDULER, "second"][index % 2])
    }));

    let mut per_node = BTreeMap::<_, u32>::new();
    world.eventually("every pod is decided", || {
        let pods = world.api().list("/api/v1/pods").unwrap();
        per_node.clear();
        pods.iter()
            .filter_map(Object::node_name)
            .for_each(|node| *per_node.entry(node.to_owned()).or_default() += 1);
        pods.iter().all(|pod| pod.node_name().is_some() || pod.unschedulable_message().is_some())
    });
    assert_eq!(Vec::from_iter(per_node.into_values()), [8; 10]);
}

#[test]
fn a_gated_pod_waits_for_its_last_gate() {
    let world = World::new();
    world.add(node("a"));
    let (_operator, _) = serve(&world, json!({}));
    let gated = world.add(
        pod("gated").spec(json!({"schedulingGates": [{"name": "quota"}, {"name": "review"}]})),
    );
    world.patch(&gated, json!({"spec": {"schedulingGates": [{"name": "review"}]}}));
    world.placed(&world.add(pod("behind")));
    assert_eq!(world.read(&gated).condition("PodScheduled").unwrap()["reason"], "SchedulingGated");
    world.patch(&gated, json!({"spec": {"schedulingGates": null}}));
    world.placed(&gated);
}

fn tolerating_all(name: &str) -> Object {
    pod(name).spec(json!({"tolerations": [{"operator": "Exists"}]}))
}

/// The periodic retry comes after minutes, so a pod is placed before the timeout only if it is woken.
#[test]
fn every_kind_of_cure_wakes_the_pod() {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let term = |app: &str| json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}});
    let world = World::new();
    let (_operator, _) = serve(&world, json!({}));
    // Each case has a node of its own, which its pod selects.
    let case =
        |name: &str, node: Object, pod: Object, cause: &str, cure: &dyn Fn(&Object, &Object)| {
            let node = world.add(node.named(name).label(HOSTNAME, name));
            let on_the_node = json!({"nodeSelector": {HOSTNAME: name}});
            // Until the operator has seen the node, its arrival could wake the pod instead of the cure.
            world.placed(
                &world.add(tolerating_all(&format!("{name}-probe")).spec(on_the_node.clone())),
            );
            let pod = world.add(pod.named(name).spec(on_the_node));
            world.pending(&pod, cause);
            cure(&node, &pod);
            assert_eq!(world.placed(&pod), name);
            world.delete(&node);
        };
    let (plain, tainted) = (node(""), node("").taint("spot", "", "NoSchedule"));

    case("untaint", tainted.clone(), pod(""), "taint", &|node, _| {
        drop(world.patch(node, json!({"spec": {"taints": null}})))
    });
    case("tolerate", tainted, pod(""), "taint", &|_, pod| {
        let mut tolerations = pod["spec"]["tolerations"].as_array().cloned().unwrap_or_default();
        tolerations.push(json!({"key": "spot", "operator": "Exists"}));
        world.patch(pod, json!({"spec": {"tolerations": tolerations}}));
    });
    case(
        "uncordon",
        node("").spec(json!({"unschedulable": true})),
        pod(""),
        "were unschedulable",
        &|node, _| {
            world.patch(node, json!({"spec": {"unschedulable": null}}));
        },
    );
    case(
        "relabel",
        plain.clone(),
        pod("").spec(json!({"nodeSelector": {ZONE: "east"}})),
        "selector",
        &|node, _| {
            world.patch(node, json!({"metadata": {"labels": {ZONE: "east"}}}));
        },
    );
    case("grow", plain.clone(), pod("").cpu("6"), "Insufficient cpu", &|node, _| {
        world.api().patch_status(node, json!({"allocatable": {"cpu": "8"}})).unwrap();
    });

    let job = world.add(pod("job").cpu("4").on("finish"));
    case("finish", plain.clone(), pod("").cpu("1"), "Insufficient cpu", &|_, _| {
        world.api().patch_status(&job, json!({"phase": "Succeeded"})).unwrap();
    });
    let avoids_web = world.add(
        pod("avoids-web")
            .on("leave")
            .spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term("web")]}}})),
    );
    case("leave", plain.clone(), pod("").label("app", "web"), "anti-affinity", &|_, _| {
        world.delete(&avoids_web)
    });

    let team = world.add(namespace("new-team"));
    world.add(pod("cache").within(team.name()).label("app", "cache").on("join"));
    let mut near_cache = term("cache");
    near_cache["namespaceSelector"] = json!({"matchLabels": {"joined": "true"}});
    let drawn = pod("").spec(json!({"affinity": {"podAffinity": {REQUIRED: [near_cache]}}}));
    case("join", plain, drawn, "pod affinity", &|_, _| {
        drop(world.add(namespace(team.name()).label("joined", "true")))
    });
}

#[test]
fn the_first_node_of_a_cluster_wakes_the_pods_that_waited_for_it() {
    let world = World::new();
    let (_operator, _) = serve(&world, json!({}));
    let pod = world.add(pod("p"));
    assert_eq!(world.pending(&pod, ""), "no nodes available to schedule pods");
    world.add(node("a"));
    world.placed(&pod);
}
