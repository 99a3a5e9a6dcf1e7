//! One node that is being emptied, a pod at a time.
//!
//! ```text
//! due ─► evicted ─► its replacement is known ─► bound ─► Ready, and the old pod gone ─► the next is due
//! ```
//!
//! Room is held for each pod that has yet to be replaced by nominating a placeholder.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use serde_json::json;

use super::{movable::is_resident, proof::Relocation, survey::Drain};
use crate::{
    ApiRequest, Change, Kind, Note, ObjectKey, Pod, Symbol, Time,
    cluster::{Cluster, Transaction},
    io::Purpose,
    object::Placeholder,
    state::State,
};

/// The name under which metrics count a replacement that is woken here.
const WAKE_EVENT: &str = "AssignedPodDelete";
const REST_AFTER_TIMEOUT: Duration = Duration::from_hours(24);

pub(super) struct Emptying {
    pub(super) profile: Symbol,
    pub(super) node: Symbol,
    /// The first is the one that is due or under way.
    moves: VecDeque<Held>,
    pub(super) stage: Stage,
    timeout: Duration,
    pub(super) deadline: Time,
}

struct Held {
    relocation: Relocation,
    placeholder: Option<Arc<Pod>>,
}

pub(super) enum Stage {
    Due,
    Evicted {
        replacement: Option<Arc<Pod>>,
        /// Whether the API server has accepted the eviction, and no Event says so yet.
        is_unrecorded: bool,
        /// Whether the replacement has been told to wait for the old pod to go.
        awaits_old_pod: bool,
    },
}

impl Emptying {
    pub(super) fn begin(
        profile: &Symbol,
        drain: Drain,
        timeout: Duration,
        state: &mut State,
    ) -> Self {
        state.cluster.emptying.push(drain.node.clone());
        state.revisions.decisions += 1;
        let hold = |relocation: Relocation| {
            let mut held = Held { relocation, placeholder: None };
            held.hold(Placeholder::OfRunning, &mut state.cluster);
            held
        };
        let moves = drain.moves.into_iter().map(hold).collect();
        let (profile, deadline) = (profile.clone(), state.now + timeout);
        Self { profile, node: drain.node, moves, stage: Stage::Due, timeout, deadline }
    }

    /// Gives up whatever is still held.
    pub(super) fn release(mut self, state: &mut State) {
        state.cluster.emptying.retain(|node| *node != self.node);
        state.revisions.decisions += 1;
        self.moves.iter_mut().for_each(|held| held.release(state));
        if let Some(replacement) = self.replacement() {
            state.wake(replacement, WAKE_EVENT);
        }
    }

    pub(super) fn moves(&self) -> impl Iterator<Item = &Relocation> {
        self.moves.iter().map(|held| &held.relocation)
    }

    pub(super) fn current(&self) -> Option<&Relocation> {
        self.moves().next()
    }

    /// The move whose pod has been evicted, if there is one.
    pub(super) fn under_way(&self) -> Option<&Relocation> {
        self.current().filter(|_| matches!(self.stage, Stage::Evicted { .. }))
    }

    pub(super) fn replacement(&self) -> Option<&Arc<Pod>> {
        if let Stage::Evicted { replacement, .. } = &self.stage {
            replacement.as_ref()
        } else {
            None
        }
    }

    /// The pod whose move has failed through its own workload, and for how long to leave that alone.
    pub(super) fn setback(&self, now: Time) -> Option<(&Pod, Duration)> {
        let pod = &self.under_way()?.pod;
        match self.replacement().is_some_and(|it| it.node_name.is_some()) {
            // Its controller chooses the node, so no move can ever succeed.
            true => Some((pod, Duration::MAX)),
            false => (self.deadline <= now).then_some((pod, REST_AFTER_TIMEOUT)),
        }
    }

    /// Lets other pods have the room that is held, until the transaction ends.
    pub(super) fn withdraw(&self, transaction: &mut Transaction<'_>) {
        for Held { relocation, placeholder } in &self.moves {
            placeholder.iter().for_each(|pod| transaction.withdraw_nomination(pod, &relocation.to));
        }
    }

    /// Ends the current placeholder's nomination, since its replacement is about to take the room.
    pub(super) fn hand_over(&mut self, cluster: &mut Cluster) {
        self.moves.front_mut().and_then(|held| held.withdraw(cluster));
    }

    pub(super) fn extend_deadline(&mut self, now: Time) {
        self.deadline = now + self.timeout;
    }

    pub(super) fn evict(&mut self, state: &mut State) {
        let Some(held) = self.moves.front_mut() else { return };
        held.hold(Placeholder::OfEvicted, &mut state.cluster);
        let pod = &held.relocation.pod;
        let (namespace, name) = (pod.namespace(), pod.name());
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": namespace, "name": name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        });
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
        let purpose = Purpose::Status { kind: Kind::Pod, object: pod.key.clone() };
        state.outbox.write(purpose, ApiRequest::create(path, eviction));
        self.stage =
            Stage::Evicted { replacement: None, is_unrecorded: false, awaits_old_pod: false };
        self.extend_deadline(state.now);
    }

    /// Takes a new pod for the replacement if it can be that. Nothing links the two but their
    /// controller, and a StatefulSet's name.
    pub(super) fn recognise(&mut self, new: &Arc<Pod>) {
        let is_successor = self.current().is_some_and(|Relocation { pod: old, .. }| {
            let keeps_name = old.owner.as_ref().is_some_and(|owner| owner.kind == *"StatefulSet");
            old.key.namespace == new.key.namespace
                && old.owner == new.owner
                && (!keeps_name || old.key == new.key)
        });
        if let Stage::Evicted { replacement: replacement @ None, .. } = &mut self.stage {
            *replacement = is_successor.then(|| new.clone());
        }
    }

    /// Follows the cluster. The error says what has happened that the plan did not foresee.
    pub(super) fn follow(&mut self, state: &mut State) -> Result<(), String> {
        let is_planned =
            |pod: &Pod| self.moves().any(|it| it.pod.key == pod.key && it.pod.uid == pod.uid);
        let pods = state.cluster.id(&self.node).map_or(&[][..], |node| state.cluster.pods_on(node));
        if let Some(pod) = pods.iter().find(|pod| is_resident(pod) && !is_planned(pod)) {
            return Err(format!("pod {} has been placed there", pod.key));
        }
        let (Some(held), Stage::Evicted { replacement, is_unrecorded, awaits_old_pod }) =
            (self.moves.front_mut(), &mut self.stage)
        else {
            return Ok(());
        };
        let Relocation { pod: old, from, to } = held.relocation.clone();
        if std::mem::take(is_unrecorded) {
            let message =
                format!("Evicted to empty node {from}. Its replacement is to run on node {to}.");
            state.outbox.record(Note::normal(&old, "Consolidated", "Consolidating", message));
            state.metrics.consolidation.evictions.inc();
        }
        let Some(new) = replacement else { return Ok(()) };
        let is_old_gone = held.relocation.find(&state.cluster).is_none();
        if is_old_gone && std::mem::take(awaits_old_pod) {
            state.wake(new, WAKE_EVENT);
        }
        let known =
            state.pods.get(&new.key).filter(|it| it.pod.uid == new.uid && !it.pod.terminating);
        let known = known.ok_or_else(|| format!("the replacement of pod {} is gone", old.key))?;
        match &known.node {
            Some(node) if *node != to => {
                Err(format!("the replacement of pod {} went to node {node}", old.key))
            }
            Some(_) if known.pod.is_ready && is_old_gone => {
                held.release(state);
                self.moves.pop_front();
                self.stage = Stage::Due;
                self.extend_deadline(state.now);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl Held {
    fn hold(&mut self, placeholder: Placeholder, cluster: &mut Cluster) {
        self.withdraw(cluster);
        let Relocation { pod, to, .. } = &self.relocation;
        let key = ObjectKey::new(pod.namespace(), &format!("{} (its replacement)", pod.name()));
        let placeholder = Some(placeholder);
        let pod =
            Arc::new(Pod { key, node_name: None, gang: None, placeholder, ..Pod::clone(pod) });
        cluster.nominate(to, pod.clone());
        self.placeholder = Some(pod);
    }

    fn withdraw(&mut self, cluster: &mut Cluster) -> Option<Arc<Pod>> {
        let pod = self.placeholder.take()?;
        cluster.withdraw_nomination(&self.relocation.to, &pod);
        Some(pod)
    }

    fn release(&mut self, state: &mut State) {
        let Some(pod) = self.withdraw(&mut state.cluster) else { return };
        state.announce_on(&self.relocation.to, |node| Change::PodRemoved { node, pod: &pod });
    }
}
