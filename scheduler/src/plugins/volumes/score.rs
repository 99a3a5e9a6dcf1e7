//! VolumeBinding's score: how full a pod's waiting claims would leave each class of a node's storage.

use std::num::NonZeroU64;

use super::matching::{PodVolumeClaims, sufficient_capacities};
use crate::{
    NodeSet, Scores, View,
    cluster::{Block, LANES, PerNode, SufficientCapacities, VolumeMatch},
    plugins::fit::interpolate,
};

/// The emptier the better.
pub(super) const DEFAULT_SHAPE: [(u8, u8); 2] = [(0, 10), (100, 0)];

/// Bytes of one class on one node.
#[derive(Clone, Copy, Default)]
struct Usage {
    is_used: bool,
    requested: u64,
    capacity: u64,
}

impl Usage {
    fn add(&mut self, requested: i64, capacity: u64) {
        let requested = self.requested.saturating_add(requested.cast_unsigned());
        *self = Self { is_used: true, requested, capacity };
    }

    fn percent(self) -> usize {
        let Some(capacity) = NonZeroU64::new(self.capacity).filter(|it| self.requested <= it.get())
        else {
            return 100;
        };
        match self.requested.checked_mul(100) {
            Some(hundredfold) => (hundredfold / capacity) as usize,
            None => (u128::from(self.requested) * 100 / u128::from(capacity.get())) as usize,
        }
    }
}

/// For each class, by the place of its first claim, the usage on all nodes if there is any.
struct Usages {
    by_class: Vec<Option<PerNode<Usage>>>,
    blocks: usize,
}

impl Usages {
    #[inline]
    fn of(&mut self, class: usize) -> &mut PerNode<Usage> {
        self.by_class[class].get_or_insert_with(|| PerNode::new(self.blocks))
    }

    fn into_used(self) -> Vec<PerNode<Usage>> {
        self.by_class.into_iter().flatten().collect()
    }
}

pub(super) fn score(
    claims: &PodVolumeClaims<'_>,
    shape: &[(u8, u8)],
    view: View<'_>,
    scores: &mut Scores<'_>,
) {
    let delayed = claims.delayed();
    let demands = Vec::from_iter(delayed.iter().map(|(claim, class)| {
        let first_of_class = delayed.iter().take_while(|(_, other)| !std::ptr::eq(*other, *class));
        (first_of_class.count(), claim.request.unwrap_or_default().to_units())
    }));
    let new = || Usages { by_class: vec![None; delayed.len()], blocks: view.cluster.blocks };
    let (mut matched, mut provisioned) = (new(), new());
    let on_match = |at: usize, VolumeMatch { bytes, nodes, .. }: VolumeMatch<'_>| {
        let (class, request) = demands[at];
        let usages = matched.of(class).block_mut(nodes.index);
        for lane in nodes.lanes() {
            let usage = &mut usages[lane];
            usage.add(request, usage.capacity.saturating_add(bytes.cast_unsigned()));
        }
    };
    let on_provision = |at: usize, nodes: &NodeSet| {
        let ((claim, of_claim), (class, request)) = (delayed[at], demands[at]);
        if let Some(capacities) = sufficient_capacities(claim, of_claim, view) {
            add_published(capacities, request, nodes, provisioned.of(class));
        }
    };
    claims.search(view, scores.nodes(), on_match, on_provision);

    let (matched, provisioned) = (matched.into_used(), provisioned.into_used());
    if matched.is_empty() && provisioned.is_empty() {
        return;
    }
    let curve = &std::array::from_fn(|percent| interpolate(shape, percent as i32));
    let (nodes, values) = scores.blocks();
    for &Block { index, .. } in nodes.blocks() {
        let values = values.block_mut(index);
        values.fill(0);
        // A node on which some claim gets an existing volume is judged by such volumes alone.
        for classes in [&provisioned, &matched] {
            set_means(classes, index, curve, values);
        }
    }
}

/// Adds a request on each of `nodes` that has room for it. All claims of a class draw on the same
/// published capacity, so that is not summed. Of several the largest counts, where kube-scheduler
/// takes any.
fn add_published(
    capacities: SufficientCapacities<'_>,
    request: i64,
    nodes: &NodeSet,
    usages: &mut PerNode<Usage>,
) {
    for &block in nodes.blocks() {
        let (mut largest, mut reached) = ([0; LANES], Block { bits: 0, ..block });
        for (total, nodes) in capacities.within(block) {
            nodes.lanes().for_each(|lane| largest[lane] = total.max(largest[lane]));
            reached.bits |= nodes.bits;
        }
        let usages = usages.block_mut(block.index);
        for lane in reached.lanes() {
            usages[lane].add(request, largest[lane].cast_unsigned());
        }
    }
}

/// Gives each node of a block that uses some of the classes the rounded mean of their scores.
fn set_means(
    classes: &[PerNode<Usage>],
    block: usize,
    curve: &[i32; 101],
    scores: &mut [i32; LANES],
) {
    if classes.is_empty() {
        return;
    }
    let (mut sums, mut counts) = ([0; LANES], [0; LANES]);
    for usages in classes {
        for (lane, usage) in usages.block(block).iter().enumerate() {
            if usage.is_used {
                sums[lane] += curve[usage.percent()];
                counts[lane] += 1;
            }
        }
    }
    for ((score, sum), count) in scores.iter_mut().zip(sums).zip(counts) {
        match count {
            0 => {}
            1 => *score = sum,
            _ => *score = (2 * sum + count) / (2 * count),
        }
    }
}
