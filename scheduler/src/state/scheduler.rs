//! One profile at work: its plugins, and the way in and out of its queue.

use std::{sync::Arc, time::Duration};

use crate::{
    Change, ObjectKey, Pod, Time, View,
    framework::Framework,
    metrics::ProfileMetrics,
    queue::{Cause, Entry, ExtenderHint, PodState, Queue, Retry, Wait},
};

/// What one plugin may take to judge a change for all pods that wait for it.
const STEPS_PER_HINT: u64 = 500_000;
/// Asking about a pod of up to this size is not charged, so that any number of them can wait.
const ORDINARY_SIZE: usize = 128;
/// What asking a plugin about an ordinary pod and one change takes at most.
const ORDINARY_HINT_STEPS: u64 = 64;
/// A pod is woken once asking about it has taken this much more. Otherwise it could slow every
/// placement down for as long as it waits, without a turn for which its namespace pays.
const MAX_HINT_STEPS: u64 = 20_000;

pub(crate) struct Scheduler {
    pub(crate) framework: Framework,
    pub(crate) queue: Queue,
    pub(crate) metrics: ProfileMetrics,
}

impl Scheduler {
    pub(crate) fn new(framework: Framework, metrics: ProfileMetrics) -> Self {
        Self { framework, queue: Queue::default(), metrics }
    }

    /// Takes the plugins of an edited profile, under which every pending pod is tried again.
    pub(crate) fn reconfigure(&mut self, framework: Framework, view: View<'_>, now: Time) {
        self.framework = framework;
        self.retry_all(view, now);
    }

    pub(super) fn retry_all(&mut self, view: View<'_>, now: Time) {
        for pod in self.queue.pods() {
            let Some(entry) = self.queue.get_mut(&pod.key) else { continue };
            match entry.state() {
                PodState::InFlight => {}
                // What it waited for no longer holds. It is tried once its victims are leaving.
                PodState::Unschedulable(wait) if entry.awaited_victims > 0 => {
                    let wait = Wait { plugins: Vec::new(), ..*wait };
                    entry.woken_meanwhile = true;
                    self.queue.move_to(&pod.key, PodState::Unschedulable(wait));
                }
                _ => self.activate(&pod.key, view, now, "ForceActivate"),
            }
        }
    }

    /// Moves a pod, and counts that under the name of the `event` that caused it.
    pub(crate) fn move_to(&mut self, key: &ObjectKey, state: PodState, event: &'static str) {
        if let Some(queue) = state.queue() {
            self.metrics.count_incoming(queue, event);
        }
        self.queue.move_to(key, state);
    }

    /// Makes a pod active whatever its backoff, unless a plugin gates it.
    pub(crate) fn activate(
        &mut self,
        key: &ObjectKey,
        view: View<'_>,
        now: Time,
        event: &'static str,
    ) {
        self.pre_enqueue(key, view, now, event, |_, rank| PodState::Active { rank });
    }

    /// Lets an unschedulable or gated pod be tried again, as soon as its victims are leaving.
    pub(crate) fn wake(&mut self, key: &ObjectKey, view: View<'_>, now: Time, event: &'static str) {
        let Some(entry) = self.queue.get_mut(key) else { return };
        if entry.awaited_victims > 0 {
            entry.woken_meanwhile = true;
        } else if let Some(&Wait { full_backoff, .. }) = entry.state().wait() {
            self.pre_enqueue(key, view, now, event, |entry, rank| match entry.backoff_ends() {
                until if until <= now => PodState::Active { rank },
                until if full_backoff => PodState::FullBackoff { until },
                until => PodState::Backoff { until, rank },
            });
        }
    }

    /// Gates a pod if a plugin says so, and otherwise moves it to the state for its rank.
    fn pre_enqueue(
        &mut self,
        key: &ObjectKey,
        view: View<'_>,
        now: Time,
        event: &'static str,
        state_for: impl FnOnce(&Entry, i64) -> PodState,
    ) {
        let Some(entry) = self.queue.get_mut(key) else { return };
        let plugins = &self.framework.plugins;
        (entry.awaited_victims, entry.woken_meanwhile) = (0, false);
        let state = if let Some((plugin, reason)) = plugins.gate(&entry.pod, view) {
            let message = reason.as_str().into();
            entry.cause = Some(Cause::without_nodes(plugins.name(plugin), &reason, message));
            PodState::Gated(Wait::for_hints([plugin], now))
        } else {
            if matches!(entry.state(), PodState::Gated(_)) {
                // As in kube-scheduler, the time behind a gate is no waiting time.
                (entry.cause, entry.arrived) = (None, now);
            }
            state_for(entry, plugins.rank(&entry.pod))
        };
        self.move_to(key, state, event);
    }

    /// Puts a pod whose attempt has failed back in the queue.
    pub(super) fn requeue(
        &mut self,
        key: &ObjectKey,
        retry: Retry,
        rest: Duration,
        now: Time,
        event: &'static str,
    ) {
        self.queue.count_failure(key, now, matches!(retry, Retry::AfterError), rest);
        let Some(backoff_ends) = self.queue.get(key).map(Entry::backoff_ends) else { return };
        let Retry::OnHint(hints) = retry else {
            return self.move_to(key, PodState::FullBackoff { until: backoff_ends }, event);
        };
        let plugins = hints.plugins.iter().filter_map(|name| self.framework.plugins.find(name));
        let mut wait = Wait::for_hints(plugins, now);
        wait.until = hints.deadline.unwrap_or(wait.until);
        if hints.extenders == ExtenderHint::Changed {
            wait.until = wait.until.min(backoff_ends);
        }
        wait.on_any_change = hints.extenders == ExtenderHint::NextChange;
        wait.full_backoff = hints.full_backoff || !rest.is_zero();
        self.move_to(key, PodState::Unschedulable(wait), event);
    }

    /// Wakes the pods for which some plugin's hint says that `change` may be a cure.
    pub(super) fn wake_on_hints(&mut self, change: &Change<'_>, view: View<'_>, now: Time) {
        let (mut woken, mut costly) = (Vec::new(), Vec::new());
        for (plugin, pods) in self.queue.waiting() {
            match plugin.map(|id| self.framework.plugins.get(id)) {
                Some(plugin) if plugin.heeds(change) => {
                    let budget = &view.cluster.budget;
                    let ask = |pod: &Arc<Pod>| {
                        let before = budget.spent();
                        // To wake a pod is always safe, so one that there are no steps for is woken.
                        if budget.charge(2 * pod.size().saturating_sub(ORDINARY_SIZE)).is_err()
                            || plugin.may_be_cured_by(pod, view, change)
                            || budget.check().is_err()
                        {
                            woken.push(pod.clone());
                        } else if budget.spent() - before > ORDINARY_HINT_STEPS {
                            costly
                                .push((pod.clone(), budget.spent() - before - ORDINARY_HINT_STEPS));
                        }
                    };
                    // The pod whose placement is the change must not pay for those that wait.
                    budget.apart(STEPS_PER_HINT, || pods.for_each(ask));
                }
                None if matches!(change, Change::NodeAdded { .. }) => woken.extend(pods.cloned()),
                _ => {}
            }
        }
        for (pod, steps) in costly {
            let Some(entry) = self.queue.get_mut(&pod.key) else { continue };
            entry.hint_steps += steps;
            woken.extend((entry.hint_steps > MAX_HINT_STEPS).then_some(pod));
        }
        // The end of its own nomination frees nothing for a pod.
        let removed =
            if let Change::PodRemoved { pod, .. } = change { Some(&pod.key) } else { None };
        for pod in woken.iter().filter(|pod| Some(&pod.key) != removed) {
            self.wake(&pod.key, view, now, event_name(change));
        }
    }

    /// Wakes a pod if some plugin's hint says that its own update may be a cure.
    pub(crate) fn wake_on_own_update(&mut self, old: &Pod, view: View<'_>, now: Time) {
        let change = Change::OwnUpdate { old };
        let Some(entry) = self.queue.get(&old.key) else { return };
        let Some(wait) = entry.state().wait() else { return };
        let mut plugins = wait.plugins.iter().map(|id| self.framework.plugins.get(*id));
        if plugins.any(|it| it.heeds(&change) && it.may_be_cured_by(&entry.pod, view, &change)) {
            self.wake(&old.key, view, now, event_name(&change));
        }
    }

    /// Activates the pods whose backoff or wait is over.
    pub(super) fn run_timers(&mut self, view: View<'_>, now: Time) {
        while let Some((_, pod)) = self.queue.next_timer().filter(|(until, _)| *until <= now) {
            let key = pod.key.clone();
            self.queue.get_mut(&key).into_iter().for_each(|entry| entry.note_timeout(now));
            let event = match self.queue.get(&key).and_then(|entry| entry.state().wait()) {
                Some(_) => "UnschedulableTimeout",
                None => "BackoffComplete",
            };
            self.activate(&key, view, now, event);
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
        Change::DevicesFreed => crate::Kind::ResourceClaim.name(),
    }
}
