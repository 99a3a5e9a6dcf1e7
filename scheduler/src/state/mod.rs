//! What all parts of the engine share: the cluster, the profiles with their queues, and the outbox.
//!
//! A change to the cluster that is meant to last goes through here, so that every pod that waits is
//! told of it. The binding cycles, the extenders' sessions and the planners each own their state
//! apart from this, and are lent it for the length of a call.

mod nominations;
mod pods;
mod quotas;
mod scheduler;
mod schedulers;
mod waiting_pods;

use std::{sync::Arc, time::Duration};

use self::{pods::Pods, scheduler::event_name, waiting_pods::WaitingPods};
pub(crate) use self::{scheduler::Scheduler, schedulers::Schedulers, waiting_pods::WaitingPod};
use crate::{
    Change, Condition, Effect, NodeId, Nomination, Note, ObjectKey, Pod, Symbol, Time,
    cluster::{Cluster, ObjectChange},
    framework::PluginOutput,
    io::{Outbox, Purpose},
    metrics::{AttemptResult, Metrics},
    queue::{Failure, Retry},
};

#[derive(Default)]
pub(crate) struct State {
    pub(crate) cluster: Cluster,
    pub(crate) pods: Pods,
    pub(crate) schedulers: Schedulers,
    pub(crate) waiting_pods: WaitingPods,
    pub(crate) revisions: Revisions,
    pub(crate) outbox: Outbox,
    pub(crate) metrics: Metrics,
    pub(crate) now: Time,
}

/// Counts changes, so that a part can tell whether there were any since it last looked.
#[derive(Clone, Copy, Default)]
pub(crate) struct Revisions {
    /// Of all that a decision depends on.
    pub(crate) decisions: u64,
    /// Of all that an extender could read, which includes fields that the engine does not keep.
    pub(crate) objects: u64,
    /// Those that may have freed room on some node.
    pub(crate) room: u64,
}

impl State {
    /// Tells every waiting pod of a change that the cluster already shows.
    pub(crate) fn announce(&mut self, change: &Change<'_>) {
        self.revisions.decisions += 1;
        self.revisions.room += u64::from(matches!(
            change,
            Change::NodeAdded { .. }
                | Change::NodeUpdated { .. }
                | Change::PodUpdated { .. }
                | Change::PodRemoved { .. }
                | Change::DevicesFreed
        ));
        if !matches!(change, Change::Object { kind, .. } if kind.has_status_from_scheduler()) {
            self.note_update();
        }
        let (view, now) = (self.cluster.view(), self.now);
        self.schedulers.for_each_occupied(|scheduler| scheduler.wake_on_hints(change, view, now));
        self.waiting_pods.wake_on_hints(change, view, &self.schedulers);

        // Whatever its rejectors say, a nominated pod may now have to look for victims elsewhere.
        let node = match change {
            Change::PodRemoved { node, .. } => &view.node(*node).name,
            Change::NodeUpdated { new: node, .. } | Change::NodeRemoved { node } => &node.name,
            _ => return,
        };
        for pod in self.cluster.nominated_to(node) {
            if let Some(scheduler) = self.schedulers.of_mut(pod) {
                scheduler.wake(&pod.key, view, now, event_name(change));
            }
        }
    }

    /// Announces a change to a node's pods, unless that node is not known.
    pub(crate) fn announce_on<'a>(
        &mut self,
        node: &Symbol,
        change: impl FnOnce(NodeId) -> Change<'a>,
    ) {
        if let Some(node) = self.cluster.id(node) {
            self.announce(&change(node));
        }
    }

    pub(crate) fn announce_objects(&mut self, changes: Vec<ObjectChange>) {
        for change in &changes {
            self.announce(&match change {
                ObjectChange::Object(kind, key) => Change::Object { kind: *kind, key },
                ObjectChange::DevicesFreed => Change::DevicesFreed,
            });
        }
    }

    /// An object has changed, though perhaps in nothing that plugins read.
    pub(crate) fn note_update(&mut self) {
        self.revisions.objects += 1;
        self.schedulers.for_each_occupied(|scheduler| scheduler.queue.note_change());
    }

    /// Sends what plugins asked to have sent, and announces what they gave back.
    #[inline]
    pub(crate) fn publish(&mut self, output: PluginOutput) {
        if !output.is_empty() {
            self.publish_all(output);
        }
    }

    fn publish_all(&mut self, output: PluginOutput) {
        let PluginOutput { writes, changes, notes, device_waits } = output;
        device_waits.iter().for_each(|wait| self.metrics.observe_device_wait(wait));
        notes.into_iter().for_each(|note| self.outbox.record(note));
        writes.into_iter().for_each(|request| _ = self.outbox.write(Purpose::Unawaited, request));
        self.announce_objects(changes);
    }

    /// Makes a known pod count on a node.
    pub(crate) fn add_to_node(&mut self, pod: &Arc<Pod>, node: &Symbol) {
        self.cluster.place(node, pod.clone());
        self.note_placed(pod, node);
    }

    /// The cluster has come to count a known pod on a node.
    pub(crate) fn note_placed(&mut self, pod: &Pod, node: &Symbol) {
        if let Some(known) = self.pods.get_mut(&pod.key) {
            known.node = Some(node.clone());
        }
        if let Some(id) = self.cluster.quota_of(pod) {
            self.schedulers.fair_share.count_placement(id);
        }
        self.announce_on(node, |node| Change::PodAdded { node, pod });
    }

    /// Frees the room that a pod takes up, if any.
    pub(crate) fn remove_from_node(&mut self, key: &ObjectKey) {
        let Some(known) = self.pods.get_mut(key) else { return };
        let Some(node) = known.node.take() else { return };
        let pod = known.pod.clone();
        self.cluster.unplace(&node, &pod);
        self.announce_on(&node, |node| Change::PodRemoved { node, pod: &pod });
    }

    /// Hands an unbound pod to its scheduler, if that runs here.
    pub(crate) fn enqueue(&mut self, pod: &Arc<Pod>) {
        let Some(scheduler) = self.schedulers.of_mut(pod).filter(|_| !pod.terminating) else {
            return;
        };
        scheduler.queue.insert(pod.clone(), self.cluster.quota_of(pod), self.now);
        scheduler.activate(&pod.key, self.cluster.view(), self.now, "UnschedulablePodAdd");
        if let Some(node) = &pod.nominated_node {
            self.nominate(pod, Some(node));
        }
    }

    /// Takes a pod out of its queue, because it is gone or is on `node`.
    pub(crate) fn dequeue(&mut self, pod: &Pod, node: Option<&Symbol>) {
        self.end_nomination(pod, node);
        if let Some(scheduler) = self.schedulers.of_mut(pod) {
            scheduler.queue.remove(&pod.key);
        }
    }

    /// Has a queued pod tried again at once, because its attempt was called off.
    pub(crate) fn activate(&mut self, pod: &Pod) {
        if let Some(scheduler) = self.schedulers.of_mut(pod) {
            scheduler.activate(&pod.key, self.cluster.view(), self.now, "ForceActivate");
        }
    }

    /// As [`Scheduler::wake`].
    pub(crate) fn wake(&mut self, pod: &Pod, event: &'static str) {
        if let Some(scheduler) = self.schedulers.of_mut(pod) {
            scheduler.wake(&pod.key, self.cluster.view(), self.now, event);
        }
    }

    /// Has every queued pod tried again, because the rules have changed.
    pub(crate) fn retry_all(&mut self) {
        self.revisions.decisions += 1;
        self.revisions.room += 1;
        let (view, now) = (self.cluster.view(), self.now);
        self.schedulers.for_each_occupied(|scheduler| scheduler.retry_all(view, now));
    }

    /// Activates the pods whose backoff or wait is over.
    pub(crate) fn run_timers(&mut self) {
        let (view, now) = (self.cluster.view(), self.now);
        self.schedulers.for_each_occupied(|scheduler| scheduler.run_timers(view, now));
    }

    /// When the first backoff or wait ends.
    pub(crate) fn next_timer(&self) -> Option<Time> {
        let queues = self.schedulers.occupied().filter_map(|it| it.queue.next_timer());
        queues.map(|(until, _)| until).chain(self.waiting_pods.deadlines().next()).min()
    }

    /// When the last full backoff ends, or the last wait at Permit or PreBind.
    pub(crate) fn last_deadline(&self) -> Option<Time> {
        let entries = self.schedulers.occupied().flat_map(|scheduler| scheduler.queue.entries());
        let backoffs = entries.filter_map(|entry| entry.not_before(self.now));
        backoffs.chain(self.waiting_pods.deadlines().next_back()).max()
    }

    /// Puts a pod that holds no room back in its queue, and says why on the pod.
    pub(crate) fn fail(&mut self, pod: &Arc<Pod>, failure: Failure, took: Duration) {
        let Failure { cause, retry, nomination, rest, told } = failure;
        let Some(scheduler) = self.schedulers.of_mut(pod) else { return };
        let (result, reason) = match retry {
            Retry::AfterError => (AttemptResult::Error, "SchedulerError"),
            _ => (AttemptResult::Unschedulable, "Unschedulable"),
        };
        let (reason, message) = told.unwrap_or_else(|| (reason, cause.message.clone()));
        scheduler.metrics.observe_attempt(result, took);
        scheduler.requeue(&pod.key, retry, rest, self.now, "ScheduleAttemptFailure");
        let Some(entry) = scheduler.queue.get_mut(&pod.key) else { return };

        let condition = Condition {
            reason: reason.into(),
            message: message.clone(),
            last_transition: entry.condition.as_ref().map_or(self.now, |it| it.last_transition),
        };
        let is_new = entry.condition.replace(condition.clone()).as_ref() != Some(&condition);
        self.outbox.record(Note::warning(pod, "FailedScheduling", message));
        entry.cause = Some(cause);

        let nomination = self.renominate(pod, nomination);
        if is_new || nomination != Nomination::Keep {
            let (pod, condition) = (pod.clone(), is_new.then_some(condition));
            self.outbox.push(Effect::SetStatus { pod, condition, nomination });
        }
    }
}
