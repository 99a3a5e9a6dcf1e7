//! Pods.

use std::sync::Arc;

use berth_crds::shared::{DEFAULT_SCHEDULER, top_controller};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Decode, GangKey, Labels, List, Meta, NodeAffinity, NodeFeature, ObjectKey, PodRules, Shape,
    SpreadConstraint, Taint, TermKind, Toleration,
    list::or_default,
    meta::{Identity, Owner},
    native_pod_group::SchedulingGroup,
    node_allocatable::{self, ClaimUsage},
    pod_claims::{ClaimReference, ClaimStatus, PodClaims},
    requests::{Container, ContainerStatus, Resources, Sources, Sum},
    resources::Quantities,
    shape::tagged,
    storage::{Mounts, RawMount},
};
use crate::{Release, Symbol, Time, intern::Interned};

/// What scheduling needs of a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub(crate) key: ObjectKey,
    pub(crate) uid: Box<str>,
    pub(crate) generation: i64,
    pub(crate) labels: Labels,
    /// Empty once the pod is bound. Annotations matter only while it is being placed, and often
    /// differ for each pod, so keeping them would cost memory.
    pub(crate) annotations: Labels,
    /// They leave no room for the record of a decision.
    pub(crate) annotations_are_full: bool,
    pub(crate) owner: Option<Owner>,
    /// The gang that it says it belongs to.
    pub(crate) gang: Option<Box<GangKey>>,
    pub(crate) shape: Interned<Shape>,
    pub(crate) node_name: Option<Symbol>,
    pub(crate) nominated_node: Option<Symbol>,
    pub(crate) created: Option<Time>,
    /// When it was bound, if a binding did that.
    pub(crate) scheduled: Option<Time>,
    pub(crate) started: Option<Time>,
    pub(crate) terminating: bool,
    /// It is terminating without a grace period or a finalizer, and is about to be gone.
    pub(crate) vanishing: bool,
    pub(crate) phase: Phase,
    /// It has succeeded or failed, and holds nothing any more.
    pub(crate) finished: bool,
    pub(crate) is_ready: bool,
    /// An annotation asks that it not be moved.
    pub(crate) opts_out: bool,
    /// It would lose the contents of a volume, and no annotation says that this is safe.
    pub(crate) has_local_data: bool,
    /// It does not exist, and only holds room for a pod that is expected.
    pub(crate) placeholder: Option<Placeholder>,
    /// A scheduler has marked it as a victim.
    pub(crate) preempted: bool,
    /// Its `PodScheduled` condition, while that is false.
    pub(crate) unscheduled: Option<Box<Condition>>,
    pub(crate) mounts: Option<Arc<Mounts>>,
    pub(crate) claims: PodClaims,
    /// Its status names a claim for its extended resources.
    pub(crate) names_extended_claim: bool,
}

/// A `PodScheduled` condition whose status is false.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// `Unschedulable`, `QueueLimit` or `SchedulerError`.
    pub reason: Symbol,
    /// Why.
    pub message: Arc<str>,
    /// Since when the status has been false.
    pub last_transition: Time,
}

/// A pod's `status.phase`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum Phase {
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

/// Whose room a placeholder holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placeholder {
    /// That of the successor of a running pod, which counts in its SchedulerQueue for both.
    OfRunning,
    OfEvicted,
}

impl Pod {
    /// Its namespace and name.
    pub fn key(&self) -> &ObjectKey {
        &self.key
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        self.key.namespace()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.key.name()
    }

    /// What tells it from an earlier or later pod of the same name.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Its `metadata.generation`, or 0.
    pub fn generation(&self) -> i64 {
        self.generation
    }

    /// Its labels.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Its annotations while it is unbound, but for those whose values are longer than
    /// [`MAX_ANNOTATION_BYTES`](crate::MAX_ANNOTATION_BYTES). A bound pod has none.
    pub fn annotations(&self) -> &Labels {
        &self.annotations
    }

    /// Its `spec.tolerations`.
    pub fn tolerations(&self) -> &[Toleration] {
        &self.shape.tolerations
    }

    /// Whether one of its tolerations matches the taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations().iter().any(|toleration| toleration.tolerates(taint))
    }

    /// The scheduler that it asks for.
    pub fn scheduler_name(&self) -> &str {
        &self.shape.scheduler_name
    }

    /// Its `spec.priority`, or 0.
    pub fn priority(&self) -> i32 {
        self.shape.priority
    }

    /// Its `spec.nodeName`.
    pub fn node_name(&self) -> Option<&str> {
        self.node_name.as_deref()
    }

    /// Its `PodScheduled` condition, while that is false.
    pub fn unscheduled(&self) -> Option<&Condition> {
        self.unscheduled.as_deref()
    }

    /// The kind and name of its controller, or of the Deployment behind that.
    pub fn workload(&self) -> Option<(&str, &str)> {
        let owner = self.owner.as_ref()?;
        Some(top_controller((&owner.kind, &owner.name), |label| self.labels.get(label)))
    }

    /// The name of the PodGroup that it says it belongs to.
    pub fn pod_group_name(&self) -> Option<&str> {
        self.gang.as_ref().map(|gang| gang.object.name())
    }

    /// Whether both are of one workload or, having no controller, have the same labels.
    pub(crate) fn is_replica_of(&self, other: &Self) -> bool {
        self.key.namespace == other.key.namespace
            && self.workload() == other.workload()
            && (self.owner.is_some() || !self.labels.is_empty() && self.labels == other.labels)
    }

    /// Whether it is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.terminating
    }

    /// Whether it belongs to its node, as a DaemonSet's pod or a static one does.
    pub(crate) fn is_daemon(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| matches!(&*owner.kind, "DaemonSet" | "Node"))
    }

    /// It is false for most pods, which have no claim and request nothing that devices could back.
    pub(crate) fn may_need_devices(&self) -> bool {
        !self.claims.is_empty() || !self.shape.requests.backable.is_empty()
    }

    /// Whether its priority is at least that of `system-cluster-critical`.
    pub(crate) fn is_critical(&self) -> bool {
        self.priority() >= 2_000_000_000
    }

    /// Its `metadata.creationTimestamp`.
    pub fn created(&self) -> Option<Time> {
        self.created
    }

    /// Since when it has had its node, as nearly as is known, or `None` while it is unbound.
    pub(crate) fn running_since(&self) -> Option<Time> {
        let since = self.started.or(self.scheduled).or(self.created).unwrap_or_default();
        self.node_name.is_some().then_some(since)
    }

    /// How many entries its lists have, which plugins may each go through.
    pub(crate) fn size(&self) -> usize {
        let mounts = self.mounts.as_ref().map_or(0, |mounts| mounts.len());
        self.shape.size() + self.labels.len() + self.claims.len() + mounts
    }

    /// What it needs of a node: millicores of `cpu`, whole units of anything else.
    pub fn requests(&self) -> impl Iterator<Item = (&str, i64)> {
        self.shape.requests.actual.iter().map(|(name, amount)| (name.as_str(), amount))
    }

    /// Whether its node selector and its required node affinity allow the node.
    pub fn selects(&self, node: &super::Node) -> bool {
        self.shape.selects(node)
    }

    /// The pod with the requests that `release` gives it, unless it has those.
    pub(crate) fn summed_under(&self, release: Release) -> Option<Arc<Self>> {
        let shape = Interned::new(self.shape.summed_under(release)?);
        Some(Arc::new(Self { shape, ..self.clone() }))
    }

    /// Whether filters and scorers see no difference between two versions of a pod.
    pub(crate) fn schedules_like(&self, other: &Self) -> bool {
        self.shape == other.shape
            && self.labels == other.labels
            && self.claims == other.claims
            && self.terminating == other.terminating
            && self.owner == other.owner
            && self.mounts == other.mounts
    }
}

#[derive(Deserialize)]
pub(super) struct RawPod {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scheduler_name: Option<Symbol>,
    node_name: Option<Symbol>,
    priority: Option<i32>,
    preemption_policy: Option<String>,
    scheduling_gates: List<Gate>,
    containers: List<Container>,
    init_containers: List<Container>,
    resources: Option<Resources>,
    overhead: Option<Quantities>,
    tolerations: List<Toleration>,
    node_selector: Option<Labels>,
    affinity: Option<Affinity>,
    topology_spread_constraints: List<SpreadConstraint>,
    host_network: Option<bool>,
    host_users: Option<bool>,
    volumes: List<RawMount>,
    resource_claims: List<ClaimReference>,
    workload_ref: Option<IgnoredAny>,
    scheduling_group: Option<SchedulingGroup>,
    #[serde(skip)]
    unreadable: Option<Symbol>,
}

/// The few fields that say which pod this is, and where.
#[derive(Deserialize)]
pub(super) struct PodIdentity {
    metadata: Identity,
    #[serde(default)]
    spec: Assignment,
    #[serde(default)]
    status: Progress,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Assignment {
    scheduler_name: Option<Symbol>,
    node_name: Option<Symbol>,
    priority: Option<i32>,
}

#[derive(Default, Deserialize)]
struct Progress {
    phase: Option<Phase>,
}

impl PodIdentity {
    pub(super) fn unreadable(self, cause: &str) -> RawPod {
        let Assignment { scheduler_name, node_name, priority } = self.spec;
        let unreadable = Some(cause.into());
        RawPod {
            metadata: self.metadata.into(),
            spec: Spec { scheduler_name, node_name, priority, unreadable, ..Spec::default() },
            status: Status { phase: self.status.phase, ..Status::default() },
        }
    }
}

#[derive(Deserialize)]
struct Gate {
    name: Symbol,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<NodeAffinity>,
    pod_affinity: Option<PodRules>,
    pod_anti_affinity: Option<PodRules>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Option<Phase>,
    nominated_node_name: Option<Symbol>,
    start_time: Option<Time>,
    conditions: List<RawCondition>,
    container_statuses: List<ContainerStatus>,
    init_container_statuses: List<ContainerStatus>,
    resource_claim_statuses: List<ClaimStatus>,
    extended_resource_claim_status: Option<serde::de::IgnoredAny>,
    resources: Option<Resources>,
    allocated_resources: Option<Quantities>,
    node_allocatable_resource_claim_statuses: List<ClaimUsage>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawCondition {
    r#type: ConditionType,
    status: Option<Truth>,
    reason: Option<String>,
    message: Option<String>,
    last_transition_time: Option<Time>,
}

#[derive(PartialEq, Deserialize)]
enum ConditionType {
    PodScheduled,
    Ready,
    DisruptionTarget,
    PodResizePending,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Truth {
    True,
    False,
    #[serde(other)]
    Unknown,
}

impl Status {
    fn condition(&self, wanted: ConditionType) -> Option<&RawCondition> {
        self.conditions.iter().find(|condition| condition.r#type == wanted)
    }
}

impl RawCondition {
    fn is(&self, status: Truth) -> bool {
        self.status == Some(status)
    }

    fn is_because(&self, reason: &str) -> bool {
        self.reason.as_deref() == Some(reason)
    }
}

impl Spec {
    fn needed_features(&self) -> List<NodeFeature> {
        let containers = || self.init_containers.iter().chain(&self.containers);
        let maps_users_on_host = self.host_network == Some(true) && self.host_users == Some(false);
        let needs = [
            (
                NodeFeature::RestartAllContainersOnContainerExits,
                containers().any(|it| it.restarts_all),
            ),
            (NodeFeature::UserNamespacesHostNetworkSupport, maps_users_on_host),
            (NodeFeature::VolumeBindMountOptions, containers().any(|it| it.has_bind_mount_options)),
        ];
        needs.into_iter().filter_map(|(feature, is_needed)| is_needed.then_some(feature)).collect()
    }

    fn into_shape(self, namespace: &Symbol, status: &Status) -> Shape {
        let sources = Sources {
            containers: &self.containers,
            init_containers: &self.init_containers,
            pod_level: self.resources.as_ref().and_then(|resources| resources.requests.as_ref()),
            overhead: self.overhead.as_ref(),
            statuses: [&status.container_statuses, &status.init_container_statuses],
            resize_is_infeasible: status
                .condition(ConditionType::PodResizePending)
                .is_some_and(|condition| condition.is_because("Infeasible")),
            enacted: status.resources.as_ref(),
            allocated: status.allocated_resources.as_ref(),
            of_devices: &node_allocatable::total(&status.node_allocatable_resource_claim_statuses),
        };
        // The release is not known here, and may change while the pod runs.
        let requests = sources.requests(Sum::OfLargestSizes);
        let other_requests = (sources.may_be_resizing())
            .then(|| (Sum::LargestOfTotals, sources.requests(Sum::LargestOfTotals)))
            .filter(|(_, other)| *other != requests)
            .map(Box::new);
        let lasting =
            self.init_containers.iter().filter(|init| init.is_sidecar()).chain(&self.containers);
        let ports = lasting.flat_map(|container| &container.ports);
        let mut host_ports: Vec<_> = ports.filter_map(|port| port.on_host()).collect();
        host_ports.sort_unstable();
        let features = self.needed_features();
        let unknown_group = self.scheduling_group.filter(|group| group.key(namespace).is_none());
        let affinity = self.affinity.unwrap_or_default();
        let affinity_terms = affinity
            .pod_affinity
            .unwrap_or_default()
            .into_terms(TermKind::RequiredAffinity, namespace);
        let anti_affinity_terms = affinity
            .pod_anti_affinity
            .unwrap_or_default()
            .into_terms(TermKind::RequiredAntiAffinity, namespace);
        Shape {
            scheduler_name: non_empty(self.scheduler_name)
                .unwrap_or_else(|| DEFAULT_SCHEDULER.into()),
            priority: self.priority.unwrap_or(0),
            may_preempt: self.preemption_policy.as_deref() != Some("Never"),
            gates: self.scheduling_gates.into_iter().map(|gate| gate.name).collect(),
            requests,
            other_requests,
            tolerations: self.tolerations,
            node_selector: self.node_selector.map(Into::into).unwrap_or_default(),
            node_affinity: affinity.node_affinity.unwrap_or_default(),
            pod_terms: affinity_terms.chain(anti_affinity_terms).collect(),
            spread: self.topology_spread_constraints,
            host_ports: host_ports.into_iter().collect(),
            images: self
                .init_containers
                .iter()
                .chain(&self.containers)
                .map(|it| tagged(&it.image))
                .collect(),
            volume_images: self.volumes.iter().filter_map(RawMount::image).map(tagged).collect(),
            features,
            unsupported: (self.workload_ref.map(|_| "spec.workloadRef"))
                .or(unknown_group.map(|_| "spec.schedulingGroup")),
            unreadable: self.unreadable,
        }
    }
}

fn non_empty(name: Option<Symbol>) -> Option<Symbol> {
    name.filter(|name| !name.is_empty())
}

impl Decode for RawPod {
    type Record = Pod;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Pod {
        let Self { metadata, mut spec, status } = self;
        let scheduled = status.condition(ConditionType::PodScheduled);
        let unscheduled = scheduled.filter(|condition| condition.is(Truth::False));
        let key = metadata.key();
        let node_name = non_empty(spec.node_name.take());
        let finished = matches!(status.phase, Some(Phase::Succeeded | Phase::Failed));
        let gang = match &spec.scheduling_group {
            // kube-scheduler does not count a member that has finished.
            Some(group) => group.key(&metadata.namespace).filter(|_| !finished),
            None => super::pod_group::joined_by(&metadata),
        };
        Pod {
            owner: metadata.controller(),
            annotations_are_full: metadata.annotations.are_full(),
            is_ready: status.condition(ConditionType::Ready).is_some_and(|it| it.is(Truth::True)),
            opts_out: metadata.annotations.opt_out_of_moves(),
            has_local_data: spec.volumes.iter().any(RawMount::is_local)
                && !metadata.annotations.make_local_data_safe(),
            placeholder: None,
            vanishing: metadata.is_vanishing(),
            gang: gang.map(Box::new),
            annotations: if node_name.is_none() {
                metadata.annotations.keep()
            } else {
                Labels::default()
            },
            node_name,
            mounts: Mounts::new(&key, &spec.volumes),
            claims: PodClaims::new(&spec.resource_claims, &status.resource_claim_statuses),
            names_extended_claim: status.extended_resource_claim_status.is_some(),
            shape: Interned::new(spec.into_shape(&metadata.namespace, &status)),
            key,
            uid: metadata.uid,
            generation: metadata.generation.unwrap_or(0),
            labels: metadata.labels,
            created: metadata.creation_timestamp,
            terminating: metadata.deletion_timestamp.is_some(),
            scheduled: scheduled
                .filter(|it| it.is(Truth::True))
                .and_then(|it| it.last_transition_time),
            started: status.start_time,
            phase: status.phase.unwrap_or_default(),
            finished,
            preempted: status.condition(ConditionType::DisruptionTarget).is_some_and(|condition| {
                condition.is(Truth::True) && condition.is_because("PreemptionByScheduler")
            }),
            unscheduled: unscheduled.map(|condition| {
                Box::new(Condition {
                    reason: condition.reason.as_deref().unwrap_or_default().into(),
                    message: condition.message.as_deref().unwrap_or_default().into(),
                    last_transition: condition.last_transition_time.unwrap_or_default(),
                })
            }),
            nominated_node: non_empty(status.nominated_node_name),
        }
    }
}
