//! Finds the nodes with the highest total, from what is remembered of each block.

use multiversion::multiversion;

use super::Tier;
use crate::{
    NodeSet,
    cluster::{Block, LANES, PerNode, lanes_where},
};

/// The best nodes of one block. The default stands for not knowing them.
#[derive(Clone, Copy, Default)]
pub(super) struct Peak {
    /// The nodes that were compared.
    among: u64,
    total: i32,
    nodes: u64,
}

/// The best of `feasible`. `tiered` is one more plugin's scores, with its weight, that `totals` lack.
pub(super) fn best(
    feasible: &NodeSet,
    totals: &PerNode<i32>,
    peaks: &mut [Peak],
    tiered: Option<(&[Tier], i32)>,
) -> NodeSet {
    let ceiling = survey(feasible, totals, peaks);
    let Some((tiers, weight)) = tiered else {
        let mut best = feasible.clone();
        best.mask(|block| {
            let peak = &peaks[block.index];
            if peak.total == ceiling { peak.nodes } else { 0 }
        });
        return best;
    };

    let (mut top, mut best) = (0, NodeSet::new());
    for tier in tiers {
        let bonus = tier.score * weight;
        if ceiling + bonus < top {
            break;
        }
        let (total, nodes) = highest(&tier.nodes, totals, peaks, top - bonus);
        if total + bonus > top {
            (top, best) = (total + bonus, nodes);
        } else {
            best.unite(&nodes);
        }
    }
    best
}

/// Brings the peaks of `nodes` up to date, and returns the highest.
#[multiversion(targets("x86_64+avx+avx2"))]
fn survey(nodes: &NodeSet, totals: &PerNode<i32>, peaks: &mut [Peak]) -> i32 {
    let mut ceiling = 0;
    for block in nodes.blocks() {
        let peak = &mut peaks[block.index];
        if peak.among != block.bits {
            *peak = Peak::of(*block, totals.block(block.index));
        }
        ceiling = peak.total.max(ceiling);
    }
    ceiling
}

/// The highest total among some of the surveyed nodes, or `floor` if that is higher, and who has it.
#[multiversion(targets("x86_64+avx+avx2"))]
fn highest(nodes: &NodeSet, totals: &PerNode<i32>, peaks: &[Peak], floor: i32) -> (i32, NodeSet) {
    let (mut best, mut top, mut reached_in) = (nodes.clone(), floor, 0);
    best.mask(
        #[inline(always)]
        |block| {
            let mut peak = peaks[block.index];
            if peak.total >= top && peak.nodes & block.bits == 0 {
                peak = Peak::of(block, totals.block(block.index));
            }
            if peak.total > top {
                (top, reached_in) = (peak.total, block.index);
            }
            if peak.total == top { peak.nodes } else { 0 }
        },
    );
    best.remove_blocks_before(reached_in);
    (top, best)
}

impl Peak {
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
        Self { among: block.bits, total, nodes: lanes_where(totals, |other| other == total) }
    }
}
