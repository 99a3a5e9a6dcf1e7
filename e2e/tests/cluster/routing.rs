//! The routing webhook, called by the real API server at a loopback address.

use anyhow::Result;
use berth_e2e::{
    Berth, Object, Port, World, manifests,
    objects::{namespace, node, pod, profile},
};
use serde_json::{Value, json};

use crate::berth;

const DEFAULT: &str = "default-scheduler";

/// Installs the webhook, with a URL on `port`, and returns the operator that listens there.
fn with_routing(world: &World, port: &Port) -> Result<Berth> {
    let address = format!("127.0.0.1:{port}");
    for object in manifests::read("manifests/routing/webhook.yaml")? {
        let mut object = Value::from(object);
        if let Some(webhook) = object.pointer_mut("/webhooks/0") {
            webhook["clientConfig"] = json!({"url": format!("https://{address}/route")});
            // The longest allowed. A call that times out on a busy machine leaves its pod unrouted.
            webhook["timeoutSeconds"] = 30.into();
        }
        world.add(serde_json::from_value(object)?);
    }
    Ok(berth().flag("--allow-routing").flag(format!("--routing-listen={address}")))
}

fn unassigned(name: &str) -> Object {
    pod(name).scheduled_by(DEFAULT)
}

/// The scheduler that `pod` would get if it were created now.
fn destination(world: &World, pod: &Object) -> String {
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
