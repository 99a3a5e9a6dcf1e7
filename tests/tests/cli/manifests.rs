//! Manifests are simulated as the API server and the controllers would leave them.

use serde_json::json;

use crate::{berth, node, object, pod, pod_spec, profile, simulated, simulation};

fn workload(kind: &str, name: &str, spec: &str, template: &str) -> String {
    let template = format!("{{metadata: {{labels: {{app: web}}}}, {}}}", pod_spec(1, template));
    object(
        kind,
        name,
        &format!("spec: {{selector: {{matchLabels: {{app: web}}}}, template: {template}, {spec}}}"),
    )
}

pub(crate) fn owned_by(kind: &str, name: &str) -> String {
    format!(
        "ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, uid: u, controller: true}}]"
    )
}

pub(crate) fn placed(documents: &[String]) -> Vec<String> {
    let run = simulated("", documents);
    run["placements"].as_object().unwrap().keys().map(|key| key.replace("default/", "")).collect()
}

#[test]
fn a_workload_stands_for_the_pods_that_it_would_run_at_once() {
    for (kind, spec, expected) in [
        ("apps/v1/Deployment", "replicas: 2", "w-0 w-1"),
        ("apps/v1/Deployment", "", "w-0"),
        ("apps/v1/Deployment", "replicas: 0", ""),
        ("apps/v1/ReplicaSet", "replicas: 2", "w-0 w-1"),
        ("apps/v1/StatefulSet", "replicas: 2, ordinals: {start: 5}", "w-5 w-6"),
        ("batch/v1/Job", "", "w-0"),
        ("batch/v1/Job", "parallelism: 3", "w-0 w-1 w-2"),
        ("batch/v1/Job", "parallelism: 3, completions: 2", "w-0 w-1"),
        ("batch/v1/Job", "suspend: true", ""),
    ] {
        assert_eq!(
            placed(&[node("a", 8), workload(kind, "w", spec, "")]).join(" "),
            expected,
            "{kind} {spec}"
        );
    }
}

#[test]
fn a_dump_that_holds_a_workload_and_its_pods_counts_them_once() {
    let running = format!(
        "w-abc-x, labels: {{app: web, pod-template-hash: abc}}, {}",
        owned_by("ReplicaSet", "w-abc")
    );
    let dump = |replicas: &str| {
        [
            node("a", 8),
            workload("apps/v1/Deployment", "w", replicas, ""),
            workload(
                "apps/v1/ReplicaSet",
                &format!("w-abc, {}", owned_by("Deployment", "w")),
                replicas,
                "",
            ),
            pod(&running, 1, "nodeName: a"),
        ]
    };
    assert_eq!(placed(&dump("replicas: 1")).len(), 0);
    assert_eq!(placed(&dump("replicas: 3")).len(), 2);
}

#[test]
fn a_stateful_set_fills_the_gaps_among_its_pods() {
    let second = pod(&format!("w-1, {}", owned_by("StatefulSet", "w")), 1, "nodeName: a");
    assert_eq!(
        placed(&[node("a", 8), second, workload("apps/v1/StatefulSet", "w", "replicas: 3", "")]),
        ["w-0", "w-2"]
    );
}

#[test]
fn too_many_replicas_are_refused_before_any_is_made() {
    let with = |name, replicas: i64| {
        workload("apps/v1/Deployment", name, &format!("replicas: {replicas}"), "")
    };
    simulation("", &[with("w", 2_000_000_000)])
        .refused("c.yaml:2: spec.replicas: 2000000000 is too many");
    simulation("", &[with("w", 150_000), with("x", 150_000)])
        .refused("c.yaml:4: spec.replicas: 150000 is too many");
    simulation("", &[with("w", -1)]).refused("c.yaml:2: spec.replicas: invalid value");
}

#[test]
fn a_priority_class_gives_a_pod_its_priority_and_its_policy() {
    let class = |fields| object("scheduling.k8s.io/v1/PriorityClass", "high", fields);
    for (asks, class, preempted) in [
        ("priorityClassName: high", class("value: 9"), 1),
        ("priorityClassName: high", class("value: 9, preemptionPolicy: Never"), 0),
        ("", class("value: 9"), 0),
        ("", class("value: 9, globalDefault: true"), 1),
        ("priorityClassName: system-node-critical", String::new(), 1),
    ] {
        let run = simulated(
            "",
            &[node("a", 1), pod("old, uid: u", 1, "nodeName: a"), pod("p", 1, asks), class.clone()],
        );
        assert_eq!(run["preempted"], preempted, "{asks} with {class}");
    }
    simulation("", &[pod("p", 1, "priorityClassName: absent")])
        .refused("c.yaml:2: spec.priorityClassName: no PriorityClass \"absent\"");
}

#[test]
fn a_runtime_class_adds_its_overhead_and_picks_its_nodes() {
    let fields =
        "handler: h, overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {vm: ok}}";
    let class = object("node.k8s.io/v1/RuntimeClass", "vm", fields);
    let run = simulated(
        "",
        &[
            node("a", 64),
            node("b, labels: {vm: ok}", 2),
            pod("p", 1, "runtimeClassName: vm"),
            class,
        ],
    );
    assert_eq!(
        (&run["placements"], &run["resources"][0]["requested"]),
        (&json!({"default/p": "b"}), &json!(1250))
    );
}

#[test]
fn requests_default_as_the_api_server_defaults_them() {
    let range =
        object("v1/LimitRange", "r", "spec: {limits: [{type: Container, default: {cpu: 3}}]}");
    for (spec, range, millicores) in [
        ("containers: [{name: c, resources: {limits: {cpu: 2}}}]", &*range, 2000),
        ("containers: [{name: c, resources: {limits: {cpu: 2}, requests: {cpu: 0.1}}}]", "", 100),
        (
            "containers: [{name: c}], initContainers: [{name: i, resources: {limits: {cpu: 2}}}]",
            "",
            2000,
        ),
        ("containers: [{name: c}], resources: {limits: {cpu: 4}}", "", 4000),
        (
            "containers: [{name: c, resources: {requests: {cpu: 1}}}], resources: {limits: {cpu: 4}}",
            "",
            1000,
        ),
        ("containers: [{name: c}]", &range, 3000),
    ] {
        let run = simulated(
            "",
            &[node("a", 8), object("v1/Pod", "p", &format!("spec: {{{spec}}}")), range.to_owned()],
        );
        assert_eq!(run["resources"][0]["requested"], millicores, "{spec}");
    }
}

#[test]
fn a_port_on_the_host_network_is_a_host_port() {
    let on_host = |name| {
        pod(name, 1, "hostNetwork: true")
            .replace("name: c,", "name: c, ports: [{containerPort: 80}],")
    };
    assert_eq!(placed(&[node("a", 8), on_host("p"), on_host("q")]), ["p"]);
}

#[test]
fn a_later_object_replaces_an_earlier_one_aloud() {
    let output = simulation("", &[node("a", 1), pod("p", 2, ""), node("a", 2)]);
    output.said("c.yaml:6: warning: replaces the earlier Node named \"a\"");
    assert_eq!(output.runs()[0]["placed"], 1);
}

#[test]
fn a_deployments_pods_are_spread_by_default_as_those_of_its_replica_set_would_be() {
    // By room alone, every pod would go to the large node.
    let host =
        |name, cpu| node(&format!("{name}, labels: {{kubernetes.io/hostname: {name}}}"), cpu);
    for (kind, spec, nodes_used) in
        [("apps/v1/Deployment", "replicas: 4", 2), ("batch/v1/Job", "parallelism: 4", 1)]
    {
        let run =
            simulated("", &[host("small", 8), host("large", 999), workload(kind, "w", spec, "")]);
        assert_eq!(run["nodesUsed"], nodes_used, "{kind}");
    }
}

#[test]
fn affinity_sees_the_labels_that_the_api_server_would_add() {
    let apart = |term: &str| {
        format!(
            "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: \
             [{{topologyKey: zone, labelSelector: {{}}, {term}}}]}}}}"
        )
    };
    let in_team = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: team}}";
    for (old, term, expected) in [
        ("old, labels: {version: one}", "matchLabelKeys: [version]", 1),
        ("old, labels: {version: two}", "matchLabelKeys: [version]", 0),
        ("old, labels: {version: one}", "mismatchLabelKeys: [version]", 0),
        ("old, namespace: team", in_team, 0),
        ("old, namespace: other", in_team, 1),
    ] {
        let new = pod("new, labels: {version: two}", 1, &apart(term));
        let cluster = [node("a, labels: {zone: z}", 8), pod(old, 1, "nodeName: a"), new];
        assert_eq!(placed(&cluster).len(), expected, "{old} and {term}");
    }
}

#[test]
fn claims_that_controllers_would_make_get_their_volumes() {
    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let templates =
        format!("replicas: 2, volumeClaimTemplates: [{{metadata: {{name: data}}, {claim}}}]");
    let ephemeral =
        format!("volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {{{claim}}}}}}}]");
    let in_one_zone = object(
        "storage.k8s.io/v1/StorageClass",
        "zonal, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}",
        "provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer, \
         allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [one]}]}]",
    );
    for (class, at) in [(String::new(), "large"), (in_one_zone, "small")] {
        let cluster = [
            node("small, labels: {zone: one}", 4),
            node("large", 999),
            workload("apps/v1/StatefulSet", "w", &templates, ""),
            pod("p", 1, &ephemeral),
            class,
        ];
        let expected = json!({"default/p": at, "default/w-0": at, "default/w-1": at});
        assert_eq!(simulated("", &cluster)["placements"], expected);
    }
}

#[test]
fn a_gang_is_placed_whole_or_not_at_all() {
    let gangs = profile("gangs", "plugins: {multiPoint: {enabled: [{name: Coscheduling}]}}");
    let group = object("scheduling.x-k8s.io/v1alpha1/PodGroup", "g", "spec: {minMember: 3}");
    let namesake = object("scheduling.example.com/v1/PodGroup", "g", "spec: {minMember: 9}");
    let job = workload("batch/v1/Job", "w", "parallelism: 3", "")
        .replace("app: web", "scheduling.x-k8s.io/pod-group: g");
    for (cpu, placed) in [(3, 3), (2, 0)] {
        let cluster = node("a", cpu) + &job + &group + &namesake;
        let runs = berth("simulate -p p c -o json", &[("p", &gangs), ("c", &cluster)]).runs();
        assert_eq!(runs[0]["placed"], placed, "{runs}");
    }
}
