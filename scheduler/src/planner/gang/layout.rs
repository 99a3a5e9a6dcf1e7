//! One try at placing a gang's members, in a given order and within given nodes.

use std::{rc::Rc, sync::Arc};

use rand::Rng;
use rand_pcg::Pcg64Mcg;

use super::members::Member;
use crate::{
    NodeId, NodeSet, Pod, Symbol,
    framework::{AllowedNodes, Candidate, FitError},
    planner::trial::{Constraints, Obstacle, Trial},
    plugins::coscheduling,
};

/// How often members that found no node are tried, as they may need another member to go first.
const MAX_ROUNDS: usize = 4;

/// Where the members went.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) allowed_nodes: Option<NodeSet>,
    pub(super) placements: Vec<MemberPlacement>,
    pub(super) unplaced: Vec<(Member, Rc<Obstacle>)>,
}

pub(super) struct MemberPlacement {
    pub(super) pod: Arc<Pod>,
    pub(super) node: NodeId,
    /// Who has to leave first.
    pub(super) preemption: Option<Candidate>,
}

impl Layout {
    pub(super) fn preemptions(&self) -> impl Iterator<Item = &Candidate> {
        self.placements.iter().filter_map(|placement| placement.preemption.as_ref())
    }

    pub(super) fn victims(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.preemptions().flat_map(Candidate::victims)
    }

    pub(super) fn evicts(&self) -> bool {
        self.victims().next().is_some()
    }

    /// Why members found no node, leaving out those that met errors.
    pub(super) fn fit_errors(&self) -> impl DoubleEndedIterator<Item = &FitError> {
        self.unplaced.iter().filter_map(|(_, obstacle)| match &**obstacle {
            Obstacle::Unschedulable(error) => Some(&**error),
            Obstacle::Error(_) => None,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Goal {
    /// With fewer members placed it has failed.
    pub(super) needed: usize,
    /// It stops at this many. Nobody is evicted for more than `needed`.
    pub(super) wanted: usize,
    pub(super) may_evict: bool,
}

/// A trial in which layouts are tried one after another.
pub(super) struct Placer<'a> {
    pub(super) trial: Trial<'a>,
    random: Pcg64Mcg,
    plugin: Symbol,
}

impl<'a> Placer<'a> {
    pub(super) fn new(trial: Trial<'a>, random: Pcg64Mcg) -> Self {
        Self { trial, random, plugin: coscheduling::NAME.into() }
    }

    /// Places members in their order, and rolls that back.
    pub(super) fn try_layout(
        &mut self,
        members: &[Member],
        goal: Goal,
        allowed_nodes: Option<&NodeSet>,
    ) -> Layout {
        let savepoint = self.trial.savepoint();
        let mut layout = Layout { allowed_nodes: allowed_nodes.cloned(), ..Layout::default() };
        let mut left = members.to_vec();
        for _ in 0..MAX_ROUNDS {
            layout.unplaced.clear();
            if !self.round(left, goal, &mut layout) || layout.placements.len() >= goal.wanted {
                break;
            }
            left = layout.unplaced.iter().map(|(member, _)| member.clone()).collect();
        }
        self.trial.roll_back_to(savepoint);
        layout
    }

    /// Returns whether a member was placed after another had failed, so that a new round may help.
    fn round(&mut self, members: Vec<Member>, goal: Goal, layout: &mut Layout) -> bool {
        let spare = (layout.placements.len() + members.len()).saturating_sub(goal.needed);
        let (mut is_worth_repeating, mut just_failed) = (false, false);
        for member in members {
            if layout.placements.len() >= goal.wanted {
                break;
            }
            // Once the goal is out of reach, a replica is taken to fail as the one before it did.
            let is_hopeless = just_failed && layout.unplaced.len() > spare;
            let alike = (layout.unplaced.last())
                .filter(|(other, _)| is_hopeless && other.pod.shape == member.pod.shape);
            let may_evict = goal.may_evict && layout.placements.len() < goal.needed;
            let outcome = match alike {
                Some((_, obstacle)) => Err(obstacle.clone()),
                None => {
                    self.place(&member, may_evict, layout.allowed_nodes.as_ref()).map_err(Rc::new)
                }
            };
            just_failed = outcome.is_err();
            match outcome {
                Ok(placement) => {
                    is_worth_repeating |= !layout.unplaced.is_empty();
                    layout.placements.push(placement);
                }
                Err(obstacle) => layout.unplaced.push((member, obstacle)),
            }
        }
        is_worth_repeating
    }

    fn place(
        &mut self,
        member: &Member,
        may_evict: bool,
        allowed_nodes: Option<&NodeSet>,
    ) -> Result<MemberPlacement, Obstacle> {
        let pod = member.pod.clone();
        let candidate = match self.schedule(member, member.nominated.as_ref(), allowed_nodes) {
            Ok(node) => return Ok(MemberPlacement { pod, node, preemption: None }),
            Err(Obstacle::Unschedulable(mut error)) => {
                let candidate = error.preemption.take_if(|_| may_evict && self.may_preempt(&pod));
                candidate.ok_or(Obstacle::Unschedulable(error))?
            }
            Err(obstacle) => return Err(obstacle),
        };
        let savepoint = self.trial.savepoint();
        let freed = self.trial.node(candidate.node()).name.clone();
        self.trial.evict(candidate.victims(), candidate.node());
        let node = (self.schedule(member, Some(&freed), allowed_nodes))
            .inspect_err(|_| self.trial.roll_back_to(savepoint))?;
        Ok(MemberPlacement { pod, node, preemption: Some(candidate) })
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
        nominated: Option<&Symbol>,
        allowed_nodes: Option<&NodeSet>,
    ) -> Result<NodeId, Obstacle> {
        let constraints = Constraints {
            nominated,
            allowed_nodes: allowed_nodes.map(|nodes| AllowedNodes { nodes, plugin: &self.plugin }),
            replies: member.rejections.as_deref(),
            random: self.random.next_u64(),
        };
        self.trial.schedule(&member.pod, constraints)
    }
}
