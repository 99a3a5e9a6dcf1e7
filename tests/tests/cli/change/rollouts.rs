//! Which pods a changed workload gets, and in which order.

use super::{counts, deployment, judge, report, workload};
use crate::{manifests::owned_by, node, object, pod, profile, workloads::custom_workloads};

fn rolling(replicas: u32, surge: &str, unavailable: &str) -> String {
    format!(
        "replicas: {replicas}, strategy: {{rollingUpdate: {{maxSurge: {surge}, maxUnavailable: {unavailable}}}}}"
    )
}

#[test]
fn a_deployment_is_rolled_out_within_its_surge_and_unavailability() {
    let recreate = "replicas: 2, strategy: {type: Recreate}".to_owned();
    // Its old pods ask for 2 cpus each.
    for (spec, room, cpu, expected) in [
        ("replicas: 2".to_owned(), 4, 2, [0, 0]),
        ("replicas: 2".to_owned(), 4, 1, [0, 1]),
        ("replicas: 2".to_owned(), 5, 1, [2, 0]),
        ("replicas: 4".to_owned(), 8, 1, [4, 0]),
        ("replicas: 4".to_owned(), 8, 500, [0, 2]),
        (rolling(3, "0", "1"), 7, 3, [1, 1]),
        (rolling(3, "0", "10%"), 6, 1, [3, 0]),
        (rolling(3, "100%", "0"), 6, 1, [0, 3]),
        (rolling(3, "100%", "0"), 7, 1, [3, 0]),
        (recreate.clone(), 4, 1, [2, 0]),
        (recreate, 4, 3, [1, 1]),
        ("replicas: 2, paused: true".to_owned(), 4, 500, [0, 0]),
    ] {
        let base = node("a", room) + &deployment(&spec, 2);
        assert_eq!(counts(&base, &deployment(&spec, cpu)), expected, "{spec}: {cpu} of {room}");
    }
}

#[test]
fn any_field_of_a_template_rolls_it_out_and_no_default_or_spelling_does() {
    let base = node("a", 8) + &deployment("", 1);
    for (from, to, placed) in [
        ("name: c,", "name: c, env: [{name: A, value: b}],", 1),
        ("name: c,", "name: c, securityContext: {allowPrivilegeEscalation: false},", 1),
        ("metadata: {labels", "metadata: {annotations: {checksum: x}, labels", 1),
        ("cpu: 1", "cpu: 1000m", 0),
        ("name: c,", "name: c, args: [], terminationMessagePolicy: File,", 0),
        ("containers:", "dnsPolicy: ClusterFirst, securityContext: {}, containers:", 0),
    ] {
        assert_eq!(counts(&base, &deployment("", 1).replace(from, to)), [placed, 0], "{to}");
    }
}

#[test]
fn replicas_follow_the_manifest_the_cluster_and_an_autoscaler() {
    let scaler = |least: u32| {
        let target = "scaleTargetRef: {kind: Deployment, name: web}";
        object(
            "autoscaling/v2/HorizontalPodAutoscaler",
            "h",
            &format!("spec: {{{target}, minReplicas: {least}, maxReplicas: 6}}"),
        )
    };
    let (three, room) = (deployment("replicas: 3", 1), node("a", 4));
    for (base, change, expected) in [
        (three.clone(), deployment("replicas: 5", 1), [1, 1]),
        (three.clone(), deployment("replicas: 1", 1) + &pod("p", 3, ""), [1, 0]),
        (three.clone(), deployment("", 1) + &pod("p", 3, ""), [0, 1]),
        (three.clone(), scaler(5), [1, 1]),
        (three.clone(), scaler(2), [0, 0]),
        (String::new(), deployment("", 1) + &scaler(3), [3, 0]),
        (three + &scaler(1), deployment("replicas: 1", 0), [3, 0]),
    ] {
        assert_eq!(counts(&(room.clone() + &base), &change), expected, "{base}{change}");
    }
}

#[test]
fn a_stateful_set_goes_in_order_and_stops_at_the_first_pod_that_waits() {
    let set = |spec: &str, cpu| workload("apps/v1/StatefulSet", "db", spec, cpu, "");
    let (three, parallel) = ("replicas: 3", "replicas: 3, podManagementPolicy: Parallel");
    for (base, change, placed, pending) in [
        (String::new(), set(three, 3), "db-0", "db-1"),
        (String::new(), set(parallel, 3), "db-0", "db-1 db-2"),
        (set(three, 1), set(three, 2), "db-2", "db-1"),
        (
            set(three, 1),
            set("replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}", 2),
            "db-2",
            "",
        ),
        (set(three, 1), set("replicas: 3, updateStrategy: {type: OnDelete}", 9), "", ""),
        (set(three, 1), set("replicas: 2", 2), "db-0 db-1", ""),
    ] {
        let run = report("", &(node("a", 4) + &base), &change)["runs"][0].take();
        let groups = run["pendingGroups"].as_array().unwrap().iter();
        let waiting =
            groups.flat_map(|it| it["pods"].as_array().unwrap()).map(|it| it.as_str().unwrap());
        let bound = run["placements"].as_object().unwrap().keys().map(String::as_str);
        let names = [bound.collect::<Vec<_>>(), waiting.collect()]
            .map(|it| it.join(" ").replace("default/", ""));
        assert_eq!(names, [placed, pending], "{base}{change}");
    }
    let held = set("replicas: 3, updateStrategy: {type: OnDelete}", 9);
    judge("", &(node("a", 4) + &set(three, 1)), &held)
        .said("change:2: warning: pods of db keep their old template");
}

#[test]
fn a_daemon_set_is_replaced_node_by_node() {
    let daemons = |spec: &str, cpu| workload("apps/v1/DaemonSet", "agent", spec, cpu, "");
    let surging = "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}";
    let base = node("a", 2) + &node("b", 4) + &node("c", 4) + &daemons("", 2);
    for (change, expected) in [
        (daemons("", 2), [0, 0]),
        (daemons("", 1), [3, 0]),
        (daemons("", 3), [2, 1]),
        (daemons(surging, 1), [2, 1]),
        (node("d", 2), [1, 0]),
        (node("d", 1), [0, 1]),
    ] {
        assert_eq!(counts(&base, &change), expected, "{change}");
    }
}

#[test]
fn other_projects_workloads_are_new_unchanged_or_replaced() {
    for (document, pods) in custom_workloads() {
        let pods = pods.split(' ').count() as u64;
        let (room, running) = (node("a", 8), node("a", 8) + &document);
        assert_eq!(counts(&room, &document), [pods, 0], "{document}");
        assert_eq!(counts(&running, &document), [0, 0], "{document}");
        assert_eq!(
            counts(&running, &document.replace("cpu: 1", "cpu: 0")),
            [pods, 0],
            "{document}"
        );
    }
}

#[test]
fn a_blue_green_rollout_needs_room_for_both_versions() {
    let rollout = |strategy, cpu| {
        workload(
            "argoproj.io/v1alpha1/Rollout",
            "web",
            &format!("replicas: 3, strategy: {strategy}"),
            cpu,
            "",
        )
    };
    for (strategy, expected) in [
        ("{canary: {}}", [3, 0]),
        ("{blueGreen: {activeService: s}}", [2, 1]),
        ("{canary: {trafficRouting: {nginx: {}}}}", [2, 1]),
    ] {
        assert_eq!(
            counts(&(node("a", 8) + &rollout(strategy, 2)), &rollout(strategy, 1)),
            expected,
            "{strategy}"
        );
    }
}

#[test]
fn a_finished_job_runs_again_only_with_another_template() {
    let job = |cpu| workload("batch/v1/Job", "j", "", cpu, "");
    let done = job(1).replace(
        "{name: j},",
        "{name: j, uid: u}, status: {conditions: [{type: Complete, status: 'True'}]},",
    );
    let base = node("a", 4) + &done;
    assert_eq!([counts(&base, &job(1)), counts(&base, &job(2))], [[0, 0], [1, 0]]);
}

/// A pod of the Deployment `web`, in the ReplicaSet with this hash.
fn replica(hash: &str, cpu: u32, spec: &str) -> String {
    let owner = owned_by("ReplicaSet", &format!("web-{hash}"));
    pod(
        &format!(
            "web-{hash}-x, uid: {hash}, labels: {{app: web, pod-template-hash: {hash}}}, {owner}"
        ),
        cpu,
        spec,
    )
}

#[test]
fn without_the_workload_in_the_base_its_pods_tell_whether_it_has_changed() {
    let with_sidecar =
        replica("a", 3, "nodeName: a").replace("containers: [", "containers: [{name: proxy}, ");
    let base = node("a", 4) + &with_sidecar;
    let ends = [3, 1, 2].map(|cpu| counts(&base, &deployment("", cpu)));
    assert_eq!(ends, [[0, 0], [1, 0], [0, 1]]);
}

#[test]
fn a_stuck_rollout_is_left_alone_taken_back_or_mended() {
    let set = |hash: &str, cpu| {
        let metadata =
            format!("{{name: web-{hash}, uid: {hash}, {}}}", owned_by("Deployment", "web"));
        workload("apps/v1/ReplicaSet", "web", "", cpu, "").replace("{name: web}", &metadata)
    };
    let base = [
        node("a", 4),
        deployment("", 64),
        set("a", 3),
        replica("a", 3, "nodeName: a"),
        set("b", 64),
        replica("b", 64, ""),
    ];
    for (cpu, expected, still_waiting) in [(64, [0, 0], 1), (3, [0, 0], 0), (1, [1, 0], 0)] {
        assert_eq!(counts(&base.concat(), &deployment("", cpu)), expected, "{cpu}");
        assert_eq!(
            report("", &base.concat(), &deployment("", cpu))["change"]["alreadyPending"],
            still_waiting
        );
    }
}

#[test]
fn a_pod_that_waits_takes_the_room_that_a_rollout_frees() {
    let recreate = |cpu| deployment("strategy: {type: Recreate}", cpu);
    let base = node("a", 4) + &recreate(3) + &pod("waiting", 4, "");
    assert_eq!(counts(&base, &recreate(2)), [0, 1]);
}

#[test]
fn a_pod_of_its_own_is_replaced_if_it_differs_and_must_fit_the_node_that_it_names() {
    let base = node("a", 4) + &pod("p", 3, "");
    let changes =
        [pod("p", 3, ""), pod("p", 4, ""), pod("q", 1, "nodeName: a"), pod("q", 2, "nodeName: a")];
    assert_eq!(changes.map(|change| counts(&base, &change)), [[0, 0], [1, 0], [1, 0], [0, 1]]);
}

#[test]
fn a_replaced_pod_keeps_its_volume() {
    let class = "provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer";
    let zonal = |name: &str, cpu| {
        let driver = "spec: {drivers: [{name: example.com/disk, nodeID: n, topologyKeys: [zone]}]}";
        node(&format!("{name}, labels: {{zone: {name}}}"), cpu)
            + &object("storage.k8s.io/v1/CSINode", name, driver)
    };
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: zonal,
        accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";
    let set = |cpu| workload("apps/v1/StatefulSet", "db", claims, cpu, "");
    let base = zonal("a", 2) + &object("storage.k8s.io/v1/StorageClass", "zonal", class) + &set(1);
    assert_eq!(counts(&base, &(zonal("b", 8) + &set(2))), [1, 0]);
    judge("", &base, &(zonal("b", 8) + &set(3)))
        .said("leaves 1 pod pending")
        .said("PersistentVolume's node affinity");
}

#[test]
fn a_replaced_pod_frees_its_device() {
    let devices = [
        object("resource.k8s.io/v1/DeviceClass", "gpu", "spec: {}"),
        object(
            "resource.k8s.io/v1/ResourceSlice",
            "a",
            "spec: {driver: example.com, nodeName: a, pool: {name: a, generation: 1, resourceSliceCount: 1}, devices: [{name: g}]}",
        ),
        object(
            "resource.k8s.io/v1/ResourceClaimTemplate",
            "one",
            "spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}",
        ),
    ];
    let claims = "resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]";
    let user = |spec, cpu| workload("apps/v1/Deployment", "web", spec, cpu, claims);
    let base = node("a", 8) + &devices.concat() + &user("", 1);
    assert_eq!(counts(&base, &user("strategy: {type: Recreate}", 2)), [1, 0]);
    judge("", &base, &user("", 2)).said("leaves 1 pod pending").said("fits in place of an old one");
}

#[test]
fn a_gang_is_placed_whole_and_a_stateful_set_in_order_never_forms_one() {
    let base = node("a", 3)
        + &profile("gangs", "plugins: {multiPoint: {enabled: [{name: Coscheduling}]}}")
        + &object("scheduling.x-k8s.io/v1alpha1/PodGroup", "g", "spec: {minMember: 3}");
    for (kind, spec, cpu, expected) in [
        ("batch/v1/Job", "parallelism: 3", 1, [3, 0]),
        ("batch/v1/Job", "parallelism: 3", 2, [0, 3]),
        ("apps/v1/StatefulSet", "replicas: 3", 1, [0, 1]),
    ] {
        let members = workload(kind, "w", spec, cpu, "schedulerName: gangs")
            .replace("app: w", "scheduling.x-k8s.io/pod-group: g");
        assert_eq!(counts(&base, &members), expected, "{kind} {cpu}");
    }
}

#[test]
fn a_victim_is_counted_and_so_is_its_replacement_if_that_waits() {
    let urgent = pod("urgent", 3, "priority: 9");
    for (base, pending) in [(pod("low", 3, ""), 0), (deployment("", 3), 1)] {
        let base = node("a", 4) + &base;
        assert_eq!(counts(&base, &urgent), [1, pending]);
        assert_eq!(
            judge("--fail-on=preempted", &base, &urgent).said("Preempted: default/").code,
            3
        );
    }
    // This preemption happens without the change.
    let base = node("a", 4) + &replica("a", 3, "nodeName: a") + &urgent;
    judge("--fail-on=pending,preempted", &base, &pod("p", 1, "")).succeeded();
}
