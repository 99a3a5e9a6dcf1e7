//! What berth reports about a queue.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::Condition};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a queue's pods use, and how many wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulerQueueStatus {
    /// The generation that is in effect; -1 until berth has seen the queue.
    pub observed_generation: i64,
    /// What its pods on nodes request, of each resource that counts towards shares.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub used: BTreeMap<String, Quantity>,
    /// How much of that is above its guarantee.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub borrowed: BTreeMap<String, Quantity>,
    /// The largest part of the cluster that it borrows of any resource, divided by its weight. The
    /// queue with the lowest share is served first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<String>,
    /// How many of its pods wait for one of berth's profiles. Gated pods do not count.
    pub pending_pods: u32,
    /// Amounts as text, for the columns of `kubectl get`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<QueueSummary>,
    /// OverLimit: it uses more than its limit. Overcommitted: the cluster has less of a resource that
    /// it is guaranteed than all queues together are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl Default for SchedulerQueueStatus {
    fn default() -> Self {
        Self {
            observed_generation: -1,
            used: BTreeMap::new(),
            borrowed: BTreeMap::new(),
            share: None,
            pending_pods: 0,
            summary: None,
            conditions: Vec::new(),
        }
    }
}

/// A queue's amounts, each list in the form `cpu=4,nvidia.com/gpu=8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct QueueSummary {
    /// What it uses.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub used: String,
    /// Its guarantee.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub guaranteed: String,
    /// Its limit.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub limit: String,
}
