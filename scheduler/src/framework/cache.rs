//! Results that replicas share.
//!
//! For each of the latest shapes this keeps the verdicts and the summed scores of the plugins that
//! [read one node](super::Reads::OneNode). A pod of a known shape pays only for the nodes that changed
//! since the last such pod. The cache goes with its framework when the profile is edited.

use super::{CycleError, block_max::BlockMax};
use crate::{
    NodeSet,
    cluster::{Cluster, PerNode},
    intern::Interned,
    object::Shape,
    recent::Recent,
};

/// How many shapes a profile remembers. Each takes about four bytes a node.
const CAPACITY: usize = 32;

#[derive(Default)]
pub(super) struct ShapeCache(Recent<Cached, CAPACITY>);

pub(super) struct Cached {
    shape: Interned<Shape>,
    /// The cluster's revision for which the rest holds, if any.
    revision: Option<u64>,
    /// The nodes that pass those filters.
    pub(super) passing: NodeSet,
    /// Those of them for which `totals` is out of date.
    pub(super) unscored: NodeSet,
    pub(super) totals: PerNode<i32>,
    /// For each block, the best of `totals`.
    pub(super) maxima: Vec<BlockMax>,
}

impl ShapeCache {
    pub(super) fn entry(&mut self, shape: &Interned<Shape>) -> &mut Cached {
        let make = |displaced: Option<Cached>| {
            // The oldest entry's arrays are used again, so that unlike pods allocate nothing large.
            let (totals, maxima) = displaced.map(|it| (it.totals, it.maxima)).unwrap_or_default();
            Cached {
                shape: shape.clone(),
                revision: None,
                passing: NodeSet::new(),
                unscored: NodeSet::new(),
                totals,
                maxima,
            }
        };
        self.0.find_or_insert(|entry| entry.shape == *shape, make)
    }
}

impl Cached {
    /// Brings `passing` up to date. `filter` narrows the nodes whose verdict is not known.
    pub(super) fn refresh(
        &mut self,
        cluster: &Cluster,
        filter: impl FnOnce(&mut NodeSet) -> Result<(), CycleError>,
    ) -> Result<(), CycleError> {
        let mut stale =
            match self.revision.take().and_then(|revision| cluster.changed_since(revision)) {
                Some(changed) => {
                    let mut stale: NodeSet = changed.collect();
                    self.passing.subtract(&stale);
                    self.unscored.subtract(&stale);
                    stale.intersect(&cluster.nodes);
                    stale
                }
                None => {
                    self.passing.clear();
                    self.unscored.clear();
                    cluster.nodes.clone()
                }
            };
        filter(&mut stale)?;
        self.passing.unite(&stale);
        self.unscored.unite(&stale);
        self.revision = Some(cluster.revision());
        Ok(())
    }
}
