//! A SchedulerProfile that a released berth left in a cluster outlasts the upgrade.

use std::fs;

use berth_e2e::objects::{node, pod};
use berth_e2e::{Object, World, manifests};
use serde_json::json;

use crate::berth;

/// Its spec is invalid, so it can only be served from the last good spec in its status.
fn stored_profile() -> Object {
    let file = manifests::path("tests/tests/released/0.1.0/profile.json");
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[test]
fn the_crd_keeps_all_of_a_stored_profile_and_the_operator_serves_its_last_good_spec() {
    let (world, stored) = (World::new(), stored_profile());
    let created = world.add(stored.clone().with(json!({"metadata": {"resourceVersion": null}})));
    assert_eq!(created["spec"], stored["spec"]);
    assert_eq!(created["status"], stored["status"]);

    world.add(node("a").label("pool", "batch"));
    // No pod below asks for the extender's resource, so it is never called.
    let _operator = berth().flag("--allow-extender=https://127.0.0.1:8888").start(&world).unwrap();
    // The node lacks this resource, which the last good spec ignores.
    let pod = pod("p").requesting("vendor.example/card", "1").scheduled_by("packer");
    assert_eq!(world.placed(&world.add(pod)), "a");
}
