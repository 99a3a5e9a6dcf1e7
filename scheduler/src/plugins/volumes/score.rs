//! VolumeBinding's score: how full a pod's waiting claims would leave each class of a node's storage.

use std::num::NonZeroU64;

use super::matching::{Found, PodVolumeClaims, sufficient_capacities};
use crate::{
    NodeId, NodeSet, Scores, View,
    cluster::{Block, LANES, PerNode, SufficientCapacities},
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
        let requested = self.requested.saturating_add(requested.unsigned_abs());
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
    claims.search(view, scores.nodes(), |at, found| {
        let (class, request) = demands[at];
        match found {
            Found::Existing(it) => {
                let usages = matched.of(class);
                for node in it.nodes.nodes() {
                    let usage = &mut usages[node];
                    usage.add(request, usage.capacity.saturating_add(it.bytes.unsigned_abs()));
                }
            }
            Found::Provisioned(nodes) => {
                let (claim, of_claim) = delayed[at];
                if let Some(capacities) = sufficient_capacities(claim, of_claim, view) {
                    add_published(capacities, request, nodes, provisioned.of(class));
                }
            }
        }
    });

    let (matched, provisioned) = (matched.into_used(), provisioned.into_used());
    if matched.is_empty() && provisioned.is_empty() {
        return;
    }
    let curve = &std::array::from_fn(|percent| interpolate(shape, percent as i32));
    // A node on which some claim gets an existing volume is judged by such volumes alone.
    scores.set_each(|node| {
        mean(&matched, node, curve).or_else(|| mean(&provisioned, node, curve)).unwrap_or(0)
    });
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
            nodes.nodes().for_each(|node| largest[node.lane()] = total.max(largest[node.lane()]));
            reached.bits |= nodes.bits;
        }
        let usages = usages.block_mut(block.index);
        for lane in reached.nodes().map(NodeId::lane) {
            usages[lane].add(request, largest[lane].unsigned_abs());
        }
    }
}

/// The rounded mean over the classes, if the node has any.
#[inline]
fn mean(classes: &[PerNode<Usage>], node: NodeId, curve: &[i32; 101]) -> Option<i32> {
    let usages = classes.iter().map(|usages| usages[node]).filter(|usage| usage.is_used);
    match usages.fold((0, 0), |(sum, count), usage| (sum + curve[usage.percent()], count + 1)) {
        (_, 0) => None,
        (only, 1) => Some(only),
        (sum, count) => Some((2 * sum + count) / (2 * count)),
    }
}
