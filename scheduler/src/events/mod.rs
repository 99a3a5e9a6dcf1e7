//! Follows objects and profiles into the cluster and the queues, and ends the attempts that they
//! have overtaken.

mod lists;
mod pods;
mod profiles;
mod races;

use std::sync::Arc;

pub(crate) use self::lists::Lists;
use crate::{
    Change, Kind, Node, Object, ObjectKey, Pod, Release, Symbol, binding::Binding,
    evictions::Evictions, extenders::Extenders, object::Record, state::State,
};

/// The parts that an event can concern, borrowed for that one event.
pub(crate) struct EventHandlers<'a> {
    pub(crate) state: &'a mut State,
    pub(crate) lists: &'a mut Lists,
    pub(crate) binding: &'a mut Binding,
    pub(crate) evictions: &'a mut Evictions,
    pub(crate) extenders: &'a mut Extenders,
}

impl EventHandlers<'_> {
    pub(crate) fn apply(&mut self, object: Object) {
        let kind = object.kind();
        self.lists.see(&object);
        match object.as_pod() {
            Some(pod) if pod.node_name.is_none() => self.note_edit_for_extenders(pod),
            _ if kind.has_status_from_scheduler() => {}
            _ => self.state.note_update(),
        }
        match object.record {
            Record::Pod(pod) if pod.finished => self.remove_pod(&pod.key),
            Record::Pod(pod) => self.apply_pod(pod),
            Record::Node(node) => self.apply_node(&node),
            record => self.set_object(kind, &object.key, Some(record)),
        }
    }

    pub(crate) fn delete(&mut self, object: &Object) {
        let has_successor = |pod: &Arc<Pod>| {
            self.state.pods.latest(&pod.key).is_some_and(|latest| latest.uid != pod.uid)
        };
        if !object.as_pod().is_some_and(has_successor) {
            self.remove(object.kind(), &object.key);
        }
    }

    pub(crate) fn start_list(&mut self, kind: Kind) {
        self.lists.start(kind, self.state);
    }

    pub(crate) fn finish_list(&mut self, kind: Kind) {
        self.lists.finish(kind, self.state).iter().for_each(|key| self.remove(kind, key));
    }

    pub(crate) fn set_outage(&mut self, kind: Kind, reason: Option<String>) {
        if self.state.cluster.objects.set_outage(kind, reason) && kind.group() == "resource.k8s.io"
        {
            // This is the change that wakes every pod that waits for devices, whichever its claims.
            self.state.announce(&Change::DevicesFreed);
        }
    }

    pub(crate) fn set_release(&mut self, release: Release) {
        if self.state.cluster.set_release(release) {
            self.sum_requests_anew(release);
            self.state.retry_all();
        }
    }

    fn remove(&mut self, kind: Kind, key: &ObjectKey) {
        match kind {
            Kind::Pod => self.remove_pod(key),
            Kind::Node => self.remove_node(&key.name().into()),
            _ => self.set_object(kind, key, None),
        }
    }

    fn set_object(&mut self, kind: Kind, key: &ObjectKey, record: Option<Record>) {
        let changes = self.state.cluster.set_object(kind, key, record);
        // A queue's status is an echo, and its spec takes effect when the accounts are made anew.
        if kind != Kind::SchedulerQueue {
            self.state.announce_objects(changes);
        }
    }

    fn apply_node(&mut self, node: &Arc<Node>) {
        match self.state.cluster.set_node(node.clone()) {
            None => self.state.announce_on(&node.name, |id| Change::NodeAdded { id, node }),
            Some(old) if old != *node => {
                self.state.announce_on(&node.name, |id| Change::NodeUpdated {
                    id,
                    old: &old,
                    new: node,
                });
            }
            Some(_) => {}
        }
    }

    fn remove_node(&mut self, name: &Symbol) {
        self.binding.forget_node(name);
        if let Some(node) = self.state.cluster.remove_node(name) {
            self.state.announce(&Change::NodeRemoved { node: &node });
        }
    }
}
