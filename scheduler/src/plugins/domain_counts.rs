//! A count for each topology domain, as InterPodAffinity and PodTopologySpread need.

use std::{ops::RangeBounds, rc::Rc};

use crate::{
    NodeId, NodeSet, Symbol, View,
    cluster::{Domains, NodeCounts, lanes_where},
};

/// Up to this many domains, it is less work to go by their sets than by their nodes.
const FEW: usize = 16;

pub(super) struct DomainCounts {
    pub(super) key: Symbol,
    pub(super) domains: Rc<Domains>,
    /// By domain. The first is for the nodes that lack the key.
    pub(super) counts: Vec<i64>,
}

impl DomainCounts {
    pub(super) fn new(view: View<'_>, key: &Symbol) -> Self {
        let domains = view.cluster.index.domains(key);
        view.cluster.budget.record(10 + domains.end() / 8);
        Self { key: key.clone(), counts: vec![0; domains.end()], domains }
    }

    /// Adds each node's pods, times `weight`, to its domain. A node without the key has none.
    pub(super) fn add(&mut self, pods: &NodeCounts, weight: i32) {
        for (count, nodes) in pods.levels() {
            self.add_each(nodes, i64::from(count) * i64::from(weight));
        }
    }

    /// About how many steps it takes to add these pods.
    pub(super) fn steps(&self, pods: &NodeCounts) -> usize {
        let per_level = |nodes: &NodeSet| match self.counts.len() {
            domains @ ..=FEW => domains * nodes.blocks().len() / 4,
            _ => nodes.len() / 4,
        };
        pods.levels().map(|(_, nodes)| 2 + per_level(nodes)).sum()
    }

    /// Adds the pods of the nodes in `counted`.
    pub(super) fn add_among(&mut self, pods: &NodeCounts, counted: &NodeSet) {
        for (count, nodes) in pods.levels() {
            let mut nodes = nodes.clone();
            nodes.intersect(counted);
            self.add_each(&nodes, count.into());
        }
    }

    fn add_each(&mut self, nodes: &NodeSet, amount: i64) {
        let (counts, domains) = (self.counts.as_mut_slice(), &*self.domains);
        if counts.len() <= FEW {
            for (domain, members) in domains.iter() {
                counts[domain] += amount * nodes.count_in(members) as i64;
            }
            return;
        }
        for block in nodes.blocks() {
            let domains = domains.block(block.index);
            block.nodes().for_each(|node| counts[domains[node.lane()] as usize] += amount);
        }
        counts[Domains::NONE] = 0;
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
        if counts.len() <= FEW && nodes.has_several() {
            if !range.contains(&0) {
                nodes.intersect(&self.domains.nodes);
            }
            let excluded = self.domains.iter().filter(|(at, _)| !range.contains(&counts[*at]));
            return excluded.for_each(|(_, members)| nodes.subtract(members));
        }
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
