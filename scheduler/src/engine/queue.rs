//! One profile's pending pods.
//!
//! ```text
//!             ┌──────────── a cure, or five minutes ───────────┐
//!             ▼                                                │
//! new ──► Backoff ──► Active ──► Trying ──► bound              │
//!  │          ▲          ▲         │ │                         │
//!  │          └─ error ──┼─────────┘ └─ rejected ──► Parked ───┘
//!  └─────────────────────┴─────────────── gated ───────▲
//! ```
//!
//! Backoff only lets other pods go first: when nothing is active, a pod that was rejected is tried
//! at once. A pod that met an error always waits.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use super::{Condition, report::Cause, sharing::Contest};
use crate::{ObjectKey, Pod, Symbol, Time, framework::PluginId, intern::Map};

const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// After this long a parked pod is tried again, in case a plugin's hints missed its cure.
pub(super) const FLUSH_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    Active {
        rank: i64,
    },
    Backoff {
        until: Time,
        rank: i64,
        after_error: bool,
    },
    /// Waits for a change that one of `plugins` takes for a cure or, if there is none, for a node.
    Parked {
        until: Time,
        plugins: Vec<PluginId>,
        gated: bool,
    },
    /// Is being decided, or on its way to being bound.
    Trying,
}

impl State {
    /// The name of kube-scheduler's queue for it.
    pub(super) fn queue(&self) -> Option<&'static str> {
        match self {
            Self::Active { .. } => Some("active"),
            Self::Backoff { .. } => Some("backoff"),
            Self::Parked { gated: false, .. } => Some("unschedulable"),
            Self::Parked { gated: true, .. } => Some("gated"),
            Self::Trying => None,
        }
    }
}

pub(super) struct Entry {
    pub(super) pod: Arc<Pod>,
    state: State,
    /// Orders equals. It is drawn when the pod arrives, and anew when it fails.
    stamp: u64,
    pub(super) arrived: Time,
    pub(super) attempts: u32,
    rejections: u32,
    /// Errors since the last rejection.
    errors: u32,
    failed_at: Time,
    /// The node that is held for it.
    pub(super) nominated: Option<Symbol>,
    /// The nomination that was last written, if any was. From then on its status only echoes ours.
    pub(super) written_nomination: Option<Option<Symbol>>,
    /// The condition that it has, or is being given.
    pub(super) condition: Option<Condition>,
    pub(super) cause: Option<Cause>,
    /// How many of its victims are not yet seen to be leaving. Until then it stays parked, or it
    /// would choose victims again.
    pub(super) awaited_victims: usize,
    /// A cure came while it was awaiting victims.
    pub(super) cured_meanwhile: bool,
    pub(super) contest: Contest,
}

impl Entry {
    pub(super) fn state(&self) -> &State {
        &self.state
    }

    /// When it last failed, in the order of all failures.
    pub(super) fn stamp(&self) -> u64 {
        self.stamp
    }

    pub(super) fn backoff_ends(&self) -> Time {
        let failures = if self.errors > 0 { self.errors } else { self.rejections };
        let Some(doublings) = failures.checked_sub(1) else { return Time::default() };
        self.failed_at
            + INITIAL_BACKOFF.saturating_mul(2u32.saturating_pow(doublings)).min(MAX_BACKOFF)
    }
}

#[derive(Default)]
pub(super) struct Queue {
    entries: Map<ObjectKey, Entry>,
    order: Order,
    stamps: u64,
}

/// Where the entries stand. Each key ends in the entry's stamp.
#[derive(Default)]
struct Order {
    active: BTreeMap<(Reverse<i64>, u64), Arc<Pod>>,
    /// The backoff after a rejection, which is cut short when nothing is active.
    yielding: BTreeMap<(Time, Reverse<i64>, u64), Arc<Pod>>,
    /// Pods in either backoff or parked, by when that ends.
    timers: BTreeMap<(Time, u64), Arc<Pod>>,
    /// Parked pods by each plugin that can wake them.
    parked: BTreeMap<Option<PluginId>, BTreeMap<u64, Arc<Pod>>>,
}

impl Order {
    /// Files an entry, or takes it out.
    fn file(&mut self, entry: &Entry, present: bool) {
        fn set<K: Ord>(map: &mut BTreeMap<K, Arc<Pod>>, key: K, pod: Option<&Arc<Pod>>) {
            match pod {
                Some(pod) => map.insert(key, pod.clone()),
                None => map.remove(&key),
            };
        }
        let (pod, stamp) = (present.then_some(&entry.pod), entry.stamp);
        match &entry.state {
            State::Active { rank } => set(&mut self.active, (Reverse(*rank), stamp), pod),
            State::Backoff { until, rank, after_error } => {
                set(&mut self.timers, (*until, stamp), pod);
                if !after_error {
                    set(&mut self.yielding, (*until, Reverse(*rank), stamp), pod);
                }
            }
            State::Parked { until, plugins, .. } => {
                set(&mut self.timers, (*until, stamp), pod);
                for waker in
                    plugins.iter().copied().map(Some).chain(plugins.is_empty().then_some(None))
                {
                    set(self.parked.entry(waker).or_default(), stamp, pod);
                }
                self.parked.retain(|_, pods| !pods.is_empty());
            }
            State::Trying => {}
        }
    }
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn get(&self, key: &ObjectKey) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(super) fn get_mut(&mut self, key: &ObjectKey) -> Option<&mut Entry> {
        self.entries.get_mut(key)
    }

    /// In no particular order.
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// In the order in which equals would be tried.
    pub(super) fn keys(&self) -> Vec<ObjectKey> {
        let mut entries: Vec<_> = self.entries().collect();
        entries.sort_unstable_by_key(|entry| entry.stamp);
        entries.into_iter().map(|entry| entry.pod.key.clone()).collect()
    }

    /// Adds a pod, which stands nowhere until it is moved.
    pub(super) fn insert(&mut self, pod: Arc<Pod>, now: Time) {
        self.stamps += 1;
        let entry = Entry {
            state: State::Trying,
            stamp: self.stamps,
            arrived: now,
            attempts: 0,
            rejections: 0,
            errors: 0,
            failed_at: now,
            nominated: None,
            written_nomination: None,
            condition: pod.unscheduled.as_deref().cloned(),
            cause: None,
            awaited_victims: 0,
            cured_meanwhile: false,
            contest: Contest::default(),
            pod,
        };
        self.entries.insert(entry.pod.key.clone(), entry);
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) -> Option<Entry> {
        self.entries.remove(key).inspect(|entry| self.order.file(entry, false))
    }

    pub(super) fn move_to(&mut self, key: &ObjectKey, state: State) {
        self.refile(key, |entry| entry.state = state);
    }

    /// Takes a newer version of a pod, where it stands.
    pub(super) fn refresh(&mut self, pod: &Arc<Pod>) {
        self.refile(&pod.key, |entry| entry.pod = pod.clone());
    }

    /// Counts a failure, which puts the pod behind its equals and lengthens its backoff.
    pub(super) fn count_failure(&mut self, key: &ObjectKey, now: Time, is_error: bool) {
        self.stamps += 1;
        let stamp = self.stamps;
        self.refile(key, |entry| {
            (entry.stamp, entry.failed_at) = (stamp, now);
            entry.errors = if is_error { entry.errors.saturating_add(1) } else { 0 };
            entry.rejections = entry.rejections.saturating_add((!is_error).into());
        });
    }

    fn refile(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.entries.get_mut(key) {
            self.order.file(entry, false);
            change(entry);
            self.order.file(entry, true);
        }
    }

    /// The pod to try next, and whether it is active rather than cutting its backoff short.
    pub(super) fn head(&self) -> Option<(&Arc<Pod>, bool)> {
        let active = self.order.active.values().next().map(|pod| (pod, true));
        active.or_else(|| self.order.yielding.values().next().map(|pod| (pod, false)))
    }

    /// The first pod whose backoff or parking ends, and when.
    pub(super) fn next_timer(&self) -> Option<(Time, &Arc<Pod>)> {
        self.order.timers.first_key_value().map(|((until, _), pod)| (*until, pod))
    }

    /// The parked pods, by each plugin that can wake them.
    pub(super) fn parked(
        &self,
    ) -> impl Iterator<Item = (Option<PluginId>, impl Iterator<Item = &Arc<Pod>>)> {
        self.order.parked.iter().map(|(plugin, pods)| (*plugin, pods.values()))
    }
}
