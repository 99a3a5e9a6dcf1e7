//! `simulate --consolidate`, `--replay` and prices.

use serde_json::json;

use crate::{berth, node, object, pod, pod_spec, profile, simulated, simulation};

const OWNER: &str = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u, controller: true}]";

fn spread_thin() -> Vec<String> {
    let of_node = |at| {
        [
            node(&format!("n{at}"), 4),
            pod(&format!("web-{at}, {OWNER}"), 1, &format!("nodeName: n{at}")),
        ]
    };
    (0..3).flat_map(of_node).collect()
}

/// The metadata of what arrives so many minutes into the day, and runs for `duration`.
fn timed(name: &str, minute: u32, duration: &str) -> String {
    format!(
        "{name}, creationTimestamp: '2026-01-01T00:{minute:02}:00Z', annotations: {{scheduling.berth.dev/duration: {duration}}}"
    )
}

fn job(name: &str, minute: u32, duration: &str) -> String {
    pod(&timed(name, minute, duration), 4, "")
}

#[test]
fn a_consolidation_gives_its_moves_in_order_and_warns_of_replicas_on_one_node() {
    let run = simulated("--consolidate", &spread_thin());
    let to_last =
        |at| json!({"pod": format!("default/web-{at}"), "from": format!("n{at}"), "to": "n2"});
    assert_eq!((&run["moves"], &run["nodesUsed"]), (&json!([to_last(0), to_last(1)]), &json!(1)));
    assert!(simulated("", &spread_thin())["moves"].is_null());

    berth("simulate c.yaml --consolidate", &[("c.yaml", spread_thin().concat())])
        .said("default/web-0: n0 to n2")
        .said("All replicas share one node, and fail with it: ReplicaSet default/web.");
}

#[test]
fn a_consolidation_follows_the_profiles_settings_and_says_what_blocks() {
    let cluster = [
        node("a", 4),
        node("b", 4),
        pod("bare", 1, "nodeName: b"),
        pod(&format!("web, {OWNER}"), 1, "nodeName: a"),
    ];
    let profiles =
        profile("careful", "") + &profile("bold", "consolidation: {alsoMove: [LastReplicas]}");
    let files = [("c.yaml", cluster.concat()), ("p.yaml", profiles)];
    let runs = berth("simulate c.yaml -p p.yaml --consolidate -o json", &files).runs();
    assert_eq!([&runs[0]["nodesUsed"], &runs[1]["nodesUsed"]], [2, 1]);
    let reason = "Pod default/web is the last Ready replica of its workload; see alsoMove.";
    assert_eq!(runs[0]["blockedNodes"][0], json!({"name": "a", "reason": reason}));
}

#[test]
fn in_a_replay_pods_wait_until_earlier_ones_end() {
    let selector = "spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ml}}}";
    let cluster = [
        node("a, annotations: {scheduling.berth.dev/price: '3'}", 4),
        object("scheduling.berth.dev/v1alpha1/SchedulerQueue", "ml", selector),
        job("second, namespace: ml", 10, "20m"),
        job("first", 0, "30m"),
        job("third", 59, "1m"),
    ];
    let run = simulated("--replay", &cluster);
    let replay = &run["replay"];
    assert_eq!([&run["placed"], &run["pending"], &run["nodesUsed"]], [3, 0, 0]);
    assert_eq!(
        [&replay["seconds"], &replay["waitSeconds"]["median"], &replay["waitSeconds"]["max"]],
        [3600.0, 0.0, 1200.0]
    );
    assert_eq!(replay["queues"]["ml"]["waitSeconds"]["median"], 1200.0);
    // Minutes 5, 15, 55 and the last.
    let at =
        |series: &str| [16, 50, 183, 199].map(|sample| replay[series][sample].as_u64().unwrap());
    assert_eq!([at("nodesUsed"), at("podsWaiting")], [[1, 1, 0, 1], [0, 1, 0, 0]]);
    assert!((run["cost"]["total"].as_f64().unwrap() - 3.0 * 51.0 / 60.0).abs() < 1e-9, "{run}");
    assert_eq!(simulated("", &cluster)["placed"], 1);

    let files = [("c.yaml", cluster.concat())];
    berth("simulate c.yaml --replay", &files).said("Queue ml: median wait").said("20m");
    berth("simulate c.yaml --replay -o html", &files).said("Pods waiting in queue ml");
}

#[test]
fn a_replay_knows_nothing_of_pods_to_come_and_obeys_a_minimum_runtime() {
    let queue = |name: &str, spec: &str| {
        let spec = format!(
            "spec: {{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}, {spec}}}"
        );
        object("scheduling.berth.dev/v1alpha1/SchedulerQueue", name, &spec)
    };
    let cluster = [
        node("only", 4),
        queue("a", "minRuntime: 10m"),
        queue("b", "guaranteed: {cpu: 4}"),
        job("borrower, namespace: a", 0, "5h"),
        job("owner, namespace: b", 1, "1h"),
    ];
    let run = simulated("--replay", &cluster);
    let waited = run["replay"]["waitSeconds"]["max"].as_f64().unwrap();
    assert!(
        (540.0..545.0).contains(&waited) && run["preempted"] == 1,
        "{waited} {}",
        run["preempted"]
    );
}

#[test]
fn the_nodes_in_use_are_priced_by_annotation_or_by_type_and_summed_by_pool() {
    let of_type = |name: &str, more: &str| {
        node(
            &format!(
                "{name}, {more} labels: {{node.kubernetes.io/instance-type: big, karpenter.sh/nodepool: pool-{name}}}"
            ),
            4,
        )
    };
    let mut cluster = vec![
        of_type("a", ""),
        of_type("b", "annotations: {scheduling.berth.dev/price: '0.5'},"),
        of_type("idle", ""),
        node("other", 4),
    ];
    cluster.extend(["a", "b", "other"].map(|name| pod(name, 1, &format!("nodeName: {name}"))));
    let cost = &simulated("--price=big=2,absent=1", &cluster)["cost"];
    assert_eq!([&cost["perHour"], &cost["pools"]["pool-a"]["perHour"]], [2.5, 2.0]);
    assert_eq!(cost["unpricedNodes"], 1);
    assert!(simulated("", &spread_thin())["cost"].is_null());
}

#[test]
fn a_price_or_a_duration_that_cannot_be_read_is_named() {
    let priced = node("a, annotations: {scheduling.berth.dev/price: '$3'}", 4);
    simulation("", &[priced])
        .refused("node a: the annotation scheduling.berth.dev/price must be a number");
    simulation("--price=huge=1", &[node("a", 4)]).refused("instance-type=huge");
    simulation("--replay", &[node("a", 4), job("p", 0, "2d")])
        .refused("pod default/p: the annotation");
    let ages = ["p", "q", "r"].map(|name| job(name, 0, "2562047h")).concat();
    simulation("--replay", &[node("a", 4), ages])
        .refused("duration takes the replay into the year 2500");
    simulation("--replay", &[node("a", 4), job("p", 0, "1h").replace("2026", "9999")])
        .refused("pod default/p: its creationTimestamp takes the replay");
}

#[test]
fn a_replay_takes_jobs_and_pods_that_run_or_have_finished() {
    let of_job = |name: &str, minute: u32, more: &str| {
        let spec = format!("spec: {{{more} template: {{{}}}}}", pod_spec(4, ""));
        object("batch/v1/Job", &timed(name, minute, "10m"), &spec)
    };
    let finished = |metadata: &str| {
        let fields = format!("{}, status: {{phase: Succeeded}}", pod_spec(4, "nodeName: gone"));
        object("v1/Pod", metadata, &fields)
    };
    let cluster = [
        node("a", 4),
        pod(&timed("running", 0, "5m"), 4, "nodeName: a"),
        of_job("early", 0, ""),
        of_job("late", 30, "completions: 3,"),
        finished(&timed("finished", 50, "10m")),
        finished("untimed"),
    ];
    let run = simulated("--replay", &cluster);
    assert_eq!([&run["placed"], &run["pending"]], [3, 0]);
    assert_eq!([&run["replay"]["seconds"], &run["replay"]["waitSeconds"]["max"]], [3600.0, 300.0]);
    simulation("--replay", &cluster)
        .said("not its later completions")
        .said("this pod has finished");
}

#[test]
fn a_replay_says_nothing_of_later_completions_if_a_job_runs_all_at_once() {
    let spec =
        format!("spec: {{completions: 2, parallelism: 2, template: {{{}}}}}", pod_spec(1, ""));
    let owner =
        "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u, controller: true}]";
    let cluster = [
        node("a", 4),
        object("batch/v1/Job", &timed("j", 0, "10m"), &spec),
        pod(&format!("first, {owner}"), 1, "nodeName: a"),
    ];
    assert_eq!(simulated("--replay", &cluster)["placed"], 1);
    assert_eq!(simulation("--replay", &cluster).stderr, "");
}

#[test]
fn a_member_that_has_succeeded_and_is_not_replayed_counts_for_its_gang() {
    let member = |name: &str| format!("{name}, labels: {{scheduling.x-k8s.io/pod-group: g}}");
    let done = format!("{}, status: {{phase: Succeeded}}", pod_spec(1, "nodeName: a"));
    let cluster = [
        node("a", 4),
        object("scheduling.x-k8s.io/v1alpha1/PodGroup", "g", "spec: {minMember: 2}"),
        object("v1/Pod", &member("done"), &done),
        pod(&member("waiting"), 1, ""),
    ];
    let gangs = profile("gangs", "plugins: {multiPoint: {enabled: [{name: Coscheduling}]}}");
    let files = [("c.yaml", cluster.concat()), ("p.yaml", gangs)];
    berth("simulate c.yaml -p p.yaml --replay -o json", &files).said(r#""placed": 1"#);
}
