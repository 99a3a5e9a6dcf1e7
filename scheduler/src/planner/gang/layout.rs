//! One try at placing a gang's members, in a given order and within given nodes.

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    rc::Rc,
    sync::Arc,
};

use rand::Rng;
use rand_pcg::Pcg64Mcg;

use super::members::Member;
use crate::{
    NodeId, NodeSet, Pod, Symbol,
    budget::{OutOfBudget, steps_to_confirm},
    cluster::Cluster,
    framework::{AllowedNodes, Candidate, FitError, SavedSurveys},
    object::GangApi,
    planner::trial::{Constraints, Obstacle, Trial},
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
    pub(super) member: Member,
    pub(super) node: NodeId,
    /// Who has to leave first.
    pub(super) preemption: Option<Candidate>,
}

impl Layout {
    pub(super) fn preemptions(&self) -> impl Iterator<Item = &Candidate> {
        self.placements.iter().filter_map(|placement| placement.preemption.as_ref())
    }

    pub(super) fn victims(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.preemptions().flat_map(Candidate::all_victims)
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
    pub(super) may_evict: bool,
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

    /// To see whether a layout of an earlier turn still holds, and to mend it where it does not.
    pub(super) fn reopen(layout: Layout, goal: Goal) -> Self {
        Self {
            layout,
            goal,
            left: VecDeque::new(),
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
    fn foregone(&self, member: &Member) -> Option<Rc<Obstacle>> {
        let within_reach = self.layout.placements.len() + 1 + self.left.len();
        let (other, obstacle) = self.layout.unplaced.last()?;
        let is_hopeless = self.just_failed && within_reach < self.goal.needed;
        (is_hopeless && other.pod.shape == member.pod.shape).then(|| obstacle.clone())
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

/// A trial in which layouts are tried one after another.
pub(super) struct Placer<'a> {
    pub(super) trial: Trial<'a>,
    random: &'a mut Pcg64Mcg,
    steps_per_turn: u64,
    plugin: Symbol,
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

    /// Places members in their order, and rolls that back. After an error the draft can be taken up
    /// again.
    pub(super) fn finish(&mut self, draft: &mut Draft) -> Result<Layout, OutOfBudget> {
        let savepoint = self.trial.savepoint();
        let finished = self.place_again(draft).and_then(|()| self.place_rest(draft));
        self.trial.roll_back_to(savepoint);
        finished.map(|()| mem::take(&mut draft.layout))
    }

    /// Gives the members that an earlier turn placed the same nodes, with victims chosen afresh. One
    /// whose node no longer takes it is tried anew.
    fn place_again(&mut self, draft: &mut Draft) -> Result<(), OutOfBudget> {
        if draft.layout.placements.is_empty() {
            return Ok(());
        }
        let before = self.trial.budget.spent();
        self.trial.budget.allow(steps_to_confirm(draft.layout.placements.len()));
        let (mut held, mut lost) = (Vec::new(), VecDeque::new());
        for MemberPlacement { member, node, preemption } in &draft.layout.placements {
            let allowed = draft.layout.allowed_nodes.as_ref().unwrap_or(&self.trial.nodes);
            let placement = allowed.contains(*node).then(|| {
                let name = self.trial.node(*node).name.clone();
                // A nominated node is tried without a look at the others. But a pod is not to preempt
                // on one that has victims leaving, which may be another pod's.
                let nominated = Some(&name).filter(|_| preemption.is_none());
                let nodes = NodeSet::from(*node);
                self.place(
                    member,
                    preemption.is_some(),
                    MemberInput { nominated, nodes: Some(&nodes), ..MemberInput::default() },
                )
            });
            self.trial.budget.check()?;
            match placement {
                Some(Ok(placement)) => held.push(placement),
                _ => lost.push_back(member.clone()),
            }
        }
        // The member under way keeps its place, since the saved surveys are its own.
        draft.left.append(&mut lost);
        draft.layout.placements = held;
        // That counts against the turn, and so will rolling it back. But the search must get on.
        let left = self.steps_per_turn.saturating_sub(2 * (self.trial.budget.spent() - before));
        self.trial.budget.allow(left.max(self.steps_per_turn / 2));
        Ok(())
    }

    fn place_rest(&mut self, draft: &mut Draft) -> Result<(), OutOfBudget> {
        while let Some(member) = draft.next() {
            // An interrupted member draws the same numbers again, so turns change no decision.
            let mut random = self.random.clone();
            let outcome = match draft.foregone(&member) {
                // Only a member's own PostFilter gives back the devices of its earlier attempt.
                Some(obstacle) if !self.trial.view().holds_devices(&member.pod) => Err(obstacle),
                _ => {
                    let Goal { may_evict, needed, .. } = draft.goal;
                    let input = MemberInput {
                        nominated: member.nominated.as_ref(),
                        nodes: draft.layout.allowed_nodes.as_ref(),
                        surveys: Some(&draft.surveys),
                        random: random.next_u64(),
                    };
                    let may_evict = may_evict && draft.layout.placements.len() < needed;
                    self.place(&member, may_evict, input).map_err(Rc::new)
                }
            };
            if let Err(error) = self.trial.budget.charge(10) {
                draft.left.push_front(member);
                return Err(error);
            }
            draft.record(member, outcome);
            *self.random = random;
            self.trial.budget.note_progress();
        }
        Ok(())
    }

    fn place(
        &mut self,
        member: &Member,
        may_evict: bool,
        input: MemberInput<'_>,
    ) -> Result<MemberPlacement, Obstacle> {
        // The pod's status may have changed since the search began.
        let latest = self.trial.schedulers.entry(&member.pod).map_or(&member.pod, |it| &it.pod);
        let member = Member { pod: latest.clone(), ..member.clone() };
        let candidate = match self.schedule(&member, input) {
            Ok(node) => return Ok(MemberPlacement { member, node, preemption: None }),
            Err(Obstacle::Unschedulable(mut error)) => {
                let may_evict = may_evict && self.may_preempt(&member.pod);
                error.preemption.take_if(|_| may_evict).ok_or(Obstacle::Unschedulable(error))?
            }
            Err(obstacle) => return Err(obstacle),
        };
        let savepoint = self.trial.savepoint();
        let freed = self.trial.node(candidate.node()).name.clone();
        self.trial.preempt(&candidate);
        let input = MemberInput { nominated: Some(&freed), surveys: None, ..input };
        let node =
            self.schedule(&member, input).inspect_err(|_| self.trial.roll_back_to(savepoint))?;
        Ok(MemberPlacement { member, node, preemption: Some(candidate) })
    }

    /// A trial cannot wait for an extender that must be asked before anyone is evicted.
    fn may_preempt(&self, pod: &Pod) -> bool {
        self.trial.schedulers.of(pod).is_some_and(|scheduler| {
            let replies = scheduler.framework.extenders_for(pod);
            replies.extenders().iter().all(|extender| extender.preempt_verb.is_none())
        })
    }

    fn schedule(&mut self, member: &Member, input: MemberInput<'_>) -> Result<NodeId, Obstacle> {
        let MemberInput { nominated, nodes, surveys, random } = input;
        let allowed_nodes = nodes.map(|nodes| AllowedNodes { nodes, plugin: &self.plugin });
        let replies = member.rejections.as_deref();
        let constraints = Constraints { nominated, allowed_nodes, replies, surveys, random };
        self.trial.schedule(&member.pod, constraints)
    }
}

/// What one member's cycle is given.
#[derive(Clone, Copy, Default)]
struct MemberInput<'a> {
    nominated: Option<&'a Symbol>,
    nodes: Option<&'a NodeSet>,
    surveys: Option<&'a SavedSurveys>,
    random: u64,
}
