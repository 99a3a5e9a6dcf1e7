//! What berth reports about the nodes that a profile could empty.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which nodes could be emptied, and what keeps the next ones in use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConsolidationStatus {
    /// How many nodes could be emptied together, counting those that are being emptied.
    pub freeable_nodes: u32,
    /// The first of them, in the order in which they would be emptied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<FreeableNode>,
    /// The emptiest of the other nodes in use, each with a reason why it stays so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<BlockedNode>,
    /// The nodes that are being emptied now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub emptying: Vec<String>,
    /// Why the last attempt to empty a node was given up, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// A node whose pods all fit elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct FreeableNode {
    /// Its name.
    pub name: String,
    /// How many pods would move.
    pub pods: u32,
    /// The first of those moves.
    pub moves: Vec<PodMove>,
}

/// A pod that is evicted, and the node that its replacement gets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct PodMove {
    /// The pod, as namespace/name.
    pub pod: String,
    /// The node that it leaves.
    pub from: String,
    /// The node that it goes to.
    pub to: String,
}

/// A node that cannot be emptied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct BlockedNode {
    /// Its name.
    pub name: String,
    /// The first thing that was found in the way.
    pub reason: String,
}
