//! Advice that is true can still be useless. These are the things that a colleague would say first,
//! and those that one would not say at all.

use crate::support::{
    manifest::{HOSTNAME, ZONE},
    *,
};

#[track_caller]
fn check(objects: impl IntoIterator<Item = Manifest>, pod: Manifest, expected: &[&str]) {
    assert_eq!(given(profile(), objects).when(pod).then(Pending("")).advice(), expected);
}

fn pool(
    name: &'static str,
    count: usize,
    like: fn(Manifest) -> Manifest,
) -> impl Iterator<Item = Manifest> {
    (0..count).map(move |at| like(node(&format!("{name}{at}"))))
}

fn gpu_pool(count: usize) -> impl Iterator<Item = Manifest> {
    pool("gpu", count, |it| it.with("nvidia.com/gpu=8").tainted("nvidia.com/gpu:NoSchedule"))
}

#[test]
fn a_nodes_condition_is_reported_and_never_to_be_tolerated() {
    for (key, state) in [
        ("node.kubernetes.io/unreachable", "unreachable"),
        ("node.kubernetes.io/not-ready", "not ready"),
        ("node.kubernetes.io/disk-pressure", "short of disk space"),
        ("node.cloudprovider.kubernetes.io/uninitialized", "still starting"),
        ("node.cilium.io/agent-not-ready", "not ready"),
        ("ToBeDeletedByClusterAutoscaler", "about to be removed"),
    ] {
        let ill = |name| {
            node(name).tainted(&format!("{key}:NoSchedule")).tainted(&format!("{key}:NoExecute"))
        };
        let said = format!("Node a would have room, but is {state} ({key}).");
        check([ill("a")], pod("p"), &[&said]);
        check([ill("a").tainted("dedicated:NoSchedule")], pod("p"), &[&said]);
        let said = format!("Node a and 1 more are {state} ({key}).");
        check([ill("a").cordoned(), ill("b").cordoned()], pod("p"), &[&said]);
    }
}

#[test]
fn replicas_that_keep_each_other_away_are_counted() {
    let zones = || (0..3).map(|at| node(&format!("n{at}")).in_zone(&format!("z{at}")));
    let with = |replica: &dyn Fn(usize) -> Manifest| {
        zones().chain((0..3).map(|at| replica(at).on(&format!("n{at}")))).collect::<Vec<_>>()
    };
    let bare = |at| pod(&format!("db-{at}")).labelled("app=db").shunning("app=db", ZONE);
    let owned = |at| bare(at).labelled(&format!("index={at}")).controlled_by("StatefulSet", "db");
    let rule = format!("their required anti-affinity allows one for each {ZONE}");
    let fewer = "Run fewer replicas or add a zone; removing one would not help.";
    check(with(&bare), bare(3), &[&format!("4 replicas, 3 zones: {rule}. {fewer}")]);
    check(with(&owned), owned(3), &[&format!("4 replicas, 3 zones: {rule}. {fewer}")]);

    let mut cluster = given(profile(), with(&owned));
    cluster.when(owned(3)).advice();
    assert_eq!(cluster.when(owned(4)).advice(), [format!("5 replicas, 3 zones: {rule}. {fewer}")]);
    assert_eq!(
        cluster.when(node("n3").in_zone("z3").tainted("spot:NoSchedule")).advice(),
        [
            "Tolerating spot:NoSchedule would open 1 node.".into(),
            format!(
                "5 replicas, 3 zones: {rule}, and something else keeps it out of 1 other zone. {fewer}"
            )
        ]
    );

    let revision = |hash: &str, at| {
        let pod = pod(&format!("web-{at}")).labelled(&format!("app=web,pod-template-hash={hash}"));
        pod.shunning("app=web", HOSTNAME).controlled_by("ReplicaSet", &format!("web-{hash}"))
    };
    check(
        with(&|at| revision("old", at)),
        revision("new", 3),
        &[
            "4 replicas, 3 nodes: their required anti-affinity allows one for each kubernetes.io/hostname. The rollout can go on only if an old pod leaves first: set maxUnavailable to at least 1.",
        ],
    );
    let proxy =
        |at| pod(&format!("proxy-{at}")).with_host_port(80).controlled_by("ReplicaSet", "proxy");
    check(
        with(&proxy),
        proxy(3),
        &[
            "4 replicas, 3 nodes: each needs host port 80/TCP of its node. Run fewer replicas or add a node; removing one would not help.",
            "Doing without host port 80/TCP would open 3 nodes; the pod must be recreated for that.",
        ],
    );
}

#[test]
fn a_daemon_is_not_to_be_removed() {
    check(
        [node("a"), pod("agent").with_host_port(80).controlled_by("DaemonSet", "agent").on("a")],
        pod("p").with_host_port(80),
        &[
            "Doing without host port 80/TCP would open 1 node; the pod must be recreated for that.",
            "Pod default/agent holds host port 80/TCP on a.",
        ],
    );
}

#[test]
fn the_change_that_opens_the_most_nodes_comes_before_all_facts() {
    check(
        pool("cpu", 20, |it| it).chain(gpu_pool(8)),
        pod("p").requesting("nvidia.com/gpu=1"),
        &[
            "Tolerating nvidia.com/gpu:NoSchedule would open 8 nodes.",
            "The most nvidia.com/gpu free on a node that passes all else is 0 (cpu0); the pod asks for 1.",
        ],
    );
    let two_taints =
        pool("spot", 3, |it| it.tainted("batch:NoSchedule").tainted("spot:NoSchedule"));
    check(
        two_taints.chain([
            node("a").tainted("db:NoSchedule"),
            node("b").cordoned(),
            node("c").cordoned(),
        ]),
        pod("p"),
        &[
            "Tolerating batch:NoSchedule and spot:NoSchedule would open 3 nodes.",
            "Uncordoning b and the other 1 cordoned would open 2 nodes.",
            "Tolerating db:NoSchedule would open 1 node.",
        ],
    );
}

#[test]
fn nodes_that_are_meant_for_other_pods_come_last() {
    const GPUS: &str = "Tolerating nvidia.com/gpu:NoSchedule would open 8 nodes. That takes room beside GPUs or other accelerators, which the pod does not ask for.";
    let batch = || node("a").tainted("batch:NoSchedule");
    check(
        gpu_pool(8).chain([batch()]),
        pod("p"),
        &["Tolerating batch:NoSchedule would open 1 node.", GPUS],
    );
    check(
        gpu_pool(8).chain([batch().with("cpu=3")]),
        pod("p").requesting("cpu=4"),
        &[
            "Tolerating batch:NoSchedule and requesting at most cpu=3 would open 1 node; the pod must be recreated for that.",
            GPUS,
        ],
    );
    check(
        gpu_pool(8).chain([node("a"), pod("x").requesting("cpu=4").on("a")]),
        pod("p").requesting("cpu=1"),
        &["The most cpu free on a node that passes all else is 0 (a); the pod asks for 1.", GPUS],
    );
    check(
        pool("cp", 3, |it| it.tainted("node-role.kubernetes.io/control-plane:NoSchedule"))
            .chain([batch()]),
        pod("p"),
        &[
            "Tolerating batch:NoSchedule would open 1 node.",
            "Tolerating node-role.kubernetes.io/control-plane:NoSchedule would open 3 nodes. That takes room which is kept for the cluster's own pods.",
        ],
    );

    // More pools of GPUs, and larger ones, than a plugin offers remedies.
    let pools = (0..12).map(|at| {
        node(&format!("g{at}"))
            .with("amd.com/gpu=1")
            .tainted(&format!("pool={}:NoSchedule", at / 2))
    });
    let said = given(profile(), pools.chain([batch()])).when(pod("p")).advice();
    assert_eq!(said[0], "Tolerating batch:NoSchedule would open 1 node.");
}

#[test]
fn a_request_is_cut_to_less_than_half_only_as_a_last_resort() {
    check(
        pool("small", 5, |it| it.with("cpu=1")).chain([node("a").tainted("batch:NoSchedule")]),
        pod("p").requesting("cpu=4"),
        &[
            "Tolerating batch:NoSchedule would open 1 node.",
            "The most cpu free on a node that passes all else is 1 (small0); the pod asks for 4. Together those nodes have 5 free, but no one node has enough.",
            "Requesting at most cpu=1 would open 5 nodes; the pod must be recreated for that.",
        ],
    );
}

#[test]
fn amounts_are_readable_and_a_slip_of_the_unit_is_called_that() {
    check(
        [node("a").with("memory=682752Mi")],
        pod("p").requesting("memory=700Gi"),
        &[
            "Requesting at most memory=666Gi would open 1 node; the pod must be recreated for that.",
            "The most memory free on a node that passes all else is 666Gi (a); the pod asks for 700Gi.",
        ],
    );
    for (asked, meant, largest) in [("cpu=500", "500m", "4"), ("memory=512Gi", "512Mi", "8Gi")] {
        let (resource, _) = asked.split_once('=').unwrap();
        check(
            [node("a"), node("b")],
            pod("p").requesting(asked),
            &[
                &format!(
                    "The request {asked} looks like a slip of the unit for {meant}: the largest node has {largest}."
                ),
                &format!(
                    "Requesting {resource}={meant} would open 2 nodes; the pod must be recreated for that."
                ),
            ],
        );
    }
}

#[test]
fn a_waiting_pod_counts_once_for_the_alert_under_the_filter_that_its_best_nodes_reach() {
    let nodes =
        [node("a").cordoned(), node("b").tainted("gpu:NoSchedule"), node("c").with("cpu=1")];
    let mut cluster = given(profile(), nodes);
    cluster.when(pod("p").requesting("cpu=2"));
    let counts = |metric: &str| {
        ["NodeUnschedulable", "TaintToleration", "NodeResourcesFit"].map(|plugin| {
            cluster.metric(&format!(r#"{metric}{{plugin="{plugin}",profile="berth"}}"#))
        })
    };
    assert_eq!(counts("scheduler_unschedulable_pods"), [1.0, 1.0, 1.0]);
    assert_eq!(counts("berth_unschedulable_pods"), [0.0, 0.0, 1.0]);
}
