//! Pods with volumes. The tests play the volume controller.

mod advice;
mod agreement;
mod binding;
mod filters;
mod gangs;
mod histories;
mod scores;
mod turns;

use berth_scheduler::{Kind, Registry};
use serde_json::Value;

use crate::support::{
    manifest::{HOSTNAME, object, pairs, qualified},
    *,
};

const DRIVER: &str = "disk.example.com";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";

/// The class of all claims and volumes here. It waits for a pod, and provisions.
fn class() -> Manifest {
    object(Kind::StorageClass, "late")
        .merged(json!({"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}))
}

fn manual_class() -> Manifest {
    class().merged(json!({"provisioner": "kubernetes.io/no-provisioner"}))
}

fn zonal_class(key: &str, value: &str) -> Manifest {
    let term = json!({"matchLabelExpressions": [{"key": key, "values": [value]}]});
    class().pushing("allowedTopologies", term)
}

fn claim(name: &str) -> Manifest {
    object(Kind::PersistentVolumeClaim, &qualified(name))
        .spec(json!({"storageClassName": "late", "accessModes": ["ReadWriteOnce"]}))
        .sized("5Gi")
}

fn volume(name: &str) -> Manifest {
    object(Kind::PersistentVolume, name)
        .spec(json!({"storageClassName": "late", "accessModes": ["ReadWriteOnce"]}))
        .spec(json!({"csi": {"driver": DRIVER, "volumeHandle": name}}))
        .status(json!({"phase": "Available"}))
        .sized("5Gi")
}

/// A claim that is bound to the volume of the same name.
fn bound_claim(name: &str) -> Manifest {
    claim(name).bound_to(name)
}

fn sole_claim(name: &str) -> Manifest {
    bound_claim(name).spec(json!({"accessModes": ["ReadWriteOncePod"]}))
}

fn bound_volume(name: &str) -> Manifest {
    volume(name).pre_bound(name, "").status(json!({"phase": "Bound"}))
}

fn csi_node(node: &str, driver: &str, limit: u32) -> Manifest {
    object(Kind::CSINode, node)
        .pushing("spec.drivers", json!({"name": driver, "allocatable": {"count": limit}}))
}

fn attachment(volume: &str, node: &str) -> Manifest {
    let source = json!({"persistentVolumeName": volume});
    object(Kind::VolumeAttachment, &format!("{volume}-{node}"))
        .spec(json!({"attacher": DRIVER, "nodeName": node, "source": source}))
}

fn tracking_driver() -> Manifest {
    object(Kind::CSIDriver, DRIVER).spec(json!({"storageCapacity": true}))
}

fn capacity(node: &str, size: &str) -> Manifest {
    let nodes = json!({"matchLabels": {HOSTNAME: node}});
    object(Kind::CSIStorageCapacity, &qualified(node))
        .merged(json!({"storageClassName": "late", "capacity": size, "nodeTopology": nodes}))
}

impl Manifest {
    fn mounting(self, claim: &str) -> Self {
        self.mounting_inline(json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}))
    }

    fn mounting_inline(self, volume: Value) -> Self {
        self.pushing("spec.volumes", volume)
    }

    fn sized(self, size: &str) -> Self {
        self.spec(
            json!({"capacity": {"storage": size}, "resources": {"requests": {"storage": size}}}),
        )
    }

    fn noting(self, annotations: &str) -> Self {
        self.metadata(json!({"annotations": pairs(annotations)}))
    }

    fn bound_to(self, volume: &str) -> Self {
        self.noting("pv.kubernetes.io/bind-completed=yes").spec(json!({"volumeName": volume}))
    }

    fn pre_bound(self, claim: &str, uid: &str) -> Self {
        self.spec(json!({"claimRef": {"namespace": "default", "name": claim, "uid": uid}}))
    }

    fn reachable_from(self, key: &str, value: &str) -> Self {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        self.pushing("spec.nodeAffinity.required.nodeSelectorTerms", term)
    }

    fn local_to(self, node: &str) -> Self {
        self.reachable_from(HOSTNAME, node)
    }

    fn selected_node(&self) -> Option<&str> {
        self.0["metadata"]["annotations"][SELECTED_NODE].as_str()
    }
}

impl Cluster {
    fn stored_claim(&self, name: &str) -> &Manifest {
        self.find(Kind::PersistentVolumeClaim, &qualified(name)).expect("the claim exists")
    }

    /// Does once what the volume controller and the provisioner would, and delivers nothing yet.
    fn play_volume_controller(&mut self) {
        let claims: Vec<_> = self.server.list(Kind::PersistentVolumeClaim).cloned().collect();
        for claim in claims.into_iter().filter(|claim| claim.text("/spec/volumeName").is_empty()) {
            let uid = claim.text("/metadata/uid");
            let is_claimed = |volume: &&Manifest| volume.text("/spec/claimRef/uid") == uid;
            let claimed = self.server.list(Kind::PersistentVolume).find(is_claimed).cloned();
            let made = claim.selected_node().map(|node| {
                volume(&format!("made-{}", claim.name()))
                    .local_to(node)
                    .pre_bound(claim.name(), uid)
            });
            if let Some(volume) = claimed.or(made) {
                self.server.apply(claim.bound_to(volume.name()));
                self.server.apply(volume.status(json!({"phase": "Bound"})));
            }
        }
    }

    fn bind_claims(&mut self) -> &mut Self {
        self.play_volume_controller();
        self.settle()
    }
}
