//! Files as a change to a cluster: the objects that they edit, and the pods that controllers then
//! delete and create.
//!
//! This says what is to be done. In which order it happens depends on which pods get a node, so
//! that is left to the simulation.

mod rollout;

use std::{path::Path, rc::Rc, sync::Arc};

use berth_scheduler::{Node, ObjectKey};
use k8s_openapi::{api::core::v1::Toleration, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use self::rollout::Planner;
pub(crate) use self::rollout::{Recipe, Rollout};
use super::{
    builder::{Builder, WhatIf},
    contents::Cluster,
    inventory::{Entry, Inventory, TargetCluster},
    kinds::PROFILE,
    warnings::Warnings,
    workloads::{self, Slot, Surroundings},
};
use crate::files::{Message, Place};

pub(crate) struct Change {
    /// It has the objects as the change leaves them.
    builder: Builder,
    before: Rc<Inventory>,
    nodes_before: Vec<Arc<Node>>,
    nodes_after: Vec<Arc<Node>>,
}

/// An object that has a part in a change.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) kind: &'static str,
    pub(crate) key: ObjectKey,
    /// Where the change has it, or the autoscaler that scales it.
    pub(crate) place: Option<Place>,
}

/// What the controller of one workload has to do. A pod without a controller counts as a workload.
pub(crate) struct Plan {
    pub(crate) origin: Origin,
    pub(crate) is_new: bool,
    /// One for each of its sets of pods. There is none if nothing is to be done.
    pub(crate) rollouts: Vec<Rollout>,
}

impl Change {
    /// Gives the cluster of `base`, and the change that `paths` make to it.
    pub(crate) fn read(
        base: &[impl AsRef<Path>],
        paths: &[impl AsRef<Path>],
        namespace: &str,
    ) -> Result<(Cluster, Self), Message> {
        let mut warnings = Warnings::default();
        let before = Inventory::read(TargetCluster::empty(namespace), base, &mut warnings)?;
        warnings.is_strict = true;
        let after = before.edited_by(namespace, paths, &mut warnings)?;
        warnings.is_strict = false;
        let mut builder = Builder::new(before, warnings)?;
        builder.build(WhatIf { afresh: false, replays: false, loses: &mut |_| false })?;
        let mut cluster = std::mem::take(&mut builder.cluster);
        builder.cluster.warnings = std::mem::take(&mut cluster.warnings);
        builder.cluster.warnings.is_strict = true;
        let before = builder.switch_to(after)?;
        let nodes_before = cluster.nodes().cloned().collect();
        Ok((cluster, Self { builder, before, nodes_before, nodes_after: Vec::new() }))
    }

    /// The objects to apply, without pods: all nodes that are left, all namespaces, and whatever else
    /// is new or edited. `profiles` are those of the change.
    pub(crate) fn edits(
        &mut self,
        loses: &mut dyn FnMut(&ObjectMeta) -> bool,
    ) -> Result<Cluster, Message> {
        let after = Rc::clone(&self.builder.inventory);
        self.builder.add_nodes(loses)?;
        self.builder.add_namespaces()?;
        for entry in after.all().filter(|entry| after.is_edited(entry)) {
            let earlier = self.before.get(entry.kind, &entry.namespace, &entry.name);
            // Applied again, a claim would lose the volume that it has got in the simulation.
            if entry.kind == PROFILE || earlier.is_none_or(|it| !it.has_same_contents(entry)) {
                self.builder.add_other(entry)?;
            }
        }
        self.nodes_after = self.builder.cluster.nodes().cloned().collect();
        Ok(self.take_objects())
    }

    /// A plan for each workload that is in the change's files, or that has pods to add or remove
    /// because of them. `node_of` tells where a pod of the base runs.
    pub(crate) fn plans(
        &mut self,
        node_of: &dyn Fn(&ObjectKey) -> Option<String>,
    ) -> Result<Vec<Plan>, Message> {
        let inventory = Rc::clone(&self.builder.inventory);
        let before = Surroundings::new(&self.before, self.nodes_before.clone())?;
        let after = Surroundings::new(&inventory, self.nodes_after.clone())?;
        let mut planner = Planner::new(&mut self.builder, &self.before, node_of);
        let mut plans = Vec::new();
        for entry in after.workloads() {
            let is_edited = inventory.is_edited(entry);
            let stored = self.before.get(entry.kind, &entry.namespace, &entry.name);
            // What the cluster holds and the change does not touch cannot be its error.
            let earlier = stored.and_then(|it| before.read(it, None).ok());
            let running = earlier.as_ref().and_then(|it| Some(it.sets.first()?.wanted.len()));
            let workload = match after.read(entry, running) {
                Err(_) if !is_edited => continue,
                read => read?,
            };
            let autoscaler = workload.autoscaler.map(|it| it.entry);
            let cause =
                [Some(entry), autoscaler].into_iter().flatten().find(|it| inventory.is_edited(it));
            let (rollouts, has_pods) = planner.rollouts(&workload, earlier.as_ref())?;
            if is_edited || !rollouts.is_empty() {
                let origin = Origin { kind: workload.kind.name(), ..Origin::of(entry, cause) };
                plans.push(Plan { origin, is_new: stored.is_none() && !has_pods, rollouts });
            }
        }
        for entry in inventory.of("Pod").filter(|entry| inventory.is_edited(entry)) {
            let stored = self.before.get(entry.kind, &entry.namespace, &entry.name);
            let rollouts = Vec::from_iter(Rollout::of_pod(entry, stored)?);
            plans.push(Plan {
                origin: Origin::of(entry, Some(entry)),
                is_new: stored.is_none(),
                rollouts,
            });
        }
        Ok(plans)
    }

    /// The pods of a new replica, and the objects that they need.
    pub(crate) fn create(&mut self, recipe: &mut Recipe, slot: &Slot) -> Result<Cluster, Message> {
        let Recipe { maker, namespace } = recipe;
        self.builder.add_prerequisites(maker)?;
        for mut new in self.builder.make(maker, namespace, slot).0 {
            self.builder.admit(&mut new)?;
            let spec = new.pod.spec.get_or_insert_default();
            // Such a pod meets no scheduler, but its kubelet refuses it for the same lack of room.
            if let Some(node) = spec.node_name.take().filter(|it| !it.is_empty()) {
                workloads::pin(spec, &node);
                spec.scheduler_name = None;
                spec.tolerations.get_or_insert_default().push(Toleration {
                    operator: Some("Exists".to_owned()),
                    effect: Some("NoSchedule".to_owned()),
                    ..Toleration::default()
                });
            }
            self.builder.push_pod(new, maker.position)?;
        }
        Ok(self.take_objects())
    }

    pub(crate) fn node(&self, name: &str) -> Origin {
        let inventory = &self.builder.inventory;
        let entry = inventory.get("Node", "", name).filter(|entry| inventory.is_edited(entry));
        Origin {
            kind: "Node",
            key: ObjectKey::new("", name),
            place: entry.map(|it| it.place.clone()),
        }
    }

    pub(crate) fn into_warnings(self) -> impl Iterator<Item = Message> {
        self.builder.cluster.warnings.into_messages()
    }

    fn take_objects(&mut self) -> Cluster {
        let mut cluster = std::mem::take(&mut self.builder.cluster);
        std::mem::swap(&mut cluster.warnings, &mut self.builder.cluster.warnings);
        cluster
    }
}

impl Origin {
    fn of(entry: &Entry, cause: Option<&Entry>) -> Self {
        let key = ObjectKey::new(&entry.namespace, &entry.name);
        Self { kind: entry.kind, key, place: cause.map(|it| it.place.clone()) }
    }
}
