//! Which pods may be moved, and which nodes may give or take them.

use std::time::Duration;

use berth_crds::{resolved::ConsolidationArgs, spec::Movable};

use crate::{
    Node, NodeId, NodeSet, Pod, Symbol, Time,
    cluster::Cluster,
    intern::Map,
    plugins::uses_devices,
    state::{Schedulers, State},
};

const NODE_OPT_OUTS: [&str; 2] =
    ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];
/// An autoscaler's signs that it means to remove a node.
const REMOVAL_TAINTS: [&str; 3] = [
    "DeletionCandidateOfClusterAutoscaler",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
];

/// Why a pod stays where it is. Each completes a sentence about the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Tie {
    #[error("is not of a profile that consolidates in this mode")]
    OtherScheduler,
    #[error("has an annotation that asks for it not to be evicted")]
    OptsOut,
    #[error("has a system-critical priority")]
    Critical,
    #[error("has no controller that is known to replace it")]
    NoController,
    #[error("belongs to a Job; see alsoMove")]
    Job,
    #[error("is a member of a gang; see alsoMove")]
    Gang,
    #[error("has local data; see alsoMove")]
    LocalData,
    #[error("has devices from claims")]
    Devices,
    #[error("is judged by an extender, which cannot be asked in advance")]
    Extender,
    #[error("has not run for long enough")]
    Young,
    #[error("is not Ready")]
    NotReady,
    #[error("has a controller whose last replacement was not Ready in time, or named its own node")]
    Setback,
    #[error("belongs to a workload that has a replica which is not Ready")]
    UnreadyReplica,
    #[error("is the last Ready replica of its workload; see alsoMove")]
    LastReplica,
    #[error("is covered by a disruption budget that allows no eviction")]
    Budget,
    #[error("is covered by several disruption budgets, and so cannot be evicted")]
    SeveralBudgets,
}

impl Tie {
    /// Whether another move can cause it for a while.
    pub(super) fn may_follow_a_move(self) -> bool {
        matches!(self, Self::Budget | Self::UnreadyReplica | Self::LastReplica)
    }
}

/// Whether a pod keeps its node in use.
pub(super) fn is_resident(pod: &Pod) -> bool {
    !pod.terminating && !pod.is_daemon()
}

pub(super) fn opts_out(node: &Node) -> bool {
    NODE_OPT_OUTS.iter().any(|key| node.annotations.get(key) == Some("true"))
}

/// Whether pods may be moved to a node. Filling an empty one would gain nothing.
pub(super) fn may_receive(node: NodeId, cluster: &Cluster) -> bool {
    let Node { name, taints, .. } = &**cluster.node(node);
    cluster.pods_on(node).iter().any(|pod| is_resident(pod))
        && !taints.iter().any(|taint| REMOVAL_TAINTS.contains(&taint.key()))
        && !cluster.emptying.contains(name)
}

pub(super) fn receivers(cluster: &Cluster) -> NodeSet {
    cluster.budget.record(10 * cluster.node_count());
    cluster.nodes.iter().filter(|node| may_receive(*node, cluster)).collect()
}

/// A namespace and a name.
type Controller = (Symbol, Symbol);

fn controller_of(pod: &Pod) -> Option<Controller> {
    Some((pod.key.namespace.clone(), pod.owner.as_ref()?.name.clone()))
}

/// The controllers that have failed to replace a pod, each with until when its pods stay.
#[derive(Clone, Default)]
pub(super) struct Setbacks(Map<Controller, Time>);

impl Setbacks {
    pub(super) fn add(&mut self, pod: &Pod, rest: Duration, now: Time) {
        self.0.retain(|_, until| *until > now);
        self.0.extend(controller_of(pod).map(|controller| (controller, now + rest)));
    }
}

/// How the pods of each controller are doing.
pub(super) struct Controllers {
    replicas: Map<Controller, Replicas>,
    setbacks: Setbacks,
}

#[derive(Clone, Copy, Default)]
struct Replicas {
    ready: u32,
    has_unready: bool,
}

impl Controllers {
    pub(super) fn count(
        state: &State,
        setbacks: &Setbacks,
        is_wanted: impl Fn(&Pod) -> bool,
    ) -> Self {
        let mut replicas = Map::<_, Replicas>::default();
        for pod in state.pods.iter().map(|known| &*known.pod) {
            state.cluster.budget.record(5);
            if is_resident(pod)
                && !pod.finished
                && is_wanted(pod)
                && let Some(controller) = controller_of(pod)
            {
                let replicas = replicas.entry(controller).or_default();
                replicas.ready += u32::from(pod.is_ready);
                replicas.has_unready |= !pod.is_ready;
            }
        }
        Self { replicas, setbacks: setbacks.clone() }
    }

    /// A pod's fellows, and until when it stays for a setback.
    fn of(&self, pod: &Pod) -> (Replicas, Option<Time>) {
        let Some(controller) = controller_of(pod) else { return Default::default() };
        let replicas = self.replicas.get(&controller).copied().unwrap_or_default();
        (replicas, self.setbacks.0.get(&controller).copied())
    }
}

/// What pods are judged by, beside their own profiles.
#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) schedulers: &'a Schedulers,
    pub(super) controllers: &'a Controllers,
    /// Whether the pods are really to be moved.
    pub(super) evicts: bool,
    pub(super) now: Time,
}

impl Judge<'_> {
    pub(super) fn check(self, pod: &Pod) -> Result<(), Tie> {
        let Self { cluster, now, .. } = self;
        let (replicas, stays_until) = self.controllers.of(pod);
        cluster.budget.record(30);
        let framework = &self.schedulers.of(pod).ok_or(Tie::OtherScheduler)?.framework;
        let args = framework.profile.consolidation.as_ref().filter(|it| it.evicts || !self.evicts);
        let ConsolidationArgs { after, also_move, .. } = args.ok_or(Tie::OtherScheduler)?;
        let spares = |sort| !also_move.contains(&sort);
        let owner = pod.owner.as_ref().map_or("", |owner| owner.kind.as_str());
        let is_replaced =
            matches!(owner, "ReplicaSet" | "ReplicationController" | "StatefulSet" | "Job");
        let budgets = Vec::from_iter(cluster.budgets_covering(pod));
        let ties = [
            (pod.opts_out, Tie::OptsOut),
            (pod.is_critical(), Tie::Critical),
            (!is_replaced, Tie::NoController),
            (owner == "Job" && spares(Movable::Jobs), Tie::Job),
            (pod.gang.is_some() && spares(Movable::Gangs), Tie::Gang),
            (pod.has_local_data && spares(Movable::LocalData), Tie::LocalData),
            (pod.names_extended_claim || uses_devices(pod, cluster.view()), Tie::Devices),
            (!framework.extenders_for(pod).extenders().is_empty(), Tie::Extender),
            (pod.running_since().is_none_or(|since| now.since(since) < *after), Tie::Young),
            (!pod.is_ready, Tie::NotReady),
            (stays_until > Some(now), Tie::Setback),
            (replicas.has_unready, Tie::UnreadyReplica),
            (replicas.ready <= 1 && spares(Movable::LastReplicas), Tie::LastReplica),
            (budgets.len() > 1, Tie::SeveralBudgets),
            (budgets.iter().any(|budget| budget.disruptions_allowed < 1), Tie::Budget),
        ];
        ties.into_iter().find_map(|(holds, tie)| holds.then_some(tie)).map_or(Ok(()), Err)
    }
}
