//! What a pod looks like to the scheduler, which all replicas of a workload have in common.

use serde::Deserialize;

use super::{
    List, Node, NodeAffinity, PodTerm, Selector, SpreadConstraint, Toleration, requests::Requests,
};
use crate::{Symbol, intern::pooled};

/// The demands of a pod. It is interned, so pods that look alike share it and its cached results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) scheduler_name: Symbol,
    pub(crate) priority: i32,
    pub(crate) may_preempt: bool,
    pub(crate) gates: List<Symbol>,
    pub(crate) requests: Requests,
    pub(crate) tolerations: List<Toleration>,
    pub(crate) node_selector: Selector,
    pub(crate) node_affinity: NodeAffinity,
    pub(crate) pod_terms: List<PodTerm>,
    pub(crate) spread: List<SpreadConstraint>,
    pub(crate) host_ports: List<HostPort>,
    /// One for each container, init containers included, with a tag.
    pub(crate) images: List<Symbol>,
}
pooled!(Shape);

impl Shape {
    /// Whether the node matches both the node selector and the required node affinity.
    pub(crate) fn selects(&self, node: &Node) -> bool {
        self.node_selector.matches(&node.labels)
            && self.node_affinity.required.as_ref().is_none_or(|required| required.matches(node))
    }
}

/// A port that a pod opens on its node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    pub(crate) protocol: Symbol,
    pub(crate) number: i32,
    /// `None` is every address.
    pub(crate) address: Option<Symbol>,
}

impl HostPort {
    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        self.number == other.number
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

/// An entry of a container's `ports`.
#[derive(Deserialize)]
pub(super) struct Port {
    #[serde(rename = "hostPort")]
    host_port: Option<i32>,
    #[serde(rename = "hostIP")]
    host_ip: Option<Symbol>,
    protocol: Option<Symbol>,
}

impl Port {
    pub(super) fn on_host(&self) -> Option<HostPort> {
        Some(HostPort {
            number: self.host_port.filter(|number| *number > 0)?,
            protocol: self
                .protocol
                .clone()
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| "TCP".into()),
            address: self
                .host_ip
                .clone()
                .filter(|address| !matches!(address.as_str(), "" | "0.0.0.0")),
        })
    }
}

/// The name under which a node would list this image.
pub(super) fn tagged(image: &Symbol) -> Symbol {
    if image.rfind(':') > image.rfind('/') {
        image.clone()
    } else {
        format!("{image}:latest").as_str().into()
    }
}
