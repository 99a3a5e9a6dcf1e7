//! Dynamic resource allocation.

mod allocation;
mod histories;
mod lifecycle;
mod turns;

use berth_scheduler::Kind;
use serde_json::Value;

use crate::support::{manifest::object, *};

const DRIVER: &str = "gpu.example.com";
const NO_DEVICES: &str = "cannot allocate all claims";

fn cel(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// Selectors for a condition on `gpu`, the driver's attributes.
fn such_that(condition: &str) -> Value {
    cel(&format!("cel.bind(gpu, device.attributes['{DRIVER}'], {condition})"))
}

fn class() -> Manifest {
    let selectors = cel(&format!("device.driver == '{DRIVER}'"));
    object(Kind::DeviceClass, "gpu").spec(json!({"selectors": selectors}))
}

/// The whole pool of the node of the same name. Devices are called `g0`, `g1` and so on, and each is
/// on the NUMA node that is given for it.
fn slice(name: &str, numa: &[i64]) -> Manifest {
    let device = |(at, numa): (usize, &i64)| {
        let capacity = json!({"memory": {"value": format!("{}Gi", 10 * (at + 1))}});
        json!({"name": format!("g{at}"), "attributes": {"numa": {"int": numa}}, "capacity": capacity})
    };
    object(Kind::ResourceSlice, name).spec(json!({
        "driver": DRIVER,
        "nodeName": name,
        "pool": {"name": name, "generation": 1, "resourceSliceCount": 1},
        "devices": numa.iter().enumerate().map(device).collect::<Vec<_>>(),
    }))
}

/// A request or an alternative for the class `gpu`, with more fields.
fn subrequest(fields: Value) -> Value {
    Manifest(json!({"deviceClassName": "gpu"})).merged(fields).0
}

/// A claim with a request, `r0`, `r1` and so on, for each entry. A list stands for alternatives.
fn claim(name: &str, requests: Value) -> Manifest {
    let request = |(at, fields): (usize, &Value)| match fields.as_array() {
        None => json!({"name": format!("r{at}"), "exactly": subrequest(fields.clone())}),
        Some(ways) => {
            let ways: Vec<_> = ways.iter().cloned().map(subrequest).collect();
            json!({"name": format!("r{at}"), "firstAvailable": ways})
        }
    };
    let requests: Vec<_> = requests.as_array().unwrap().iter().enumerate().map(request).collect();
    object(Kind::ResourceClaim, &format!("default/{name}"))
        .spec(json!({"devices": {"requests": requests}}))
}

fn one_gpu(name: &str) -> Manifest {
    claim(name, json!([{}]))
}

impl Manifest {
    fn claiming(self, claim: &str) -> Self {
        self.pushing("spec.resourceClaims", json!({"name": claim, "resourceClaimName": claim}))
    }

    fn on_one_numa_node(self, requests: &[&str]) -> Self {
        let constraint = json!({"matchAttribute": format!("{DRIVER}/numa"), "requests": requests});
        self.pushing("spec.devices.constraints", constraint)
    }

    /// A claim that has a device of a node's own pool.
    fn allocated(self, node: &str, device: &str) -> Self {
        let result = json!({"request": "r0", "driver": DRIVER, "pool": node, "device": device});
        self.status(
            json!({"allocation": {"devices": {"results": [result]}, "nodeSelector": only(node)}}),
        )
    }

    /// A claim's devices, each as `pool/device`.
    fn devices(&self) -> Vec<String> {
        let results = self.0["status"]["allocation"]["devices"]["results"].as_array();
        let name = |it: &Value| format!("{}/{}", it["pool"], it["device"]).replace('"', "");
        results.into_iter().flatten().map(name).collect()
    }

    /// The names of the pods for which a claim is reserved.
    fn consumers(&self) -> Vec<&str> {
        let consumers = self.0["status"]["reservedFor"].as_array().into_iter().flatten();
        consumers.filter_map(|it| it["name"].as_str()).collect()
    }
}

fn only(node: &str) -> Value {
    let named = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    json!({"nodeSelectorTerms": [{"matchFields": [named]}]})
}

impl Cluster {
    #[track_caller]
    fn resource_claim(&self, name: &str) -> &Manifest {
        self.find(Kind::ResourceClaim, &format!("default/{name}")).expect("the claim exists")
    }
}
