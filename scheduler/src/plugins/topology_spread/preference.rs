//! Soft constraints: the fewer of its group a node's domains hold, the better the node.
//!
//! Spreading keeps the counts close together, so the nodes fall into a few sets of equal raw score.
//! Each constraint splits these sets further, and no node is looked at by itself.

use std::{collections::BTreeMap, rc::Rc};

use super::constraints::{HOSTNAME, ResolvedConstraint, nodes_with_keys};
use crate::{
    NodeSet, PluginError, Pod, Scores, Symbol, View, framework::Tier,
    plugins::domain_counts::DomainCounts,
};

pub(super) struct Preference {
    hostname: Symbol,
    tiers: Rc<[Tier]>,
}

/// Sets of nodes, each with its raw score: the weighted number of pods in its domains.
type ScoredSets = Vec<(f64, NodeSet)>;

/// What one constraint adds to a node's raw score.
struct Term {
    weight: f64,
    /// Added for every node, so that a larger maxSkew makes the differences between nodes count for
    /// less.
    tolerance: f64,
}

impl Term {
    /// With more domains each holds fewer pods, so each pod weighs more.
    fn new(resolved: &ResolvedConstraint, domain_count: usize) -> Self {
        let tolerance = f64::from(resolved.constraint.max_skew.max(1) - 1);
        Self { weight: (domain_count as f64 + 2.0).ln(), tolerance }
    }

    /// Moves the nodes whose domains hold so many pods from `sets` to `done`.
    fn apply(&self, pods: f64, nodes: &NodeSet, sets: &mut ScoredSets, done: &mut ScoredSets) {
        split(pods * self.weight + self.tolerance, nodes, sets, done);
    }
}

fn split(amount: f64, nodes: &NodeSet, sets: &mut ScoredSets, done: &mut ScoredSets) {
    let parts = sets.iter_mut().map(|(raw_score, set)| (*raw_score + amount, set.take(nodes)));
    done.extend(parts.filter(|(_, part)| !part.is_empty()));
    sets.retain(|(_, set)| !set.is_empty());
}

impl Preference {
    pub(super) fn new() -> Self {
        Self { hostname: HOSTNAME.into(), tiers: Rc::default() }
    }

    pub(super) fn prepare(
        &mut self,
        constraints: &[ResolvedConstraint],
        needs_all_keys: bool,
        pod: &Pod,
        view: View<'_>,
        feasible: &NodeSet,
    ) -> Result<(), PluginError> {
        let with_all_keys = needs_all_keys.then(|| nodes_with_keys(constraints, view));
        let (mut left_out, complete);
        let taking_part = if let Some(with_all_keys) = &with_all_keys {
            left_out = feasible.clone();
            complete = left_out.take(with_all_keys);
            &complete
        } else {
            left_out = NodeSet::new();
            feasible
        };
        let eligible = with_all_keys.as_ref().unwrap_or(view.nodes());
        let mut sets = vec![(0.0, taking_part.clone())];
        for resolved in constraints {
            sets = self.refine(sets, resolved, pod, view, eligible, taking_part)?;
        }
        self.tiers = rank(sets, left_out).into();
        Ok(())
    }

    /// Adds one constraint's term to the raw score of the nodes that take part. Pods count on all
    /// `eligible` nodes, whether or not those take this pod.
    fn refine(
        &self,
        mut sets: ScoredSets,
        resolved: &ResolvedConstraint,
        pod: &Pod,
        view: View<'_>,
        eligible: &NodeSet,
        taking_part: &NodeSet,
    ) -> Result<ScoredSets, PluginError> {
        // Each level of counts is split off each set.
        let per_level = 2 * sets.iter().map(|(_, set)| 2 + set.blocks().len()).sum::<usize>();
        let key = &resolved.constraint.topology_key;
        let domains = view.cluster.index.domains(key);
        let is_by_host = *key == self.hostname;
        let mut domain_count = if is_by_host {
            taking_part.len()
        } else {
            domains.iter().filter(|(_, members)| members.overlaps(taking_part)).count()
        };

        let mut done = Vec::with_capacity(2 * sets.len() + 2);
        if domains.node_count() < view.cluster.node_count() {
            // The nodes that lack the key get no term, and count as one more domain.
            let mut lacking = view.nodes().clone();
            lacking.subtract(&domains.nodes);
            split(0.0, &lacking, &mut sets, &mut done);
            domain_count += usize::from(!is_by_host && !done.is_empty());
        }
        let term = Term::new(resolved, domain_count);
        // The number of pods in the domains of the nodes that are not split off below. They are
        // usually the most, so leaving them in place saves the largest split.
        let mut usual = 0.0;
        if is_by_host {
            resolved.count(view, |pods| {
                for (count, nodes) in pods.levels().take_while(|_| view.charge(per_level).is_ok()) {
                    term.apply(count.into(), nodes, &mut sets, &mut done);
                }
            })?;
        } else {
            let mut counts = DomainCounts::new(view, key);
            let counted = resolved.included_nodes(pod, view, eligible);
            resolved.count(view, |pods| counts.add_among(pods, &counted))?;
            view.charge(per_level + 5 * counts.counts.len())?;
            let least = counts.counts.iter().skip(1).copied().min().unwrap_or(0);
            let mut levels: BTreeMap<i64, NodeSet> = BTreeMap::new();
            for (domain, members) in domains.iter().filter(|(at, _)| counts.counts[*at] > least) {
                levels.entry(counts.counts[domain]).or_default().unite(members);
            }
            view.charge(levels.len() * per_level)?;
            for (count, nodes) in &levels {
                term.apply(*count as f64, nodes, &mut sets, &mut done);
            }
            usual = least as f64;
        }
        let amount = usual * term.weight + term.tolerance;
        let rest = sets.into_iter().filter(|(_, set)| !set.is_empty());
        done.extend(rest.map(|(raw_score, set)| (raw_score + amount, set)));
        Ok(done)
    }

    pub(super) fn score(&self, scores: &mut Scores<'_>) {
        scores.set_tiers(self.tiers.clone());
    }
}

/// The lowest raw score becomes 100, and the nodes that take no part get 0. The best come first.
fn rank(mut sets: ScoredSets, left_out: NodeSet) -> Vec<Tier> {
    sets.sort_unstable_by(|(one, _), (other, _)| one.total_cmp(other));
    let rounded = |set: Option<&(f64, NodeSet)>| set.map_or(0, |(it, _)| it.round() as i64);
    let (least, most) = (rounded(sets.first()), rounded(sets.last()));
    let tiers = sets.into_iter().map(|(raw_score, nodes)| {
        let score = (100 * (most + least - raw_score.round() as i64)).checked_div(most);
        Tier { score: score.map_or(Scores::MAX, |score| score as i32), nodes }
    });
    tiers.chain((!left_out.is_empty()).then_some(Tier { score: 0, nodes: left_out })).collect()
}
