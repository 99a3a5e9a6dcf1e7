//! Follows objects into the cluster and the queues, and tells waiting pods what changed.

use std::sync::Arc;

use super::{Effect, Engine, Note, Tracked, scheduler::event_name};
use crate::{Change, Kind, Node, Object, ObjectKey, Pod, Symbol, intern::Map, object::Record};

impl Engine {
    pub(super) fn apply(&mut self, object: Object) {
        let kind = object.kind();
        if let Some(seen) = self.listing.get_mut(&kind).filter(|_| kind != Kind::Pod) {
            seen.insert(object.key.clone(), ());
        }
        self.note_object_for_extenders(&object);
        match object.record {
            Record::Pod(pod) if pod.finished => self.remove_pod(&pod.key),
            Record::Pod(pod) => self.apply_pod(pod),
            Record::Node(node) => self.apply_node(&node),
            record => self.set_object(kind, &object.key, Some(record)),
        }
    }

    pub(super) fn delete(&mut self, object: &Object) {
        let is_successor = |pod: &Arc<Pod>| {
            self.pods.get(&pod.key).is_some_and(|tracked| tracked.pod.uid != pod.uid)
        };
        if !object.as_pod().is_some_and(is_successor) {
            self.remove(object.kind(), &object.key);
        }
    }

    pub(super) fn start_list(&mut self, kind: Kind) {
        self.listing.insert(kind, Map::default());
        if kind == Kind::Pod {
            self.pods.values_mut().for_each(|tracked| tracked.listed = false);
        }
    }

    pub(super) fn finish_list(&mut self, kind: Kind) {
        let Some(seen) = self.listing.remove(&kind) else { return };
        let mut gone: Vec<_> = match kind {
            Kind::Pod => self
                .pods
                .iter()
                .filter(|(_, tracked)| !tracked.listed)
                .map(|(key, _)| key.clone())
                .collect(),
            Kind::Node => self
                .cluster
                .nodes
                .iter()
                .map(|id| ObjectKey::new("", self.cluster.node(id).name()))
                .collect(),
            _ => self.cluster.objects.keys(kind).collect(),
        };
        gone.retain(|key| !seen.contains_key(key));
        gone.sort_unstable();
        gone.iter().for_each(|key| self.remove(kind, key));
    }

    fn remove(&mut self, kind: Kind, key: &ObjectKey) {
        match kind {
            Kind::Pod => self.remove_pod(key),
            Kind::Node => self.remove_node(&key.name().into()),
            _ => self.set_object(kind, key, None),
        }
    }

    fn set_object(&mut self, kind: Kind, key: &ObjectKey, record: Option<Record>) {
        if self.cluster.set_object(kind, key, record.clone()) != record {
            self.announce(&Change::Object { kind, key });
        }
    }

    fn apply_node(&mut self, node: &Arc<Node>) {
        let old = self.cluster.set_node(node.clone());
        let Some(id) = self.cluster.id(&node.name) else { return };
        match old {
            None => self.announce(&Change::NodeAdded { id, node }),
            Some(old) if old != *node => {
                self.announce(&Change::NodeUpdated { id, old: &old, new: node })
            }
            Some(_) => {}
        }
    }

    fn remove_node(&mut self, name: &Symbol) {
        self.last_placed.remove(name);
        if let Some(node) = self.cluster.remove_node(name) {
            self.announce(&Change::NodeRemoved { node: &node });
        }
    }

    fn apply_pod(&mut self, pod: Arc<Pod>) {
        // What cannot change in a pod's life tells of another pod, also in files that give no UIDs.
        let is_another = |old: &Pod| {
            old.uid != pod.uid
                || old.shape.scheduler_name != pod.shape.scheduler_name
                || old.node_name.is_some() && old.node_name != pod.node_name
        };
        if self.pods.get(&pod.key).is_some_and(|tracked| is_another(&tracked.pod)) {
            self.remove_pod(&pod.key);
        }
        let Some(tracked) = self.pods.get_mut(&pod.key) else { return self.add_pod(&pod) };
        tracked.listed = true;
        if tracked.pod == pod {
            return;
        }
        let (old, counted_on) =
            (std::mem::replace(&mut tracked.pod, pod.clone()), tracked.node.clone());
        if let Some(node) = &counted_on {
            self.cluster.replace(node, &old, pod.clone());
            if let Some(node) = self.cluster.id(node).filter(|_| !old.schedules_like(&pod)) {
                self.announce(&Change::PodUpdated { node, old: &old, new: &pod });
            }
        }
        match &pod.node_name {
            Some(node) if old.node_name.is_none() => {
                self.see_bound(&pod, node, counted_on.as_ref())
            }
            Some(_) => {}
            None if pod.terminating && !old.terminating => self.give_up_on(&pod),
            None => self.update_pending(&old, &pod),
        }
        // Tried a moment before its victim is gone, a preemptor might pass over the node it has freed.
        if pod.terminating && pod.preempted && !pod.vanishing {
            self.victim_is_leaving(&pod.key);
        }
    }

    fn add_pod(&mut self, pod: &Arc<Pod>) {
        self.serial += 1;
        self.pods.insert(
            pod.key.clone(),
            Tracked { pod: pod.clone(), node: None, arrival: self.serial, listed: true },
        );
        match &pod.node_name {
            Some(node) => self.see_bound(pod, node, None),
            None => {
                self.unbound.insert(pod);
                self.enqueue(pod);
            }
        }
    }

    /// The watch shows a pod on a node for the first time.
    fn see_bound(&mut self, pod: &Arc<Pod>, node: &Symbol, assumed_on: Option<&Symbol>) {
        self.unbound.remove(pod);
        self.end_flight(&pod.key, Some(node));
        self.dequeue(pod, Some(node));
        if assumed_on != Some(node) {
            self.uncount(&pod.key);
            self.count_on(pod, node);
            self.note_foreign_binding(pod, node);
        }
    }

    fn remove_pod(&mut self, key: &ObjectKey) {
        let Some(pod) = self.pods.get(key).map(|tracked| tracked.pod.clone()) else { return };
        self.end_flight(key, None);
        self.dequeue(&pod, None);
        self.uncount(key);
        self.unbound.remove(&pod);
        self.pods.remove(key);
        self.victim_is_leaving(key);
    }

    /// An unbound pod is being deleted, and only a finalizer keeps it.
    fn give_up_on(&mut self, pod: &Arc<Pod>) {
        if self.flights.is_binding(&pod.key) || self.entry_of(pod).is_none() {
            return;
        }
        self.end_flight(&pod.key, None);
        self.dequeue(pod, None);
        self.uncount(&pod.key);
        let message = format!("skip schedule deleting pod: {}", pod.key);
        self.effects.push_back(Effect::Record(Note::warning(pod, "FailedScheduling", message)));
    }

    fn update_pending(&mut self, old: &Pod, pod: &Arc<Pod>) {
        let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) else { return };
        scheduler.queue.refresh(pod);
        let Some(entry) = scheduler.queue.get_mut(&pod.key) else { return };
        if entry.attempts == 0 {
            entry.condition = pod.unscheduled.as_deref().cloned();
        }
        let is_news = entry.written_nomination.is_none()
            && old.nominated_node != pod.nominated_node
            && !self.flights.has(&pod.key);
        let (held, is_edited) = (entry.nominated.clone(), !old.schedules_like(pod));
        if is_edited || old.annotations != pod.annotations {
            scheduler.wake_if_self_cured(old, self.cluster.view(), self.now);
        }
        if is_news {
            self.hold_room(pod, pod.nominated_node.clone());
        } else if let Some(node) = held.filter(|_| is_edited) {
            self.cluster.withdraw_nomination(&node, pod);
            self.cluster.nominate(&node, pod.clone());
            if let Some(node) = self.cluster.id(&node) {
                self.announce(&Change::PodUpdated { node, old, new: pod });
            }
        }
    }

    /// Hands an unbound pod to its scheduler, if that runs here.
    pub(super) fn enqueue(&mut self, pod: &Arc<Pod>) {
        let Some(scheduler) =
            self.schedulers.get_mut(&pod.shape.scheduler_name).filter(|_| !pod.terminating)
        else {
            return;
        };
        scheduler.queue.insert(pod.clone(), self.now);
        scheduler.line_up(&pod.key, self.cluster.view(), self.now, false, "UnschedulablePodAdd");
        if pod.nominated_node.is_some() {
            self.hold_room(pod, pod.nominated_node.clone());
        }
    }

    /// Takes a pod out of its queue, because it is gone or is on `node`.
    pub(super) fn dequeue(&mut self, pod: &Arc<Pod>, node: Option<&Symbol>) {
        self.consultations.forget(&pod.key);
        self.use_nomination(pod, node);
        if let Some(scheduler) = self.scheduler_of(pod) {
            scheduler.queue.remove(&pod.key);
        }
    }

    /// Makes a pod take up room on a node.
    pub(super) fn count_on(&mut self, pod: &Arc<Pod>, node: &Symbol) {
        let Some(tracked) = self.pods.get_mut(&pod.key) else { return };
        tracked.node = Some(node.clone());
        self.cluster.place(node, tracked.pod.clone());
        if let Some(node) = self.cluster.id(node) {
            self.announce(&Change::PodAdded { node, pod });
        }
    }

    /// Frees the room that a pod takes up, if any.
    pub(super) fn uncount(&mut self, key: &ObjectKey) {
        let Some((node, pod)) =
            self.pods.get_mut(key).and_then(|it| Some((it.node.take()?, it.pod.clone())))
        else {
            return;
        };
        self.cluster.unplace(&node, &pod);
        if let Some(node) = self.cluster.id(&node) {
            self.announce(&Change::PodRemoved { node, pod: &pod });
        }
    }

    /// Tells every waiting pod of a change that the cluster already shows.
    pub(super) fn announce(&mut self, change: &Change<'_>) {
        self.changes += 1;
        self.note_change_for_gangs(change);
        self.note_change_for_extenders(change);
        let view = self.cluster.view();
        self.schedulers.for_each_occupied(|scheduler| scheduler.wake_cured(change, view, self.now));
        self.flights.note_change(change, view, &self.schedulers);

        // Whatever its rejectors say, a nominated pod may now have to look for victims elsewhere.
        let node = match change {
            Change::PodRemoved { node, .. } => &view.node(*node).name,
            Change::NodeUpdated { new: node, .. } | Change::NodeRemoved { node } => &node.name,
            _ => return,
        };
        for pod in self.cluster.nominated_to(node) {
            if let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) {
                scheduler.wake(&pod.key, view, self.now, event_name(change));
            }
        }
    }
}
