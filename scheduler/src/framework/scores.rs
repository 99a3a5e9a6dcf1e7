//! The array that a scorer fills.

use std::rc::Rc;

use multiversion::multiversion;

use crate::{
    NodeId, NodeSet,
    cluster::{Block, LANES, PerNode},
};

/// One plugin's scores for the nodes that passed the filters. All begin at 0.
pub struct Scores<'a> {
    nodes: &'a NodeSet,
    values: &'a mut PerNode<i32>,
    form: Form,
}

/// Where the scores are. Most plugins tell few nodes apart, and then the array is not touched.
pub(super) enum Form {
    Uniform(i32),
    /// Each node is in one of them, and the best come first.
    Tiers(Rc<[Tier]>),
    Array,
}

/// Nodes that have the same score.
pub(crate) struct Tier {
    pub(crate) score: i32,
    pub(crate) nodes: NodeSet,
}

impl Form {
    /// Puts the scores of `nodes` into `values`, unless they are there.
    pub(super) fn spell_out(&mut self, nodes: &NodeSet, values: &mut PerNode<i32>) {
        match std::mem::replace(self, Self::Array) {
            Self::Uniform(score) => {
                nodes.blocks().iter().for_each(|block| values.block_mut(block.index).fill(score));
            }
            Self::Tiers(tiers) => {
                nodes.blocks().iter().for_each(|block| values.block_mut(block.index).fill(0));
                tiers.iter().for_each(|tier| fill(&tier.nodes, tier.score, values));
            }
            Self::Array => {}
        }
    }
}

#[multiversion(targets("x86_64+avx+avx2"))]
fn fill(nodes: &NodeSet, score: i32, values: &mut PerNode<i32>) {
    for block in nodes.blocks() {
        let values = values.block_mut(block.index);
        *values = Block { bits: !block.bits, ..*block }.select(values, score);
    }
}

impl<'a> Scores<'a> {
    /// The best score that a plugin can give.
    pub const MAX: i32 = 100;

    pub(super) fn new(nodes: &'a NodeSet, values: &'a mut PerNode<i32>) -> Self {
        Self { nodes, values, form: Form::Uniform(0) }
    }

    /// The nodes to score.
    pub fn nodes(&self) -> &'a NodeSet {
        self.nodes
    }

    /// Gives each node the score that `score` returns for it.
    pub fn set_each(&mut self, mut score: impl FnMut(NodeId) -> i32) {
        self.spell_out();
        self.nodes.iter().for_each(|node| self.values[node] = score(node));
    }

    /// Adds `amount` to the scores of some nodes.
    pub fn add(&mut self, nodes: &NodeSet, amount: i32) {
        let mut scored = nodes.clone();
        scored.intersect(self.nodes);
        if !scored.is_empty() {
            self.spell_out();
            scored
                .iter()
                .for_each(|node| self.values[node] = self.values[node].saturating_add(amount));
        }
    }

    /// Scales scores that are not negative so that the highest is 100, unless all are 0.
    pub fn normalize(&mut self) {
        let highest = if let Form::Uniform(score) = self.form {
            score
        } else {
            self.spell_out();
            self.nodes.iter().map(|node| self.values[node]).max().unwrap_or(0)
        };
        if highest > 0 {
            // The quotient is exact wherever it is whole, so this truncates as integers do.
            self.map(|score| (f64::from(score) * f64::from(Self::MAX) / f64::from(highest)) as i32);
        }
    }

    /// Turns 100 into 0, and 0 into 100.
    pub fn reverse(&mut self) {
        self.map(|score| Self::MAX.saturating_sub(score));
    }

    fn map(&mut self, change: impl Fn(i32) -> i32) {
        if let Form::Uniform(score) = &mut self.form {
            return *score = change(*score);
        }
        self.spell_out();
        self.nodes.iter().for_each(|node| self.values[node] = change(self.values[node]));
    }

    fn spell_out(&mut self) {
        self.form.spell_out(self.nodes, self.values);
    }

    /// For scorers that work on sets. Their scores must be within the range.
    pub(crate) fn set_tiers(&mut self, tiers: Rc<[Tier]>) {
        self.form = Form::Tiers(tiers);
    }

    /// For scorers that work on whole blocks. They must write every lane of each, within the range.
    pub(crate) fn blocks(&mut self) -> (&'a NodeSet, &mut PerNode<i32>) {
        self.form = Form::Array;
        (self.nodes, self.values)
    }

    pub(super) fn finish(self) -> Form {
        self.form
    }
}

/// Converts whole numbers from 0 to 2³¹ − 1. Unlike `as`, which saturates, it vectorises.
#[inline(always)]
pub(crate) fn whole(floats: &[f64; LANES], integers: &mut [i32; LANES]) {
    /// Adding this leaves a small whole number in the low bits of the mantissa.
    const SHIFT: f64 = (1u64 << 52) as f64;
    for (float, integer) in floats.iter().zip(integers) {
        *integer = (float + SHIFT).to_bits() as i32;
    }
}

/// The lowest and the highest value of some nodes.
#[inline(always)]
pub(crate) fn bounds(nodes: &NodeSet, values: &PerNode<f64>) -> (f64, f64) {
    // Kept lane by lane, since a running minimum of floats does not vectorise.
    let (mut least, mut most) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
    for block in nodes.blocks() {
        let mut values = *values.block(block.index);
        // The other nodes drop out, since no comparison with NaN is true.
        Block { bits: !block.bits, ..*block }
            .nodes()
            .for_each(|node| values[node.lane()] = f64::NAN);
        for (lane, value) in values.iter().enumerate() {
            least[lane] = if *value < least[lane] { *value } else { least[lane] };
            most[lane] = if *value > most[lane] { *value } else { most[lane] };
        }
    }
    (
        least.into_iter().fold(f64::INFINITY, f64::min),
        most.into_iter().fold(f64::NEG_INFINITY, f64::max),
    )
}
