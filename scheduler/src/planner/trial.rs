//! Places pods tentatively, each through the scheduling cycle and Reserve.
//!
//! A trial is a [`Transaction`] that also runs Reserve, so that no volume or device is given out
//! twice, and Unreserve when it rolls back. Planners roll theirs back, and a commit keeps its own.

use std::{ops::Deref, sync::Arc};

use smallvec::SmallVec;

use crate::{
    NodeId, Placement, Pod, Symbol, Time,
    cluster::{Cluster, Savepoint, Transaction},
    framework::{
        AllowedNodes, Candidate, Cycle, CycleError, CycleInput, Decision, FitError, Framework,
        Halted, PluginOutput, PostFilterFn, Record, Replies, SavedSurveys,
    },
    state::Schedulers,
};

/// Rolls back when it is dropped, unless it was committed.
pub(crate) struct Trial<'a> {
    transaction: Transaction<'a>,
    pub(super) schedulers: &'a mut Schedulers,
    /// The pods that have been reserved for, each with the savepoint just after it was placed.
    reserved: SmallVec<[(Savepoint, Arc<Pod>, NodeId); 1]>,
    output: PluginOutput,
    now: Time,
}

/// Why a trial could not place a pod.
pub(crate) enum Obstacle {
    Unschedulable(Box<FitError>),
    Error(TrialError),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TrialError {
    #[error(transparent)]
    Cycle(#[from] CycleError),
    #[error("no profile is named {0:?}")]
    NoProfile(Symbol),
    #[error("an extender cannot be asked now")]
    Suspended,
    #[error("a plugin refused a node that it had just accepted")]
    Inconsistent,
}

impl<E: Into<TrialError>> From<E> for Obstacle {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// What a cycle in a trial is given, beside the pod.
#[derive(Clone, Copy, Default)]
pub(super) struct Constraints<'a> {
    pub(super) nominated: Option<&'a Symbol>,
    pub(super) allowed_nodes: Option<AllowedNodes<'a>>,
    /// They must leave no extender to be asked.
    pub(super) replies: Option<&'a Replies>,
    pub(super) surveys: Option<&'a SavedSurveys>,
    pub(super) post_filter: Option<&'a PostFilterFn<'a>>,
    pub(super) random: u64,
}

impl<'a> Trial<'a> {
    pub(crate) fn begin(
        cluster: &'a mut Cluster,
        schedulers: &'a mut Schedulers,
        now: Time,
    ) -> Self {
        let (transaction, output) = (Transaction::begin(cluster), PluginOutput::default());
        Self { transaction, schedulers, reserved: SmallVec::new(), output, now }
    }

    /// Lets other pods have the room that is held for these.
    pub(crate) fn withdraw_nominations<'p>(
        &mut self,
        pods: impl IntoIterator<Item = &'p Arc<Pod>>,
    ) {
        for pod in pods {
            if let Some(node) = self.schedulers.entry(pod).and_then(|it| it.nominated.as_ref()) {
                self.transaction.withdraw_nomination(pod, node);
            }
        }
    }

    /// Takes victims off their node. They count against disruption budgets in later cycles.
    pub(super) fn evict(&mut self, victims: &[Arc<Pod>], node: NodeId) {
        let node = self.node(node).name.clone();
        victims.iter().for_each(|victim| self.transaction.remove(victim, &node));
    }

    /// Takes all of a preemption's victims off their nodes.
    pub(super) fn preempt(&mut self, candidate: &Candidate) {
        self.evict(candidate.victims(), candidate.node());
        for member in &candidate.all_victims()[candidate.victims().len()..] {
            if let Some((node, placed)) = self.find_member(member) {
                self.evict(&[placed], node);
            }
        }
    }

    /// As [`Self::preempt`], for pods that are awaited until they have ended and their claims are free.
    pub(super) fn outlast(&mut self, candidate: &Candidate) {
        self.preempt(candidate);
        self.transaction.release_devices(candidate.all_victims());
    }

    /// Runs the scheduling cycle, and assumes the pod on the node that it chooses.
    pub(super) fn schedule(
        &mut self,
        pod: &Arc<Pod>,
        constraints: Constraints<'_>,
    ) -> Result<(NodeId, Option<Record>), Obstacle> {
        match self.cycle(pod, constraints, |cycle| cycle.decide())?? {
            Decision::Placed(node, record) => self.assume(pod, node).map(|()| (node, record)),
            Decision::Unschedulable(error) => Err(Obstacle::Unschedulable(error)),
            Decision::Ask(_) | Decision::Outdated => Err(TrialError::Suspended.into()),
        }
    }

    /// Filters a node that an earlier trial chose. Plugins keep what Reserve needs only until the
    /// next cycle, so this must come just before [`Self::assume`].
    pub(crate) fn confirm(
        &mut self,
        pod: &Pod,
        node: NodeId,
        plugin: &Symbol,
    ) -> Result<(), Obstacle> {
        let (name, nodes) = (self.node(node).name.clone(), node.into());
        let allowed_nodes = Some(AllowedNodes { nodes: &nodes, plugin });
        let constraints =
            Constraints { nominated: Some(&name), allowed_nodes, ..Default::default() };
        let fits = self.cycle(pod, constraints, |cycle| cycle.fits_nominated_node())?;
        if fits { Ok(()) } else { Err(TrialError::Inconsistent.into()) }
    }

    fn cycle<T>(
        &mut self,
        pod: &Pod,
        constraints: Constraints<'_>,
        finish: impl FnOnce(Cycle<'_>) -> T,
    ) -> Result<T, TrialError> {
        let Constraints { nominated, allowed_nodes, replies, surveys, post_filter, random } =
            constraints;
        let scheduler = self.schedulers.of_mut(pod).ok_or_else(|| no_profile(pod))?;
        let input = CycleInput {
            nominated,
            allowed_nodes,
            replies,
            earlier_victims: Some(self.transaction.removals()),
            surveys,
            post_filter,
            random,
            ..CycleInput::new(pod, self.now)
        };
        Ok(finish(Cycle::begin(&mut scheduler.framework, &self.transaction, &input)?))
    }

    /// Counts a pod on the node of its latest cycle, and runs Reserve. A failure leaves no trace.
    pub(crate) fn assume(&mut self, pod: &Arc<Pod>, node: NodeId) -> Result<(), Obstacle> {
        let (before, name) = (self.savepoint(), self.node(node).name.clone());
        let scheduler = self.schedulers.of_mut(pod).ok_or_else(|| no_profile(pod))?;
        self.transaction.place(pod, &name);
        self.reserved.push((self.transaction.savepoint(), pod.clone(), node));
        let (cluster, output) = (self.transaction.for_plugins(), &mut self.output);
        let placement = &mut Placement { pod, node: &name, now: self.now, cluster, output };
        let Err(halted) = scheduler.framework.plugins.reserve(placement) else { return Ok(()) };
        self.roll_back_to(before);
        Err(match halted {
            Halted::Rejected(it) => {
                Obstacle::Unschedulable(Box::new(FitError::at_reserve(it, node)))
            }
            Halted::Failed(error) => error.into(),
        })
    }

    /// The pod's profile and the cluster as the trial has made it, to try further changes on.
    pub(crate) fn parts(&mut self, pod: &Pod) -> Option<(&mut Framework, &mut Transaction<'a>)> {
        Some((&mut self.schedulers.of_mut(pod)?.framework, &mut self.transaction))
    }

    pub(super) fn savepoint(&self) -> Savepoint {
        self.transaction.savepoint()
    }

    pub(super) fn roll_back_to(&mut self, savepoint: Savepoint) {
        while self.reserved.last().is_some_and(|(placed, ..)| *placed > savepoint)
            && let Some((placed, pod, node)) = self.reserved.pop()
        {
            // Unreserve sees the cluster as Reserve did, with the pod still on its node.
            self.transaction.roll_back_to(placed);
            let node = &self.node(node).name.clone();
            if let Some(scheduler) = self.schedulers.of_mut(&pod) {
                let (cluster, output) = (self.transaction.for_plugins(), &mut self.output);
                let placement = &mut Placement { pod: &pod, node, now: self.now, cluster, output };
                scheduler.framework.plugins.unreserve(placement);
            }
        }
        self.transaction.roll_back_to(savepoint);
    }

    /// Keeps the placements.
    pub(crate) fn commit(mut self) -> PluginOutput {
        self.reserved.clear();
        self.transaction.commit();
        std::mem::take(&mut self.output)
    }

    /// Rolls back a trial that was meant to be kept, so that what plugins sent must still go out.
    /// What they gave back is not announced, since no other pod ever saw it taken.
    pub(crate) fn abort(mut self) -> PluginOutput {
        self.roll_back_to(Savepoint::default());
        PluginOutput { writes: std::mem::take(&mut self.output.writes), ..Default::default() }
    }
}

fn no_profile(pod: &Pod) -> TrialError {
    TrialError::NoProfile(pod.shape.scheduler_name.clone())
}

impl Deref for Trial<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.transaction
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        self.roll_back_to(Savepoint::default());
    }
}
