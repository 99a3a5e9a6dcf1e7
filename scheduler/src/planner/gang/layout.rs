//! One try at placing a gang's members, in a given order and within given nodes.

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    rc::Rc,
    sync::Arc,
};

use super::{
    members::Member,
    placer::{Means, MemberPlacement, Placer},
    ties::follows,
};
use crate::{
    NodeSet, Pod,
    budget::OutOfBudget,
    cluster::Cluster,
    framework::{Candidate, FitError, SavedSurveys},
    planner::trial::Obstacle,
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

impl Layout {
    pub(super) fn preemptions(&self) -> impl Iterator<Item = &Candidate> {
        self.placements.iter().filter_map(|placement| placement.preemption.as_ref())
    }

    pub(super) fn victims(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.preemptions().flat_map(Candidate::all_victims)
    }

    /// The members in another order, in which those go first that found no free room here.
    pub(super) fn hardest_first(&self, members: &[Member]) -> Vec<Member> {
        let preemptors = self.placements.iter().filter(|it| it.preemption.is_some());
        let hard = self.unplaced.iter().map(|it| &it.0).chain(preemptors.map(|it| &it.member));
        let hard: BTreeSet<_> = hard.map(|member| &member.pod.key).collect();
        let mut order = members.to_vec();
        order.sort_by_key(|member| !hard.contains(&member.pod.key));
        order
    }

    pub(super) fn evicts(&self) -> bool {
        self.victims().next().is_some()
    }

    /// The placements on nodes that no victim has yet to leave.
    pub(super) fn on_nodes_without_victims(&self, cluster: &Cluster) -> Vec<&MemberPlacement> {
        let victims: BTreeSet<_> = self.victims().map(|victim| &victim.key).collect();
        let is_victim = |pod: &Pod| pod.terminating && pod.preempted || victims.contains(&pod.key);
        let mut nodes: NodeSet = self.placements.iter().map(|placement| placement.node).collect();
        nodes.retain(|node| !cluster.pods_on(node).iter().any(|pod| is_victim(pod)));
        self.placements.iter().filter(|placement| nodes.contains(placement.node)).collect()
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
    pub(super) means: Means,
}

/// A layout that is being made. It outlasts a turn that runs out of steps.
pub(super) struct Draft {
    layout: Layout,
    goal: Goal,
    /// The members that this round has yet to try.
    left: VecDeque<Member>,
    rounds: usize,
    /// Whether a member was placed after another had failed, so that a new round may help.
    is_worth_repeating: bool,
    just_failed: bool,
    /// Those of the first member that is left.
    surveys: SavedSurveys,
    /// Whether it has them from the member before it.
    has_inherited: bool,
}

impl Draft {
    pub(super) fn new(members: &[Member], goal: Goal, allowed_nodes: Option<NodeSet>) -> Self {
        let left = members.iter().cloned().collect();
        Self { left, ..Self::reopen(Layout { allowed_nodes, ..Layout::default() }, goal) }
    }

    /// To see whether a layout still holds, to mend it where it does not, and to try the members
    /// that it has left out again.
    pub(super) fn reopen(mut layout: Layout, goal: Goal) -> Self {
        let unplaced = layout.unplaced.drain(..);
        Self {
            left: unplaced.map(|(member, _)| Member { avoided: None, ..member }).collect(),
            layout,
            goal,
            rounds: 1,
            is_worth_repeating: false,
            just_failed: false,
            has_inherited: false,
            surveys: SavedSurveys::for_replicas(),
        }
    }

    pub(super) fn allowed_nodes_mut(&mut self) -> Option<&mut NodeSet> {
        self.layout.allowed_nodes.as_mut()
    }

    /// Places members in their order, and rolls that back. After an error it can be taken up again.
    pub(super) fn finish(&mut self, placer: &mut Placer<'_>) -> Result<Layout, OutOfBudget> {
        let savepoint = placer.trial.savepoint();
        let finished = self.place_again(placer).and_then(|()| self.place_rest(placer));
        placer.trial.roll_back_to(savepoint);
        finished?;
        placer.trial.budget.note_progress();
        Ok(mem::take(&mut self.layout))
    }

    /// Gives the members that were placed before the same nodes. One whose node no longer takes it
    /// is tried anew.
    fn place_again(&mut self, placer: &mut Placer<'_>) -> Result<(), OutOfBudget> {
        let Layout { allowed_nodes, placements, .. } = &mut self.layout;
        let (mut held, mut lost) = (Vec::new(), VecDeque::new());
        placer.confirming(placements.len(), |placer| {
            placements.iter().try_for_each(|old| {
                match placer.place_again(old, self.goal.means, allowed_nodes.as_ref())? {
                    Some(placement) => held.push(placement),
                    None => lost.push_back(old.member.clone()),
                }
                Ok(())
            })
        })?;
        // The member under way keeps its place, since the saved surveys are its own.
        self.left.append(&mut lost);
        *placements = held;
        Ok(())
    }

    fn place_rest(&mut self, placer: &mut Placer<'_>) -> Result<(), OutOfBudget> {
        while let Some(member) = self.next() {
            let foregone = self.foregone(&member, &placer.trial);
            // Only a member's own PostFilter gives back the devices of its earlier attempt.
            let outcome = match foregone.filter(|_| !placer.trial.view().holds_devices(&member.pod))
            {
                Some(obstacle) => placer.trial.budget.charge(10).map(|()| Err(obstacle)),
                None => {
                    let Goal { means, needed, .. } = self.goal;
                    let has_enough = self.layout.placements.len() >= needed;
                    let means = if has_enough { means.without_victims() } else { means };
                    let nodes = self.layout.allowed_nodes.as_ref();
                    placer.place(&member, means, nodes, &self.surveys).map(|it| it.map_err(Rc::new))
                }
            };
            match outcome {
                Ok(outcome) => self.record(member, outcome),
                Err(error) => {
                    self.left.push_front(member);
                    return Err(error);
                }
            }
            placer.trial.budget.note_progress();
        }
        Ok(())
    }

    /// The next member to try, in this round or a new one.
    fn next(&mut self) -> Option<Member> {
        if self.layout.placements.len() >= self.goal.wanted {
            return None;
        }
        if self.left.is_empty() && self.is_worth_repeating && self.rounds < MAX_ROUNDS {
            self.left = self.layout.unplaced.drain(..).map(|(member, _)| member).collect();
            (self.rounds, self.is_worth_repeating, self.just_failed) =
                (self.rounds + 1, false, false);
        }
        self.left.pop_front()
    }

    /// Once the goal is out of reach, a replica is taken to fail as the one before it did.
    fn foregone(&self, member: &Member, cluster: &Cluster) -> Option<Rc<Obstacle>> {
        let within_reach = self.layout.placements.len() + 1 + self.left.len();
        let (other, obstacle) = self.layout.unplaced.last()?;
        let is_hopeless = self.just_failed && within_reach < self.goal.needed;
        // A leader may differ from its workers only in the label that they all have an affinity to.
        let leads = |pod: &Pod| follows(pod, pod, cluster);
        let is_replica = || {
            other.pod.shape == member.pod.shape
                && (other.pod.labels == member.pod.labels
                    || leads(&other.pod) == leads(&member.pod))
        };
        (is_hopeless && is_replica()).then(|| obstacle.clone())
    }

    fn record(&mut self, member: Member, outcome: Result<MemberPlacement, Rc<Obstacle>>) {
        // A node that was unfit for the earlier replica may have opened since.
        if outcome.is_err() && mem::take(&mut self.has_inherited) {
            self.surveys = SavedSurveys::for_replicas();
            return self.left.push_front(member);
        }
        let heir = self.left.front().filter(|next| next.pod.schedules_like(&member.pod));
        self.has_inherited = heir.and(outcome.as_ref().ok()).is_some_and(|placement| {
            let has_paid = placement.preemption.as_ref().is_some_and(|it| it.penalty > 0);
            self.surveys.pass_on(placement.node, has_paid)
        });
        if !self.has_inherited {
            self.surveys = SavedSurveys::for_replicas();
        }
        self.just_failed = outcome.is_err();
        match outcome {
            Ok(placement) => {
                self.is_worth_repeating |= !self.layout.unplaced.is_empty();
                self.layout.placements.push(placement);
            }
            Err(obstacle) => self.layout.unplaced.push((member, obstacle)),
        }
    }
}
