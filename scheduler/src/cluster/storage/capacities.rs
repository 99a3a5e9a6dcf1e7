//! The CSIStorageCapacities of one class.

use std::{cell::OnceCell, sync::Arc};

use super::by_block::{ByBlock, Named};
use crate::{
    NodeSet, ObjectKey,
    cluster::{Block, Cluster, NodeIndex},
    intern::Map,
    object::{Quantity, storage::Capacity},
};

/// What it takes to find a capacity's nodes and its place among the others.
const STEPS_PER_CAPACITY: usize = 20;
/// What it takes besides, for each block of nodes that it reaches.
const STEPS_PER_BLOCK: usize = 5;

#[derive(Default)]
pub(super) struct Capacities {
    pub(super) all: Map<ObjectKey, Arc<Capacity>>,
    /// By the largest volume that each can make. It is made when a pod first asks, and dropped when a
    /// node comes, goes or is relabelled.
    pub(super) by_block: OnceCell<ByBlock<Total>>,
}

/// What a capacity has left for all volumes together.
#[derive(Clone)]
pub(super) struct Total {
    key: ObjectKey,
    bytes: i64,
}

impl Named for Total {
    type Name = ObjectKey;

    fn name(&self) -> &ObjectKey {
        &self.key
    }
}

/// The capacities that have room for a volume of some size.
#[derive(Clone, Copy)]
pub(crate) struct SufficientCapacities<'a> {
    by_block: Option<&'a ByBlock<Total>>,
    size: Quantity,
    cluster: &'a Cluster,
}

impl Capacities {
    /// Adds a capacity, or takes it out.
    pub(super) fn set(
        &mut self,
        (key, capacity): (&ObjectKey, &Arc<Capacity>),
        member: bool,
        (index, nodes): (&NodeIndex, &NodeSet),
    ) {
        if let Some(by_block) = self.by_block.get_mut() {
            set_in(by_block, (key, capacity), member, (index, nodes));
        }
        if member {
            self.all.insert(key.clone(), capacity.clone())
        } else {
            self.all.remove(key)
        };
    }

    fn by_block(&self, cluster: &Cluster) -> &ByBlock<Total> {
        self.by_block.get_or_init(|| {
            cluster.budget.note_progress();
            let (mut by_block, mut in_order) = (ByBlock::new(), Vec::from_iter(&self.all));
            in_order.sort_unstable_by_key(|&(key, capacity)| (capacity.largest, key));
            for capacity in in_order {
                let blocks =
                    set_in(&mut by_block, capacity, true, (&cluster.index, &cluster.nodes));
                cluster.budget.record(STEPS_PER_CAPACITY + STEPS_PER_BLOCK * blocks);
            }
            by_block
        })
    }
}

/// Returns how many blocks the capacity reaches.
fn set_in(
    by_block: &mut ByBlock<Total>,
    (key, capacity): (&ObjectKey, &Arc<Capacity>),
    member: bool,
    (index, all_nodes): (&NodeIndex, &NodeSet),
) -> usize {
    let Some((largest, selector)) = capacity.largest.zip(capacity.nodes.as_ref()) else { return 0 };
    let mut nodes = index.shortlist(selector.requirements()).unwrap_or_else(|| all_nodes.clone());
    selector.requirements().iter().for_each(|requirement| index.narrow(requirement, &mut nodes));
    let total = Total { key: key.clone(), bytes: capacity.total.unwrap_or_default().to_units() };
    by_block.set(largest, &total, &nodes, member);
    nodes.blocks().len()
}

impl<'a> SufficientCapacities<'a> {
    pub(super) fn new(of: Option<&'a Capacities>, size: Quantity, cluster: &'a Cluster) -> Self {
        Self { by_block: of.map(|it| it.by_block(cluster)), size, cluster }
    }

    /// Keeps the nodes that one of them reaches.
    pub(crate) fn keep_reached(self, nodes: &mut NodeSet) {
        nodes.mask(|block| self.within(block).fold(0, |all, (_, reached)| all | reached.bits));
    }

    /// Each one's total in bytes, with those of a block's nodes that it reaches.
    pub(crate) fn within(self, block: Block) -> impl Iterator<Item = (i64, Block)> + use<'a> {
        let of_block = self.by_block.map(|it| it.of_block(block.index, self.size));
        let (entries, first) = of_block.unwrap_or_default();
        self.cluster.budget.record(5 + entries.len() / 2);
        let reached = move |nodes| Block { bits: block.bits & nodes, ..block };
        entries[first..].iter().map(move |entry| (entry.item.bytes, reached(entry.nodes)))
    }
}
