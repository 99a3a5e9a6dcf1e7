//! Judges a history by arithmetic alone. It shares no code with berth.
//!
//! It knows only cpu, memory, priorities and gangs, so nothing else may keep a pod from a node. A
//! scheduler decides on a state that is a little old, and holds room that no watch shows. So each
//! rule gives it the benefit of every doubt, and what is found is a fault on a machine of any speed.

use std::collections::BTreeMap;

use anyhow::Result;
use berth_e2e::Object;

use super::history::{History, Moment, Pod};
use super::resources::Resources;

#[derive(Debug, PartialEq)]
pub(super) enum Fault {
    /// The pod was bound to a node that had no room for it.
    Overcommit {
        pod: String,
    },
    /// The pod is pending although it fits, if need be by preemption.
    Stuck {
        pod: String,
    },
    /// The pod fits nowhere, but holds room on a node by its nomination.
    StaleNomination {
        pod: String,
    },
    NeedlessEviction {
        victim: String,
        because: Needless,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum Needless {
    /// No pod of higher priority could have used the room.
    NobodyGains,
    PreemptorHadRoom,
    PreemptorWentElsewhere,
    OtherVictimsSufficed,
}

pub(super) struct Oracle {
    allocatable: BTreeMap<String, Resources>,
}

impl Oracle {
    /// The nodes must not change.
    pub(super) fn new(nodes: &[Object]) -> Result<Self> {
        let read = |node: &Object| Ok((node.name().to_owned(), Resources::offered_by(node)?));
        Ok(Self { allocatable: nodes.iter().map(read).collect::<Result<_>>()? })
    }

    /// What has gone wrong and cannot be undone.
    pub(super) fn past_faults(&self, history: &History) -> Vec<Fault> {
        let overcommits = (history.pods.iter().filter(|pod| self.overcommits(history, pod)))
            .map(|pod| Fault::Overcommit { pod: pod.name.clone() });
        let evictions = history.pods.iter().filter_map(|victim| {
            let because = self.why_needless(history, victim, victim.evicted?)?;
            Some(Fault::NeedlessEviction { victim: victim.name.clone(), because })
        });
        overcommits.chain(evictions).collect()
    }

    /// What a scheduler has yet to do for the pods that `counts` accepts. Without any, it is at rest.
    pub(super) fn work_left(&self, history: &History, counts: fn(&Pod) -> bool) -> Vec<Fault> {
        let pending = history.pods.iter().filter(|pod| pod.is_pending() && counts(pod));
        let judge = |pod: &Pod| match self.fits_now(history, pod) {
            true => Some(Fault::Stuck { pod: pod.name.clone() }),
            false => pod.is_nominated.then(|| Fault::StaleNomination { pod: pod.name.clone() }),
        };
        pending.filter_map(judge).collect()
    }

    fn overcommits(&self, history: &History, pod: &Pod) -> bool {
        // A pod that is created on a node was not placed by a scheduler.
        pod.bound.as_ref().filter(|(at, _)| *at > pod.created).is_some_and(|(at, node)| {
            self.free(history, node, at - 1, at - 1, |_| true).room_for(pod.requests) == 0
        })
    }

    /// Unlike members are each counted as the largest, since berth does not promise to find every layout.
    fn fits_now(&self, history: &History, pod: &Pod) -> bool {
        let members = || members(history, pod).filter(|member| member.deleted.is_none());
        let bound = members().filter(|member| member.bound.is_some()).count();
        let needed = min_member(pod).saturating_sub(bound).max(1);
        let largest = members().fold(pod.requests, |all, it| all.combine(it.requests, u64::max));
        let free = |node| {
            self.free(history, node, history.now, history.now, |it| it.priority >= pod.priority)
        };
        members().count() >= min_member(pod)
            && self.has_room(|node| free(node).room_for(largest), needed)
    }

    fn why_needless(&self, history: &History, victim: &Pod, at: Moment) -> Option<Needless> {
        let is_named = |pod: &&Pod| victim.preemptor.as_ref() == Some(&pod.uid);
        let named = history.pods.iter().find(is_named);
        let gains = |pod: &Pod| self.might_gain(history, pod, victim, at);
        // Without an Event, any pod will do that did not end its wait before the victim existed.
        let waited = |pod: &&Pod| {
            let end = pod.bound.as_ref().map(|(at, _)| *at).or(pod.deleted);
            end.is_none_or(|end| victim.created < end)
        };
        if !named.map_or_else(|| history.pods.iter().filter(waited).any(gains), gains) {
            return Some(Needless::NobodyGains);
        }

        // For a pod that came alone, the state on which it was decided is known exactly.
        let (preemptor, node) = (named.filter(|pod| pod.is_alone)?, victim.node()?);
        let room = |node: &str, stays: &dyn Fn(&Pod) -> bool| {
            let free = self.free(history, node, preemptor.created, preemptor.created, stays);
            free.room_for(preemptor.requests)
        };
        let is_spared = |pod: &Pod| pod.uid == victim.uid || pod.preemptor != victim.preemptor;
        if self.has_room(|node| room(node, &|_| true), 1) {
            Some(Needless::PreemptorHadRoom)
        } else if preemptor.node().is_some_and(|chosen| chosen != node) {
            Some(Needless::PreemptorWentElsewhere)
        } else {
            (room(node, &is_spared) > 0).then_some(Needless::OtherVictimsSufficed)
        }
    }

    /// Whether `pod` may have had room on the victim's node, and its gang in the cluster, with all pods
    /// of lower priority gone. It was decided between its creation and the eviction, so only the pods
    /// that stayed all that time are sure to have been in its way.
    fn might_gain(&self, history: &History, pod: &Pod, victim: &Pod, at: Moment) -> bool {
        if pod.priority <= victim.priority || at < pod.created {
            return false;
        }
        let smallest =
            members(history, pod).fold(pod.requests, |all, it| all.combine(it.requests, u64::min));
        let is_in_the_way =
            |it: &Pod| it.priority >= pod.priority && (pod.gang.is_none() || it.gang != pod.gang);
        let room =
            |node| self.free(history, node, pod.created, at, is_in_the_way).room_for(smallest);
        // A victim whose binding was still on its way has no node.
        victim.node().is_none_or(|node| room(node) > 0) && self.has_room(room, min_member(pod))
    }

    /// What is left of a node by those pods that stayed on it for the whole span and that `counts` accepts.
    fn free(
        &self,
        history: &History,
        node: &str,
        from: Moment,
        to: Moment,
        counts: impl Fn(&Pod) -> bool,
    ) -> Resources {
        let stayed = history.pods.iter().filter(|pod| pod.stayed_on(node, from, to) && counts(pod));
        stayed.fold(self.allocatable[node], |free, pod| free.less(pod.requests))
    }

    fn has_room<'a>(&'a self, room: impl Fn(&'a str) -> usize, needed: usize) -> bool {
        self.allocatable.keys().map(|node| room(node)).fold(0, usize::saturating_add) >= needed
    }
}

/// The members of the pod's gang, or the pod alone.
fn members<'a>(history: &'a History, pod: &'a Pod) -> impl Iterator<Item = &'a Pod> {
    let is_member = |it: &&Pod| it.uid == pod.uid || (pod.gang.is_some() && it.gang == pod.gang);
    history.pods.iter().filter(is_member)
}

fn min_member(pod: &Pod) -> usize {
    pod.gang.as_ref().map_or(1, |(_, min_member)| *min_member)
}
