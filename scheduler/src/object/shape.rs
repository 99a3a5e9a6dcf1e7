//! What a pod looks like to the scheduler, which all replicas of a workload have in common.

use super::{
    HostPort, List, Node, NodeAffinity, NodeFeature, PodTerm, Selector, SpreadConstraint,
    Toleration,
    requests::{Requests, Sum},
};
use crate::{Release, Symbol, intern::pooled};

/// The demands of a pod. It is interned, so pods that look alike share it and its cached results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) scheduler_name: Symbol,
    pub(crate) priority: i32,
    pub(crate) may_preempt: bool,
    pub(crate) gates: List<Symbol>,
    pub(crate) requests: Requests,
    /// For a pod that is being resized, the requests by the sum that is not in use, if they differ.
    pub(crate) other_requests: Option<Box<(Sum, Requests)>>,
    pub(crate) tolerations: List<Toleration>,
    pub(crate) node_selector: Selector,
    pub(crate) node_affinity: NodeAffinity,
    pub(crate) pod_terms: List<PodTerm>,
    pub(crate) spread: List<SpreadConstraint>,
    /// Sorted.
    pub(crate) host_ports: List<HostPort>,
    /// The image of each container, init containers included, with a tag added where it had none.
    pub(crate) images: List<Symbol>,
    /// The same for each volume that is an image.
    pub(crate) volume_images: List<Symbol>,
    /// What its node must declare.
    pub(crate) features: List<NodeFeature>,
    /// A field that constrains its placement in a way that berth cannot honour.
    pub(crate) unsupported: Option<&'static str>,
    /// Why the pod could not be read. Its demands are then unknown, and not those above.
    pub(crate) unreadable: Option<Symbol>,
}
pooled!(Shape);

impl Shape {
    /// How many entries its lists have.
    pub(super) fn size(&self) -> usize {
        let required = self.node_affinity.required.as_ref().map_or(0, |it| it.terms.len());
        let on_nodes = self.node_selector.requirements().len() + self.node_affinity.preferred.len();
        let on_pods = self.pod_terms.len() + self.spread.len() + self.host_ports.len();
        let needs = self.requests.actual.len() + self.images.len() + self.tolerations.len();
        required + on_nodes + on_pods + needs + self.volume_images.len()
    }

    /// The most steps that matching all its terms against a pod with so many labels takes.
    pub(crate) fn term_steps(&self, labels: usize) -> usize {
        self.pod_terms.iter().map(|term| 2 + term.pods.steps(labels)).sum()
    }

    /// The shape with the requests that `release` gives it, unless it has those.
    pub(super) fn summed_under(&self, release: Release) -> Option<Self> {
        let (sum, requests) =
            self.other_requests.as_deref().filter(|it| it.0 == Sum::of(release))?;
        Some(Self {
            requests: requests.clone(),
            other_requests: Some(Box::new((sum.other(), self.requests.clone()))),
            ..self.clone()
        })
    }

    /// Whether the node matches both the node selector and the required node affinity.
    pub(crate) fn selects(&self, node: &Node) -> bool {
        self.node_selector.matches(&node.labels)
            && self.node_affinity.required.as_ref().is_none_or(|required| required.matches(node))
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
