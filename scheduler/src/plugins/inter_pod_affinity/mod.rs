//! InterPodAffinity: attracts pods to the topology domains of some pods, and keeps them out of
//! those of others.
//!
//! Rules hold both ways: the pod's terms are matched against the placed pods, and theirs against it.

mod advice;

use multiversion::multiversion;
use smallvec::smallvec;

use super::domain_counts::DomainCounts;
use crate::{
    Advice, Change, Kind, NodeSet, Plugin, PluginError, Pod, PreFilter, PreScore, Profile, Scores,
    Severity, Sieve, Symbol, View,
    cluster::{PerNode, Query},
    framework::{bounds, whole},
    object::{PodTerm, TermKind},
};

#[derive(Default)]
pub(super) struct InterPodAffinity {
    hard_affinity_weight: i32,
    ignores_preferences_of_others: bool,
    /// For each affinity term, the pods that match all of them.
    affinity_counts: Vec<DomainCounts>,
    /// How many of those are on nodes that have a term's key, summed over the terms.
    affinity_total: i64,
    /// By topology key, the pods that an anti-affinity term matches.
    anti_affinity_counts: Vec<DomainCounts>,
    /// By topology key, the placed pods' anti-affinity terms that match this pod.
    existing_anti_affinity_counts: Vec<DomainCounts>,
    /// By topology key, the weights for and against.
    weights: Vec<DomainCounts>,
    sums: std::cell::RefCell<PerNode<f64>>,
}

fn terms(pod: &Pod, kind: TermKind) -> impl Iterator<Item = &PodTerm> {
    pod.shape.pod_terms.iter().filter(move |term| term.kind == kind)
}

fn query(term: &PodTerm) -> Query {
    Query { matchers: smallvec![term.pods.clone()], counts_terminating: true }
}

/// The pods that satisfy a pod's affinity, if it has any: each must match every term.
fn affinity_query(pod: &Pod) -> Option<Query> {
    let matchers: smallvec::SmallVec<_> =
        terms(pod, TermKind::RequiredAffinity).map(|term| term.pods.clone()).collect();
    (!matchers.is_empty()).then_some(Query { matchers, counts_terminating: true })
}

fn matches_affinity(pod: &Pod, other: &Pod, view: View<'_>) -> bool {
    affinity_query(pod).is_some_and(|query| query.matches(other, &view.cluster.objects))
}

/// The keys of the anti-affinity terms of `pod` that match a placed pod.
fn anti_affinity_keys<'a>(
    pod: &'a Pod,
    other: &'a Pod,
    view: View<'a>,
) -> impl Iterator<Item = &'a Symbol> {
    let matching = terms(pod, TermKind::RequiredAntiAffinity)
        .filter(move |term| query(term).matches(other, &view.cluster.objects));
    matching.map(|term| &term.topology_key)
}

/// The keys of the anti-affinity terms of a placed pod that match `pod`.
fn existing_anti_affinity_keys<'a>(
    pod: &'a Pod,
    other: &'a Pod,
    view: View<'a>,
) -> impl Iterator<Item = &'a Symbol> {
    let matching = terms(other, TermKind::RequiredAntiAffinity)
        .filter(move |term| view.cluster.objects.term_matches(term, pod));
    matching.map(|term| &term.topology_key)
}

/// Takes out the nodes in domains with a positive count, once the overlay's pods are counted too.
/// `keys` gives the topology keys under which a pod counts.
fn keep_without_matches<'a, I: Iterator<Item = &'a Symbol>>(
    counts: &[DomainCounts],
    view: View<'a>,
    nodes: &mut NodeSet,
    keys: impl Fn(&'a Pod) -> I,
) {
    let Some(overlay) = view.overlay else {
        return counts.iter().for_each(|counts| counts.keep(..=0, nodes));
    };
    let node = overlay.node;
    let shifts = || {
        overlay.changes().flat_map(|(pod, sign)| keys(pod).map(move |key| (key, i64::from(sign))))
    };
    let added = shifts().any(|(key, sign)| sign > 0 && view.node(node).labels.value(key).is_some());
    let has_matches = added
        || counts.iter().filter(|counts| counts.at(node) > 0).any(|counts| {
            counts.at(node)
                + shifts().filter(|(key, _)| **key == counts.key).map(|(_, sign)| sign).sum::<i64>()
                > 0
        });
    nodes.retain(|_| !has_matches);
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

    fn keep_satisfying_affinity(&self, pod: &Pod, view: View<'_>, nodes: &mut NodeSet) {
        self.affinity_counts.iter().for_each(|counts| nodes.intersect(&counts.domains.nodes));
        let shift = i64::from(
            view.overlay
                .map_or(0, |overlay| overlay.shift(|other| matches_affinity(pod, other, view))),
        );
        // If no pod matches yet and the pod matches its own terms, any domain will do. Otherwise
        // the first pod of such a group could never be placed.
        let is_first = self.affinity_total + shift * self.affinity_counts.len() as i64 == 0
            && matches_affinity(pod, pod, view);
        if !is_first {
            self.affinity_counts.iter().for_each(|counts| counts.keep(1 - shift.., nodes));
        }
    }
}

impl Plugin for InterPodAffinity {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let (counts, objects) = (&view.cluster.selector_counts, &view.cluster.objects);
        [
            &mut self.affinity_counts,
            &mut self.anti_affinity_counts,
            &mut self.existing_anti_affinity_counts,
        ]
        .into_iter()
        .for_each(Vec::clear);

        if let Some(query) = affinity_query(pod) {
            self.affinity_counts.extend(
                terms(pod, TermKind::RequiredAffinity)
                    .map(|term| DomainCounts::new(view, &term.topology_key)),
            );
            counts.count(&query, objects, |pods| {
                self.affinity_counts.iter_mut().for_each(|it| it.add(pods, 1))
            });
            self.affinity_total =
                self.affinity_counts.iter().flat_map(|counts| &counts.counts).sum();
        }
        for term in terms(pod, TermKind::RequiredAntiAffinity) {
            let of_key =
                DomainCounts::among(&mut self.anti_affinity_counts, view, &term.topology_key);
            counts.count(&query(term), objects, |pods| of_key.add(pods, 1));
        }
        for (term, holders) in counts
            .terms_about(pod, objects)
            .filter(|(term, _)| term.kind == TermKind::RequiredAntiAffinity)
        {
            let of_key = DomainCounts::among(
                &mut self.existing_anti_affinity_counts,
                view,
                &term.topology_key,
            );
            of_key.add(holders, 1);
        }
        self.existing_anti_affinity_counts
            .retain(|counts| counts.counts.iter().any(|count| *count > 0));

        let is_free = self.affinity_counts.is_empty()
            && self.anti_affinity_counts.is_empty()
            && self.existing_anti_affinity_counts.is_empty();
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
        if !self.anti_affinity_counts.is_empty() {
            sieve.narrow(
                Severity::Resolvable,
                "node(s) didn't match pod anti-affinity rules",
                |nodes| {
                    keep_without_matches(&self.anti_affinity_counts, view, nodes, |other| {
                        anti_affinity_keys(pod, other, view)
                    })
                },
            );
        }
        if !self.existing_anti_affinity_counts.is_empty() || view.overlay.is_some() {
            sieve.narrow(
                Severity::Resolvable,
                "node(s) didn't satisfy existing pods anti-affinity rules",
                |nodes| {
                    keep_without_matches(
                        &self.existing_anti_affinity_counts,
                        view,
                        nodes,
                        |other| existing_anti_affinity_keys(pod, other, view),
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
        let (counts, objects) = (&view.cluster.selector_counts, &view.cluster.objects);
        self.weights.clear();
        for term in &pod.shape.pod_terms {
            if let TermKind::Preferred(weight) = term.kind {
                let weights = DomainCounts::among(&mut self.weights, view, &term.topology_key);
                counts.count(&query(term), objects, |pods| weights.add(pods, weight));
            }
        }
        if self.weights.is_empty() && self.ignores_preferences_of_others {
            return Ok(PreScore::Skip);
        }
        for (term, holders) in counts.terms_about(pod, objects) {
            let weight = match term.kind {
                TermKind::Preferred(weight) => weight,
                TermKind::RequiredAffinity => self.hard_affinity_weight,
                TermKind::RequiredAntiAffinity => continue,
            };
            let weights = DomainCounts::among(&mut self.weights, view, &term.topology_key);
            weights.add(holders, weight);
        }
        self.weights.retain(|weights| weights.counts.iter().any(|weight| *weight != 0));
        Ok(if self.weights.is_empty() { PreScore::Skip } else { PreScore::Run })
    }

    fn score(&self, _: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let mut sums = self.sums.borrow_mut();
        sums.grow_to(view.cluster.blocks);
        let (nodes, values) = scores.blocks();
        rank(&self.weights, nodes, &mut sums, values);
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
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
