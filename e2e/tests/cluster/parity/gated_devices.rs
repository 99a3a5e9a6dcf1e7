//! Adds to generated devices and claims the features that 1.34 has behind gates.
//!
//! Binding conditions are left out, since no driver runs that would meet them. So are the cases in which
//! kube-scheduler is at fault, which docs/devices.md lists.

use berth_e2e::{Object, World};
use serde_json::{Value, json};

use crate::devices::{DRIVER, cel};
use crate::newer_devices::{GPU, is_1_34, taint_rule};
use crate::random::Random;

const EFFECTS: [&str; 2] = ["NoSchedule", "NoExecute"];

/// The features that one cluster has.
#[derive(Clone, Copy)]
pub(super) struct Features {
    /// Its GPUs use counters. It then has neither taints nor constraints, since kube-scheduler does not
    /// give back the counters of a device that one of those has ruled out.
    is_partitioned: bool,
    is_1_34: bool,
}

impl Features {
    pub(super) fn of(seed: u64, world: &World) -> Self {
        Self { is_partitioned: seed % 2 == 1, is_1_34: is_1_34(world) }
    }
}

/// Makes GPUs tainted or partitioned, and links shared.
pub(super) fn added_to(
    objects: Vec<Object>,
    features: Features,
    world: &World,
    random: &Random,
) -> Vec<Object> {
    let taint = || json!({"key": random.pick(&["hot", "old"]), "effect": random.pick(&EFFECTS)});
    let mut added = Vec::new();
    // kube-scheduler 1.36.2 crashes once there is a rule.
    if !features.is_partitioned && !world.version().starts_with("1.36") {
        added.push(taint_rule(world, "one", json!({"pool": "n2", "device": "d1"}), taint()));
        added.push(taint_rule(world, "all", json!({"driver": DRIVER, "device": "d4"}), taint()));
    }
    for object in objects {
        let mut devices = object["spec"]["devices"].as_array().cloned().unwrap_or_default();
        let changed = match (object["kind"].as_str(), object.name()) {
            (Some("DeviceClass"), "gpu") => object.spec(json!({"extendedResourceName": GPU})),
            (Some("ResourceSlice"), "links") => {
                devices.iter_mut().for_each(|device| share(device, random));
                object.spec(json!({"devices": devices}))
            }
            (Some("ResourceSlice"), _) if !features.is_partitioned => {
                for device in &mut devices {
                    device["taints"] = json!(random.maybe(0.15, [taint()]));
                }
                object.spec(json!({"devices": devices}))
            }
            (Some("ResourceSlice"), name) => {
                let of_card = |amount: usize| json!({"slices": {"value": amount.to_string()}});
                for device in &mut devices {
                    let used =
                        json!({"counterSet": "card", "counters": of_card(random.between(1..=4))});
                    device["consumesCounters"] = json!(random.maybe(0.6, [used]));
                }
                let counters =
                    json!({"sharedCounters": [{"name": "card", "counters": of_card(7)}]});
                if features.is_1_34 {
                    object.spec(json!({"devices": devices})).spec(counters)
                } else {
                    let half = object
                        .clone()
                        .spec(json!({"pool": {"resourceSliceCount": 2}, "devices": null}));
                    added.push(half.clone().named(&format!("{name}-card")).spec(counters));
                    half.spec(json!({"devices": devices}))
                }
            }
            _ => object,
        };
        added.push(changed);
    }
    added
}

fn share(device: &mut Value, random: &Random) {
    let policy = random.pick(&[
        Value::Null,
        json!({"default": "8Gi", "validRange": {"min": "4Gi", "step": "4Gi", "max": "20Gi"}}),
        json!({"default": "6Gi", "validValues": ["6Gi", "12Gi"]}),
    ]);
    device["bindsToNode"] = json!(random.maybe(0.3, true));
    if random.chance(0.8) {
        device["allowMultipleAllocations"] = true.into();
        device["capacity"]["memory"]["requestPolicy"] = policy;
    }
}

/// Adds to a claim's `spec.devices`, and sets the containers in its pod's spec.
pub(super) fn vary(devices: &mut Value, pod: &mut Value, features: Features, random: &Random) {
    if features.is_1_34 {
        // Its allocator with the gates on is wrong about many claims that 1.36.2 gets right.
        devices["requests"].as_array_mut().into_iter().for_each(|requests| requests.truncate(1));
    }
    let vary = |way: &mut Value| {
        vary_subrequest(way, features, random);
    };
    for request in devices["requests"].as_array_mut().into_iter().flatten() {
        match request.get_mut("firstAvailable").and_then(Value::as_array_mut) {
            Some(ways) => ways.iter_mut().for_each(vary),
            None => vary(&mut request["exactly"]),
        }
    }
    if features.is_partitioned {
        devices["constraints"] = Value::Null;
    }
    let is_distinct = !features.is_1_34 && random.chance(0.5);
    if let Some(constraint) = devices.pointer_mut("/constraints/0").filter(|_| is_distinct) {
        constraint["distinctAttribute"] = constraint["matchAttribute"].take();
    }
    if random.chance(0.25) {
        let container = |name: &str| {
            let gpus = json!({GPU: random.pick(&[0, 1, 1, 2]), "cpu": "1m"});
            json!({"name": name, "image": "app", "resources": {"limits": gpus}})
        };
        let inits = random.maybe(0.3, [container("init")]);
        *pod = json!({"initContainers": inits, "containers": [container("a"), container("b")]});
        if features.is_1_34 || random.chance(0.6) {
            *devices = json!({});
        }
    }
}

fn vary_subrequest(way: &mut Value, features: Features, random: &Random) {
    let may_share = !features.is_1_34 || way["count"].is_number();
    if way["deviceClassName"] == "link" && !may_share {
        way["deviceClassName"] = "gpu".into();
    } else if way["deviceClassName"] == "gpu" && may_share && random.chance(0.35) {
        way["deviceClassName"] = "link".into();
    }
    let toleration = json!({
        "operator": "Exists",
        "key": random.maybe(0.7, "hot"),
        "effect": random.maybe(0.5, random.pick(&EFFECTS)),
    });
    way["tolerations"] = json!(random.maybe(0.4, [toleration]));
    let is_link = way["deviceClassName"] == "link";
    // kube-scheduler 1.34.3 may refuse a device an amount that another device of its slice lacks.
    let amounts =
        if features.is_1_34 { &["1Gi", "5Gi"][..] } else { &["1Gi", "5Gi", "13Gi", "30Gi"] };
    let memory = json!({"requests": {"memory": random.pick(amounts)}});
    way["capacity"] = json!(random.maybe(if is_link { 0.7 } else { 0.15 }, memory));
    if is_link && way["count"].is_number() {
        // kube-scheduler 1.34.3 would give one request the same device twice.
        way["count"] = 1.into();
        if random.chance(0.2) {
            way["selectors"] = cel("device.allowMultipleAllocations");
        }
    }
}
