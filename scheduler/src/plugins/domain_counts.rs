//! A number for each topology domain, which both rules between pods work with.

use std::{ops::RangeBounds, rc::Rc};

use crate::{
    NodeId, NodeSet, Symbol, View,
    cluster::{Domains, lanes_where},
};

pub(super) struct DomainCounts {
    pub(super) key: Symbol,
    pub(super) domains: Rc<Domains>,
    /// By domain. The first is for the nodes that lack the key.
    pub(super) counts: Vec<i64>,
}

impl DomainCounts {
    pub(super) fn new(view: View<'_>, key: &Symbol) -> Self {
        let domains = view.cluster.index.domains(key);
        Self { key: key.clone(), counts: vec![0; domains.end()], domains }
    }

    /// The counts for `key` among `all`, which are added if they are not there.
    pub(super) fn among<'a>(all: &'a mut Vec<Self>, view: View<'_>, key: &Symbol) -> &'a mut Self {
        let at = all.iter().position(|counts| counts.key == *key).unwrap_or_else(|| {
            all.push(Self::new(view, key));
            all.len() - 1
        });
        &mut all[at]
    }

    /// Adds to the count of a node's domain. A node without the key has none.
    #[inline]
    pub(super) fn add(&mut self, node: NodeId, amount: i64) {
        let domain = self.domains.of(node);
        self.counts[domain] += if domain == Domains::NONE { 0 } else { amount };
    }

    /// The count of a node's domain, or 0 if it lacks the key.
    #[inline]
    pub(super) fn at(&self, node: NodeId) -> i64 {
        self.counts[self.domains.of(node)]
    }

    /// The counts for the nodes of one block.
    #[inline(always)]
    pub(super) fn block(&self, index: usize) -> impl Iterator<Item = i64> {
        let counts = self.counts.as_slice();
        self.domains.block(index).iter().map(|domain| counts[*domain as usize])
    }

    /// Keeps the nodes for which [`Self::at`] lies in `range`.
    pub(super) fn keep(&self, range: impl RangeBounds<i64>, nodes: &mut NodeSet) {
        let counts = self.counts.as_slice();
        nodes.mask(|block| {
            // A dry run asks about one node, which is not worth a pass over its block.
            if block.bits.is_power_of_two() {
                let is_kept = block.nodes().all(|node| range.contains(&self.at(node)));
                return if is_kept { block.bits } else { 0 };
            }
            let domains = self.domains.block(block.index);
            lanes_where(domains, |domain| range.contains(&counts[domain as usize]))
        });
    }
}
