//! One value for each node.

use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use super::{LANES, NodeId, NodeSet};

/// An array indexed by node, in whole blocks, so that a loop over a block needs no bounds checks.
#[derive(Clone, Debug, Default)]
pub(crate) struct PerNode<T>(Vec<[T; LANES]>);

impl<T: Copy + Default> PerNode<T> {
    pub(crate) fn new(blocks: usize) -> Self {
        Self(vec![[T::default(); LANES]; blocks])
    }

    pub(crate) fn grow_to(&mut self, blocks: usize) {
        if self.0.len() < blocks {
            self.0.resize(blocks, [T::default(); LANES]);
        }
    }

    #[inline]
    pub(crate) fn block(&self, index: usize) -> &[T; LANES] {
        &self.0[index]
    }

    #[inline]
    pub(crate) fn block_mut(&mut self, index: usize) -> &mut [T; LANES] {
        &mut self.0[index]
    }
}

impl<T> Index<NodeId> for PerNode<T> {
    type Output = T;

    #[inline]
    fn index(&self, node: NodeId) -> &T {
        &self.0.as_flattened()[node.index()]
    }
}

impl<T> IndexMut<NodeId> for PerNode<T> {
    #[inline]
    fn index_mut(&mut self, node: NodeId) -> &mut T {
        &mut self.0.as_flattened_mut()[node.index()]
    }
}

/// The lanes of a block for which `test` is true, as bits.
#[inline(always)]
pub(crate) fn lanes_where<T: Copy>(block: &[T; LANES], test: impl Fn(T) -> bool) -> u64 {
    let mut bits = 0;
    for (lane, value) in block.iter().enumerate() {
        bits |= u64::from(test(*value)) << lane;
    }
    bits
}

/// How many of something each node has, for the nodes that have any.
///
/// The nodes are grouped by their count. There are few distinct counts, so a sum over a zone takes
/// a few operations on sets, however many nodes it has.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeCounts(SmallVec<[(i32, NodeSet); 1]>);

impl NodeCounts {
    pub(crate) fn add(&mut self, node: NodeId, change: i32) {
        let mut count = change;
        if let Some(at) = self.0.iter().position(|(_, nodes)| nodes.contains(node)) {
            let (before, nodes) = &mut self.0[at];
            count += *before;
            nodes.remove(node);
            if nodes.is_empty() {
                self.0.swap_remove(at);
            }
        }
        self.insert(node, count);
    }

    /// Gives a count to a node that has none.
    fn insert(&mut self, node: NodeId, count: i32) {
        match self.0.iter_mut().find(|(level, _)| *level == count) {
            Some((_, nodes)) => nodes.insert(node),
            None if count != 0 => self.0.push((count, node.into())),
            None => {}
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The nodes that have any.
    pub(crate) fn nodes(&self) -> NodeSet {
        let mut all = NodeSet::new();
        self.levels().for_each(|(_, nodes)| all.unite(nodes));
        all
    }

    /// Each count, with the nodes that have it.
    pub(crate) fn levels(&self) -> impl Iterator<Item = (i32, &NodeSet)> {
        self.0.iter().map(|(count, nodes)| (*count, nodes))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (NodeId, i32)> {
        self.levels().flat_map(|(count, nodes)| nodes.iter().map(move |node| (node, count)))
    }
}

impl FromIterator<(NodeId, i32)> for NodeCounts {
    fn from_iter<I: IntoIterator<Item = (NodeId, i32)>>(counts: I) -> Self {
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable();
        let mut summed = Self::default();
        for of_node in counts.chunk_by(|one, next| one.0 == next.0) {
            summed.insert(of_node[0].0, of_node.iter().map(|(_, count)| count).sum());
        }
        summed
    }
}
