//! Pods that each have a claim of their own, whose class waits for the pod. No two sizes are alike.

use berth_scheduler::Kind;
use serde_json::{Value, json};

use crate::{
    driver::Driver,
    workloads::{BASIC, ClusterSize, Expected, Pod, Workload, small},
};

pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const HOSTNAME: &str = "kubernetes.io/hostname";
const DRIVER: &str = "disk.test";
const CLASS: &str = "data";

/// Each node has four free disks, whose sizes differ as those of real ones do.
pub(crate) const LOCAL: Workload = Workload {
    name: "local-volume",
    // From this release on, VolumeBinding also scores.
    release: "1.37",
    objects: |size, driver| {
        driver.create(Kind::StorageClass, class("kubernetes.io/no-provisioner"));
        for at in 0..4 * size.nodes {
            let mebibytes = (102_400 << (at % 4)) - at % 1009;
            let mut volume = volume(&format!("disk-{at}"), mebibytes, &format!("n{}", at / 4));
            volume["spec"]["local"] = json!({"path": format!("/mnt/disks/{}", at % 4)});
            driver.create(Kind::PersistentVolume, volume);
        }
    },
    pod: |at| mounting(&format!("new-{at}")),
    own_objects: |at, driver| {
        driver.create(Kind::PersistentVolumeClaim, claim(&format!("new-{at}"), 10 + 7 * at));
    },
    expected: Expected { changes: 2, ..BASIC.expected },
    ..BASIC
};

/// A driver provisions in two of the three zones, and attaches 25 volumes to a node. Each has two.
pub(crate) const PROVISIONED: Workload = Workload {
    name: "provisioned-volume",
    objects: |size, driver| install_driver(size, false, driver),
    present_count: |size| 2 * size.nodes,
    present: Some(|at| Pod { priority: 1000, ..mounting(&format!("old-{at}")) }),
    ..LOCAL
};

/// The same driver also publishes how much it has left on each node.
pub(crate) const WITH_CAPACITY: Workload = Workload {
    name: "storage-capacity",
    objects: |size, driver| {
        install_driver(size, true, driver);
        for at in 0..size.nodes {
            let node = format!("n{at}");
            let capacity = json!({"metadata": {"namespace": "storage", "name": node},
                "storageClassName": CLASS, "capacity": format!("{}Gi", 200 + 37 * at % 1801),
                "nodeTopology": {"matchLabels": {HOSTNAME: node}}});
            driver.create(Kind::CSIStorageCapacity, capacity);
        }
    },
    expected: Expected { changes: 3, ..BASIC.expected },
    ..PROVISIONED
};

fn install_driver(size: ClusterSize, publishes_capacity: bool, driver: &mut Driver) {
    let mut class = class(DRIVER);
    let zones = json!({"key": "topology.kubernetes.io/zone", "values": ["z0", "z1"]});
    class["allowedTopologies"] = json!([{"matchLabelExpressions": [zones]}]);
    driver.create(Kind::StorageClass, class);
    let spec = json!({"storageCapacity": publishes_capacity});
    driver.create(Kind::CSIDriver, json!({"metadata": {"name": DRIVER}, "spec": spec}));
    for at in 0..size.nodes {
        let spec = json!({"drivers": [{"name": DRIVER, "allocatable": {"count": 25}}]});
        driver.create(Kind::CSINode, json!({"metadata": {"name": format!("n{at}")}, "spec": spec}));
    }
    for at in 0..2 * size.nodes {
        let name = format!("old-{at}");
        let volume = provisioned(&name, &format!("n{}", at % size.nodes));
        for (kind, object) in bound(volume, claim(&name, 10)) {
            driver.create(kind, object);
        }
    }
}

fn mounting(claim: &str) -> Pod {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    Pod { spec: format!(r#","volumes":{volumes}"#), ..small() }
}

fn class(provisioner: &str) -> Value {
    json!({"metadata": {"name": CLASS}, "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer"})
}

fn claim(name: &str, gibibytes: usize) -> Value {
    json!({"metadata": {"namespace": "default", "name": name},
        "spec": {"storageClassName": CLASS, "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": format!("{gibibytes}Gi")}}}})
}

fn volume(name: &str, mebibytes: usize, node: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
    json!({"metadata": {"name": name, "labels": {HOSTNAME: node}},
        "spec": {"storageClassName": CLASS, "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": format!("{mebibytes}Mi")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
        "status": {"phase": "Available"}})
}

/// The volume that the driver makes for a claim.
pub(crate) fn provisioned(claim: &str, node: &str) -> Value {
    let mut volume = volume(&format!("for-{claim}"), 1 << 20, node);
    volume["spec"]["csi"] = json!({"driver": DRIVER, "volumeHandle": claim});
    volume
}

/// Both as the volume controller leaves them.
pub(crate) fn bound(mut volume: Value, mut claim: Value) -> [(Kind, Value); 2] {
    let name = &claim["metadata"]["name"];
    volume["spec"]["claimRef"] = json!({"namespace": "default", "name": name, "uid": name});
    volume["status"]["phase"] = "Bound".into();
    claim["spec"]["volumeName"] = volume["metadata"]["name"].clone();
    claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"] = "yes".into();
    [(Kind::PersistentVolume, volume), (Kind::PersistentVolumeClaim, claim)]
}
