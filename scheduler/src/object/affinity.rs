//! Rules between pods: affinity, anti-affinity and topology spreading.

use serde::Deserialize;

use super::{Labels, List, Selector};
use crate::{
    Symbol,
    intern::{Interned, pooled},
};

/// Picks pods by their namespace and labels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodMatcher {
    /// `None` matches no pod.
    pub(crate) selector: Option<Selector>,
    pub(crate) namespaces: List<Symbol>,
    /// Adds to `namespaces`.
    pub(crate) namespace_selector: Option<Selector>,
}
pooled!(PodMatcher);

impl PodMatcher {
    pub(crate) fn within(namespace: &Symbol, selector: Option<Selector>) -> Self {
        Self {
            selector,
            namespaces: List::from_iter([namespace.clone()]),
            namespace_selector: None,
        }
    }

    /// The most steps that [`Self::matches`] takes, for a pod with so many labels.
    pub(crate) fn steps(&self, labels: usize) -> usize {
        let by_namespace = self.namespace_selector.as_ref().map_or(0, |it| 4 + it.steps(0));
        let by_label = self.selector.as_ref().map_or(0, |it| it.steps(labels));
        2 + by_label + by_namespace + self.namespaces.len() / 16
    }

    /// `accepts` says whether a selector accepts the pod's namespace.
    pub(crate) fn matches(
        &self,
        namespace: &Symbol,
        labels: &Labels,
        accepts: impl FnOnce(&Selector) -> bool,
    ) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
            && (self.namespaces.contains(namespace)
                || self.namespace_selector.as_ref().is_some_and(accepts))
    }
}

/// What a term asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum TermKind {
    /// Required affinity.
    RequiredAffinity,
    /// Required anti-affinity.
    RequiredAntiAffinity,
    /// Preferred affinity, or with a negative weight preferred anti-affinity.
    Preferred(i32),
}

/// An affinity or anti-affinity term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodTerm {
    pub(crate) kind: TermKind,
    pub(crate) pods: Interned<PodMatcher>,
    pub(crate) topology_key: Symbol,
}

/// `spec.affinity.podAffinity` or `podAntiAffinity`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodRules {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: List<RawTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: List<WeightedTerm>,
}

impl PodRules {
    /// The terms of a pod in `namespace`. The required ones get `kind`, which also signs the weights.
    pub(super) fn into_terms(
        self,
        kind: TermKind,
        namespace: &Symbol,
    ) -> impl Iterator<Item = PodTerm> {
        let required = self.required.into_iter().map(move |term| (kind, term));
        let preferred =
            self.preferred.into_iter().map(move |WeightedTerm { weight, pod_affinity_term }| {
                (
                    TermKind::Preferred(if kind == TermKind::RequiredAntiAffinity {
                        weight.saturating_neg()
                    } else {
                        weight
                    }),
                    pod_affinity_term,
                )
            });
        required.chain(preferred).map(|(kind, term)| {
            let RawTerm { label_selector: selector, namespaces, namespace_selector, topology_key } =
                term;
            let pods = if namespaces.is_empty() && namespace_selector.is_none() {
                PodMatcher::within(namespace, selector)
            } else {
                PodMatcher { selector, namespaces, namespace_selector }
            };
            PodTerm { kind, pods: Interned::new(pods), topology_key }
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedTerm {
    weight: i32,
    pod_affinity_term: RawTerm,
}

/// The API server has already folded `matchLabelKeys` and `mismatchLabelKeys` into the selector.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawTerm {
    label_selector: Option<Selector>,
    namespaces: List<Symbol>,
    namespace_selector: Option<Selector>,
    topology_key: Symbol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
enum WhenUnsatisfiable {
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
enum Inclusion {
    Honor,
    Ignore,
}

/// An entry of `spec.topologySpreadConstraints`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpreadConstraint {
    pub(crate) max_skew: i32,
    pub(crate) topology_key: Symbol,
    pub(crate) label_selector: Option<Selector>,
    #[serde(default)]
    pub(crate) match_label_keys: List<Symbol>,
    pub(crate) min_domains: Option<i32>,
    when_unsatisfiable: WhenUnsatisfiable,
    node_affinity_policy: Option<Inclusion>,
    node_taints_policy: Option<Inclusion>,
}

impl SpreadConstraint {
    /// A soft constraint without a selector.
    pub(crate) fn soft(topology_key: Symbol, max_skew: i32) -> Self {
        Self {
            max_skew,
            topology_key,
            label_selector: None,
            match_label_keys: List::default(),
            min_domains: None,
            when_unsatisfiable: WhenUnsatisfiable::ScheduleAnyway,
            node_affinity_policy: None,
            node_taints_policy: None,
        }
    }

    pub(crate) fn soften(&mut self) {
        self.when_unsatisfiable = WhenUnsatisfiable::ScheduleAnyway;
    }

    pub(crate) fn honor_taints(&mut self) {
        self.node_taints_policy = Some(Inclusion::Honor);
    }

    pub(crate) fn honor_affinity(&mut self) {
        self.node_affinity_policy = self.node_affinity_policy.map(|_| Inclusion::Honor);
    }

    pub(crate) fn is_hard(&self) -> bool {
        self.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule
    }

    /// Whether only nodes that match the pod's node affinity and selector are counted.
    pub(crate) fn honors_affinity(&self) -> bool {
        self.node_affinity_policy != Some(Inclusion::Ignore)
    }

    /// Whether only nodes whose taints the pod tolerates are counted.
    pub(crate) fn honors_taints(&self) -> bool {
        self.node_taints_policy == Some(Inclusion::Honor)
    }
}
