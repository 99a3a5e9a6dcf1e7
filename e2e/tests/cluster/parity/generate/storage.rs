//! Volumes: bound claims that all pods share, and claims that wait for one case's pod.

use berth_e2e::objects::{HOSTNAME, ZONE};
use serde_json::json;

use super::*;
use crate::volumes::{
    DRIVER, NO_PROVISIONER, attachment, bound_to, capacity, claim, claimed_by, class, mount,
    reachable_from, storage, volume,
};

const SHARED: [&str; 4] = ["alpha", "beta", "gamma", "delta"];
/// In `default`, a claim for one pod at a time. kube-scheduler takes one of two users' eviction
/// for a cure, so only one resident ever has it.
const SOLE: &str = "sole";
const SIZES: [&str; 3] = ["1Gi", "5Gi", "20Gi"];

impl Generator {
    pub(super) fn storage(&self) -> Vec<Object> {
        let dice = &self.dice;
        let zones =
            json!([{"matchLabelExpressions": [{"key": ZONE, "values": dice.some(1..=2, &ZONES)}]}]);
        let mut objects = vec![
            class("manual", NO_PROVISIONER),
            class("zonal", DRIVER).with(json!({"allowedTopologies": zones})),
            class("tracked", "lvm.example.com"),
            storage("CSIDriver", "lvm.example.com").spec(json!({"storageCapacity": true})),
        ];
        objects
            .extend(ZONES.map(|it| capacity(it, "tracked", dice.pick(&SIZES), json!({ZONE: it}))));
        for namespace in &NAMESPACES[1..] {
            objects.extend(
                SHARED.iter().flat_map(|name| self.bound(namespace, name, "ReadWriteMany")),
            );
        }
        objects.extend(self.bound("default", SOLE, "ReadWriteOncePod"));
        for node in self.node_names.iter().filter(|_| dice.chance(0.8)) {
            let drivers = [DRIVER, "pd.csi.storage.gke.io"].map(|name| {
                json!({"name": name, "nodeID": node, "allocatable": {"count": dice.between(1..=3)}})
            });
            objects.push(storage("CSINode", node).spec(json!({"drivers": drivers})));
            objects.extend(
                dice.maybe(0.3, attachment(&format!("default-{}", dice.pick(&SHARED)), node)),
            );
        }
        objects
    }

    fn bound(&self, namespace: &str, name: &str, mode: &str) -> [Object; 2] {
        let (dice, modes) = (&self.dice, json!({"accessModes": [mode]}));
        let volume = volume(&format!("{namespace}-{name}"), "", "1Gi").spec(modes.clone());
        let claim =
            claim(name, "", "1Gi").within(namespace).with(bound_to(volume.name())).spec(modes);
        let zones = dice.some(1..=2, &ZONES).join("__");
        let volume = match dice.between(0..=7) {
            0 => volume.spec(reachable_from(ZONE, dice.pick(&ZONES))),
            1 => volume.label(ZONE, &zones),
            2 => volume.label("failure-domain.beta.kubernetes.io/zone", &zones),
            _ => volume,
        };
        [volume.spec(claimed_by(&claim)), claim]
    }

    pub(super) fn volumes(&self, _: &Object) -> Value {
        let dice = &self.dice;
        let mut volumes: Vec<_> = dice.some(0..=2, &SHARED).into_iter().map(mount).collect();
        let disk = json!({"pdName": dice.pick(&["one", "two"]), "readOnly": dice.chance(0.5)});
        volumes.extend(dice.maybe(0.4, json!({"name": "inline", "gcePersistentDisk": disk})));
        json!({"spec": {"volumes": volumes}})
    }

    /// Sometimes gives a case's pod claims of its own, with volumes that they may get.
    pub(super) fn with_claims(&self, mut case: Case) -> Case {
        let dice = &self.dice;
        let namespace = case.pod["metadata"]["namespace"].as_str().unwrap().to_owned();
        if namespace == "default" && dice.chance(0.1) {
            case.pod = mounting(case.pod, SOLE);
        }
        for _ in 0..dice.pick(&[0, 0, 0, 0, 0, 0, 0, 0, 1, 2]) {
            let name = format!("own-{}", self.next_serial());
            let class =
                dice.pick(&["manual", "manual", "zonal", "zonal", "tracked", "tracked", ""]);
            // Equal sizes would leave to chance which volume a claim takes from the next.
            case.companions.extend(dice.repeat(0..=3, || {
                let serial = self.next_serial();
                let size = format!("{}Mi", dice.pick(&[1024, 5120, 20_480]) + serial);
                volume(&format!("free-{serial}"), class, &size).spec(match dice.chance(0.5) {
                    true => reachable_from(HOSTNAME, &self.node_name()),
                    false => reachable_from(ZONE, dice.pick(&ZONES)),
                })
            }));
            case.companions
                .extend(dice.maybe(0.9, claim(&name, class, dice.pick(&SIZES)).within(&namespace)));
            case.pod = mounting(case.pod, &name);
        }
        case
    }
}

fn mounting(pod: Object, claim: &str) -> Object {
    let mut volumes = pod["spec"]["volumes"].as_array().cloned().unwrap_or_default();
    volumes.push(mount(claim));
    pod.spec(json!({"volumes": volumes}))
}

/// Gives the claim for one pod to the first resident that can have it.
pub(super) fn with_sole_user(mut residents: Vec<Resident>) -> Vec<Resident> {
    if let Some(first) =
        residents.iter_mut().find(|it| it.pod["metadata"]["namespace"] == "default")
    {
        first.pod = mounting(first.pod.clone(), SOLE);
    }
    residents
}

pub(super) fn without_sole_claim(pod: Object) -> Object {
    let volumes = pod["spec"]["volumes"].as_array().cloned().unwrap_or_default();
    let others: Vec<_> = volumes.into_iter().filter(|volume| volume["name"] != SOLE).collect();
    pod.spec(json!({"volumes": others}))
}
