use serde_json::{Value, json};

use crate::{Output, berth, node, pod, profile, simulated, simulation};

const PACKING: &str = "pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}],
    plugins: {score: {disabled: [{name: PodTopologySpread}, {name: NodeResourcesBalancedAllocation}]}}";
const DAEMON: &str =
    "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: u, controller: true}]";

fn counts(run: &Value) -> Value {
    json!([run["placed"], run["pending"], run["preempted"], run["nodesUsed"]])
}

fn four_nodes() -> String {
    ["a", "b", "c", "d"].map(|name| node(name, 4)).concat()
}

/// Spreading beside packing, on `cluster`.
fn compare(flags: &str, cluster: &str) -> Output {
    let files =
        [("s", profile("spread", "")), ("p", profile("pack", PACKING)), ("c", cluster.to_owned())];
    berth(&format!("simulate --profile=s --profile=p c {flags}"), &files)
}

#[test]
fn each_profile_takes_every_waiting_pod_on_a_cluster_of_its_own() {
    let pods = ["p", "q", "r", "s"].map(|name| pod(name, 1, "schedulerName: other")).concat();
    let runs = compare("-o json", &(four_nodes() + &pods + &pod("big", 9, ""))).runs();
    assert_eq!([counts(&runs[0]), counts(&runs[1])], [json!([4, 1, 0, 4]), json!([4, 1, 0, 1])]);
    let group = &runs[1]["pendingGroups"][0];
    assert_eq!(group["pods"], json!(["default/big"]));
    assert!(
        group["message"]
            .as_str()
            .unwrap()
            .starts_with("0/4 nodes are available: 4 Insufficient cpu.")
    );
}

#[test]
fn pending_pods_are_grouped_by_their_reasons_and_not_by_the_counts() {
    let nodes = node("a, labels: {ssd: ok}", 1) + &node("b", 1) + &node("c, labels: {big: ok}", 1);
    let other = pod("other", 9, "nodeSelector: {ssd: ok, big: ok}");
    let wide = pod(
        "wide",
        9,
        "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        {nodeSelectorTerms: [{matchExpressions: [{key: big, operator: DoesNotExist}]}]}}}",
    );
    let groups = simulated("", &[nodes, pod("p", 9, "nodeSelector: {ssd: ok}"), other, wide])["pendingGroups"].take();
    let expected = json!([["default/p", "default/wide"], ["default/other"]]);
    assert_eq!(json!([groups[0]["pods"], groups[1]["pods"]]), expected);
}

#[test]
fn the_seed_alone_decides_between_equal_nodes() {
    let cluster = [four_nodes(), pod("p", 1, ""), pod("q", 1, "")];
    let placements = |seed| simulated(&format!("--seed={seed}"), &cluster)["placements"].take();
    assert_eq!(placements(1), placements(1));
    assert!((2..8).any(|seed| placements(seed) != placements(1)));
}

#[test]
fn running_pods_hold_their_room_and_those_that_are_over_do_not() {
    let finished =
        pod("done", 4, "nodeName: b").replace("spec:", "status: {phase: Succeeded}, spec:");
    let leaving = pod("leaving, deletionTimestamp: '2026-01-01T00:00:00Z'", 4, "nodeName: b");
    let run = simulated(
        "",
        &[
            node("a", 8),
            node("b", 4),
            pod("old", 6, "nodeName: a"),
            finished,
            leaving,
            pod("p", 4, ""),
        ],
    );
    assert_eq!(run["placements"], json!({"default/p": "b"}));
}

#[test]
fn a_pod_of_higher_priority_preempts() {
    let cluster = [node("a", 4), pod("low", 4, "nodeName: a"), pod("high", 4, "priority: 9")];
    let run = simulated("", &cluster);
    assert_eq!(counts(&run), json!([1, 0, 1, 1]));
    assert_eq!(run["preemptions"], json!({"default/low": "a"}));
    assert_eq!(simulation("--fail-on=pending", &cluster).code, 0);
    assert_eq!(simulation("--fail-on=pending,preempted", &cluster).said("1 pod preempted").code, 3);
}

#[test]
fn pending_pods_fail_the_command_only_when_asked() {
    let cluster = [node("a", 1), pod("big", 2, "")];
    assert_eq!(simulation("", &cluster).code, 0);
    assert_eq!(
        simulation("--fail-on=pending", &cluster).said("default leaves 1 pod pending").code,
        3
    );
}

#[test]
fn a_gated_pod_is_pending_and_says_why() {
    let run =
        simulated("", &[node("a", 1), pod("p", 1, "schedulingGates: [{name: example.com/hold}]")]);
    assert!(
        run["pendingGroups"][0]["message"].as_str().unwrap().contains("example.com/hold"),
        "{run}"
    );
}

#[test]
fn afresh_shows_the_nodes_that_packing_would_free() {
    let running = ["a", "b", "c"].map(|at| {
        pod(&format!("on-{at}"), 1, &format!("nodeName: {at}"))
            + &pod(&format!("agent-{at}, {DAEMON}"), 0, &format!("nodeName: {at}"))
    });
    let cluster = four_nodes() + &running.concat();
    assert_eq!(counts(&compare("-o json", &cluster).runs()[1]), json!([0, 0, 0, 3]));
    assert_eq!(counts(&compare("-o json --afresh", &cluster).runs()[1]), json!([3, 0, 0, 1]));
}

#[test]
fn the_pods_of_a_lost_node_move_and_its_daemons_vanish() {
    let cluster = [
        node("a, labels: {zone: one, pool: x}", 4),
        node("b, labels: {zone: one}", 4),
        node("c, labels: {zone: two}", 4),
        pod("p", 3, "nodeName: a"),
        pod("q", 3, "nodeName: b"),
        pod(&format!("agent, {DAEMON}"), 1, "nodeName: a"),
    ];
    for (flags, expected) in [
        ("--without=a", [1, 0, 0, 2]),
        ("--without=zone=one,pool=x", [1, 0, 0, 2]),
        ("--without=zone=one", [1, 1, 0, 1]),
        ("--without=zone=one --without=c", [0, 2, 0, 0]),
    ] {
        assert_eq!(counts(&simulated(flags, &cluster)), json!(expected), "{flags}");
    }
    simulation("--without=zone=three", &cluster).refused("--without=zone=three matches no node");
}

#[test]
fn room_is_stranded_where_no_pod_that_wants_it_fits() {
    let gpus = |name| node(name, 4).replace("pods:", "example.com/gpu: 4, pods:");
    let trainer = pod("trainer", 3, "nodeName: a").replace("cpu:", "example.com/gpu: 1, cpu:");
    let resources = simulated("", &[gpus("a"), gpus("b"), trainer])["resources"].take();
    let expected = json!({
        "name": "example.com/gpu", "allocatable": 8, "allocatableOnUsedNodes": 4,
        "requested": 1, "requestedOnUsedNodes": 1, "stranded": 3,
    });
    assert_eq!(resources[2], expected);
    assert_eq!(
        (&resources[0]["requested"], &resources[0]["stranded"]),
        (&json!(3000), &json!(1000))
    );
}

#[test]
fn the_table_has_a_column_for_each_profile() {
    let cluster = four_nodes() + &pod("p", 2, "") + &pod("q", 2, "") + &pod("big", 9, "");
    let output = compare("", &cluster).succeeded();
    let lines: Vec<_> = output
        .stdout
        .lines()
        .map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for line in [
        "4 nodes, 0 pods running, 3 to place",
        "spread pack",
        "Nodes used 2 1",
        "cpu requested 4 (25%) 4 (25%)",
        "on used nodes 50% 100%",
        "Pending under pack",
        "1 pod: default/big",
    ] {
        assert!(lines.iter().any(|it| it == line), "no {line:?} in\n{}", output.stdout);
    }
}

#[test]
fn the_page_needs_nothing_else_and_keeps_users_text_as_text() {
    let output = compare("-o html", &(four_nodes() + &pod("'<script>'", 9, ""))).succeeded();
    let page = &output.said("<svg").said("default/&#60;script&#62;").stdout;
    assert!(["<script", "src=", "href=", "url("].iter().all(|it| !page.contains(it)), "{page}");
}

#[test]
fn a_bad_profile_stops_the_simulation() {
    let run = |text: String| berth("simulate -p p c", &[("p", text), ("c", four_nodes())]);
    run(profile("x", "plugins: {bind: {disabled: [{name: '*'}]}}"))
        .refused("p:2: error: spec.plugins.bind");
    run(four_nodes()).refused("p holds no SchedulerProfile");
}

#[test]
fn extenders_are_not_called() {
    let extender = profile("x", "extenders: [{urlPrefix: 'http://127.0.0.1:1', filterVerb: f}]");
    let output = berth(
        "simulate -p p c -o json",
        &[("p", extender), ("c", node("a", 1) + &pod("p", 1, ""))],
    );
    output.said("spec.extenders: are not called");
    assert_eq!(output.runs()[0]["placed"], 1);
}
