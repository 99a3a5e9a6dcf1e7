//! NodeResourcesBalancedAllocation: prefers nodes whose resources the pod would leave equally full
//! or, in later releases, would bring closer to that.

use multiversion::multiversion;
use smallvec::SmallVec;

use super::fit::{BackedColumn, BackedColumns, scored_column};
use crate::{
    Behavior, NodeSet, Plugin, PluginError, Pod, PreScore, Profile, Reads, Scores, Symbol, View,
    cluster::{Block, LANES, PerNode},
    framework::whole,
};

pub(super) struct Balanced {
    resources: Vec<Symbol>,
    backed: BackedColumns,
}

/// One resource on all nodes, and the pod's request of it.
#[derive(Clone, Copy)]
struct Term<'a> {
    capacity: &'a PerNode<f64>,
    used: &'a PerNode<f64>,
    request: f64,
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
            backed: BackedColumns::new(profile),
        }
    }
}

impl Plugin for Balanced {
    fn reads(&self) -> Reads {
        self.backed.reads()
    }

    /// Skips pods that request nothing. They change no node's balance, so they would all go to the
    /// one node that happens to be best balanced.
    fn pre_score(
        &mut self,
        pod: &Pod,
        view: View<'_>,
        nodes: &NodeSet,
    ) -> Result<PreScore, PluginError> {
        self.backed.prepare(&self.resources, pod, nodes, view)?;
        let asks =
            self.resources.iter().any(|resource| pod.shape.requests.actual.get(resource) > 0);
        Ok(if asks { PreScore::Run } else { PreScore::Skip })
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let requests = &pod.shape.requests.actual;
        let term = |resource| {
            if let Some(BackedColumn { capacity, used, .. }) = self.backed.get(resource) {
                return Some(Term { capacity, used, request: requests.get(resource) as f64 });
            }
            let (column, request) = scored_column(view, resource, requests)?;
            Some(Term { capacity: &column.capacity, used: &column.used, request })
        };
        let terms: SmallVec<[_; 4]> = self.resources.iter().filter_map(term).collect();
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
fn by_balance(terms: &[Term<'_>], nodes: &NodeSet, scores: &mut PerNode<i32>) {
    for block in nodes.blocks() {
        whole(&balance(terms, block), scores.block_mut(block.index));
    }
}

/// A balance is from 50 to 100, and so is this score. A pod that changes nothing gets 75.
#[multiversion(targets("x86_64+avx+avx2"))]
fn by_change(terms: &[Term<'_>], nodes: &NodeSet, scores: &mut PerNode<i32>) {
    let idle: SmallVec<[_; 4]> = terms.iter().map(|term| Term { request: 0.0, ..*term }).collect();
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
fn balance(terms: &[Term<'_>], block: &Block) -> [f64; LANES] {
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
    fn of(Term { capacity, used, request }: Term<'a>, block: usize) -> Self {
        Self { capacity: capacity.block(block), used: used.block(block), request }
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
