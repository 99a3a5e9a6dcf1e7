//! The result of `berth explain`. Its JSON is part of berth's interface.

use berth_crds::DecisionRecord;
use berth_scheduler::Explanation;
use jiff::Timestamp;
use serde::Serialize;

/// The explanation of one pod.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explained {
    pub(super) pod: String,
    pub(super) source: Source,
    pub(super) scheduler_name: String,
    /// The profile that was used, or `None` for kube-scheduler's defaults.
    pub(super) profile: Option<String>,
    /// Whether a route, and not the file, has given it its scheduler name.
    pub(super) routed: bool,
    /// Whether it waits for a scheduler that does not seem to run.
    pub(super) unserved: bool,
    /// Whether it has been deleted.
    pub(super) gone: bool,
    /// The node that it is bound to.
    pub(super) node: Option<String>,
    /// Why it got that node.
    pub(super) decision: Option<DecisionRecord>,
    #[serde(flatten)]
    pub(super) explanation: Explanation,
    /// What its scheduler has recorded, the oldest first.
    pub(super) events: Vec<PastEvent>,
}

/// Where an explanation comes from.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Source {
    /// The engine has judged the pod in the cluster as it is now.
    #[default]
    Cluster,
    /// The pod's status, annotation and Events.
    Records,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PastEvent {
    pub(super) time: Timestamp,
    pub(super) reason: String,
    pub(super) message: String,
    /// Whether it is about a pod whose name this one has taken.
    pub(super) of_earlier_pod: bool,
}
