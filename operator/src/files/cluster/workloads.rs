//! The pods that workloads' controllers would create: their replicas, less those in the files.

use std::collections::BTreeMap;

use berth_scheduler::Kind;
use k8s_openapi::{
    api::{
        apps::v1::{ReplicaSet, ReplicaSetSpec, StatefulSetOrdinals},
        batch::v1::JobSchedulingConfiguration,
        core::v1::{
            PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Pod, PodSchedulingGroup,
            Volume,
        },
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::inventory::{Entry, Inventory, field_path};
use crate::files::{Message, field, keep::Keep};

/// More than Kubernetes supports in one cluster.
const MAX_PODS: usize = 200_000;
const MAX_MIB: usize = 1024;
const HASH_LABEL: &str = "pod-template-hash";
const KINDS: [&str; 5] =
    ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "Job"];

/// The fields of any of the [`KINDS`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Raw {
    api_version: String,
    metadata: ObjectMeta,
    spec: Option<RawSpec>,
    status: Option<RawStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawSpec {
    replicas: Option<u64>,
    selector: Option<LabelSelector>,
    template: Option<serde_json::Map<String, Value>>,
    parallelism: Option<u64>,
    completions: Option<u64>,
    suspend: Option<bool>,
    scheduling: Option<JobSchedulingConfiguration>,
    ordinals: Option<StatefulSetOrdinals>,
    volume_claim_templates: Option<Vec<PersistentVolumeClaim>>,
}

#[derive(Default, Deserialize)]
struct RawStatus {
    succeeded: Option<u64>,
    conditions: Option<Vec<Value>>,
}

/// The workloads that the files' pods belong to, by namespace, kind and name.
#[derive(Default)]
pub(super) struct Owners(BTreeMap<(String, String, String), Owned>);

#[derive(Default)]
struct Owned {
    pods: u64,
    /// For a Deployment, the template hash of one of its pods.
    hash: Option<String>,
    /// For a Job, the group of one of its pods.
    group: Option<PodSchedulingGroup>,
}

impl Owners {
    pub(super) fn count(&mut self, pod: &Pod) {
        let Some(owner) = controller(&pod.metadata) else { return };
        let namespace = pod.metadata.namespace.clone().unwrap_or_default();
        let key = |kind: &str, name: &str| (namespace.clone(), kind.to_owned(), name.to_owned());
        let owned = self.0.entry(key(&owner.kind, &owner.name)).or_default();
        owned.pods += 1;
        owned.group = pod.spec.as_ref().and_then(|spec| spec.scheduling_group.clone());

        // A Deployment's ReplicaSet is named after it, and need not be in the files.
        let Some(hash) = pod.metadata.labels.as_ref().and_then(|it| it.get(HASH_LABEL)) else {
            return;
        };
        if let Some(deployment) = owner.name.strip_suffix(&format!("-{hash}")) {
            let owned = self.0.entry(key("Deployment", deployment)).or_default();
            owned.pods += 1;
            owned.hash = Some(hash.clone());
        }
    }

    fn of(&self, entry: &Entry) -> Option<&Owned> {
        self.0.get(&(entry.namespace.clone(), entry.kind.to_owned(), entry.name.clone()))
    }
}

pub(super) fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

/// A workload that lacks pods.
pub(super) struct Workload<'a> {
    pub(super) entry: &'a Entry,
    /// For a Deployment, the ReplicaSet that owns its pods. Default topology spreading uses its
    /// selector.
    pub(super) replica_set: Option<ReplicaSet>,
    /// For a Job with `spec.scheduling`, the PodGroup that its controller would create.
    pub(super) pod_group: Option<Value>,
    template: Pod,
    /// The name of its pods' controller.
    owner: String,
    first_ordinal: usize,
    missing: usize,
    claim_templates: Vec<PersistentVolumeClaim>,
}

/// Reads every workload, and refuses before any pod is made if there would be too many.
pub(super) fn plan<'a>(
    inventory: &'a Inventory,
    owners: &Owners,
) -> Result<Vec<Workload<'a>>, Message> {
    let keep = Keep::of("Pod");
    let (mut pods, mut bytes) = (0_usize, 0_usize);
    let mut workloads = Vec::new();
    for entry in inventory.all().filter(|entry| KINDS.contains(&entry.kind)) {
        let Raw { api_version, metadata, spec, status } = entry.parse()?;
        let mut spec = spec.unwrap_or_default();
        let belongs_to_deployment =
            controller(&metadata).is_some_and(|owner| owner.kind == "Deployment");
        let owned = owners.of(entry);
        let wanted = wanted(entry.kind, &spec, &status.unwrap_or_default());
        let missing = wanted.saturating_sub(owned.map_or(0, |owned| owned.pods));
        let missing = usize::try_from(missing).unwrap_or(usize::MAX);
        let mut template = match spec.template.take() {
            _ if belongs_to_deployment || missing == 0 || metadata.deletion_timestamp.is_some() => {
                continue;
            }
            Some(template) => Value::Object(template),
            // A snapshot keeps only a controller's selector, so a missing template is no error
            // there.
            None if !matches!(entry.kind, "Deployment" | "Job") && spec.replicas.is_none() => {
                continue;
            }
            None => return Err(entry.place.message_at(&field("spec.template"), "is required")),
        };
        keep.apply_for_rules(&mut template);

        let claim_templates = spec.volume_claim_templates.take().unwrap_or_default();
        let size = template.to_string().len() + json!(claim_templates).to_string().len();
        pods = pods.saturating_add(missing);
        bytes = bytes.saturating_add(missing.saturating_mul(size));
        if pods > MAX_PODS || bytes > MAX_MIB << 20 {
            let count = if entry.kind == "Job" { "spec.parallelism" } else { "spec.replicas" };
            let text = format!(
                "{wanted} is too many: all workloads together may add {MAX_PODS} pods, \
                 of {MAX_MIB} MiB in all"
            );
            return Err(entry.place.message_at(&field(count), text));
        }

        let template = serde_path_to_error::deserialize(template).map_err(|error| {
            let place = entry.place.field("spec").field("template");
            place.message_at(&field_path(error.path()), error.inner())
        })?;
        let start = spec.ordinals.and_then(|ordinals| ordinals.start);
        let mut workload = Workload {
            entry,
            replica_set: None,
            pod_group: None,
            template,
            owner: entry.name.clone(),
            first_ordinal: start.and_then(|start| start.try_into().ok()).unwrap_or(0),
            missing,
            claim_templates,
        };
        workload.template.metadata = ObjectMeta {
            namespace: Some(entry.namespace.clone()),
            labels: workload.template.metadata.labels,
            annotations: workload.template.metadata.annotations,
            ..ObjectMeta::default()
        };
        if entry.kind == "Deployment" {
            let hash = owned.and_then(|owned| owned.hash.clone());
            workload.add_replica_set(hash, spec.selector.unwrap_or_default());
        } else {
            workload.set_owner(&api_version, entry.kind);
        }
        if let Some(scheduling) = spec.scheduling.filter(|_| entry.kind == "Job") {
            workload.join_pod_group(&scheduling, owned.and_then(|owned| owned.group.clone()));
        }
        workloads.push(workload);
    }
    Ok(workloads)
}

fn wanted(kind: &str, spec: &RawSpec, status: &RawStatus) -> u64 {
    if kind != "Job" {
        return spec.replicas.unwrap_or(1);
    }
    let has_ended = status.conditions.iter().flatten().any(|condition| {
        (condition["type"] == "Complete" || condition["type"] == "Failed")
            && condition["status"] == "True"
    });
    let left = match (spec.completions, status.succeeded.unwrap_or(0)) {
        _ if has_ended || spec.suspend == Some(true) => 0,
        (Some(completions), succeeded) => completions.saturating_sub(succeeded),
        (None, 0) => u64::MAX,
        (None, _) => 0,
    };
    spec.parallelism.unwrap_or(1).min(left)
}

impl Workload<'_> {
    fn set_owner(&mut self, api_version: &str, kind: &str) {
        self.template.metadata.owner_references = Some(vec![OwnerReference {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            name: self.owner.clone(),
            controller: Some(true),
            ..OwnerReference::default()
        }]);
        if kind == "Job" {
            let labels = self.template.metadata.labels.get_or_insert_default();
            for key in ["job-name", "batch.kubernetes.io/job-name"] {
                labels.insert(key.to_owned(), self.owner.clone());
            }
        }
    }

    /// Makes a ReplicaSet the owner of a Deployment's new pods. It is the one that owns the
    /// existing pods if `hash` is given, and otherwise a new one.
    fn add_replica_set(&mut self, hash: Option<String>, mut selector: LabelSelector) {
        let hash = hash.unwrap_or_else(|| format!("r{}", self.entry.position));
        self.owner = format!("{}-{hash}", self.entry.name);
        self.set_owner("apps/v1", "ReplicaSet");
        for labels in [&mut self.template.metadata.labels, &mut selector.match_labels] {
            labels.get_or_insert_default().insert(HASH_LABEL.to_owned(), hash.clone());
        }
        self.replica_set = Some(ReplicaSet {
            metadata: ObjectMeta {
                name: Some(self.owner.clone()),
                namespace: Some(self.entry.namespace.clone()),
                ..ObjectMeta::default()
            },
            spec: ReplicaSetSpec { selector, ..ReplicaSetSpec::default() },
            status: None,
        });
    }

    /// Puts a Job's new pods in the `existing` group of its other pods, or else in a new one.
    fn join_pod_group(
        &mut self,
        scheduling: &JobSchedulingConfiguration,
        existing: Option<PodSchedulingGroup>,
    ) {
        let pod = self.template.spec.get_or_insert_default();
        pod.scheduling_group = pod.scheduling_group.take().or(existing);
        if pod.scheduling_group.is_some() {
            return;
        }
        let mut spec = json!(scheduling);
        spec["priority"] = json!(pod.priority);
        spec["priorityClassName"] = json!(pod.priority_class_name);
        match spec.pointer_mut("/schedulingPolicy/gang") {
            Some(gang) if gang["minCount"].is_null() => gang["minCount"] = self.missing.into(),
            Some(_) => {}
            None => spec["schedulingPolicy"] = json!({"basic": {}}),
        }
        // No name of an object has a colon, so this one is free.
        let name = format!("job:{}", self.entry.name);
        let metadata = json!({"namespace": self.entry.namespace, "name": name});
        let (api_version, kind) = (Kind::NativePodGroup.api_version(), Kind::NativePodGroup.name());
        self.pod_group = Some(
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}),
        );
        pod.scheduling_group = Some(PodSchedulingGroup { pod_group_name: Some(name) });
    }

    /// The ordinals and names of the missing pods. `claim` reserves a name, and returns false if it
    /// is taken.
    pub(super) fn names(&self, mut claim: impl FnMut(&str) -> bool) -> Vec<(usize, String)> {
        let names = (self.first_ordinal..).map(|it| (it, format!("{}-{it}", self.entry.name)));
        names.filter(|(_, name)| claim(name)).take(self.missing).collect()
    }

    /// One pod, with the claims that a StatefulSet makes for it.
    pub(super) fn pod(&self, ordinal: usize, name: String) -> (Pod, Vec<PersistentVolumeClaim>) {
        let mut pod = self.template.clone();
        if self.entry.kind == "StatefulSet" {
            pod.metadata.labels.get_or_insert_default().extend([
                ("statefulset.kubernetes.io/pod-name".to_owned(), name.clone()),
                ("apps.kubernetes.io/pod-index".to_owned(), ordinal.to_string()),
            ]);
        }
        let mut claims = self.claim_templates.clone();
        for claim in &mut claims {
            let volume = claim.metadata.name.take().unwrap_or_default();
            let claim_name = format!("{volume}-{name}");
            claim.metadata.name = Some(claim_name.clone());
            claim.metadata.namespace = Some(self.entry.namespace.clone());
            let volumes = pod.spec.get_or_insert_default().volumes.get_or_insert_default();
            volumes.retain(|it| it.name != volume);
            let source = PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
            volumes.push(Volume {
                name: volume,
                persistent_volume_claim: Some(source),
                ..Volume::default()
            });
        }
        pod.metadata.name = Some(name);
        (pod, claims)
    }
}
