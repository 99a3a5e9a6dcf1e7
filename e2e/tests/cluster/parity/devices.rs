//! berth allocates devices as kube-scheduler does.
//!
//! Each claim goes first to berth. If berth refuses it, kube-scheduler must too, in the same words.
//! Otherwise kube-scheduler is held to the node that berth chose, and must write the same allocation.
//! A request never sees two pools, since kube-scheduler tries pools in no fixed order.

use std::collections::BTreeMap;

use berth_e2e::objects::{HOSTNAME, SCHEDULER, ZONE, namespace, node, profile};
use berth_e2e::{KubeScheduler, Object, World};
use serde_json::{Value, json};

use super::{gated_devices, reference, subject};
use crate::devices::{DRIVER, cel, claim, claiming, class, slice};
use crate::newer_devices::{gated_world, gates};
use crate::random::Random;
use crate::setting;

const NODES: [&str; 4] = ["n0", "n1", "n2", "n3"];
const LINKS: &str = "link.example.com";
/// Where admin access is allowed.
const NAMESPACE: &str = "devices";

struct Wanted {
    /// A claim's `spec.devices`.
    devices: Value,
    /// More of its pod's spec.
    pod: Value,
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Bound {
        node: String,
        allocation: String,
    },
    Refused(String),
    /// kube-scheduler 1.34.3 now and then tries a pod twice, and deletes the claim that it has made.
    ClaimDeleted,
}

#[test]
fn berth_allocates_as_kube_scheduler_does() {
    compare(false);
}

#[test]
fn berth_allocates_as_kube_scheduler_does_with_its_gates_on() {
    compare(true);
}

fn compare(is_gated: bool) {
    let first = setting("PARITY_SEED", 0);
    let mut tally: BTreeMap<&str, u32> = BTreeMap::new();
    let mut differences = 0;
    for seed in first..first + setting("PARITY_CLUSTERS", 2) {
        let random = Random::new(seed);
        let world = if is_gated { gated_world() } else { World::reference() };
        world.add(namespace(NAMESPACE).label("resource.kubernetes.io/admin-access", "true"));
        let mut reference = KubeScheduler::new(reference::NAME, &json!({})).attempting_once();
        let mut objects = nodes_and_devices(&random);
        let features = gated_devices::Features::of(seed, &world);
        if is_gated {
            objects = gated_devices::added_to(objects, features, &world, &random);
            reference = reference.flag(gates(&world));
        }
        world.add_all(objects);
        world.add(profile(SCHEDULER, json!({})));
        let _reference = reference.start(&world).unwrap();
        let _subject = subject::start(&world, &json!({}));
        for index in 0..setting("PARITY_PODS", 40) {
            let pinned = random.maybe(0.5, random.pick(&NODES));
            let mut wanted =
                Wanted { devices: device_claim(&random, pinned.is_some()), pod: json!({}) };
            if is_gated {
                gated_devices::vary(&mut wanted.devices, &mut wanted.pod, features, &random);
            }
            let name = |scheduler| format!("{scheduler}-{index}");
            let actual = offer(&world, &name(SCHEDULER), SCHEDULER, &wanted, pinned, false);
            let (held_to, kind) = match &actual {
                Outcome::Bound { node, .. } => (Some(node.as_str()), "allocated"),
                Outcome::Refused(_) => (pinned, "refused"),
                Outcome::ClaimDeleted => panic!("berth has deleted a claim of {}", name(SCHEDULER)),
            };
            let stays = kind == "allocated" && random.chance(0.2);
            let expected =
                offer(&world, &name(reference::NAME), reference::NAME, &wanted, held_to, stays);
            if actual != expected && expected != Outcome::ClaimDeleted {
                eprintln!("PARITY_SEED={seed}, claim {index}: {} {}", wanted.devices, wanted.pod);
                eprintln!("  kube-scheduler: {expected:?}\n  berth:          {actual:?}");
                differences += 1;
            }
            *tally.entry(kind).or_default() += 1;
            if let Outcome::Bound { allocation, .. } = &actual {
                for field in ["consumedCapacity", "requestMappings"] {
                    if allocation.contains(field) {
                        *tally.entry(field).or_default() += 1;
                    }
                }
            }
        }
    }
    println!("{tally:?}");
    assert_eq!(differences, 0);
    assert_eq!(tally.len(), if is_gated { 4 } else { 2 }, "some outcome was never compared");
}

/// Has a scheduler decide on a pod with a new claim, and undoes that unless the allocation `stays`.
fn offer(
    world: &World,
    name: &str,
    scheduler: &str,
    wanted: &Wanted,
    node: Option<&str>,
    stays: bool,
) -> Outcome {
    // A scheduler does not try the pod until it has seen this claim, and claims arrive in order. So it
    // has then also seen what became of the earlier claims.
    let mut claims = vec![world.add(claim(name, wanted.devices.clone()).within(NAMESPACE))];
    let selector = json!({"nodeSelector": node.map(|node| json!({HOSTNAME: node}))});
    let pod = claiming(name, name).within(NAMESPACE).scheduled_by(scheduler);
    let pod = world.add(pod.spec(selector).spec(wanted.pod.clone()));
    let decided = world.first_state(&pod, "it has been tried", Object::was_attempted);
    let mut written = Vec::new();
    let extended = &decided["status"]["extendedResourceClaimStatus"];
    if let Some(made) = extended["resourceClaimName"].as_str() {
        claims.push(claim(made, Value::Null).within(NAMESPACE));
        written.push(json!({"requestMappings": extended["requestMappings"]}));
    }
    let stored: Vec<_> = claims.iter().filter_map(|it| world.api().get(it).unwrap()).collect();
    written.extend(stored.iter().map(comparable));
    world.delete(&pod);
    for claim in stored.iter().filter(|_| !stays) {
        if world.api().patch(claim, json!({"metadata": {"finalizers": null}})).is_ok() {
            world.delete(claim);
        }
    }
    if stored.len() < claims.len() {
        return Outcome::ClaimDeleted;
    }
    match (decided.node_name(), decided.condition("PodScheduled")) {
        (Some(node), _) => {
            Outcome::Bound { node: node.into(), allocation: json!(written).to_string() }
        }
        (None, condition) => {
            Outcome::Refused(condition.unwrap()["message"].to_string().replace(name, "*"))
        }
    }
}

/// A claim's requests and allocation, without what differs from one time to the next.
fn comparable(claim: &Object) -> Value {
    let mut allocation = claim["status"]["allocation"].clone();
    allocation.as_object_mut().map(|fields| fields.remove("allocationTimestamp"));
    let results = allocation.pointer_mut("/devices/results").and_then(Value::as_array_mut);
    for result in results.into_iter().flatten() {
        result["shareID"] = result["shareID"].is_string().into();
    }
    json!([claim["spec"], allocation])
}

/// Nodes, most with GPUs of their own, and a pool of links for one zone.
fn nodes_and_devices(random: &Random) -> Vec<Object> {
    let devices = |count| -> Vec<_> {
        let device = |number| {
            let mut attributes = json!({
                "model": {"string": random.pick(&["a100", "h100", "l4"])},
                "firmware": {"version": random.pick(&["1.2.0", "1.10.0", "2.0.0-rc.1"])},
            });
            if random.chance(0.5) {
                attributes["ecc"] = json!({"bool": random.chance(0.7)});
            }
            if random.chance(0.9) {
                attributes["example.com/numa"] = json!({"int": random.between(0..=1)});
            }
            let capacity = json!({"memory": {"value": random.pick(&["24Gi", "40G", "80Gi"])}});
            json!({"name": format!("d{number}"), "attributes": attributes, "capacity": capacity})
        };
        (0..random.between(count)).map(device).collect()
    };
    let east = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["east"]}]});
    let reach =
        json!({"driver": LINKS, "nodeName": null, "nodeSelector": {"nodeSelectorTerms": [east]}});
    let config = json!([{"opaque": {"driver": DRIVER, "parameters": {"from": "class"}}}]);
    let mut objects = vec![
        class("gpu", DRIVER).spec(json!({"config": config})),
        class("link", LINKS),
        slice("links", devices(3..=6)).spec(reach),
    ];
    let zones = ["east", "west"].into_iter().cycle();
    objects.extend(NODES.into_iter().zip(zones).map(|(name, zone)| node(name).label(ZONE, zone)));
    objects.extend(NODES[1..].iter().map(|name| slice(name, devices(3..=7))));
    objects
}

/// A claim's `spec.devices`. `All` under a constraint can fail with an error that names a device. That
/// is generated only for a pod that is pinned to one node, since either scheduler may try any node first.
fn device_claim(random: &Random, is_pinned: bool) -> Value {
    let (own, memory) =
        ("device.attributes[device.driver]", "device.capacity[device.driver].memory");
    let conditions = [
        format!("{own}.model == 'a100'"),
        format!("{own}.model.matches('^[ah]1')"),
        format!("{own}.firmware.isGreaterThan(semver('1.9.0'))"),
        format!("{own}.?ecc.orValue(false)"),
        format!("cel.bind(it, {own}, !has(it.ecc) || it.model in ['l4', 'h100'])"),
        format!("{memory}.compareTo(quantity('40Gi')) < 0"),
        "device.attributes['example.com'].exists(name, value, value == 1)".to_owned(),
    ];
    let is_constrained = random.chance(0.35);
    let way = |is_first: bool| {
        // For `All` in a later alternative, kube-scheduler may allocate only some of the devices.
        let wants_all = is_first && (is_pinned || !is_constrained) && random.chance(0.15);
        json!({
            "deviceClassName": if random.chance(0.03) { "absent" } else { random.pick(&["gpu", "gpu", "gpu", "link"]) },
            "selectors": random.maybe(0.55, cel(&random.pick(&conditions))),
            "allocationMode": if wants_all { "All" } else { "ExactCount" },
            "count": (!wants_all).then(|| random.pick(&[1, 1, 1, 2, 3])),
        })
    };
    let request = |number| {
        let name = format!("r{number}");
        if random.chance(0.3) {
            let mut ways = [way(true), way(false)];
            (ways[0]["name"], ways[1]["name"]) = ("a".into(), "b".into());
            return json!({"name": name, "firstAvailable": ways});
        }
        let mut exactly = way(true);
        exactly["adminAccess"] = random.maybe(0.15, true).into();
        json!({"name": name, "exactly": exactly})
    };
    let first_only = || random.maybe(0.3, ["r0"]);
    let constraint = json!({"matchAttribute": "example.com/numa", "requests": first_only()});
    let opaque = json!({"driver": DRIVER, "parameters": {"from": "claim"}});
    json!({
        "requests": (0..random.pick(&[1, 1, 2, 3])).map(request).collect::<Vec<_>>(),
        "constraints": is_constrained.then_some([constraint]),
        "config": random.maybe(0.3, json!([{"requests": first_only(), "opaque": opaque}])),
    })
}
