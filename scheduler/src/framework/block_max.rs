//! Finds the nodes with the highest total, from what is remembered of each block.

use multiversion::multiversion;

use super::Tier;
use crate::{
    NodeId, NodeSet,
    cluster::{Block, LANES, PerNode, lanes_where},
};

/// The best nodes of one block. The default stands for not knowing them.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockMax {
    /// The nodes that were compared.
    among: u64,
    total: i32,
    /// How many `nodes` has.
    count: u32,
    nodes: u64,
}

/// One of `count` choices, evenly.
pub(crate) fn pick(random: u64, count: usize) -> usize {
    ((u128::from(random) * count as u128) >> u64::BITS) as usize
}

/// One of the best of `feasible`. `tiered` is one more plugin's scores, with its weight, that
/// `totals` lack.
pub(super) fn choose(
    feasible: &NodeSet,
    totals: &PerNode<i32>,
    maxima: &mut [BlockMax],
    tiered: Option<(&[Tier], i32)>,
    random: u64,
) -> Option<NodeId> {
    let (ceiling, count) = refresh(feasible, totals, maxima);
    let Some((tiers, weight)) = tiered else {
        let mut skipped = pick(random, count as usize);
        for &Block { index, .. } in feasible.blocks() {
            let max = &maxima[index];
            if max.total == ceiling {
                match skipped.checked_sub(max.count as usize) {
                    Some(rest) => skipped = rest,
                    None => return Block { index, bits: max.nodes }.nodes().nth(skipped),
                }
            }
        }
        return None;
    };

    let (mut top, mut best) = (0, NodeSet::new());
    for tier in tiers {
        let bonus = tier.score * weight;
        if ceiling + bonus < top {
            break;
        }
        let (total, nodes) = highest(&tier.nodes, totals, maxima, top - bonus);
        if total + bonus > top {
            (top, best) = (total + bonus, nodes);
        } else {
            best.unite(&nodes);
        }
    }
    best.nth(pick(random, best.len()))
}

/// Brings the maxima of `nodes` up to date. Returns the highest, and how many nodes have it.
#[multiversion(targets("x86_64+avx+avx2+popcnt"))]
fn refresh(nodes: &NodeSet, totals: &PerNode<i32>, maxima: &mut [BlockMax]) -> (i32, u32) {
    let (mut ceiling, mut count) = (0, 0);
    for block in nodes.blocks() {
        let max = &mut maxima[block.index];
        if max.among != block.bits {
            *max = BlockMax::of(*block, totals.block(block.index));
        }
        if max.total == ceiling {
            count += max.count;
        } else if max.total > ceiling {
            (ceiling, count) = (max.total, max.count);
        }
    }
    (ceiling, count)
}

/// The highest total among some of the nodes whose maxima are fresh, or `floor` if that is higher, and who has it.
#[multiversion(targets("x86_64+avx+avx2+popcnt"))]
fn highest(
    nodes: &NodeSet,
    totals: &PerNode<i32>,
    maxima: &[BlockMax],
    floor: i32,
) -> (i32, NodeSet) {
    let (mut best, mut top, mut reached_in) = (nodes.clone(), floor, 0);
    best.mask(
        #[inline(always)]
        |block| {
            let mut max = maxima[block.index];
            if max.total >= top && max.nodes & block.bits == 0 {
                max = BlockMax::of(block, totals.block(block.index));
            }
            if max.total > top {
                (top, reached_in) = (max.total, block.index);
            }
            if max.total == top { max.nodes } else { 0 }
        },
    );
    best.remove_blocks_before(reached_in);
    (top, best)
}

impl BlockMax {
    #[inline(always)]
    fn of(block: Block, totals: &[i32; LANES]) -> Self {
        let selected;
        let totals = if block.bits == u64::MAX {
            totals
        } else {
            selected = block.select(totals, i32::MIN);
            &selected
        };
        let mut total = i32::MIN;
        for other in totals {
            total = total.max(*other);
        }
        let nodes = lanes_where(totals, |other| other == total);
        Self { among: block.bits, total, count: nodes.count_ones(), nodes }
    }
}
