//! Conditions on a node's labels and name.

use berth_crds::is_label_value;
use serde::Deserialize;

use super::{List, Node, Operator, Requirement};

/// `spec.affinity.nodeAffinity`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub(crate) required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub(crate) preferred: List<Preference>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct Preference {
    pub(crate) weight: i32,
    #[serde(rename = "preference")]
    pub(crate) term: NodeTerm,
}

/// Terms of which one must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSelector {
    #[serde(rename = "nodeSelectorTerms")]
    pub(crate) terms: List<NodeTerm>,
}

impl NodeSelector {
    pub(crate) fn matches(&self, node: &Node) -> bool {
        self.terms.iter().any(|term| term.matches(node))
    }
}

/// Requirements that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "RawTerm")]
pub(crate) struct NodeTerm {
    pub(crate) on_labels: List<Requirement>,
    /// The API allows no other field than `metadata.name`.
    pub(crate) on_name: List<Requirement>,
    /// Why kube-scheduler cannot parse the term, which the API server accepts all the same.
    pub(crate) flaw: Option<Box<str>>,
}

impl NodeTerm {
    /// An empty or flawed term matches no node.
    pub(crate) fn can_match(&self) -> bool {
        self.flaw.is_none() && !(self.on_labels.is_empty() && self.on_name.is_empty())
    }

    pub(crate) fn matches(&self, node: &Node) -> bool {
        self.can_match()
            && self.on_labels.iter().all(|requirement| requirement.matches(&node.labels))
            && self.on_name.iter().all(|requirement| requirement.accepts(Some(&node.name)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawTerm {
    match_expressions: List<Requirement>,
    match_fields: List<Requirement>,
}

impl From<RawTerm> for NodeTerm {
    fn from(raw: RawTerm) -> Self {
        let mut expressions = raw.match_expressions.iter().enumerate();
        let flaw = expressions
            .find_map(|(at, it)| Some(format!("matchExpressions[{at}].{}", flaw(it)?).into()));
        Self { on_labels: raw.match_expressions, on_name: raw.match_fields, flaw }
    }
}

fn flaw(requirement: &Requirement) -> Option<String> {
    let numeric = matches!(requirement.operator, Operator::Gt | Operator::Lt);
    requirement.values.iter().enumerate().find_map(|(at, value)| {
        let cause = if numeric && value.parse::<i64>().is_err() {
            "for 'Gt', 'Lt' operators, the value must be an integer"
        } else if !is_label_value(value) {
            "not a valid label value"
        } else {
            return None;
        };
        Some(format!("values[{at}]: Invalid value: {value:?}: {cause}"))
    })
}
