//! Places one member in a trial, in free room or in that of victims.

use rand::Rng;
use rand_pcg::Pcg64Mcg;

use super::members::Member;
use crate::{
    Attempt, NodeId, NodeSet, Pod, Symbol,
    budget::{OutOfBudget, steps_to_confirm},
    framework::{AllowedNodes, Candidate, PostFilterFn, Record, SavedSurveys},
    object::GangApi,
    planner::trial::{Constraints, Obstacle, Trial},
    preemption::Endings,
};

pub(super) struct MemberPlacement {
    pub(super) member: Member,
    pub(super) node: NodeId,
    /// Who has to leave first.
    pub(super) preemption: Option<Candidate>,
    pub(super) record: Option<Record>,
}

/// How a member may come by its room.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Means {
    /// It must be free. No PostFilter runs, so a failure costs little and has no full message.
    Probe,
    /// It must be free.
    FreeRoom,
    Preemption,
    /// Other pods may end by themselves. The layout's victims are those that it waits for.
    Waiting(Endings),
}

impl Means {
    pub(super) fn has_victims(self) -> bool {
        !matches!(self, Self::Probe | Self::FreeRoom)
    }

    pub(super) fn without_victims(self) -> Self {
        if self.has_victims() { Self::FreeRoom } else { self }
    }
}

/// A trial in which layouts are tried one after another.
pub(super) struct Placer<'a> {
    pub(super) trial: Trial<'a>,
    random: &'a mut Pcg64Mcg,
    steps_per_turn: u64,
    plugin: Symbol,
}

/// What one member's cycle is given.
#[derive(Clone, Copy, Default)]
struct MemberInput<'a> {
    nominated: Option<&'a Symbol>,
    nodes: Option<&'a NodeSet>,
    surveys: Option<&'a SavedSurveys>,
    random: u64,
}

impl<'a> Placer<'a> {
    pub(super) fn new(
        trial: Trial<'a>,
        api: GangApi,
        random: &'a mut Pcg64Mcg,
        steps_per_turn: u64,
    ) -> Self {
        Self { trial, random, steps_per_turn, plugin: api.plugin().into() }
    }

    /// Puts a member on the best of `nodes`, or of all. After the outer error it must be tried again.
    pub(super) fn place(
        &mut self,
        member: &Member,
        means: Means,
        nodes: Option<&NodeSet>,
        surveys: &SavedSurveys,
    ) -> Result<Result<MemberPlacement, Obstacle>, OutOfBudget> {
        let untried = member.avoided.as_ref().map(|avoided| {
            let mut untried = nodes.unwrap_or(&self.trial.nodes).clone();
            untried.subtract(avoided);
            untried
        });
        // An interrupted member draws the same numbers again, so turns change no decision.
        let mut random = self.random.clone();
        let input = MemberInput {
            nominated: member.nominated.as_ref(),
            nodes: untried.as_ref().or(nodes),
            surveys: Some(surveys),
            random: random.next_u64(),
        };
        let outcome = self.place_with(member, means, input);
        self.trial.budget.charge(10)?;
        *self.random = random;
        Ok(outcome)
    }

    /// Runs `work`, which places so many members [again](Self::place_again) and cannot be split.
    pub(super) fn confirming(
        &mut self,
        members: usize,
        work: impl FnOnce(&mut Self) -> Result<(), OutOfBudget>,
    ) -> Result<(), OutOfBudget> {
        if members == 0 {
            return Ok(());
        }
        let before = self.trial.budget.spent();
        self.trial.budget.allow(steps_to_confirm(members));
        work(self)?;
        // That counts against the turn, and so will rolling it back. But the search must get on.
        let left = self.steps_per_turn.saturating_sub(2 * (self.trial.budget.spent() - before));
        self.trial.budget.allow(left.max(self.steps_per_turn / 2));
        Ok(())
    }

    /// Gives a member the node that it had, if that still takes it, with victims chosen afresh.
    pub(super) fn place_again(
        &mut self,
        MemberPlacement { member, node, preemption, record }: &MemberPlacement,
        means: Means,
        allowed: Option<&NodeSet>,
    ) -> Result<Option<MemberPlacement>, OutOfBudget> {
        if !allowed.unwrap_or(&self.trial.nodes).contains(*node) {
            return Ok(None);
        }
        let (name, nodes) = (self.trial.node(*node).name.clone(), NodeSet::from(*node));
        // A nominated node is tried without a look at the others. But a pod is not to preempt on one
        // that has victims leaving, which may be another pod's.
        let (nominated, means) =
            if preemption.is_some() { (None, means) } else { (Some(&name), Means::Probe) };
        let input = MemberInput { nominated, nodes: Some(&nodes), ..MemberInput::default() };
        let outcome = self.place_with(member, means, input);
        self.trial.budget.check()?;
        // The record stays that of the cycle which had other nodes to choose from.
        Ok(outcome.ok().map(|it| MemberPlacement { record: record.clone(), ..it }))
    }

    fn place_with(
        &mut self,
        member: &Member,
        means: Means,
        input: MemberInput<'_>,
    ) -> Result<MemberPlacement, Obstacle> {
        // The pod's status may have changed since the search began.
        let latest = self.trial.schedulers.entry(&member.pod).map_or(&member.pod, |it| &it.pod);
        let member = Member { pod: latest.clone(), ..member.clone() };
        let candidate = match self.schedule(&member, means, input) {
            Ok((node, record)) => {
                return Ok(MemberPlacement { member, node, preemption: None, record });
            }
            Err(Obstacle::Unschedulable(mut error)) => {
                let has_victims = match means {
                    Means::Preemption => self.may_preempt(&member.pod),
                    _ => means.has_victims(),
                };
                error.preemption.take_if(|_| has_victims).ok_or(Obstacle::Unschedulable(error))?
            }
            Err(obstacle) => return Err(obstacle),
        };
        let savepoint = self.trial.savepoint();
        let freed = self.trial.node(candidate.node()).name.clone();
        let is_in_quota = self.trial.view().cluster.quota_of(&member.pod).is_some();
        match is_in_quota || matches!(means, Means::Waiting(_)) {
            true => self.trial.outlast(&candidate),
            false => self.trial.preempt(&candidate),
        }
        let input = MemberInput { nominated: Some(&freed), surveys: None, ..input };
        let (node, record) = (self.schedule(&member, means, input))
            .inspect_err(|_| self.trial.roll_back_to(savepoint))?;
        Ok(MemberPlacement { member, node, preemption: Some(candidate), record })
    }

    /// A trial cannot wait for an extender that must be asked before anyone is evicted.
    fn may_preempt(&self, pod: &Pod) -> bool {
        self.trial.schedulers.of(pod).is_some_and(|scheduler| {
            let replies = scheduler.framework.extenders_for(pod);
            replies.extenders().iter().all(|extender| extender.preempt_verb.is_none())
        })
    }

    fn schedule(
        &mut self,
        member: &Member,
        means: Means,
        MemberInput { nominated, nodes, surveys, random }: MemberInput<'_>,
    ) -> Result<(NodeId, Option<Record>), Obstacle> {
        let post_filter: Option<&PostFilterFn<'_>> = match means {
            Means::Probe => Some(&|_: &Attempt<'_>| None),
            Means::FreeRoom | Means::Preemption => None,
            Means::Waiting(endings) => Some(&move |it: &Attempt<'_>| endings.best_node(it)),
        };
        let allowed_nodes = nodes.map(|nodes| AllowedNodes { nodes, plugin: &self.plugin });
        let replies = member.rejections.as_deref();
        let constraints =
            Constraints { nominated, allowed_nodes, replies, surveys, post_filter, random };
        self.trial.schedule(&member.pod, constraints)
    }
}
