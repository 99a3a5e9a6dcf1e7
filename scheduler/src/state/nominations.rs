//! Holds room for nominated pods, and keeps track of what their statuses say.

use std::sync::Arc;

use super::State;
use crate::{Behavior, Change, Effect, Nomination, Pod, Symbol};

impl State {
    /// Holds room for a pod on a node, or with `None` on none, and frees what was held before.
    pub(crate) fn nominate(&mut self, pod: &Pod, node: Option<&Symbol>) {
        let Some(entry) = self.schedulers.entry_mut(pod) else { return };
        if entry.nominated.as_ref() == node {
            return;
        }
        let before = std::mem::replace(&mut entry.nominated, node.cloned());
        let pod = entry.pod.clone();
        if let Some(node) = node {
            self.cluster.nominate(node, pod.clone());
            self.revisions.decisions += 1;
        }
        if let Some(before) = before {
            self.cluster.withdraw_nomination(&before, &pod);
            self.announce_on(&before, |node| Change::PodRemoved { node, pod: &pod });
        }
    }

    /// Changes a pod's nomination, and returns what must be written for its status to say the same.
    pub(crate) fn renominate(&mut self, pod: &Pod, nomination: Nomination) -> Nomination {
        let wanted = match &nomination {
            Nomination::Keep => return nomination,
            Nomination::Set(node) => Some(node.clone()),
            Nomination::Clear => None,
        };
        self.nominate(pod, wanted.as_ref());
        let Some(entry) = self.schedulers.entry_mut(pod) else { return Nomination::Keep };
        if *entry.written_nomination.as_ref().unwrap_or(&entry.pod.nominated_node) == wanted {
            return Nomination::Keep;
        }
        entry.written_nomination = Some(wanted);
        nomination
    }

    /// Names an assumed pod's node in its status, so that autoscalers spare the node while the pod
    /// waits to be bound. The pod already counts there, so no further room is held.
    pub(crate) fn show_assumed_node(&mut self, pod: &Arc<Pod>, node: &Symbol) {
        if !self.cluster.view().release().has(Behavior::NominatesWaitingPods) {
            return;
        }
        let Some(entry) = self.schedulers.entry_mut(pod) else { return };
        let shown = entry.written_nomination.replace(Some(node.clone()));
        if shown.as_ref().unwrap_or(&entry.pod.nominated_node).as_ref() != Some(node) {
            let nomination = Nomination::Set(node.clone());
            self.outbox.push(Effect::SetStatus { pod: pod.clone(), condition: None, nomination });
        }
    }

    /// Takes the node out of the status of a pod whose binding cycle was called off.
    pub(crate) fn clear_nomination(&mut self, pod: &Arc<Pod>) {
        let nomination = self.renominate(pod, Nomination::Clear);
        if nomination != Nomination::Keep {
            self.outbox.push(Effect::SetStatus { pod: pod.clone(), condition: None, nomination });
        }
    }

    /// Ends a pod's nomination because it goes to `node`, or away. Room that it now takes up itself
    /// is not announced as free.
    pub(crate) fn end_nomination(&mut self, pod: &Pod, node: Option<&Symbol>) {
        let Some(entry) = self.schedulers.entry_mut(pod) else { return };
        match entry.nominated.take_if(|held| Some(&*held) == node) {
            Some(held) => _ = self.cluster.withdraw_nomination(&held, pod),
            None if entry.nominated.is_some() => self.nominate(pod, None),
            None => {}
        }
    }
}
