//! Notices what other schedulers do to the same nodes.
//!
//! A binding checks no room, and other schedulers do not see the nominations made here. Only the
//! guard prevents those races, and it may be off or let a binding pass unjudged. So an overfilled
//! node is reported, and a preemptor that lost its room is slowed.

use std::{sync::Arc, time::Duration};

use crate::{Note, Pod, Symbol, binding::Binding, state::State};

/// A binding this soon after one of ours may have been decided without knowing of it.
const RACE_WINDOW: Duration = Duration::from_secs(30);

/// A pod that was not assumed here has just been counted on a node.
pub(super) fn note_foreign_binding(pod: &Pod, node: &Symbol, binding: &Binding, state: &mut State) {
    let nominated = state.cluster.nominated_to(node).iter();
    let cluster = &state.cluster;
    let could_evict = |it: &&Arc<Pod>| it.priority() > pod.priority() || cluster.reclaims(it, pod);
    for preemptor in nominated.filter(could_evict) {
        if let Some(entry) = state.schedulers.entry_mut(preemptor) {
            entry.preemption_backoff.count_loss(node);
        }
    }

    let recent = binding.last_assumed_on(node).filter(|(_, at)| state.now.since(*at) < RACE_WINDOW);
    // A pod that still waits finds its room taken, and is not bound.
    let recent = recent.filter(|(key, _)| binding.waiting_since(key).is_none());
    let ours = recent.and_then(|(key, _)| state.pods.get(key));
    let ours = ours.filter(|ours| ours.node.as_ref() == Some(node));
    let Some((ours, id)) = ours.zip(state.cluster.id(node)) else { return };
    let view = state.cluster.view();
    let overfills = |(resource, amount): &(&Symbol, i64)| {
        (-amount..0).contains(&view.free(id, resource))
            && view.node(id).allocatable.get(resource) > 0
    };
    let resource = pod.shape.requests.actual.iter().find(overfills).map(|(it, _)| it.as_str());
    if let Some(resource) = resource.or((view.free_pod_slots(id) == -1).then_some("pods")) {
        state.metrics.overfilled_nodes.inc();
        let message = format!(
            "Node {node} has too little {resource} for its pods: scheduler {:?} bound a pod to it \
             at about the same time.",
            pod.scheduler_name()
        );
        state.outbox.record(Note::warning(&ours.pod, "NodeOverfilled", message));
    }
}
