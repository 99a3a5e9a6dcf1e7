//! The PodGroups of `scheduling.k8s.io`, on whichever release is under test.

use berth_e2e::objects::{node, object, pod};
use berth_e2e::{Object, World, programs};
use serde_json::{Value, json};

use crate::{berth, serve};

/// What a release needs to serve native gangs, and how it spells their fields.
struct Dialect {
    api_version: &'static str,
    gates: &'static str,
    disrupted_whole: Value,
    condition: &'static str,
}

impl Dialect {
    fn of(world: &World) -> Option<Self> {
        match &world.version()[..4] {
            "1.34" | "1.35" => None,
            "1.36" => Some(Self {
                api_version: "scheduling.k8s.io/v1alpha2",
                gates: "GenericWorkload=true,GangScheduling=true,WorkloadAwarePreemption=true",
                disrupted_whole: json!("PodGroup"),
                condition: "PodGroupScheduled",
            }),
            _ => Some(Self {
                api_version: "scheduling.k8s.io/v1beta1",
                gates: "GenericWorkload=true",
                disrupted_whole: json!({"all": {}}),
                condition: "PodGroupInitiallyScheduled",
            }),
        }
    }
}

fn member(name: &str) -> Object {
    pod(name).cpu("4").spec(json!({"schedulingGroup": {"podGroupName": "train"}}))
}

#[test]
fn pod_groups_are_honoured_where_they_are_served_and_never_asked_for_elsewhere() {
    let world = World::reference().discarded();
    match Dialect::of(&world) {
        Some(dialect) => a_gang_starts_whole_and_is_evicted_whole(world, &dialect),
        None => nothing_is_asked_for(&world),
    }
}

fn nothing_is_asked_for(world: &World) {
    world.add(node("a"));
    let (operator, _) = serve(world, json!({}));
    world.placed(&world.add(pod("one")));
    let metrics = operator.fetch("/metrics").unwrap();
    assert!(metrics.contains("resource=\"pods\"") && !metrics.contains("podgroups"), "{metrics}");
}

fn a_gang_starts_whole_and_is_evicted_whole(mut world: World, dialect: &Dialect) {
    let gates = format!("--feature-gates={}", dialect.gates);
    let version = format!("--runtime-config={}=true", dialect.api_version);
    world.restart_apiserver_with(&[&gates, &version]).unwrap();
    world.add_all([node("a"), node("b")]);
    let (_operator, _) = serve(&world, json!({}));
    let members = world.add_all(["one", "two", "three"].map(member));
    world.pending(&members[0], "PodGroup not found");

    let policy = json!({"gang": {"minCount": 3}});
    let spec = json!({"schedulingPolicy": policy, "disruptionMode": dialect.disrupted_whole});
    let group = object(dialect.api_version, "PodGroup", "train").within("default").spec(spec);
    let group = world.add(group);
    let has = |group: &Object, status: &str, fragment: &str| {
        let condition = &group["status"]["conditions"][0];
        (condition["type"] == dialect.condition && condition["status"] == status)
            && condition["message"].as_str().is_some_and(|it| it.contains(fragment))
    };
    world.wait_for(&group, "it says what is missing", |group| has(group, "False", "2 of 3 fit"));
    let explained = programs::run(world.configure(berth().command().args(["explain", "one"])));
    assert!(explained.unwrap().contains("2 of 3 fit"));

    world.add(node("c"));
    members.iter().for_each(|member| drop(world.placed(member)));
    world.wait_for(&group, "it has started", |group| has(group, "True", ""));

    let urgent = json!({"priorityClassName": "system-cluster-critical"});
    world.placed(&world.add(pod("urgent").cpu("1").spec(urgent)));
    world.eventually("all are evicted", || members.iter().all(|it| world.is_deleted(it)));
}
