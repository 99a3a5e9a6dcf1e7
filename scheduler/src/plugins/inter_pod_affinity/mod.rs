//! InterPodAffinity: attracts pods to the topology domains of some pods, and keeps them out of
//! those of others.
//!
//! Rules hold both ways: the pod's terms are matched against the placed pods, and theirs against it.

mod advice;
mod counts;
mod matching;

use std::{cell::RefCell, collections::BTreeSet};

use multiversion::multiversion;

use self::{
    counts::{CountsByKey, MatchCache, Matches, tally},
    matching::{
        OwnTerms, anti_affinity_keys, existing_anti_affinity_keys, matches_affinity, repelling,
        terms,
    },
};
use super::domain_counts::DomainCounts;
use crate::{
    Advice, Change, Kind, Labels, NodeSet, Plugin, PluginError, Pod, PreFilter, PreScore, Profile,
    Scores, Severity, Sieve, Symbol, View,
    cluster::{MatchedTerm, NodeCounts, PerNode},
    framework::{bounds, whole},
    intern::{Interned, Map},
    object::{Shape, TermKind},
};

#[derive(Default)]
pub(super) struct InterPodAffinity {
    hard_affinity_weight: i32,
    ignores_preferences_of_others: bool,
    own_terms: OwnTerms,
    /// For each key of an affinity term, the pods that match all of them.
    affinity_counts: Vec<DomainCounts>,
    /// How many of those are on nodes that have a term's key, summed over the keys.
    affinity_total: i64,
    /// By topology key, the pods that an anti-affinity term matches.
    anti_affinity_counts: CountsByKey,
    /// By topology key, the placed pods' anti-affinity terms that match this pod.
    existing_anti_affinity_counts: CountsByKey,
    /// For the pods of a namespace with some labels, whether they match all affinity terms.
    affinity_matches: RefCell<Map<(Symbol, Labels), bool>>,
    /// For the pods of a namespace with some labels, the anti-affinity terms that match them.
    anti_affinity_matches: MatchCache<(Symbol, Labels)>,
    /// For the pods of a shape, their anti-affinity terms that match this pod.
    existing_anti_affinity_matches: MatchCache<Interned<Shape>>,
    /// By topology key, the weights for and against.
    weights: CountsByKey,
    sums: RefCell<PerNode<f64>>,
}

fn add(counts: &mut DomainCounts, pods: &NodeCounts, weight: i32, view: View<'_>) {
    if view.charge(counts.steps(pods)).is_ok() {
        counts.add(pods, weight);
    }
}

/// Takes out the nodes in domains with a positive count, once the overlay's pods are counted too.
/// `matches` gives the topology keys under which a pod counts, and how often.
fn keep_without_matches(
    counts: &CountsByKey,
    view: View<'_>,
    nodes: &mut NodeSet,
    matches: impl Fn(&Pod) -> Option<Matches>,
) {
    let Some(overlay) = view.overlay else {
        view.cluster.budget.record(counts.all().len() * 8 * nodes.blocks().len());
        return counts.all().iter().for_each(|counts| counts.keep(..=0, nodes));
    };
    let (node, labels) = (overlay.node, &view.node(overlay.node).labels);
    let mut added = overlay.added.iter().filter_map(|pod| matches(pod));
    if added.any(|matches| matches.iter().any(|(key, _)| labels.value(key).is_some())) {
        return nodes.clear();
    }
    // No count falls below 0, so all are 0 without the removed pods exactly if their sum is.
    let mut sum: i64 = counts.all().iter().map(|counts| counts.at(node)).sum();
    if sum > 0 {
        view.cluster.budget.record(8 * overlay.removed.len());
        let is_counted = |key: &Symbol| counts.get(key).is_some_and(|counts| counts.at(node) > 0);
        for matches in overlay.removed.iter().filter_map(|pod| matches(pod)) {
            sum -= matches.iter().filter(|(key, _)| is_counted(key)).map(|(_, it)| it).sum::<i64>();
        }
    }
    nodes.retain(|_| sum <= 0);
}

/// What decides whether a term matches a placed pod.
fn group_of(pod: &Pod) -> (Symbol, Labels) {
    (pod.key.namespace.clone(), pod.labels.clone())
}

/// Sums each node's weights, and scales the lowest sum to 0 and the highest to 100.
#[multiversion(targets("x86_64+avx+avx2"))]
fn rank(
    weights: &[DomainCounts],
    nodes: &NodeSet,
    sums: &mut PerNode<f64>,
    scores: &mut PerNode<i32>,
) {
    for block in nodes.blocks() {
        let sums = sums.block_mut(block.index);
        sums.fill(0.0);
        for weights in weights {
            for (sum, weight) in sums.iter_mut().zip(weights.block(block.index)) {
                *sum += weight as f64;
            }
        }
    }
    let (lowest, highest) = bounds(nodes, sums);
    let range = (highest - lowest).max(1.0);
    for block in nodes.blocks() {
        let sums = sums.block_mut(block.index);
        for sum in sums.iter_mut() {
            // kube-scheduler divides before it multiplies, which sometimes loses a point. The same
            // order is needed here for the same scores.
            *sum = (100.0 * ((*sum - lowest) / range)).floor().clamp(0.0, 100.0);
        }
        whole(sums, scores.block_mut(block.index));
    }
}

impl InterPodAffinity {
    pub(super) fn new(profile: &Profile) -> Self {
        let args = &profile.args.inter_pod_affinity;
        Self {
            hard_affinity_weight: args.hard_pod_affinity_weight.into(),
            ignores_preferences_of_others: args.ignore_preferred_terms_of_existing_pods,
            ..Self::default()
        }
    }

    fn count_for_own_terms(&mut self, pod: &Pod, view: View<'_>) -> Result<(), PluginError> {
        self.own_terms = OwnTerms::of(pod, view);
        let mut seen = BTreeSet::new();
        let keys = terms(pod, TermKind::RequiredAffinity).map(|term| &term.topology_key);
        let keys = keys.filter(|key| seen.insert(*key));
        self.affinity_counts.extend(keys.map(|key| DomainCounts::new(view, key)));
        if !self.affinity_counts.is_empty() {
            self.own_terms.count_satisfying(pod, view, |pods| {
                let mut all = self.affinity_counts.iter_mut();
                all.try_for_each(|it| view.charge(1).ok().map(|()| add(it, pods, 1, view)));
            })?;
            self.affinity_total = self.affinity_counts.iter().flat_map(|it| &it.counts).sum();
        }

        // A key counts even if no placed pod matches, since a nominated one may.
        let by_key = &mut self.anti_affinity_counts;
        for term in terms(pod, TermKind::RequiredAntiAffinity) {
            by_key.entry(&term.topology_key, view);
        }
        let repels = |kind| kind == TermKind::RequiredAntiAffinity;
        self.own_terms.count_each(pod, view, repels, |term, pods| {
            by_key
                .entry(&term.key, view)
                .into_iter()
                .for_each(|it| add(it, pods, term.times, view));
        })
    }

    fn keep_satisfying_affinity(&self, pod: &Pod, view: View<'_>, nodes: &mut NodeSet) {
        view.cluster.budget.record(self.affinity_counts.len() * 16 * nodes.blocks().len());
        self.affinity_counts.iter().for_each(|counts| nodes.intersect(&counts.domains.nodes));
        let matches = |other: &Pod| {
            let mut known = self.affinity_matches.borrow_mut();
            *known.entry(group_of(other)).or_insert_with(|| matches_affinity(pod, other, view))
        };
        let shift = i64::from(view.overlay.map_or(0, |overlay| overlay.shift(matches)));
        // If no pod matches yet and the pod matches its own terms, any domain will do. Otherwise
        // the first pod of such a group could never be placed.
        let is_first =
            self.affinity_total + shift * self.affinity_counts.len() as i64 == 0 && matches(pod);
        if !is_first {
            self.affinity_counts.iter().for_each(|counts| counts.keep(1 - shift.., nodes));
        }
    }
}

impl Plugin for InterPodAffinity {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        self.affinity_counts.clear();
        self.anti_affinity_counts.clear();
        self.existing_anti_affinity_counts.clear();
        self.affinity_matches.get_mut().clear();
        self.anti_affinity_matches.clear();
        self.existing_anti_affinity_matches.clear();

        let repels = |kind| kind == TermKind::RequiredAntiAffinity;
        if !pod.shape.pod_terms.is_empty() {
            self.count_for_own_terms(pod, view)?;
        }
        let existing = &mut self.existing_anti_affinity_counts;
        let counted = view.cluster.terms_about(pod, repels, |term, holders| {
            existing.entry(&term.key, view).into_iter().for_each(|it| it.add(holders, term.times));
        });
        counted.map_err(PluginError::out_of_budget)?;

        let is_free = self.affinity_counts.is_empty()
            && terms(pod, TermKind::RequiredAntiAffinity).next().is_none()
            && !self.existing_anti_affinity_counts.has_any();
        Ok(if is_free { PreFilter::Skip } else { PreFilter::Run })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        if !self.affinity_counts.is_empty() {
            // Evicting pods never adds one that matches, so preemption cannot help.
            sieve.narrow(
                Severity::Unresolvable,
                "node(s) didn't match pod affinity rules",
                |nodes| {
                    self.keep_satisfying_affinity(pod, view, nodes);
                },
            );
        }
        if !self.anti_affinity_counts.all().is_empty() {
            sieve.narrow(
                Severity::Resolvable,
                "node(s) didn't match pod anti-affinity rules",
                |nodes| {
                    keep_without_matches(&self.anti_affinity_counts, view, nodes, |other| {
                        let keys = anti_affinity_keys(pod, other, view);
                        let by_list = || self.own_terms.repelling(other, view);
                        Some(self.anti_affinity_matches.get(group_of(other), || {
                            by_list().unwrap_or_else(|| tally(keys, view))
                        }))
                    })
                },
            );
        }
        if !self.existing_anti_affinity_counts.all().is_empty() || view.overlay.is_some() {
            sieve.narrow(
                Severity::Resolvable,
                "node(s) didn't satisfy existing pods anti-affinity rules",
                |nodes| {
                    keep_without_matches(
                        &self.existing_anti_affinity_counts,
                        view,
                        nodes,
                        |other| {
                            let keys = existing_anti_affinity_keys(pod, other, view);
                            let cache = &self.existing_anti_affinity_matches;
                            let find = || match view.cluster.placed_term_list(other) {
                                Some(list) => repelling(list, pod, view),
                                None => tally(keys, view),
                            };
                            (!other.shape.pod_terms.is_empty())
                                .then(|| cache.get(other.shape.clone(), find))
                        },
                    )
                },
            );
        }
        Ok(())
    }

    fn pre_score(
        &mut self,
        pod: &Pod,
        view: View<'_>,
        _: &NodeSet,
    ) -> Result<PreScore, PluginError> {
        self.weights.clear();
        let is_preferred = |kind| matches!(kind, TermKind::Preferred(_));
        let has_preferences = pod.shape.pod_terms.iter().any(|term| is_preferred(term.kind));
        if !has_preferences && self.ignores_preferences_of_others {
            return Ok(PreScore::Skip);
        }
        let weight_of = |term: &MatchedTerm| match term.kind {
            TermKind::Preferred(weight) => weight.saturating_mul(term.times),
            _ => self.hard_affinity_weight.saturating_mul(term.times),
        };
        if has_preferences {
            OwnTerms::of(pod, view).count_each(pod, view, is_preferred, |term, pods| {
                let weights = self.weights.entry(&term.key, view);
                weights.into_iter().for_each(|it| add(it, pods, weight_of(term), view));
            })?;
        }
        let scores = |kind| kind != TermKind::RequiredAntiAffinity;
        let counted = view.cluster.terms_about(pod, scores, |term, holders| {
            let weights = self.weights.entry(&term.key, view);
            weights.into_iter().for_each(|it| it.add(holders, weight_of(term)));
        });
        counted.map_err(PluginError::out_of_budget)?;
        Ok(if self.weights.has_any() { PreScore::Run } else { PreScore::Skip })
    }

    fn score(&self, _: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        view.charge(self.weights.all().len() * view.cluster.blocks * 16)?;
        let mut sums = self.sums.borrow_mut();
        sums.grow_to(view.cluster.blocks);
        let (nodes, values) = scores.blocks();
        rank(self.weights.all(), nodes, &mut sums, values);
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        self.advise_on_pods(pod, view, advice);
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::NodeUpdated { old, new, .. } => old.labels != new.labels,
            Change::PodUpdated { old, new, .. } => old.labels != new.labels,
            Change::Object { kind, .. } => *kind == Kind::Namespace,
            Change::DevicesFreed => false,
            _ => true,
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        // Removing the last matching pod is a cure too, since a pod that matches its own terms may
        // then go anywhere.
        let was_in_the_way = |other: &Pod| {
            anti_affinity_keys(pod, other, view)
                .chain(existing_anti_affinity_keys(pod, other, view))
                .next()
                .is_some()
                || matches_affinity(pod, other, view) && matches_affinity(pod, pod, view)
        };
        match change {
            Change::PodAdded { pod: added, .. } => matches_affinity(pod, added, view),
            Change::PodRemoved { pod: removed, .. } => was_in_the_way(removed),
            Change::PodUpdated { old, new, .. } => {
                matches_affinity(pod, new, view) || was_in_the_way(old)
            }
            Change::OwnUpdate { old } => {
                old.labels != pod.labels || old.shape.pod_terms != pod.shape.pod_terms
            }
            // A node's change can move its pods between domains, and a namespace's can change which
            // pods a term matches.
            _ => true,
        }
    }
}
