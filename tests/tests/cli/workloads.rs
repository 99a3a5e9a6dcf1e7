//! Every object that would run pods is simulated or named.

use serde_json::json;

use crate::{
    berth,
    manifests::{owned_by, placed},
    node, object, pod, pod_spec, profile, simulated, simulation,
};

/// A workload named `w`, in whose spec `TEMPLATE` stands for a pod of one cpu.
fn workload(kind: &str, spec: &str) -> String {
    let template = format!("{{{}}}", pod_spec(1, ""));
    object(kind, "w", &format!("spec: {{{}}}", spec.replace("TEMPLATE", &template)))
}

const RAY: &str = "headGroupSpec: {template: TEMPLATE}, workerGroupSpecs: [
    {groupName: a, replicas: 1, numOfHosts: 2, template: TEMPLATE},
    {groupName: b, minReplicas: 1, template: TEMPLATE}, {groupName: c, template: TEMPLATE}]";

/// Each kind of another project, with a spec and the pods that it stands for.
pub(crate) fn custom_workloads() -> Vec<(String, &'static str)> {
    let roles = "{Master: {template: TEMPLATE}, Worker: {replicas: 2, template: TEMPLATE}}";
    let kubeflow = [
        ("v1/PyTorchJob", "pytorch"),
        ("v1/TFJob", "tf"),
        ("v1/XGBoostJob", "xgb"),
        ("v1/PaddleJob", "paddle"),
        ("v1/JAXJob", "jax"),
        ("v1/MXJob", "mx"),
        ("v2beta1/MPIJob", "mpi"),
    ];
    let kubeflow = kubeflow.map(|(kind, prefix)| {
        let spec = format!("{prefix}ReplicaSpecs: {roles}");
        (workload(&format!("kubeflow.org/{kind}"), &spec), "w-master-0 w-worker-0 w-worker-1")
    });
    let jobs = "replicatedJobs: [{name: a, template: {spec: {template: TEMPLATE}}},
        {name: b, replicas: 2, template: {spec: {parallelism: 3, completions: 2, template: TEMPLATE}}}]";
    let (groups, ray) =
        ("leaderworkerset.x-k8s.io/v1/LeaderWorkerSet", "w-a-0 w-a-1 w-b-0 w-headgroup-0");
    let others = [
        ("jobset.x-k8s.io/v1alpha2/JobSet", jobs, "w-a-0 w-b-0 w-b-1 w-b-2 w-b-3"),
        (
            groups,
            "replicas: 2, leaderWorkerTemplate: {size: 2, workerTemplate: TEMPLATE}",
            "w-0 w-0-1 w-1 w-1-1",
        ),
        (
            groups,
            "leaderWorkerTemplate: {leaderTemplate: TEMPLATE, workerTemplate: TEMPLATE}",
            "w-0",
        ),
        ("ray.io/v1/RayCluster", RAY, ray),
        ("ray.io/v1/RayJob", &format!("rayClusterSpec: {{{RAY}}}"), ray),
        ("argoproj.io/v1alpha1/Rollout", "replicas: 2, template: TEMPLATE", "w-0 w-1"),
        (
            "batch.volcano.sh/v1alpha1/Job",
            "tasks: [{name: a, replicas: 2, template: TEMPLATE}]",
            "w-a-0 w-a-1",
        ),
    ];
    others
        .map(|(kind, spec, pods)| (workload(kind, spec), pods))
        .into_iter()
        .chain(kubeflow)
        .collect()
}

#[test]
fn each_kind_stands_for_its_pods() {
    let cron =
        workload("batch/v1/CronJob", "jobTemplate: {spec: {parallelism: 2, template: TEMPLATE}}");
    let referring =
        workload("argoproj.io/v1alpha1/Rollout", "workloadRef: {kind: Deployment, name: w}")
            + &workload("apps/v1/Deployment", "replicas: 0, template: TEMPLATE");
    for (document, pods) in
        custom_workloads().into_iter().chain([(cron, "w-0 w-1"), (referring, "w-0")])
    {
        assert_eq!(placed(&[node("a", 8), document.clone()]).join(" "), pods, "{document}");
    }
}

#[test]
fn a_daemon_set_has_a_pod_on_each_node_that_it_selects_and_tolerates() {
    let with = |name: &str, spec: &str| {
        node(name, 1).replace("status:", &format!("spec: {{{spec}}}, status:"))
    };
    let nodes = [
        node("plain, labels: {os: linux}", 1),
        node("full, labels: {os: linux}", 0),
        node("other", 1),
        with("cordoned, labels: {os: linux}", "unschedulable: true"),
        with("tainted, labels: {os: linux}", "taints: [{key: k, effect: NoSchedule}]"),
        with("tolerated, labels: {os: linux}", "taints: [{key: t, effect: NoExecute}]"),
    ];
    let template =
        pod_spec(1, "nodeSelector: {os: linux}, tolerations: [{key: t, operator: Exists}]");
    let daemons = workload("apps/v1/DaemonSet", &format!("template: {{{template}}}"));
    let run = simulated("", &[nodes.concat(), daemons.clone()]);
    let expected = json!({"default/w-plain": "plain", "default/w-cordoned": "cordoned", "default/w-tolerated": "tolerated"});
    assert_eq!(run["placements"], expected);
    assert_eq!(run["pendingGroups"][0]["pods"], json!(["default/w-full"]));

    let running = pod(&format!("x, {}", owned_by("DaemonSet", "w")), 1, "nodeName: plain");
    assert_eq!(placed(&[nodes.concat(), running, daemons]), ["w-cordoned", "w-tolerated"]);
}

#[test]
fn pods_that_run_count_for_the_workload_that_their_labels_name() {
    let labels =
        "labels: {jobset.sigs.k8s.io/jobset-name: w, jobset.sigs.k8s.io/replicatedjob-name: b}";
    let running = pod(&format!("x, {labels}, {}", owned_by("Job", "w-b-0")), 1, "nodeName: a");
    let job_set = custom_workloads().swap_remove(0).0;
    assert_eq!(placed(&[node("a", 8), running, job_set]), ["w-a-0", "w-b-0", "w-b-1", "w-b-2"]);
}

#[test]
fn what_is_not_simulated_is_named() {
    for (kind, spec, warning) in [
        (
            "serving.knative.dev/v1/Service",
            "template: TEMPLATE",
            "the pods of this Service are not",
        ),
        (
            "apps.kruise.io/v1beta1/StatefulSet",
            "template: TEMPLATE",
            "the pods of this StatefulSet are not",
        ),
        ("example.com/v1/Farm", "pools: [{a: {b: TEMPLATE}}]", "the pods of this Farm are not"),
        (
            "argoproj.io/v1alpha1/Workflow",
            "templates: [{container: {image: i}}]",
            "the pods of this Workflow",
        ),
        (
            "trainer.kubeflow.org/v1alpha1/TrainJob",
            "runtimeRef: {name: r}",
            "the pods of this TrainJob",
        ),
        ("ray.io/v1/RayJob", "clusterSelector: {a: b}", "this RayJob has no pod template"),
        ("batch/v1/Job", "suspend: true, template: TEMPLATE", "this Job is suspended"),
        (
            "apps/v1/Deployment",
            "replicas: 0, template: TEMPLATE",
            "this Deployment asks for no replicas",
        ),
        (
            "apps/v1/DaemonSet",
            "template: {spec: {nodeSelector: {a: b}}}",
            "this DaemonSet selects and tolerates no node",
        ),
        (
            "scheduling.volcano.sh/v1beta1/PodGroup",
            "minMember: 2",
            "berth does not read the PodGroups",
        ),
        (
            "scheduling.sigs.k8s.io/v1alpha1/PodGroup",
            "minMember: 2",
            "berth does not read the PodGroups",
        ),
        (
            "resource.k8s.io/v1alpha2/ResourceClaim",
            "",
            "apiVersion: this ResourceClaim is left out",
        ),
    ] {
        let output = simulation("", &[node("a", 1), workload(kind, spec)]);
        output.said(&format!("c.yaml:4: warning: {warning}"));
        assert_eq!(output.runs()[0]["placed"], 0, "{kind}");
    }
    let schema =
        "versions: [{schema: {properties: {containers: {items: {properties: {name: {}}}}}}}]";
    let definition = workload("apiextensions.k8s.io/v1/CustomResourceDefinition", schema);
    assert_eq!(simulation("", &[node("a", 1), definition]).succeeded().stderr, "");
}

#[test]
fn a_beta_version_is_read_as_todays_with_a_warning() {
    for (kind, spec, pods) in [
        ("extensions/v1beta1/Deployment", "template: TEMPLATE", 1),
        ("apps/v1beta2/DaemonSet", "template: TEMPLATE", 1),
        ("batch/v1beta1/CronJob", "jobTemplate: {spec: {template: TEMPLATE}}", 1),
        ("ray.io/v1alpha1/RayCluster", "headGroupSpec: {template: TEMPLATE}", 1),
        ("policy/v1beta1/PodDisruptionBudget", "minAvailable: 1", 0),
        ("autoscaling/v2beta2/HorizontalPodAutoscaler", "maxReplicas: 2", 0),
    ] {
        let output = simulation("", &[node("a", 1), workload(kind, spec)]);
        output.said("c.yaml:4: warning: apiVersion: this").said("is read as");
        assert_eq!(output.runs()[0]["placed"], pods, "{kind}");
    }
}

#[test]
fn a_fault_in_a_workload_is_named_by_its_field() {
    for (kind, spec, error) in [
        (
            "kubeflow.org/v1/TFJob",
            "tfReplicaSpecs: {PS: {replicas: two, template: TEMPLATE}}",
            "spec.tfReplicaSpecs.PS.replicas: invalid type",
        ),
        (
            "batch.volcano.sh/v1alpha1/Job",
            "tasks: [{replicas: 1, template: {spec: {}}}]",
            "spec.containers: is required",
        ),
        (
            "leaderworkerset.x-k8s.io/v1/LeaderWorkerSet",
            "replicas: 1000, leaderWorkerTemplate: {size: 1000, workerTemplate: TEMPLATE}",
            "spec.replicas: 1000000 is too many",
        ),
        (
            "apps/v1/Deployment",
            "strategy: {rollingUpdate: {maxSurge: half}}, template: TEMPLATE",
            "spec.strategy.rollingUpdate.maxSurge: must be a count",
        ),
        (
            "apps/v1/Deployment",
            "strategy: {type: recreate}, template: TEMPLATE",
            "spec.strategy.type: must be RollingUpdate or Recreate",
        ),
        ("batch/v1/CronJob", "", "spec.jobTemplate.spec.template: is required"),
    ] {
        simulation("", &[node("a", 1), workload(kind, spec)])
            .refused(&format!("c.yaml:4: {error}"));
    }
}

#[test]
fn a_missing_claim_template_is_named() {
    let claims = "resourceClaims: [{name: link, resourceClaimTemplateName: made-later}]";
    simulation("", &[node("a", 1), pod("p", 1, claims)]).succeeded().said(
        "c.yaml:4: warning: spec.resourceClaims[0].resourceClaimTemplateName: no ResourceClaimTemplate \"made-later\"",
    );
}

#[test]
fn without_a_base_a_changed_template_and_a_profile_are_pointed_out() {
    let cluster = node("a", 8)
        + &pod(&format!("w-0, uid: u, {}", owned_by("StatefulSet", "w")), 1, "nodeName: a");
    let same = workload("apps/v1/StatefulSet", "template: TEMPLATE");
    assert_eq!(simulation("", &[cluster.clone(), same.clone()]).succeeded().stderr, "");
    let output =
        simulation("--fail-on=pending", &[cluster.clone(), same.replace("cpu: 1", "cpu: 500")]);
    output.succeeded().said("c.yaml:6: warning: the template of w differs").said("--base");

    let files = [("c", cluster + &profile("packing", ""))];
    berth("simulate c", &files).succeeded().said("c:6: warning: this SchedulerProfile is ignored");
    assert_eq!(berth("simulate c -p c", &files).succeeded().stderr, "");
}
