//! One profile's pending pods.
//!
//! ```text
//!              ┌───────────── a hint, or five minutes ─────────────┐
//!              ▼                                                   │
//! new ──┬─► Backoff ──► Active ──► InFlight ──► bound              │
//!       │                 ▲          │  │                          │
//!       │           FullBackoff ◄─ error └─ rejected ─► Unschedulable
//!       └─► Gated, until PreEnqueue lets it through
//! ```
//!
//! Backoff only lets other pods go first: when nothing is active, a pod that was rejected is tried
//! at once. A pod that met an error always waits, as does one whose attempt was costly.

mod cause;
mod entry;
mod failure;
mod fair_share;
mod policy;
mod preemption_backoff;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use self::fair_share::Ready;
pub(crate) use self::{
    cause::Cause,
    entry::{Entry, FLUSH_AFTER, PodState, Wait},
    failure::{ExtenderHint, Failure, Hints, Retry},
    fair_share::FairShare,
    policy::{ByPriority, TurnPolicy},
};
use crate::{ObjectKey, Pod, Symbol, Time, cluster::QuotaId, framework::PluginId, intern::Map};

#[derive(Default)]
pub(crate) struct Queue {
    entries: Map<ObjectKey, Entry>,
    index: Index,
    stamps: u64,
    /// The number of its latest turn among those of all queues.
    pub(crate) last_turn: u64,
}

/// The pod that a queue would give next.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub(crate) pod: &'a Arc<Pod>,
    /// False if its backoff would be cut short.
    pub(crate) is_active: bool,
}

/// Deferred pods that take their turns in order. A namespace has two lines, so that its long
/// attempts keep its other pods waiting no more than those of another namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Line {
    pub(crate) namespace: Symbol,
    pub(crate) is_unfinished: bool,
}

type ByRank = BTreeMap<(Reverse<i64>, u64), Arc<Pod>>;

/// The entries by their states. Each key ends in the entry's stamp.
#[derive(Default)]
struct Index {
    /// Those that are in no quota.
    active: ByRank,
    by_quota: Map<QuotaId, Ready>,
    /// The quotas of which `by_quota` has changed since they were last taken.
    changed_quotas: BTreeSet<QuotaId>,
    deferred: BTreeMap<Line, ByRank>,
    backoff: BTreeMap<(Time, Reverse<i64>, u64), Arc<Pod>>,
    /// The pods whose states end at some time.
    timers: BTreeMap<(Time, u64), Arc<Pod>>,
    /// Unschedulable and gated pods, under each plugin whose hints can wake them.
    waiting: BTreeMap<Option<PluginId>, BTreeMap<u64, Arc<Pod>>>,
    on_any_change: BTreeMap<u64, Arc<Pod>>,
}

impl Index {
    /// Adds an entry, or takes it out.
    fn set(&mut self, entry: &Entry, present: bool) {
        fn set<K: Ord>(map: &mut BTreeMap<K, Arc<Pod>>, key: K, pod: Option<&Arc<Pod>>) {
            match pod {
                Some(pod) => map.insert(key, pod.clone()),
                None => map.remove(&key),
            };
        }
        let (pod, stamp) = (present.then_some(&entry.pod), entry.stamp);
        if let Some(quota) = entry.quota
            && let PodState::Active { rank } | PodState::Backoff { rank, .. } = entry.state
        {
            let Ready { active, backoff } = self.by_quota.entry(quota).or_default();
            let is_active = matches!(entry.state, PodState::Active { .. });
            let seniority = (Reverse(rank), entry.pod.created, entry.arrival);
            set(if is_active { active } else { backoff }, seniority, pod);
            if active.is_empty() && backoff.is_empty() {
                self.by_quota.remove(&quota);
            }
            self.changed_quotas.insert(quota);
        }
        match &entry.state {
            PodState::Active { .. } if entry.quota.is_some() => {}
            PodState::Active { rank } => set(&mut self.active, (Reverse(*rank), stamp), pod),
            &PodState::Deferred { rank, is_unfinished } => {
                let line = Line { namespace: entry.pod.key.namespace.clone(), is_unfinished };
                let pods = self.deferred.entry(line.clone()).or_default();
                set(pods, (Reverse(rank), stamp), pod);
                if pods.is_empty() {
                    self.deferred.remove(&line);
                }
            }
            PodState::Backoff { until, rank } => {
                set(&mut self.timers, (*until, stamp), pod);
                set(&mut self.backoff, (*until, Reverse(*rank), stamp), pod);
            }
            PodState::FullBackoff { until } => set(&mut self.timers, (*until, stamp), pod),
            PodState::Unschedulable(wait) | PodState::Gated(wait) => {
                set(&mut self.timers, (wait.until, stamp), pod);
                let plugins = wait.plugins.iter().copied().map(Some);
                for plugin in plugins.chain(wait.plugins.is_empty().then_some(None)) {
                    set(self.waiting.entry(plugin).or_default(), stamp, pod);
                }
                self.waiting.retain(|_, pods| !pods.is_empty());
                if wait.on_any_change {
                    set(&mut self.on_any_change, stamp, pod);
                }
            }
            PodState::InFlight => {}
        }
    }
}

impl Queue {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(crate) fn get_mut(&mut self, key: &ObjectKey) -> Option<&mut Entry> {
        self.entries.get_mut(key)
    }

    /// In no particular order.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// In the order in which equals would be tried.
    pub(crate) fn pods(&self) -> Vec<Arc<Pod>> {
        let mut entries: Vec<_> = self.entries().collect();
        entries.sort_unstable_by_key(|entry| entry.stamp);
        entries.into_iter().map(|entry| entry.pod.clone()).collect()
    }

    /// Adds a pod, which is not tried until it is moved to another state.
    pub(crate) fn insert(&mut self, pod: Arc<Pod>, quota: Option<QuotaId>, now: Time) {
        self.stamps += 1;
        self.entries.insert(pod.key.clone(), Entry::new(pod, quota, self.stamps, now));
    }

    pub(crate) fn remove(&mut self, key: &ObjectKey) {
        if let Some(entry) = self.entries.remove(key) {
            self.index.set(&entry, false);
        }
    }

    pub(crate) fn move_to(&mut self, key: &ObjectKey, state: PodState) {
        self.update(key, |entry| entry.state = state);
    }

    /// Takes a newer version of a pod, which keeps its state.
    pub(crate) fn refresh(&mut self, pod: &Arc<Pod>, quota: Option<QuotaId>) {
        self.update(&pod.key, |entry| (entry.pod, entry.quota) = (pod.clone(), quota));
    }

    /// Takes a quota whose pods that can be tried have changed.
    pub(crate) fn pop_changed_quota(&mut self) -> Option<QuotaId> {
        self.index.changed_quotas.pop_first()
    }

    /// Counts an attempt, for which the pod is in flight.
    pub(crate) fn count_attempt(&mut self, key: &ObjectKey) {
        self.update(key, |entry| {
            (entry.state, entry.attempts) = (PodState::InFlight, entry.attempts.saturating_add(1));
        });
    }

    /// Counts a failure, which puts the pod behind its equals and lengthens its backoff.
    pub(crate) fn count_failure(
        &mut self,
        key: &ObjectKey,
        now: Time,
        is_error: bool,
        rest: Duration,
    ) {
        self.stamps += 1;
        let stamp = self.stamps;
        self.update(key, |entry| entry.count_failure(stamp, now, is_error, rest));
    }

    /// Tells a pod that waits for any change at all that one has come.
    ///
    /// Its backoff is never cut short for that. Otherwise an extender that writes to a node as it
    /// answers would be called without pause.
    pub(crate) fn note_change_for(&mut self, key: &ObjectKey) {
        self.update(key, |entry| {
            let backoff_ends = entry.backoff_ends();
            if let PodState::Unschedulable(wait) = &mut entry.state
                && std::mem::take(&mut wait.on_any_change)
            {
                wait.until = wait.until.min(backoff_ends);
            }
        });
    }

    /// As [`Self::note_change_for`], for all such pods.
    pub(crate) fn note_change(&mut self) {
        while let Some((_, pod)) = self.index.on_any_change.pop_first() {
            self.note_change_for(&pod.key);
        }
    }

    fn update(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.entries.get_mut(key) {
            self.index.set(entry, false);
            change(entry);
            self.index.set(entry, true);
        }
    }

    pub(crate) fn head(&self) -> Option<Head<'_>> {
        let active = self.index.active.values().next().map(|pod| Head { pod, is_active: true });
        let backing_off = || self.index.backoff.values().next();
        active.or_else(|| backing_off().map(|pod| Head { pod, is_active: false }))
    }

    /// Each line of deferred pods, with those in their order.
    pub(crate) fn deferred(
        &self,
    ) -> impl Iterator<Item = (&Line, impl ExactSizeIterator<Item = &Arc<Pod>>)> {
        self.index.deferred.iter().map(|(line, pods)| (line, pods.values()))
    }

    /// The first pod whose backoff or wait ends, and when.
    pub(crate) fn next_timer(&self) -> Option<(Time, &Arc<Pod>)> {
        self.index.timers.first_key_value().map(|((until, _), pod)| (*until, pod))
    }

    /// The unschedulable and gated pods, by each plugin whose hints can wake them.
    pub(crate) fn waiting(
        &self,
    ) -> impl Iterator<Item = (Option<PluginId>, impl Iterator<Item = &Arc<Pod>>)> {
        self.index.waiting.iter().map(|(plugin, pods)| (*plugin, pods.values()))
    }
}
