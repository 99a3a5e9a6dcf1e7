//! `berth shadow` beside the real kube-scheduler, on a cluster in which berth is not installed.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use berth_e2e::{
    KubeScheduler, Object, Process, Signal, World,
    manifests::{self, NAMESPACE, SERVICE_ACCOUNT},
    objects::{PROFILES, SCHEDULER, node, object, plugin_args, pod, profile},
    wait,
};
use serde_json::{Value, json};

use crate::{
    berth,
    proxy::{Fault, Proxy},
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Removes berth's CRD, and leaves its account only the role that the manual gives for `shadow`.
fn with_read_rights_alone(world: &World) -> Result<Proxy> {
    let installed = [manifests::read("crds")?, manifests::read("manifests/base/rbac.yaml")?];
    let is_account = |object: &Object| object["kind"] == "ServiceAccount";
    installed.iter().flatten().filter(|it| !is_account(it)).for_each(|it| world.delete(it));
    let role = world.add(manifests::read("manifests/reader/role.yaml")?.remove(0));
    world.add(object(RBAC, "ClusterRoleBinding", "reader").with(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role.name()},
        "subjects": [{"kind": "ServiceAccount", "name": SERVICE_ACCOUNT, "namespace": NAMESPACE}],
    })));
    world.eventually("the CRD is gone", || world.api().text(PROFILES).is_err());
    Proxy::start(world)
}

fn spawn(world: &World, name: &str, kubeconfig: &Path, args: &[&str]) -> Result<Process> {
    let mut command = berth().command();
    command.env("KUBECONFIG", kubeconfig).current_dir(manifests::path("."));
    command.args(["shadow", &format!("--scheduler-name={SCHEDULER}")]).args(args);
    world.sandbox().spawn(&format!("shadow-{name}"), &mut command)
}

fn wait_for_line(shadow: &mut Process, text: &str) -> Result<()> {
    wait::until(&format!("it says {text:?}"), || {
        shadow.ensure_running()?;
        Ok(shadow.log().contains(text).then_some(()))
    })
}

fn start(world: &World, name: &str, kubeconfig: &Path, args: &[&str]) -> Result<Process> {
    let mut shadow = spawn(world, name, kubeconfig, args)?;
    wait_for_line(&mut shadow, "following the pods of")?;
    Ok(shadow)
}

/// Presses Ctrl-C once the running count has reached `compared`, and returns all that was printed.
fn interrupt(mut shadow: Process, compared: usize) -> Result<String> {
    wait_for_line(&mut shadow, &format!("\n{compared} compared"))?;
    shadow.signal(Signal::Interrupt)?;
    assert!(shadow.wait()?.success(), "{}", shadow.log());
    Ok(shadow.log())
}

fn json_in(output: &str) -> Result<Value> {
    Ok(serde_json::from_str(&output[output.find("{\n").context("no JSON was printed")?..])?)
}

fn sized(name: &str) -> Object {
    pod(name).cpu("500m").requesting("memory", "2Gi")
}

#[test]
fn it_agrees_with_kube_scheduler_and_shows_what_a_profile_changes_and_writes_nothing() -> Result<()>
{
    let world = World::disposable_reference();
    let proxy = with_read_rights_alone(&world)?;
    world.add_all((0..4).map(|at| node(&format!("n{at}"))));
    let _scheduler = KubeScheduler::new(SCHEDULER, &json!({})).start(&world)?;
    let vendor = world.add(pod("vendor").requesting("example.com/licence", "1"));
    world.pending(&vendor, "Insufficient example.com/licence");

    let args = json!({"scoringStrategy": {"type": "MostAllocated"}, "ignoredResourceGroups": ["example.com"]});
    let spec = plugin_args("NodeResourcesFit", args);
    let file = world.sandbox().path("packing.json");
    fs::write(&file, profile("packing", spec).to_string())?;
    let same = start(&world, "same", &proxy.kubeconfig, &["-o", "json"])?;
    let other = start(&world, "other", &proxy.kubeconfig, &["-p", &file.to_string_lossy()])?;
    (0..8).for_each(|at| drop(world.placed(&world.add(sized(&format!("p{at}"))))));
    world.pending(&world.add(pod("huge").cpu("5")), "Insufficient cpu");

    let same = json_in(&interrupt(same, 10)?)?;
    assert_eq!([&same["compared"], &same["agreed"]], [10, 10], "{same}");
    assert_eq!(same["differences"], json!([]));
    // Spreading takes an emptiest node. That is a fullest one too only when all are equal.
    let other = interrupt(other, 10)?;
    for text in [
        "Profile:    packing",
        "Agreed         3   30.0%",
        "Ranked lower   6   60.0%  fitted, but another scored higher: NodeResourcesFit 6",
        "  default/Pod/p1: 1 pod, by NodeResourcesFit\n    default/p1 on n",
        "Would place\n  default/Pod/vendor: 1 pod\n    default/vendor: it fits on n0",
    ] {
        assert!(other.contains(text), "{text:?} is not in:\n{other}");
    }
    assert!(!other.contains("WARN"), "{other}");
    assert!(!proxy.seen("GET /pods watch=true").is_empty());
    assert_eq!(proxy.seen("GET").len(), proxy.seen("").len());
    Ok(())
}

#[test]
fn a_burst_that_overfills_the_cluster_shows_no_difference() -> Result<()> {
    let world = World::disposable_reference();
    world.add_all((0..20).map(|at| node(&format!("n{at}"))));
    let _scheduler = KubeScheduler::new(SCHEDULER, &json!({})).start(&world)?;
    let shadow = start(&world, "burst", world.kubeconfig(), &["-o", "json"])?;
    let mixed = |at: usize| sized(&format!("p{at}")).cpu(["250m", "500m", "1"][at % 3]);
    world.add_all((0..200).map(mixed));

    let summary = json_in(&interrupt(shadow, 200)?)?;
    assert_eq!(summary["differences"], json!([]), "{summary}");
    assert_eq!([&summary["compared"], &summary["skipped"]], [200, 0]);
    Ok(())
}

#[test]
fn it_ends_after_its_time_and_fails_without_the_right_to_watch() -> Result<()> {
    let world = World::disposable();
    let proxy = Proxy::start(&world)?;
    let mut timed = spawn(&world, "timed", &proxy.kubeconfig, &["--for=1s"])?;
    assert!(timed.wait()?.success());
    assert!(timed.log().contains("No decision was compared."), "{}", timed.log());

    proxy.inject("GET /nodes watch=true", usize::MAX, Fault::Refuse(403));
    let mut refused = spawn(&world, "refused", &proxy.kubeconfig, &[])?;
    assert_eq!(refused.wait()?.code(), Some(1));
    assert!(refused.log().contains("error: cannot list and watch nodes"), "{}", refused.log());
    Ok(())
}

#[test]
fn it_goes_on_after_the_api_server_has_restarted_and_reports_the_gap() -> Result<()> {
    let mut world = World::disposable_reference();
    world.add(node("a"));
    let mut shadow = start(&world, "restart", world.kubeconfig(), &["-o", "json"])?;
    world.restart_apiserver()?;
    let _scheduler = KubeScheduler::new(SCHEDULER, &json!({})).start(&world)?;

    // Nothing tells when its watches are back, so pods are created until one has been compared.
    let mut names = (0..).map(|at| format!("p{at}"));
    wait::until("a decision is compared", || {
        let created = world.add(pod(&names.next().unwrap_or_default()));
        world.placed(&created);
        world.delete(&created);
        shadow.ensure_running()?;
        let log = shadow.log();
        Ok(log.lines().any(|it| it.contains(" compared: ") && !it.starts_with('0')).then_some(()))
    })?;
    shadow.signal(Signal::Terminate)?;
    assert!(shadow.wait()?.success());
    let summary = json_in(&shadow.log())?;
    assert!(summary["interruptions"].as_u64() >= Some(1), "{summary}");
    assert_eq!(summary["agreed"], summary["compared"]);
    Ok(())
}
