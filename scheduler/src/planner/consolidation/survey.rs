//! Finds the nodes that can be emptied together, the emptiest first, over as many turns as that takes.
//!
//! A node that has been given pods is passed over for the rest of a round, so that few pods move twice.
//! Rounds follow until one empties no node.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use berth_crds::BlockedNode;

use super::{
    movable::{self, Controllers, Judge, Setbacks, Tie, is_resident},
    proof::{Proof, Relocation},
};
use crate::{
    NodeId, NodeSet, Pod, Symbol,
    cluster::Cluster,
    object::{CPU, MEMORY},
    state::State,
};

/// Each turn makes the earlier moves again, so a survey ends once it has this many.
const MAX_MOVES: usize = 4_000;
const MAX_BLOCKED: usize = 5;

/// The moves that empty one node.
#[derive(Clone)]
pub(crate) struct Drain {
    pub(crate) node: Symbol,
    pub(crate) moves: Vec<Relocation>,
}

#[derive(Default)]
pub(crate) struct Findings {
    /// Each may count on the ones before it.
    pub(crate) drains: Vec<Drain>,
    /// The emptiest of the nodes that are left.
    pub(crate) blocked: Vec<BlockedNode>,
    /// Whether it ended at the limit of moves.
    pub(crate) is_partial: bool,
    pub(super) changes_with_time: bool,
}

pub(super) struct Survey {
    profile: Symbol,
    evicts: bool,
    controllers: Controllers,
    /// The nodes that this round has yet to try, the next one last.
    left: Vec<Symbol>,
    /// Those that have been given pods in this round.
    filled: BTreeSet<Symbol>,
    has_begun: bool,
    pub(super) findings: Findings,
}

impl Survey {
    pub(super) fn new(profile: &Symbol, evicts: bool, setbacks: &Setbacks, state: &State) -> Self {
        let (left, filled, findings) = Default::default();
        Self {
            profile: profile.clone(),
            evicts,
            controllers: Controllers::count(state, setbacks, |_| true),
            left,
            filled,
            has_begun: false,
            findings,
        }
    }

    /// Goes on for so many steps, beside those for making the earlier moves again. Returns whether it has ended.
    pub(super) fn advance(&mut self, steps: u64, state: &mut State) -> bool {
        let mut proof = Proof::begin(state);
        let earlier = self.findings.drains.iter().flat_map(|drain| &drain.moves);
        let mut moves = earlier.inspect(|relocation| proof.repeat(relocation)).count();
        let (mut receivers, mut is_first) = (movable::receivers(&proof.cluster), true);
        proof.cluster.budget.allow(steps);
        loop {
            let Some(name) = self.left.pop() else {
                if std::mem::replace(&mut self.has_begun, true) && self.filled.is_empty() {
                    return true;
                }
                self.begin_round(&proof.cluster);
                continue;
            };
            let Some(node) = proof.cluster.id(&name).filter(|_| !self.filled.contains(&name))
            else {
                continue;
            };
            let (savepoint, is_receiver) = (proof.cluster.savepoint(), receivers.contains(node));
            receivers.remove(node);
            match self.try_to_empty(node, &receivers, &mut proof) {
                Ok(drain) => {
                    moves += drain.moves.len();
                    self.filled.extend(drain.moves.iter().map(|relocation| relocation.to.clone()));
                    self.findings.drains.extend((!drain.moves.is_empty()).then_some(drain));
                }
                Err(_) if !is_first && proof.cluster.budget.check().is_err() => {
                    self.left.push(name);
                    return false;
                }
                Err(reason) => {
                    proof.cluster.roll_back_to(savepoint);
                    receivers.set(node, is_receiver);
                    let mut blocked = BlockedNode::default();
                    (blocked.name, blocked.reason) = (name.to_string(), reason);
                    self.findings.blocked.push(blocked);
                    self.findings.blocked.truncate(MAX_BLOCKED);
                }
            }
            self.findings.is_partial = moves >= MAX_MOVES;
            if self.findings.is_partial || proof.cluster.budget.check().is_err() {
                return self.findings.is_partial;
            }
            is_first = false;
        }
    }

    fn begin_round(&mut self, cluster: &Cluster) {
        let is_own = |pod: &Arc<Pod>| is_resident(pod) && pod.shape.scheduler_name == self.profile;
        let nodes = cluster.nodes.iter().filter(|node| {
            let pods = cluster.pods_on(*node);
            cluster.budget.record(20 + pods.len());
            pods.iter().any(is_own)
        });
        let mut nodes: Vec<_> =
            nodes.map(|node| (load(node, cluster), &cluster.node(node).name)).collect();
        nodes.sort_unstable_by(|one, other| {
            other.0.total_cmp(&one.0).then_with(|| other.1.cmp(one.1))
        });
        self.left = nodes.into_iter().map(|(_, name)| name.clone()).collect();
        self.filled.clear();
        self.findings.blocked.clear();
    }

    /// After an error, some of its pods may have been moved.
    fn try_to_empty(
        &mut self,
        node: NodeId,
        receivers: &NodeSet,
        proof: &mut Proof<'_>,
    ) -> Result<Drain, String> {
        let (cluster, name) = (&*proof.cluster, proof.cluster.node(node).name.clone());
        if movable::opts_out(cluster.node(node)) {
            return Err("It has an annotation that asks for it not to be removed.".into());
        } else if !cluster.nominated_to(&name).is_empty() {
            return Err("Room on it is held for a pod.".into());
        }
        let mut pods =
            Vec::from_iter(cluster.pods_on(node).iter().filter(|it| is_resident(it)).cloned());
        let size =
            |pod: &Pod| [&*CPU, &*MEMORY].map(|resource| pod.shape.requests.actual.get(resource));
        pods.sort_by(|one, other| {
            (Reverse(size(one)), &one.key).cmp(&(Reverse(size(other)), &other.key))
        });
        let judge = Judge {
            cluster,
            schedulers: proof.schedulers,
            controllers: &self.controllers,
            evicts: self.evicts,
            now: proof.now,
        };
        for pod in &pods {
            judge.check(pod).map_err(|tie| {
                self.findings.changes_with_time |= matches!(tie, Tie::Young | Tie::Setback);
                format!("Pod {} {tie}.", pod.key)
            })?;
        }

        let mut moves = Vec::new();
        for pod in &pods {
            let cannot = |error| format!("Pod {} cannot be tried elsewhere: {error}.", pod.key);
            let Some(relocation) = proof.relocate(pod, &name, receivers).map_err(cannot)? else {
                let is_shown = self.findings.blocked.len() < MAX_BLOCKED && !receivers.is_empty();
                let reasons =
                    is_shown.then(|| proof.reasons(pod, receivers)).transpose().map_err(cannot)?;
                let reasons = reasons.map(|reasons| format!(": {reasons}")).unwrap_or_default();
                let has_moved = pod.node_name.as_ref().is_some_and(|it| *it != name);
                let when = if has_moved { ", once it has been moved there," } else { "" };
                return Err(format!(
                    "Pod {}{when} fits on no other node in use{reasons}.",
                    pod.key
                ));
            };
            moves.push(relocation);
        }
        Ok(Drain { node: name, moves })
    }
}

/// The sum of the parts of its cpu and of its memory that pods request.
fn load(node: NodeId, cluster: &Cluster) -> f64 {
    let columns = [&*CPU, &*MEMORY].into_iter().filter_map(|it| cluster.resources.column(it));
    columns.map(|column| column.used[node] / column.capacity[node].max(1.0)).sum()
}
