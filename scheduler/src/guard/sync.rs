//! The engine's side of the ledger: counts admitted pods in the cluster, books plans, and copies the
//! cluster's changes back.
//!
//! The lock is held only to swap data. Whatever can be costly, such as waking pods, is done outside.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    Guard, GuardOptions,
    ledger::{Admission, Booking, Ledger, Uid, can_be_bound},
    refusal::IgnoredResources,
    room::Room,
};
use crate::{
    Change, Input, Kind, Nomination, ObjectKey, Pod, Symbol, Time,
    binding::Binding,
    evictions::Evictions,
    intern::Map,
    planner::{Move, Plan},
    state::State,
};

/// How long a pod that waits to be bound keeps its room from pods of no higher priority.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

/// Does nothing until it is started.
#[derive(Default)]
pub(crate) struct LedgerSync {
    guard: Option<Guard>,
    /// The admissions that the cluster counts. Each pod is a copy, which no watch event replaces.
    counted: Map<Uid, Admission>,
}

/// What an input means for the ledger, beyond the nodes that it changes.
#[derive(Default)]
pub(crate) struct PodNews {
    /// The name that may now stand for another unbound pod, or for none.
    key: Option<ObjectKey>,
    ends_list: bool,
    /// The pod whose binding has taken effect, or never will.
    settled: Option<Uid>,
    /// Its admission, if the pod does not stay on that node as it was.
    freed: Option<Admission>,
}

impl LedgerSync {
    /// Starts the ledger, or gives it other options.
    pub(crate) fn start(&mut self, options: GuardOptions, state: &mut State) -> Guard {
        let new = || Guard(Arc::new(Mutex::new(Ledger::default())));
        let guard = self.guard.get_or_insert_with(new).clone();
        guard.ledger().options = options;
        let cluster = &mut state.cluster;
        let nodes: Vec<_> = cluster.nodes.iter().map(|id| cluster.node(id).name.clone()).collect();
        cluster.changed_nodes.start();
        nodes.iter().for_each(|node| cluster.changed_nodes.note(node));
        self.publish(PodNews { ends_list: true, ..PodNews::default() }, state);
        self.follow_profiles(state);
        guard
    }

    pub(crate) fn follow_profiles(&self, state: &mut State) {
        let Some(guard) = &self.guard else { return };
        let names = guard.ledger().options.ignored_resources.clone();
        let ignored = IgnoredResources::new(&names, state.schedulers.profiles());
        guard.ledger().ignored = ignored;
        self.publish(PodNews::default(), state);
    }

    /// Call it before an input is handled, so that a pod which arrives on its node is not counted
    /// twice, and [`Self::publish`] the result afterwards.
    pub(crate) fn observe(&mut self, input: &Input, state: &mut State) -> PodNews {
        let (object, is_deleted) = match input {
            _ if self.guard.is_none() => return PodNews::default(),
            Input::Applied(object) => (object, false),
            Input::Deleted(object) => (object, true),
            Input::ListFinished(Kind::Pod) => {
                return PodNews { ends_list: true, ..PodNews::default() };
            }
            _ => return PodNews::default(),
        };
        let Some(pod) = object.as_pod() else { return PodNews::default() };
        let settled = (is_deleted || !can_be_bound(pod)).then(|| pod.uid.clone());
        let admission = settled.as_ref().and_then(|uid| self.uncount(uid, state));
        let stays = |admission: &Admission| {
            !is_deleted
                && !pod.finished
                && pod.node_name.as_ref() == Some(&admission.node)
                && pod.schedules_like(&admission.pod)
        };
        let freed = admission.filter(|admission| !stays(admission));
        PodNews { key: Some(pod.key.clone()), ends_list: false, settled, freed }
    }

    /// Brings the ledger up to date with the cluster, all at once.
    pub(crate) fn publish(&self, news: PodNews, state: &mut State) {
        let Some(guard) = &self.guard else { return };
        if let Some(admission) = &news.freed {
            announce_end(admission, state);
        }
        let changed = state.cluster.changed_nodes.take().into_iter();
        let rooms: Vec<_> = changed.map(|node| (self.room(&node, state), node)).collect();
        let all_unbound = news.ends_list.then(|| {
            let pods = state.pods.iter().map(|known| &known.pod);
            let unbound = pods.filter(|pod| pod.node_name.is_none());
            unbound.map(|pod| (pod.key.clone(), pod.clone())).collect()
        });

        // Declared first, so that the old copies are freed after the lock is.
        let mut replaced = Vec::with_capacity(rooms.len());
        let mut ledger = guard.ledger();
        for (room, node) in rooms {
            replaced.push(match room {
                Some(room) => ledger.rooms.insert(node, room),
                None => ledger.rooms.remove(&node),
            });
        }
        if let Some(all_unbound) = all_unbound {
            ledger.unbound = all_unbound;
        }
        if let Some(key) = news.key {
            match state.pods.latest(&key).filter(|pod| pod.node_name.is_none()) {
                Some(pod) => {
                    ledger.note_status(state.now, pod);
                    ledger.unbound.insert(key, pod.clone());
                }
                None => _ = ledger.unbound.remove(&key),
            }
        }
        if let Some(uid) = &news.settled {
            ledger.release(uid);
        }
    }

    /// Gives refused pods the room of pods that wait to be bound, if those have a lower priority or
    /// have waited long. The other scheduler cannot see them, and may choose their node at every
    /// attempt, so one pod whose volume never comes would otherwise stop all of its pods.
    ///
    /// [Count the admissions](Self::count_admissions) before any cycle resumes, so that a pod which
    /// has lost its room finds that out.
    pub(crate) fn reserve_for_refused(&self, binding: &Binding, state: &State) {
        let Some(guard) = &self.guard else { return };
        guard.ledger().reserve_for_refused(state.now, |holder, refused| {
            binding.waiting_since(&holder.key).is_some_and(|since| {
                holder.priority() < refused.priority() || state.now.since(since) >= LONGEST_HOLD
            })
        });
    }

    /// Makes the cluster count the pods that are admitted now, and no others.
    pub(crate) fn count_admissions(&mut self, evictions: &mut Evictions, state: &mut State) {
        let Some(guard) = self.guard.clone() else { return };
        guard.ledger().release_expired(state.now);
        let changes = guard.ledger().take_changes();
        for (uid, admission) in changes {
            let ended = self.uncount(&uid, state);
            match admission {
                // The watch has overtaken the review, and will say no more about this pod.
                Some(admission) if is_settled(&admission.pod, state) => {
                    guard.ledger().release(&uid)
                }
                Some(admission) => self.count(admission, state),
                None => {}
            }
            if let Some(ended) = ended {
                announce_end(&ended, state);
                // It may have been chosen as a victim, and be deleted without the watch showing it.
                evictions.note_leaving(&ended.pod.key, state);
            }
        }
    }

    /// The plan, once its room is taken in the ledger. If a binding has got there first, it gives a
    /// plan to try `pod` again, which nobody counts as a failure.
    pub(crate) fn book(&self, plan: Plan, pod: &Arc<Pod>, state: &mut State) -> Plan {
        let Some(guard) = &self.guard else { return plan };
        let placements = plan.placements.iter().map(|(pod, node)| Booking {
            pod,
            node: state.cluster.node(*node).name.clone(),
            is_nomination: false,
        });
        let nominations = plan.failures.iter().filter_map(|(pod, it)| match &it.nomination {
            Nomination::Set(node) => Some(Booking { pod, node: node.clone(), is_nomination: true }),
            Nomination::Keep | Nomination::Clear => None,
        });
        let bookings: Vec<_> = placements.chain(nominations).collect();
        let victims = plan.preemptions.iter().flat_map(|(_, candidate)| candidate.all_victims());
        let victims = victims.map(|victim| victim.uid()).collect();

        // The next copy takes back whatever is booked here and then not committed.
        bookings.iter().for_each(|booking| state.cluster.changed_nodes.note(&booking.node));
        if guard.ledger().book(&bookings, &victims) {
            plan
        } else {
            Plan::move_pod(pod, Move::Activate)
        }
    }

    /// When the first admission runs out.
    pub(crate) fn next_timer(&self) -> Option<Time> {
        self.guard.as_ref()?.ledger().next_expiry()
    }

    /// Another process now reviews the bindings.
    pub(crate) fn stand_by(&mut self, evictions: &mut Evictions, state: &mut State) {
        let Some(guard) = &self.guard else { return };
        guard.judge_until(Time::default());
        guard.ledger().release_all();
        self.count_admissions(evictions, state);
        self.publish(PodNews::default(), state);
    }

    fn count(&mut self, admission: Admission, state: &mut State) {
        let Admission { pod, node, .. } = &admission;
        state.cluster.place(node, pod.clone());
        state.announce_on(node, |node| Change::PodAdded { node, pod });
        self.counted.insert(pod.uid.clone(), admission);
    }

    fn uncount(&mut self, uid: &str, state: &mut State) -> Option<Admission> {
        self.counted.remove(uid).inspect(|it| _ = state.cluster.unplace(&it.node, &it.pod))
    }

    fn room(&self, node: &Symbol, State { cluster, .. }: &State) -> Option<Room> {
        let id = cluster.id(node)?;
        let is_admitted = |pod: &Arc<Pod>| {
            pod.node_name.is_none()
                && self.counted.get(&pod.uid).is_some_and(|it| Arc::ptr_eq(&it.pod, pod))
        };
        Some(Room {
            node: cluster.node(id).clone(),
            placed: cluster.pods_on(id).iter().filter(|pod| !is_admitted(pod)).cloned().collect(),
            nominated: cluster.nominated_to(node).to_vec(),
        })
    }
}

fn is_settled(pod: &Pod, state: &State) -> bool {
    state.pods.latest(&pod.key).is_some_and(|latest| latest.uid == pod.uid && !can_be_bound(latest))
}

fn announce_end(Admission { pod, node, .. }: &Admission, state: &mut State) {
    state.announce_on(node, |node| Change::PodRemoved { node, pod });
}
