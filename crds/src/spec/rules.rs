//! The arguments of the plugin Rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A condition that a node must meet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FilterRule {
    /// What errors and advice call it.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// CEL over pod and node that gives a bool. A node for which it is false is rejected.
    #[schemars(length(min = 1, max = 4096))]
    pub expression: String,
    /// What a pod's message says of the rejected nodes, after their number. Defaults to one that
    /// names the rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub message: Option<String>,
}

/// A preference among nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ScoreRule {
    /// What errors and advice call it.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// CEL over pod and node that gives a number. The higher, the better the node.
    #[schemars(length(min = 1, max = 4096))]
    pub expression: String,
    /// Its weight among the scores. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub weight: Option<i32>,
}
