//! `berth explain` on a cluster in which no operator runs.

use berth_e2e::{
    World,
    objects::{SCHEDULER, namespace, node, plugin_args, pod, profile},
};
use serde_json::{Value, json};

/// Standard output, or else standard error.
pub(crate) fn explain(world: &World, args: &[&str]) -> Result<String, String> {
    let output =
        world.configure(crate::berth().command().arg("explain").args(args)).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub(crate) fn as_json(world: &World, args: &[&str]) -> Value {
    let text = explain(world, &[args, &["-o", "json"]].concat()).unwrap();
    serde_json::from_str::<Value>(&text).unwrap()["pods"].take()
}

#[test]
fn it_explains_pending_bound_and_unapplied_pods_and_writes_nothing() {
    let world = World::new();
    let packing =
        plugin_args("NodeResourcesFit", json!({"scoringStrategy": {"type": "MostAllocated"}}));
    world.add_all([profile(SCHEDULER, packing), namespace("explained")]);
    world.add_all([
        node("busy").offering("cpu", "4"),
        node("idle").offering("cpu", "4"),
        node("closed").offering("cpu", "8").taint("dedicated", "batch", "NoSchedule"),
    ]);
    let old = world.add_all([
        pod("big").cpu("2").requesting("memory", "8Gi").on("busy"),
        pod("small").cpu("1").requesting("memory", "4Gi").on("idle"),
    ]);
    let waiting =
        world.add(pod("p").cpu("6").scheduled_by("default-scheduler").within("explained"));
    let stored = || {
        old.iter()
            .chain([&waiting])
            .map(|pod| world.read(pod)["metadata"]["resourceVersion"].clone())
            .collect::<Vec<_>>()
    };
    let versions = stored();

    let text = explain(&world, &["pod/p", "-n", "explained"]).unwrap();
    for line in [
        "Profile:  kube-scheduler's defaults",
        "  2 nodes: busy, idle\n    NodeResourcesFit: Insufficient cpu",
        "  Tolerating dedicated=batch:NoSchedule would open 1 node.",
    ] {
        assert!(text.contains(line), "{text}");
    }
    assert_eq!(explain(&world, &["-A"]).unwrap(), text);
    let elsewhere = explain(&world, &["p", "-n", "kube-public"]).unwrap_err();
    assert!(elsewhere.contains("try -n explained"), "{elsewhere}");

    // The profile packs, so the fuller node would be the better one.
    let text = explain(&world, &["small"]).unwrap();
    assert!(text.contains("bound to idle, which now ranks 2 of the 2 nodes that fit"), "{text}");

    let resources = json!({"limits": {"cpu": "4"}});
    let spec = json!({"priorityClassName": "system-node-critical", "containers": [{"name": "c", "resources": resources}]});
    let labels = json!({"app": "web"});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, deployment.to_string()).unwrap();
    let pods = as_json(&world, &["-f", file.path().to_str().unwrap(), "-n", "explained"]);
    assert_eq!(pods[0]["pod"], "explained/web-0");
    assert_eq!(pods[0]["preemption"]["victims"].as_array().unwrap().len(), 1);

    assert_eq!(stored(), versions);
}

#[test]
fn it_says_when_nobody_serves_a_pods_scheduler() {
    let world = World::new();
    let misnamed = json!({"plugins": {"score": {"enabled": [{"name": "NodeAfinity"}]}}});
    world.add_all([
        node("a"),
        profile("binpack", json!({})),
        profile("team-a", json!({"schedulerName": "batch"})),
        profile("broken", misnamed),
        pod("placed").scheduled_by("volcano").on("a"),
    ]);
    for (name, advice) in [
        ("bin-pack", r#"If "binpack" was meant and not "bin-pack""#),
        ("default", r#"If "default-scheduler" was meant"#),
        ("team-a", r#"If "batch" was meant"#),
        ("broken", "`kubectl describe schedulerprofile broken` says why"),
        (
            "yunikorn",
            r#"Those in use include "batch", "binpack", "default-scheduler" and "volcano"."#,
        ),
    ] {
        world.add(pod(name).scheduled_by(name));
        let text = explain(&world, &[name]).unwrap();
        assert!(
            text.contains(&format!("Verdict:  nobody serves the scheduler {name:?}")),
            "{text}"
        );
        assert!(text.contains(advice) && !text.contains("fits on"), "{text}");
    }
    world.add(pod("foreign").scheduled_by("volcano"));
    let text = explain(&world, &["foreign"]).unwrap();
    assert!(text.contains("it is up to another scheduler of that name"), "{text}");
}

#[test]
fn the_pods_of_files_follow_routes() {
    let world = World::new();
    let route = json!({
        "namespaceSelector": {"matchLabels": {"tier": "batch"}},
        "podSelector": {"matchLabels": {"app": "job"}},
    });
    let mut ignoring =
        plugin_args("NodeResourcesFit", json!({"ignoredResources": ["example.com/seat"]}));
    ignoring["route"] = route;
    world.add_all([
        node("a"),
        profile("lenient", ignoring),
        namespace("routed").label("tier", "batch"),
    ]);

    let seated = |name| {
        pod(name)
            .scheduled_by("default-scheduler")
            .requesting("example.com/seat", "1")
            .within("routed")
    };
    let pods = [
        seated("taken").label("app", "job"),
        seated("other-labels"),
        seated("other-namespace").label("app", "job").within("default"),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, pods.map(|pod| pod.to_string()).join("\n")).unwrap();
    let pods = as_json(&world, &["-f", file.path().to_str().unwrap()]);
    let outcome =
        |pod: &Value| json!([pod["schedulerName"], pod["routed"], pod["message"].is_null()]);
    assert_eq!(
        pods.as_array().unwrap().iter().map(outcome).collect::<Value>(),
        json!([
            ["lenient", true, true],
            ["default-scheduler", false, false],
            ["default-scheduler", false, false]
        ])
    );
}
