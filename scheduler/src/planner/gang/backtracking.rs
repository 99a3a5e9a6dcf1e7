//! Goes through the ways to place a small gang, depth first.
//!
//! Each step puts a member on the node that its profile likes best. At a dead end the latest step is
//! taken back, and the member's [role](super::roles) avoids that node until an earlier step is taken
//! back too. So no set of placements is tried twice, in whatever order.

use std::rc::Rc;

use super::{
    layout::{Goal, Layout},
    members::Member,
    placer::{MemberPlacement, Placer},
    roles::Role,
};
use crate::{NodeId, NodeSet, budget::OutOfBudget, cluster::Savepoint, framework::SavedSurveys};

pub(super) struct Backtracking {
    roles: Rc<[Role]>,
    goal: Goal,
    allowed_nodes: Option<NodeSet>,
    steps: Vec<Step>,
    /// Each role with a node that it avoids.
    avoided: Vec<(usize, NodeId)>,
    /// The role that the next step tries. Those before it have no member that can be placed now.
    next_role: usize,
    /// Those of the member under way.
    surveys: SavedSurveys,
}

struct Step {
    role: usize,
    placement: MemberPlacement,
    /// The trial before it.
    savepoint: Savepoint,
    /// How many nodes were avoided when it was taken.
    avoided: usize,
}

impl Backtracking {
    pub(super) fn new(roles: Rc<[Role]>, goal: Goal, allowed_nodes: Option<NodeSet>) -> Self {
        let (steps, avoided, surveys) = Default::default();
        Self { roles, goal, allowed_nodes, steps, avoided, next_role: 0, surveys }
    }

    pub(super) fn allowed_nodes_mut(&mut self) -> Option<&mut NodeSet> {
        self.allowed_nodes.as_mut()
    }

    /// A layout with enough members, unless there is none or `cycles_left` runs out first. After an
    /// error it can be taken up again.
    pub(super) fn run(
        &mut self,
        placer: &mut Placer<'_>,
        cycles_left: &mut usize,
    ) -> Result<Option<Layout>, OutOfBudget> {
        let savepoint = placer.trial.savepoint();
        let is_found = self.step_again(placer).and_then(|()| self.search(placer, cycles_left));
        placer.trial.roll_back_to(savepoint);
        Ok(is_found?.then(|| Layout {
            allowed_nodes: self.allowed_nodes.take(),
            placements: self.steps.drain(..).map(|step| step.placement).collect(),
            unplaced: Vec::new(),
        }))
    }

    /// Takes the steps of an earlier turn again, up to the first that no longer holds.
    fn step_again(&mut self, placer: &mut Placer<'_>) -> Result<(), OutOfBudget> {
        placer.confirming(self.steps.len(), |placer| {
            for (at, step) in self.steps.iter_mut().enumerate() {
                step.savepoint = placer.trial.savepoint();
                let allowed = self.allowed_nodes.as_ref();
                let Some(again) = placer.place_again(&step.placement, self.goal.means, allowed)?
                else {
                    self.avoided.truncate(step.avoided);
                    self.steps.truncate(at);
                    (self.next_role, self.surveys) = Default::default();
                    break;
                };
                step.placement = again;
            }
            Ok(())
        })
    }

    fn search(
        &mut self,
        placer: &mut Placer<'_>,
        cycles_left: &mut usize,
    ) -> Result<bool, OutOfBudget> {
        while self.steps.len() < self.goal.needed {
            placer.trial.budget.record(self.steps.len() + self.roles.len() + self.avoided.len());
            let left = self.members_left();
            let next = (self.next_role..left.len()).find(|role| left[*role] > 0);
            let Some(role) = next.filter(|_| self.is_within_reach(&left)) else {
                if self.take_back(placer) {
                    continue;
                }
                return Ok(false);
            };
            if *cycles_left == 0 {
                return Ok(false);
            }
            self.step(role, left[role], placer)?;
            *cycles_left -= 1;
            placer.trial.budget.note_progress();
        }
        Ok(true)
    }

    /// For each role, how many of its members have no node.
    fn members_left(&self) -> Vec<usize> {
        let mut left: Vec<_> = self.roles.iter().map(|role| role.members.len()).collect();
        self.steps.iter().for_each(|step| left[step.role] -= 1);
        left
    }

    /// A role that has just failed stays out, unless later members can open nodes for it.
    fn is_within_reach(&self, left: &[usize]) -> bool {
        let may_fit = |role: &usize| *role >= self.next_role || !self.roles[*role].only_needs_room;
        let hopeful: usize = (0..left.len()).filter(may_fit).map(|role| left[role]).sum();
        self.steps.len() + hopeful >= self.goal.needed
    }

    fn step(
        &mut self,
        role: usize,
        left: usize,
        placer: &mut Placer<'_>,
    ) -> Result<(), OutOfBudget> {
        let members = &self.roles[role].members;
        let avoided = self.avoided.iter().filter(|it| it.0 == role).map(|(_, node)| *node);
        let avoided = Some(Rc::new(avoided.collect::<NodeSet>())).filter(|it| !it.is_empty());
        let member = Member { avoided, ..members[members.len() - left].clone() };
        let (savepoint, allowed) = (placer.trial.savepoint(), self.allowed_nodes.as_ref());
        self.next_role = match placer.place(&member, self.goal.means, allowed, &self.surveys)? {
            Ok(placement) => {
                self.steps.push(Step { role, placement, savepoint, avoided: self.avoided.len() });
                0
            }
            Err(_) => role + 1,
        };
        self.surveys = SavedSurveys::default();
        Ok(())
    }

    /// Leaves a dead end. Returns whether there is anything left to try.
    fn take_back(&mut self, placer: &mut Placer<'_>) -> bool {
        let failed = self.next_role.checked_sub(1).filter(|it| self.roles[*it].only_needs_room);
        // No other nodes for the replicas that came just before would have let more of them in.
        let is_blameless =
            |step: &mut Step| Some(step.role) == failed && step.avoided == self.avoided.len();
        while self.steps.pop_if(is_blameless).is_some() {}
        let Some(step) = self.steps.pop() else { return false };
        placer.trial.roll_back_to(step.savepoint);
        self.avoided.truncate(step.avoided);
        self.avoided.push((step.role, step.placement.node));
        self.next_role = 0;
        true
    }
}
