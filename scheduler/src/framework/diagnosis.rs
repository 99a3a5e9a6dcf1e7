//! Why nodes were rejected, and kube-scheduler's way of saying so.

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use crate::{NodeId, NodeSet, Symbol};

/// Whether evicting pods could overturn a rejection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It could, so preemption looks at the node. kube-scheduler's `Unschedulable`.
    Resolvable,
    /// It could not. kube-scheduler's `UnschedulableAndUnresolvable`.
    Unresolvable,
}

/// One reason for which a plugin rejected a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Rejection {
    pub(crate) plugin: Symbol,
    pub(crate) reason: Arc<str>,
}

impl Rejection {
    /// The plugin's name.
    pub fn plugin(&self) -> &str {
        &self.plugin
    }

    /// The reason, as the pod's message gives it.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

/// For each reason, the nodes that were rejected for it.
#[derive(Debug, Default)]
pub(crate) struct Diagnosis {
    pub(crate) rejections: BTreeMap<Rejection, NodeSet>,
    /// The nodes that no eviction opens.
    pub(crate) unresolvable: NodeSet,
    /// The reason of a PreFilter that rejected all nodes at once.
    pub(crate) pre_filter_message: Option<String>,
}

impl Diagnosis {
    pub(crate) fn reject(
        &mut self,
        plugin: &Symbol,
        severity: Severity,
        reason: impl Display,
        nodes: &NodeSet,
    ) {
        if nodes.is_empty() {
            return;
        }
        if severity == Severity::Unresolvable {
            self.unresolvable.unite(nodes);
        }
        let rejection = Rejection { plugin: plugin.clone(), reason: reason.to_string().into() };
        self.rejections.entry(rejection).or_default().unite(nodes);
    }

    pub(crate) fn rejections_of(&self, node: NodeId) -> impl Iterator<Item = &Rejection> {
        self.rejections
            .iter()
            .filter(move |(_, nodes)| nodes.contains(node))
            .map(|(rejection, _)| rejection)
    }

    pub(crate) fn message(&self, node_count: usize) -> String {
        match &self.pre_filter_message {
            Some(reason) => format!("0/{node_count} nodes are available: {reason}."),
            None => Self::summary(
                node_count,
                self.rejections.iter().map(|(it, nodes)| (it.reason(), nodes.len())),
            ),
        }
    }

    /// `0/3 nodes are available: 1 this, 2 that.`, from reasons and how many nodes gave each.
    pub(crate) fn summary<'a>(
        node_count: usize,
        counts: impl IntoIterator<Item = (&'a str, usize)>,
    ) -> String {
        let mut totals: BTreeMap<&str, usize> = BTreeMap::new();
        for (reason, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            *totals.entry(reason).or_default() += count;
        }
        let mut parts: Vec<_> =
            totals.into_iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        // As text, like kube-scheduler: 10 comes before 2.
        parts.sort_unstable();
        format!("0/{node_count} nodes are available: {}.", parts.join(", "))
    }
}
