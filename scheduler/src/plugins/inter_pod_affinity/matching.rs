//! Matches a pending pod's terms against placed pods, and theirs against it.

use std::rc::Rc;

use smallvec::smallvec;

use super::counts::Matches;
use crate::{
    PluginError, Pod, Symbol, View,
    cluster::{MatchedTerm, NodeCounts, Query, TermList},
    object::{PodTerm, TermKind},
};

pub(super) fn terms(pod: &Pod, kind: TermKind) -> impl Iterator<Item = &PodTerm> {
    pod.shape.pod_terms.iter().filter(move |term| term.kind == kind)
}

fn query(term: &PodTerm) -> Query {
    Query { matchers: smallvec![term.pods.clone()], counts_terminating: true }
}

/// The terms of a kind that `holder` has, up to where the turn cannot afford matching them against
/// `other`.
fn terms_against<'a>(
    holder: &'a Pod,
    kind: TermKind,
    other: &'a Pod,
    view: View<'a>,
) -> impl Iterator<Item = &'a PodTerm> {
    let is_afforded = move |term: &&PodTerm| {
        let steps = if term.kind == kind { 3 + term.pods.steps(other.labels.len()) } else { 1 };
        view.cluster.budget.charge(steps).is_ok()
    };
    holder.shape.pod_terms.iter().take_while(is_afforded).filter(move |term| term.kind == kind)
}

pub(super) fn matches_affinity(pod: &Pod, other: &Pod, view: View<'_>) -> bool {
    let mut terms = terms_against(pod, TermKind::RequiredAffinity, other, view).peekable();
    terms.peek().is_some() && terms.all(|term| query(term).matches(other, &view.cluster.objects))
}

/// The keys of the anti-affinity terms of `pod` that match a placed pod.
pub(super) fn anti_affinity_keys<'a>(
    pod: &'a Pod,
    other: &'a Pod,
    view: View<'a>,
) -> impl Iterator<Item = &'a Symbol> {
    let matching = terms_against(pod, TermKind::RequiredAntiAffinity, other, view)
        .filter(move |term| query(term).matches(other, &view.cluster.objects));
    matching.map(|term| &term.topology_key)
}

/// The keys of the anti-affinity terms of a placed pod that match `pod`.
pub(super) fn existing_anti_affinity_keys<'a>(
    pod: &'a Pod,
    other: &'a Pod,
    view: View<'a>,
) -> impl Iterator<Item = &'a Symbol> {
    let matching = terms_against(other, TermKind::RequiredAntiAffinity, pod, view)
        .filter(move |term| view.cluster.objects.term_matches(term, pod));
    matching.map(|term| &term.topology_key)
}

/// A pending pod's terms. A long list of them is matched as a whole, and any other term by term.
#[derive(Default)]
pub(super) struct OwnTerms {
    long_list: Option<Rc<TermList>>,
    affinity_terms: usize,
}

impl OwnTerms {
    pub(super) fn of(pod: &Pod, view: View<'_>) -> Self {
        let affinity_terms = terms(pod, TermKind::RequiredAffinity).count();
        Self { long_list: view.cluster.long_term_list(pod), affinity_terms }
    }

    /// Calls `read` with the pods that each wanted term matches, if some node has its key.
    pub(super) fn count_each(
        &self,
        pod: &Pod,
        view: View<'_>,
        is_wanted: impl Fn(TermKind) -> bool,
        mut read: impl FnMut(&MatchedTerm, &NodeCounts),
    ) -> Result<(), PluginError> {
        let cluster = view.cluster;
        let mut wanted = (pod.shape.pod_terms.iter())
            .filter(|term| is_wanted(term.kind) && cluster.index.has_label(&term.topology_key));
        match &self.long_list {
            None => wanted.try_for_each(|term| {
                cluster.count_pods(&query(term), |pods| read(&MatchedTerm::of(term), pods))
            }),
            Some(_) if wanted.next().is_none() => Ok(()),
            Some(list) => cluster.count_matches(list, |matched, pods| {
                matched
                    .iter()
                    .filter(|term| is_wanted(term.kind))
                    .for_each(|term| read(term, pods));
            }),
        }
        .map_err(PluginError::out_of_budget)
    }

    /// Calls `read` with the pods that satisfy the pod's affinity: each must match every term.
    pub(super) fn count_satisfying(
        &self,
        pod: &Pod,
        view: View<'_>,
        mut read: impl FnMut(&NodeCounts),
    ) -> Result<(), PluginError> {
        let matchers = terms(pod, TermKind::RequiredAffinity).map(|term| term.pods.clone());
        match &self.long_list {
            None => {
                let query = Query { matchers: matchers.collect(), counts_terminating: true };
                view.cluster.count_pods(&query, read)
            }
            // A term whose key no node has is never among the matched, and then no node will do.
            Some(list) => view.cluster.count_matches(list, |matched, pods| {
                let affine = matched.iter().filter(|term| term.kind == TermKind::RequiredAffinity);
                if affine.map(|term| term.times as usize).sum::<usize>() == self.affinity_terms {
                    read(pods);
                }
            }),
        }
        .map_err(PluginError::out_of_budget)
    }

    /// The anti-affinity terms that match a placed pod, if the list is long.
    pub(super) fn repelling(&self, other: &Pod, view: View<'_>) -> Option<Matches> {
        Some(repelling(self.long_list.as_ref()?, other, view))
    }
}

/// The anti-affinity terms of a long list that match a pod.
pub(super) fn repelling(list: &TermList, pod: &Pod, view: View<'_>) -> Matches {
    view.cluster.budget.record(20);
    let matched = list.matching(&pod.key.namespace, &pod.labels, view.cluster);
    let matched = matched.iter().flatten().flat_map(|terms| &**terms);
    let repelling = matched.filter(|term| term.kind == TermKind::RequiredAntiAffinity);
    repelling.map(|term| (term.key.clone(), term.times.into())).collect()
}
