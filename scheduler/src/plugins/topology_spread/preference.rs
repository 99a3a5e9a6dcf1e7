//! Soft constraints: the fewer of its group a node's domains hold, the better the node.

use multiversion::multiversion;

use super::constraints::{HOSTNAME, Rule, nodes_with_keys};
use crate::{
    NodeSet, Pod, Scores, Symbol, View,
    cluster::{Domains, LANES, PerNode},
    framework::whole,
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
                for block in self.nodes.blocks() {
                    for (sum, domain) in self
                        .crowding
                        .block_mut(block.index)
                        .iter_mut()
                        .zip(domains.block(block.index))
                    {
                        *sum += terms[*domain as usize];
                    }
                }
            }
        }
    }

    pub(super) fn score(&self, scores: &mut Scores<'_>) {
        let (feasible, values) = scores.blocks();
        rank(feasible, &self.nodes, &self.crowding, values);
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
    // Kept lane by lane, since a running minimum of floats does not vectorise.
    let (mut least, mut most) = ([f64::INFINITY; LANES], [0.0; LANES]);
    for block in taking_part.blocks() {
        for (lane, sum) in crowding.block(block.index).iter().enumerate() {
            let is_member = block.bits & 1 << lane != 0;
            least[lane] = if is_member & (*sum < least[lane]) { *sum } else { least[lane] };
            most[lane] = if is_member & (*sum > most[lane]) { *sum } else { most[lane] };
        }
    }
    let least = rounded(least.into_iter().fold(f64::INFINITY, f64::min));
    let most = rounded(most.into_iter().fold(0.0, f64::max));
    for block in feasible.blocks() {
        let (members, mut ranks) = (taking_part.bits(block.index), [0.0; LANES]);
        for (lane, sum) in crowding.block(block.index).iter().enumerate() {
            let rank = if most > 0.0 {
                (100.0 * (most + least - rounded(*sum)) / most).floor()
            } else {
                100.0
            };
            ranks[lane] = if members & 1 << lane != 0 { rank } else { 0.0 };
        }
        whole(&ranks, scores.block_mut(block.index));
    }
}
