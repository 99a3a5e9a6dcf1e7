//! `berth simulate --base` judges a change as kube-controller-manager carries it out.
//!
//! Each case has a namespace and nodes of its own, so all run at once. The controllers choose at
//! random among equal pods, so the cases are those whose end does not depend on that: a workload has
//! one node, or one pod on each of several.

use std::{collections::BTreeSet, path::Path};

use berth_e2e::{
    Controllers, Object, World,
    objects::{HOSTNAME, SCHEDULER, namespace, node, object},
    programs::run,
    wait,
};
use serde_json::{Value, json};

use crate::{berth, random::Random, serve, setting};

struct Case {
    name: String,
    nodes: Vec<Object>,
    before: Object,
    after: Object,
    pods_before: usize,
}

/// How many pods that a change has brought are on a node at its end, and how many wait.
#[derive(Clone, Copy, Debug, PartialEq)]
struct End {
    placed: usize,
    pending: usize,
}

fn generate(seed: u64) -> Case {
    let (random, name) = (Random::new(seed), format!("case-{seed}"));
    let kind = random.pick(&["Deployment", "Deployment", "StatefulSet", "DaemonSet"]);
    let (replicas, cpu) = (random.between(1..=4), random.between(1..=3));
    let is_apart = kind == "DaemonSet" || random.chance(0.3);
    let cpus = match kind {
        "DaemonSet" => vec![cpu + random.between(0..=3); replicas],
        _ if is_apart => vec![cpu + 1; replicas + random.between(0..=1)],
        _ => vec![replicas * cpu + random.between(0..=3)],
    };
    let nodes = cpus.iter().enumerate().map(|(index, cpu)| {
        node(&format!("{name}-{index}")).label("case", &name).offering("cpu", &cpu.to_string())
    });

    let labels = json!({"app": "web"});
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}},
    ]}});
    let affinity = (is_apart && kind != "DaemonSet").then_some(apart);
    // The API server adds a default to most of these fields, and spells the quantity otherwise.
    let template = |cpu: usize, level: &str| {
        json!({"metadata": {"labels": labels}, "spec": {
            "schedulerName": SCHEDULER,
            "nodeSelector": {"case": name},
            "affinity": affinity,
            "serviceAccountName": "web",
            "hostNetwork": false,
            "volumes": [
                {"name": "settings", "configMap": {"name": "settings"}},
                {"name": "logs", "hostPath": {"path": "/var/log"}},
                {"name": "scratch", "emptyDir": {"sizeLimit": "0.5Gi"}},
                {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
            ],
            "containers": [{
                "name": "main",
                "image": "example.com/app",
                "ports": [{"containerPort": 80}],
                "env": [
                    {"name": "LEVEL", "value": level},
                    {"name": "EMPTY", "value": ""},
                    {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                    {"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
                ],
                "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
                "livenessProbe": {"grpc": {"port": 81}},
                "volumeMounts": [{"name": "logs", "mountPath": "/logs", "readOnly": false}],
                "resources": {"requests": {"cpu": format!("{cpu}000m")}},
            }],
        }})
    };
    let before = object("apps/v1", kind, "web")
        .within(&name)
        .spec(json!({"selector": {"matchLabels": labels}, "template": template(cpu, "info")}))
        .spec(json!({"replicas": (kind != "DaemonSet").then_some(replicas)}))
        .spec(strategy(kind, &random));

    let edited = match random.between(0..=5) {
        0 => template(cpu, "info"),
        1 | 2 => template(cpu, "debug"),
        _ => template(random.between(1..=4), "info"),
    };
    let scaled = (replicas + random.between(0..=3)).saturating_sub(2).max(1);
    let count = if random.chance(0.35) { scaled } else { replicas };
    let after = (before.clone().spec(json!({"template": edited})))
        .spec(json!({"replicas": (kind != "DaemonSet").then_some(count)}));
    Case { nodes: nodes.collect(), name, before, after, pods_before: replicas }
}

fn strategy(kind: &str, random: &Random) -> Value {
    let limits = |surge: Value, unavailable: Value| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    match kind {
        "Deployment" => json!({"strategy": random.pick(&[
            Value::Null,
            json!({"type": "Recreate"}),
            limits(json!(0), json!(1)),
            limits(json!(1), json!(0)),
            limits(json!(2), json!(1)),
            limits(json!("50%"), json!("50%")),
            limits(json!(0), json!("10%")),
        ])}),
        "StatefulSet" => json!({
            "serviceName": "web",
            "podManagementPolicy": random.maybe(0.4, "Parallel"),
            "updateStrategy": random.pick(&[
                Value::Null,
                Value::Null,
                json!({"type": "OnDelete"}),
                json!({"rollingUpdate": {"partition": 1}}),
            ]),
        }),
        _ => json!({"updateStrategy": random.pick(&[
            Value::Null,
            limits(json!(1), json!(0)),
            limits(json!("50%"), json!(0)),
            limits(json!(0), json!(2)),
        ])}),
    }
}

fn simulate(world: &World, snapshot: &Path, case: &Case) -> End {
    let change = world.sandbox().write("change.json", case.after.to_string()).unwrap();
    let mut command = berth().command();
    command.args(["simulate", "--fail-on=pending", "-o", "json", "--base"]);
    let output = command.args([snapshot, &change]).output().unwrap();
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let count = |name| report["runs"][0][name].as_u64().unwrap() as usize;
    assert_eq!(output.status.code(), Some(if count("pending") > 0 { 3 } else { 0 }));
    End { placed: count("placed"), pending: count("pending") }
}

/// `None` while some pod of the case is on its way.
fn observe(pods: &[Object], old: &BTreeSet<String>, case: &Case) -> Option<End> {
    let own: Vec<_> = pods.iter().filter(|pod| pod["metadata"]["namespace"] == case.name).collect();
    let is_at_rest = |pod: &&Object| {
        !pod.is_terminating()
            && (pod.is_ready() || pod.node_name().is_none() && pod.was_attempted())
    };
    let new = own.iter().filter(|pod| !old.contains(&pod["metadata"]["uid"].to_string()));
    let (placed, pending): (Vec<&&Object>, _) = new.partition(|pod| pod.node_name().is_some());
    own.iter().all(is_at_rest).then_some(End { placed: placed.len(), pending: pending.len() })
}

#[test]
fn generated_rollouts_end_as_they_were_simulated() {
    let first = setting("ROLLOUT_SEED", 0);
    let cases: Vec<_> = (first..first + setting("ROLLOUT_CASES", 40)).map(generate).collect();
    let world = World::disposable();
    let api = world.api();
    for case in &cases {
        world.add(namespace(&case.name));
        world.add_all(case.nodes.clone());
    }
    let _operator = serve(&world, json!({}));
    let _controllers =
        Controllers::start(&world, &["daemonset", "deployment", "replicaset", "statefulset"])
            .unwrap();
    cases.iter().for_each(|case| drop(api.apply(&case.before).unwrap()));
    let limit = wait::TIMEOUT * cases.len().div_ceil(20) as u32;
    let running = wait::within(limit, "every workload runs", || {
        let pods = api.pods()?;
        let wanted: usize = cases.iter().map(|case| case.pods_before).sum();
        Ok((pods.len() == wanted && pods.iter().all(Object::is_ready)).then_some(pods))
    });
    let old = running.unwrap().iter().map(|pod| pod["metadata"]["uid"].to_string()).collect();
    // A controller that has not seen its pods ready would take them for the first to delete.
    for case in &cases {
        world.wait_for(&case.before, "its status shows all pods ready", |it| {
            ["availableReplicas", "numberAvailable"]
                .iter()
                .any(|count| it["status"][count] == case.pods_before)
        });
    }

    let snapshot = run(world.configure(berth().command().arg("snapshot"))).unwrap();
    let snapshot = world.sandbox().write("snapshot.json", snapshot).unwrap();
    let simulated: Vec<_> = cases.iter().map(|case| simulate(&world, &snapshot, case)).collect();
    cases.iter().for_each(|case| drop(api.apply(&case.after).unwrap()));
    for case in &cases {
        world.wait_for(&case.after, "its controller has seen the change", |it| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
        });
    }

    let differences = || {
        let pods = api.pods().unwrap();
        let ends =
            cases.iter().zip(&simulated).map(|(case, it)| (case, *it, observe(&pods, &old, case)));
        let different = ends.filter(|(_, simulated, real)| Some(*simulated) != *real);
        let describe = |(case, simulated, real): (&Case, _, _)| {
            let Case { name, before, after, nodes, .. } = case;
            let cpus =
                Vec::from_iter(nodes.iter().map(|it| it["status"]["capacity"]["cpu"].to_string()));
            format!(
                "{name}: simulated {simulated:?}, real {real:?}\n  cpus {cpus:?}\n  {before}\n  {after}"
            )
        };
        different.map(describe).collect::<Vec<_>>()
    };
    let agreed = wait::within(limit, "they agree", || Ok(differences().is_empty().then_some(())));
    assert!(agreed.is_ok(), "{}", differences().join("\n"));
    world.consistently("every rollout stays at its end", || differences().is_empty());

    let count = |is_so: fn(&End) -> bool| simulated.iter().filter(|end| is_so(end)).count();
    let stuck = count(|end| end.pending > 0);
    let still = count(|end| end.pending + end.placed == 0);
    let complete = cases.len() - stuck - still;
    println!("{complete} complete, {stuck} stuck, {still} without a new pod");
    assert!(cases.len() < 40 || [complete, stuck, still].iter().all(|count| *count > 0));
}
