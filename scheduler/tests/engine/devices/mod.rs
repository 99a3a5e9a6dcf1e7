//! Dynamic resource allocation.

mod allocation;
mod capacity;
mod combined;
mod conditions;
mod extended;
mod fragmentation;
mod gangs;
mod histories;
mod lifecycle;
mod partitions;
mod pools;
mod quotas;
mod taints;
mod turns;

use berth_scheduler::{Engine, Input, Kind, Options, Registry, Release};
use serde_json::Value;

use crate::support::{cluster::resolve, manifest::object, *};

const DRIVER: &str = "gpu.example.com";
/// The resource that [`backing`] backs.
const GPU: &str = "vendor.io/gpu";
const BINDS: Lane = Lane::Requests(Verb::Bind);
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

fn backing() -> Manifest {
    class().spec(json!({"extendedResourceName": GPU}))
}

fn gpus(name: &str, count: u32) -> Manifest {
    pod(name).requesting(&format!("{GPU}={count}"))
}

/// The fields of a device that its pod must wait for.
fn slow() -> Value {
    json!({
        "bindsToNode": true,
        "bindingConditions": ["Attached", "Warm"],
        "bindingFailureConditions": ["Lost"],
    })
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

/// The whole pool of the node `n`, whose devices `g0`, `g1` and so on have these fields.
fn offering(devices: impl IntoIterator<Item = Value>) -> Manifest {
    let named = |(at, fields)| Manifest(json!({"name": format!("g{at}")})).merged(fields).0;
    let devices: Vec<_> = devices.into_iter().enumerate().map(named).collect();
    slice("n", &[]).spec(json!({"devices": devices}))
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

    /// A part of a pool of so many slices.
    fn in_pool(self, pool: &str, slices: usize) -> Self {
        self.spec(json!({"pool": {"name": pool, "resourceSliceCount": slices}}))
    }

    fn named(self, name: &str) -> Self {
        self.metadata(json!({"name": name}))
    }

    fn results(&self) -> &Value {
        &self.0["status"]["allocation"]["devices"]["results"]
    }

    /// A claim's devices, each as `pool/device`.
    fn devices(&self) -> Vec<String> {
        let results = self.results().as_array();
        let name = |it: &Value| format!("{}/{}", it["pool"], it["device"]).replace('"', "");
        results.into_iter().flatten().map(name).collect()
    }

    /// A claim of whose devices the driver reports that these conditions hold.
    fn reporting(self, conditions: &[&str]) -> Self {
        let holding = conditions.iter().map(|name| json!({"type": name, "status": "True"}));
        let holding: Vec<_> = holding.collect();
        let status = |it: &Value| json!({"driver": DRIVER, "pool": it["pool"], "device": it["device"], "conditions": holding});
        let statuses: Vec<_> =
            self.results().as_array().into_iter().flatten().map(status).collect();
        self.status(json!({"devices": statuses}))
    }

    /// The names of the pods for which a claim is reserved.
    fn consumers(&self) -> Vec<&str> {
        let consumers = self.0["status"]["reservedFor"].as_array().into_iter().flatten();
        consumers.filter_map(|it| it["name"].as_str()).collect()
    }
}

#[track_caller]
fn check(objects: Vec<Manifest>, expected: Result<&str, &str>) {
    check_on(Release::V1_34, objects, expected);
}

/// Offers a pod with the claim `c` to the node `n`. Expects the claim's devices, or a part of the
/// pod's message.
#[track_caller]
fn check_on(release: Release, objects: Vec<Manifest>, expected: Result<&str, &str>) {
    let mut cluster = given(profile(), [node("n"), class()].into_iter().chain(objects.clone()));
    cluster.upgrade_to(release).when(pod("p").claiming("c"));
    let found = match cluster.pod("p").node_name() {
        Some(_) => Ok(cluster.resource_claim("c").devices().join(" ").replace("n/", "")),
        None => Err(cluster.message("p").expect("the pod was tried")),
    };
    let holds = match (&found, expected) {
        (Err(message), Err(part)) => message.contains(part),
        _ => found.as_deref().ok() == expected.ok(),
    };
    let objects = Value::from_iter(objects.into_iter().map(|it| it.0));
    assert!(holds, "{found:?} is not {expected:?}, on {release} for {objects}");
}

fn only(node: &str) -> Value {
    let named = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    json!({"nodeSelectorTerms": [{"matchFields": [named]}]})
}

impl Cluster {
    fn claims(&self) -> Vec<&Manifest> {
        self.server.list(Kind::ResourceClaim).collect()
    }

    fn claim_status(&self, pod: &str) -> &Value {
        &self.pod(pod).0["status"]["extendedResourceClaimStatus"]
    }

    fn report_on_all_claims(&mut self, conditions: &[&str]) -> &mut Self {
        let claims = self.claims().into_iter().map(|it| it.clone().reporting(conditions));
        self.apply(Vec::from_iter(claims))
    }

    /// Loses all that is under way. A second later a new engine has listed every object, and has
    /// tried no pod yet.
    fn crash(&mut self, profile: &Manifest) -> &mut Self {
        self.collect();
        self.outbox.clear();
        self.inbox.clear();
        self.now = self.now + std::time::Duration::from_secs(1);
        let registry = Registry::default();
        self.engine = Engine::new(registry.clone(), Options::default());
        self.engine.set_profile(self.now, &resolve(profile, &registry)).unwrap();
        for object in Kind::ALL.iter().flat_map(|kind| self.server.list(*kind)) {
            self.engine.handle(self.now, Input::Applied(object.decode()));
        }
        self
    }

    #[track_caller]
    fn resource_claim(&self, name: &str) -> &Manifest {
        self.find(Kind::ResourceClaim, &format!("default/{name}")).expect("the claim exists")
    }
}
