//! The pods that a workload's controller creates, and the objects that it creates for them.

use std::collections::BTreeMap;

use berth_scheduler::Kind;
use k8s_openapi::{
    api::{
        batch::v1::JobSchedulingConfiguration,
        core::v1::{
            PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Pod, PodSchedulingGroup,
            Volume,
        },
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference},
};
use serde_json::{Value, json};

use super::{
    Workload, daemons,
    replicas::{Member, Slot},
    set::PodSet,
};
use crate::files::{
    Message, Place,
    cluster::workload_kinds::{DIGEST_ANNOTATION, Field, Identity, WorkloadKind},
};

/// More than Kubernetes supports in one cluster.
const MAX_PODS: u64 = 200_000;
const MAX_MIB: u64 = 1024;

/// Counts the pods that workloads may make, to refuse too many before any is made.
#[derive(Default)]
pub(crate) struct Allowance {
    pods: u64,
    bytes: u64,
}

impl Allowance {
    pub(crate) fn take(
        &mut self,
        workload: &Workload,
        set: &PodSet,
        replicas: u64,
    ) -> Result<(), Message> {
        let claims = workload.json["spec"]["volumeClaimTemplates"].to_string().len();
        for (template, count) in &set.templates {
            let (pods, size) =
                (replicas.saturating_mul(*count), template.json.to_string().len() + claims);
            self.pods = self.pods.saturating_add(pods);
            self.bytes = self.bytes.saturating_add(pods.saturating_mul(size as u64));
        }
        if self.pods <= MAX_PODS && self.bytes <= MAX_MIB << 20 {
            return Ok(());
        }
        let size = set.templates.iter().fold(0_u64, |sum, (_, count)| sum.saturating_add(*count));
        let text = format!(
            "{} is too many: all workloads together may add {MAX_PODS} pods, of {MAX_MIB} MiB in all",
            set.wanted.len().saturating_mul(size),
        );
        Err(workload.entry.place.message_at(&set.count, text))
    }
}

/// Makes the replicas of one set.
pub(crate) struct PodMaker {
    /// The workload's position in the files.
    pub(crate) position: usize,
    /// What must exist before the pods do: a ReplicaSet, whose selector default topology spreading
    /// uses, or the PodGroup of a Job with `spec.scheduling`.
    pub(crate) prerequisites: Vec<Value>,
    pub(crate) place: Place,
    identity: Identity,
    /// What the pods' names begin with.
    stem: String,
    next_number: u64,
    /// Each with how many pods of a replica it stands for.
    templates: Vec<(NewPod, u64)>,
    claim_templates: Vec<PersistentVolumeClaim>,
}

/// A pod before admission.
#[derive(Clone)]
pub(crate) struct NewPod {
    pub(crate) pod: Pod,
    /// Only 1.35 has the field, so the type of pods drops it.
    pub(crate) workload_ref: Option<Value>,
    /// Those that a StatefulSet makes for it.
    pub(crate) claims: Vec<PersistentVolumeClaim>,
    pub(crate) place: Place,
}

impl PodMaker {
    /// `peer` is a pod that was made from the same template, if there is one.
    pub(crate) fn new(
        workload: &Workload,
        set: &PodSet,
        peer: Option<&Member>,
    ) -> Result<Self, Message> {
        let Workload { entry, kind, json, .. } = workload;
        let (spec, located) = (Field::root(json).at("spec"), |error| entry.locate(error));
        let hash = peer.and_then(|it| it.hash.clone()).unwrap_or_else(|| set.digest.clone());
        let mut labels: BTreeMap<_, _> =
            kind.name_labels.iter().map(|key| ((*key).to_owned(), entry.name.clone())).collect();
        labels.extend(kind.role_label.map(|key| (key.to_owned(), set.role.clone())));
        labels.extend(kind.hash_label.map(|key| (key.to_owned(), hash.clone())));

        let mut prerequisites = Vec::new();
        let mut owner = reference(kind.api_versions[0], kind.name(), &entry.name);
        if let Some(key) = kind.hash_label.filter(|_| kind.has_replica_sets) {
            let name = peer.and_then(|it| it.replica_set.clone());
            owner = reference(
                "apps/v1",
                "ReplicaSet",
                &name.unwrap_or_else(|| format!("{}-{hash}", entry.name)),
            );
            let mut selector: LabelSelector =
                spec.at("selector").parse().map_err(located)?.unwrap_or_default();
            selector.match_labels.get_or_insert_default().insert(key.to_owned(), hash);
            let metadata = json!({"namespace": entry.namespace, "name": owner.name});
            prerequisites.push(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": {"selector": selector}}));
        }

        let mut templates = Vec::new();
        for (template, count) in &set.templates {
            let mut pod = template.parse()?;
            pod.metadata.labels.get_or_insert_default().extend(labels.clone());
            pod.metadata.annotations.iter_mut().for_each(|it| drop(it.remove(DIGEST_ANNOTATION)));
            pod.metadata = ObjectMeta {
                namespace: Some(entry.namespace.clone()),
                labels: pod.metadata.labels,
                annotations: pod.metadata.annotations,
                owner_references: Some(vec![owner.clone()]),
                ..ObjectMeta::default()
            };
            inherit(&mut pod, kind, &spec);
            if let Some(scheduling) = &set.scheduling {
                let group = peer.and_then(|it| it.group.clone());
                prerequisites.extend(join_pod_group(&mut pod, workload, set, scheduling, group));
            }
            let workload_ref = template.json["spec"].get("workloadRef").cloned();
            templates.push((
                NewPod { pod, workload_ref, claims: Vec::new(), place: template.place.clone() },
                *count,
            ));
        }
        let claim_templates = spec.at("volumeClaimTemplates").parse().map_err(located)?;
        Ok(Self {
            position: entry.position,
            prerequisites,
            place: entry.place.clone(),
            identity: kind.identity,
            stem: [&*entry.name, &set.role].join("-").trim_end_matches('-').to_owned(),
            next_number: 0,
            templates,
            claim_templates: claim_templates.unwrap_or_default(),
        })
    }

    /// Makes one pod of this name.
    pub(crate) fn of_pod(pod: NewPod, position: usize) -> Self {
        Self {
            position,
            prerequisites: Vec::new(),
            place: pod.place.clone(),
            identity: Identity::None,
            stem: String::new(),
            next_number: 0,
            templates: vec![(pod, 1)],
            claim_templates: Vec::new(),
        }
    }

    pub(crate) fn names_node(&self) -> bool {
        let mut specs = self.templates.iter().flat_map(|(new, _)| &new.pod.spec);
        specs.any(|spec| spec.node_name.as_ref().is_some_and(|it| !it.is_empty()))
    }

    /// How many pods a replica has.
    pub(crate) fn size(&self) -> u64 {
        self.templates.iter().map(|(_, count)| count).sum()
    }

    /// The pods of the replica in this slot. `claim` reserves a name, and returns false if it is
    /// taken.
    pub(crate) fn make(&mut self, slot: &Slot, mut claim: impl FnMut(&str) -> bool) -> Vec<NewPod> {
        let templates =
            self.templates.iter().flat_map(|(pod, count)| (0..*count).map(move |_| pod));
        let mut pods: Vec<_> = templates.cloned().collect();
        for (index, new) in
            pods.iter_mut().enumerate().filter(|(_, it)| it.pod.metadata.name.is_none())
        {
            let name = self.name(slot, index, &mut claim);
            let labels = new.pod.metadata.labels.get_or_insert_default();
            match (slot, self.identity) {
                (Slot::Node(node), _) => daemons::pin(new.pod.spec.get_or_insert_default(), node),
                (Slot::Ordinal(ordinal), Identity::Index(key)) => labels.extend([
                    (key.to_owned(), ordinal.to_string()),
                    ("leaderworkerset.sigs.k8s.io/worker-index".to_owned(), index.to_string()),
                ]),
                (Slot::Ordinal(ordinal), _) => labels.extend([
                    ("statefulset.kubernetes.io/pod-name".to_owned(), name.clone()),
                    ("apps.kubernetes.io/pod-index".to_owned(), ordinal.to_string()),
                ]),
                (Slot::Any, _) => {}
            }
            new.pod.metadata.name = Some(name);
            new.claims =
                self.claim_templates.iter().map(|it| mount(it.clone(), &mut new.pod)).collect();
        }
        pods
    }

    fn name(&mut self, slot: &Slot, index: usize, claim: &mut impl FnMut(&str) -> bool) -> String {
        let stem = match slot {
            Slot::Any => self.stem.clone(),
            Slot::Ordinal(ordinal) if index > 0 => format!("{}-{ordinal}-{index}", self.stem),
            Slot::Ordinal(ordinal) => format!("{}-{ordinal}", self.stem),
            Slot::Node(node) => format!("{}-{node}", self.stem),
        };
        // A StatefulSet's pod takes its predecessor's name, and with that its claims.
        if *slot != Slot::Any && (claim(&stem) || self.identity == Identity::Ordinal) {
            return stem;
        }
        loop {
            let name = format!("{stem}-{}", self.next_number);
            self.next_number += 1;
            if claim(&name) {
                return name;
            }
        }
    }
}

fn reference(api_version: &str, kind: &str, name: &str) -> OwnerReference {
    OwnerReference {
        api_version: api_version.to_owned(),
        kind: kind.to_owned(),
        name: name.to_owned(),
        controller: Some(true),
        ..OwnerReference::default()
    }
}

/// Gives a pod what its controller adds to the template.
fn inherit(pod: &mut Pod, kind: &WorkloadKind, workload: &Field) {
    let spec = pod.spec.get_or_insert_default();
    if kind.identity == Identity::Node {
        daemons::tolerate_conditions(spec);
    }
    // Volcano's Job sets these for all its tasks.
    let shared =
        |name| workload.at(name).value.as_str().filter(|_| !kind.is_built_in()).map(str::to_owned);
    spec.scheduler_name = spec.scheduler_name.take().or_else(|| shared("schedulerName"));
    spec.priority_class_name =
        spec.priority_class_name.take().or_else(|| shared("priorityClassName"));
}

/// Puts a Job's pod in the `existing` group of its other pods, or else in the one that is returned.
fn join_pod_group(
    pod: &mut Pod,
    job: &Workload,
    set: &PodSet,
    scheduling: &JobSchedulingConfiguration,
    existing: Option<PodSchedulingGroup>,
) -> Option<Value> {
    let pod = pod.spec.get_or_insert_default();
    pod.scheduling_group = pod.scheduling_group.take().or(existing);
    if pod.scheduling_group.is_some() {
        return None;
    }
    let mut spec = json!(scheduling);
    spec["priority"] = json!(pod.priority);
    spec["priorityClassName"] = json!(pod.priority_class_name);
    match spec.pointer_mut("/schedulingPolicy/gang") {
        Some(gang) if gang["minCount"].is_null() => gang["minCount"] = set.wanted.len().into(),
        Some(_) => {}
        None => spec["schedulingPolicy"] = json!({"basic": {}}),
    }
    // No name of an object has a colon, so this one is free.
    let name = format!("{}:{}", job.kind.id.to_lowercase(), job.entry.name);
    let metadata = json!({"namespace": job.entry.namespace, "name": name});
    pod.scheduling_group = Some(PodSchedulingGroup { pod_group_name: Some(name) });
    let (api_version, kind) = (Kind::NativePodGroup.api_version(), Kind::NativePodGroup.name());
    Some(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
}

/// Turns a StatefulSet's template into the pod's own claim, and mounts that.
fn mount(mut claim: PersistentVolumeClaim, pod: &mut Pod) -> PersistentVolumeClaim {
    let volume = claim.metadata.name.take().unwrap_or_default();
    let claim_name = format!("{volume}-{}", pod.metadata.name.as_deref().unwrap_or_default());
    claim.metadata.name = Some(claim_name.clone());
    claim.metadata.namespace.clone_from(&pod.metadata.namespace);
    let volumes = pod.spec.get_or_insert_default().volumes.get_or_insert_default();
    volumes.retain(|it| it.name != volume);
    let source = PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
    volumes.push(Volume {
        name: volume,
        persistent_volume_claim: Some(source),
        ..Volume::default()
    });
    claim
}
