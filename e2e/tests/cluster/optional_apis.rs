//! An optional API that fails holds up only the pods that need it, and they are told why.

use anyhow::Result;
use berth_e2e::{
    World,
    objects::{SCHEDULER, node, object, pod, profile},
    programs::run,
};
use serde_json::json;

use crate::devices::{DRIVER, claiming, class, one_gpu, slice};
use crate::proxy::{Fault, Proxy};
use crate::{berth, gangs};

#[test]
fn only_gangs_wait_while_pod_groups_are_forbidden() -> Result<()> {
    let world = World::disposable();
    gangs::install_the_crd(&world);
    let group = object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "train").within("default");
    world.add_all([node("a"), profile(SCHEDULER, gangs::coscheduling())]);
    world.add(group.spec(json!({"minMember": 1})));
    let member = world.add(pod("member").label("scheduling.x-k8s.io/pod-group", "train"));
    let proxy = Proxy::start(&world)?;
    // The list succeeds, so the PodGroup is known, but nothing says that it still holds.
    proxy.inject("GET /podgroups watch=true", usize::MAX, Fault::Refuse(403));
    let _operator = berth().kubeconfig(&proxy.kubeconfig).start(&world)?;

    world.placed(&world.add(pod("single")));
    world.pending(&member, "podgroups");
    proxy.clear_faults();
    world.placed(&member);
    Ok(())
}

#[test]
fn only_pods_with_claims_wait_while_a_device_api_fails_or_hangs() -> Result<()> {
    for (plural, fault) in [
        ("resourceclaims", Fault::Refuse(500)),
        ("resourceslices", Fault::Hold),
        ("deviceclasses", Fault::Refuse(403)),
    ] {
        let world = World::reference();
        let devices = [class("gpu", DRIVER), slice("a", vec![json!({"name": "g0"})]), one_gpu("c")];
        world.add_all([node("a"), profile(SCHEDULER, json!({}))].into_iter().chain(devices));
        let claimant = world.add(claiming("claimant", "c"));
        let proxy = Proxy::start(&world)?;
        proxy.inject(&format!("GET /{plural}"), usize::MAX, fault);
        let operator = berth().kubeconfig(&proxy.kubeconfig).start(&world)?;

        world.placed(&world.add(pod("plain")));
        world.pending(&claimant, plural);
        assert_eq!(operator.metrics()?.sum("berth_synced", &[]), Some(0.0));
        proxy.clear_faults();
        proxy.release();
        world.placed(&claimant);
    }
    Ok(())
}

#[test]
fn a_role_need_not_allow_what_the_cluster_does_not_serve() -> Result<()> {
    let world = World::reference();
    let devices = [class("gpu", DRIVER), slice("a", vec![json!({"name": "g0"})]), one_gpu("c")];
    world.add_all([node("a"), profile(SCHEDULER, json!({}))].into_iter().chain(devices));
    let proxy = Proxy::start(&world)?;
    // The harness enables no alpha version.
    proxy.inject("GET /v1alpha3/", usize::MAX, Fault::Refuse(403));
    let operator = berth().kubeconfig(&proxy.kubeconfig).start(&world)?;
    world.placed(&world.add(claiming("claimant", "c")));
    world.eventually("berth is in step", || {
        operator.metrics().is_ok_and(|it| it.sum("berth_synced", &[]) == Some(1.0))
    });
    hide_what_only_snapshots_read(&proxy);
    let mut snapshot = berth().command();
    let saved = run(snapshot.arg("snapshot").env("KUBECONFIG", &proxy.kubeconfig))?;
    assert!(saved.contains("claimant"), "{saved}");
    Ok(())
}

/// A proxy has the operator's rights, which do not cover these.
pub(crate) fn hide_what_only_snapshots_read(proxy: &Proxy) {
    for kind in ["priorityclasses", "runtimeclasses", "limitranges", "resourceclaimtemplates"] {
        let none = Fault::Answer(r#"{"metadata": {}, "items": []}"#);
        proxy.inject(&format!("GET /{kind}"), usize::MAX, none);
    }
}
