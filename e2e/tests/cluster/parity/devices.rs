//! berth allocates devices as kube-scheduler does.
//!
//! Each claim goes first to berth. If that refuses it, kube-scheduler must, in the same words. If not,
//! kube-scheduler is held to the node that berth chose, and must write the same allocation. A request
//! never sees two pools, since kube-scheduler tries pools in no fixed order.

use std::collections::BTreeMap;

use berth_e2e::objects::{HOSTNAME, SCHEDULER, ZONE, namespace, node};
use berth_e2e::{Object, Scheduler, World};
use serde_json::{Value, json};

use super::dice::Dice;
use super::{setting, start_subject};
use crate::devices::{DRIVER, cel, claim, claiming, class, slice};

const ORACLE: &str = "oracle";
const NODES: [&str; 4] = ["n0", "n1", "n2", "n3"];
const LINKS: &str = "link.example.com";
/// Where admin access is allowed.
const NAMESPACE: &str = "devices";

#[derive(Debug, PartialEq)]
enum Outcome {
    Bound { node: String, allocation: String },
    Refused(String),
}

#[test]
fn berth_allocates_as_kube_scheduler_does() {
    let first = setting("PARITY_SEED", 0);
    let mut tally: BTreeMap<&str, u32> = BTreeMap::new();
    let mut differences = 0;
    for seed in first..first + setting("PARITY_CLUSTERS", 2) {
        let (dice, world) = (Dice::new(seed), World::reference());
        world.add(namespace(NAMESPACE).label("resource.kubernetes.io/admin-access", "true"));
        world.add_all(supply(&dice));
        let _oracle =
            Scheduler::reference(&world, ORACLE, &json!({}), &[]).unwrap().ready().unwrap();
        let _subject = start_subject(&world, &json!({}));
        for index in 0..setting("PARITY_PODS", 40) {
            let pinned = dice.maybe(0.5, dice.pick(&NODES));
            let wanted = demand(&dice, pinned.is_some());
            let name = |scheduler| format!("{scheduler}-{index}");
            let actual = offer(&world, &name(SCHEDULER), SCHEDULER, &wanted, pinned, false);
            let (held_to, kind) = match &actual {
                Outcome::Bound { node, .. } => (Some(node.as_str()), "allocated"),
                Outcome::Refused(_) => (pinned, "refused"),
            };
            let stays = kind == "allocated" && dice.chance(0.2);
            let expected = offer(&world, &name(ORACLE), ORACLE, &wanted, held_to, stays);
            if actual != expected {
                eprintln!("PARITY_SEED={seed}, claim {index}: {wanted}");
                eprintln!("  kube-scheduler: {expected:?}\n  berth:          {actual:?}");
                differences += 1;
            }
            *tally.entry(kind).or_default() += 1;
        }
    }
    println!("{tally:?}");
    assert_eq!(differences, 0);
    assert_eq!(tally.len(), 2, "only one outcome was compared");
}

/// Has a scheduler decide on a pod with a new claim, and undoes that unless the allocation `stays`.
fn offer(
    world: &World,
    name: &str,
    scheduler: &str,
    wanted: &Value,
    node: Option<&str>,
    stays: bool,
) -> Outcome {
    // The pod waits for its claim, which comes on the same watch as the changes to earlier ones.
    let claim = world.add(claim(name, wanted.clone()).within(NAMESPACE));
    let selector = json!({"nodeSelector": node.map(|node| json!({HOSTNAME: node}))});
    let pod =
        world.add(claiming(name, name).within(NAMESPACE).scheduled_by(scheduler).spec(selector));
    let decided =
        world.wait_for(&pod, "it is decided", |pod| pod.condition("PodScheduled").is_some());
    let allocation = world.read(&claim)["status"]["allocation"].to_string();
    world.delete(&pod);
    if !stays {
        world.patch(&claim, json!({"metadata": {"finalizers": null}}));
        world.delete(&claim);
    }
    match (decided.node_name(), decided.condition("PodScheduled")) {
        (Some(node), _) => Outcome::Bound { node: node.into(), allocation },
        (None, condition) => {
            Outcome::Refused(condition.unwrap()["message"].to_string().replace(name, "*"))
        }
    }
}

/// Nodes, most with GPUs of their own, and a pool of links for one zone.
fn supply(dice: &Dice) -> Vec<Object> {
    let devices = |count| -> Vec<_> {
        let device = |number| {
            let mut attributes = json!({
                "model": {"string": dice.pick(&["a100", "h100", "l4"])},
                "firmware": {"version": dice.pick(&["1.2.0", "1.10.0", "2.0.0-rc.1"])},
            });
            if dice.chance(0.5) {
                attributes["ecc"] = json!({"bool": dice.chance(0.7)});
            }
            if dice.chance(0.9) {
                attributes["example.com/numa"] = json!({"int": dice.between(0..=1)});
            }
            let capacity = json!({"memory": {"value": dice.pick(&["24Gi", "40G", "80Gi"])}});
            json!({"name": format!("d{number}"), "attributes": attributes, "capacity": capacity})
        };
        (0..dice.between(count)).map(device).collect()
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

/// A claim's `spec.devices`. Errors that name a device come only if there is one node to name it on.
fn demand(dice: &Dice, is_pinned: bool) -> Value {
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
    let is_constrained = dice.chance(0.35);
    let way = |is_first: bool| {
        // For `All` in a later alternative, kube-scheduler may allocate only some of the devices.
        let wants_all = is_first && (is_pinned || !is_constrained) && dice.chance(0.15);
        json!({
            "deviceClassName": if dice.chance(0.03) { "absent" } else { dice.pick(&["gpu", "gpu", "gpu", "link"]) },
            "selectors": dice.maybe(0.55, cel(&dice.pick(&conditions))),
            "allocationMode": if wants_all { "All" } else { "ExactCount" },
            "count": (!wants_all).then(|| dice.pick(&[1, 1, 1, 2, 3])),
        })
    };
    let request = |number| {
        let name = format!("r{number}");
        if dice.chance(0.3) {
            let mut ways = [way(true), way(false)];
            (ways[0]["name"], ways[1]["name"]) = ("a".into(), "b".into());
            return json!({"name": name, "firstAvailable": ways});
        }
        let mut exactly = way(true);
        exactly["adminAccess"] = dice.maybe(0.15, true).into();
        json!({"name": name, "exactly": exactly})
    };
    let first_only = || dice.maybe(0.3, ["r0"]);
    let constraint = json!({"matchAttribute": "example.com/numa", "requests": first_only()});
    let opaque = json!({"driver": DRIVER, "parameters": {"from": "claim"}});
    json!({
        "requests": (0..dice.pick(&[1, 1, 2, 3])).map(request).collect::<Vec<_>>(),
        "constraints": is_constrained.then_some([constraint]),
        "config": dice.maybe(0.3, json!([{"requests": first_only(), "opaque": opaque}])),
    })
}
