//! `berth snapshot`, and what `berth simulate` makes of it.

use berth_e2e::{
    World,
    objects::{node, object, pod, profile, replica_set},
    programs::run,
};
use serde_json::{Value, json};

use crate::{
    berth,
    proxy::{Fault, Proxy},
};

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
    let set = replica_set("web").spec(json!({"template": {"spec": {"containers": [container]}}}));
    world.add(set.clone().with(json!({"kind": "Deployment"})));
    world.add(set);
    let extender =
        json!({"urlPrefix": "https://127.0.0.1:1", "tlsConfig": {"serverName": "hunter2"}});
    world.add(profile("extended", json!({"extenders": [extender]})));
    for name in ["p", "q"] {
        let annotated = pod(name).with(json!({"metadata": {"annotations": {"note": "hunter2"}}}));
        world.add(annotated.spec(json!({"containers": [container]})));
    }

    let saved = snapshot(&world);
    assert!(!saved.contains("hunter2") && !saved.contains("Secret"), "{saved}");
    assert!(saved.contains("\"Deployment\"") && saved.contains("urlPrefix"), "{saved}");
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

#[test]
fn a_role_without_the_workloads_gives_a_snapshot_and_a_warning() {
    let world = World::new();
    world.add(node("a"));
    // The proxy has the operator's rights, which cover none of these, nor Deployments.
    let proxy = Proxy::start(&world).unwrap();
    for kind in ["priorityclasses", "runtimeclasses", "limitranges", "resourceclaimtemplates"] {
        let none = Fault::Answer(r#"{"metadata": {}, "items": []}"#);
        proxy.inject(&format!("GET /{kind}"), usize::MAX, none);
    }
    let output =
        berth().command().arg("snapshot").env("KUBECONFIG", &proxy.kubeconfig).output().unwrap();
    let remarks = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && remarks.contains("know of no Deployment"), "{remarks}");
    assert!(!remarks.contains("JobSet"), "{remarks}");
    let list: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(list["items"].as_array().unwrap().iter().any(|item| item["kind"] == "Node"));
}
