//! Gangs: pods that start together or not at all.
//!
//! Members wait in their queues like any pod. While a gang is below its quorum, the turn of one
//! member is the turn of all, and one transaction:
//!
//! ```text
//! a member's turn ─► trials, each undone ─┬─► a quorum fits ─────────► assume all, bind all
//!                                         ├─► it fits without victims ► nominate all, evict
//!                                         └─► it does not ───────────► park all, hold nothing
//! ```
//!
//! Once it has its quorum, further members are scheduled one by one.
//!
//! | File | Its part |
//! |---|---|
//! | `trial` | Places members tentatively, unseen by anyone else. |
//! | `search` | Chooses among trials, and comes to a verdict. |
//! | `shortfall` | Says what a gang lacks. |
//! | `turn` | Acts on a verdict. |
//! | `explain` | Tells a verdict without acting on it. |
//! | `status` | Keeps the PodGroup's status. |

mod explain;
mod search;
mod shortfall;
mod status;
mod trial;
mod turn;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use berth_crds::resolved::GangArgs;

use super::{
    Engine, Input, Nomination,
    queue::{Entry, State},
};
use crate::{
    Change, Kind, ObjectKey, Pod, Symbol, Time,
    intern::Map,
    object::pod_group::{PodGroup, Status},
    plugins::coscheduling,
};

const MAX_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// What the engine has yet to do for gangs. Who their members are is part of the cluster.
#[derive(Default)]
pub(super) struct Ledger {
    /// One for each declared gang.
    accounts: Map<ObjectKey, Account>,
    /// The gangs whose members are in flight, each with the time at which its first stops waiting.
    pub(super) convoys: BTreeMap<ObjectKey, Option<Time>>,
    /// The gangs whose terms or members changed since they were tried.
    stirred: BTreeSet<ObjectKey>,
    /// The gangs that any freed room may help, however little it is.
    short_in_total: BTreeSet<ObjectKey>,
    /// The gangs whose status may be stale, by when it is looked at.
    reviews: BTreeSet<(Time, ObjectKey)>,
    /// While pods are being listed, the members that have not been seen.
    unlisted: BTreeSet<ObjectKey>,
}

struct Account {
    group: Arc<PodGroup>,
    /// It is not tried before this.
    rests_until: Time,
    /// When a binding first failed, unless the gang has been whole since.
    mending_since: Option<Time>,
    /// Its status is not looked at before this.
    next_review: Time,
    is_up_for_review: bool,
    is_writing: bool,
    /// The status that was last sent, if any was. From then on the PodGroup only echoes ours.
    written: Option<Status>,
}

impl Account {
    fn new(group: Arc<PodGroup>) -> Self {
        Self {
            group,
            rests_until: Time::default(),
            mending_since: None,
            next_review: Time::default(),
            is_up_for_review: false,
            is_writing: false,
            written: None,
        }
    }
}

impl Ledger {
    pub(super) fn next_timer(&self) -> Option<Time> {
        let review = self.reviews.first().map(|(at, _)| at);
        self.convoys.values().flatten().chain(review).min().copied()
    }
}

impl Engine {
    /// Whether some profile schedules gangs. Until one does, PodGroups and finished pods can be left
    /// out of the inputs, and a pod that finishes can be reported as deleted.
    pub fn schedules_gangs(&self) -> bool {
        self.schedulers.iter().any(|(_, it)| it.framework.profile.gangs().is_some())
    }

    /// Coscheduling's arguments, if the pod's profile runs here and schedules gangs.
    pub(super) fn gang_args(&self, pod: &Pod) -> Option<GangArgs> {
        self.schedulers.get(&pod.shape.scheduler_name)?.framework.profile.gangs()
    }

    /// The gang as a member of which a pod is scheduled, and how long that may hold room unbound.
    pub(super) fn gang_timeout(&self, pod: &Pod) -> Option<(ObjectKey, Duration)> {
        let (gang, args) = (pod.gang.as_deref()?, self.gang_args(pod)?);
        let own = self.cluster.gang(gang).and_then(|terms| terms.timeout);
        Some((gang.clone(), own.unwrap_or(args.timeout).min(MAX_TIMEOUT)))
    }

    /// The members that wait in the queue of a profile that schedules gangs, and are not gated.
    fn waiting_members(&self, gang: &ObjectKey) -> impl Iterator<Item = &Entry> {
        let entries = self.cluster.gangs.roster(gang).members.values().filter_map(|pod| {
            self.gang_args(pod)?;
            self.schedulers.get(&pod.shape.scheduler_name)?.queue.get(&pod.key)
        });
        entries
            .filter(|it| !matches!(it.state(), State::Trying | State::Parked { gated: true, .. }))
    }

    /// Keeps the rosters. They include finished pods, which the rest of the engine forgets.
    pub(super) fn follow_members(&mut self, input: &Input) {
        match input {
            Input::Applied(object) => {
                if let Some(pod) = object.as_pod() {
                    self.enrol(&pod.key, Some(pod));
                }
            }
            Input::Deleted(object) => {
                let known = |pod: &&Arc<Pod>| {
                    self.cluster.gangs.member(&pod.key).is_some_and(|it| it.uid == pod.uid)
                };
                if let Some(pod) = object.as_pod().filter(known) {
                    self.enrol(&pod.key, None);
                }
            }
            Input::ListStarted(Kind::Pod) => {
                self.gangs.unlisted = self.cluster.gangs.all_members().cloned().collect();
            }
            Input::ListFinished(Kind::Pod) => {
                for key in std::mem::take(&mut self.gangs.unlisted) {
                    self.enrol(&key, None);
                }
            }
            _ => {}
        }
    }

    fn enrol(&mut self, key: &ObjectKey, new: Option<&Arc<Pod>>) {
        self.gangs.unlisted.remove(key);
        let old = self.cluster.gangs.leave(key);
        new.into_iter().for_each(|pod| self.cluster.gangs.join(pod));
        // A pending member that arrives brings its own turn, and our own bindings are no news.
        let is_news = |gang: &ObjectKey| {
            let is_seated = self.cluster.gangs.roster(gang).seats.contains_key(key);
            let has_left = |old: &Arc<Pod>| {
                new.is_none_or(|new| {
                    (&old.gang, old.terminating, old.finished)
                        != (&new.gang, new.terminating, new.finished)
                })
            };
            old.as_ref().is_some_and(has_left)
                || new.is_some_and(|pod| pod.node_name.is_some() && !pod.finished && !is_seated)
                || old.is_none() && new.is_some_and(|pod| pod.finished)
        };
        let gangs = old.iter().chain(new).filter_map(|pod| pod.gang.as_deref());
        for (gang, is_news) in gangs.map(|gang| (gang, is_news(gang))).collect::<Vec<_>>() {
            self.note_news(gang, is_news);
        }
    }

    pub(super) fn note_change_for_gangs(&mut self, change: &Change<'_>) {
        match change {
            Change::Object { kind: Kind::PodGroup, key } => self.see_pod_group(key),
            Change::NodeAdded { .. }
            | Change::NodeUpdated { .. }
            | Change::PodUpdated { .. }
            | Change::PodRemoved { .. } => {
                self.gangs.stirred.append(&mut self.gangs.short_in_total)
            }
            _ => {}
        }
    }

    fn see_pod_group(&mut self, key: &ObjectKey) {
        let old = self.gangs.accounts.remove(key);
        let Some(group) = self.cluster.pod_group(key).cloned() else {
            return self.note_news(key, true);
        };
        let old = old.filter(|old| old.group.uid == group.uid);
        let has_new_terms = old.as_ref().is_none_or(|old| old.group.gang != group.gang);
        let account = match old {
            Some(old) => Account { group, ..old },
            None => Account::new(group),
        };
        self.gangs.accounts.insert(key.clone(), account);
        if has_new_terms {
            self.note_news(key, true);
        }
    }

    pub(super) fn note_news(&mut self, gang: &ObjectKey, may_cure: bool) {
        if self.schedules_gangs() {
            self.gangs.stirred.extend(may_cure.then(|| gang.clone()));
            self.put_up_for_review(gang);
        }
    }

    /// Wakes the gangs for which there is news, and reviews those that are due.
    pub(super) fn attend_to_gangs(&mut self) {
        while let Some(gang) = self.gangs.stirred.pop_first() {
            self.wake_members(&gang);
        }
        self.review_due_gangs();
    }

    /// Wakes the members that wait for their gang. Below the quorum one will do for all.
    fn wake_members(&mut self, gang: &ObjectKey) {
        let has_quorum = self.missing_members(gang) == Some(0);
        let waits_for_gang = |entry: &&Entry| {
            let scheduler = self.schedulers.get(&entry.pod.shape.scheduler_name);
            let plugin = scheduler.and_then(|it| it.framework.plugins.find(coscheduling::NAME));
            matches!(entry.state(), State::Parked { plugins: wakers, .. }
                if !has_quorum || wakers.iter().any(|id| Some(*id) == plugin))
        };
        let parked = self.waiting_members(gang).filter(waits_for_gang);
        let parked = parked.take(if has_quorum { usize::MAX } else { 1 });
        for pod in parked.map(|entry| entry.pod.clone()).collect::<Vec<_>>() {
            if let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) {
                scheduler.wake(&pod.key, self.cluster.view(), self.now, Kind::PodGroup.name());
            }
        }
    }

    /// How many more members a gang needs on nodes, if its terms are known.
    fn missing_members(&self, gang: &ObjectKey) -> Option<usize> {
        let strength = self.cluster.gangs.roster(gang).strength();
        Some(self.cluster.gang(gang)?.quorum.saturating_sub(strength))
    }

    /// Keeps the node for a member whose binding failed, since the others may be bound already.
    pub(super) fn room_after_failed_binding(&mut self, pod: &Pod, node: &Symbol) -> Nomination {
        let Some((gang, timeout)) = self.gang_timeout(pod) else { return Nomination::Clear };
        let Some(account) = self.gangs.accounts.get_mut(&gang) else { return Nomination::Clear };
        if self.now < *account.mending_since.get_or_insert(self.now) + timeout {
            Nomination::Set(node.clone())
        } else {
            Nomination::Clear
        }
    }
}
