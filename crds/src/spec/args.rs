//! Plugins' arguments.
//!
//! A structural schema cannot choose a type by `name`, so one struct holds every plugin's fields,
//! and [`OWNERS`] says whose each is.

use k8s_openapi::{
    api::core::v1::{NodeAffinity, TopologySpreadConstraint},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::{FilterRule, ScoreRule};
use crate::schema;

/// Each field of [`PluginArgs`] that belongs to a built-in plugin, with that plugin. One that several
/// take has a row for each, and they follow each other.
const OWNERS: [(&str, &str); 26] = [
    ("ignoredResources", "NodeResourcesFit"),
    ("ignoredResourceGroups", "NodeResourcesFit"),
    ("scoringStrategy", "NodeResourcesFit"),
    ("resources", "NodeResourcesBalancedAllocation"),
    ("resources", "Fragmentation"),
    ("addedAffinity", "NodeAffinity"),
    ("minCandidateNodesPercentage", "DefaultPreemption"),
    ("minCandidateNodesAbsolute", "DefaultPreemption"),
    ("enforceDisruptionBudgets", "DefaultPreemption"),
    ("protectedPods", "DefaultPreemption"),
    ("filters", "Rules"),
    ("scores", "Rules"),
    ("defaultingType", "PodTopologySpread"),
    ("defaultConstraints", "PodTopologySpread"),
    ("hardPodAffinityWeight", "InterPodAffinity"),
    ("ignorePreferredTermsOfExistingPods", "InterPodAffinity"),
    ("shape", "VolumeBinding"),
    ("bindTimeoutSeconds", "VolumeBinding"),
    ("filterTimeout", "DynamicResources"),
    ("bindingTimeout", "DynamicResources"),
    ("permitWaitingTimeSeconds", "Coscheduling"),
    ("podGroupBackoffSeconds", "Coscheduling"),
    ("starvationTimeoutSeconds", "Coscheduling"),
    ("disruptionMode", "Coscheduling"),
    ("podGroupRejectPercentage", "Coscheduling"),
    ("deniedPGExpirationTimeSeconds", "Coscheduling"),
];

/// Each of those fields once, with its plugins.
pub(crate) fn owners() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    let rows = OWNERS.chunk_by(|one, next| one.0 == next.0);
    rows.map(|rows| (rows[0].0, rows.iter().map(|(_, owner)| *owner).collect()))
}

/// One plugin's arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::plugin_config_rules(owners())))]
#[non_exhaustive]
pub struct PluginConfig {
    /// The plugin's name, such as NodeResourcesFit.
    #[schemars(length(min = 1, max = 128))]
    pub name: String,
    /// The arguments. Each field's description starts with the plugin that takes it.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub args: PluginArgs,
}

/// The arguments of any plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PluginArgs {
    /// Accepted so that kube-scheduler's configuration can be pasted; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub api_version: Option<String>,
    /// If given, the plugin's name followed by "Args".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 132))]
    pub kind: Option<String>,

    /// NodeResourcesFit: extended resources that the filter does not check. They are still
    /// counted, for scoring and for other profiles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 317)))]
    #[schemars(extend("x-kubernetes-validations" = schema::ignored_resources_rules()))]
    pub ignored_resources: Vec<String>,
    /// NodeResourcesFit: groups of extended resources that the filter does not check. A group is
    /// exactly the text before the slash: example.com covers example.com/gpu.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 317)))]
    #[schemars(extend("x-kubernetes-validations" = schema::ignored_groups_rules()))]
    pub ignored_resource_groups: Vec<String>,
    /// NodeResourcesFit: how nodes are ranked. Defaults to LeastAllocated on cpu and memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scoring_strategy: Option<ScoringStrategy>,

    /// NodeResourcesBalancedAllocation: the resources whose use is kept level, each with a weight
    /// of 1. Defaults to cpu and memory. Fragmentation: the extended resources that are kept usable.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub resources: Vec<ResourceWeight>,

    /// NodeAffinity: applies to every pod, on top of the pod's own node affinity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_affinity: Option<NodeAffinity>,

    /// DefaultPreemption: the share of nodes among which victims are sought. Defaults to 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub min_candidate_nodes_percentage: Option<i32>,
    /// DefaultPreemption: the least number of nodes among which victims are sought. Defaults
    /// to 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub min_candidate_nodes_absolute: Option<i32>,
    /// DefaultPreemption: never evict more pods than their PodDisruptionBudgets allow, where
    /// kube-scheduler only prefers not to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforce_disruption_budgets: Option<bool>,
    /// DefaultPreemption: pods that are never evicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protected_pods: Option<ProtectedPods>,

    /// PodTopologySpread: where the constraints of a pod that has none come from. System, the
    /// default, spreads softly over hosts and zones; List uses defaultConstraints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defaulting_type: Option<DefaultingType>,
    /// PodTopologySpread: the constraints of a pod that has none, without labelSelector. Needs
    /// defaultingType List.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub default_constraints: Vec<TopologySpreadConstraint>,

    /// InterPodAffinity: what a placed pod's required affinity for the new pod adds to the score.
    /// Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub hard_pod_affinity_weight: Option<i32>,
    /// InterPodAffinity: do not score placed pods' terms for a pod without preferred terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignore_preferred_terms_of_existing_pods: Option<bool>,

    /// VolumeBinding: the score for how full the pod's claims would leave a node's storage, as points
    /// in order of rising utilization. From Kubernetes 1.37 it defaults to a line from 10 down to 0.
    /// Before that, storage is scored only if this is given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 101))]
    pub shape: Vec<CurvePoint>,
    /// VolumeBinding: how long to wait for a pod's volumes to be bound. Defaults to 600.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2_147_483_647))]
    pub bind_timeout_seconds: Option<i64>,

    /// DynamicResources: how long the search for devices may take, counted in steps. Defaults to
    /// 10s; 0s allows the most.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub filter_timeout: Option<String>,
    /// DynamicResources: how long allocated devices may take to meet their binding conditions.
    /// Defaults to 10m, and is at least 1s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub binding_timeout: Option<String>,

    /// Coscheduling: how long room is held for a gang whose members are slow to be bound, unless
    /// its PodGroup sets scheduleTimeoutSeconds. Absent or 0 means 60.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2_147_483_647))]
    pub permit_waiting_time_seconds: Option<i64>,
    /// Coscheduling: how long a gang that did not fit is left alone. Defaults to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2_147_483_647))]
    pub pod_group_backoff_seconds: Option<i64>,
    /// Coscheduling: how long a gang waits before room that comes free is held for it. Absent means
    /// never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 2_147_483_647))]
    pub starvation_timeout_seconds: Option<i64>,
    /// Coscheduling: with All, a gang that preemption would leave with fewer than minMember pods is
    /// evicted whole. Defaults to Single, with which its other members keep running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption_mode: Option<DisruptionMode>,
    /// Coscheduling: accepted so that scheduler-plugins' profiles can be pasted; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub pod_group_reject_percentage: Option<i32>,
    /// Coscheduling: accepted so that scheduler-plugins' profiles can be pasted; it has no effect.
    #[serde(rename = "deniedPGExpirationTimeSeconds", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2_147_483_647))]
    pub denied_pg_expiration_time_seconds: Option<i64>,

    /// Rules: conditions that a node must meet, in CEL.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub filters: Vec<FilterRule>,
    /// Rules: preferences among nodes, in CEL.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub scores: Vec<ScoreRule>,

    /// Any plugin that is not built in: its arguments, in a form of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::OpenObject>")]
    pub custom: Option<serde_json::Value>,
}

/// Pods that preemption leaves alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProtectedPods {
    /// Those that a DaemonSet controls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daemon_sets: Option<bool>,
    /// Those with these labels, in any namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

/// How the use of a node's resources becomes its score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::scoring_strategy_rules()))]
#[non_exhaustive]
pub struct ScoringStrategy {
    /// LeastAllocated spreads, MostAllocated packs, RequestedToCapacityRatio follows a curve.
    pub r#type: ScoringStrategyType,
    /// The resources that are scored. Defaults to cpu and memory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub resources: Vec<ResourceWeight>,
    /// The curve that RequestedToCapacityRatio needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_to_capacity_ratio: Option<Curve>,
}

/// A way of scoring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "comments would turn the schema's enum into a oneOf")]
#[non_exhaustive]
pub enum ScoringStrategyType {
    #[default]
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
}

/// A source of default spread constraints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "comments would turn the schema's enum into a oneOf")]
#[non_exhaustive]
pub enum DefaultingType {
    System,
    List,
}

/// What becomes of the other members of a gang that preemption breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "comments would turn the schema's enum into a oneOf")]
#[non_exhaustive]
pub enum DisruptionMode {
    Single,
    All,
}

/// A resource, and how much it counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ResourceWeight {
    /// The resource, such as cpu or example.com/gpu.
    #[schemars(length(min = 1, max = 317))]
    pub name: String,
    /// Its weight among the resources. Absent or 0 means 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub weight: Option<i64>,
}

/// A score for each utilization.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Curve {
    /// Points joined by straight lines, in order of rising utilization.
    #[schemars(length(min = 1, max = 101))]
    pub shape: Vec<CurvePoint>,
}

/// A point of a curve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CurvePoint {
    /// The percentage of the resource that would be requested with the pod on the node.
    #[serde(default)]
    #[schemars(range(min = 0, max = 100))]
    pub utilization: i32,
    /// The score there.
    #[serde(default)]
    #[schemars(range(min = 0, max = 10))]
    pub score: i32,
}
