//! The process's resident memory, with a cluster as large as Kubernetes supports.

use std::error::Error;

use berth_scheduler::{Input, Kind};
use serde_json::{Value, json};

use crate::{
    USUAL,
    driver::{DEFAULT_SPEC, Driver, SCHEDULER},
    workloads::{ClusterSize, Pod, WORKLOADS},
};

const REPLICAS: usize = 25;
const APPS: usize = USUAL.nodes * USUAL.pods_per_node / REPLICAS;
const LIFETIMES: usize = 1_000_000;

pub(crate) fn run() -> Result<(), Box<dyn Error>> {
    println!("\nResident MiB of the whole process");
    // The smaller one goes first, since a peak never comes down.
    lifetimes()?;
    let mut driver = Driver::new(Default::default());
    for label in ["5,000 nodes and 150,000 pods", "the same, during a relist"] {
        list(&mut driver, Kind::Node, (0..USUAL.nodes).map(node));
        list(&mut driver, Kind::ReplicaSet, (0..APPS).map(|app| selecting(app, true)));
        list(&mut driver, Kind::Service, (0..APPS).map(|app| selecting(app, false)));
        list(&mut driver, Kind::Pod, (0..APPS * REPLICAS).map(pod));
        println!("{label:36}{:8.1} at the peak", mebibytes("VmHWM:")?);
    }
    (0..50).for_each(|at| driver.set_profile(&format!("idle-{at}"), DEFAULT_SPEC));
    println!("{:36}{:8.1} at the peak", "the same, with 50 idle profiles", mebibytes("VmHWM:")?);
    Ok(())
}

/// Pods of several workloads come and go, each with labels and a size of its own.
fn lifetimes() -> Result<(), Box<dyn Error>> {
    const LIVING: usize = 100;
    let pod = |at: usize| {
        let metadata = format!(r#","labels":{{"job":"job-{at}"}}"#);
        let like = (WORKLOADS[at % 6].pod)(at);
        Pod { metadata, mebibytes: 1 + at % 3001, ..like }.named("job", at)
    };
    let mut driver = ClusterSize { nodes: 100, pods_per_node: 3 }.start();
    for at in 0..LIFETIMES {
        assert!(driver.schedule(&pod(at)).is_bound);
        at.checked_sub(LIVING).map(|old| driver.delete(Kind::Pod, &pod(old).json()));
        if [LIFETIMES / 100, LIFETIMES].contains(&(at + 1)) {
            println!(
                "{:36}{:8.1}",
                format!("after {} pod lifetimes", at + 1),
                mebibytes("VmRSS:")?
            );
        }
    }
    Ok(())
}

fn mebibytes(field: &str) -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(line.ok_or("the kernel does not report memory")?.trim().parse::<f64>()? / 1024.0)
}

fn list(driver: &mut Driver, kind: Kind, objects: impl Iterator<Item = Value>) {
    driver.handle(Input::ListStarted(kind));
    objects.for_each(|object| _ = driver.apply(kind, &object.to_string()));
    driver.handle(Input::ListFinished(kind));
}

fn node_name(at: usize) -> String {
    format!("ip-10-0-{}-{}.eu-west-1.compute.internal", at / 250, at % 250)
}

fn image(app: usize) -> String {
    format!("registry.example.com/team-{}/service-{app}", app % 200)
}

/// With twenty labels, and the fifty images that a kubelet reports.
fn node(at: usize) -> Value {
    let pool = |label| (format!("example.com/pool-label-{label}"), format!("value-{}", at % 12));
    let own = [
        ("kubernetes.io/hostname".into(), node_name(at)),
        ("topology.kubernetes.io/zone".into(), format!("eu-west-1-{}", at % 3)),
    ];
    let images = (0..50).map(|held| (at * 7 + held * 131) % APPS).map(|app| {
        let names = [format!("{}@sha256:{app:064x}", image(app)), format!("{}:1.2.3", image(app))];
        json!({"names": names, "sizeBytes": 80_000_000 + app})
    });
    json!({
        "metadata": {"name": node_name(at), "labels": (0..18).map(pool).chain(own).collect::<Value>()},
        "status": {
            "allocatable": {"cpu": "31850m", "memory": "126Gi", "ephemeral-storage": "190Gi", "pods": "110"},
            "images": images.collect::<Value>(),
        },
    })
}

fn selecting(app: usize, is_replica_set: bool) -> Value {
    let labels = json!({"app.kubernetes.io/name": format!("service-{app}")});
    json!({
        "metadata": {"namespace": format!("team-{}", app % 200), "name": format!("service-{app}-7d9c8b6f54")},
        "spec": {"selector": if is_replica_set { json!({"matchLabels": labels}) } else { labels }},
    })
}

/// With a sidecar. One app in five keeps its pods apart, and one in five labels each pod, as a
/// StatefulSet does.
fn pod(at: usize) -> Value {
    let app = at / REPLICAS;
    let (owner, selector) =
        (format!("service-{app}-7d9c8b6f54"), &selecting(app, true)["spec"]["selector"]);
    let name = format!("{owner}-{at:05x}");
    let mut labels = json!({
        "app.kubernetes.io/name": format!("service-{app}"),
        "app.kubernetes.io/instance": format!("service-{app}-production"),
        "app.kubernetes.io/version": "1.2.3",
        "app.kubernetes.io/managed-by": "Helm",
        "pod-template-hash": format!("{app:010x}"),
    });
    if app % 5 == 1 {
        labels["statefulset.kubernetes.io/pod-name"] = json!(name);
    }
    let apart = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{
        "weight": 100,
        "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector},
    }]}});
    let requests = json!({"cpu": format!("{}m", 100 + app % 900), "memory": format!("{}Mi", 128 + app % 2000)});
    let tolerations = ["not-ready", "unreachable"].map(|key| {
        json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute"})
    });
    json!({
        "metadata": {
            "namespace": format!("team-{}", app % 200),
            "name": name,
            "uid": format!("{at:08x}-6f1c-4b7e-9a55-0c2d4e6f8a10"),
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "labels": labels,
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "controller": true}],
        },
        "spec": {
            "schedulerName": SCHEDULER,
            "nodeName": node_name(at % USUAL.nodes),
            "tolerations": tolerations,
            "affinity": app.is_multiple_of(5).then_some(apart),
            "containers": [
                {"name": "main", "image": format!("{}:1.2.3", image(app)), "resources": {"requests": requests}},
                {"name": "proxy", "image": "registry.example.com/proxy:2", "resources": {"requests": {"cpu": "20m"}}},
            ],
        },
        "status": {"phase": "Running", "startTime": "2026-01-01T00:00:01Z"},
    })
}
