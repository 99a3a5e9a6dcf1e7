//! How much of each resource every node has, and how much of it pods hold.

use std::sync::Arc;

use super::{NodeId, PerNode};
use crate::{Node, Pod, Symbol, intern::Map};

/// One resource across all nodes.
#[derive(Default)]
pub(crate) struct Column {
    pub(crate) allocatable: PerNode<i64>,
    /// Negative on a node that is overfull.
    pub(crate) free: PerNode<i64>,
    /// `allocatable` for scorers. Processors divide floats in parallel, but not integers.
    pub(crate) capacity: PerNode<f64>,
    /// What pods request, for scorers.
    pub(crate) used: PerNode<f64>,
    /// The same, with an amount assumed for containers that request nothing.
    pub(crate) used_or_assumed: PerNode<f64>,
    /// The sums behind the other arrays, wide enough never to overflow.
    held: PerNode<Held>,
    offering_nodes: usize,
    /// What all nodes offer together.
    pub(super) total: i128,
}

#[derive(Clone, Copy, Default)]
struct Held {
    actual: i128,
    assumed: i128,
}

impl Column {
    /// What pods request on a node, exactly.
    pub(crate) fn requested(&self, node: NodeId) -> i128 {
        self.held[node].actual
    }

    fn grow_to(&mut self, blocks: usize) {
        [&mut self.allocatable, &mut self.free].into_iter().for_each(|array| array.grow_to(blocks));
        [&mut self.capacity, &mut self.used, &mut self.used_or_assumed]
            .into_iter()
            .for_each(|array| array.grow_to(blocks));
        self.held.grow_to(blocks);
    }

    fn offer(&mut self, node: NodeId, amount: i64) {
        self.offering_nodes =
            self.offering_nodes + usize::from(amount > 0) - usize::from(self.allocatable[node] > 0);
        self.total += i128::from(amount) - i128::from(self.allocatable[node]);
        self.allocatable[node] = amount;
        self.capacity[node] = amount as f64;
        self.hold(node, 0, 0);
    }

    fn hold(&mut self, node: NodeId, actual: i64, assumed: i64) {
        let held = &mut self.held[node];
        held.actual += i128::from(actual);
        held.assumed += i128::from(assumed);
        self.free[node] =
            (i128::from(self.allocatable[node]) - held.actual).try_into().unwrap_or(i64::MIN);
        self.used[node] = as_float(held.actual);
        self.used_or_assumed[node] = as_float(held.assumed);
    }

    fn count(&mut self, resource: &Symbol, node: NodeId, pod: &Pod, sign: i64) {
        let requests = &pod.shape.requests;
        self.hold(
            node,
            sign * requests.actual.get(resource),
            sign * requests.scored_as_placed.get(resource),
        );
    }
}

/// Processors convert 64 bits in one instruction, and 128 only in a routine.
fn as_float(amount: i128) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(amount: i128) -> f64 {
        amount as f64
    }
    i64::try_from(amount).map_or_else(|_| wide(amount), |amount| amount as f64)
}

/// A column for each resource that some node offers, and one for the number of pods.
#[derive(Default)]
pub(crate) struct NodeResources {
    columns: Map<Symbol, Column>,
    pub(crate) pods: Column,
    blocks: usize,
}

impl NodeResources {
    /// `None` when no node offers the resource.
    pub(crate) fn column(&self, resource: &Symbol) -> Option<&Column> {
        self.columns.get(resource)
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = &Symbol> {
        self.columns.keys()
    }

    pub(super) fn grow_to(&mut self, blocks: usize) {
        self.blocks = blocks;
        self.columns.values_mut().chain([&mut self.pods]).for_each(|column| column.grow_to(blocks));
    }

    /// Records what a node offers, now that it is `new`. A resource that no node offered before has
    /// no column yet, so its requests are summed from all `placed` pods.
    pub(super) fn set_node<'a, I: Iterator<Item = (NodeId, &'a Arc<Pod>)>>(
        &mut self,
        id: NodeId,
        new: Option<&Node>,
        placed: impl Fn() -> I,
    ) {
        for (resource, _) in new.iter().flat_map(|node| node.allocatable.iter()) {
            self.columns.entry(resource.clone()).or_insert_with(|| {
                let mut column = Column::default();
                column.grow_to(self.blocks);
                placed().for_each(|(node, pod)| column.count(resource, node, pod, 1));
                column
            });
        }
        self.pods.offer(id, new.map_or(0, |node| node.max_pods));
        self.columns.retain(|resource, column| {
            column.offer(id, new.map_or(0, |node| node.allocatable.get(resource)));
            column.offering_nodes > 0
        });
    }

    /// Adds a pod to a node, or with a `sign` of -1 takes it off.
    pub(super) fn count(&mut self, node: NodeId, pod: &Pod, sign: i32) {
        let sign = i64::from(sign);
        self.pods.hold(node, sign, sign);
        // `scored_as_placed` names every resource that `actual` does, so this loop misses none.
        for (resource, _) in pod.shape.requests.scored_as_placed.iter() {
            if let Some(column) = self.columns.get_mut(resource) {
                column.count(resource, node, pod, sign);
            }
        }
    }
}
