//! PendingDisruptions pods to the topology domains of some pods, and keeps them out of those of others.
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
    object::{PodTerm, Role},
};

#[derive(Default)]
pub(super) struct InterPodAffinity {
    hard_affinity_weight: i32,
    ignores_preferences_of_others: bool,
    /// For each affinity term, the pods that match all of them.
    partners: Vec<DomainCounts>,
    /// How many of those are on nodes that have a term's key, summed over the terms.
    partner_total: i64,
    /// By topology key, the pods that an anti-affinity term matches.
    shunned: Vec<DomainCounts>,
    /// By topology key, the placed pods' anti-affinity terms that match this pod.
    shunning: Vec<DomainCounts>,
    /// By topology key, the weights for and against.
    weights: Vec<DomainCounts>,
    sums: std::cell::RefCell<PerNode<f64>>,
}

fn terms(pod: &Pod, role: Role) -> impl Iterator<Item = &PodTerm> {
    pod.shape.pod_terms.iter().filter(move |term| term.role == role)
}

fn query(term: &PodTerm) -> Query {
    Query { matchers: smallvec![term.pods.clone()], counts_terminating: true }
}

/// The pods that satisfy a pod's affinity, if it has any: each must match every term.
fn partner_query(pod: &Pod) -> Option<Query> {
    let matchers: smallvec::SmallVec<_> =
        terms(pod, Role::Attracts).map(|term| term.pods.clone()).collect();
    (!matchers.is_empty()).then_some(Query { matchers, counts_terminating: true })
}

fn is_partner(pod: &Pod, other: &Pod, view: View<'_>) -> bool {
    partner_query(pod).is_some_and(|query| query.matches(other, &view.cluster.objects))
}

/// The keys of the anti-affinity terms of `pod` that match a placed pod.
fn shuns<'a>(pod: &'a Pod, other: &'a Pod, view: View<'a>) -> impl Iterator<Item = &'a Symbol> {
    let matching = terms(pod, Role::Repels)
        .filter(move |term| query(term).matches(other, &view.cluster.objects));
    matching.map(|term| &term.topology_key)
}

/// The keys of the anti-affinity terms of a placed pod that match `pod`.
fn is_shunned_by<'a>(
    pod: &'a Pod,
    other: &'a Pod,
    view: View<'a>,
) -> impl Iterator<Item = &'a Symbol> {
    let matching =
        terms(other, Role::Repels).filter(move |term| view.cluster.objects.term_matches(term, pod));
    matching.map(|term| &term.topology_key)
}

/// Takes out the nodes in domains with a positive count, once the overlay's pods are counted too.
/// `keys` gives the topology keys under which a pod counts.
fn keep_unmarked<'a, I: Iterator<Item = &'a Symbol>>(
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
    let is_marked = added
        || counts.iter().filter(|counts| counts.at(node) > 0).any(|counts| {
            counts.at(node)
                + shifts().filter(|(key, _)| **key == counts.key).map(|(_, sign)| sign).sum::<i64>()
                > 0
        });
    nodes.retain(|_| !is_marked);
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
            // Dividing first loses a point now and then, as it does in kube-scheduler.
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

    fn keep_near_partners(&self, pod: &Pod, view: View<'_>, nodes: &mut NodeSet) {
        self.partners.iter().for_each(|partners| nodes.intersect(&partners.domains.nodes));
        let shift = i64::from(
            view.overlay.map_or(0, |overlay| overlay.shift(|other| is_partner(pod, other, view))),
        );
        // The first pod of a group that is drawn to itself has to start somewhere.
        let is_first = self.partner_total + shift * self.partners.len() as i64 == 0
            && is_partner(pod, pod, view);
        if !is_first {
            self.partners.iter().for_each(|partners| partners.keep(1 - shift.., nodes));
        }
    }
}

impl Plugin for InterPodAffinity {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let (counts, objects) = (&view.cluster.selector_counts, &view.cluster.objects);
        [&mut self.partners, &mut self.shunned, &mut self.shunning]
            .into_iter()
            .for_each(Vec::clear);

        if let Some(query) = partner_query(pod) {
            self.partners.extend(
                terms(pod, Role::Attracts).map(|term| DomainCounts::new(view, &term.topology_key)),
            );
            counts.count(&query, objects, |pods| {
                self.partners.iter_mut().for_each(|it| it.add(pods, 1))
            });
            self.partner_total = self.partners.iter().flat_map(|partners| &partners.counts).sum();
        }
        for term in terms(pod, Role::Repels) {
            let shunned = DomainCounts::among(&mut self.shunned, view, &term.topology_key);
            counts.count(&query(term), objects, |pods| shunned.add(pods, 1));
        }
        for (term, holders) in
            counts.terms_about(pod, objects).filter(|(term, _)| term.role == Role::Repels)
        {
            let shunning = DomainCounts::among(&mut self.shunning, view, &term.topology_key);
            shunning.add(holders, 1);
        }
        self.shunning.retain(|shunning| shunning.counts.iter().any(|count| *count > 0));

        let is_free =
            self.partners.is_empty() && self.shunned.is_empty() && self.shunning.is_empty();
        Ok(if is_free { PreFilter::Skip } else { PreFilter::Run })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        if !self.partners.is_empty() {
            // Evicting pods never brings a partner.
            sieve.narrow(
                Severity::Unresolvable,
                "node(s) didn't match pod affinity rules",
                |nodes| {
                    self.keep_near_partners(pod, view, nodes);
                },
            );
        }
        if !self.shunned.is_empty() {
            sieve.narrow(
                Severity::Resolvable,
                "node(s) didn't match pod anti-affinity rules",
                |nodes| keep_unmarked(&self.shunned, view, nodes, |other| shuns(pod, other, view)),
            );
        }
        if !self.shunning.is_empty() || view.overlay.is_some() {
            sieve.narrow(
                Severity::Resolvable,
                "node(s) didn't satisfy existing pods anti-affinity rules",
                |nodes| {
                    keep_unmarked(&self.shunning, view, nodes, |other| {
                        is_shunned_by(pod, other, view)
                    })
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
            if let Role::Prefers(weight) = term.role {
                let weights = DomainCounts::among(&mut self.weights, view, &term.topology_key);
                counts.count(&query(term), objects, |pods| weights.add(pods, weight));
            }
        }
        if self.weights.is_empty() && self.ignores_preferences_of_others {
            return Ok(PreScore::Skip);
        }
        for (term, holders) in counts.terms_about(pod, objects) {
            let weight = match term.role {
                Role::Prefers(weight) => weight,
                Role::Attracts => self.hard_affinity_weight,
                Role::Repels => continue,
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
        // Losing the last partner is a cure too: the pod may then be the first of its group.
        let was_in_the_way = |other: &Pod| {
            shuns(pod, other, view).chain(is_shunned_by(pod, other, view)).next().is_some()
                || is_partner(pod, other, view) && is_partner(pod, pod, view)
        };
        match change {
            Change::PodAdded { pod: added, .. } => is_partner(pod, added, view),
            Change::PodRemoved { pod: removed, .. } => was_in_the_way(removed),
            Change::PodUpdated { old, new, .. } => {
                is_partner(pod, new, view) || was_in_the_way(old)
            }
            Change::OwnUpdate { old } => {
                old.labels != pod.labels || old.shape.pod_terms != pod.shape.pod_terms
            }
            // Nodes bring their pods into domains and take them out, and namespaces into selections.
            _ => true,
        }
    }
}
