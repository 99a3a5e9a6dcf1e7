//! The routing webhook, called by the real API server at a loopback address.

use anyhow::Result;
use berth_e2e::{
    Berth, Object, Port, World, manifests,
    objects::{namespace, node, pod, profile},
};
use serde_json::json;

use crate::berth;

const DEFAULT: &str = "default-scheduler";
const MANIFEST: &str = "manifests/routing/webhook.yaml";

/// The shipped webhook's configuration, with a URL on `port` in place of the Service.
pub(crate) fn configuration(port: &Port) -> Result<Object> {
    let shipped = manifests::read(MANIFEST)?.remove(0);
    let mut webhook = shipped["webhooks"][0].clone();
    webhook["clientConfig"] = json!({"url": port.url("https")});
    // The longest allowed. A call that times out on a busy machine leaves its pod unrouted.
    webhook["timeoutSeconds"] = 30.into();
    Ok(shipped.with(json!({"webhooks": [webhook]})))
}

/// Installs the webhook's roles, and returns the operator that listens on `port`.
fn allowed_to_route(world: &World, port: &Port) -> Result<Berth> {
    world.add_all(manifests::read(MANIFEST)?.into_iter().filter(|it| it["webhooks"].is_null()));
    Ok(berth().flag("--allow-routing").flag(format!("--routing-listen=127.0.0.1:{port}")))
}

/// Installs the webhook, and returns the operator that serves it.
pub(crate) fn with_routing(world: &World, port: &Port) -> Result<Berth> {
    let installed = world.add(configuration(port)?);
    Ok(allowed_to_route(world, port)?.flag(format!("--routing-webhook={}", installed.name())))
}

pub(crate) fn unassigned(name: &str) -> Object {
    pod(name).scheduled_by(DEFAULT)
}

/// The scheduler that `pod` would get if it were created now.
pub(crate) fn destination(world: &World, pod: &Object) -> String {
    world.api().dry_run(pod).unwrap()["spec"]["schedulerName"].as_str().unwrap().to_owned()
}

#[test]
fn new_pods_go_to_the_oldest_serving_profile_that_selects_them() -> Result<()> {
    let (world, port) = (World::new(), Port::reserve()?);
    let batch = json!({"matchLabels": {"tier": "batch"}});
    let broken = json!({"score": {"enabled": [{"name": "NoSuchPlugin"}]}});
    world.add(profile("a-broken", json!({"route": {}, "plugins": broken})));
    world.add(profile("by-namespace", json!({"route": {"namespaceSelector": batch}})));
    world.add(profile("by-pod", json!({"route": {"podSelector": batch}})));
    world.add(node("a"));
    let operator = with_routing(&world, &port)?.start(&world)?;
    world.add(namespace("routed").label("tier", "batch"));

    let (labelled, inside) =
        (unassigned("p").label("tier", "batch"), unassigned("p").within("routed"));
    world.eventually("both routes are in effect", || {
        destination(&world, &labelled) == "by-pod" && destination(&world, &inside) == "by-namespace"
    });
    for (pod, expected) in [
        (labelled.clone().within("routed"), "by-namespace"),
        (unassigned("p"), DEFAULT),
        (labelled.clone().scheduled_by("another"), "another"),
        (labelled.clone().on("a"), DEFAULT),
        (labelled.clone().within("kube-system"), DEFAULT),
    ] {
        assert_eq!(destination(&world, &pod), expected, "{pod}");
    }
    assert_eq!(world.placed(&world.add(labelled)), "a");
    assert_eq!(operator.metrics()?.sum("berth_routed_pods_total", &[]), Some(1.0));
    Ok(())
}

#[test]
fn pods_are_admitted_while_berth_is_down_and_routed_again_under_a_new_certificate() -> Result<()> {
    let (world, port) = (World::new(), Port::reserve()?);
    world.add(profile("all", json!({"route": {}})));
    let routing = with_routing(&world, &port)?;
    for _ in 0..2 {
        let mut operator = routing.start(&world)?;
        world.eventually("pods are routed", || destination(&world, &unassigned("p")) == "all");
        operator.kill();
        assert_eq!(destination(&world, &unassigned("p")), DEFAULT);
    }
    Ok(())
}

#[test]
fn a_routed_pod_that_outlives_its_profile_is_still_placed_even_after_a_restart() -> Result<()> {
    let (world, port) = (World::new(), Port::reserve()?);
    let deleted = world.add(profile("deleted", json!({"route": {}})));
    let routing = with_routing(&world, &port)?;
    let mut operator = routing.start(&world)?;
    world.eventually("pods are routed", || destination(&world, &unassigned("p")) == "deleted");
    let routed = world.add(unassigned("routed"));
    world.pending(&routed, "no nodes available");
    let impostor = world
        .add(pod("impostor").scheduled_by("another").label("scheduling.berth.dev/routed", "true"));

    world.delete(&deleted);
    world.eventually("pods are no longer routed", || {
        destination(&world, &unassigned("p")) == DEFAULT
    });
    operator.kill();
    let _operator = routing.start(&world)?;
    world.add(node("a"));
    world.placed(&routed);
    world.stays_unbound(&impostor);
    Ok(())
}

#[test]
fn another_schedulers_webhook_sees_a_pod_before_it_is_routed() -> Result<()> {
    let (world, port, closed) = (World::new(), Port::reserve()?, Port::reserve()?);
    world.add(profile("all", json!({"route": {}})));
    let _operator = with_routing(&world, &port)?.start(&world)?;
    world.eventually("pods are routed", || destination(&world, &unassigned("gpu")) == "all");

    // Nothing serves this webhook, so a refusal shows that it was called for a pod not yet routed.
    let mut webhook = configuration(&closed)?["webhooks"][0].clone();
    let wanted =
        format!("object.metadata.name == 'gpu' && object.spec.schedulerName == '{DEFAULT}'");
    webhook["name"] = "other.example.com".into();
    webhook["matchConditions"] = json!([{"name": "unclaimed", "expression": wanted}]);
    webhook["failurePolicy"] = "Fail".into();
    for name in ["hami-webhook", "volcano-admission", "yunikorn-admission"] {
        let other =
            world.add(configuration(&closed)?.named(name).with(json!({"webhooks": [webhook]})));
        world.eventually(&format!("{name} is called"), || {
            let admitted = world.api().dry_run(&unassigned("gpu"));
            admitted.is_err_and(|error| format!("{error:#}").contains("other.example.com"))
        });
        assert_eq!(destination(&world, &unassigned("p")), "all");
        world.delete(&other);
        world.eventually("it is gone", || world.api().dry_run(&unassigned("gpu")).is_ok());
    }
    Ok(())
}

#[test]
fn a_configuration_named_berth_is_served_by_default_and_does_no_harm_once_it_is_replaced()
-> Result<()> {
    let (world, port) = (World::new(), Port::reserve()?);
    world.add(profile("all", json!({"route": {}})));
    world.add(configuration(&port)?.named("berth"));
    let released = allowed_to_route(&world, &port)?;
    let mut operator = released.start(&world)?;
    world.eventually("pods are routed", || destination(&world, &unassigned("p")) == "all");
    operator.kill();

    let successor = world.add(configuration(&port)?);
    let _operator =
        released.flag(format!("--routing-webhook={}", successor.name())).start(&world)?;
    world.eventually("pods are routed again", || destination(&world, &unassigned("p")) == "all");
    Ok(())
}
