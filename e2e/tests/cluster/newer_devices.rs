//! The features of devices that Kubernetes 1.34 has behind gates, and that 1.36 has on.

use anyhow::Result;
use berth_e2e::objects::{SCHEDULER, node, object, pod, profile};
use berth_e2e::{Object, World};
use serde_json::{Value, json};

use crate::devices::{DRIVER, NO_DEVICES, claim, claiming, class, devices_of, one_gpu, slice};
use crate::{berth, serve};

/// The resource that the class `gpu` backs.
pub(crate) const GPU: &str = "vendor.io/gpu";
const CLAIMS: &str = "/apis/resource.k8s.io/v1/resourceclaims";

pub(crate) fn is_1_34(world: &World) -> bool {
    world.version().starts_with("1.34")
}

/// The flag for the API server and for kube-scheduler.
pub(crate) fn gates(world: &World) -> String {
    let rules = if is_1_34(world) { "" } else { ",DRADeviceTaintRules=true" };
    format!(
        "--feature-gates=DRAPartitionableDevices=true,DRAConsumableCapacity=true,\
         DRADeviceTaints=true,DRAExtendedResource=true,DRADeviceBindingConditions=true{rules}"
    )
}

fn rule_version(world: &World) -> &'static str {
    match &world.version()[..4] {
        "1.34" | "1.35" => "resource.k8s.io/v1alpha3",
        "1.36" => "resource.k8s.io/v1beta2",
        _ => "resource.k8s.io/v1",
    }
}

pub(crate) fn gated_world() -> World {
    let mut world = World::reference().discarded();
    let flags = [gates(&world), format!("--runtime-config={}=true", rule_version(&world))];
    world.restart_apiserver_with(&flags.each_ref().map(String::as_str)).unwrap();
    world
}

pub(crate) fn taint_rule(world: &World, name: &str, selector: Value, taint: Value) -> Object {
    let spec = json!({"deviceSelector": selector, "taint": taint});
    object(rule_version(world), "DeviceTaintRule", name).spec(spec)
}

pub(crate) fn backing_class() -> Object {
    class("gpu", DRIVER).spec(json!({"extendedResourceName": GPU}))
}

/// A device that its pod must wait for.
fn slow(name: &str) -> Value {
    json!({"name": name, "bindingConditions": ["Attached"], "bindingFailureConditions": ["Lost"]})
}

fn report(world: &World, claim: &Object, device: &str, condition: &str) -> Result<Object> {
    let holding = json!({
        "type": condition, "status": "True", "reason": "Test", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let status = json!({"driver": DRIVER, "pool": "a", "device": device, "conditions": [holding]});
    world.api().patch_status(claim, json!({"devices": [status]}))
}

fn only_claim(world: &World) -> Option<Object> {
    let [listed] = world.api().list(CLAIMS).unwrap().try_into().ok()?;
    // An item of a list does not say what kind it is.
    listed["status"]["allocation"].is_object().then(|| claim(listed.name(), Value::Null))
}

#[test]
fn a_taint_rule_holds_for_the_operator_and_for_a_snapshot() -> Result<()> {
    let world = gated_world();
    let taint = json!({"key": "broken", "effect": "NoSchedule"});
    let rule = world.add(taint_rule(&world, "broken", json!({"device": "g0"}), taint));
    world.add_all([
        node("a"),
        backing_class(),
        slice("a", vec![json!({"name": "g0"})]),
        one_gpu("c"),
    ]);
    let pods = world.add_all([claiming("claims", "c"), pod("requests").requesting(GPU, "1")]);
    let placed_in_simulation = || -> Result<Value> {
        let saved = world.configure(berth().command().arg("snapshot")).output()?.stdout;
        let file = world.sandbox().write("snapshot.json", String::from_utf8(saved)?)?;
        let report = berth().command().args(["simulate", "-o", "json"]).arg(file).output()?.stdout;
        Ok(serde_json::from_slice::<Value>(&report)?["runs"][0]["placed"].take())
    };
    assert_eq!(placed_in_simulation()?, 0);
    let (operator, _) = serve(&world, json!({}));
    pods.iter().for_each(|pod| _ = world.pending(pod, NO_DEVICES));

    world.delete(&rule);
    world.eventually("a pod has the device", || {
        pods.iter().any(|it| world.read(it).node_name().is_some())
    });
    drop(operator);
    world.add(node("b"));
    world.add(slice("b", vec![json!({"name": "g0"})]));
    assert_eq!(placed_in_simulation()?, 1);
    Ok(())
}

#[test]
fn a_claim_for_extended_resources_is_replaced_after_a_failure_and_after_a_restart() -> Result<()> {
    let world = gated_world();
    world.add_all([
        node("a"),
        backing_class(),
        slice("a", vec![slow("g0")]),
        profile(SCHEDULER, json!({})),
    ]);
    let operator = berth().start(&world)?;
    let pod = world.add(pod("p").requesting(GPU, "1"));
    let successor_of = |earlier: &str| {
        let found = || only_claim(&world).filter(|claim| claim.name() != earlier);
        world.eventually("there is one new, allocated claim", || found().is_some());
        found().unwrap()
    };

    let first = successor_of("");
    world.event(&pod, "BindingConditionsPending");
    report(&world, &first, "g0", "Lost")?;
    let second = successor_of(first.name());

    drop(operator);
    let _operator = berth().start(&world)?;
    let third = successor_of(second.name());
    world.stays_unbound(&pod);
    report(&world, &third, "g0", "Attached")?;
    assert_eq!(world.placed(&pod), "a");
    assert_eq!(devices_of(&world, &third), ["a/g0"]);
    let status = &world.read(&pod)["status"]["extendedResourceClaimStatus"];
    assert_eq!(status["resourceClaimName"], third.name());
    Ok(())
}
