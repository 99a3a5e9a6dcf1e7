//! VolumeBinding's score: how full a pod's waiting claims would leave each class of a node's storage.

use super::matching::{PodVolumeClaims, delaying_class, sufficient_capacities};
use crate::{
    NodeId, NodeSet, Scores, Symbol, View, intern::Map, object::storage::Claim,
    plugins::fit::interpolate,
};

/// The emptier the better.
pub(super) const DEFAULT_SHAPE: [(u8, u8); 2] = [(0, 10), (100, 0)];

/// Bytes of one class on one node.
#[derive(Clone, Copy, Default)]
struct Usage {
    requested: i128,
    capacity: i128,
}

impl Usage {
    fn percent(self) -> i32 {
        let fits = self.capacity > 0 && self.requested <= self.capacity;
        if fits { (self.requested.max(0) * 100 / self.capacity) as i32 } else { 100 }
    }
}

/// By class, and then by node.
#[derive(Default)]
struct Usages(Map<Symbol, Map<NodeId, Usage>>);

impl Usages {
    /// Adds a claim's request on some nodes. `capacity` gives each one's new capacity from its old.
    fn add(
        &mut self,
        claim: &Claim,
        nodes: impl Iterator<Item = NodeId>,
        capacity: impl Fn(NodeId, i128) -> i128,
    ) {
        let of_class = self.0.entry(claim.properties.class.clone()).or_default();
        for node in nodes {
            let usage = of_class.entry(node).or_default();
            usage.requested += i128::from(claim.request.unwrap_or_default().to_units());
            usage.capacity = capacity(node, usage.capacity);
        }
    }

    /// The rounded mean over the classes, if the node has any.
    fn score(&self, node: NodeId, shape: &[(u8, u8)]) -> Option<i32> {
        let usages = self.0.values().filter_map(|of_class| of_class.get(&node));
        let (sum, count) = usages.fold((0, 0), |(sum, count), usage| {
            (sum + interpolate(shape, usage.percent()), count + 1)
        });
        (count > 0).then(|| (2 * sum + count) / (2 * count))
    }
}

pub(super) fn score(
    claims: &PodVolumeClaims<'_>,
    shape: &[(u8, u8)],
    view: View<'_>,
    scores: &mut Scores<'_>,
) {
    let (mut matched, mut provisioned) = (Usages::default(), Usages::default());
    claims.search(view, scores.nodes(), |claim, volume, nodes| match volume {
        Some(volume) => {
            let size = i128::from(volume.capacity.to_units());
            matched.add(claim, nodes.iter(), |_, sum| sum + size);
        }
        None => {
            // All claims of a class draw on the same published capacity, so that is not summed.
            let published = published_capacities(claim, view, nodes);
            provisioned.add(claim, published.keys().copied(), |node, _| published[&node]);
        }
    });
    // A node on which some claim gets an existing volume is judged by such volumes alone.
    scores.set_each(|node| {
        matched.score(node, shape).or_else(|| provisioned.score(node, shape)).unwrap_or(0)
    });
}

/// For each of `nodes`, the largest capacity that has room for the claim. Where there are several,
/// kube-scheduler takes any.
fn published_capacities(claim: &Claim, view: View<'_>, nodes: &NodeSet) -> Map<NodeId, i128> {
    let mut largest = Map::default();
    let sufficient =
        delaying_class(claim, view).and_then(|it| sufficient_capacities(claim, it, view, nodes));
    for (capacity, mut reached) in sufficient.into_iter().flatten() {
        reached.intersect(nodes);
        let total = i128::from(capacity.total.unwrap_or_default().to_units());
        for node in reached.iter() {
            largest.entry(node).and_modify(|it| *it = total.max(*it)).or_insert(total);
        }
    }
    largest
}
