//! What a planner decides in one turn. It takes effect only when it is committed.

use std::{collections::BTreeMap, sync::Arc};

use smallvec::SmallVec;

use crate::{
    ApiRequest, NodeId, ObjectKey, Pod, Symbol,
    framework::{Ask, Candidate, Record, Replies},
    metrics::{GroupResult, Lap},
    queue::{Failure, PodState},
};

#[derive(Default)]
pub(crate) struct Plan {
    /// The pods to assume and bind. Either all get their nodes or none does.
    pub(crate) placements: SmallVec<[(Arc<Pod>, NodeId); 1]>,
    /// Why they got those nodes, for the pods whose profiles ask for that.
    pub(crate) records: BTreeMap<ObjectKey, Record>,
    /// Set if the placements were found in trials. The commit must then filter each node again, so
    /// that plugins know the pod at Reserve.
    pub(crate) unit: Option<Unit>,
    /// The pods that stay pending, each with its nomination.
    pub(crate) failures: Vec<(Arc<Pod>, Failure)>,
    /// The victims to evict for some of those.
    pub(crate) preemptions: Vec<(Arc<Pod>, Candidate)>,
    /// For how many pods preemption was considered.
    pub(crate) preemption_attempts: u64,
    /// The attempts that are suspended until an extender replies.
    pub(crate) calls: Vec<(Arc<Pod>, Replies, Ask)>,
    /// The pods that move within their queues, without an attempt being counted or reported.
    pub(crate) moves: Vec<(Arc<Pod>, Move)>,
    /// The requests to send, with nobody waiting for their outcomes.
    pub(crate) writes: Vec<ApiRequest>,
    /// How an attempt for a whole gang has ended.
    pub(crate) group_result: Option<GroupResult>,
    /// Set in the sample of turns whose extension points are timed.
    pub(crate) lap: Option<Lap>,
}

/// Pods that were planned together, in trials that have been rolled back.
pub(crate) struct Unit {
    /// As messages call it, such as `gang ml/train`.
    pub(crate) name: String,
    /// The plugin that stands for the planner in messages and hints.
    pub(crate) plugin: Symbol,
    /// Each may take the room that is held for the others. If a placement fails, all of them do.
    pub(crate) pods: Vec<Arc<Pod>>,
}

pub(crate) enum Move {
    /// It is tried again at once.
    Activate,
    /// As after a hint, counted under the name of this event.
    Wake(&'static str),
    To(PodState),
    /// Its turn has run out of steps, and its attempt goes on in a later one.
    Resume,
}

impl Plan {
    pub(super) fn place(pod: &Arc<Pod>, node: NodeId, record: Option<Record>) -> Self {
        let mut plan = Self { placements: [(pod.clone(), node)].into(), ..Self::default() };
        plan.records.extend(record.map(|record| (pod.key.clone(), record)));
        plan
    }

    pub(super) fn fail(pod: &Arc<Pod>, failure: impl Into<Failure>) -> Self {
        Self { failures: vec![(pod.clone(), failure.into())], ..Self::default() }
    }

    pub(super) fn call(pod: &Arc<Pod>, replies: Replies, ask: Ask) -> Self {
        Self { calls: vec![(pod.clone(), replies, ask)], ..Self::default() }
    }

    pub(crate) fn move_pod(pod: &Arc<Pod>, to: Move) -> Self {
        Self { moves: vec![(pod.clone(), to)], ..Self::default() }
    }
}
