//! The nodes on which each host port is open.

use super::{NodeCounts, NodeId};
use crate::{Symbol, intern::Map, object::HostPort};

/// By number and protocol.
#[derive(Default)]
pub(crate) struct OpenPorts(Map<(i32, Symbol), Holders>);

#[derive(Default)]
struct Holders {
    /// Whatever their addresses.
    all: NodeCounts,
    by_address: Map<Option<Symbol>, NodeCounts>,
}

impl OpenPorts {
    /// The nodes on which a port that conflicts with `port` is open. One may come twice.
    pub(crate) fn nodes_using(&self, port: &HostPort) -> impl Iterator<Item = NodeId> {
        let holders = self.0.get(&(port.number, port.protocol.clone()));
        let conflicting = holders.map(|Holders { all, by_address }| match port.address {
            None => [Some(all), None],
            Some(_) => [by_address.get(&None), by_address.get(&port.address)],
        });
        conflicting.into_iter().flatten().flatten().flat_map(NodeCounts::iter).map(|(node, _)| node)
    }

    /// Opens a pod's sorted ports on a node, or with a `sign` of -1 closes them.
    pub(super) fn count(&mut self, node: NodeId, ports: &[HostPort], sign: i32) {
        for alike in ports.chunk_by(HostPort::is_like) {
            let key = (alike[0].number, alike[0].protocol.clone());
            let Holders { all, by_address } = self.0.entry(key.clone()).or_default();
            for HostPort { address, .. } in alike {
                let nodes = by_address.entry(address.clone()).or_default();
                nodes.add(node, sign);
                if nodes.is_empty() {
                    by_address.remove(address);
                }
            }
            all.add(node, sign);
            if all.is_empty() {
                self.0.remove(&key);
            }
        }
    }
}
