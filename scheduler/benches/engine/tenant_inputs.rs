//! What a tenant can create to make the engine work hard.

use berth_scheduler::Kind;
use serde_json::{Value, json};

pub(crate) const NAMESPACE: &str = "tenant";
pub(crate) const PROFILE: &str = "gangs";
const HOSTNAME: &str = "kubernetes.io/hostname";
/// Above that of the cluster's pods, which may then be evicted.
const HIGH: i32 = 2000;

pub(crate) type Objects = Vec<(Kind, Value)>;

pub(crate) struct TenantInput {
    pub(crate) name: &'static str,
    /// What is there throughout, in a cluster of so many nodes.
    pub(crate) lasting: fn(usize) -> Objects,
    /// What is created anew in each round, as soon as that of the last has been decided.
    pub(crate) repeated: fn(usize) -> Objects,
}

const fn repeating(name: &'static str, repeated: fn(usize) -> Objects) -> TenantInput {
    TenantInput { name, lasting: |_| Vec::new(), repeated }
}

pub(crate) static INPUTS: &[TenantInput] = &[
    TenantInput { name: "nine-patterns", lasting: devices, repeated: claim_with_patterns },
    TenantInput {
        lasting: |_| bound_terms(|at| format!("key-{at}")),
        ..repeating("absent-keys", |_| Vec::new())
    },
    TenantInput {
        lasting: |_| bound_terms(|_| HOSTNAME.into()),
        ..repeating("bound-terms", |_| Vec::new())
    },
    repeating("preemptor-terms", |_| {
        let terms = (0..1000).map(|at| term(HOSTNAME, expression("app", "NotIn", at)));
        vec![pod("p", HIGH, "1", anti_affinity(terms))]
    }),
    // Each member evicts eight of a node's thirty pods, or all of them.
    TenantInput { name: "preempting-gang", lasting: budget, repeated: |_| preemptors("4800m") },
    TenantInput { name: "clearing-gang", lasting: budget, repeated: |_| preemptors("7") },
    repeating("unlike-gang", |_| {
        let cpu = |at| format!("{}m", if at < 900 { 1000 + at } else { 4000 + at });
        gang(1000, |name, at| pod(name, 0, &cpu(at), json!({})))
    }),
    repeating("ordinary-gang", |_| gang(4096, |name, _| pod(name, 0, "4", json!({})))),
    repeating("one-per-node-gang", |_| {
        let fellows = json!({"matchLabels": {"scheduling.x-k8s.io/pod-group": "g"}});
        gang(4096, |name, _| pod(name, 0, "1", anti_affinity([term(HOSTNAME, fellows.clone())])))
    }),
    repeating("node-terms", |_| {
        let terms = (0..10_000).map(|at| expression(HOSTNAME, "Gt", at));
        let required = json!({"nodeSelectorTerms": Value::from_iter(terms)});
        let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": required});
        vec![pod("p", HIGH, "1", json!({"affinity": {"nodeAffinity": affinity}}))]
    }),
    repeating("resources", |_| {
        let requests = Value::from_iter((0..20_000).map(|at| (format!("example.com/r{at}"), "1")));
        vec![pod("p", HIGH, "1", json!({"containers": [{"resources": {"requests": requests}}]}))]
    }),
    repeating("host-ports", |_| {
        let ports = Value::from_iter((1..20_000).map(|at| json!({"hostPort": at})));
        let resources = json!({"requests": {"cpu": "6"}});
        vec![pod("p", HIGH, "", json!({"containers": [{"ports": ports, "resources": resources}]}))]
    }),
    repeating("volumes", |_| {
        let disk = |at| json!({"name": format!("v{at}"), "rbd": {"image": format!("{at}")}});
        vec![pod("p", HIGH, "6", json!({"volumes": Value::from_iter((0..2000).map(disk))}))]
    }),
    repeating("spread", |_| {
        let constraint = |at| {
            json!({"maxSkew": 1, "topologyKey": format!("key-{at}"),
                "whenUnsatisfiable": "DoNotSchedule", "labelSelector": expression("app", "NotIn", at)})
        };
        let constraints = Value::from_iter((0..5000).map(constraint));
        vec![pod("p", HIGH, "1", json!({"topologySpreadConstraints": constraints}))]
    }),
];

fn pod(name: &str, priority: i32, cpu: &str, more: Value) -> (Kind, Value) {
    let mut spec = json!({"schedulerName": PROFILE, "priority": priority,
        "containers": [{"resources": {"requests": {"cpu": cpu}}}]});
    more.as_object().into_iter().flatten().for_each(|(field, value)| spec[field] = value.clone());
    let metadata = json!({"namespace": NAMESPACE, "name": name, "uid": name});
    (Kind::Pod, json!({"metadata": metadata, "spec": spec}))
}

fn gang(size: usize, member: impl Fn(&str, usize) -> (Kind, Value)) -> Objects {
    let members = (0..size).map(|at| {
        let (kind, mut pod) = member(&format!("m{at}"), at);
        pod["metadata"]["labels"] = json!({"scheduling.x-k8s.io/pod-group": "g"});
        (kind, pod)
    });
    let group =
        json!({"metadata": {"namespace": NAMESPACE, "name": "g"}, "spec": {"minMember": size}});
    [(Kind::PodGroup, group)].into_iter().chain(members).collect()
}

fn preemptors(cpu: &str) -> Objects {
    gang(300, |name, _| pod(name, HIGH, cpu, json!({})))
}

/// It covers all of the cluster's pods, and allows too few evictions.
fn budget(_: usize) -> Objects {
    let budget = json!({"metadata": {"namespace": "default", "name": "all"},
        "spec": {"selector": {}}, "status": {"disruptionsAllowed": 200}});
    vec![(Kind::PodDisruptionBudget, budget)]
}

fn expression(key: &str, operator: &str, value: usize) -> Value {
    let expression = json!({"key": key, "operator": operator, "values": [value.to_string()]});
    json!({"matchExpressions": [expression]})
}

/// It reaches every namespace.
fn term(key: &str, selector: Value) -> Value {
    json!({"topologyKey": key, "labelSelector": selector, "namespaceSelector": {}})
}

fn anti_affinity(terms: impl IntoIterator<Item = Value>) -> Value {
    let rules = json!({"requiredDuringSchedulingIgnoredDuringExecution": Value::from_iter(terms)});
    json!({"affinity": {"podAntiAffinity": rules}})
}

/// Twenty bound pods with 5,000 terms each, no two alike, all of which match every pod.
fn bound_terms(key: fn(usize) -> String) -> Objects {
    let bound = |number: usize| {
        let own = 5000 * number..5000 * (number + 1);
        let mut spec = anti_affinity(own.map(|at| term(&key(at), expression("app", "NotIn", at))));
        spec["nodeName"] = format!("n{number}").into();
        pod(&format!("bound-{number}"), 0, "1m", spec)
    };
    (0..20).map(bound).collect()
}

/// Eight on each node.
fn devices(nodes: usize) -> Objects {
    let slice = |node| {
        let device = |at| {
            let model = json!({"string": format!("model-{node}-{at}")});
            json!({"name": format!("gpu-{at}"), "attributes": {"model": model}})
        };
        let (name, devices) = (format!("n{node}"), Value::from_iter((0..8).map(device)));
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        let spec =
            json!({"driver": "gpu.test", "nodeName": name, "pool": pool, "devices": devices});
        (Kind::ResourceSlice, json!({"metadata": {"name": name}, "spec": spec}))
    };
    let class = (Kind::DeviceClass, json!({"metadata": {"name": "gpu"}, "spec": {}}));
    (0..nodes).map(slice).chain([class]).collect()
}

/// The patterns differ in each round, so no cache knows them.
fn claim_with_patterns(round: usize) -> Objects {
    let matches = |at| {
        format!(r#"device.attributes["gpu.test"].model.matches(r"^h{at}-{round}-\w{{1,16}}$")"#)
    };
    let expression = Vec::from_iter((0..9).map(matches)).join(" || ");
    let exactly =
        json!({"deviceClassName": "gpu", "selectors": [{"cel": {"expression": expression}}]});
    let claim = json!({"metadata": {"namespace": NAMESPACE, "name": "c"},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}});
    let uses = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]});
    vec![(Kind::ResourceClaim, claim), pod("p", 0, "1", uses)]
}
