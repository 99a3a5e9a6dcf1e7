//! Keeps a pod off nodes on which one of its host ports is taken.

use crate::{Change, Plugin, PluginError, Pod, PreFilter, Reads, Severity, Sieve, View};

const TAKEN: &str = "node(s) didn't have free ports for the requested pod ports";

pub(super) struct NodePorts;

fn clash(pod: &Pod, other: &Pod) -> bool {
    other
        .shape
        .host_ports
        .iter()
        .any(|taken| pod.shape.host_ports.iter().any(|port| port.conflicts_with(taken)))
}

impl Plugin for NodePorts {
    fn reads(&self) -> Reads {
        Reads::OneNode
    }

    fn pre_filter(&mut self, pod: &Pod, _: View<'_>) -> Result<PreFilter, PluginError> {
        Ok(if pod.shape.host_ports.is_empty() { PreFilter::Skip } else { PreFilter::Run })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        // Within one block, looking at the nodes' pods is less work than gathering the index.
        if sieve.nodes().blocks().len() == 1 {
            sieve.reject_if(Severity::Resolvable, TAKEN, |node| {
                view.pods_on(node).any(|other| clash(pod, other))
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

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::PodRemoved { pod, .. } => !pod.shape.host_ports.is_empty(),
            _ => matches!(change, Change::NodeAdded { .. }),
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::PodRemoved { pod: removed, .. } => clash(pod, removed),
            _ => true,
        }
    }
}
