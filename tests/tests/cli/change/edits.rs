//! Which profile judges a pod, and changes to other objects than workloads.

use super::{counts, deployment, judge, report, workload};
use crate::{berth, node, object, pod, profile};

/// The spec of a profile that keeps pods to nodes with the label `pool`, of which there are none.
const CONFINED: &str = "pluginConfig: [{name: NodeAffinity, args: {addedAffinity:
    {requiredDuringSchedulingIgnoredDuringExecution:
    {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}}}]";

#[test]
fn a_pod_goes_to_the_profile_that_it_names_or_is_routed_to() {
    let routed = |route: &str| profile("batch", &format!("route: {route}, {CONFINED}"));
    let by_namespace = routed("{namespaceSelector: {matchLabels: {tier: batch}}}");
    let labelled = object("v1/Namespace", "default, labels: {tier: batch}", "");
    let (plain, naming) = (pod("p", 1, ""), pod("p", 1, "schedulerName: batch"));
    for (base, change, pending) in [
        (profile("batch", CONFINED), plain.clone(), 0),
        (profile("batch", CONFINED), naming.clone(), 1),
        (profile("batch", CONFINED), naming.clone() + &profile("batch", ""), 0),
        (profile("batch", ""), naming.clone() + &profile("batch", CONFINED), 1),
        (String::new(), naming + &profile("batch", ""), 0),
        (routed("{}"), plain.clone(), 1),
        (routed("{}"), pod("p", 1, "nodeName: a"), 0),
        (routed("{}"), pod("p, namespace: kube-system", 1, ""), 0),
        (routed("{percentage: 0}"), plain.clone(), 0),
        (String::new(), plain.clone() + &routed("{}"), 1),
        (by_namespace.clone(), plain.clone(), 0),
        (by_namespace.clone(), plain.clone() + &labelled, 1),
        (by_namespace + &labelled, plain + &object("v1/Namespace", "default", ""), 1),
    ] {
        assert_eq!(
            counts(&(node("a", 4) + &base), &change),
            [1 - pending, pending],
            "{base}{change}"
        );
    }
}

#[test]
fn a_name_that_nothing_serves_is_a_pending_pod() {
    let base = node("a", 4) + &profile("batch", "");
    for (name, advice) in
        [("bacth", "If \"batch\" was meant"), ("volcano", "give --base a SchedulerProfile")]
    {
        let output =
            judge("--fail-on=pending", &base, &pod("p", 1, &format!("schedulerName: {name}")));
        assert_eq!(output.said("no profile serves the scheduler name").said(advice).code, 3);
    }
}

#[test]
fn an_invalid_profile_is_an_error_only_in_the_change() {
    let invalid = profile("batch", "plugins: {score: {enabled: [{name: NodeAfinity}]}}");
    judge("", &node("a", 4), &invalid)
        .refused("change:2: error: spec.plugins.score.enabled[0].name");
    judge("", &(node("a", 4) + &invalid), &pod("p", 1, ""))
        .succeeded()
        .said("this profile is left out");
}

#[test]
fn extenders_are_not_called_and_that_is_said_if_they_would_be() {
    let base = node("a", 4)
        + &profile("batch", "extenders: [{urlPrefix: 'http://127.0.0.1:1', filterVerb: filter}]");
    judge("", &base, &pod("p", 1, "schedulerName: batch"))
        .said("The change fits")
        .said("base:4: warning: spec.extenders: those of batch are not called");
    assert_eq!(judge("", &base, &pod("p", 1, "")).succeeded().stderr, "");
}

#[test]
fn a_node_is_edited_by_a_part_of_it_or_replaced_by_a_whole() {
    let part = |fields: &str| object("v1/Node", "a", fields);
    let cordoned =
        node("a, labels: {pool: x}", 4).replace("status:", "spec: {unschedulable: true}, status:");
    let selecting = pod("p", 1, "nodeSelector: {pool: x}");
    for (edit, pending) in [
        (part("spec: {}"), 1),
        (part("spec: {unschedulable: false}"), 0),
        (
            part("spec: {unschedulable: false}")
                .replace("name: a", "name: a, labels: {pool: null}"),
            1,
        ),
        (node("a", 4), 0),
        (node("a", 0), 1),
        (node("a, labels: {other: x}", 4), 1),
    ] {
        assert_eq!(counts(&cordoned, &(edit.clone() + &selecting))[1], pending, "{edit}");
    }
}

#[test]
fn pods_leave_a_node_that_is_lost_or_evicts_them() {
    let tainted = |effect| {
        object("v1/Node", "a", &format!("spec: {{taints: [{{key: k, effect: {effect}}}]}}"))
    };
    let tolerant = pod("tolerant", 0, "nodeName: a, tolerations: [{key: k, operator: Exists}]");
    let base = node("a", 4)
        + &tolerant
        + &deployment("replicas: 2", 2)
        + &workload("apps/v1/DaemonSet", "agent", "", 0, "");
    assert_eq!(counts(&base, &tainted("NoSchedule")), [0, 0]);
    assert_eq!(counts(&base, &tainted("NoExecute")), [0, 2]);
    judge("", &base, &(node("b", 2) + &tainted("NoExecute")))
        .said("change:4: Node a: drained, 1 of 2 pods placed elsewhere");
    let run = &report("--without=a", &base, &node("b", 4))["runs"][0];
    assert_eq!([&run["placed"], &run["pending"]], [3, 0]);
    judge("--without=a", &base, &node("b", 4)).said("2 pods placed elsewhere, 1 pod removed");
}

#[test]
fn a_manifest_applied_again_leaves_what_the_cluster_has_added() {
    let claim = object("v1/PersistentVolumeClaim", "data", "spec: {accessModes: [ReadWriteOnce]}");
    let bound = claim
        .replace(
            "name: data",
            "name: data, uid: u, annotations: {pv.kubernetes.io/bind-completed: 'yes'}",
        )
        .replace("spec: {", "status: {phase: Bound}, spec: {volumeName: v, ");
    let elsewhere = "spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}}";
    let base = node("a", 4) + &bound + &object("v1/PersistentVolume", "v", elsewhere);
    let user = pod("p", 1, "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]");
    judge("", &base, &(claim + &user)).said("PersistentVolume's node affinity");
}

#[test]
fn objects_without_a_namespace_go_to_the_one_that_is_given() {
    let base =
        node("a", 4) + &deployment("", 3).replace("{name: web}", "{name: web, namespace: shop}");
    let pending = ["", "-n shop"]
        .map(|flag| report(flag, &base, &deployment("", 3))["runs"][0]["pending"].take());
    assert_eq!(pending, [1, 0]);
}

#[test]
fn what_cannot_be_judged_is_refused() {
    let room = node("a", 4);
    judge("", &room, "# nothing was rendered\n").refused("change: the change holds no object");
    judge("", &pod("p", 1, ""), &room).refused("--base holds no Node");
    judge("", &room, &deployment("replicas: 2000000000", 1))
        .refused("spec.replicas: 2000000000 is too many");
    berth("simulate --base - -", &[("-", &room)]).refused("standard input can be read only once");
    assert_eq!(judge("--afresh", &room, &room).code, 2);
}

#[test]
fn a_change_meets_the_queues_and_may_edit_them() {
    let queue = |limit: u32| {
        let spec = format!("spec: {{namespaceSelector: {{}}, limit: {{cpu: {limit}}}}}");
        object("scheduling.berth.dev/v1alpha1/SchedulerQueue", "all", &spec)
    };
    let base = node("a", 8) + &queue(2) + &profile("batch", "");
    assert_eq!(
        counts(&base, &deployment("replicas: 3", 1)),
        [3, 0],
        "kube-scheduler knows no queue"
    );
    let web = workload("apps/v1/Deployment", "web", "replicas: 3", 1, "schedulerName: batch");
    assert_eq!(counts(&base, &web), [2, 1]);
    judge("", &base, &web).said("Queue all would need a limit of cpu=3");
    assert_eq!(counts(&base, &(web + &queue(3))), [3, 0]);
}

#[test]
fn a_key_of_the_users_own_is_never_taken_for_a_default() {
    let web = |mode| {
        workload(
            "apps/v1/Deployment",
            "web",
            "replicas: 1",
            1,
            &format!("nodeSelector: {{mode: {mode}}}"),
        )
    };
    assert_eq!(counts(&(node("a, labels: {mode: x}", 4) + &web("x")), &web("nowhere")), [0, 1]);
}

#[test]
fn what_the_api_server_would_refuse_is_an_error() {
    let above =
        "spec: {containers: [{name: c, resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]}";
    let queue = "spec: {namespaceSelector: {}, limits: {cpu: 2}}";
    for (change, cause) in [
        (object("apps/v1/Deploymnet", "web", ""), "try \"Deployment\""),
        (pod("p", 1, "runtimeClassName: absent"), "no RuntimeClass \"absent\""),
        (object("v1/Pod", "p", above), "requests.cpu: is above the limit of 1"),
        (object("scheduling.berth.dev/v1alpha1/SchedulerQueue", "q", queue), "try \"limit\""),
    ] {
        judge("", &node("a", 4), &change).refused(cause);
    }
}

#[test]
fn a_claim_that_nothing_would_bind_keeps_its_pod_pending() {
    let class = |name, provisioner| {
        object("storage.k8s.io/v1/StorageClass", name, &format!("provisioner: {provisioner}"))
    };
    let base =
        node("a", 4) + &class("fast", "disk") + &class("local", "kubernetes.io/no-provisioner");
    for (name, pending) in [("fast", 0), ("fsat", 1), ("local", 1), ("null", 1)] {
        let claim = object(
            "v1/PersistentVolumeClaim",
            "data",
            &format!("spec: {{storageClassName: {name}}}"),
        );
        let user = pod("p", 1, "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]");
        assert_eq!(counts(&base, &(claim + &user)), [1 - pending, pending], "{name}");
    }
}

#[test]
fn a_replica_that_waited_may_wait_again_after_a_complete_rollout() {
    let web = |cpu, pods| workload("apps/v1/Deployment", "web", "replicas: 9", cpu, pods);
    let base = node("a", 8) + &web(1, "");
    assert_eq!(counts(&base, &web(1, "hostname: other")), [8, 0]);
    assert_ne!(counts(&base, &web(2, ""))[1], 0);
}

#[test]
fn the_pods_of_a_renamed_group_make_room_for_their_successors() {
    let ray = |group: &str| {
        let workers = format!(
            "{{groupName: {group}, replicas: 4, template: {{{}}}}}",
            crate::pod_spec(1, "")
        );
        object("ray.io/v1/RayCluster", "ray", &format!("spec: {{workerGroupSpecs: [{workers}]}}"))
    };
    assert_eq!(counts(&(node("a", 4) + &ray("old")), &ray("new")), [4, 0]);
}

#[test]
fn a_warning_counts_each_node_of_the_base_once() {
    let bare = |name| object("v1/Node", name, "status: {allocatable: {cpu: 4}}");
    let stderr = judge("", &(bare("a") + &bare("b")), &bare("c")).succeeded().stderr;
    assert!(stderr.contains("taking the kubelet's 110 (and 2 more like it)"), "{stderr}");
}
