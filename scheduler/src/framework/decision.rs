//! What a scheduling cycle gives.

use std::sync::Arc;

use super::{Ask, Candidate, Diagnosis, Rejection, Severity};
use crate::{ApiRequest, NodeId, Symbol};

/// A [`DecisionRecord`](berth_crds::DecisionRecord) as the value of its annotation.
pub(crate) type Record = Arc<str>;

pub(crate) enum Decision {
    /// With the record of why, if the profile asks for one.
    Placed(NodeId, Option<Record>),
    Unschedulable(Box<FitError>),
    /// An extender must be asked first. The cycle is run again once its reply is recorded.
    Ask(Ask),
    /// The nodes that extenders accepted no longer take the pod. They may have rejected others only
    /// in favour of those, so the attempt must start over.
    Outdated,
}

/// No node takes the pod as things are.
#[derive(Default)]
pub(crate) struct FitError {
    pub(crate) diagnosis: Diagnosis,
    /// What PostFilter adds to the message.
    pub(crate) remarks: Vec<String>,
    /// What PostFilter wants sent.
    pub(crate) writes: Vec<ApiRequest>,
    pub(crate) preemption: Option<Candidate>,
    pub(crate) clears_nomination: bool,
    /// The plugins whose queueing hints can wake the pod, sorted.
    pub(crate) rejectors: Vec<Symbol>,
    pub(crate) tried_preemption: bool,
    /// A node passed the filters, and was then rejected at Reserve.
    pub(crate) is_at_reserve: bool,
}

impl FitError {
    /// A plugin has rejected the node that was chosen.
    pub(crate) fn at_reserve(Rejection { plugin, reason }: Rejection, node: NodeId) -> Self {
        let mut diagnosis = Diagnosis::default();
        diagnosis.reject(&plugin, Severity::Unresolvable, reason, &node.into());
        let rejectors = vec![plugin];
        Self {
            diagnosis,
            clears_nomination: true,
            rejectors,
            is_at_reserve: true,
            ..Self::default()
        }
    }

    pub(crate) fn message(&self, node_count: usize) -> String {
        let remarks: Vec<_> =
            self.remarks.iter().map(String::as_str).filter(|remark| !remark.is_empty()).collect();
        let message = self.diagnosis.message(node_count);
        if remarks.is_empty() { message } else { format!("{message} {}", remarks.join(", ")) }
    }
}
