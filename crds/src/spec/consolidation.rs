//! Moving running pods, so that nodes become empty.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Finds the nodes whose pods all fit on other nodes that are in use, and may empty them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Consolidation {
    /// With Report, the status says what could be done. With Evict, berth does it, if it was started
    /// with `--allow-consolidation`. Defaults to Report.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "ConsolidationMode")]
    pub mode: Option<ConsolidationMode>,
    /// How long a pod must have run before it is moved. Defaults to 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub after: Option<String>,
    /// How long a move may take until its new pod is Ready. Defaults to 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub timeout: Option<String>,
    /// How many nodes are emptied at a time. Defaults to 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 20))]
    pub max_nodes: Option<i32>,
    /// Pods that are otherwise never moved: those of Jobs, members of Gangs, pods with LocalData, and
    /// the LastReplicas of their workloads that are Ready.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4))]
    pub also_move: Vec<Movable>,
}

/// Whether pods are moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "comments would turn the schema's enum into a oneOf")]
#[non_exhaustive]
pub enum ConsolidationMode {
    Report,
    Evict,
}

/// A sort of pod that is moved only if the profile says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "comments would turn the schema's enum into a oneOf")]
#[non_exhaustive]
pub enum Movable {
    Jobs,
    Gangs,
    LocalData,
    LastReplicas,
}
