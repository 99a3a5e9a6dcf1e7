//! How a slice, or a device of it, chooses its nodes.

use serde::Deserialize;

use crate::{Node, Symbol, object::NodeSelector};

/// The nodes that can use a device, or a slice's devices.
#[derive(Debug, PartialEq)]
pub(crate) enum Reach {
    Node(Symbol),
    /// With the selector as it was written, for allocations to repeat.
    Selected(NodeSelector, serde_json::Value),
    Everywhere,
    /// Each of the slice's devices says. One that does not reaches no node.
    PerDevice,
}

impl Reach {
    pub(crate) fn includes(&self, node: &Node) -> bool {
        match self {
            Self::Node(name) => *name == node.name,
            Self::Selected(selector, _) => selector.matches(node),
            Self::Everywhere => true,
            Self::PerDevice => false,
        }
    }

    /// The most steps that [`Self::includes`] takes.
    pub(crate) fn steps(&self) -> usize {
        let Self::Selected(selector, _) = self else { return 1 };
        let requirements =
            selector.terms.iter().flat_map(|it| it.on_labels.iter().chain(&it.on_name));
        requirements.map(|it| 3 + it.values.len() / 16).sum()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RawReach {
    node_name: Option<Symbol>,
    node_selector: serde_json::Value,
    all_nodes: Option<bool>,
}

impl RawReach {
    pub(super) fn into_reach(self) -> Option<Reach> {
        if let Some(name) = self.node_name.filter(|name| !name.is_empty()) {
            Some(Reach::Node(name))
        } else if self.node_selector.is_null() {
            (self.all_nodes == Some(true)).then_some(Reach::Everywhere)
        } else {
            let selector = NodeSelector::deserialize(&self.node_selector).unwrap_or_default();
            Some(Reach::Selected(selector, self.node_selector))
        }
    }
}
