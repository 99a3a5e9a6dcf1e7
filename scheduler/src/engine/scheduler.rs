//! One profile at work: its plugins, and the way in and out of its queue.

use std::sync::Arc;

use super::{
    counsel::Counsel,
    metrics::ProfileMetrics,
    queue::{FLUSH_AFTER, Queue, State},
    report::Cause,
};
use crate::{Change, ObjectKey, Pod, Time, View, framework::Framework};

pub(super) struct Scheduler {
    pub(super) framework: Framework,
    pub(super) queue: Queue,
    pub(super) counsel: Counsel,
    pub(super) metrics: ProfileMetrics,
    /// The number of its latest attempt among all profiles', so that equals can take turns.
    pub(super) last_turn: u64,
}

impl Scheduler {
    /// Moves a pod, and counts that under the name of the `event` that caused it.
    pub(super) fn move_to(&mut self, key: &ObjectKey, state: State, event: &'static str) {
        if let Some(queue) = state.queue() {
            self.metrics.count_incoming(queue, event);
        }
        self.queue.move_to(key, state);
    }

    /// Lines a pod up to be tried, after its backoff if `backs_off`, unless a plugin gates it.
    pub(super) fn line_up(
        &mut self,
        key: &ObjectKey,
        view: View<'_>,
        now: Time,
        backs_off: bool,
        event: &'static str,
    ) {
        let Some(entry) = self.queue.get_mut(key) else { return };
        let plugins = &self.framework.plugins;
        (entry.awaited_victims, entry.cured_meanwhile) = (0, false);
        let state = if let Some((plugin, reason)) = plugins.gate(&entry.pod, view) {
            entry.cause =
                Some(Cause::without_nodes(plugins.name(plugin), &reason, reason.as_str().into()));
            State::Parked { until: now + FLUSH_AFTER, plugins: vec![plugin], gated: true }
        } else {
            if matches!(entry.state(), State::Parked { gated: true, .. }) {
                entry.cause = None;
            }
            match (entry.backoff_ends(), plugins.rank(&entry.pod)) {
                (until, rank) if backs_off && until > now => {
                    State::Backoff { until, rank, after_error: false }
                }
                (_, rank) => State::Active { rank },
            }
        };
        self.move_to(key, state, event);
    }

    /// Lets a parked pod be tried again, as soon as its victims are leaving.
    pub(super) fn wake(&mut self, key: &ObjectKey, view: View<'_>, now: Time, event: &'static str) {
        match self.queue.get_mut(key) {
            Some(entry) if entry.awaited_victims > 0 => entry.cured_meanwhile = true,
            Some(entry) if matches!(entry.state(), State::Parked { .. }) => {
                self.line_up(key, view, now, true, event)
            }
            _ => {}
        }
    }

    /// Wakes the parked pods for which `change` may be a cure.
    pub(super) fn wake_cured(&mut self, change: &Change<'_>, view: View<'_>, now: Time) {
        let mut cured: Vec<Arc<Pod>> = Vec::new();
        for (plugin, pods) in self.queue.parked() {
            match plugin.map(|id| self.framework.plugins.get(id)) {
                Some(plugin) if plugin.heeds(change) => {
                    cured.extend(
                        pods.filter(|pod| plugin.may_be_cured_by(pod, view, change)).cloned(),
                    );
                }
                None if matches!(change, Change::NodeAdded { .. }) => cured.extend(pods.cloned()),
                _ => {}
            }
        }
        // The end of its own nomination frees nothing for a pod.
        let subject =
            if let Change::PodRemoved { pod, .. } = change { Some(&pod.key) } else { None };
        for pod in cured.iter().filter(|pod| Some(&pod.key) != subject) {
            self.wake(&pod.key, view, now, event_name(change));
        }
    }

    /// Wakes a parked pod if its own edit may be a cure.
    pub(super) fn wake_if_self_cured(&mut self, old: &Pod, view: View<'_>, now: Time) {
        let change = Change::OwnUpdate { old };
        let Some(entry) = self.queue.get(&old.key) else { return };
        let State::Parked { plugins, .. } = entry.state() else { return };
        let mut plugins = plugins.iter().map(|id| self.framework.plugins.get(*id));
        if plugins.any(|plugin| {
            plugin.heeds(&change) && plugin.may_be_cured_by(&entry.pod, view, &change)
        }) {
            self.wake(&old.key, view, now, event_name(&change));
        }
    }

    /// Lines up the pods whose backoff or parking is over.
    pub(super) fn run_timers(&mut self, view: View<'_>, now: Time) {
        while let Some((_, pod)) = self.queue.next_timer().filter(|(until, _)| *until <= now) {
            let key = pod.key.clone();
            let was_parked = self
                .queue
                .get(&key)
                .is_some_and(|entry| matches!(entry.state(), State::Parked { .. }));
            self.line_up(
                &key,
                view,
                now,
                false,
                if was_parked { "UnschedulableTimeout" } else { "BackoffComplete" },
            );
        }
    }
}

/// As in kube-scheduler's metrics.
pub(super) fn event_name(change: &Change<'_>) -> &'static str {
    match change {
        Change::NodeAdded { .. } => "NodeAdd",
        Change::NodeUpdated { .. } => "NodeUpdate",
        Change::NodeRemoved { .. } => "NodeDelete",
        Change::PodAdded { .. } => "AssignedPodAdd",
        Change::PodUpdated { .. } => "AssignedPodUpdate",
        Change::PodRemoved { .. } => "AssignedPodDelete",
        Change::OwnUpdate { .. } => "UnschedulablePodUpdate",
        Change::Object { kind, .. } => kind.name(),
    }
}
