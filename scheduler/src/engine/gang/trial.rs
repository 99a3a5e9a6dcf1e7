//! Places a gang's members tentatively.
//!
//! A trial changes the cluster itself, so every filter and scorer sees the members that were placed
//! before. Nothing is announced and nothing else runs meanwhile, so undoing it leaves no trace.

use std::{rc::Rc, sync::Arc};

use berth_crds::resolved::ExtensionPoint;
use rand::Rng;
use rand_pcg::Pcg64Mcg;

use crate::{
    Halt, NodeSet, ObjectKey, Placement, Pod, Symbol, Time,
    cluster::Cluster,
    engine::{Tracked, schedulers::Schedulers},
    framework::{Decision, Opinion, Probe, Refusal, Turn},
    intern::Map,
    preemption::Candidate,
};

/// How often members that found no node are tried, as they may need a sibling to go first.
const MAX_ROUNDS: usize = 4;

/// A pod to place, and the node to try first.
#[derive(Clone)]
pub(super) struct Member {
    pub(super) pod: Arc<Pod>,
    pub(super) nominated: Option<Symbol>,
}

pub(super) struct Seat {
    pub(super) pod: Arc<Pod>,
    pub(super) node: Symbol,
    /// Who has to leave first.
    pub(super) eviction: Option<Candidate>,
}

/// Why a member found no node: a refusal, or the message of an error.
pub(super) type Obstacle = Result<Refusal, String>;

/// Where the members of a trial went.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) fence: Option<NodeSet>,
    pub(super) seats: Vec<Seat>,
    pub(super) misses: Vec<(Member, Rc<Obstacle>)>,
}

impl Layout {
    pub(super) fn evictions(&self) -> impl Iterator<Item = &Candidate> {
        self.seats.iter().filter_map(|seat| seat.eviction.as_ref())
    }

    pub(super) fn victims(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.evictions().flat_map(Candidate::victims)
    }
}

/// What a trial is after.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    /// With fewer members placed it has failed.
    pub(super) needed: usize,
    /// It stops at this many. Nobody is evicted for more than `needed`.
    pub(super) wanted: usize,
    pub(super) may_evict: bool,
}

pub(super) struct Trial<'a> {
    pub(super) cluster: &'a mut Cluster,
    pub(super) schedulers: &'a mut Schedulers,
    pub(super) pods: &'a Map<ObjectKey, Tracked>,
    /// What extenders have said of members so far.
    pub(super) opinions: &'a Map<ObjectKey, Opinion>,
    pub(super) now: Time,
    pub(super) random: Pcg64Mcg,
}

impl Trial<'_> {
    /// Places members in their order, within `fence`, and leaves them there.
    pub(super) fn lay_out(
        &mut self,
        members: &[Member],
        goal: Goal,
        fence: Option<&NodeSet>,
    ) -> Layout {
        self.cluster.gangs.fence = fence.cloned();
        let mut layout = Layout { fence: fence.cloned(), ..Layout::default() };
        let mut left = members.to_vec();
        for _ in 0..MAX_ROUNDS {
            layout.misses.clear();
            if !self.round(left, goal, &mut layout) || layout.seats.len() >= goal.wanted {
                break;
            }
            left = layout.misses.iter().map(|(member, _)| member.clone()).collect();
        }
        self.cluster.gangs.fence = None;
        layout
    }

    /// Returns whether a member was placed after another had missed.
    fn round(&mut self, members: Vec<Member>, goal: Goal, layout: &mut Layout) -> bool {
        let spare = (layout.seats.len() + members.len()).saturating_sub(goal.needed);
        let (mut is_worth_repeating, mut just_missed) = (false, false);
        for member in members {
            if layout.seats.len() >= goal.wanted {
                break;
            }
            // Once the quorum is out of reach, a replica is taken to fare like the one before it.
            let alike = layout.misses.last().filter(|(other, _)| {
                just_missed && layout.misses.len() > spare && other.pod.shape == member.pod.shape
            });
            let outcome = match alike {
                Some((_, obstacle)) => Err(obstacle.clone()),
                None => self.seat(&member, goal.may_evict && layout.seats.len() < goal.needed),
            };
            just_missed = outcome.is_err();
            match outcome {
                Ok(seat) => {
                    is_worth_repeating |= !layout.misses.is_empty();
                    layout.seats.push(seat);
                }
                Err(obstacle) => layout.misses.push((member, obstacle)),
            }
        }
        is_worth_repeating
    }

    fn seat(&mut self, member: &Member, may_evict: bool) -> Result<Seat, Rc<Obstacle>> {
        let pod = &member.pod;
        let scheduler = self.schedulers.get(&pod.shape.scheduler_name);
        let may_evict =
            may_evict && !scheduler.is_some_and(|it| it.framework.guards_victims_of(pod));
        let eviction = match self.place(pod, member.nominated.as_ref()) {
            Ok(node) => return Ok(Seat { pod: pod.clone(), node, eviction: None }),
            Err(obstacle) => match &*obstacle {
                Ok(Refusal { preemption: Some(plan), .. }) if may_evict => plan.clone(),
                _ => return Err(obstacle),
            },
        };
        let node = self.cluster.node(eviction.node()).name.clone();
        self.lift(eviction.victims());
        match self.place(pod, Some(&node)) {
            Ok(node) => Ok(Seat { pod: pod.clone(), node, eviction: Some(eviction) }),
            Err(obstacle) => {
                self.put_back(eviction.victims());
                Err(obstacle)
            }
        }
    }

    /// Runs the scheduling cycle and Reserve, so that no volume or device is given out twice.
    fn place(
        &mut self,
        pod: &Arc<Pod>,
        nominated: Option<&Symbol>,
    ) -> Result<Symbol, Rc<Obstacle>> {
        const POINT: ExtensionPoint = ExtensionPoint::Reserve;
        let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) else {
            return Err(Rc::new(Err(format!("no profile is named {:?}", pod.scheduler_name()))));
        };
        let is_inside = |name: &&Symbol| match (&self.cluster.gangs.fence, self.cluster.id(name)) {
            (Some(fence), Some(node)) => fence.contains(node),
            _ => true,
        };
        let turn = Turn {
            pod,
            nominated: nominated.filter(is_inside),
            now: self.now,
            random: self.random.next_u64(),
            probe: &Probe::default(),
        };
        let node = match scheduler.framework.decide_under(
            self.cluster,
            &turn,
            self.opinions.get(&pod.key),
        ) {
            Ok(Decision::Place(node)) => self.cluster.node(node).name.clone(),
            Ok(Decision::Refuse(refusal)) => return Err(Rc::new(Ok(refusal))),
            Err(message) => return Err(Rc::new(Err(message))),
        };

        self.cluster.place(&node, pod.clone());
        let plugins = &mut scheduler.framework.plugins;
        for id in plugins.at(POINT).collect::<Vec<_>>() {
            let placement = &mut Placement { pod, node: &node, cluster: self.cluster };
            let message = match plugins.get_mut(id).reserve(placement) {
                Ok(()) => continue,
                Err(Halt::Failed(error)) => plugins.failure(POINT, id, &error),
                Err(Halt::Rejected(reason)) => reason,
            };
            self.unplace(pod, &node);
            return Err(Rc::new(Err(message)));
        }
        Ok(node)
    }

    fn unplace(&mut self, pod: &Arc<Pod>, node: &Symbol) {
        if let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) {
            let plugins = &mut scheduler.framework.plugins;
            for id in plugins.at(ExtensionPoint::Reserve).rev().collect::<Vec<_>>() {
                plugins.get_mut(id).unreserve(&mut Placement { pod, node, cluster: self.cluster });
            }
        }
        self.cluster.unplace(node, pod);
    }

    /// Undoes [`Self::lay_out`].
    pub(super) fn undo(&mut self, layout: &Layout) {
        for seat in layout.seats.iter().rev() {
            self.unplace(&seat.pod, &seat.node);
            self.put_back(seat.eviction.as_ref().map_or(&[], Candidate::victims));
        }
        // Volumes and devices that only the trial had taken are no news to anybody.
        while self.cluster.storage.take_news().is_some() {}
        while self.cluster.devices.ledger.next_news().is_some() {}
        self.cluster.unsent.clear();
    }

    /// Takes pods off their nodes.
    pub(super) fn lift(&mut self, victims: &[Arc<Pod>]) {
        for victim in victims {
            if let Some(node) = self.pods.get(&victim.key).and_then(|it| it.node.as_ref()) {
                self.cluster.unplace(node, victim);
            }
        }
        self.cluster.gangs.doomed.extend_from_slice(victims);
    }

    /// Undoes the latest [`Self::lift`].
    pub(super) fn put_back(&mut self, victims: &[Arc<Pod>]) {
        for victim in victims {
            self.cluster.gangs.doomed.pop();
            if let Some(node) = self.pods.get(&victim.key).and_then(|it| it.node.as_ref()) {
                self.cluster.place(node, victim.clone());
            }
        }
    }

    /// Runs `work` without the members' own nominations, which would keep them from each other.
    pub(super) fn without_nominations<T>(
        &mut self,
        members: &[Member],
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let held = || members.iter().filter_map(|it| Some((it.nominated.as_ref()?, &it.pod)));
        held().for_each(|(node, pod)| self.cluster.withdraw_nomination(node, pod));
        let result = work(self);
        held().for_each(|(node, pod)| self.cluster.nominate(node, pod.clone()));
        result
    }
}
