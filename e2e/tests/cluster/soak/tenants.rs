//! Tenants whose objects the API server accepts, and that are costly or odd for a scheduler.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::Result;
use berth_e2e::objects::{namespace, object, pod};
use berth_e2e::{Object, World};
use serde_json::json;

use super::resources::NO_SUCH_DEVICE;
use super::workloads::{NODES, gang, sized};
use crate::devices::{DRIVER, cel, claim, claiming, class, slice};
use crate::odd_objects::{add_raw, configured_claim};
use crate::random::Random;

/// The namespace whose bindings hang.
pub(super) const HUNG: &str = "hung";

/// Creates one tenant's objects under a name, and returns them.
pub(super) type Tenant = fn(&World, &Random, &str) -> Vec<Object>;

pub(super) const ALL: [Tenant; 6] = [
    odd_bytes_in_a_claim,
    huge_quantities,
    thousands_of_terms,
    costly_device_selector,
    unlike_gang_that_does_not_fit,
    pods_whose_bindings_hang,
];

/// Adds what the tenants need: devices on every node, and a node whose memory a huge pod has taken.
pub(super) fn prepare(world: &World, nodes: &[Object]) {
    let gpu = |at| json!({"name": format!("g{at}"), "attributes": {"model": {"string": "a100"}}});
    world.add_all(nodes.iter().map(|node| slice(node.name(), (0..8).map(gpu).collect())));
    world.add(class("gpu", DRIVER));
    world.add(pod("vast").requesting("memory", "1e30").priority(1000).on(nodes[0].name()));
}

/// Sends the bindings in [`HUNG`] to a loopback port that never answers. Returns the webhook's
/// configuration, and the listener that keeps the port.
pub(super) fn hang_bindings(world: &World) -> Result<(Object, TcpListener)> {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let webhook = json!({
        "name": "silent.example.com",
        "clientConfig": {"url": format!("https://{}/", silent.local_addr()?)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": HUNG}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 10,
    });
    world.add(namespace(HUNG));
    let configuration =
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "silent");
    Ok((world.add(configuration.with(json!({"webhooks": [webhook]}))), silent))
}

fn odd_bytes_in_a_claim(world: &World, random: &Random, name: &str) -> Vec<Object> {
    let claim = configured_claim(name);
    add_raw(world, claim.clone(), random.pick(&[&b"\"Ren\xe9\""[..], b"\"\xff\xfe\""]));
    vec![world.add(claiming(name, name)), claim]
}

fn huge_quantities(world: &World, random: &Random, name: &str) -> Vec<Object> {
    let huge = |resource: &str| {
        let amount = random.pick(&["7Ei", "9223372036854775807", "1e19", "1e100"]);
        pod(&format!("{name}-{resource}")).requesting(resource, amount).priority(1000)
    };
    world.add_all(["cpu", "memory"].map(huge))
}

/// No node has these topology keys, so the terms keep no pod out.
fn thousands_of_terms(world: &World, random: &Random, name: &str) -> Vec<Object> {
    let term = |at| json!({"topologyKey": format!("{name}-{at}"), "labelSelector": {}, "namespaceSelector": {}});
    let terms: Vec<_> = (0..random.between(2000..=4000)).map(term).collect();
    let rule = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
    let pod = sized(random, name).priority(100);
    world.add_all([pod.spec(json!({"affinity": {"podAntiAffinity": rule}}))])
}

fn costly_device_selector(world: &World, random: &Random, name: &str) -> Vec<Object> {
    let pattern =
        |at| format!(r#"device.attributes["{DRIVER}"].model.matches(r"^h{at}-\w{{1,63}}$")"#);
    let patterns: Vec<_> = (0..random.between(9..=20)).map(pattern).collect();
    let selectors = cel(&format!("[1, 2, 3, 4].exists(round, {})", patterns.join(" || ")));
    let request =
        json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "selectors": selectors}});
    let pod = claiming(name, name).priority(1000).label(NO_SUCH_DEVICE, "true");
    world.add_all([claim(name, json!({"requests": [request]})), pod])
}

/// Each member needs a large node to itself, and there is one too few. It outranks every ordinary
/// pod, so it could evict them all in vain.
fn unlike_gang_that_does_not_fit(world: &World, random: &Random, name: &str) -> Vec<Object> {
    let member = |_| sized(random, name).cpu(&format!("{}m", random.between(4100..=8000)));
    world.add_all(gang(name, (0..=NODES / 2).map(member).map(|it| it.priority(1000)).collect()))
}

/// They are more than one namespace may have in flight. They request nothing, because the oracle
/// cannot see the room that a binding holds while it hangs.
fn pods_whose_bindings_hang(world: &World, random: &Random, name: &str) -> Vec<Object> {
    let count = random.between(70..=100);
    world.add_all((0..count).map(|at| pod(&format!("{name}-{at}")).within(HUNG)))
}
