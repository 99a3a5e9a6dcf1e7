//! Volumes: bound claims that all pods share, and claims that wait for one case's pod.

use berth_e2e::objects::{HOSTNAME, ZONE};
use serde_json::json;

use super::*;
use crate::volumes::{
    DRIVER, NO_PROVISIONER, attachment, bound_to, capacity, claim, claimed_by, class, mount,
    reachable_from, storage, volume,
};

const SHARED: [&str; 4] = ["alpha", "beta", "gamma", "delta"];
/// A `ReadWriteOncePod` claim in `default`. At most one assigned pod mounts it: if two did,
/// kube-scheduler would take the claim for free after evicting one of them.
const EXCLUSIVE: &str = "exclusive";
const SIZES: [&str; 3] = ["1Gi", "5Gi", "20Gi"];

impl Generator {
    pub(super) fn storage(&self) -> Vec<Object> {
        let random = &self.random;
        let zones = json!([{"matchLabelExpressions": [{"key": ZONE, "values": random.some(1..=2, &ZONES)}]}]);
        let mut objects = vec![
            class("manual", NO_PROVISIONER),
            class("zonal", DRIVER).with(json!({"allowedTopologies": zones})),
            class("tracked", "lvm.example.com"),
            storage("CSIDriver", "lvm.example.com").spec(json!({"storageCapacity": true})),
        ];
        objects.extend(
            ZONES.map(|it| capacity(it, "tracked", random.pick(&SIZES), json!({ZONE: it}))),
        );
        for namespace in &NAMESPACES[1..] {
            objects.extend(
                SHARED.iter().flat_map(|name| self.bound(namespace, name, "ReadWriteMany")),
            );
        }
        objects.extend(self.required_driver());
        objects.extend(self.bound("default", EXCLUSIVE, "ReadWriteOncePod"));
        for node in self.node_names.iter().filter(|_| random.chance(0.8)) {
            let drivers = [DRIVER, "pd.csi.storage.gke.io", "pxd.portworx.com"].map(|name| {
                json!({"name": name, "nodeID": node, "allocatable": {"count": random.between(1..=3)}})
            });
            objects.push(storage("CSINode", node).spec(json!({"drivers": drivers})));
            objects.extend(
                random.maybe(0.3, attachment(&format!("default-{}", random.pick(&SHARED)), node)),
            );
        }
        objects
    }

    fn bound(&self, namespace: &str, name: &str, mode: &str) -> [Object; 2] {
        let (random, modes) = (&self.random, json!({"accessModes": [mode]}));
        let volume = volume(&format!("{namespace}-{name}"), "", "1Gi").spec(modes.clone());
        let claim =
            claim(name, "", "1Gi").within(namespace).with(bound_to(volume.name())).spec(modes);
        let zones = random.some(1..=2, &ZONES).join("__");
        let volume = match random.between(0..=7) {
            0 => volume.spec(reachable_from(ZONE, random.pick(&ZONES))),
            1 => volume.label(ZONE, &zones),
            2 => volume.label("failure-domain.beta.kubernetes.io/zone", &zones),
            _ => volume,
        };
        [volume.spec(claimed_by(&claim)), claim]
    }

    pub(super) fn volumes(&self, _: &Object) -> Value {
        let random = &self.random;
        let mut volumes: Vec<_> = random.some(0..=2, &SHARED).into_iter().map(mount).collect();
        let disk = json!({"pdName": random.pick(&["one", "two"]), "readOnly": random.chance(0.5)});
        volumes.extend(random.maybe(0.4, json!({"name": "inline", "gcePersistentDisk": disk})));
        let disk = json!({"volumeID": random.pick(&["one", "two", "three"])});
        volumes.extend(random.maybe(0.4, json!({"name": "portworx", "portworxVolume": disk})));
        json!({"spec": {"volumes": volumes}})
    }

    /// Sometimes gives a case's pod claims of its own, with volumes that they may get.
    pub(super) fn with_claims(&self, mut case: Case) -> Case {
        let random = &self.random;
        let namespace = case.pod["metadata"]["namespace"].as_str().unwrap().to_owned();
        if namespace == "default" && random.chance(0.1) {
            case.pod = mounting(case.pod, EXCLUSIVE);
        }
        for _ in 0..random.pick(self.claim_counts) {
            let name = format!("own-{}", self.next_serial());
            let class =
                random.pick(&["manual", "manual", "zonal", "zonal", "tracked", "tracked", ""]);
            // Equal sizes would leave to chance which volume a claim takes from the next.
            case.storage.extend(random.repeat(0..=3, || {
                let serial = self.next_serial();
                let size = format!("{}Mi", random.pick(&[1024, 5120, 20_480]) + serial);
                volume(&format!("free-{serial}"), class, &size).spec(match random.chance(0.5) {
                    true => reachable_from(HOSTNAME, &self.node_name()),
                    false => reachable_from(ZONE, random.pick(&ZONES)),
                })
            }));
            case.storage.extend(
                random.maybe(0.9, claim(&name, class, random.pick(&SIZES)).within(&namespace)),
            );
            case.pod = mounting(case.pod, &name);
        }
        case
    }
}

fn mounting(pod: Object, claim: &str) -> Object {
    pushing(pod, "volumes", mount(claim))
}

/// Mounts [`EXCLUSIVE`] in the first pod of its namespace.
pub(super) fn with_exclusive_claim(mut assigned_pods: Vec<AssignedPod>) -> Vec<AssignedPod> {
    if let Some(first) =
        assigned_pods.iter_mut().find(|it| it.pod["metadata"]["namespace"] == "default")
    {
        first.pod = mounting(first.pod.clone(), EXCLUSIVE);
    }
    assigned_pods
}

pub(super) fn without_exclusive_claim(pod: Object) -> Object {
    let volumes = pod["spec"]["volumes"].as_array().cloned().unwrap_or_default();
    let others: Vec<_> = volumes.into_iter().filter(|volume| volume["name"] != EXCLUSIVE).collect();
    pod.spec(json!({"volumes": others}))
}
