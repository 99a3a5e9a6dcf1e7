//! `berth simulate` decides as the snapshot's release does, and reads what that release added.

use serde_json::Value;

use crate::{berth, node, object, pod, pod_spec, simulated, simulation};

fn snapshot_of(version: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: List, kubernetesVersion: {version}, items: []}}\n")
}

#[test]
fn the_release_is_the_flags_or_else_the_snapshots_or_else_the_oldest() {
    for (flags, snapshot, release) in [
        ("", String::new(), "1.34"),
        ("", snapshot_of("v1.36.2-eks-4f1a2b"), "1.36"),
        ("", snapshot_of("v1.40.0"), "1.37"),
        ("--kubernetes-version=1.35", snapshot_of("v1.36.2"), "1.35"),
    ] {
        let output = simulation(flags, &[snapshot, node("a", 1), pod("p", 1, "")]).succeeded();
        let report: Value = serde_json::from_str(&output.stdout).unwrap();
        assert_eq!(report["kubernetesVersion"], release);
    }
}

#[test]
fn what_is_no_version_is_refused_where_it_stands() {
    simulation("", &[snapshot_of("latest"), node("a", 1)])
        .refused("c.yaml:2: kubernetesVersion: \"latest\" is not a version of Kubernetes");
    simulation("", &[snapshot_of("1.36"), node("a", 1)])
        .refused("kubernetesVersion: must be a string");
    let output = berth::<&str>("simulate c.yaml --kubernetes-version=36", &[]);
    assert_eq!(output.said("\"36\" is not a version of Kubernetes").code, 2);
}

#[test]
fn the_fields_of_later_releases_reach_the_engine() {
    let declaring = "status: {allocatable: {cpu: 1, pods: 9}, declaredFeatures: [UserNamespacesHostNetworkSupport]}";
    let documents = [
        snapshot_of("v1.36.2"),
        node("large", 64),
        object("v1/Node", "declaring", declaring),
        pod("p", 1, "hostNetwork: true, hostUsers: false"),
    ];
    assert_eq!(simulated("", &documents)["placements"]["default/p"], "declaring");
    assert_eq!(
        simulated("--kubernetes-version=1.35", &documents)["placements"]["default/p"],
        "large"
    );
}

#[test]
fn what_a_running_pods_devices_take_of_its_node_is_read_in_both_forms() {
    for (usage, placed) in [
        ("resources: {cpu: 2}", 1),
        ("resources: {cpu: 3}", 0),
        ("mapping: [{name: cpu, quantity: 3}]", 0),
    ] {
        let status = format!("status: {{nodeAllocatableResourceClaimStatuses: [{{{usage}}}]}}");
        let running = format!("{}, {status}", pod_spec(1, "nodeName: a"));
        let documents = [node("a", 4), object("v1/Pod", "running", &running), pod("p", 1, "")];
        assert_eq!(simulated("", &documents)["placed"], placed, "{usage}");
    }
}

#[test]
fn a_pod_with_an_unsupported_field_stays_pending_and_is_told() {
    let reference = "workloadRef: {name: w, podGroup: g}";
    let job = format!("spec: {{template: {{{}}}}}", pod_spec(1, reference));
    for (document, field) in [
        (pod("p", 1, reference), "workloadRef"),
        (object("batch/v1/Job", "j", &job), "workloadRef"),
        (pod("p", 1, "schedulingGroup: {}"), "schedulingGroup"),
    ] {
        let run = simulated("", &[node("a", 4), document]);
        let message = run["pendingGroups"][0]["message"].as_str().unwrap_or_default();
        assert!(message.contains(&format!("spec.{field}, which berth does not support")), "{run}");
    }
}

#[test]
fn devices_are_read_in_every_version_with_their_taint_rules() {
    let request = "deviceClassName: gpu, count: 2";
    for (version, device, request) in [
        ("v1", "{name: NAME, attributes: {up: {bool: true}}}", format!("exactly: {{{request}}}")),
        (
            "v1beta2",
            "{name: NAME, attributes: {up: {bool: true}}}",
            format!("exactly: {{{request}}}"),
        ),
        ("v1beta1", "{name: NAME, basic: {attributes: {up: {bool: true}}}}", request.to_owned()),
    ] {
        let resource = |kind: &str, name: &str, spec: &str| {
            object(&format!("resource.k8s.io/{version}/{kind}"), name, &format!("spec: {{{spec}}}"))
        };
        let devices = ["g0", "g1"].map(|name| device.replace("NAME", name)).join(", ");
        let pool = "pool: {name: a, generation: 1, resourceSliceCount: 1}";
        let mut documents = vec![
            node("a", 4),
            resource(
                "DeviceClass",
                "gpu",
                "selectors: [{cel: {expression: device.attributes.d.up}}]",
            ),
            resource(
                "ResourceSlice",
                "a",
                &format!("driver: d, nodeName: a, {pool}, devices: [{devices}]"),
            ),
            resource(
                "ResourceClaimTemplate",
                "two",
                &format!("spec: {{devices: {{requests: [{{name: r, {request}}}]}}}}"),
            ),
            pod("p", 1, "resourceClaims: [{name: gpus, resourceClaimTemplateName: two}]"),
        ];
        assert_eq!(simulated("", &documents)["placed"], 1, "{version}");
        let rule = "spec: {deviceSelector: {device: g1}, taint: {key: k, effect: NoSchedule}}";
        documents.push(object("resource.k8s.io/v1alpha3/DeviceTaintRule", "broken", rule));
        assert_eq!(simulated("", &documents)["placed"], 0, "{version}");
    }
}

#[test]
fn a_native_gang_starts_whole_with_the_priority_of_its_class_or_its_job() {
    let class = object("scheduling.k8s.io/v1/PriorityClass", "high", "value: 7");
    let policy = "spec: {priorityClassName: high, schedulingPolicy: {gang: {minCount: 3}}}";
    let job = |scheduling: &str, fields: &str| {
        let template = pod_spec(4, &format!("priorityClassName: high, {fields}"));
        let spec = format!("spec: {{parallelism: 3, {scheduling} template: {{{template}}}}}");
        object("batch/v1/Job", "j", &spec)
    };
    let by_hand = |version: &str| {
        let group = object(&format!("scheduling.k8s.io/{version}/PodGroup"), "g", policy);
        let namesake = object("scheduling.x-k8s.io/v1alpha1/PodGroup", "g", "spec: {minMember: 1}");
        [group, namesake, job("", "schedulingGroup: {podGroupName: g}")].concat()
    };
    let by_job = job("scheduling: {schedulingPolicy: {gang: {}}},", "");
    for documents in [by_hand("v1alpha2"), by_hand("v1alpha3"), by_hand("v1beta1"), by_job] {
        for (nodes, placed) in [(2, 0), (3, 3)] {
            let nodes = (0..nodes).map(|index| node(&format!("n{index}"), 4)).collect();
            let run =
                simulated("--kubernetes-version=1.37", &[nodes, class.clone(), documents.clone()]);
            assert_eq!(run["placed"], placed, "{run}");
        }
    }
}
