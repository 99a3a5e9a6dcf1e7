//! The cluster that files describe, with what Kubernetes would add to their objects.
//!
//! A snapshot's objects have been through an API server; manifests have not. For those, this module
//! stands in for the API server (defaults, admission) and the controllers (workloads' pods, their
//! claims). An object with a `uid` is taken to have been through both.

mod admission;
mod claims;
mod contents;
mod inventory;
mod spelling;
mod times;
mod warnings;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use berth_scheduler::ObjectKey;
use k8s_openapi::{
    api::core::v1::{Namespace, Node, Pod, PodStatus},
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
    jiff::Timestamp,
};

use self::{
    admission::Admission,
    claims::Claims,
    contents::decode,
    inventory::{Entry, Inventory, NATIVE_POD_GROUP},
    workloads::Owners,
};
pub(crate) use self::{
    contents::{Cluster, ClusterPod},
    inventory::TargetCluster,
};
use super::{Message, Place, field};

const KUBELETS_MAX_PODS: &str = "110";

/// What to suppose about the cluster.
pub(crate) struct WhatIf<'a> {
    /// Running pods wait to be placed again.
    pub(crate) afresh: bool,
    /// Whether a node is lost, so that its pods wait to be placed elsewhere.
    pub(crate) loses: &'a mut dyn FnMut(&ObjectMeta) -> bool,
}

impl Cluster {
    pub(crate) fn read(paths: &[impl AsRef<Path>], what_if: WhatIf) -> Result<Self, Message> {
        Self::read_in(
            TargetCluster { namespace: "default", objects: "[]".to_owned() },
            paths,
            what_if,
        )
    }

    pub(crate) fn read_in(
        target: TargetCluster,
        paths: &[impl AsRef<Path>],
        what_if: WhatIf,
    ) -> Result<Self, Message> {
        let mut cluster = Self::default();
        let inventory = Inventory::read(target, paths, &mut cluster.warnings)?;
        cluster.release = inventory.release;
        let mut builder = Builder {
            admission: Admission::new(&inventory)?,
            claims: Claims::new(&inventory)?,
            inventory: &inventory,
            cluster,
            what_if,
            nodes: BTreeMap::new(),
        };
        builder.add_nodes()?;
        builder.add_others()?;
        builder.add_pods()?;
        builder.add_namespaces()?;
        builder.cluster.pods.sort_by_key(|pod| pod.order);
        Ok(builder.cluster)
    }
}

struct Builder<'a, 'w> {
    inventory: &'a Inventory,
    admission: Admission,
    claims: Claims<'a>,
    what_if: WhatIf<'w>,
    cluster: Cluster,
    /// Each node of the files, and whether it is lost.
    nodes: BTreeMap<String, bool>,
}

impl Builder<'_, '_> {
    fn add_nodes(&mut self) -> Result<(), Message> {
        for entry in self.inventory.of("Node") {
            let mut node: Node = entry.parse()?;
            let is_lost = (self.what_if.loses)(&node.metadata);
            self.nodes.insert(entry.name.clone(), is_lost);
            if is_lost {
                self.cluster.lost_nodes += 1;
                continue;
            }
            let status = node.status.get_or_insert_default();
            let offered = status.allocatable.take().or(status.capacity.take());
            let offered = status.allocatable.insert(offered.unwrap_or_default());
            if node.metadata.uid.is_none() && !offered.contains_key("pods") {
                offered.insert("pods".to_owned(), Quantity(KUBELETS_MAX_PODS.to_owned()));
                self.cluster.warnings.add("max pods", || {
                    let text = format!("is not given; taking the kubelet's {KUBELETS_MAX_PODS}");
                    entry.place.message_at(&field("status.allocatable.pods"), text)
                });
            }
            self.cluster.add(&node, &entry.place)?;
        }
        Ok(())
    }

    fn add_others(&mut self) -> Result<(), Message> {
        for entry in self.inventory.all() {
            match entry.kind {
                "Node" | "Pod" | "Namespace" => {}
                "PersistentVolumeClaim" => {
                    self.claims.add_claim(entry.parse()?, &entry.place, &mut self.cluster)?;
                }
                "PersistentVolume" => {
                    self.cluster.add(&claims::made_available(entry.parse()?), &entry.place)?;
                }
                "ResourceClaim" => {
                    self.cluster.add(&claims::with_defaults(entry.parse()?), &entry.place)?;
                }
                NATIVE_POD_GROUP => self.add_pod_group(entry.parse()?, &entry.place)?,
                _ => self.cluster.add(&entry.parse::<serde_json::Value>()?, &entry.place)?,
            }
        }
        Ok(())
    }

    fn add_pod_group(
        &mut self,
        mut group: serde_json::Value,
        place: &Place,
    ) -> Result<(), Message> {
        self.admission.admit_pod_group(&mut group, place)?;
        self.cluster.add(&group, place)
    }

    fn add_pods(&mut self) -> Result<(), Message> {
        let (mut owners, mut names) = (Owners::default(), BTreeSet::new());
        for entry in self.inventory.of("Pod") {
            let pod: Pod = entry.parse()?;
            let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
            // Pods that are terminating or finished are left out, since their resources are or will
            // soon be free.
            if pod.metadata.deletion_timestamp.is_none()
                && !matches!(phase, Some("Succeeded" | "Failed"))
            {
                owners.count(&pod);
                names.insert(ObjectKey::new(&entry.namespace, &entry.name));
                self.add_pod(pod, &entry.place, entry)?;
            } else if phase == Some("Succeeded") {
                // A pod that succeeded uses no resources, but still counts as a member of its gang.
                self.cluster.add(&pod, &entry.place)?;
            }
        }
        for workload in workloads::plan(self.inventory, &owners)? {
            let place = workload.entry.place.field("spec").field("template");
            if let Some(replica_set) = &workload.replica_set {
                self.cluster.add(replica_set, &workload.entry.place)?;
            }
            if let Some(group) = &workload.pod_group {
                self.add_pod_group(group.clone(), &place)?;
            }
            let namespace = &workload.entry.namespace;
            for (ordinal, name) in
                workload.names(|name| names.insert(ObjectKey::new(namespace, name)))
            {
                let (pod, claims) = workload.pod(ordinal, name);
                for claim in claims {
                    self.claims.add_new_claim(claim, &workload.entry.place, &mut self.cluster)?;
                }
                self.add_pod(pod, &place, workload.entry)?;
            }
        }
        Ok(())
    }

    /// `entry` is the pod's own, or its workload's.
    fn add_pod(&mut self, mut pod: Pod, place: &Place, entry: &Entry) -> Result<(), Message> {
        self.admission.admit(&mut pod, place, &mut self.cluster.warnings)?;
        if pod.metadata.uid.is_none() {
            pod.metadata.uid = Some(format!("pod-{}", self.cluster.pods.len()));
            self.claims.add_for(&mut pod, place, &mut self.cluster)?;
        }

        let is_daemon = is_daemon(&pod.metadata);
        let spec = pod.spec.get_or_insert_default();
        let node = spec.node_name.as_deref().filter(|name| !name.is_empty());
        let waits = match node.map(|name| self.nodes.get(name)) {
            None => true,
            Some(Some(true) | None) if is_daemon => return Ok(()),
            Some(Some(&is_lost)) => is_lost || (self.what_if.afresh && !is_daemon),
            Some(None) if self.what_if.afresh => true,
            Some(None) => {
                self.cluster.warnings.add("absent node", || {
                    let text = "this node is not in the files, so the pod is left out";
                    place.message_at(&field("spec.nodeName"), text)
                });
                return Ok(());
            }
        };
        if waits {
            spec.node_name = None;
            let resource_claim_statuses = pod.status.and_then(|it| it.resource_claim_statuses);
            pod.status = Some(PodStatus { resource_claim_statuses, ..PodStatus::default() });
        }
        let created = pod.metadata.creation_timestamp.as_ref().map_or(Timestamp::MAX, |it| it.0);
        let order = (created, entry.position);
        let mut json = serde_json::json!(pod);
        if let Some(workload_ref) = &entry.workload_ref {
            json["spec"]["workloadRef"] = (**workload_ref).clone();
        }
        self.cluster.pods.extend(decode(&json, place)?.and_then(|object| {
            Some(ClusterPod { pod: Arc::clone(object.as_pod()?), object, is_daemon, order })
        }));
        Ok(())
    }

    /// Adds the files' namespaces and those that other objects name. Each gets the name label that
    /// the API server sets, which namespace selectors rely on.
    fn add_namespaces(&mut self) -> Result<(), Message> {
        let mut add = |mut namespace: Namespace, name: &str, place: &Place| {
            let labels = namespace.metadata.labels.get_or_insert_default();
            labels.insert("kubernetes.io/metadata.name".to_owned(), name.to_owned());
            namespace.metadata.name = Some(name.to_owned());
            self.cluster.add(&namespace, place)
        };
        let mut seen = BTreeSet::from([""]);
        for entry in self.inventory.of("Namespace") {
            seen.insert(&entry.name);
            add(entry.parse()?, &entry.name, &entry.place)?;
        }
        for entry in self.inventory.all().filter(|entry| seen.insert(&entry.namespace)) {
            add(Namespace::default(), &entry.namespace, &entry.place)?;
        }
        Ok(())
    }
}

fn is_daemon(metadata: &ObjectMeta) -> bool {
    let is_mirror = (metadata.annotations.as_ref())
        .is_some_and(|annotations| annotations.contains_key("kubernetes.io/config.mirror"));
    is_mirror
        || workloads::controller(metadata)
            .is_some_and(|it| matches!(&*it.kind, "DaemonSet" | "Node"))
}
