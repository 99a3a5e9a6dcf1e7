//! A profile as users write it. The comments on these types are what `kubectl explain` prints.

mod args;
mod consolidation;
mod extender;
mod root;
mod rules;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{args::*, consolidation::*, extender::*, rules::*};
use crate::{SchedulerProfileStatus, extension_point::ExtensionPoint, schema};

/// How pods are placed: an entry of KubeSchedulerConfiguration's `profiles`, with its extenders.
/// An empty spec means kube-scheduler's defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "scheduling.berth.dev",
    version = "v1alpha1",
    kind = "SchedulerProfile",
    doc = "A scheduler that berth runs, for the pods that name it in `spec.schedulerName`.",
    shortname = "sprof",
    status = "SchedulerProfileStatus",
    schema = "manual",
    derive = "PartialEq",
    printcolumn = r#"{"name": "Scheduler", "type": "string", "jsonPath": ".status.schedulerName"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Serving", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Serving\")].status"}"#,
    printcolumn = r#"{"name": "Pending", "type": "integer", "jsonPath": ".status.pendingPods"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulerProfileSpec {
    /// The name that pods give in `spec.schedulerName`. Defaults to the object's name. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub scheduler_name: Option<String>,
    /// The search for nodes stops once this share of all nodes, and at least 100, is found to fit.
    /// 0 is kube-scheduler's adaptive rule. Defaults to 100, or to 0 if an extender gets whole nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub percentage_of_nodes_to_score: Option<i32>,
    /// Changes to kube-scheduler's default plugins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugins: Plugins,
    /// The plugins' arguments, at most one entry for each plugin.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub plugin_config: Vec<PluginConfig>,
    /// HTTP services that take part in decisions. berth must be started with `--allow-extender`
    /// for the origin of each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-validations" = schema::extenders_rules()))]
    pub extenders: Vec<Extender>,
    /// Sends new pods that name no other scheduler to this one. berth must be started with
    /// `--allow-routing`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Route>,
    /// What the owner of a pod is told, beyond what kube-scheduler says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub explain: Explain,
    /// Moves running pods, so that nodes become empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consolidation: Option<Consolidation>,
}

impl SchedulerProfileSpec {
    /// The scheduler's name, for a spec in an object called `object_name`.
    pub fn scheduler_name_or<'a>(&'a self, object_name: &'a str) -> &'a str {
        self.scheduler_name.as_deref().unwrap_or(object_name)
    }
}

/// Plugins to turn on and off, everywhere or at one extension point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Plugins {
    /// Applies at every point that a plugin implements. A point's own lists take precedence.
    #[serde(skip_serializing_if = "is_default")]
    pub multi_point: PluginSet,
    /// Plugins that hold a pod back from the queue.
    #[serde(skip_serializing_if = "is_default")]
    pub pre_enqueue: PluginSet,
    /// The one plugin that orders the queue.
    #[serde(skip_serializing_if = "is_default")]
    pub queue_sort: PluginSet,
    /// Plugins that look at the pod once, before any node.
    #[serde(skip_serializing_if = "is_default")]
    pub pre_filter: PluginSet,
    /// Plugins that reject nodes. The first to reject a node gives the reason that is reported.
    #[serde(skip_serializing_if = "is_default")]
    pub filter: PluginSet,
    /// Plugins that run when no node is left, such as preemption.
    #[serde(skip_serializing_if = "is_default")]
    pub post_filter: PluginSet,
    /// Plugins that look at the pod once, before scoring.
    #[serde(skip_serializing_if = "is_default")]
    pub pre_score: PluginSet,
    /// Plugins that rank the nodes that are left.
    #[serde(skip_serializing_if = "is_default")]
    pub score: PluginSet,
    /// Plugins that set aside what the pod needs on the chosen node.
    #[serde(skip_serializing_if = "is_default")]
    pub reserve: PluginSet,
    /// Plugins that allow, delay or refuse the binding.
    #[serde(skip_serializing_if = "is_default")]
    pub permit: PluginSet,
    /// Plugins that prepare what must exist before the binding.
    #[serde(skip_serializing_if = "is_default")]
    pub pre_bind: PluginSet,
    /// Plugins that bind the pod. At least one is needed.
    #[serde(skip_serializing_if = "is_default")]
    pub bind: PluginSet,
    /// Plugins that learn that the pod is bound.
    #[serde(skip_serializing_if = "is_default")]
    pub post_bind: PluginSet,
    /// Accepted so that kube-scheduler's configuration can be pasted; it has no effect.
    #[serde(skip_serializing_if = "is_default")]
    pub placement_generate: PluginSet,
    /// Accepted so that kube-scheduler's configuration can be pasted; it has no effect.
    #[serde(skip_serializing_if = "is_default")]
    pub placement_score: PluginSet,
    /// Accepted so that kube-scheduler's configuration can be pasted; it has no effect.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_group_post_filter: PluginSet,
}

impl Plugins {
    /// The changes at one point.
    pub fn at(&self, point: ExtensionPoint) -> &PluginSet {
        match point {
            ExtensionPoint::PreEnqueue => &self.pre_enqueue,
            ExtensionPoint::QueueSort => &self.queue_sort,
            ExtensionPoint::PreFilter => &self.pre_filter,
            ExtensionPoint::Filter => &self.filter,
            ExtensionPoint::PostFilter => &self.post_filter,
            ExtensionPoint::PreScore => &self.pre_score,
            ExtensionPoint::Score => &self.score,
            ExtensionPoint::Reserve => &self.reserve,
            ExtensionPoint::Permit => &self.permit,
            ExtensionPoint::PreBind => &self.pre_bind,
            ExtensionPoint::Bind => &self.bind,
            ExtensionPoint::PostBind => &self.post_bind,
        }
    }
}

/// Changes to a list of plugins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct PluginSet {
    /// Plugins to run beside the defaults, or defaults to give another weight or place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub enabled: Vec<Plugin>,
    /// Defaults to leave out; "*" means all of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub disabled: Vec<Plugin>,
}

/// A plugin, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Plugin {
    /// The plugin's name, such as NodeResourcesFit.
    #[schemars(length(min = 1, max = 128))]
    pub name: String,
    /// What its score is multiplied by. Absent or 0 means 1, whatever the plugin's default is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i32>,
}

/// The pods to route. Both selectors must match; one that is absent or empty matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Route {
    /// Selects by the labels of the pod's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// Selects by the pod's own labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_selector: Option<LabelSelector>,
    /// Takes only this share of the selected workloads. The pods of one controller or gang go the
    /// same way, and raising it only adds workloads. Defaults to 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub percentage: Option<i32>,
}

/// Answers that can be read with rights in the pod's namespace alone. They name nodes, their labels
/// and their taints, but nothing of another namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Explain {
    /// Each bound pod gets the annotation scheduling.berth.dev/decision, which says how many nodes
    /// fitted and how the best of them scored. Defaults to false.
    #[serde(skip_serializing_if = "is_default")]
    pub placements: bool,
    /// Each waiting pod gets its advice in an Event with the reason SchedulingAdvice, and each
    /// victim's Event says who needed its room. Defaults to false.
    #[serde(skip_serializing_if = "is_default")]
    pub advice: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
