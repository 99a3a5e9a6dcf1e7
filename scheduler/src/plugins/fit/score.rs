//! The three scoring strategies.
//!
//! kube-scheduler scores in integers, truncating at each division. Flooring a quotient of floats
//! gives the same while the dividend is below 2⁵³, and floats divide four at a time.

use berth_crds::resolved::Strategy;
use multiversion::multiversion;

use crate::{
    NodeSet, Symbol, View,
    cluster::{Column, LANES, PerNode},
    framework::whole,
    object::{Amounts, CPU, EPHEMERAL_STORAGE, MEMORY},
};

/// How a resource's use becomes a score.
pub(super) enum Curve {
    LeastAllocated,
    MostAllocated,
    /// The score for each whole percentage.
    Table(Box<[f64; 101]>),
}

impl Curve {
    pub(super) fn new(strategy: &Strategy) -> Self {
        match strategy {
            Strategy::LeastAllocated => Self::LeastAllocated,
            Strategy::MostAllocated => Self::MostAllocated,
            Strategy::RequestedToCapacityRatio(points) => {
                Self::Table(Box::new(std::array::from_fn(|percent| {
                    interpolate(points, percent as i32).into()
                })))
            }
        }
    }
}

/// The score, from 0 to 100, that a curve gives a utilization.
pub(in crate::plugins) fn interpolate(points: &[(u8, u8)], percent: i32) -> i32 {
    let points =
        points.iter().map(|(utilization, score)| (i32::from(*utilization), 10 * i32::from(*score)));
    match (points.clone().rfind(|(x, _)| *x < percent), points.clone().find(|(x, _)| *x >= percent))
    {
        (Some((x0, y0)), Some((x1, y1))) => y0 + (y1 - y0) * (percent - x0) / (x1 - x0),
        (Some((_, y)), None) | (None, Some((_, y))) => y,
        (None, None) => 0,
    }
}

/// A resource's column and the pod's request of it, unless scoring leaves the resource out: when no
/// node offers it, or when it is not one of the three that every pod uses and this pod asks for none.
pub(in crate::plugins) fn scored_column<'a>(
    view: View<'a>,
    resource: &Symbol,
    requests: &Amounts,
) -> Option<(&'a Column, f64)> {
    let request = requests.get(resource);
    let counts = request > 0 || [&*CPU, &*MEMORY, &*EPHEMERAL_STORAGE].contains(&resource);
    Some((view.cluster.resources.column(resource).filter(|_| counts)?, request as f64))
}

pub(super) struct Term<'a> {
    pub(super) capacity: &'a PerNode<f64>,
    pub(super) used: &'a PerNode<f64>,
    pub(super) request: f64,
    pub(super) weight: f64,
}

#[multiversion(targets("x86_64+avx+avx2"))]
pub(super) fn by_curve(
    curve: &Curve,
    terms: &[Term<'_>],
    nodes: &NodeSet,
    scores: &mut PerNode<i32>,
) {
    let percent = |amount: f64, capacity: f64| (amount * 100.0 / capacity).floor();
    // Each curve gets loops of its own, without a branch in them, so that they vectorise.
    match curve {
        Curve::LeastAllocated => weighted_mean(terms, nodes, scores, 0.0, |taken, capacity| {
            (capacity > 0.0, percent(capacity - taken, capacity))
        }),
        Curve::MostAllocated => weighted_mean(terms, nodes, scores, 0.0, |taken, capacity| {
            (capacity > 0.0, percent(taken, capacity))
        }),
        Curve::Table(table) => weighted_mean(terms, nodes, scores, 0.5, |taken, capacity| {
            let score = table[(percent(taken, capacity) as usize).min(100)];
            (capacity > 0.0 && score > 0.0, score)
        }),
    }
}

/// `rate` says, from how much of a resource would be taken and how much there is, whether the
/// resource counts on that node, and its score.
#[inline(always)]
fn weighted_mean(
    terms: &[Term<'_>],
    nodes: &NodeSet,
    scores: &mut PerNode<i32>,
    rounding: f64,
    rate: impl Fn(f64, f64) -> (bool, f64),
) {
    for block in nodes.blocks() {
        let (mut sums, mut weights) = ([0.0; LANES], [0.0; LANES]);
        for &Term { capacity, used, request, weight } in terms {
            let capacities = capacity.block(block.index);
            let used = used.block(block.index);
            for lane in 0..LANES {
                let (wanted, capacity) = (used[lane] + request, capacities[lane]);
                let (counts, score) =
                    rate(if wanted < capacity { wanted } else { capacity }, capacity);
                sums[lane] += if counts { score * weight } else { 0.0 };
                weights[lane] += if counts { weight } else { 0.0 };
            }
        }
        for (sum, weight) in sums.iter_mut().zip(&weights) {
            *sum = if *weight > 0.0 { (*sum / weight + rounding).floor() } else { 0.0 };
        }
        whole(&sums, scores.block_mut(block.index));
    }
}
