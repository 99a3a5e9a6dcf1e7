//! A profile as the engine takes it: validated, with defaults filled in and plugin lists merged.

use std::{collections::BTreeMap, fmt, time::Duration};

use k8s_openapi::{
    api::core::v1::{NodeAffinity, TopologySpreadConstraint},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use crate::{Cause, FieldError, FieldPath, Origin};
pub use crate::{
    extension_point::ExtensionPoint,
    spec::{Explain, Route},
};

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
    /// In the order in which they are called: the ignorable ones last.
    pub extenders: Vec<Extender>,
    /// The pods to send here without their naming it. Its selectors are valid.
    pub route: Option<Route>,
    /// What the owner of a pod is told.
    pub explain: Explain,
    /// How running pods are moved, if they are.
    pub consolidation: Option<ConsolidationArgs>,
    /// The name and generation of the SchedulerProfile that it comes from, for the records of its
    /// decisions. Whoever has read that object fills it in.
    pub source: Option<(String, i64)>,
    /// Whether it only stands in for another scheduler, which knows no SchedulerQueues.
    pub is_stand_in: bool,
    /// The names in `spec.pluginConfig`, in order.
    pub(crate) configured: Vec<String>,
}

impl Profile {
    /// The plugins that run at `point`, in order.
    pub fn plugins_at(&self, point: ExtensionPoint) -> &[EnabledPlugin] {
        self.plugins.get(&point).map_or(&[], Vec::as_slice)
    }

    /// Coscheduling's arguments, if the profile schedules gangs.
    pub fn gangs(&self) -> Option<GangArgs> {
        let mut plugins = self.plugins_at(ExtensionPoint::PreFilter).iter();
        plugins.any(|plugin| plugin.name == crate::catalog::GANGS).then_some(self.args.gangs)
    }

    /// The error with which a plugin refuses its `args.custom`, or the lack of them.
    pub fn custom_args_error(&self, plugin: &str, message: impl fmt::Display) -> FieldError {
        let list = FieldPath::spec().field("pluginConfig");
        let path = match self.configured.iter().position(|name| name == plugin) {
            Some(index) => list.index(index).field("args").field("custom"),
            None => list,
        };
        path.error(Cause::Other(format!("{plugin}: {message}")))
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
    /// NodeResourcesFit's arguments.
    pub fit: FitArgs,
    /// The resources that NodeResourcesBalancedAllocation keeps level.
    pub balanced_resources: Vec<String>,
    /// The resources that Fragmentation keeps usable, each with its weight.
    pub fragmentation_resources: Vec<(String, u8)>,
    /// What NodeAffinity adds to every pod's own affinity.
    pub added_affinity: Option<NodeAffinity>,
    /// DefaultPreemption's arguments.
    pub preemption: PreemptionArgs,
    /// What PodTopologySpread applies to pods without constraints.
    pub spread_defaults: SpreadDefaults,
    /// InterPodAffinity's arguments.
    pub inter_pod_affinity: InterPodAffinityArgs,
    /// VolumeBinding's curve, as that of [`Strategy::RequestedToCapacityRatio`], if the spec has one.
    pub volume_shape: Option<Vec<(u8, u8)>>,
    /// How long VolumeBinding waits for volumes to be bound.
    pub volume_bind_timeout: Duration,
    /// How long DynamicResources may search one node; zero means without limit.
    pub device_filter_timeout: Duration,
    /// How long DynamicResources waits for devices to meet their binding conditions.
    pub device_binding_timeout: Duration,
    /// The arguments of the plugin Rules.
    pub rules: RulesArgs,
    /// Coscheduling's arguments.
    pub gangs: GangArgs,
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
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PreemptionArgs {
    /// The share of nodes, from 0 to 100, among which victims are sought.
    pub min_candidate_nodes_percentage: u8,
    /// The least number of nodes among which victims are sought.
    pub min_candidate_nodes_absolute: u32,
    /// Whether a disruption budget forbids evictions, rather than only discouraging them.
    pub enforce_disruption_budgets: bool,
    /// Whether DaemonSets' pods are never evicted.
    pub protect_daemon_sets: bool,
    /// Pods with these labels are never evicted.
    pub protected_labels: Option<LabelSelector>,
}

/// The arguments of the plugin Rules. Their CEL has not been compiled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RulesArgs {
    /// Conditions that a node must meet.
    pub filters: Vec<FilterRule>,
    /// Preferences among nodes.
    pub scores: Vec<ScoreRule>,
}

/// A condition that a node must meet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FilterRule {
    /// Unique among a profile's rules.
    pub name: String,
    /// CEL that gives a bool.
    pub expression: String,
    /// Why a node for which it is false is rejected.
    pub message: String,
}

/// A preference among nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScoreRule {
    /// Unique among a profile's rules.
    pub name: String,
    /// CEL that gives a number.
    pub expression: String,
    /// From 1 to 100.
    pub weight: u8,
}

/// Coscheduling's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GangArgs {
    /// How long nodes stay reserved for members that are slow to be bound, unless their PodGroup
    /// sets its own timeout.
    pub timeout: Duration,
    /// How long a gang that did not fit is left alone.
    pub backoff: Duration,
    /// How long a gang waits before room that comes free is held for it, if that ever happens.
    pub starvation_timeout: Option<Duration>,
    /// Whether a gang that preemption breaks loses all its members.
    pub is_evicted_whole: bool,
}

/// The constraints of a pod that has none of its own.
#[derive(Clone, Debug, PartialEq)]
pub enum SpreadDefaults {
    /// kube-scheduler's defaults, which spread softly over hosts and zones.
    System,
    /// The constraints that the profile lists. They have no label selector.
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

/// An HTTP service that takes part in decisions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extender {
    /// Its position in `spec.extenders`.
    pub index: usize,
    /// The origin of its URL, which `--allow-extender` must name.
    pub origin: Origin,
    /// The origin and a path without a trailing slash. A call goes to `{url_prefix}/{verb}`.
    pub url_prefix: String,
    /// The call that rejects nodes.
    pub filter_verb: Option<String>,
    /// The call that scores nodes.
    pub prioritize_verb: Option<String>,
    /// The call that narrows preemption's candidates.
    pub preempt_verb: Option<String>,
    /// The call that binds. At most one extender of a profile has one.
    pub bind_verb: Option<String>,
    /// What its scores are multiplied by: positive if it scores, else 0.
    pub weight: i32,
    /// How long one call may take; never zero.
    pub timeout: Duration,
    /// Whether it is sent nodes' names instead of nodes.
    pub node_cache_capable: bool,
    /// It is called for pods that name one of these; if there are none, for every pod.
    pub managed_resources: Vec<String>,
    /// Whether scheduling goes on without it when a call fails.
    pub ignorable: bool,
    /// Applies if the origin is https.
    pub tls: ExtenderTls,
}

/// How an extender is verified, and how berth identifies itself to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExtenderTls {
    /// Whether its certificate goes unverified.
    pub insecure: bool,
    /// The name that its certificate must hold, if not the origin's host.
    pub server_name: Option<String>,
    /// A Secret in berth's namespace that holds `tls.crt` and `tls.key`, `ca.crt`, or all three.
    pub secret_name: Option<String>,
    /// The authorities to trust, in place of the Secret's `ca.crt`.
    pub ca_pem: Option<Vec<u8>>,
    /// berth's certificate, in place of the Secret's `tls.crt`.
    pub cert_pem: Option<Vec<u8>>,
}

/// `spec.consolidation`, with its defaults.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ConsolidationArgs {
    /// Whether pods are moved, and not only reported.
    pub evicts: bool,
    /// How long a pod must have run.
    pub after: Duration,
    /// How long one move may take.
    pub timeout: Duration,
    /// How many nodes are emptied at a time.
    pub max_nodes: usize,
    /// The sorts of pod that are moved although they are not by default.
    pub also_move: Vec<crate::spec::Movable>,
}

impl Default for ConsolidationArgs {
    fn default() -> Self {
        let (after, timeout) = (Duration::from_secs(600), Duration::from_secs(600));
        Self { evicts: false, after, timeout, max_nodes: 3, also_move: Vec::new() }
    }
}
