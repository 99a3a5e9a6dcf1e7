//! Nodes, the objects around pods, and how both change.

use berth_e2e::objects::{ZONE, budget, namespace, node, object, replica_set};
use berth_e2e::{Object, World};
use serde_json::{Value, json};

use super::*;

/// The last node comes and goes, with or without pods on it.
const TRANSIENT_NODES: usize = 1;

impl Generator {
    pub(in crate::parity) fn shared_objects(&self) -> Vec<Object> {
        let mut objects = vec![
            namespace("shop").label("team", "sales"),
            namespace("studio").label("team", "research"),
        ];
        objects.push(
            object("node.k8s.io/v1", "RuntimeClass", "sandboxed")
                .with(json!({"handler": "sandboxed", "overhead": {"podFixed": {"cpu": "333m", "memory": "700Mi"}}})),
        );
        objects.extend(self.storage());
        objects.extend(APPS.into_iter().filter_map(owner_of));
        objects.extend(self.random.some(0..=2, &APPS).into_iter().map(|app| self.service(app)));
        objects.extend(
            self.random
                .some(1..=3, &APPS)
                .into_iter()
                .map(|app| budget(app, self.random.pick(&[0, 0, 1, 2]))),
        );
        objects
    }

    pub(in crate::parity) fn nodes(&self) -> Vec<Object> {
        let lasting = self.node_names.len() - TRANSIENT_NODES;
        let with_images = |(index, name): (usize, &String)| {
            let images = IMAGES.iter().filter(|_| index < lasting && self.random.chance(0.35));
            let images: Vec<_> =
                images.map(|(name, size)| json!({"names": [name], "sizeBytes": size})).collect();
            self.node(name).status(json!({"images": images}))
        };
        self.node_names.iter().enumerate().map(with_images).collect()
    }

    pub(in crate::parity) fn changes(&self, assigned_pods: &[AssignedPod]) -> Vec<Change> {
        let random = &self.random;
        let mut changes = Vec::new();
        if !assigned_pods.is_empty() && random.chance(0.6) {
            let at = random.between(0..=assigned_pods.len() - 1);
            changes.push(match random.between(0..=5) {
                0 => Change::Terminate(at),
                1 => Change::Edit(at, json!({"metadata": {"labels": {"app": random.pick(&APPS)}}})),
                2 => Change::Edit(at, json!({"status": self.resize(&assigned_pods[at].pod)})),
                _ => Change::Remove(at),
            });
        }
        if random.chance(0.35) {
            changes.push(Change::Other(self.change_to_other_object()));
        }
        changes
    }

    fn change_to_other_object(&self) -> Box<dyn FnOnce(&World)> {
        let random = &self.random;
        let (lasting, transient) =
            self.node_names.split_at(self.node_names.len() - TRANSIENT_NODES);
        let target = node(&random.pick(lasting));
        let patch = |object: Object, change: Value| {
            Box::new(move |world: &World| drop(world.patch(&object, change)))
        };
        let replace = |old: Object, new: Option<Object>| {
            Box::new(move |world: &World| {
                world.delete(&old);
                world.add_all(new);
            })
        };
        match random.between(0..=6) {
            0 => patch(target, json!({"metadata": {"labels": self.node_labels()}})),
            1 => patch(target, json!({"spec": self.node_spec()})),
            2 => patch(
                namespace("studio"),
                json!({"metadata": {"labels": {"team": random.pick(&[None, Some("sales"), Some("research")])}}}),
            ),
            3 => {
                let allocatable = self.allocatable();
                Box::new(move |world| drop(world.api().patch_status(&target, allocatable).unwrap()))
            }
            4 => {
                let service = self.service(random.pick(&APPS));
                replace(service.clone(), random.maybe(0.6, service))
            }
            5 => {
                let budget = budget(random.pick(&APPS), random.pick(&[0, 1, 3]));
                replace(budget.clone(), random.maybe(0.8, budget))
            }
            _ => {
                let node = self.node(&random.pick(transient));
                replace(node.clone(), random.maybe(0.6, node))
            }
        }
    }

    fn node(&self, name: &str) -> Object {
        node(name).with(json!({
            "metadata": {"labels": self.node_labels()},
            "spec": self.node_spec(),
            "status": self.allocatable(),
        }))
    }

    fn node_labels(&self) -> Value {
        let random = &self.random;
        json!({
            ZONE: random.maybe(0.9, random.pick(&ZONES)),
            RACK: random.maybe(0.85, random.pick(&["r1", "r2", "r3", "r4", ""])),
            CORES: random.pick(&["2", "8", "16", "64", "many"]),
        })
    }

    fn node_spec(&self) -> Value {
        let random = &self.random;
        let taints: Vec<_> = (TAINT_KEYS.iter().filter(|_| random.chance(0.13)))
            .map(|key| json!({"key": key, "value": random.pick(&["", "true"]), "effect": random.pick(&EFFECTS)}))
            .chain(self.graded_taint())
            .collect();
        json!({"taints": taints, "unschedulable": random.chance(0.06)})
    }

    fn allocatable(&self) -> Value {
        let random = &self.random;
        let allocatable = json!({
            "cpu": random.pick(&["2", "3920m", "6.5", "12"]),
            "memory": random.pick(&["6Gi", "12345678Ki", "25G"]),
            "pods": random.pick(&["5", "58", "110", "110"]),
            "ephemeral-storage": random.maybe(0.8, "80Gi"),
            GPU: random.maybe(0.4, random.pick(&["0", "1", "2", "8"])),
            LICENCE: random.maybe(0.3, random.pick(&["1", "3"])),
            HUGE_PAGES: random.maybe(0.4, "1Gi"),
        });
        json!({"capacity": allocatable, "allocatable": allocatable, "declaredFeatures": self.declared_features()})
    }

    /// A Service that selects all of an app, a part of it, or nothing.
    fn service(&self, app: &str) -> Object {
        let selector = self.random.pick(&[
            json!({"app": app}),
            json!({"app": app, "track": "stable"}),
            Value::Null,
        ]);
        object("v1", "Service", app)
            .within("default")
            .spec(json!({"clusterIP": "None", "selector": selector}))
    }
}

/// The app's controller. Each kind that default spreading knows has one app, and the last app has none.
pub(super) fn owner_of(app: &str) -> Option<Object> {
    let set = replica_set(app);
    match APPS.iter().position(|known| *known == app)? {
        0 => Some(set),
        1 => Some(set.with(json!({"kind": "StatefulSet"}))),
        2 => Some(set.with(json!({
            "apiVersion": "v1",
            "kind": "ReplicationController",
            "spec": {"selector": {"matchLabels": null, "app": app}},
        }))),
        _ => None,
    }
}
