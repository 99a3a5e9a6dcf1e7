//! Sets of nodes.
//!
//! A set keeps only its non-empty blocks of 64 nodes. So a hostname's set takes one word however
//! large the cluster is, and filtering one node in a preemption dry run does not pay for the others.

use std::{cmp::Ordering, fmt};

use multiversion::multiversion;
use smallvec::SmallVec;

/// How many nodes share a block.
pub(crate) const LANES: usize = u64::BITS as usize;

/// A node's index in the cluster. It passes to another node once this one is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    pub(crate) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    pub(crate) fn block(self) -> usize {
        self.index() / LANES
    }

    pub(crate) fn lane(self) -> usize {
        self.index() % LANES
    }
}

/// The members of a set among 64 consecutive nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Block {
    pub(crate) index: usize,
    pub(crate) bits: u64,
}

impl Block {
    /// `values` with `absent` in the lanes of the nodes that are no members.
    #[inline(always)]
    pub(crate) fn select(self, values: &[i32; LANES], absent: i32) -> [i32; LANES] {
        let mut selected = *values;
        // In halves, so that the test of a bit is as wide as a value, and vectorises.
        let halves = [self.bits as u32, (self.bits >> 32) as u32];
        for (values, bits) in selected.chunks_exact_mut(LANES / 2).zip(halves) {
            for (lane, value) in values.iter_mut().enumerate() {
                *value = if bits & (1 << lane) == 0 { absent } else { *value };
            }
        }
        selected
    }

    fn of(node: NodeId) -> Self {
        Self { index: node.block(), bits: 1 << node.lane() }
    }

    pub(crate) fn nodes(self) -> impl Iterator<Item = NodeId> {
        self.lanes().map(move |lane| NodeId::new(self.index * LANES + lane))
    }

    pub(crate) fn lanes(self) -> impl Iterator<Item = usize> {
        let mut bits = self.bits;
        std::iter::from_fn(move || {
            let lane = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some(lane)
        })
    }
}

/// A set of nodes.
#[derive(Default, PartialEq, Eq)]
pub struct NodeSet {
    /// Sorted, and none is empty.
    blocks: SmallVec<[Block; 1]>,
}

impl NodeSet {
    /// The empty set.
    pub const fn new() -> Self {
        Self { blocks: SmallVec::new_const() }
    }

    /// Whether it has no member.
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// How many members it has.
    pub fn len(&self) -> usize {
        count(&self.blocks)
    }

    /// Whether `node` is a member.
    pub fn contains(&self, node: NodeId) -> bool {
        self.bits(node.block()) >> node.lane() & 1 == 1
    }

    /// Its members, in order.
    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.blocks.iter().flat_map(|block| block.nodes())
    }

    /// Adds a member.
    pub fn insert(&mut self, node: NodeId) {
        self.insert_block(Block::of(node));
    }

    /// Takes a member out.
    pub fn remove(&mut self, node: NodeId) {
        if let Ok(at) = position(&self.blocks, node.block()) {
            self.blocks[at].bits &= !Block::of(node).bits;
            if self.blocks[at].bits == 0 {
                self.blocks.remove(at);
            }
        }
    }

    /// Takes all members out.
    pub fn clear(&mut self) {
        self.blocks.clear();
    }

    /// Keeps the members that are also in `other`.
    pub fn intersect(&mut self, other: &Self) {
        self.mask_by(other, 0);
    }

    /// Takes the members of `other` out.
    pub fn subtract(&mut self, other: &Self) {
        let (blocks, others) = (self.blocks.as_mut_slice(), other.blocks());
        if others.len() >= blocks.len() {
            return self.mask_by(other, u64::MAX);
        }
        let mut emptied = false;
        for other in others {
            if let Ok(at) = position(blocks, other.index) {
                blocks[at].bits &= !other.bits;
                emptied |= blocks[at].bits == 0;
            }
        }
        if emptied {
            self.drop_empty_blocks();
        }
    }

    /// Adds the members of `other`.
    pub fn unite(&mut self, other: &Self) {
        if self.is_empty() {
            return self.clone_from(other);
        }
        let (blocks, others) = (self.blocks.as_mut_slice(), other.blocks());
        if is_dense(blocks) && others.last().is_some_and(|last| last.index < blocks.len()) {
            return others.iter().for_each(|other| blocks[other.index].bits |= other.bits);
        }
        other.blocks.iter().for_each(|block| self.insert_block(*block));
    }

    /// Keeps the members for which `keep` is true.
    pub fn retain(&mut self, mut keep: impl FnMut(NodeId) -> bool) {
        self.mask(|block| {
            block.nodes().fold(0, |kept, node| kept | u64::from(keep(node)) << node.lane())
        });
    }

    /// Splits it by which of `sets` its members are in. Each part comes with the names of those sets.
    ///
    /// The time that this takes grows with the number of sets times the number of parts.
    pub fn partition<'a, T: Clone>(
        &self,
        sets: impl IntoIterator<Item = (T, &'a Self)>,
    ) -> Vec<(Vec<T>, Self)> {
        let mut parts = vec![(Vec::new(), self.clone())];
        for (name, set) in sets {
            for at in 0..parts.len() {
                let (names, outside) = &mut parts[at];
                let inside = outside.take(set);
                if !inside.is_empty() {
                    let names = names.iter().cloned().chain([name.clone()]).collect();
                    parts.push((names, inside));
                }
            }
            parts.retain(|(_, nodes)| !nodes.is_empty());
        }
        parts
    }

    pub(crate) fn set(&mut self, node: NodeId, member: bool) {
        if member { self.insert(node) } else { self.remove(node) }
    }

    pub(crate) fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub(crate) fn has_several(&self) -> bool {
        self.iter().nth(1).is_some()
    }

    /// Its node, if it has exactly one.
    pub(crate) fn only(&self) -> Option<NodeId> {
        self.iter().next().filter(|_| !self.has_several())
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.blocks.iter().any(|block| block.bits & other.bits(block.index) != 0)
    }

    /// How many of its members are also in `other`.
    pub(crate) fn count_in(&self, other: &Self) -> usize {
        count_common(&self.blocks, &other.blocks)
    }

    /// Takes out the members that are also in `other`, and returns them.
    pub(crate) fn take(&mut self, other: &Self) -> Self {
        let mut both = [&*self, other];
        both.sort_by_key(|set| set.blocks.len());
        let mut taken = both[0].clone();
        taken.intersect(both[1]);
        self.subtract(other);
        taken
    }

    /// The members within one block.
    #[inline]
    pub(crate) fn bits(&self, block: usize) -> u64 {
        bits_in(&self.blocks, block)
    }

    /// Keeps, of each block, the members whose bits `keep` returns.
    // Inlined so that `keep` is compiled for its caller's instruction set.
    #[inline(always)]
    pub(crate) fn mask(&mut self, mut keep: impl FnMut(Block) -> u64) {
        let mut emptied = false;
        for block in self.blocks.as_mut_slice() {
            block.bits &= keep(*block);
            emptied |= block.bits == 0;
        }
        if emptied {
            self.drop_empty_blocks();
        }
    }

    /// Keeps the members whose bits are set in `other` once those of `flip` are inverted.
    #[inline(always)]
    fn mask_by(&mut self, other: &Self, flip: u64) {
        let (blocks, others) = (self.blocks.as_mut_slice(), other.blocks());
        if !(is_dense(blocks) && is_dense(others) && blocks.len() <= others.len()) {
            return self.mask(|block| bits_in(others, block.index) ^ flip);
        }
        let mut least = u64::MAX;
        for (block, other) in blocks.iter_mut().zip(others) {
            block.bits &= other.bits ^ flip;
            least = least.min(block.bits);
        }
        if least == 0 {
            self.drop_empty_blocks();
        }
    }

    fn drop_empty_blocks(&mut self) {
        let (blocks, mut kept) = (self.blocks.as_mut_slice(), 0);
        for at in 0..blocks.len() {
            if blocks[at].bits != 0 {
                blocks[kept] = blocks[at];
                kept += 1;
            }
        }
        self.blocks.truncate(kept);
    }

    pub(crate) fn insert_block(&mut self, block: Block) {
        if block.bits == 0 {
        } else if self.blocks.last().is_none_or(|last| last.index < block.index) {
            self.blocks.push(block);
        } else {
            match position(&self.blocks, block.index) {
                Ok(at) => self.blocks[at].bits |= block.bits,
                Err(at) => self.blocks.insert(at, block),
            }
        }
    }

    pub(crate) fn remove_blocks_before(&mut self, index: usize) {
        self.blocks.drain(..self.blocks.partition_point(|block| block.index < index));
    }

    /// Its members from `first` on, and then those before it.
    pub(crate) fn iter_round_from(&self, first: NodeId) -> impl Iterator<Item = NodeId> {
        let from_first = move |block: &Block| match block.index.cmp(&first.block()) {
            Ordering::Less => 0,
            Ordering::Equal => u64::MAX << first.lane(),
            Ordering::Greater => u64::MAX,
        };
        let later =
            self.blocks.iter().map(move |it| Block { bits: it.bits & from_first(it), ..*it });
        let earlier =
            self.blocks.iter().map(move |it| Block { bits: it.bits & !from_first(it), ..*it });
        later.chain(earlier).flat_map(Block::nodes)
    }

    pub(crate) fn nth(&self, n: usize) -> Option<NodeId> {
        nth(&self.blocks, n)
    }
}

/// Whether every block stands at its own index.
#[inline(always)]
fn is_dense(blocks: &[Block]) -> bool {
    blocks.last().is_some_and(|last| last.index == blocks.len() - 1)
}

#[inline(always)]
fn position(blocks: &[Block], index: usize) -> Result<usize, usize> {
    if blocks.get(index).is_some_and(|found| found.index == index) {
        return Ok(index);
    }
    blocks.binary_search_by_key(&index, |found| found.index)
}

#[inline(always)]
fn bits_in(blocks: &[Block], index: usize) -> u64 {
    position(blocks, index).map_or(0, |at| blocks[at].bits)
}

#[multiversion(targets("x86_64+popcnt"))]
fn count(blocks: &[Block]) -> usize {
    let mut members = 0;
    for block in blocks {
        members += block.bits.count_ones() as usize;
    }
    members
}

#[multiversion(targets("x86_64+popcnt"))]
fn count_common(blocks: &[Block], others: &[Block]) -> usize {
    let mut members = 0;
    for block in blocks {
        members += (block.bits & bits_in(others, block.index)).count_ones() as usize;
    }
    members
}

#[multiversion(targets("x86_64+popcnt"))]
fn nth(blocks: &[Block], mut n: usize) -> Option<NodeId> {
    for block in blocks {
        match n.checked_sub(block.bits.count_ones() as usize) {
            Some(rest) => n = rest,
            None => return block.nodes().nth(n),
        }
    }
    None
}

impl Clone for NodeSet {
    fn clone(&self) -> Self {
        Self { blocks: SmallVec::from_slice(&self.blocks) }
    }

    fn clone_from(&mut self, source: &Self) {
        self.blocks.clear();
        self.blocks.extend_from_slice(&source.blocks);
    }
}

impl From<NodeId> for NodeSet {
    fn from(node: NodeId) -> Self {
        Self { blocks: SmallVec::from_buf([Block::of(node)]) }
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = Self::new();
        nodes.into_iter().for_each(|node| set.insert(node));
        set
    }
}

impl fmt::Debug for NodeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(NodeId::index)).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_answers_as_an_ordered_set_does() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let (mut set, mut model) = (NodeSet::new(), BTreeSet::new());
        for _ in 0..2000 {
            let size = [1, 3, 400][random.random_range(0..3)];
            let drawn: Vec<_> =
                (0..size).map(|_| NodeId::new(random.random_range(0..500))).collect();
            let other: NodeSet = drawn.iter().copied().collect();
            let common: Vec<_> = other.iter().filter(|node| model.contains(node)).collect();
            assert_eq!(
                (set.count_in(&other), set.overlaps(&other)),
                (common.len(), !common.is_empty())
            );
            assert!(set.clone().take(&other).iter().eq(common));
            match random.random_range(0..5) {
                0 => (set.unite(&other), model.extend(&drawn)),
                1 => (set.intersect(&other), model.retain(|node| drawn.contains(node))),
                2 => (set.subtract(&other), model.retain(|node| !drawn.contains(node))),
                3 => (set.remove(drawn[0]), model.retain(|node| *node != drawn[0])),
                _ => (set.retain(|node| node > drawn[0]), model.retain(|node| *node > drawn[0])),
            };
            assert!(set.iter().eq(model.iter().copied()));
            assert_eq!((set.len(), set.is_empty()), (model.len(), model.is_empty()));
            assert_eq!(set.contains(drawn[0]), model.contains(&drawn[0]));
            assert_eq!(set.has_several(), model.len() > 1);
            let round = model.range(drawn[0]..).chain(model.range(..drawn[0]));
            assert!(set.iter_round_from(drawn[0]).eq(round.copied()));
            assert_eq!(set.nth(70), model.iter().nth(70).copied());
        }
    }
}
