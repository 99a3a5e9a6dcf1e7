//! NodeResourcesBalancedAllocation: prefers nodes whose resources the pod would leave equally full
//! or, in later releases, would bring closer to that.

use multiversion::multiversion;
use smallvec::SmallVec;

use super::fit::scored_column;
use crate::{
    Behavior, NodeSet, Plugin, PluginError, Pod, PreScore, Profile, Reads, Scores, Symbol, View,
    cluster::{Block, Column, LANES, PerNode},
    framework::whole,
};

pub(super) struct Balanced {
    resources: Vec<Symbol>,
}

impl Balanced {
    pub(super) fn new(profile: &Profile) -> Self {
        Self {
            resources: profile
                .args
                .balanced_resources
                .iter()
                .map(|name| name.as_str().into())
                .collect(),
        }
    }
}

impl Plugin for Balanced {
    fn reads(&self) -> Reads {
        Reads::OneNode
    }

    /// Skips pods that request nothing. They change no node's balance, so they would all go to the
    /// one node that happens to be best balanced.
    fn pre_score(&mut self, pod: &Pod, _: View<'_>, _: &NodeSet) -> Result<PreScore, PluginError> {
        let asks =
            self.resources.iter().any(|resource| pod.shape.requests.actual.get(resource) > 0);
        Ok(if asks { PreScore::Run } else { PreScore::Skip })
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let terms: SmallVec<[_; 4]> = self
            .resources
            .iter()
            .filter_map(|resource| scored_column(view, resource, &pod.shape.requests.actual))
            .collect();
        let (nodes, values) = scores.blocks();
        if view.release().has(Behavior::ScoresChangeOfBalance) {
            by_change(&terms, nodes, values);
        } else {
            by_balance(&terms, nodes, values);
        }
        Ok(())
    }
}

#[multiversion(targets("x86_64+avx+avx2"))]
fn by_balance(terms: &[(&Column, f64)], nodes: &NodeSet, scores: &mut PerNode<i32>) {
    for block in nodes.blocks() {
        whole(&balance(terms, block), scores.block_mut(block.index));
    }
}

/// A balance is from 50 to 100, and so is this score. A pod that changes nothing gets 75.
#[multiversion(targets("x86_64+avx+avx2"))]
fn by_change(terms: &[(&Column, f64)], nodes: &NodeSet, scores: &mut PerNode<i32>) {
    let idle: SmallVec<[_; 4]> = terms.iter().map(|(column, _)| (*column, 0.0)).collect();
    for block in nodes.blocks() {
        let (mut after, before) = (balance(terms, block), balance(&idle, block));
        for (after, before) in after.iter_mut().zip(before) {
            *after = 50.0 + ((50.0 + *after - before) / 2.0).floor();
        }
        whole(&after, scores.block_mut(block.index));
    }
}

/// How level each node's resources are once these requests are added, in whole percent.
#[inline(always)]
fn balance(terms: &[(&Column, f64)], block: &Block) -> [f64; LANES] {
    let mut deviations = [0.0; LANES];
    if let [first, second] = terms {
        let (first, second) = (Shares::of(*first, block.index), Shares::of(*second, block.index));
        for (lane, deviation) in deviations.iter_mut().enumerate() {
            let gap = (first.share(lane) - second.share(lane)).abs() / 2.0;
            *deviation = if first.offered(lane) & second.offered(lane) { gap } else { 0.0 };
        }
    } else {
        for lane in block.nodes().map(|node| node.lane()) {
            let all = terms.iter().map(|term| Shares::of(*term, block.index));
            let shares: SmallVec<[f64; 8]> =
                all.filter(|it| it.offered(lane)).map(|it| it.share(lane)).collect();
            deviations[lane] = deviation(&shares);
        }
    }
    for deviation in &mut deviations {
        *deviation = ((1.0 - *deviation) * 100.0).floor();
    }
    deviations
}

/// How full one resource would be on the nodes of a block.
struct Shares<'a> {
    capacity: &'a [f64; LANES],
    used: &'a [f64; LANES],
    request: f64,
}

impl<'a> Shares<'a> {
    #[inline(always)]
    fn of((column, request): (&'a Column, f64), block: usize) -> Self {
        Self { capacity: column.capacity.block(block), used: column.used.block(block), request }
    }

    #[inline(always)]
    fn offered(&self, lane: usize) -> bool {
        self.capacity[lane] > 0.0
    }

    #[inline(always)]
    fn share(&self, lane: usize) -> f64 {
        let share = (self.used[lane] + self.request) / self.capacity[lane];
        if share < 1.0 { share } else { 1.0 }
    }
}

/// The standard deviation. For two values kube-scheduler uses the short form, which rounds
/// differently, so scores would differ without it.
fn deviation(shares: &[f64]) -> f64 {
    match shares {
        [] | [_] => 0.0,
        [first, second] => (first - second).abs() / 2.0,
        _ => {
            let count = shares.len() as f64;
            let mean = shares.iter().sum::<f64>() / count;
            (shares.iter().map(|share| (share - mean) * (share - mean)).sum::<f64>() / count).sqrt()
        }
    }
}
