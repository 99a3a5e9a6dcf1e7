//! A profile as the engine takes it: validated, with defaults filled in and plugin lists merged.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::{NodeAffinity, TopologySpreadConstraint};

/// A place in the scheduling cycle at which plugins run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ExtensionPoint {
    /// Holds a pod back from the queue.
    PreEnqueue,
    /// Orders the queue.
    QueueSort,
    /// Looks at the pod once, before any node.
    PreFilter,
    /// Rejects nodes.
    Filter,
    /// Runs when no node is left.
    PostFilter,
    /// Looks at the pod once, before scoring.
    PreScore,
    /// Ranks the nodes that are left.
    Score,
    /// Sets aside what the pod needs on the chosen node.
    Reserve,
    /// Allows, delays or refuses the binding.
    Permit,
    /// Prepares what must exist before the binding.
    PreBind,
    /// Binds the pod.
    Bind,
    /// Learns that the pod is bound.
    PostBind,
}

/// A valid profile.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// The `spec.schedulerName` of the pods that it places.
    pub scheduler_name: String,
    /// From 0 to 100, where 0 is kube-scheduler's adaptive rule.
    pub percentage_of_nodes_to_score: u8,
    /// The plugins at each point, in the order in which they run.
    pub plugins: BTreeMap<ExtensionPoint, Vec<EnabledPlugin>>,
    /// The plugins' arguments.
    pub args: Args,
}

impl Profile {
    /// The plugins that run at `point`, in order.
    pub fn plugins_at(&self, point: ExtensionPoint) -> &[EnabledPlugin] {
        self.plugins.get(&point).map_or(&[], Vec::as_slice)
    }
}

/// A plugin at one extension point.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EnabledPlugin {
    /// The name under which it is registered.
    pub name: String,
    /// What its score is multiplied by; 1 at every point but Score.
    pub weight: i32,
}

/// The arguments of every plugin, enabled or not.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Args {
    /// NodeResourcesFit's.
    pub fit: FitArgs,
    /// The resources that NodeResourcesBalancedAllocation keeps level.
    pub balanced_resources: Vec<String>,
    /// What NodeAffinity adds to every pod's own affinity.
    pub added_affinity: Option<NodeAffinity>,
    /// DefaultPreemption's.
    pub preemption: PreemptionArgs,
    /// What PodTopologySpread applies to pods without constraints.
    pub spread_defaults: SpreadDefaults,
    /// InterPodAffinity's.
    pub inter_pod_affinity: InterPodAffinityArgs,
    /// How long VolumeBinding waits for volumes to be bound.
    pub volume_bind_timeout: Duration,
    /// How long DynamicResources may search one node; zero means without limit.
    pub device_filter_timeout: Duration,
    /// `args.custom` of other crates' plugins, by plugin name.
    pub custom: BTreeMap<String, serde_json::Value>,
}

/// NodeResourcesFit's arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FitArgs {
    /// Extended resources that the filter does not check.
    pub ignored_resources: Vec<String>,
    /// Groups of extended resources that the filter does not check.
    pub ignored_resource_groups: Vec<String>,
    /// How a resource's use becomes a score.
    pub strategy: Strategy,
    /// The resources that are scored, each with a weight from 1 to 100.
    pub resources: Vec<(String, u8)>,
}

/// How NodeResourcesFit scores one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// The emptier the better.
    LeastAllocated,
    /// The fuller the better.
    MostAllocated,
    /// Along a curve of at least one point: utilization (0 to 100, rising) and score (0 to 10).
    RequestedToCapacityRatio(Vec<(u8, u8)>),
}

/// DefaultPreemption's arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PreemptionArgs {
    /// The share of nodes, from 0 to 100, among which victims are sought.
    pub min_candidate_nodes_percentage: u8,
    /// The least number of nodes among which victims are sought.
    pub min_candidate_nodes_absolute: u32,
}

/// The constraints of a pod that has none of its own.
#[derive(Clone, Debug, PartialEq)]
pub enum SpreadDefaults {
    /// kube-scheduler's: soft spreading over hosts and zones.
    System,
    /// These, which have no selector.
    List(Vec<TopologySpreadConstraint>),
}

/// InterPodAffinity's arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InterPodAffinityArgs {
    /// What a placed pod's required affinity adds to the score, from 0 to 100.
    pub hard_pod_affinity_weight: u8,
    /// Whether placed pods' terms are left out for a pod without preferred terms.
    pub ignore_preferred_terms_of_existing_pods: bool,
}
