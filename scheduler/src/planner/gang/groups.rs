//! Follows PodGroups and their members, and wakes a gang when either has changed.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    members::{pending, waits_for_gang},
    quotas,
    screening::Screenings,
    search::Search,
    starvation::Starvation,
    status::Statuses,
};
use crate::{
    Change, Input, Kind, ObjectKey, Pod, Time,
    intern::Map,
    object::{GangKey, PodGroup, Record},
    planner::unfinished::Unfinished,
    state::State,
};

/// The name under which metrics count a member that its gang has woken.
pub(super) const WAKE_EVENT: &str = "PodGroup";

/// What the planner remembers between turns. Who is in which gang is part of the cluster.
#[derive(Default)]
pub(super) struct Groups {
    pub(super) statuses: Statuses,
    pub(super) screenings: Screenings,
    pub(super) searches: Unfinished<Search>,
    pub(super) starvation: Starvation,
    /// For the gangs that did not fit, the time before which they are not tried again.
    pub(super) backoffs: Map<GangKey, Time>,
    /// The gangs that any freed room may help, each with the revision of room that it was tried on.
    pub(super) short_of_room: Map<GangKey, u64>,
    /// The gangs to wake, because their spec or their members have changed.
    changed: BTreeSet<GangKey>,
    /// For each kind that is being listed, the members or groups that have not been seen.
    unlisted: Map<Kind, BTreeSet<ObjectKey>>,
}

impl Groups {
    /// Keeps the cluster's lists of members. They include finished pods, which all else forgets.
    pub(super) fn observe(&mut self, input: &Input, state: &mut State) {
        let cluster = &state.cluster;
        match input {
            Input::Applied(object) => {
                self.set(object.kind(), &object.key, Some(&object.record), state)
            }
            Input::Deleted(object) => {
                let is_earlier_pod = |pod: &Arc<Pod>| {
                    cluster.gangs.member(&pod.key).is_none_or(|member| member.uid != pod.uid)
                };
                if !object.as_pod().is_some_and(is_earlier_pod) {
                    self.set(object.kind(), &object.key, None, state);
                }
            }
            Input::ListStarted(kind @ Kind::Pod) => {
                self.unlisted.insert(*kind, cluster.gangs.all_members().cloned().collect());
            }
            Input::ListStarted(
                kind @ (Kind::PodGroup | Kind::NativePodGroup | Kind::ResourceQuota),
            ) => {
                self.unlisted.insert(*kind, cluster.objects.keys(*kind).collect());
            }
            Input::ListFinished(kind) => {
                for key in self.unlisted.remove(kind).unwrap_or_default() {
                    self.set(*kind, &key, None, state);
                }
            }
            Input::Available(kind @ (Kind::PodGroup | Kind::NativePodGroup))
                if cluster.objects.outage(*kind).is_some() =>
            {
                let members = cluster.gangs.all_members().filter_map(|it| cluster.gangs.member(it));
                let gangs: BTreeSet<_> =
                    members.filter_map(|it| it.gang.as_deref().cloned()).collect();
                // A preemptor may be waiting to learn that its victim has no PodGroup.
                for gang in gangs.iter().filter(|gang| gang.api.kind() == *kind) {
                    if state.cluster.pod_group(gang).is_none() {
                        state.announce(&Change::Object { kind: *kind, key: &gang.object });
                    }
                }
                self.changed.extend(gangs);
            }
            _ => {}
        }
    }

    fn set(&mut self, kind: Kind, key: &ObjectKey, record: Option<&Record>, state: &mut State) {
        if let Some(unlisted) = self.unlisted.get_mut(&kind) {
            unlisted.remove(key);
        }
        match (kind, record) {
            (_, Some(Record::Pod(pod))) => self.set_member(key, Some(pod), state),
            (Kind::Pod, None) => self.set_member(key, None, state),
            (_, Some(Record::PodGroup(group) | Record::NativePodGroup(group))) => {
                self.set_group(kind, key, Some(group), state);
            }
            (Kind::ResourceQuota, _) => {
                for gang in quotas::affected(key, record, &state.cluster) {
                    self.note_change(&gang, true, state);
                }
            }
            (_, None) => self.set_group(kind, key, None, state),
            _ => {}
        }
    }

    fn set_member(&mut self, key: &ObjectKey, new: Option<&Arc<Pod>>, state: &mut State) {
        // What is remembered of a run goes with its PodGroup, so there must be one.
        let has_group = |gang: &GangKey| state.cluster.pod_group(gang).is_some();
        let old = state.cluster.gangs.member(key);
        if let Some(old) = old.filter(|old| old.gang.as_deref().is_some_and(has_group)).cloned() {
            state.cluster.gangs.follow_run(&old, new.map(|pod| &**pod));
        }
        let old = state.cluster.gangs.leave(key);
        new.into_iter().for_each(|pod| state.cluster.gangs.join(pod));
        let has_left = old.as_ref().is_some_and(|old| {
            let membership = |pod: &Pod| (pod.gang.clone(), pod.terminating, pod.finished);
            new.is_none_or(|new| membership(old) != membership(new))
        });
        let is_same_pending_pod =
            |(old, new): (&Arc<Pod>, &Arc<Pod>)| old.uid == new.uid && new.node_name.is_none();
        if old.is_some() && (has_left || !old.as_ref().zip(new).is_some_and(is_same_pending_pod)) {
            self.screenings.forget(key);
        }

        for gang in old.iter().chain(new).filter_map(|pod| pod.gang.as_deref()) {
            // A pending member that arrives brings its own turn, and our own bindings change nothing.
            let is_placed = state.cluster.gangs.members(gang).placements.contains_key(key);
            let may_cure = has_left
                || new.is_some_and(|pod| pod.node_name.is_some() && !pod.finished && !is_placed)
                || old.is_none() && new.is_some_and(|pod| pod.finished);
            self.note_change(gang, may_cure, state);
        }
    }

    fn set_group(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        new: Option<&Arc<PodGroup>>,
        state: &mut State,
    ) {
        let Some(key) = &GangKey::of(kind, key) else { return };
        let old = state.cluster.pod_group(key).cloned();
        let (old, new) = (old.as_deref(), new.map(|it| &**it));
        if old.map(|group| &group.uid) != new.map(|group| &group.uid) {
            self.backoffs.remove(key);
            self.statuses.reset(key, new.is_some());
            state.cluster.gangs.restore_run(key, new);
        }
        if old.map(|it| (&it.uid, &it.gang)) != new.map(|it| (&it.uid, &it.gang)) {
            self.note_change(key, true, state);
        }
    }

    /// Has a gang's status looked at and, if the change may be a cure, the gang tried again.
    pub(super) fn note_change(&mut self, gang: &GangKey, may_cure: bool, state: &State) {
        if gang.is_native() || state.schedulers.profiles().any(|profile| profile.gangs().is_some())
        {
            self.changed.extend(may_cure.then(|| gang.clone()));
            self.statuses.mark_stale(gang);
        }
        // Only a step wakes gangs. An engine that takes none must not remember every gang it has seen.
        if state.cluster.gangs.members(gang).pods.is_empty() {
            self.changed.remove(gang);
            self.starvation.forget(gang);
        }
    }

    pub(super) fn wake_later(&mut self, gang: &GangKey) {
        self.changed.insert(gang.clone());
    }

    pub(super) fn wake_changed(&mut self, state: &mut State) {
        let room = state.revisions.room;
        let has_more_room = self.short_of_room.extract_if(|_, tried_on| *tried_on != room);
        self.changed.extend(has_more_room.map(|(gang, _)| gang));

        while let Some(gang) = self.changed.pop_first() {
            self.starvation.release_if_started(&gang, state);
            for pod in members_to_wake(&gang, state) {
                state.wake(&pod, WAKE_EVENT);
            }
        }
    }
}

fn members_to_wake(gang: &GangKey, State { cluster, schedulers, .. }: &State) -> Vec<Arc<Pod>> {
    let members = pending(gang, cluster, schedulers).filter(|entry| entry.state().wait().is_some());
    if cluster.missing_members(gang) == Some(0) {
        let waiting = members.filter(|entry| waits_for_gang(entry, schedulers));
        waiting.map(|entry| entry.pod.clone()).collect()
    } else {
        // One member's turn is that of all.
        members.take(1).map(|entry| entry.pod.clone()).collect()
    }
}
