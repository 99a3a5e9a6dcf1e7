//! Empties a few nodes at a time, and gives up on all of them at the first surprise.

use std::{sync::Arc, time::Duration};

use berth_crds::resolved::ConsolidationArgs;

use super::{
    emptying::{Emptying, Stage},
    movable::{self, Controllers, Judge, Setbacks, Tie, is_resident},
    proof::{NAME, Proof, Relocation},
    survey::Drain,
};
use crate::{
    Nomination, ObjectKey, Outcome, Pod, Symbol, Time,
    budget::steps_to_confirm,
    cluster::{Cluster, Transaction},
    framework::{AllowedNodes, Cycle, CycleInput, Decision},
    planner::{Context, Plan},
    queue::{Cause, Failure, Hints, Retry},
    state::State,
};

/// How often a pod whose eviction is due is judged again. That takes a pass over all pods.
const RECHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Execution {
    pub(super) nodes: Vec<Emptying>,
    /// Why all must be given up, once that is known.
    pub(super) surprise: Option<String>,
    pub(super) setbacks: Setbacks,
    recheck_at: Time,
}

impl Execution {
    /// Begins to empty a node, if its moves still hold beside those under way.
    pub(super) fn begin(
        &mut self,
        profile: &Symbol,
        args: &ConsolidationArgs,
        drain: &Drain,
        state: &mut State,
    ) -> bool {
        let cluster = &state.cluster;
        let Some(node) = cluster.id(&drain.node) else { return false };
        let pods = Vec::from_iter(drain.moves.iter().filter_map(|it| it.find(cluster)).cloned());
        let may_receive = |it: &Relocation| {
            cluster.id(&it.to).is_some_and(|to| movable::may_receive(to, cluster))
        };
        let is_for_now = |tie: Tie| tie.may_follow_a_move() && !self.nodes.is_empty();
        let holds = pods.len() == drain.moves.len()
            && pods.len() == cluster.pods_on(node).iter().filter(|pod| is_resident(pod)).count()
            && !movable::opts_out(cluster.node(node))
            && !cluster.emptying.contains(&drain.node)
            && cluster.nominated_to(&drain.node).is_empty()
            && self.nodes.iter().flat_map(Emptying::moves).all(|it| it.to != drain.node)
            && drain.moves.iter().all(may_receive)
            && ties_of(&pods, &self.setbacks, state).into_iter().all(is_for_now)
            && self.prove(&drain.moves, state).is_ok();
        if holds {
            self.nodes.push(Emptying::begin(profile, drain.clone(), args.timeout, state));
            self.recheck_at = state.now;
        }
        holds
    }

    /// Tries all moves that are left, and then `more`. The error is the first that a filter refuses.
    fn prove(&self, more: &[Relocation], state: &mut State) -> Result<(), ObjectKey> {
        let count = more.len() + self.nodes.iter().flat_map(Emptying::moves).count();
        // A replacement that is bound counts on its node already.
        let is_placed = |it: &Emptying| {
            it.replacement()
                .and_then(|new| state.pods.get(&new.key))
                .is_some_and(|known| known.node.is_some())
        };
        let placed: Vec<_> = self.nodes.iter().map(is_placed).collect();
        state.cluster.budget.begin(steps_to_confirm(count));
        let mut proof = Proof::begin(state);
        for (emptying, is_placed) in self.nodes.iter().zip(placed) {
            emptying.withdraw(&mut proof.cluster);
            let Some(relocation @ Relocation { pod, from, to }) = emptying.under_way() else {
                continue;
            };
            if let Some(old) = relocation.find(&proof.cluster).cloned() {
                proof.cluster.remove(&old, from);
            }
            if !is_placed {
                emptying
                    .replacement()
                    .into_iter()
                    .for_each(|it| proof.cluster.withdraw_nomination(it, to));
                proof.cluster.place(pod, to);
            }
        }
        let left =
            self.nodes.iter().flat_map(|it| it.moves().skip(it.under_way().into_iter().count()));
        let refused = left.chain(more).find(|relocation| proof.confirm(relocation).is_none());
        drop(proof);
        state.cluster.budget.lift();
        refused.map_or(Ok(()), |relocation| Err(relocation.pod.key.clone()))
    }

    /// Follows the cluster, and evicts the pods that are due. Returns whether a node has become empty.
    pub(super) fn carry_on(&mut self, state: &mut State) -> Result<bool, String> {
        self.surprise.take().map_or(Ok(()), Err)?;
        let failed = |emptying: &Emptying, cause| {
            format!("Emptying node {} was given up, since {cause}.", emptying.node)
        };
        for emptying in &mut self.nodes {
            emptying.follow(state).map_err(|cause| failed(emptying, cause))?;
            if let Some(Relocation { pod, .. }) =
                emptying.under_way().filter(|_| emptying.deadline <= state.now)
            {
                return Err(failed(
                    emptying,
                    format!("pod {} had no Ready replacement in time", pod.key),
                ));
            }
        }
        let empty: Vec<_> = self.nodes.extract_if(.., |it| it.current().is_none()).collect();
        let has_emptied = !empty.is_empty();
        for emptying in empty {
            state.metrics.consolidation.emptied.inc();
            emptying.release(state);
        }
        if self.next_recheck().is_some_and(|at| at <= state.now) {
            self.recheck_at = state.now + RECHECK_EVERY;
            for at in 0..self.nodes.len() {
                self.evict_if_due(at, state).map_err(|cause| failed(&self.nodes[at], cause))?;
            }
        }
        Ok(has_emptied)
    }

    fn evict_if_due(&mut self, at: usize, state: &mut State) -> Result<(), String> {
        let emptying = &self.nodes[at];
        let (Stage::Due, Some(relocation)) = (&emptying.stage, emptying.current()) else {
            return Ok(());
        };
        let pod = relocation.find(&state.cluster).filter(|pod| !pod.terminating).cloned();
        let pod = pod.ok_or_else(|| format!("pod {} has left by itself", relocation.pod.key))?;
        let mut under_way = self.nodes.iter().filter_map(Emptying::under_way);
        if under_way.any(|other| must_take_turns(&pod, &other.pod, &state.cluster)) {
            self.nodes[at].extend_deadline(state.now);
            return Ok(());
        }
        match ties_of(std::slice::from_ref(&pod), &self.setbacks, state).first() {
            // A budget's status shows the end of the last move a moment late.
            Some(tie) if tie.may_follow_a_move() && state.now < emptying.deadline => return Ok(()),
            Some(tie) => return Err(format!("pod {} {tie}", pod.key)),
            None => {}
        }
        self.prove(&[], state)
            .map_err(|pod| format!("pod {pod} no longer fits where it was to go"))?;
        self.nodes[at].evict(state);
        Ok(())
    }

    fn next_recheck(&self) -> Option<Time> {
        self.nodes.iter().any(|it| matches!(it.stage, Stage::Due)).then_some(self.recheck_at)
    }

    pub(super) fn next_timer(&self) -> Option<Time> {
        let under_way = self.nodes.iter().filter(|it| it.under_way().is_some());
        under_way.map(|it| it.deadline).chain(self.next_recheck()).min()
    }

    pub(super) fn answered(&mut self, pod: &ObjectKey, outcome: &Outcome) {
        let is_its = |it: &&mut Emptying| it.under_way().is_some_and(|it| it.pod.key == *pod);
        let Some(Emptying { node, stage, .. }) = self.nodes.iter_mut().find(is_its) else { return };
        let cause = match (outcome, stage) {
            (Outcome::Done, Stage::Evicted { is_unrecorded, .. }) => return *is_unrecorded = true,
            (Outcome::Failed(cause), _) => cause.trim_end_matches('.'),
            _ => "the pod is gone",
        };
        self.surprise = Some(format!(
            "Emptying node {node} was given up, since evicting pod {pod} failed: {cause}."
        ));
    }

    /// The turn of a replacement, which goes to the node that is held for it whatever the scores say.
    pub(super) fn plan(&mut self, pod: &Arc<Pod>, context: &mut Context<'_>) -> Option<Plan> {
        let is_its = |it: &Emptying| {
            it.replacement().is_some_and(|it| it.key == pod.key && it.uid == pod.uid)
        };
        let at = self.nodes.iter().position(is_its)?;
        let relocation = self.nodes[at].current()?.clone();
        self.nodes[at].hand_over(context.cluster);
        if let Some(Decision::Placed(node, record)) = self.try_on(pod, &relocation.to, context) {
            return Some(Plan::place(pod, node, record));
        }
        let (Relocation { pod: old, from, to }, stage) = (&relocation, &mut self.nodes[at].stage);
        let (Some(_), Stage::Evicted { awaits_old_pod, .. }) =
            (relocation.find(context.cluster), stage)
        else {
            self.surprise = Some(format!(
                "Emptying node {from} was given up, since the replacement of pod {} does not fit on node {to}.",
                old.key
            ));
            return None;
        };
        // The old pod may hold a volume, or count for its affinity or against its queue's limit.
        *awaits_old_pod = true;
        let message =
            format!("The pod replaces {}, and waits on node {to} until that is gone.", old.name());
        let cause = Cause::without_nodes(
            &NAME.into(),
            "waiting for the pod that it replaces",
            message.into(),
        );
        let failure = Failure::new(cause, Retry::OnHint(Hints::default()));
        Some(Plan::fail(pod, Failure { nomination: Nomination::Set(to.clone()), ..failure }))
    }

    /// The room that is held for later moves does not count against it, since it was proven before them.
    fn try_on(&self, pod: &Pod, node: &Symbol, context: &mut Context<'_>) -> Option<Decision> {
        let nodes = &context.cluster.id(node)?.into();
        let mut cluster = Transaction::begin(context.cluster);
        self.nodes.iter().for_each(|emptying| emptying.withdraw(&mut cluster));
        let framework = &mut context.schedulers.of_mut(pod)?.framework;
        let allowed_nodes = Some(AllowedNodes { nodes, plugin: &NAME.into() });
        let input = CycleInput {
            nominated: Some(node),
            allowed_nodes,
            ..CycleInput::new(pod, context.now)
        };
        let has_no_extender = framework.extenders_for(pod).extenders().is_empty();
        let cycle = Cycle::begin(framework, &cluster, &input).ok()?;
        (has_no_extender && cycle.fits_nominated_node()).then(|| cycle.decide().ok())?
    }
}

fn ties_of(pods: &[Arc<Pod>], setbacks: &Setbacks, state: &State) -> Vec<Tie> {
    let State { cluster, schedulers, now, .. } = state;
    let is_wanted = |other: &Pod| pods.iter().any(|pod| pod.key.namespace == other.key.namespace);
    let judge = Judge {
        cluster,
        schedulers,
        controllers: &Controllers::count(state, setbacks, is_wanted),
        evicts: true,
        now: *now,
    };
    pods.iter().filter_map(|pod| judge.check(pod).err()).collect()
}

/// One workload or one budget has one move at a time, which also tells whose replacement a new pod is.
fn must_take_turns(one: &Pod, other: &Pod, cluster: &Cluster) -> bool {
    one.key.namespace == other.key.namespace
        && (one.workload() == other.workload()
            || cluster.budgets_covering(one).any(|it| it.covers(other)))
}
