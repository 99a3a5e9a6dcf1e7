//! What later releases let a pod ask of its node.

use berth_scheduler::Release;
use serde_json::Value;

use crate::support::*;

#[test]
fn lt_and_gt_compare_plain_integers() {
    for (taint, operator, value, tolerates) in [
        ("990", "Gt", "950", true),
        ("950", "Gt", "950", false),
        ("1000", "Gt", "950", true),
        ("800", "Lt", "950", true),
        ("950", "Lt", "950", false),
        ("0", "Gt", "-1", true),
        ("0990", "Gt", "950", false),
        ("990", "Gt", "+950", false),
        ("1", "Gt", "-0", false),
        ("9.5", "Gt", "1", false),
        ("9223372036854775808", "Gt", "1", false),
        ("", "Lt", "1", false),
    ] {
        let toleration = json!({"key": "sla", "operator": operator, "value": value});
        given(profile(), [node("n").tainted(&format!("sla={taint}:NoSchedule"))])
            .when(pod("p").pushing("spec.tolerations", toleration))
            .then(if tolerates { Bound } else { Pending("untolerated taint") });
    }
}

const UNDECLARED: &str = "1 node(s) didn't match Pod's required features. preemption: \
                          0/1 nodes are available: 1 Preemption is not helpful";

fn restarting(action: &str) -> Value {
    json!({"restartPolicyRules": [{"action": "Restart"}, {"action": action}]})
}

fn declaring(feature: &str) -> Manifest {
    node("n").status(json!({"declaredFeatures": ["ExtendWebSocketsToKubelet", feature]}))
}

#[test]
fn a_pod_waits_for_a_node_that_declares_its_feature() {
    const RESTART: &str = "RestartAllContainersOnContainerExits";
    let with_options = json!({"volumeMounts": [{"bindMountOptions": ["noexec"]}, {"name": "v"}]});
    let user_namespace = json!({"hostNetwork": true, "hostUsers": false});
    for (pod, feature) in [
        (pod("p").container(restarting("RestartAllContainers")), RESTART),
        (pod("p").pushing("spec.initContainers", restarting("RestartAllContainers")), RESTART),
        (pod("p").spec(user_namespace), "UserNamespacesHostNetworkSupport"),
        (pod("p").container(with_options), "VolumeBindMountOptions"),
    ] {
        let mut cluster = given(profile(), [node("n")]);
        cluster.upgrade_to(Release::V1_36).when(pod).then(Pending(UNDECLARED));
        let advice = cluster.report().diagnostics.remove(0).advice;
        assert_eq!(advice, [format!("The kubelet does not declare {feature} on 1 node.")]);
        assert_eq!(cluster.when(declaring("Other").labelled("noise")).failures("p"), 1);
        cluster.when(declaring(feature)).then(Bound);
    }
}

#[test]
fn no_feature_is_needed_before_1_36_or_by_a_pod_that_only_comes_close() {
    for (release, pod) in [
        (Release::V1_35, pod("p").container(restarting("RestartAllContainers"))),
        (Release::V1_37, pod("p").container(restarting("Restart"))),
        (Release::V1_37, pod("p").spec(json!({"hostNetwork": true}))),
        (Release::V1_37, pod("p").spec(json!({"hostUsers": false}))),
        (Release::V1_37, pod("p").container(json!({"volumeMounts": [{"bindMountOptions": []}]}))),
    ] {
        given(profile(), [node("n")]).upgrade_to(release).when(pod).then(Bound);
    }
}

#[test]
fn a_pod_with_an_unsupported_field_waits_under_any_profile_and_evicts_nobody() {
    for (field, value) in [
        ("workloadRef", json!({"name": "train", "podGroup": "workers"})),
        ("schedulingGroup", json!({"someLaterField": "workers"})),
    ] {
        let member = |name| pod(name).spec(json!({field: value}));
        let running = member("running").requesting("cpu=3").on("n");
        let mut cluster = given(profile().disabling("filter", "*"), [node("n"), running]);
        let told = format!("1 node(s) cannot take a pod with spec.{field}, which berth does not");
        cluster.when(member("p").priority(9)).then(Pending(&told)).expect("running", Bound);
        cluster.when(pod("plain")).then(Bound);
        assert_eq!(cluster.when(node("other")).failures("p"), 1);
    }
}
