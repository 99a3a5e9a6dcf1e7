//! What the owner of a pod can learn with rights in its namespace alone.

use std::path::PathBuf;

use berth_e2e::{
    Object, World,
    objects::{SCHEDULER, namespace, node, object, pod},
};
use serde_json::{Value, json};

use crate::{
    berth,
    explain::{as_json, explain},
    serve,
};

const DECISION: &str = "scheduling.berth.dev/decision";

fn explaining() -> Value {
    json!({"explain": {"placements": true, "advice": true}})
}

/// The kubeconfig of someone who may list the pods and Events of a new namespace, and nothing else.
fn tenant(world: &World, name: &str) -> PathBuf {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    world.add(namespace(name));
    let rule = json!({"apiGroups": [""], "resources": ["pods", "events"], "verbs": ["list"]});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "owner"},
        "subjects": [{"kind": "ServiceAccount", "name": "owner", "namespace": name}],
    });
    world.add(object("v1", "ServiceAccount", "owner").within(name));
    world.add(object(RBAC, "Role", "owner").within(name).with(json!({"rules": [rule]})));
    world.add(object(RBAC, "RoleBinding", "owner").within(name).with(binding));
    world.kubeconfig_of(name, "owner").unwrap()
}

pub(crate) fn record_of(object: &Object) -> Value {
    let json = object["metadata"]["annotations"][DECISION].as_str();
    json.map_or(Value::Null, |json| serde_json::from_str(json).unwrap())
}

#[test]
fn explain_shows_a_tenant_the_records_of_bound_waiting_and_gone_pods() {
    let world = World::new();
    let kubeconfig = tenant(&world, "shop");
    let as_tenant = |args: &[&str]| {
        explain(&world, &[args, &["--kubeconfig", kubeconfig.to_str().unwrap()]].concat())
    };
    #[track_caller]
    fn expect(text: String, parts: &[&str]) {
        assert!(parts.iter().all(|part| text.contains(part)), "{parts:#?} are not all in:\n{text}");
    }
    world.add_all([
        node("roomy").offering("cpu", "8"),
        node("tight"),
        node("closed").offering("cpu", "64").taint("dedicated", "batch", "NoSchedule"),
        namespace("secret-team"),
    ]);
    let (_operator, _) = serve(&world, explaining());

    let web = world.add(pod("web").within("shop").cpu("2"));
    assert_eq!(world.placed(&web), "roomy");
    let record = record_of(&world.read(&web));
    assert_eq!(
        json!([record["profile"], record["generation"], record["feasible"]]),
        json!([SCHEDULER, 1, 2])
    );
    assert_eq!(record_of(&world.event(&web, "Scheduled")), record);
    let chose = "generation 1, chose roomy, which scored highest. The pod fitted on 2 of 3 nodes.";
    expect(
        as_tenant(&["web"]).unwrap(),
        &["Verdict:  bound to roomy\n", chose, "NodeResourcesFit"],
    );
    expect(explain(&world, &["web", "-n", "shop"]).unwrap(), &[chose, "Best nodes now"]);
    assert_eq!(as_json(&world, &["web", "-n", "shop"])[0]["decision"], record);

    let large = world.add(pod("large").within("shop").cpu("32"));
    let typo = world.add(pod("typo").within("shop").scheduled_by(&SCHEDULER[1..]));
    for pod in [&large, &typo] {
        world.event(pod, "SchedulingAdvice");
    }
    world.pending(&large, "Insufficient cpu");
    let tolerate = "Advice\n  Tolerating dedicated=batch:NoSchedule would open 1 node.";
    expect(as_tenant(&["large"]).unwrap(), &["Verdict:  0/3 nodes are available", tolerate]);
    expect(
        as_tenant(&[]).unwrap(),
        &[tolerate, "has not tried it", &format!("If {SCHEDULER:?} was meant")],
    );

    world.placed(&world.add(pod("secret-job").within("secret-team").cpu("8").priority(10)));
    let preempted = world.event(&web, "Preempted");
    assert!(!preempted.to_string().contains("secret"), "{preempted}");
    let gone = ["preempted, and gone; it was bound to roomy", "A pod of another namespace", chose];
    expect(as_tenant(&["web"]).unwrap(), &gone);
    expect(explain(&world, &["web", "-n", "shop"]).unwrap(), &gone);

    world.placed(&world.add(pod("web").within("shop").cpu("2")));
    expect(
        as_tenant(&["web"]).unwrap(),
        &["bound to tight", "Preempted (an earlier pod of this name)"],
    );

    expect(as_tenant(&["absent"]).unwrap_err(), &[r#"pod "absent" is not in namespace "shop""#]);
    expect(as_tenant(&["-A"]).unwrap_err(), &["forbidden", "rights in one namespace are enough"]);
    expect(as_tenant(&["secret-job", "-n", "secret-team"]).unwrap_err(), &["forbidden"]);
}

#[test]
fn a_restart_renews_a_pods_advice_and_keeps_the_generation_that_serves() {
    let world = World::new();
    world.add_all([
        node("a").taint("dedicated", "batch", "NoSchedule"),
        node("b").offering("cpu", "1"),
    ]);
    let (operator, profile) = serve(&world, explaining());
    let waiting = world.add(pod("waiting").cpu("4"));
    let event = world.event(&waiting, "SchedulingAdvice");
    assert!(event["series"].is_null());
    world.wait_for(&profile, "its status begins with the advice", |profile| {
        profile["status"]["advice"]
            == json!(["Pod default/waiting waits. Tolerating dedicated=batch:NoSchedule would open 1 node."])
    });

    let invalid = json!({"plugins": {"score": {"enabled": [{"name": "NodeAfinity"}]}}});
    world.patch(&profile, json!({"spec": invalid}));
    world.reports(&profile, "Ready", "False");
    drop(operator);
    let _operator = berth().start(&world).unwrap();

    world.eventually("the Event is renewed", || {
        world.events(&waiting, "SchedulingAdvice").iter().any(|event| event["series"].is_object())
    });
    assert_eq!(world.events(&waiting, "SchedulingAdvice").len(), 1);
    let small = world.add(pod("small"));
    world.placed(&small);
    assert_eq!(record_of(&world.read(&small))["generation"], 1);
}
