//! What berth reports about a profile.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ConsolidationStatus, schema};

/// Whether the scheduler runs, with which plugins, and why pods wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulerProfileStatus {
    /// The diagnostics in short: a line for each of the five largest groups, with its first advice.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<String>,
    /// The generation that the conditions are about; -1 until berth has seen the profile.
    pub observed_generation: i64,
    /// The generation of the spec that is scheduling: the last good one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving_generation: Option<i64>,
    /// The name that pods give in `spec.schedulerName`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_name: Option<String>,
    /// The release of Kubernetes whose kube-scheduler berth decides as, such as 1.36.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// Ready: the current spec is in effect. Serving: some spec is. Stalled and Reconciling are
    /// present while they are true.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Settings that are valid and probably do not do what was meant.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// How many pods wait for this scheduler.
    pub pending_pods: u32,
    /// Pods that cannot be placed, grouped by cause. Only the largest groups, the largest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
    /// Which nodes could be emptied. It is present whenever the spec asks for consolidation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consolidation: Option<ConsolidationStatus>,
    /// The plugins in effect at each extension point, in the order in which they run.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<String, Vec<String>>,
    /// The weight in effect of each plugin that scores.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub score_weights: BTreeMap<String, i32>,
    /// The spec of servingGeneration, from which scheduling goes on after a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::OpenObject>")]
    pub last_good_spec: Option<serde_json::Value>,
}

impl Default for SchedulerProfileStatus {
    fn default() -> Self {
        Self {
            advice: Vec::new(),
            observed_generation: -1,
            serving_generation: None,
            scheduler_name: None,
            kubernetes_version: None,
            conditions: Vec::new(),
            warnings: Vec::new(),
            pending_pods: 0,
            diagnostics: Vec::new(),
            consolidation: None,
            plugins: BTreeMap::new(),
            score_weights: BTreeMap::new(),
            last_good_spec: None,
        }
    }
}

/// Pods that wait for the same cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Diagnostic {
    /// How many pods.
    pub count: u32,
    /// When the first of them was found not to fit.
    pub since: Time,
    /// What the pods' PodScheduled condition says.
    pub message: String,
    /// The reasons for which nodes were rejected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<DiagnosticCause>,
    /// A few of the pods, as namespace/name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub example_pods: Vec<String>,
    /// A few of the workloads that own them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<String>,
    /// The smallest changes that would let a pod in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<String>,
}

impl Diagnostic {
    /// A diagnostic without causes, examples or advice.
    pub fn new(count: u32, since: Time, message: String) -> Self {
        Self {
            count,
            since,
            message,
            causes: Vec::new(),
            example_pods: Vec::new(),
            workloads: Vec::new(),
            advice: Vec::new(),
        }
    }
}

/// One reason for which nodes were rejected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DiagnosticCause {
    /// The plugin that rejected them.
    pub plugin: String,
    /// Its reason.
    pub reason: String,
    /// How many nodes.
    pub nodes: u32,
}

impl DiagnosticCause {
    /// Records that `plugin` rejected this number of `nodes` for `reason`.
    pub fn new(plugin: String, reason: String, nodes: u32) -> Self {
        Self { plugin, reason, nodes }
    }
}

/// The conditions of a profile, as kstatus reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConditionType {
    /// The current spec is in effect.
    Ready,
    /// Some spec is in effect: the current one, or the last good one.
    Serving,
    /// The current spec cannot take effect until someone acts. Present only while true.
    Stalled,
    /// The current spec is about to take effect. Present only while true.
    Reconciling,
}

impl ConditionType {
    /// Its name in `status.conditions`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::Serving => "Serving",
            Self::Stalled => "Stalled",
            Self::Reconciling => "Reconciling",
        }
    }
}

impl SchedulerProfileStatus {
    /// The condition of this type, if it is present.
    pub fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_.as_str())
    }

    /// Whether the condition is present and true.
    pub fn is(&self, type_: ConditionType) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }

    /// Sets a condition for `self.observed_generation`. Its transition time becomes `now` only if
    /// its status flips, so setting it again changes nothing. A false `Stalled` or `Reconciling`
    /// is removed.
    pub fn set_condition(
        &mut self,
        type_: ConditionType,
        holds: bool,
        reason: &str,
        message: &str,
        now: &Time,
    ) {
        if !holds && matches!(type_, ConditionType::Stalled | ConditionType::Reconciling) {
            self.conditions.retain(|condition| condition.type_ != type_.as_str());
            return;
        }
        let status = if holds { "True" } else { "False" };
        let unflipped = self.condition(type_).filter(|old| old.status == status);
        let condition = Condition {
            type_: type_.as_str().to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            observed_generation: Some(self.observed_generation),
            last_transition_time: unflipped.map_or(now, |old| &old.last_transition_time).clone(),
        };
        match self.conditions.iter_mut().find(|old| old.type_ == condition.type_) {
            Some(old) => *old = condition,
            None => self.conditions.push(condition),
        }
    }
}
