//! `berth snapshot`, and what `berth simulate` makes of it.

use berth_e2e::{
    World,
    objects::{node, object, pod},
    programs::run,
};
use serde_json::{Value, json};

use crate::berth;

fn snapshot(world: &World) -> String {
    run(world.configure(berth().command().arg("snapshot"))).unwrap()
}

#[test]
fn a_snapshot_holds_no_secret_and_schedules_as_the_cluster_would() {
    let world = World::new();
    world.add(node("tainted").taint("dedicated", "batch", "NoSchedule"));
    world.add(node("busy"));
    world.add(node("free"));
    world.add(pod("old").cpu("3").on("busy"));
    let secret = object("v1", "Secret", "token").within("default");
    world.add(secret.with(json!({"stringData": {"token": "hunter2"}})));
    let container = json!({
        "name": "main",
        "image": "example.com/app:1",
        "args": ["--password=hunter2"],
        "env": [{"name": "TOKEN", "value": "hunter2"}],
        "resources": {"limits": {"cpu": "3"}},
    });
    for name in ["p", "q"] {
        let annotated = pod(name).with(json!({"metadata": {"annotations": {"note": "hunter2"}}}));
        world.add(annotated.spec(json!({"containers": [container]})));
    }

    let saved = snapshot(&world);
    assert!(!saved.contains("hunter2") && !saved.contains("Secret"), "{saved}");
    let file = world.sandbox().write("snapshot.json", saved).unwrap();
    let report = run(berth().command().args(["simulate", "-o", "json"]).arg(file)).unwrap();
    let result = &serde_json::from_str::<Value>(&report).unwrap()["runs"][0];
    assert_eq!(result["placements"], json!({"default/p": "free"}));
    assert_eq!(result["pendingGroups"][0]["pods"], json!(["default/q"]));
}

#[test]
fn a_snapshot_goes_on_past_the_first_page() {
    let world = World::new();
    world.add_all((0..501).map(|number| pod(&format!("p{number}"))));
    let list: Value = serde_json::from_str(&snapshot(&world)).unwrap();
    let items = list["items"].as_array().unwrap();
    assert_eq!(items.iter().filter(|item| item["kind"] == "Pod").count(), 501);
}
