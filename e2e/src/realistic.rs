//! Objects of the size that they have in production, where a scheduler needs little of each.

use serde_json::{Value, json};

use crate::Object;
use crate::objects::{self, ZONE, replica_set};

/// A running pod of a Deployment, with a sidecar, probes and variables.
pub fn pod(name: &str, app: &str, node: &str) -> Object {
    let image = |container: &str| format!("registry.example.com/{app}/{container}");
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
    let variable =
        |at| json!({"name": format!("SETTING_{at}"), "value": format!("{app}-value-{at}")});
    let container = |name| {
        json!({
            "name": name,
            "image": format!("{}:1.2.3", image(name)),
            "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
            "env": (0..12).map(variable).collect::<Value>(),
            "livenessProbe": probe,
            "readinessProbe": probe,
            "volumeMounts": [{"name": "config", "mountPath": "/etc/config"}],
        })
    };
    let container_status = |name| {
        json!({
            "name": name,
            "image": format!("{}:1.2.3", image(name)),
            "imageID": format!("{}@sha256:{:064}", image(name), 7),
            "ready": true,
            "restartCount": 0,
            "state": {"running": {"startedAt": "2026-01-05T09:12:00Z"}},
            "allocatedResources": container(name)["resources"]["requests"],
            "resources": container(name)["resources"],
        })
    };
    let condition = |name| json!({"type": name, "status": "True", "lastTransitionTime": "2026-01-05T09:12:00Z"});
    let conditions =
        ["PodScheduled", "Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready"];
    let names = ["main", "proxy"];
    (objects::pod(name).on(node).owned_by(&replica_set(app)).started(0))
        .label("app", app)
        .label("team", "shop")
        .label("pod-template-hash", "7d9c8b6f54")
        .spec(json!({
            "containers": names.map(container),
            "volumes": [{"name": "config", "configMap": {"name": app}}],
        }))
        .status(json!({
            "conditions": conditions.map(condition),
            "containerStatuses": names.map(container_status),
        }))
}

/// A node with 32 cpus, twenty labels and the fifty images that a kubelet reports.
pub fn node(name: &str) -> Object {
    let image = |at: u32| {
        let name = format!("registry.example.com/service-{at}");
        let names = [format!("{name}@sha256:{at:064}"), format!("{name}:1.2.3")];
        json!({"names": names, "sizeBytes": 80_000_000 + at})
    };
    let node = (objects::node(name).label(ZONE, "zone-0"))
        .offering("cpu", "32")
        .offering("memory", "128Gi")
        .status(json!({"images": (0..50).map(image).collect::<Value>()}));
    (0..18).fold(node, |node, at| node.label(&format!("example.com/pool-label-{at}"), "value"))
}
