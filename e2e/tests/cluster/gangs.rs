//! Gangs, from installing the PodGroup CRD to a PodGroup's status.

use berth_e2e::objects::{node, object, pod};
use berth_e2e::{World, manifests};
use serde_json::json;

use crate::serve;

const API: &str = "scheduling.x-k8s.io/v1alpha1";

#[test]
fn a_gang_starts_whole_under_a_crd_that_was_installed_after_the_operator() {
    let world = World::disposable();
    world.add_all([node("a"), node("b")]);
    let gangs = json!({"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}});
    let (_operator, _) = serve(&world, gangs);
    let member = |name| pod(name).cpu("4").label("scheduling.x-k8s.io/pod-group", "train");
    let members = world.add_all(["one", "two", "three"].map(member));
    world.pending(&members[0], "PodGroup not found");

    world.add_all(manifests::read("manifests/gangs/podgroups.yaml").unwrap());
    world.eventually("PodGroups are served", || {
        world.api().list(&format!("/apis/{API}/podgroups")).is_ok()
    });
    let spec = json!({"minMember": 3, "minResources": {"cpu": 12, "memory": "1.5Gi"}});
    let group = world.add(object(API, "PodGroup", "train").within("default").spec(spec));
    const MISSING: &str = "2 of 3 fit; 1 more node with 4 cpu free is needed.";
    members.iter().for_each(|member| drop(world.pending(member, MISSING)));
    world.wait_for(&group, "it says what is missing", |group| {
        group["status"]["message"].as_str().is_some_and(|message| message.contains(MISSING))
    });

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
