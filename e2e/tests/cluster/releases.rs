//! berth learns the cluster's release and the API versions that it serves, and follows an upgrade.

use anyhow::Result;
use berth_e2e::{
    Object, World,
    objects::{SCHEDULER, node, pod, profile},
    programs::run,
};
use serde_json::{Value, json};

use crate::berth;
use crate::devices::{DRIVER, claiming, class, one_gpu, slice};
use crate::proxy::{Fault, Proxy};

pub(crate) fn minor(version: &str) -> u32 {
    version.split('.').nth(1).unwrap().parse().unwrap()
}

fn shows(world: &World, profile: &Object, release: &str) {
    world.wait_for(profile, &format!("the profile shows {release}"), |profile| {
        profile["status"]["kubernetesVersion"] == release
    });
}

#[test]
fn the_release_is_the_servers_and_follows_an_upgrade() -> Result<()> {
    let world = World::new();
    let profile = world.add(profile(SCHEDULER, json!({})));
    let proxy = Proxy::start(&world)?;
    proxy.inject(
        "GET /version",
        usize::MAX,
        Fault::Answer(r#"{"gitVersion": "v1.36.2-eks-4f1a2b"}"#),
    );
    let _operator = berth().kubeconfig(&proxy.kubeconfig).start(&world)?;
    shows(&world, &profile, "1.36");

    proxy.clear_faults();
    shows(&world, &profile, &format!("1.{}", minor(world.version()).clamp(34, 37)));
    Ok(())
}

#[test]
fn no_pod_is_placed_before_the_release_is_known_unless_the_server_refuses_to_tell() -> Result<()> {
    let world = World::new();
    world.add(node("a"));
    let (profile, first) = (world.add(profile(SCHEDULER, json!({}))), world.add(pod("first")));
    let proxy = Proxy::start(&world)?;
    proxy.inject("GET /version", usize::MAX, Fault::Refuse(503));
    let operator = berth().kubeconfig(&proxy.kubeconfig).spawn(&world)?;
    world.eventually("pods are watched", || !proxy.seen("GET /pods watch=true").is_empty());
    world.stays_unbound(&first);

    proxy.clear_faults();
    world.placed(&first);
    drop(operator);

    proxy.inject("GET /version", usize::MAX, Fault::Refuse(403));
    let operator = berth().kubeconfig(&proxy.kubeconfig).start(&world)?;
    world.placed(&world.add(pod("second")));
    shows(&world, &profile, "1.34");
    assert!(operator.log().contains("--kubernetes-version"), "{}", operator.log());
    Ok(())
}

#[test]
fn the_flag_outranks_the_server() -> Result<()> {
    let world = World::new();
    let profile = world.add(profile(SCHEDULER, json!({})));
    let proxy = Proxy::start(&world)?;
    let flagged = berth().flag("--kubernetes-version=1.35");
    let _operator = flagged.kubeconfig(&proxy.kubeconfig).start(&world)?;
    shows(&world, &profile, "1.35");
    assert!(proxy.seen("GET /version").is_empty());
    Ok(())
}

#[test]
fn a_snapshot_records_the_servers_version() -> Result<()> {
    let world = World::new();
    let saved: Value =
        serde_json::from_str(&run(world.configure(berth().command().arg("snapshot")))?)?;
    assert_eq!(saved["kubernetesVersion"].as_str().map(minor), Some(minor(world.version())));
    Ok(())
}

#[test]
fn snapshot_and_explain_warn_and_go_on_if_the_version_is_forbidden() -> Result<()> {
    let world = World::new();
    world.add_all([node("a"), pod("p")]);
    let proxy = Proxy::start(&world)?;
    proxy.inject("GET /version", usize::MAX, Fault::Refuse(403));
    crate::optional_apis::hide_what_only_snapshots_read(&proxy);
    let printed = |arguments: &[&str]| -> Result<Value> {
        let output =
            berth().command().env("KUBECONFIG", &proxy.kubeconfig).args(arguments).output()?;
        let remarks = String::from_utf8(output.stderr)?;
        assert!(output.status.success() && remarks.contains("1.34's rules hold"), "{remarks}");
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    assert_eq!(printed(&["snapshot"])?["kubernetesVersion"], Value::Null);
    assert_eq!(
        printed(&["explain", "p", "-n", "default", "-o", "json"])?["pods"][0]["ranking"][0]["node"],
        "a"
    );
    Ok(())
}

#[test]
fn a_kind_is_read_and_written_in_whichever_version_is_served() -> Result<()> {
    let serving = |version: &str, withdrawn: &str| {
        format!("--runtime-config=resource.k8s.io/{version}=true,resource.k8s.io/{withdrawn}=false")
    };
    let mut world = World::reference().discarded();
    let gpus = vec![json!({"name": "g0"}), json!({"name": "g1"})];
    world.add_all([
        node("a"),
        profile(SCHEDULER, json!({})),
        class("gpu", DRIVER),
        slice("a", gpus),
    ]);
    world.add_all([one_gpu("before"), one_gpu("after")]);
    let before = world.add(claiming("before", "before"));
    world.restart_apiserver_with(&[&serving("v1beta2", "v1")])?;

    let saved = run(world.configure(berth().command().arg("snapshot")))?;
    assert!(saved.contains("resource.k8s.io/v1beta2") && !saved.contains("resource.k8s.io/v1\""));
    let file = world.sandbox().write("snapshot.json", saved)?;
    let report: Value =
        serde_json::from_str(&run(berth().command().args(["simulate", "-o", "json"]).arg(file))?)?;
    assert_eq!(report["runs"][0]["placements"], json!({"default/before": "a"}));
    let explained =
        run(world.configure(berth().command().args(["explain", "before", "-o", "json"])))?;
    assert_eq!(serde_json::from_str::<Value>(&explained)?["pods"][0]["ranking"][0]["node"], "a");

    let _operator = berth().start(&world)?;
    world.placed(&before);
    world.restart_apiserver_with(&[&serving("v1", "v1beta2")])?;
    world.placed(&world.add(claiming("after", "after")));
    Ok(())
}
