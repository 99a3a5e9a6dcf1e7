//! Keeps a pod off nodes on which one of its host ports is taken.

use crate::{
    Advice, Change, Plugin, PluginError, Pod, PreFilter, Reads, Remedy, Severity, Sieve, View,
    cluster::Overlay,
    object::{HostPort, Shape},
    text::listed,
};

const TAKEN: &str = "node(s) didn't have free ports for the requested pod ports";

pub(super) struct NodePorts;

fn ports_conflict(pod: &Pod, other: &Pod) -> bool {
    other
        .shape
        .host_ports
        .iter()
        .any(|taken| pod.shape.host_ports.iter().any(|port| port.conflicts_with(taken)))
}

/// Whether a port is taken when all that the removed pods hold counts as free, whoever else holds it.
fn is_taken_once_freed(pod: &Pod, view: View<'_>, overlay: Overlay<'_>) -> bool {
    let is_freed = |port| overlay.removed.iter().any(|it| it.shape.host_ports.contains(port));
    let mut taken = view.pods_on(overlay.node).flat_map(|other| &other.shape.host_ports);
    overlay.added.iter().any(|other| ports_conflict(pod, other))
        || taken.any(|taken| {
            !is_freed(taken) && pod.shape.host_ports.iter().any(|port| port.conflicts_with(taken))
        })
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
                view.pods_on(node).any(|other| ports_conflict(pod, other))
            });
        } else {
            for port in &pod.shape.host_ports {
                sieve.narrow(Severity::Resolvable, TAKEN, |nodes| {
                    nodes.subtract(&view.cluster.nodes_using(port).collect())
                });
            }
        }
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        let holders = |node| view.pods_on(node).filter(|other| ports_conflict(pod, other));
        let Some(node) = advice.nodes().iter().min_by_key(|node| holders(*node).count()) else {
            return;
        };
        let is_taken = |port: &&HostPort| {
            holders(node).flat_map(|it| &it.shape.host_ports).any(|it| it.conflicts_with(port))
        };
        let (taken, free): (Vec<_>, Vec<_>) = pod.shape.host_ports.iter().partition(is_taken);
        if taken.is_empty() {
            return;
        }
        let ports = listed(taken.iter().map(|port| format!("{}/{}", port.number, port.protocol)));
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

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::PodRemoved { pod: removed, .. } => ports_conflict(pod, removed),
            _ => true,
        }
    }
}
