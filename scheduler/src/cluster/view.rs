//! What a plugin sees of the cluster.

use std::sync::Arc;

use super::{Cluster, LANES, NodeId, NodeSet};
use crate::{
    Labels, Node, Pod, Release, Symbol, Taint,
    budget::OutOfBudget,
    object::{NodeSelector, NodeTerm, Operator, Requirement, Selector, Shape, devices::DeviceId},
};

/// The cluster as it is, or as it would be with some pods added to one node and others removed.
///
/// A filter that reads pods through a view answers the scheduling cycle, the pass with nominated pods
/// and the preemption dry run with the same code.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) cluster: &'a Cluster,
    /// While there is one, filters are asked about its node alone.
    pub(crate) overlay: Option<Overlay<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Overlay<'a> {
    pub(crate) node: NodeId,
    pub(crate) added: &'a [Arc<Pod>],
    pub(crate) removed: &'a [Arc<Pod>],
    /// Takes a removed pod's host ports to be free, even if a pod that stays holds them too.
    pub(crate) frees_shared_ports: bool,
    /// The devices that are taken to be free, although a claim has them.
    pub(crate) freed_devices: &'a [DeviceId],
}

impl<'a> Overlay<'a> {
    pub(crate) fn without(node: NodeId, removed: &'a [Arc<Pod>]) -> Self {
        Self { node, added: &[], removed, frees_shared_ports: false, freed_devices: &[] }
    }

    /// Each added pod with 1, and each removed one with -1.
    pub(crate) fn changes(self) -> impl Iterator<Item = (&'a Pod, i32)> {
        self.added.iter().map(|pod| (&**pod, 1)).chain(self.removed.iter().map(|pod| (&**pod, -1)))
    }

    /// By how much the overlay changes the number of pods for which `counts` is true.
    pub(crate) fn shift(self, counts: impl Fn(&Pod) -> bool) -> i32 {
        self.changes().filter(|(pod, _)| counts(pod)).map(|(_, sign)| sign).sum()
    }
}

impl<'a> View<'a> {
    /// The release whose rules hold. When it changes, results that were cached for a plugin are
    /// dropped, and every pod that waits is tried again.
    pub fn release(self) -> Release {
        self.cluster.release
    }

    /// All nodes.
    pub fn nodes(self) -> &'a NodeSet {
        &self.cluster.nodes
    }

    /// One node.
    ///
    /// # Panics
    /// If `id` is not among [`Self::nodes`], as when it was kept from an earlier call.
    pub fn node(self, id: NodeId) -> &'a Node {
        self.cluster.node(id)
    }

    /// The node with this name.
    pub fn find_node(self, name: &str) -> Option<NodeId> {
        self.cluster.id(&name.into())
    }

    /// The labels of the namespace with this name, if it is known.
    pub fn namespace_labels(self, name: &str) -> Option<&'a Labels> {
        self.cluster.objects.namespace_labels(&name.into())
    }

    /// The pods that are bound to a node or assumed on it.
    pub fn pods_on(self, node: NodeId) -> impl Iterator<Item = &'a Arc<Pod>> {
        let (added, removed) =
            self.overlay_on(node).map_or((&[][..], &[][..]), |it| (it.added, it.removed));
        let stays = move |pod: &&Arc<Pod>| !removed.iter().any(|gone| Arc::ptr_eq(gone, pod));
        self.cluster.pods_on(node).iter().filter(stays).chain(added)
    }

    /// What a node's pods leave of a resource: millicores of `cpu`, whole units of anything else.
    /// It is negative on a node that is overfull, and 0 for a resource that no node offers.
    pub fn free(self, node: NodeId, resource: &Symbol) -> i64 {
        let Some(column) = self.cluster.resources.column(resource) else { return 0 };
        let Some(overlay) = self.overlay_on(node) else { return column.free[node] };
        let sum = |pods: &[Arc<Pod>]| -> i128 {
            pods.iter().map(|pod| i128::from(pod.shape.requests.actual.get(resource))).sum()
        };
        let requested = column.requested(node) + sum(overlay.added) - sum(overlay.removed);
        (i128::from(column.allocatable[node]) - requested).try_into().unwrap_or(i64::MIN)
    }

    /// How many more pods a node takes.
    pub fn free_pod_slots(self, node: NodeId) -> i64 {
        let shift = self
            .overlay_on(node)
            .map_or(0, |overlay| overlay.added.len() as i64 - overlay.removed.len() as i64);
        self.cluster.resources.pods.free[node].saturating_sub(shift)
    }

    /// Each distinct taint, with the nodes that have it.
    pub fn taints(self) -> impl ExactSizeIterator<Item = (&'a Taint, &'a NodeSet)> {
        self.cluster.index.taints.iter()
    }

    fn overlay_on(self, node: NodeId) -> Option<Overlay<'a>> {
        self.overlay.filter(|overlay| overlay.node == node)
    }

    /// Keeps the nodes whose labels meet a requirement, or none if the turn is out of steps.
    fn narrow(self, requirement: &Requirement, nodes: &mut NodeSet) {
        let per_block = match requirement.operator {
            Operator::Gt | Operator::Lt | Operator::Unknown => 3 * LANES,
            _ => 1 + requirement.values.len() / 2,
        };
        let steps = 3 * (1 + requirement.values.len()) + per_block * nodes.blocks().len();
        match self.cluster.budget.charge(steps) {
            Ok(()) => self.cluster.index.narrow(requirement, nodes),
            Err(OutOfBudget) => nodes.clear(),
        }
    }

    /// Keeps the nodes whose labels match.
    pub(crate) fn keep_labelled(self, selector: &Selector, nodes: &mut NodeSet) {
        selector.requirements().iter().for_each(|requirement| self.narrow(requirement, nodes));
    }

    /// The nodes whose labels meet all `requirements`. Finding a few does not cost a pass over all.
    pub(crate) fn nodes_meeting(self, requirements: &[Requirement]) -> NodeSet {
        let shortlist = self.cluster.index.shortlist(requirements);
        let mut nodes = shortlist.unwrap_or_else(|| self.nodes().clone());
        requirements.iter().for_each(|requirement| self.narrow(requirement, &mut nodes));
        nodes
    }

    /// Those of `nodes` that match some term, for selectors that are many and mostly match few.
    pub(crate) fn matching_among(self, selector: &NodeSelector, nodes: &NodeSet) -> NodeSet {
        let mut matching = NodeSet::new();
        for term in &selector.terms {
            let shortlist = self.cluster.index.shortlist(&term.on_labels);
            let mut part = shortlist.unwrap_or_else(|| nodes.clone());
            part.intersect(nodes);
            self.keep_matching_term(term, &mut part);
            matching.unite(&part);
        }
        matching
    }

    /// Keeps the nodes that match a term.
    pub(crate) fn keep_matching_term(self, term: &NodeTerm, nodes: &mut NodeSet) {
        let steps = (1 + term.on_name.len()) * (8 + nodes.blocks().len());
        if !term.can_match() || self.cluster.budget.charge(steps).is_err() {
            return nodes.clear();
        }
        for requirement in &term.on_name {
            let named =
                requirement.values.iter().filter_map(|name| self.cluster.id(name)).collect();
            if requirement.accepts(None) { nodes.subtract(&named) } else { nodes.intersect(&named) }
        }
        term.on_labels.iter().for_each(|requirement| self.narrow(requirement, nodes));
    }

    /// Keeps the nodes that match some term.
    pub(crate) fn keep_matching(self, selector: &NodeSelector, nodes: &mut NodeSet) {
        if let [only] = &*selector.terms {
            return self.keep_matching_term(only, nodes);
        }
        let mut matching = NodeSet::new();
        for term in &selector.terms {
            let mut part = nodes.clone();
            self.keep_matching_term(term, &mut part);
            matching.unite(&part);
        }
        *nodes = matching;
    }

    /// Keeps the nodes that match a pod's node selector and required node affinity.
    pub(crate) fn keep_selected_by(self, shape: &Shape, nodes: &mut NodeSet) {
        self.keep_labelled(&shape.node_selector, nodes);
        if let Some(required) = &shape.node_affinity.required {
            self.keep_matching(required, nodes);
        }
    }
}
