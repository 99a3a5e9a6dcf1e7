//! The scorers. Each gives a score for each feasible node, in their order.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Evaluator,
    filters::{has_keys, is_included},
    model::{Pod, PodTerm, Point, Weighted},
};
use crate::support::manifest::HOSTNAME;

type Scorer = fn(&Evaluator, &Pod, &[usize]) -> Vec<i64>;

/// With their default weights.
const SCORERS: [(&str, i64, Scorer); 7] = [
    ("TaintToleration", 3, Evaluator::taint_scores),
    ("NodeAffinity", 2, Evaluator::node_affinity_scores),
    ("NodeResourcesFit", 1, Evaluator::fit_scores),
    ("PodTopologySpread", 2, Evaluator::spread_scores),
    ("InterPodAffinity", 2, Evaluator::pod_affinity_scores),
    ("NodeResourcesBalancedAllocation", 1, Evaluator::balance_scores),
    ("ImageLocality", 1, Evaluator::image_scores),
];

fn percent_of_highest(raw: Vec<i64>) -> Vec<i64> {
    let highest = raw.iter().copied().max().unwrap_or(0);
    raw.into_iter().map(|score| (100 * score).checked_div(highest).unwrap_or(0)).collect()
}

fn or_cpu_and_memory(resources: &[Weighted]) -> Vec<(&str, i64)> {
    match resources {
        [] => vec![("cpu", 1), ("memory", 1)],
        _ => resources.iter().map(|it| (it.name.as_str(), it.weight)).collect(),
    }
}

fn on_curve(shape: &[Point], utilization: i64) -> i64 {
    match shape.iter().position(|point| utilization <= point.utilization) {
        None => 10 * shape[shape.len() - 1].score,
        Some(0) => 10 * shape[0].score,
        Some(next) => {
            let (from, to) = (&shape[next - 1], &shape[next]);
            let rise = 10 * (to.score - from.score) * (utilization - from.utilization);
            10 * from.score + rise / (to.utilization - from.utilization)
        }
    }
}

impl Evaluator {
    /// The weighted scores, by plugin.
    pub(super) fn scores(&self, pod: &Pod, nodes: &[usize]) -> BTreeMap<&str, Vec<i64>> {
        let set = &self.spec.plugins.score;
        let enabled =
            SCORERS.iter().filter(|(name, ..)| set.disabled.iter().all(|it| it.name != *name));
        let weigh = |(name, default, scorer): &(&'static str, i64, Scorer)| {
            let weight =
                set.enabled.iter().find(|it| it.name == *name).map_or(*default, |it| it.weight);
            (*name, scorer(self, pod, nodes).into_iter().map(|score| score * weight).collect())
        };
        enabled.map(weigh).collect()
    }

    fn taint_scores(&self, pod: &Pod, nodes: &[usize]) -> Vec<i64> {
        let untolerated = |node: &usize| {
            let taints = self.nodes[*node].spec.taints.iter();
            taints.filter(|it| it.effect == "PreferNoSchedule" && !pod.tolerates(it)).count() as i64
        };
        percent_of_highest(nodes.iter().map(untolerated).collect())
            .iter()
            .map(|it| 100 - it)
            .collect()
    }

    fn node_affinity_scores(&self, pod: &Pod, nodes: &[usize]) -> Vec<i64> {
        let liking = |node: &usize| {
            let own = pod.spec.affinity.node_affinity.preferred.iter();
            let terms = own.chain(&self.node_affinity.added_affinity.preferred);
            terms.filter(|it| it.preference.matches(&self.nodes[*node])).map(|it| it.weight).sum()
        };
        percent_of_highest(nodes.iter().map(liking).collect())
    }

    fn is_scored(&self, resource: &str, pod: &Pod, node: usize) -> bool {
        self.nodes[node].offers(resource) > 0
            && (!resource.contains('/') || pod.request(resource) > 0)
    }

    fn fit_scores(&self, pod: &Pod, nodes: &[usize]) -> Vec<i64> {
        let strategy = &self.fit.scoring_strategy;
        let is_curved = strategy.r#type == "RequestedToCapacityRatio";
        let score = |node: &usize| {
            let (mut sum, mut weights) = (0, 0);
            for (resource, weight) in or_cpu_and_memory(&strategy.resources) {
                if !self.is_scored(resource, pod, *node) {
                    continue;
                }
                let offered = self.nodes[*node].offers(resource);
                let used: i64 = self.placed[*node].iter().map(|it| it.scored_usage(resource)).sum();
                let used = offered.min(used + pod.scored_request(resource));
                let score = match strategy.r#type.as_str() {
                    "MostAllocated" => used * 100 / offered,
                    _ if is_curved => {
                        on_curve(&strategy.requested_to_capacity_ratio.shape, used * 100 / offered)
                    }
                    _ => (offered - used) * 100 / offered,
                };
                if score > 0 || !is_curved {
                    (sum, weights) = (sum + score * weight, weights + weight);
                }
            }
            match weights {
                0 => 0,
                _ if is_curved => (sum as f64 / weights as f64).round() as i64,
                _ => sum / weights,
            }
        };
        nodes.iter().map(score).collect()
    }

    fn balance_scores(&self, pod: &Pod, nodes: &[usize]) -> Vec<i64> {
        let args = self.spec.args("NodeResourcesBalancedAllocation");
        let resources: Vec<_> = or_cpu_and_memory(&args.resources).iter().map(|it| it.0).collect();
        if resources.iter().all(|resource| pod.request(resource) == 0) {
            return vec![0; nodes.len()];
        }
        let balance = |node: &usize, added: Option<&Pod>| {
            let fraction = |resource: &&str| {
                let used: i64 =
                    self.placed[*node].iter().chain(added).map(|it| it.request(resource)).sum();
                (used as f64 / self.nodes[*node].offers(resource) as f64).min(1.0)
            };
            let scored = resources.iter().filter(|resource| self.is_scored(resource, pod, *node));
            let fractions: Vec<f64> = scored.map(fraction).collect();
            let deviation = match fractions[..] {
                [] | [_] => 0.0,
                [first, second] => (first - second).abs() / 2.0,
                _ => {
                    let count = fractions.len() as f64;
                    let mean = fractions.iter().sum::<f64>() / count;
                    (fractions.iter().map(|it| (it - mean) * (it - mean)).sum::<f64>() / count)
                        .sqrt()
                }
            };
            ((1.0 - deviation) * 100.0) as i64
        };
        let score = |node| match self.minor {
            ..36 => balance(node, Some(pod)),
            _ => 50 + (50 + balance(node, Some(pod)) - balance(node, None)) / 2,
        };
        nodes.iter().map(score).collect()
    }

    fn image_scores(&self, pod: &Pod, nodes: &[usize]) -> Vec<i64> {
        let containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
        let tagged = |image: &String| match image.rsplit('/').next() {
            Some(last) if last.contains(':') => image.clone(),
            _ => format!("{image}:latest"),
        };
        let names: Vec<_> = containers.map(|container| tagged(&container.image)).collect();
        let size_on = |node: usize, name: &String| {
            let images = &self.nodes[node].status.images;
            images.iter().find(|image| image.names.contains(name)).map(|image| image.size_bytes)
        };
        let share = |name: &String| {
            let holders = (0..self.nodes.len()).filter(|node| size_on(*node, name).is_some());
            holders.count() as f64 / self.nodes.len() as f64
        };
        let shares: Vec<_> = names.iter().map(share).collect();
        let (low, high) = (23 << 20, (1000 << 20) * names.len() as i64);
        let score = |node: &usize| {
            let worth = |(name, share)| (size_on(*node, name).unwrap_or(0) as f64 * share) as i64;
            let sum: i64 = names.iter().zip(&shares).map(worth).sum();
            100 * (sum.clamp(low, high) - low) / (high - low)
        };
        nodes.iter().map(score).collect()
    }

    fn spread_scores(&self, pod: &Pod, nodes: &[usize]) -> Vec<i64> {
        let constraints = self.constraints(pod, "ScheduleAnyway");
        if constraints.is_empty() {
            return vec![0; nodes.len()];
        }
        let is_system_default = pod.spec.topology_spread_constraints.is_empty()
            && self.spreading.defaulting_type != "List";
        let takes_part =
            |node: &usize| is_system_default || has_keys(&constraints, &self.nodes[*node]);
        let mut raw: BTreeMap<usize, f64> =
            nodes.iter().copied().filter(takes_part).map(|node| (node, 0.0)).collect();
        for constraint in &constraints {
            let is_by_host = constraint.topology_key == HOSTNAME;
            let domain = |node: &usize| self.nodes[*node].label(&constraint.topology_key);
            let domains: BTreeSet<_> = raw.keys().map(domain).collect();
            let weight = ((if is_by_host { raw.len() } else { domains.len() } + 2) as f64).ln();
            let mut counts = BTreeMap::new();
            for node in (0..self.nodes.len()).filter(takes_part) {
                if is_included(constraint, pod, &self.nodes[node]) {
                    *counts.entry(domain(&node)).or_insert(0) +=
                        self.count_on(node, constraint, pod);
                }
            }
            for (node, sum) in raw.iter_mut().filter(|(node, _)| domain(node).is_some()) {
                let count = if is_by_host {
                    self.count_on(*node, constraint, pod)
                } else {
                    counts[&domain(node)]
                };
                *sum += count as f64 * weight + (constraint.max_skew - 1) as f64;
            }
        }
        let rounded = || raw.values().map(|sum| sum.round() as i64);
        let (lowest, highest) = (rounded().min().unwrap_or(0), rounded().max().unwrap_or(0));
        let scale = |sum: &f64| {
            (100 * (highest + lowest - sum.round() as i64)).checked_div(highest).unwrap_or(100)
        };
        nodes.iter().map(|node| raw.get(node).map_or(0, scale)).collect()
    }

    fn pod_affinity_scores(&self, pod: &Pod, nodes: &[usize]) -> Vec<i64> {
        fn preferences(pod: &Pod) -> impl Iterator<Item = (&PodTerm, i64)> {
            let affinity = &pod.spec.affinity;
            let signed = [(&affinity.pod_affinity, 1), (&affinity.pod_anti_affinity, -1)];
            signed.into_iter().flat_map(|(rules, sign)| {
                rules.preferred.iter().map(move |it| (&it.pod_affinity_term, sign * it.weight))
            })
        }
        let args = self.spec.args("InterPodAffinity");
        if args.ignore_preferred_terms_of_existing_pods && preferences(pod).next().is_none() {
            return vec![0; nodes.len()];
        }
        let mut raw = vec![0; nodes.len()];
        for (host, other) in self.placements() {
            let hard = other.spec.affinity.pod_affinity.required.iter();
            let hard = hard.map(|term| (term, args.hard_pod_affinity_weight.unwrap_or(1)));
            let theirs =
                preferences(other).chain(hard).filter(|it| self.term_matches(it.0, other, pod));
            let ours = preferences(pod).filter(|it| self.term_matches(it.0, pod, other));
            for (term, weight) in ours.chain(theirs) {
                for (sum, node) in raw.iter_mut().zip(nodes) {
                    if super::filters::share_domain(host, &self.nodes[*node], &term.topology_key) {
                        *sum += weight;
                    }
                }
            }
        }
        let lowest = raw.iter().copied().min().unwrap_or(0);
        let range = raw.iter().copied().max().unwrap_or(0) - lowest;
        let scale = |sum: &i64| (100.0 * ((sum - lowest) as f64 / range.max(1) as f64)) as i64;
        raw.iter().map(scale).collect()
    }
}
