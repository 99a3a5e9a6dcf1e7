//! What a pod's addition, update or deletion means for its queue, its node and its attempt.

use std::sync::Arc;

use super::{EventHandlers, races};
use crate::{Change, Note, ObjectKey, Pod, Release, Symbol};

impl EventHandlers<'_> {
    pub(super) fn apply_pod(&mut self, pod: Arc<Pod>) {
        let pod = pod.summed_under(self.state.cluster.view().release()).unwrap_or(pod);
        // What cannot change in a pod's life tells of another pod, also in files that give no UIDs.
        let is_another = |old: &Arc<Pod>| {
            old.uid != pod.uid
                || old.shape.scheduler_name != pod.shape.scheduler_name
                || old.node_name.is_some() && old.node_name != pod.node_name
        };
        if self.state.pods.latest(&pod.key).is_some_and(is_another) {
            self.remove_pod(&pod.key);
        }
        let Some(known) = self.state.pods.get_mut(&pod.key) else { return self.add_pod(&pod) };
        known.listed = true;
        if known.pod == pod {
            return;
        }
        let (old, counted_on) =
            (std::mem::replace(&mut known.pod, pod.clone()), known.node.clone());
        self.state.cluster.census.replace(&old.shape, &pod.shape);
        if let Some(node) = &counted_on {
            self.state.cluster.replace(node, &old, pod.clone());
            if !old.schedules_like(&pod) {
                self.state.announce_on(node, |node| Change::PodUpdated {
                    node,
                    old: &old,
                    new: &pod,
                });
            }
        }
        match &pod.node_name {
            Some(node) if old.node_name.is_none() => {
                self.see_bound(&pod, node, counted_on.as_ref())
            }
            Some(_) => {}
            None if pod.terminating && !old.terminating => self.skip_terminating(&pod),
            None => self.update_pending(&old, &pod),
        }
        // A victim without a grace period is awaited until it is gone. Tried a moment before that,
        // its preemptor might pass over the node that it has freed.
        if pod.terminating && pod.preempted && !pod.vanishing {
            self.evictions.note_leaving(&pod.key, self.state);
        }
    }

    /// Counts the bound pods that are being resized as a new release does. Nothing is announced.
    pub(super) fn sum_requests_anew(&mut self, release: Release) {
        let bound = self.state.pods.iter().filter(|known| known.pod.node_name.is_some());
        let mut changed: Vec<_> = bound.filter_map(|it| it.pod.summed_under(release)).collect();
        // The order of a node's pods must not depend on a map's.
        changed.sort_unstable_by(|first, second| first.key.cmp(&second.key));
        for pod in changed {
            let Some(known) = self.state.pods.get_mut(&pod.key) else { continue };
            let old = std::mem::replace(&mut known.pod, pod.clone());
            self.state.cluster.census.replace(&old.shape, &pod.shape);
            if let Some(node) = &known.node {
                self.state.cluster.replace(node, &old, pod);
            }
        }
    }

    /// A pending pod matters to extenders for its own sake alone, and not by the status that it was
    /// given here. They may read fields that the engine does not keep, so any other update counts.
    pub(super) fn note_edit_for_extenders(&mut self, pod: &Pod) {
        let is_edit = self.state.pods.latest(&pod.key).is_some_and(|old| {
            !old.schedules_like(pod)
                || old.unscheduled == pod.unscheduled && old.nominated_node == pod.nominated_node
        });
        if is_edit && let Some(scheduler) = self.state.schedulers.of_mut(pod) {
            scheduler.queue.note_change_for(&pod.key);
            self.extenders.note_edit(&pod.key);
        }
    }

    pub(super) fn remove_pod(&mut self, key: &ObjectKey) {
        let Some(pod) = self.state.pods.latest(key).cloned() else { return };
        self.end_attempt(&pod, None);
        self.state.remove_from_node(key);
        self.state.pods.remove(&pod);
        self.state.cluster.census.count(&pod.shape, -1);
        self.evictions.note_leaving(key, self.state);
    }

    fn add_pod(&mut self, pod: &Arc<Pod>) {
        self.state.pods.insert(pod);
        self.state.cluster.census.count(&pod.shape, 1);
        match &pod.node_name {
            Some(node) => self.see_bound(pod, node, None),
            None => self.state.enqueue(pod),
        }
    }

    /// The watch shows a pod on a node for the first time.
    fn see_bound(&mut self, pod: &Arc<Pod>, node: &Symbol, assumed_on: Option<&Symbol>) {
        self.state.pods.mark_bound(pod);
        self.end_attempt(pod, Some(node));
        if assumed_on != Some(node) {
            self.state.remove_from_node(&pod.key);
            self.state.add_to_node(pod, node);
            races::note_foreign_binding(pod, node, self.binding, self.state);
        }
    }

    /// An unbound pod is being deleted, and only a finalizer keeps it.
    fn skip_terminating(&mut self, pod: &Arc<Pod>) {
        if self.binding.is_binding(&pod.key) || self.state.schedulers.entry(pod).is_none() {
            return;
        }
        self.end_attempt(pod, None);
        self.state.remove_from_node(&pod.key);
        let message = format!("skip schedule deleting pod: {}", pod.key);
        self.state.outbox.record(Note::warning(pod, "FailedScheduling", message));
    }

    /// Stops scheduling a pod, because it is on `node` or is going away.
    fn end_attempt(&mut self, pod: &Pod, node: Option<&Symbol>) {
        self.binding.end(&pod.key, node, self.state);
        self.extenders.cancel(&pod.key);
        self.state.dequeue(pod, node);
    }

    fn update_pending(&mut self, old: &Pod, pod: &Arc<Pod>) {
        let state = &mut *self.state;
        let Some(scheduler) = state.schedulers.of_mut(pod) else { return };
        scheduler.queue.refresh(pod, state.cluster.quota_of(pod));
        let Some(entry) = scheduler.queue.get_mut(&pod.key) else { return };
        if entry.attempts == 0 {
            entry.condition = pod.unscheduled.as_deref().cloned();
        }
        let is_nominated_by_others = entry.written_nomination.is_none()
            && old.nominated_node != pod.nominated_node
            && !self.binding.has(&pod.key);
        let (nominated, is_edited) = (entry.nominated.clone(), !old.schedules_like(pod));
        if is_edited || old.annotations != pod.annotations {
            scheduler.wake_on_own_update(old, state.cluster.view(), state.now);
        }
        if state.cluster.quota_of(old) != state.cluster.quota_of(pod) {
            state.wake(pod, "UnschedulablePodUpdate");
        }
        if is_nominated_by_others {
            state.nominate(pod, pod.nominated_node.as_ref());
        } else if let Some(node) = nominated.filter(|_| is_edited) {
            state.cluster.withdraw_nomination(&node, pod);
            state.cluster.nominate(&node, pod.clone());
            state.announce_on(&node, |node| Change::PodUpdated { node, old, new: pod });
        }
    }
}
