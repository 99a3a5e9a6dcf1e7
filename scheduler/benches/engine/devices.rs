//! Pods that each have a ResourceClaim of their own, on nodes of eight devices.

use berth_scheduler::Kind;
use serde_json::{Value, json};

use crate::workloads::{BASIC, Expected, Pod, Workload, small};

const DRIVER: &str = "gpu.test";

/// The claims come from four templates, for one to four devices of one of the two models. From none
/// to all of a node's devices are taken.
pub(crate) const CLAIM: Workload = Workload {
    name: "claim",
    release: "1.37",
    objects: |size, driver| {
        let selectors = selectors(&format!(r#"device.driver == "{DRIVER}""#));
        let class = json!({"metadata": {"name": "gpu"}, "spec": {"selectors": selectors}});
        driver.create(Kind::DeviceClass, class);
        for at in 0..size.nodes {
            let node = format!("n{at}");
            driver.create(Kind::ResourceSlice, slice(&node, ["small", "large"][at % 2]));
            if at % 9 > 0 {
                driver.create(Kind::ResourceClaim, allocated(&node, at % 9));
            }
        }
    },
    pod: |at| {
        let claims = json!([{"name": "gpu", "resourceClaimName": format!("new-{at}")}]);
        Pod { spec: format!(r#","resourceClaims":{claims}"#), ..small() }
    },
    own_objects: |at, driver| {
        let (count, model) = [(1, "small"), (2, "large"), (1, "large"), (4, "small")][at % 4];
        driver.create(Kind::ResourceClaim, claim(&format!("new-{at}"), count, model));
    },
    // The finalizer, and then the allocation.
    expected: Expected { changes: 2, ..BASIC.expected },
    ..BASIC
};

fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

fn slice(node: &str, model: &str) -> Value {
    let device = |at| {
        json!({"name": format!("gpu-{at}"), "capacity": {"memory": {"value": "80Gi"}},
            "attributes": {"model": {"string": model}, "uuid": {"string": format!("{node}-{at}")}}})
    };
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    json!({"metadata": {"name": node}, "spec": {"driver": DRIVER, "nodeName": node, "pool": pool,
        "devices": Value::from_iter((0..8).map(device))}})
}

fn claim(name: &str, count: usize, model: &str) -> Value {
    let selectors = selectors(&format!(r#"device.attributes["{DRIVER}"].model == "{model}""#));
    let exactly = json!({"deviceClassName": "gpu", "allocationMode": "ExactCount", "count": count,
        "selectors": selectors});
    json!({"metadata": {"namespace": "default", "name": name},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}})
}

/// A claim that has the first devices of a node.
fn allocated(node: &str, count: usize) -> Value {
    let result = |at| json!({"request": "gpu", "driver": DRIVER, "pool": node, "device": format!("gpu-{at}")});
    let mut claim = claim(&format!("on-{node}"), count, "any");
    claim["status"]["allocation"]["devices"]["results"] = (0..count).map(result).collect();
    claim
}
