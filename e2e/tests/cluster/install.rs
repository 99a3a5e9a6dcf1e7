//! The kustomize base and the Helm chart, as far as they can be tried without a kubelet.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use berth_e2e::manifests::{self, NAMESPACE, SERVICE_ACCOUNT};
use berth_e2e::objects::{SCHEDULER, namespace, node, object, pod, profile};
use berth_e2e::programs::{Program, kubernetes_version, run};
use berth_e2e::{Metrics, Object, World};
use serde_json::{Value, json};

use crate::berth;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn command(program: Program) -> Command {
    let mut command = Command::new(program.locate(&kubernetes_version()).unwrap());
    command.current_dir(manifests::path(".")).env("KUBECONFIG", "/dev/null");
    command
}

pub(crate) fn kustomize(folder: &str) -> Vec<Object> {
    manifests::parse(&run(command(Program::Kubectl).args(["kustomize", folder])).unwrap()).unwrap()
}

fn base() -> Vec<Object> {
    kustomize("manifests/base")
}

fn chart(namespace: &str, values: &Value) -> anyhow::Result<Vec<Object>> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, values.to_string())?;
    let mut helm = command(Program::Helm);
    helm.args(["template", "berth", "manifests/chart", "--include-crds", "--kube-version=1.34.0"]);
    manifests::parse(&run(helm.args(["--namespace", namespace, "--values"]).arg(file.path()))?)
}

pub(crate) fn find<'a>(objects: &'a [Object], kind: &str) -> &'a Object {
    objects
        .iter()
        .find(|object| object["kind"] == kind)
        .unwrap_or_else(|| panic!("there is no {kind}"))
}

fn every_option() -> Value {
    json!({
        "image": {"repository": "example.com/berth", "tag": "next"},
        "imagePullSecrets": [{"name": "registry"}],
        "profiles": {"plain": {}, "packed": manifests::read("manifests/examples/bin-packing.yaml").unwrap()[0]["spec"]},
        "routing": true,
        "guard": true,
        "allowedExtenders": ["http://127.0.0.1:8888"],
        "extraArgs": ["--listen=0.0.0.0:8080"],
        "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "extraContainers": [{
            "name": "extender",
            "image": "example.com/extender:1",
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
        "extraVolumes": [{"name": "scratch", "emptyDir": {}}],
        "podAnnotations": {"example.com/owner": "platform"},
        "podLabels": {"team": "platform"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "monitoring": {"dashboard": true, "labels": {"release": "prometheus"}},
    })
}

/// Asks the API server to admit a pod of the Deployment, which is when Pod Security is enforced.
fn admit_pod(world: &World, deployment: &Object) -> anyhow::Result<Object> {
    let pod = object("v1", "Pod", "berth").with(deployment["spec"]["template"].clone());
    let pod = pod.within(deployment["metadata"]["namespace"].as_str().unwrap());
    world.api().dry_run(&pod)
}

#[test]
fn the_chart_and_kustomize_install_the_same_objects() {
    let by_path = |objects: Vec<Object>| {
        // kustomize writes the CRD's bound of 100.0 as 100.
        let text =
            |object: &Object| format!("{object:#}\n").replace(".0,\n", ",\n").replace(".0\n", "\n");
        BTreeMap::from_iter(objects.iter().map(|object| (object.path(), text(object))))
    };
    // kustomize takes only relative paths, so the overlay is made beside a link to the manifests.
    let overlay = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(manifests::path("manifests"), overlay.path().join("manifests"))
        .unwrap();
    let both =
        json!({"resources": ["manifests/routing"], "components": ["manifests/guard/component"]});
    fs::write(overlay.path().join("kustomization.yaml"), both.to_string()).unwrap();
    for (built, values) in [
        (kustomize("manifests/guard"), json!({"guard": true})),
        (kustomize(overlay.path().to_str().unwrap()), json!({"routing": true, "guard": true})),
        (base(), json!({})),
        (kustomize("manifests/routing"), json!({"routing": true})),
        ([base(), kustomize("manifests/gangs")].concat(), json!({"podGroups": true})),
        (kustomize("manifests/routed-gangs"), json!({"routing": true, "podGroups": true})),
    ] {
        let (mut built, chart) = (by_path(built), by_path(chart(NAMESPACE, &values).unwrap()));
        // Helm leaves the namespace to its user.
        built.remove(&namespace(NAMESPACE).path()).unwrap();
        assert_eq!(Vec::from_iter(built.keys()), Vec::from_iter(chart.keys()));
        for (path, text) in &built {
            assert_eq!(text.lines().zip(chart[path].lines()).find(|(a, b)| a != b), None, "{path}");
        }
    }
}

#[test]
fn the_chart_refuses_gangs_while_berth_is_down_as_it_is_told() {
    for (pod_groups, setting, policies) in
        [(true, json!(false), &["Ignore"][..]), (false, json!(true), &["Fail", "Ignore"])]
    {
        let values =
            json!({"routing": true, "podGroups": pod_groups, "refuseGangsWhileDown": setting});
        let objects = chart(NAMESPACE, &values).unwrap();
        let webhooks = find(&objects, "MutatingWebhookConfiguration")["webhooks"].as_array();
        let found = webhooks.into_iter().flatten().map(|webhook| &webhook["failurePolicy"]);
        assert_eq!(Vec::from_iter(found.flat_map(Value::as_str)), policies, "{values}");
    }
}

#[test]
fn both_install_the_version_that_is_built() {
    let version = env!("CARGO_PKG_VERSION");
    let chart = manifests::read("manifests/chart/Chart.yaml").unwrap().remove(0);
    assert_eq!([&chart["version"], &chart["appVersion"]], [version; 2]);
    let base = base();
    assert_eq!(
        find(&base, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"],
        format!("berth:{version}")
    );
}

#[test]
fn both_are_accepted_under_the_restricted_level() {
    let world = World::disposable();
    run(world
        .kubectl()
        .unwrap()
        .args(["apply", "--server-side", "--force-conflicts", "-k"])
        .arg(manifests::path("manifests/base")))
    .unwrap();
    let deployment = find(&base(), "Deployment").clone();
    world.eventually("the base's pod is admitted", || admit_pod(&world, &deployment).is_ok());

    let as_root =
        deployment.spec(json!({"template": {"spec": {"securityContext": {"runAsUser": 0}}}}));
    let refusal = admit_pod(&world, &as_root).unwrap_err();
    assert!(format!("{refusal:#}").contains("violates PodSecurity \"restricted"), "{refusal:#}");

    // Remove the base, and then run a real `helm install` in another namespace.
    let mut installed = base();
    installed.retain(|object| object["kind"] != "Namespace");
    world.api().delete_all(&installed).unwrap();
    world.eventually("the CRD is gone", || {
        world.api().get(find(&installed, "CustomResourceDefinition")).unwrap().is_none()
    });
    world.add(namespace("scheduling").label("pod-security.kubernetes.io/enforce", "restricted"));
    // No pod is bound below, so the API server never calls the guard's Service.
    let values = world.sandbox().write("values.json", every_option().to_string()).unwrap();
    let mut helm = command(Program::Helm);
    world.configure(&mut helm).args([
        "install",
        "berth",
        "manifests/chart",
        "--namespace=scheduling",
        "--values",
    ]);
    run(helm.arg(values)).unwrap();

    let deployment = world.read(&object("apps/v1", "Deployment", "berth").within("scheduling"));
    world.eventually("the chart's pod is admitted", || admit_pod(&world, &deployment).is_ok());
    assert_eq!(
        world.read(&profile("packed", json!({})))["spec"]["pluginConfig"][0]["name"],
        "NodeResourcesFit"
    );
    let binding = world.read(&object(RBAC, "ClusterRoleBinding", "berth"));
    assert_eq!(binding["subjects"][0]["namespace"], "scheduling");
}

#[test]
fn the_operator_knows_every_flag_that_the_chart_passes() {
    let objects = chart(NAMESPACE, &every_option()).unwrap();
    let args =
        find(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"].clone();
    let args: Vec<String> = serde_json::from_value(args).unwrap();
    // Flags are read from the left, so an unknown one fails before `--help` is reached.
    run(berth().command().args(&args).arg("--help")).unwrap();
    run(berth().command().args(&args).args(["--no-such-flag", "--help"])).unwrap_err();
}

#[test]
fn the_guard_skips_berths_own_account_in_the_charts_namespace() {
    let objects = chart("scheduling", &json!({"guard": true})).unwrap();
    let webhook = &find(&objects, "ValidatingWebhookConfiguration")["webhooks"][0];
    assert_eq!(webhook["clientConfig"]["service"]["namespace"], "scheduling");
    assert_eq!(
        webhook["matchConditions"][0]["expression"],
        "request.userInfo.username != 'system:serviceaccount:scheduling:berth'"
    );
}

#[test]
fn the_chart_refuses_values_that_it_would_ignore() {
    for (values, culprit) in [
        (json!({"replica": 3}), "replica"),
        (json!({"profiles": {"Not_A_Name": {}}}), "Not_A_Name"),
        (json!({"allowedExtenders": ["extender:8888"]}), "allowedExtenders"),
    ] {
        let error = chart(NAMESPACE, &values).unwrap_err().to_string();
        assert!(error.contains("schema") && error.contains(culprit), "{values}: {error}");
    }
}

#[test]
fn the_service_monitor_scrapes_the_service_as_the_job_that_the_alerts_name() {
    let objects =
        chart(NAMESPACE, &json!({"monitoring": {"serviceMonitor": true, "alerts": true}})).unwrap();
    let (service, monitor) = (find(&objects, "Service"), &find(&objects, "ServiceMonitor")["spec"]);
    assert_eq!(monitor["selector"]["matchLabels"], service["metadata"]["labels"]);
    assert_eq!(monitor["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    let job =
        format!("job={}", service["metadata"]["labels"][monitor["jobLabel"].as_str().unwrap()]);
    for rule in find(&objects, "PrometheusRule")["spec"]["groups"][0]["rules"].as_array().unwrap() {
        assert!(rule["expr"].as_str().unwrap().contains(&job), "{rule}");
    }
}

fn grant(world: &World, role: &Object, user: &str) {
    world.add(object(RBAC, "ClusterRoleBinding", role.name()).with(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role.name()},
        "subjects": [{"kind": "User", "name": user}],
    })));
}

#[track_caller]
fn expect_access(
    world: &World,
    user: &str,
    (verb, group, resource): (&str, &str, &str),
    allowed: bool,
) {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let request = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": "kube-system"});
    let review = object("authorization.k8s.io/v1", "SubjectAccessReview", "")
        .spec(json!({"user": user, "resourceAttributes": request}));
    world.eventually(&format!("{user} is allowed={allowed} to {request}"), || {
        world.api().create(&review).unwrap()["status"]["allowed"] == allowed
    });
}

#[test]
fn each_role_allows_its_job_and_no_more() {
    const GROUP: &str = "scheduling.berth.dev";
    let world = World::new();
    for role in manifests::read("manifests/base/user-roles.yaml").unwrap() {
        grant(&world, &role, role.name());
        assert!(!role.to_string().contains("aggregate"), "{role}");
        world.add(role);
    }
    let operator = &*format!("system:serviceaccount:{NAMESPACE}:{SERVICE_ACCOUNT}");
    let (viewer, editor) = ("berth-profile-viewer", "berth-profile-editor");
    // What is allowed comes first: it shows that the authorizer has read the roles.
    for (user, verb, group, resource, allowed) in [
        (viewer, "list", GROUP, "schedulerprofiles", true),
        (editor, "patch", GROUP, "schedulerprofiles", true),
        (operator, "patch", GROUP, "schedulerprofiles/status", true),
        (viewer, "patch", GROUP, "schedulerprofiles", false),
        (editor, "patch", GROUP, "schedulerprofiles/status", false),
        (operator, "patch", GROUP, "schedulerprofiles", false),
        (operator, "create", "", "pods", false),
        (operator, "patch", "", "pods", false),
        (operator, "patch", "", "nodes", false),
        (operator, "get", "", "secrets", false),
        (operator, "update", "coordination.k8s.io", "leases", false),
    ] {
        expect_access(&world, user, (verb, group, resource), allowed);
    }
}

#[test]
fn view_reads_pod_groups_and_edit_writes_them() {
    let world = World::new();
    let roles = world.add_all(manifests::read("manifests/gangs/podgroup-roles.yaml").unwrap());
    // No controller aggregates roles here, so each user is given those that the built-in role selects.
    for user in ["view", "edit"] {
        let built_in = world.read(&object(RBAC, "ClusterRole", user));
        let selector = &built_in["aggregationRule"]["clusterRoleSelectors"][0]["matchLabels"];
        for role in &roles {
            let mut wanted = selector.as_object().unwrap().iter();
            if wanted.all(|(key, value)| role["metadata"]["labels"][key] == *value) {
                grant(&world, role, user);
            }
        }
    }
    for (user, verb, resource, allowed) in [
        ("view", "list", "podgroups", true),
        ("edit", "create", "podgroups", true),
        ("edit", "delete", "podgroups", true),
        ("view", "create", "podgroups", false),
        ("edit", "patch", "podgroups/status", false),
    ] {
        expect_access(&world, user, (verb, "scheduling.x-k8s.io", resource), allowed);
    }
}

#[test]
fn the_lease_and_all_other_requests_get_the_priority_levels_of_kube_scheduler() {
    let world = World::new();
    for schema in manifests::read("manifests/base/flow-schemas.yaml").unwrap() {
        // The API server writes this condition when it reads the schema.
        world.wait_for(&world.add(schema), "its priority level is found", |schema| {
            schema.condition("Dangling").is_some_and(|condition| condition["status"] == "False")
        });
    }
    let dispatched = |schema, level| {
        let labels = [("flow_schema", schema), ("priority_level", level)];
        Metrics(world.api().text("/metrics").unwrap())
            .sum("apiserver_flowcontrol_dispatched_requests_total", &labels)
    };
    let as_a_workload = dispatched("service-accounts", "workload-low");

    world.add_all([node("a"), profile(SCHEDULER, json!({}))]);
    let _operator = berth().electing().start(&world).unwrap();
    world.placed(&world.add(pod("p")));
    assert!(dispatched("berth-leader-election", "leader-election") > Some(0.0));
    assert!(dispatched("berth", "workload-high") > Some(0.0));
    assert_eq!(dispatched("service-accounts", "workload-low"), as_a_workload);
}

#[test]
fn the_flow_schemas_follow_the_account_to_another_namespace() {
    // kustomize takes only a relative path to a base, so the overlay is made beside a link to it.
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(manifests::path("manifests/base"), folder.path().join("base"))
        .unwrap();
    let overlay = json!({"namespace": "scheduling", "resources": ["base"]});
    fs::write(folder.path().join("kustomization.yaml"), overlay.to_string()).unwrap();

    for objects in
        [kustomize(folder.path().to_str().unwrap()), chart("scheduling", &json!({})).unwrap()]
    {
        let schemas = objects.iter().filter(|object| object["kind"] == "FlowSchema");
        let accounts =
            schemas.map(|schema| &schema["spec"]["rules"][0]["subjects"][0]["serviceAccount"]);
        let moved = json!({"name": SERVICE_ACCOUNT, "namespace": "scheduling"});
        assert_eq!(Vec::from_iter(accounts), [&moved; 2]);
    }
}
