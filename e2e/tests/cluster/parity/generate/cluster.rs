//! Nodes, the objects around pods, and how both change.

use berth_e2e::objects::{PRIORITIES, ZONE, budget, namespace, node, object, replica_set};
use berth_e2e::{Object, World};
use serde_json::{Value, json};

use super::*;

/// The last node comes and goes, with or without pods on it.
const TRANSIENT_NODES: usize = 1;

impl Generator {
    pub(in crate::parity) fn surroundings(&self) -> Vec<Object> {
        let mut objects = vec![
            namespace("shop").label("team", "sales"),
            namespace("studio").label("team", "research"),
        ];
        objects.extend(PRIORITIES.map(|value| {
            object("scheduling.k8s.io/v1", "PriorityClass", &format!("patient-{value}"))
                .with(json!({"value": value, "preemptionPolicy": "Never"}))
        }));
        objects.push(
            object("node.k8s.io/v1", "RuntimeClass", "sandboxed")
                .with(json!({"handler": "sandboxed", "overhead": {"podFixed": {"cpu": "333m", "memory": "700Mi"}}})),
        );
        objects.extend(self.storage());
        objects.extend(APPS.into_iter().filter_map(owner_of));
        objects.extend(self.dice.some(0..=2, &APPS).into_iter().map(|app| self.service(app)));
        objects.extend(
            self.dice
                .some(1..=3, &APPS)
                .into_iter()
                .map(|app| budget(app, self.dice.pick(&[0, 0, 1, 2]))),
        );
        objects
    }

    pub(in crate::parity) fn nodes(&self) -> Vec<Object> {
        let lasting = self.node_names.len() - TRANSIENT_NODES;
        let with_images = |(index, name): (usize, &String)| {
            let images = IMAGES.iter().filter(|_| index < lasting && self.dice.chance(0.35));
            let images: Vec<_> =
                images.map(|(name, size)| json!({"names": [name], "sizeBytes": size})).collect();
            self.node(name).status(json!({"images": images}))
        };
        self.node_names.iter().enumerate().map(with_images).collect()
    }

    pub(in crate::parity) fn changes(&self, residents: &[Resident]) -> Vec<Change> {
        let dice = &self.dice;
        let mut changes = Vec::new();
        if !residents.is_empty() && dice.chance(0.6) {
            let at = dice.between(0..=residents.len() - 1);
            changes.push(match dice.between(0..=5) {
                0 => Change::Terminate(at),
                1 => Change::Edit(at, json!({"metadata": {"labels": {"app": dice.pick(&APPS)}}})),
                2 => Change::Edit(at, json!({"status": self.resize(&residents[at].pod)})),
                _ => Change::Remove(at),
            });
        }
        if dice.chance(0.35) {
            changes.push(Change::Other(self.change_of_scene()));
        }
        changes
    }

    fn change_of_scene(&self) -> Box<dyn FnOnce(&World)> {
        let dice = &self.dice;
        let (lasting, transient) =
            self.node_names.split_at(self.node_names.len() - TRANSIENT_NODES);
        let target = node(&dice.pick(lasting));
        let patch = |object: Object, change: Value| {
            Box::new(move |world: &World| drop(world.patch(&object, change)))
        };
        let replace = |old: Object, new: Option<Object>| {
            Box::new(move |world: &World| {
                world.delete(&old);
                world.add_all(new);
            })
        };
        match dice.between(0..=6) {
            0 => patch(target, json!({"metadata": {"labels": self.node_labels()}})),
            1 => patch(target, json!({"spec": self.node_spec()})),
            2 => patch(
                namespace("studio"),
                json!({"metadata": {"labels": {"team": dice.pick(&[None, Some("sales"), Some("research")])}}}),
            ),
            3 => {
                let room = self.room();
                Box::new(move |world| drop(world.api().patch_status(&target, room).unwrap()))
            }
            4 => {
                let service = self.service(dice.pick(&APPS));
                replace(service.clone(), dice.maybe(0.6, service))
            }
            5 => {
                let budget = budget(dice.pick(&APPS), dice.pick(&[0, 1, 3]));
                replace(budget.clone(), dice.maybe(0.8, budget))
            }
            _ => {
                let node = self.node(&dice.pick(transient));
                replace(node.clone(), dice.maybe(0.6, node))
            }
        }
    }

    fn node(&self, name: &str) -> Object {
        node(name).with(json!({
            "metadata": {"labels": self.node_labels()},
            "spec": self.node_spec(),
            "status": self.room(),
        }))
    }

    fn node_labels(&self) -> Value {
        let dice = &self.dice;
        json!({
            ZONE: dice.maybe(0.9, dice.pick(&ZONES)),
            RACK: dice.maybe(0.85, dice.pick(&["r1", "r2", "r3", "r4", ""])),
            CORES: dice.pick(&["2", "8", "16", "64", "many"]),
        })
    }

    fn node_spec(&self) -> Value {
        let dice = &self.dice;
        let taints: Vec<_> = (TAINT_KEYS.iter().filter(|_| dice.chance(0.13)))
            .map(|key| json!({"key": key, "value": dice.pick(&["", "true"]), "effect": dice.pick(&EFFECTS)}))
            .collect();
        json!({"taints": taints, "unschedulable": dice.chance(0.06)})
    }

    fn room(&self) -> Value {
        let dice = &self.dice;
        let room = json!({
            "cpu": dice.pick(&["2", "3920m", "6.5", "12"]),
            "memory": dice.pick(&["6Gi", "12345678Ki", "25G"]),
            "pods": dice.pick(&["5", "58", "110", "110"]),
            "ephemeral-storage": dice.maybe(0.8, "80Gi"),
            GPU: dice.maybe(0.4, dice.pick(&["0", "1", "2", "8"])),
            LICENCE: dice.maybe(0.3, dice.pick(&["1", "3"])),
            HUGE_PAGES: dice.maybe(0.4, "1Gi"),
        });
        json!({"capacity": room, "allocatable": room})
    }

    /// A Service that selects all of an app, a part of it, or nothing.
    fn service(&self, app: &str) -> Object {
        let selector = self.dice.pick(&[
            json!({"app": app}),
            json!({"app": app, "track": "stable"}),
            Value::Null,
        ]);
        object("v1", "Service", app)
            .within("default")
            .spec(json!({"clusterIP": "None", "selector": selector}))
    }
}

/// Each kind of workload that default spreading knows. The last app has none.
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
