//! Keeps a pod off nodes on which one of its host ports is taken.

use super::replicas;
use crate::{
    Advice, Change, NodeSet, Plugin, PluginError, Pod, PreFilter, Reads, Remedy, Severity, Sieve,
    View,
    cluster::Overlay,
    object::{HostPort, Shape},
    text::listed,
};

const TAKEN: &str = "node(s) didn't have free ports for the requested pod ports";
/// What finding a port among those of a pod takes.
const STEPS_PER_PORT: usize = 8;

pub(super) struct NodePorts;

fn needs(pod: &Pod, port: &HostPort) -> bool {
    port.conflicts_with_any(&pod.shape.host_ports)
}

/// Past the turn's budget they count as conflicting.
fn ports_conflict(pod: &Pod, other: &Pod, view: View<'_>) -> bool {
    let mut pair = [pod, other];
    pair.sort_by_key(|pod| pod.shape.host_ports.len());
    let [fewer, more] = pair;
    fewer
        .shape
        .host_ports
        .iter()
        .any(|port| view.charge(STEPS_PER_PORT).is_err() || needs(more, port))
}

/// Whether a port is taken when all that the removed pods hold counts as free, whoever else holds it.
fn is_taken_once_freed(pod: &Pod, view: View<'_>, overlay: Overlay<'_>) -> bool {
    let is_freed = |port: &HostPort| {
        view.cluster.budget.record(STEPS_PER_PORT * overlay.removed.len());
        overlay.removed.iter().any(|it| it.shape.host_ports.binary_search(port).is_ok())
    };
    let in_the_way = view.pods_on(overlay.node).filter(|other| ports_conflict(pod, other, view));
    let mut taken = in_the_way.flat_map(|other| &other.shape.host_ports);
    overlay.added.iter().any(|other| ports_conflict(pod, other, view))
        || taken
            .any(|port| view.charge(STEPS_PER_PORT).is_err() || needs(pod, port) && !is_freed(port))
}

impl Plugin for NodePorts {
    fn reads(&self) -> Reads {
        Reads::OneNode
    }

    fn pre_filter(&mut self, pod: &Pod, _: View<'_>) -> Result<PreFilter, PluginError> {
        Ok(if pod.shape.host_ports.is_empty() { PreFilter::Skip } else { PreFilter::Run })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        if let Some(overlay) = view.overlay.filter(|overlay| overlay.frees_shared_ports) {
            sieve.reject_if(Severity::Resolvable, TAKEN, |_| {
                is_taken_once_freed(pod, view, overlay)
            });
            return Ok(());
        }
        // Within one block, looking at the nodes' pods is less work than gathering the index.
        if sieve.nodes().blocks().len() == 1 {
            sieve.reject_if(Severity::Resolvable, TAKEN, |node| {
                view.pods_on(node).any(|other| ports_conflict(pod, other, view))
            });
        } else {
            for port in &pod.shape.host_ports {
                let using = view.cluster.ports.nodes_using(port);
                let using: NodeSet = using.inspect(|_| view.cluster.budget.record(1)).collect();
                view.charge(view.cluster.blocks)?;
                sieve.narrow(Severity::Resolvable, TAKEN, |nodes| nodes.subtract(&using));
            }
        }
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        let holders = |node| view.pods_on(node).filter(|other| ports_conflict(pod, other, view));
        let Some(node) = advice.nodes().iter().min_by_key(|node| holders(*node).count()) else {
            return;
        };
        let is_taken = |port: &&HostPort| view.pods_on(node).any(|other| needs(other, port));
        let (taken, free): (Vec<_>, Vec<_>) = pod.shape.host_ports.iter().partition(is_taken);
        if taken.is_empty() {
            return;
        }
        let ports = listed(taken.iter().map(|port| format!("{}/{}", port.number, port.protocol)));
        match holders(node).next() {
            Some(holder) if holder.is_replica_of(pod) => {
                let obstacle = format!("each needs host port {ports} of its node");
                replicas::note_surplus(pod, view, None, &obstacle, advice);
            }
            Some(holder) => {
                let (holder, node) = (advice.subject(holder), view.node(node).name());
                advice.note(format!("{holder} holds host port {ports} on {node}."));
            }
            None => {}
        }
        let shape =
            Shape { host_ports: free.into_iter().cloned().collect(), ..Shape::clone(&pod.shape) };
        advice.suggest(Remedy::recreate(format!("doing without host port {ports}"), shape));
        if let Some(remedy) = Remedy::remove(holders(node).cloned().collect()) {
            advice.suggest(remedy);
        }
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::PodRemoved { pod, .. } => !pod.shape.host_ports.is_empty(),
            _ => matches!(change, Change::NodeAdded { .. }),
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::PodRemoved { pod: removed, .. } => ports_conflict(pod, removed, view),
            _ => true,
        }
    }
}
