//! Gangs, from installing the PodGroup CRD to a PodGroup's status.

use berth_e2e::objects::{SCHEDULER, node, object, pod, profile};
use berth_e2e::{Object, World, manifests, programs};
use serde_json::{Value, json};

use crate::proxy::{Fault, Proxy};
use crate::{berth, serve};

const API: &str = "scheduling.x-k8s.io/v1alpha1";

pub(crate) fn coscheduling() -> Value {
    json!({"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}})
}

pub(crate) fn install_the_crd(world: &World) {
    world.add_all(manifests::read("manifests/gangs/podgroups.yaml").unwrap());
    world.eventually("PodGroups are served", || {
        world.api().list(&format!("/apis/{API}/podgroups")).is_ok()
    });
}

fn member(name: &str) -> Object {
    pod(name).cpu("4").label("scheduling.x-k8s.io/pod-group", "train")
}

#[test]
fn a_gang_starts_whole_under_a_crd_that_was_installed_after_the_operator() {
    let world = World::disposable();
    world.add_all([node("a"), node("b")]);
    let (_operator, _) = serve(&world, coscheduling());
    let members = world.add_all(["one", "two", "three"].map(member));
    world.pending(&members[0], "PodGroup not found");

    install_the_crd(&world);
    let spec = json!({"minMember": 3, "minResources": {"cpu": 12, "memory": "1.5Gi"}});
    let group = world.add(object(API, "PodGroup", "train").within("default").spec(spec));
    const MISSING: &str = "2 of 3 fit; 1 more node with 4 cpu free is needed.";
    members.iter().for_each(|member| drop(world.pending(member, MISSING)));
    world.wait_for(&group, "it says what is missing", |group| {
        group["status"]["message"].as_str().is_some_and(|message| message.contains(MISSING))
    });

    let explained =
        programs::run(world.configure(berth().command().args(["explain", "one"]))).unwrap();
    assert!(explained.contains(MISSING), "{explained}");

    let single = world.add(pod("single").cpu("4"));
    world.placed(&single);
    world.delete(&single);
    world.add(node("c"));
    for member in &members {
        world.placed(member);
        world.api().patch_status(member, json!({"phase": "Running"})).unwrap();
    }
    world.wait_for(&group, "it is running", |group| {
        group["status"] == json!({"phase": "Running", "running": 3, "succeeded": 0, "failed": 0})
    });
    for member in &members {
        world.api().patch_status(member, json!({"phase": "Succeeded"})).unwrap();
    }
    world.wait_for(&group, "it has finished", |group| {
        group["status"]["phase"] == "Finished" && group["status"]["succeeded"] == 3
    });
}

#[test]
fn the_next_leader_completes_a_gang_that_the_last_one_left_half_bound() {
    const SIZE: usize = 12;
    let world = World::disposable();
    install_the_crd(&world);
    world.add(profile(SCHEDULER, coscheduling()));
    world.add_all((0..SIZE).map(|at| node(&format!("n{at}"))));
    let replica = berth().electing().flag("--lease-seconds=6");
    let proxy = Proxy::start(&world).unwrap();
    proxy.inject("POST /pods/train-5/binding", usize::MAX, Fault::Hold);
    let mut leader = replica.clone().kubeconfig(&proxy.kubeconfig).start(&world).unwrap();

    world.add(object(API, "PodGroup", "train").within("default").spec(json!({"minMember": SIZE})));
    let members = world.add_all((0..SIZE).map(|at| member(&format!("train-{at}"))));
    let bound = || members.iter().filter(|it| world.read(it).node_name().is_some()).count();
    world.eventually("all but the held binding are made", || bound() == SIZE - 1);
    leader.kill();

    let rival = world.add(pod("rival").cpu("4"));
    let _successor = replica.start(&world).unwrap();
    world.eventually("the gang is whole", || bound() == SIZE);
    world.pending(&rival, "Insufficient cpu");
}
