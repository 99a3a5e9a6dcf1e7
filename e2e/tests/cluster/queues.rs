//! SchedulerQueues, with the real controllers to bring victims back.

use berth_e2e::objects::{namespace, node, object, pod, queue, replica_set};
use berth_e2e::{Controllers, Object, World, programs::run};
use serde_json::{Value, json};

use crate::gangs::{coscheduling, install_the_crd};
use crate::{berth, serve};

const GPU: &str = "vendor.io/gpu";
const MEMBER: &str = "scheduling.x-k8s.io/pod-group";

/// The queue of a new namespace of the same name.
fn team(world: &World, name: &str, spec: Value) -> Object {
    world.add(namespace(name).label("team", name));
    world.add(queue(name, json!({"namespaceSelector": {"matchLabels": {"team": name}}})).spec(spec))
}

fn job(name: &str, team: &str) -> Object {
    pod(name).within(team).requesting(GPU, "1")
}

/// A ReplicaSet of pods that take a moment to terminate.
fn replicas(count: usize, pod: &Object) -> Object {
    let pod = pod.clone().spec(json!({"terminationGracePeriodSeconds": 30}));
    let template = json!({"metadata": {"labels": pod["metadata"]["labels"].as_object().cloned().unwrap_or_default()}, "spec": pod["spec"]});
    let namespace = pod["metadata"]["namespace"].as_str().unwrap();
    replica_set(pod.name()).within(namespace).spec(json!({"replicas": count, "template": template}))
}

/// Waits until each queue shows so many GPUs used and pods waiting, and checks that nobody but so many
/// victims has been evicted for that.
#[track_caller]
fn settle(world: &World, expected: [(&Object, u32, u32); 2], victims: usize) {
    let holds = || {
        expected.iter().all(|(queue, used, pending)| {
            let status = &world.read(queue)["status"];
            status["used"][GPU] == used.to_string().as_str() && status["pendingPods"] == *pending
        })
    };
    let told = || {
        let events = "/apis/events.k8s.io/v1/events?fieldSelector=reason%3DReclaimed";
        world.api().list(events).unwrap().len()
    };
    world.eventually("the queues have their parts", || holds() && told() >= victims);
    world.consistently("nobody else is evicted", || holds() && told() == victims);
}

#[test]
fn idle_room_is_lent_and_a_gang_takes_it_back_for_good_also_after_a_restart() {
    let world = World::disposable();
    install_the_crd(&world);
    let [vision, speech] =
        ["vision", "speech"].map(|name| team(&world, name, json!({"guaranteed": {GPU: 4}})));
    world.add_all(["a", "b"].map(|name| node(name).offering(GPU, "4")));
    let (operator, _) = serve(&world, coscheduling());
    let _controllers = Controllers::start(&world, &["replicaset"]).unwrap();

    world.add(replicas(10, &job("flood", "vision").priority(1000)));
    settle(&world, [(&vision, 8, 2), (&speech, 0, 0)], 0);
    let table = run(world.kubectl().unwrap().args(["get", "squeue", "vision"])).unwrap();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(5).collect();
    assert_eq!(row, ["vision", "vendor.io/gpu=8", "vendor.io/gpu=4", "0.500", "2"], "{table}");

    let group = object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "train").within("speech");
    world.add(group.spec(json!({"minMember": 3})));
    world.add(replicas(3, &job("train", "speech").label(MEMBER, "train")));
    settle(&world, [(&vision, 5, 5), (&speech, 3, 0)], 3);

    drop(operator);
    let _operator = berth().start(&world).unwrap();
    world.add(replicas(2, &job("more", "speech")));
    settle(&world, [(&vision, 4, 6), (&speech, 4, 1)], 4);
}

#[test]
fn a_pod_over_its_limit_asks_for_no_node_and_every_command_knows_why() {
    let world = World::disposable();
    let vision = team(&world, "vision", json!({"limit": {GPU: "1"}}));
    world.add(node("a").offering(GPU, "4"));
    let _operator = serve(&world, json!({}));
    world.placed(&world.add(job("first", "vision")));
    let second = world.add(job("second", "vision"));
    let waiting = world.wait_for(&second, "it has been tried", Object::was_attempted);
    assert_eq!(waiting.condition("PodScheduled").unwrap()["reason"], "QueueLimit");

    let command = |args: &[&str]| run(world.configure(berth().command().args(args))).unwrap();
    let explained = command(&["explain", "second", "-n", "vision"]);
    for line in [
        "Queue:    The pod asks for 1 vendor.io/gpu, which would take queue vision over its limit.",
        "Queue vision would need a limit of vendor.io/gpu=2 to take the pod as well.",
    ] {
        assert!(explained.contains(line), "{explained}");
    }
    let snapshot = world.sandbox().write("snapshot.json", command(&["snapshot"])).unwrap();
    let simulated = command(&["simulate", snapshot.to_str().unwrap()]);
    assert!(simulated.contains("queue vision over its limit"), "{simulated}");

    world.patch(&vision, json!({"spec": {"limit": {GPU: 2}}}));
    world.placed(&second);
    world.patch(&vision, json!({"spec": {"limit": {GPU: 1}}}));
    world.reports(&vision, "OverLimit", "True");
}

#[test]
fn the_api_server_and_validate_refuse_the_same_queues() {
    let world = World::new();
    let expression = |it: Value| json!({"namespaceSelector": {"matchExpressions": [it]}});
    for (spec, fault) in [
        (json!({"guaranteed": {"cpu": "1500m", GPU: 2}, "limit": {"cpu": 2}}), None),
        (json!({"limit": {"memory": "1.5Ti", "pods": 0}, "minRuntime": "1h30m"}), None),
        (expression(json!({"key": "team", "operator": "Exists"})), None),
        (expression(json!({"key": "team", "operator": "In"})), Some("matchExpressions")),
        (json!({"namespaceSelector": null}), Some("namespaceSelector")),
        (json!({"guaranteed": {"cpu": 3}, "limit": {"cpu": "2500m"}}), Some("above the limit")),
        (json!({"guaranteed": {"gpu": 1}}), Some("guaranteed")),
        (json!({"limit": {"requests.nvidia.com/gpu": 1}}), Some("limit")),
        (json!({"limit": {"limits.nvidia.com/gpu": 1}}), Some("limit")),
        (json!({"limit": {"cpu": -1}}), Some("limit")),
        (json!({"limit": {"cpu": "-1"}}), Some("limit")),
        (json!({"limit": {"memory": "8GB"}}), Some("limit")),
        (json!({"weight": 0}), Some("weight")),
        (json!({"minRuntime": "1d"}), Some("minRuntime")),
    ] {
        let queue = queue("q", json!({"namespaceSelector": {}})).spec(spec);
        let file = world.sandbox().write("queue.json", queue.to_string()).unwrap();
        let by_server = world.api().dry_run(&queue).map(drop).map_err(|error| format!("{error:#}"));
        let output = berth().command().arg("validate").arg(file).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let by_berth = if output.status.success() { Ok(()) } else { Err(printed) };
        for outcome in [by_server, by_berth] {
            match (fault, outcome) {
                (None, Ok(())) => {}
                (Some(fault), Err(error)) if error.contains(fault) => {}
                (_, outcome) => panic!("{}: {outcome:?}", queue["spec"]),
            }
        }
    }
}
