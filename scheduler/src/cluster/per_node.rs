//! One value for each node.

use std::ops::{Index, IndexMut};

use super::{LANES, NodeId};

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
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeCounts(Vec<(NodeId, i32)>);

impl NodeCounts {
    pub(crate) fn add(&mut self, node: NodeId, change: i32) {
        match self.0.binary_search_by_key(&node, |(node, _)| *node) {
            Ok(at) if self.0[at].1 + change == 0 => drop(self.0.remove(at)),
            Ok(at) => self.0[at].1 += change,
            Err(at) => self.0.insert(at, (node, change)),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (NodeId, i32)> {
        self.0.iter().copied()
    }
}

impl FromIterator<(NodeId, i32)> for NodeCounts {
    fn from_iter<I: IntoIterator<Item = (NodeId, i32)>>(counts: I) -> Self {
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable();
        counts.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        Self(counts)
    }
}
