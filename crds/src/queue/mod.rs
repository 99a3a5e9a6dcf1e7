//! The `SchedulerQueue` API: a team's part of the cluster. The comments on these types are what
//! `kubectl explain` prints.

mod schema;
mod status;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::status::{QueueSummary, SchedulerQueueStatus};

/// The label with which a pod chooses among the queues that select its namespace.
pub const QUEUE_LABEL: &str = "scheduling.berth.dev/queue";

/// What the pods of some namespaces are sure to get, and may use at most. All profiles share it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "scheduling.berth.dev",
    version = "v1alpha1",
    kind = "SchedulerQueue",
    doc = "A team's part of the cluster: a guarantee, a limit, and a weight for what is left over.",
    shortname = "squeue",
    status = "SchedulerQueueStatus",
    schema = "manual",
    derive = "PartialEq",
    printcolumn = r#"{"name": "Used", "type": "string", "jsonPath": ".status.summary.used"}"#,
    printcolumn = r#"{"name": "Guaranteed", "type": "string", "jsonPath": ".status.summary.guaranteed"}"#,
    printcolumn = r#"{"name": "Limit", "type": "string", "jsonPath": ".status.summary.limit"}"#,
    printcolumn = r#"{"name": "Share", "type": "string", "jsonPath": ".status.share"}"#,
    printcolumn = r#"{"name": "Pending", "type": "integer", "jsonPath": ".status.pendingPods"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Weight", "type": "integer", "priority": 1, "jsonPath": ".spec.weight"}"#
)]
#[schemars(extend("x-kubernetes-validations" = schema::spec_rules()))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulerQueueSpec {
    /// The namespaces whose pods are in this queue. An empty selector takes what no other queue does,
    /// except kube-system and pods of a system-critical priority.
    pub namespace_selector: LabelSelector,
    /// What the queue can take back from others at any time, by resource. While it is idle, it is
    /// lent.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::amounts")]
    pub guaranteed: BTreeMap<String, Quantity>,
    /// The most that its pods may use together, by resource. A resource that is not named has no
    /// limit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::amounts")]
    pub limit: BTreeMap<String, Quantity>,
    /// Room above the guarantees is divided in proportion to the weights. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub weight: Option<i32>,
    /// How long its pods are safe from other queues after they start, such as 10m or 1h30m.
    /// Defaults to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32), regex(pattern = schema::DURATION_PATTERN))]
    pub min_runtime: Option<String>,
}
