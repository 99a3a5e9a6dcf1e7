//! Soft constraints: the fewer of its group a node's domains hold, the better the node.

use multiversion::multiversion;

use super::constraints::{HOSTNAME, Rule, nodes_with_keys};
use crate::{
    NodeSet, Pod, Scores, Symbol, View,
    cluster::{Block, Domains, LANES, PerNode},
    framework::{bounds, whole},
};

pub(super) struct Preference {
    hostname: Symbol,
    /// The nodes that take part. The others score 0.
    nodes: NodeSet,
    /// For each of those, its domains' weighted counts.
    crowding: PerNode<f64>,
    /// The pods on each node under a hostname constraint; all 0 in between.
    pods_on_host: PerNode<i32>,
}

impl Preference {
    pub(super) fn new() -> Self {
        Self {
            hostname: HOSTNAME.into(),
            nodes: NodeSet::new(),
            crowding: PerNode::default(),
            pods_on_host: PerNode::default(),
        }
    }

    pub(super) fn prepare(
        &mut self,
        rules: &[Rule],
        needs_all_keys: bool,
        pod: &Pod,
        view: View<'_>,
        feasible: &NodeSet,
    ) {
        let eligible =
            if needs_all_keys { nodes_with_keys(rules, view) } else { view.nodes().clone() };
        self.nodes.clone_from(feasible);
        self.nodes.intersect(&eligible);
        self.crowding.grow_to(view.cluster.blocks);
        self.nodes.blocks().iter().for_each(|block| self.crowding.block_mut(block.index).fill(0.0));

        for rule in rules {
            let domains = view.cluster.index.domains(&rule.constraint.topology_key);
            // A larger allowed skew waters the differences down.
            let tolerance = f64::from(rule.constraint.max_skew) - 1.0;
            if rule.constraint.topology_key == self.hostname {
                self.pods_on_host.grow_to(view.cluster.blocks);
                rule.count(view, |node, pods| self.pods_on_host[node] = pods);
                let term = (weight(self.nodes.len()), tolerance);
                add_by_host(&self.nodes, &domains, &self.pods_on_host, term, &mut self.crowding);
                rule.count(view, |node, _| self.pods_on_host[node] = 0);
            } else {
                let counted_nodes = rule.included_nodes(pod, view, &eligible);
                let mut terms = vec![0.0; domains.end()];
                rule.count(view, |node, pods| {
                    terms[domains.of(node)] +=
                        if counted_nodes.contains(node) { pods.into() } else { 0.0 }
                });
                let weight = weight(domains.count_among(&self.nodes));
                terms.iter_mut().for_each(|term| *term = *term * weight + tolerance);
                terms[Domains::NONE] = 0.0;
                add_by_domain(&self.nodes, &domains, &terms, &mut self.crowding);
            }
        }
    }

    pub(super) fn score(&self, scores: &mut Scores<'_>) {
        let (feasible, values) = scores.blocks();
        rank(feasible, &self.nodes, &self.crowding, values);
    }
}

fn add_by_domain(nodes: &NodeSet, domains: &Domains, terms: &[f64], crowding: &mut PerNode<f64>) {
    for block in nodes.blocks() {
        let (sums, domains) = (crowding.block_mut(block.index), domains.block(block.index));
        for (sum, domain) in sums.iter_mut().zip(domains) {
            *sum += terms[*domain as usize];
        }
    }
}

/// With more domains each holds fewer pods, so each pod weighs more.
fn weight(domain_count: usize) -> f64 {
    (domain_count as f64 + 2.0).ln()
}

#[multiversion(targets("x86_64+avx+avx2"))]
fn add_by_host(
    nodes: &NodeSet,
    hosts: &Domains,
    pods: &PerNode<i32>,
    term: (f64, f64),
    crowding: &mut PerNode<f64>,
) {
    let (weight, tolerance) = term;
    for block in nodes.blocks() {
        let (hosts, pods) = (hosts.block(block.index), pods.block(block.index));
        for (lane, sum) in crowding.block_mut(block.index).iter_mut().enumerate() {
            *sum += if hosts[lane] as usize == Domains::NONE {
                0.0
            } else {
                f64::from(pods[lane]) * weight + tolerance
            };
        }
    }
}

#[multiversion(targets("x86_64+avx+avx2"))]
fn rank(
    feasible: &NodeSet,
    taking_part: &NodeSet,
    crowding: &PerNode<f64>,
    scores: &mut PerNode<i32>,
) {
    let rounded = |sum: f64| (sum + 0.5).floor();
    let (least, most) = bounds(taking_part, crowding);
    let (least, most) = (rounded(least), rounded(most));
    for block in feasible.blocks() {
        let mut ranks = [100.0; LANES];
        if most > 0.0 {
            for (rank, sum) in ranks.iter_mut().zip(crowding.block(block.index)) {
                *rank = (100.0 * (most + least - rounded(*sum)) / most).floor();
            }
        }
        let others = Block { bits: !taking_part.bits(block.index), ..*block };
        others.nodes().for_each(|node| ranks[node.lane()] = 0.0);
        whole(&ranks, scores.block_mut(block.index));
    }
}
