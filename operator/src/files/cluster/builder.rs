//! Turns the objects of an inventory into those that the engine takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use berth_scheduler::ObjectKey;
use k8s_openapi::{
    api::core::v1::{Namespace, Node, Pod, PodCondition, PodStatus},
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
    jiff::Timestamp,
};
use serde_json::{Value, json};

use super::{
    admission::Admission,
    claims::{self, Claims},
    contents::{Cluster, ClusterPod, decode},
    inventory::{Entry, Inventory},
    kinds::{NATIVE_POD_GROUP, PROFILE},
    timing::{DURATION, Timing, duration_of},
    warnings::Warnings,
    workloads::{self, Allowance, NewPod, Owners, PodMaker, Slot, Surroundings, Workload},
};
use crate::files::{Manifest, Message, Place, field};

const KUBELETS_MAX_PODS: &str = "110";

/// What to suppose about the cluster.
pub(crate) struct WhatIf<'a> {
    /// Running pods wait to be placed again.
    pub(crate) afresh: bool,
    /// Pods arrive in time, so those that have finished run again.
    pub(crate) replays: bool,
    /// Whether a node is lost, so that its pods wait to be placed elsewhere.
    pub(crate) loses: &'a mut dyn FnMut(&ObjectMeta) -> bool,
}

pub(super) struct Builder {
    pub(super) inventory: Rc<Inventory>,
    pub(super) cluster: Cluster,
    pub(super) owners: Owners,
    admission: Admission,
    claims: Claims,
    /// Each node of the files, and whether it is lost.
    nodes: BTreeMap<String, bool>,
    pod_names: BTreeSet<ObjectKey>,
    /// The claims that StatefulSets have made, which outlive their pods.
    made_claims: BTreeSet<ObjectKey>,
    made_uids: usize,
}

impl Builder {
    pub(super) fn new(inventory: Inventory, warnings: Warnings) -> Result<Self, Message> {
        let inventory = Rc::new(inventory);
        Ok(Self {
            cluster: Cluster { release: inventory.release, warnings, ..Cluster::default() },
            owners: Owners::default(),
            admission: Admission::new(&inventory)?,
            claims: Claims::new(&inventory)?,
            inventory,
            nodes: BTreeMap::new(),
            pod_names: BTreeSet::new(),
            made_claims: BTreeSet::new(),
            made_uids: 0,
        })
    }

    /// Goes on with other objects, and returns those that it had. The pods that it knows stay.
    pub(super) fn switch_to(&mut self, inventory: Inventory) -> Result<Rc<Inventory>, Message> {
        let inventory = Rc::new(inventory);
        (self.admission, self.claims) = (Admission::new(&inventory)?, Claims::new(&inventory)?);
        Ok(std::mem::replace(&mut self.inventory, inventory))
    }

    pub(super) fn build(&mut self, what_if: WhatIf) -> Result<(), Message> {
        self.add_nodes(what_if.loses)?;
        Rc::clone(&self.inventory).all().try_for_each(|entry| self.add_other(entry))?;
        self.add_pods(&what_if)?;
        self.add_workloads(&what_if)?;
        self.add_namespaces()?;
        self.cluster.pods.sort_by_key(|pod| pod.order);
        Ok(())
    }

    pub(super) fn add_nodes(
        &mut self,
        loses: &mut dyn FnMut(&ObjectMeta) -> bool,
    ) -> Result<(), Message> {
        for entry in Rc::clone(&self.inventory).of("Node") {
            let mut node: Node = entry.parse()?;
            let is_lost = loses(&node.metadata);
            // A change adds the nodes of its base again.
            let is_new = self.nodes.insert(entry.name.clone(), is_lost).is_none();
            if is_lost {
                self.cluster.lost_nodes += 1;
                continue;
            }
            let status = node.status.get_or_insert_default();
            let offered = status.allocatable.take().or(status.capacity.take());
            let offered = status.allocatable.insert(offered.unwrap_or_default());
            if node.metadata.uid.is_none() && !offered.contains_key("pods") {
                offered.insert("pods".to_owned(), Quantity(KUBELETS_MAX_PODS.to_owned()));
                if is_new || self.inventory.is_edited(entry) {
                    self.cluster.warnings.add("max pods", || {
                        let text =
                            format!("is not given; taking the kubelet's {KUBELETS_MAX_PODS}");
                        entry.place.message_at(&field("status.allocatable.pods"), text)
                    });
                }
            }
            self.cluster.add(&node, &entry.place)?;
        }
        Ok(())
    }

    /// Adds an object, unless it is a node, a pod or a namespace.
    pub(super) fn add_other(&mut self, entry: &Entry) -> Result<(), Message> {
        let (cluster, place) = (&mut self.cluster, &entry.place);
        match entry.kind {
            "Node" | "Pod" | "Namespace" => Ok(()),
            "PersistentVolumeClaim" => self.claims.add_claim(entry.parse()?, place, cluster),
            "PersistentVolume" => cluster.add(&claims::made_available(entry.parse()?), place),
            "ResourceClaim" => cluster.add(&claims::with_defaults(entry.parse()?), place),
            NATIVE_POD_GROUP => self.add_pod_group(entry.parse()?, place),
            PROFILE => {
                cluster.profiles.push(Manifest { json: entry.parse()?, place: place.clone() });
                Ok(())
            }
            _ => cluster.add(&entry.parse::<Value>()?, place),
        }
    }

    fn add_pod_group(&mut self, mut group: Value, place: &Place) -> Result<(), Message> {
        self.admission.admit_pod_group(&mut group, place)?;
        self.cluster.add(&group, place)
    }

    fn add_pods(&mut self, what_if: &WhatIf) -> Result<(), Message> {
        for entry in Rc::clone(&self.inventory).of("Pod") {
            let new = pod_of(entry)?;
            let phase = new.pod.status.as_ref().and_then(|status| status.phase.as_deref());
            let has_succeeded = phase == Some("Succeeded");
            let has_finished = has_succeeded || phase == Some("Failed");
            let runs_again =
                what_if.replays && has_finished && duration_of(&new.pod.metadata).is_some();
            // Pods that are terminating or finished are left out, since their resources are or will
            // soon be free.
            if new.pod.metadata.deletion_timestamp.is_none() && (runs_again || !has_finished) {
                self.owners.count(&new.pod, &self.inventory);
                self.pod_names.insert(ObjectKey::new(&entry.namespace, &entry.name));
                self.add_pod(new, entry.position, what_if.afresh || runs_again)?;
                continue;
            }
            if what_if.replays && has_finished {
                self.cluster.warnings.add("finished pod", || {
                    let text = format!(
                        "this pod has finished, and is replayed only with the annotation {DURATION}"
                    );
                    entry.place.message(text)
                });
            }
            if has_succeeded {
                // A pod that succeeded uses no resources, but still counts as a member of its gang.
                self.cluster.add(&new.pod, &entry.place)?;
            }
        }
        Ok(())
    }

    /// Adds the pods that workloads lack. All are counted before any is made.
    fn add_workloads(&mut self, what_if: &WhatIf) -> Result<(), Message> {
        let inventory = Rc::clone(&self.inventory);
        let surroundings = Surroundings::new(&inventory, self.cluster.nodes().cloned().collect())?;
        let (mut allowance, mut lacking) = (Allowance::default(), Vec::new());
        // A snapshot holds the pods that its workloads have got.
        for entry in surroundings.workloads().filter(|entry| !entry.is_saved) {
            let workload = surroundings.read(entry, None)?;
            self.warn_if_idle(&workload)?;
            if entry.kind == "CronJob" && entry.uid.is_some() {
                let text =
                    "this CronJob comes from a cluster, so only the Jobs that it has started count";
                self.cluster.warnings.add("stored CronJob", || entry.place.message(text));
                continue;
            }
            let earlier =
                inventory.replaced_by(entry).and_then(|it| surroundings.read(it, None).ok());
            for set in &workload.sets {
                let replicas = workload.replicas(set, &self.owners);
                let earlier = earlier.as_ref().and_then(|it| it.set(&set.role));
                // The pods of a workload that comes from a cluster are its controller's to replace.
                let is_applied = entry.uid.is_none() || earlier.is_some();
                if is_applied && replicas.iter().any(|it| set.outdates(it, earlier, &inventory)) {
                    self.cluster.warnings.add("changed template", || {
                        let text = "differs from the template of the pods that run, which are not \
                                    replaced; give the cluster with --base to roll it out";
                        set.place().message(format_args!("the template of {} {text}", entry.name))
                    });
                }
                allowance.take(
                    &workload,
                    set,
                    set.wanted.len().saturating_sub(replicas.len() as u64),
                )?;
                let slots = set.wanted.missing(&replicas);
                if !slots.is_empty() {
                    let peer = replicas.last().map(|replica| replica.members[0]);
                    lacking.push((
                        entry,
                        workload.kind,
                        PodMaker::new(&workload, set, peer)?,
                        slots,
                    ));
                }
            }
        }
        // A StatefulSet's pods cannot take other names, so they choose first.
        lacking.sort_by_key(|(entry, ..)| entry.kind != "StatefulSet");
        for (entry, kind, mut maker, slots) in lacking {
            self.add_prerequisites(&mut maker)?;
            let timing = what_if.replays.then(|| Timing::of(entry, &mut self.cluster.warnings));
            let timing = timing.transpose()?;
            for slot in slots {
                let (pods, has_free_name) = self.make(&mut maker, &entry.namespace, &slot);
                for mut new in pods.into_iter().filter(|_| has_free_name) {
                    timing.iter().for_each(|it| it.pass_on(&mut new.pod));
                    self.owners.add(kind, &entry.name, &new.pod);
                    self.add_pod(new, entry.position, what_if.afresh)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn warn_if_idle(&mut self, workload: &Workload) -> Result<(), Message> {
        if let Some(cause) = workload.why_idle()? {
            let (kind, place) = (workload.kind.name(), &workload.entry.place);
            self.cluster.warnings.add(&format!("idle {kind} {cause}"), || {
                place.message(format_args!("this {kind} {cause}, so no pod of it is simulated"))
            });
        }
        Ok(())
    }

    pub(super) fn add_prerequisites(&mut self, maker: &mut PodMaker) -> Result<(), Message> {
        for object in std::mem::take(&mut maker.prerequisites) {
            match object["kind"] == "PodGroup" {
                true => self.add_pod_group(object, &maker.place)?,
                false => self.cluster.add(&object, &maker.place)?,
            }
        }
        Ok(())
    }

    /// The pods of one replica, and whether no earlier pod has the name of the last.
    pub(super) fn make(
        &mut self,
        maker: &mut PodMaker,
        namespace: &str,
        slot: &Slot,
    ) -> (Vec<NewPod>, bool) {
        let mut is_free = true;
        let pods = maker.make(slot, |name| {
            is_free = self.pod_names.insert(ObjectKey::new(namespace, name));
            is_free
        });
        (pods, is_free)
    }

    /// Admits a pod, and adds the claims that it needs.
    pub(super) fn admit(&mut self, new: &mut NewPod) -> Result<(), Message> {
        let NewPod { pod, claims, place, .. } = new;
        for claim in claims.drain(..) {
            let text = |it: &Option<String>| it.clone().unwrap_or_default();
            let (namespace, name) = (text(&claim.metadata.namespace), text(&claim.metadata.name));
            if self.inventory.get("PersistentVolumeClaim", &namespace, &name).is_none()
                && self.made_claims.insert(ObjectKey::new(&namespace, &name))
            {
                self.claims.add_claim(claim, place, &mut self.cluster)?;
            }
        }
        self.admission.admit(pod, place, &mut self.cluster.warnings)?;
        if pod.metadata.uid.is_none() {
            pod.metadata.uid = Some(format!("pod-{}", self.made_uids));
            self.made_uids += 1;
            self.claims.add_for(pod, place, &mut self.cluster)?;
        }
        Ok(())
    }

    /// `position` is the pod's own, or its workload's.
    fn add_pod(&mut self, mut new: NewPod, position: usize, afresh: bool) -> Result<(), Message> {
        self.admit(&mut new)?;
        let NewPod { pod, place, .. } = &mut new;
        let is_daemon = is_daemon(&pod.metadata);
        let spec = pod.spec.get_or_insert_default();
        let node = spec.node_name.as_deref().filter(|name| !name.is_empty());
        let waits = match node.map(|name| self.nodes.get(name)) {
            None => true,
            Some(Some(true) | None) if is_daemon => return Ok(()),
            Some(Some(&is_lost)) => is_lost || (afresh && !is_daemon),
            Some(None) if afresh => true,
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
            let resource_claim_statuses =
                pod.status.take().and_then(|it| it.resource_claim_statuses);
            pod.status = Some(PodStatus { resource_claim_statuses, ..PodStatus::default() });
        } else if pod.status.is_none() {
            // A manifest that names its node stands for a pod that runs there.
            let ready = PodCondition {
                type_: "Ready".into(),
                status: "True".into(),
                ..PodCondition::default()
            };
            pod.status = Some(PodStatus { conditions: Some(vec![ready]), ..PodStatus::default() });
        }
        self.push_pod(new, position)
    }

    pub(super) fn push_pod(&mut self, new: NewPod, position: usize) -> Result<(), Message> {
        let NewPod { pod, workload_ref, place, .. } = new;
        let created = pod.metadata.creation_timestamp.as_ref().map_or(Timestamp::MAX, |it| it.0);
        let is_daemon = is_daemon(&pod.metadata);
        let (order, mut json) = ((created, !is_daemon, position), json!(pod));
        let duration = duration_of(&pod.metadata).cloned();
        if let Some(workload_ref) = workload_ref {
            json["spec"]["workloadRef"] = workload_ref;
        }
        self.cluster.pods.extend(decode(&json, &place)?.and_then(|object| {
            Some(ClusterPod {
                pod: Arc::clone(object.as_pod()?),
                object,
                is_daemon,
                duration,
                order,
            })
        }));
        Ok(())
    }

    /// Adds the files' namespaces and those that other objects name. Each gets the name label that
    /// the API server sets, which namespace selectors rely on.
    pub(super) fn add_namespaces(&mut self) -> Result<(), Message> {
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

pub(super) fn pod_of(entry: &Entry) -> Result<NewPod, Message> {
    let (pod, place): (Pod, _) = (entry.parse()?, entry.place.clone());
    Ok(NewPod {
        pod,
        workload_ref: entry.workload_ref.as_deref().cloned(),
        claims: Vec::new(),
        place,
    })
}
