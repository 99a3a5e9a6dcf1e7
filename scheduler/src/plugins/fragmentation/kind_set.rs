//! Sets of kinds of pods, and the sum of their weights.

use std::ops::{BitAndAssign, BitOrAssign};

pub(super) const MAX_KINDS: usize = 512;

/// By their places in a [`Mix`](super::mix::Mix).
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct KindSet([u64; MAX_KINDS / 64]);

impl KindSet {
    pub(super) fn insert(&mut self, kind: usize) {
        self.0[kind / 64] |= 1 << (kind % 64);
    }

    pub(super) fn contains(&self, kind: usize) -> bool {
        self.0[kind / 64] >> (kind % 64) & 1 == 1
    }
}

impl BitAndAssign<&Self> for KindSet {
    fn bitand_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own &= other);
    }
}

impl BitOrAssign<&Self> for KindSet {
    fn bitor_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own |= other);
    }
}

/// For each byte of a set, the sum for each of its values. A sum then takes one addition for eight kinds.
#[derive(Default)]
pub(super) struct Weights(Vec<[[u32; 256]; 8]>);

impl Weights {
    /// All weights together must fit 32 bits.
    pub(super) fn set(&mut self, weights: &[u32]) {
        self.0.resize(weights.len().div_ceil(64), [[0; 256]; 8]);
        for (sums, weights) in self.0.as_flattened_mut().iter_mut().zip(weights.chunks(8)) {
            for (bit, weight) in weights.iter().enumerate() {
                let (without, with) = sums.split_at_mut(1 << bit);
                with.iter_mut().zip(without).for_each(|(with, it)| *with = *it + weight);
            }
        }
    }

    pub(super) fn sum(&self, kinds: &KindSet) -> u32 {
        let of_word = |(tables, word): (&[[u32; 256]; 8], u64)| -> u32 {
            tables.iter().zip(word.to_le_bytes()).map(|(sums, byte)| sums[usize::from(byte)]).sum()
        };
        self.0.iter().zip(kinds.0).map(of_word).sum()
    }
}
