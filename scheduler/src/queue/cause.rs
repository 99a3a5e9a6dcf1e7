//! Why a pod waits, as its queue keeps that for the profile's report.

use std::sync::Arc;

use crate::{Rejection, Symbol, framework::Diagnosis};

/// Why a pod's latest attempt failed, or why it is gated.
#[derive(Clone)]
pub(crate) struct Cause {
    pub(crate) message: Arc<str>,
    /// Sorted. Pods for which these are equal form a group, whatever the numbers of nodes.
    pub(crate) rejections: Box<[Rejection]>,
    /// For each rejection.
    pub(crate) node_counts: Box<[u32]>,
}

impl Cause {
    pub(crate) fn of(diagnosis: &Diagnosis, message: Arc<str>) -> Self {
        let node_counts = diagnosis.rejections.values().map(|nodes| nodes.len() as u32).collect();
        Self { message, rejections: diagnosis.rejections.keys().cloned().collect(), node_counts }
    }

    /// A plugin has rejected the node that was chosen.
    pub(crate) fn on_chosen_node(rejection: Rejection, node_count: usize) -> Self {
        let message = Diagnosis::summary(node_count, [(rejection.reason(), 1)]).into();
        Self { message, rejections: [rejection].into(), node_counts: [1].into() }
    }

    pub(crate) fn without_nodes(plugin: &Symbol, reason: &str, message: Arc<str>) -> Self {
        let rejection = Rejection { plugin: plugin.clone(), reason: reason.into() };
        Self { message, rejections: [rejection].into(), node_counts: [0].into() }
    }
}
