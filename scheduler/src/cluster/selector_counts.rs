//! How many pods that match a selector each node has, kept up to date as pods come and go.
//!
//! Three tables hold counts per node:
//!
//! - **Groups** are the placed pods, by namespace and labels.
//! - **Queries** are what pending pods have asked about. A new one is summed from the groups
//!   that have one of its labels, and from then on follows each pod that is placed or removed.
//! - **Terms** are the affinity terms of placed pods, to be matched against a pending pod.
//!
//! Queries and terms are indexed by a label that their selector requires, so a pod is compared only
//! with those that may match it. Counting by node, not by topology domain, means that one query
//! serves every topology key and node inclusion policy, and that relabelling a node invalidates
//! nothing.

use std::{cell::RefCell, iter};

use smallvec::{SmallVec, smallvec};

use super::{
    NodeCounts, NodeId, Objects,
    tagged::{Tag, Tagged, Tags},
};
use crate::{
    Labels, Pod, Symbol,
    intern::{Interned, hash_of},
    object::{Operator, PodMatcher, PodTerm},
};

/// Past this many queries all are dropped, which bounds memory. Each is summed again when it is
/// next asked for.
const MAX_QUERIES: usize = 2048;
/// The tag of selectors that require no particular label.
const UNTAGGED: Tag = 0;

/// The placed pods that a pending pod's rule is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    /// All of them must match.
    pub(crate) matchers: SmallVec<[Interned<PodMatcher>; 1]>,
    pub(crate) counts_terminating: bool,
}

impl Query {
    pub(crate) fn matches(&self, pod: &Pod, objects: &Objects) -> bool {
        self.matches_group(&Group::of(pod), objects)
    }

    fn matches_group(&self, group: &Group, objects: &Objects) -> bool {
        // kube-scheduler also tries a pending pod's namespace selector on a namespace without labels,
        // so one made of NotIn and DoesNotExist alone reaches every namespace.
        let accepts = |selector: &crate::object::Selector| {
            selector.requirements().iter().all(|requirement| requirement.accepts(None))
                || objects.namespace_matches(&group.namespace, selector)
        };
        (self.counts_terminating || !group.terminating)
            && self
                .matchers
                .iter()
                .all(|matcher| matcher.matches(&group.namespace, &group.labels, accepts))
    }

    /// Sets of tags. A matching pod has a tag from every set, so any one set can serve as the
    /// index.
    fn tag_sets(&self) -> impl Iterator<Item = Tags> {
        self.matchers.iter().flat_map(|matcher| tag_sets(matcher))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Group {
    namespace: Symbol,
    labels: Labels,
    terminating: bool,
}

impl Group {
    fn of(pod: &Pod) -> Self {
        Self {
            namespace: pod.key.namespace.clone(),
            labels: pod.labels.clone(),
            terminating: pod.terminating,
        }
    }
}

fn tags_of(pod: &Pod) -> impl Iterator<Item = Tag> {
    pod.labels.iter().map(|label| hash_of(&label)).chain([hash_of(&pod.key.namespace)])
}

fn tag_sets(matcher: &PodMatcher) -> impl Iterator<Item = Tags> {
    let requirements = matcher.selector.iter().flat_map(|selector| selector.requirements());
    let by_label = requirements.filter(|requirement| requirement.operator == Operator::In).map(
        |requirement| {
            requirement.values.iter().map(|value| hash_of(&(&requirement.key, value))).collect()
        },
    );
    by_label.chain(
        matcher
            .namespace_selector
            .is_none()
            .then(|| matcher.namespaces.iter().map(hash_of).collect()),
    )
}

#[derive(Default)]
pub(crate) struct SelectorCounts {
    groups: Tagged<Group>,
    queries: RefCell<Tagged<Query>>,
    terms: Tagged<PodTerm>,
}

impl SelectorCounts {
    /// Calls `read` with the number of matching pods on each node.
    pub(crate) fn count(&self, query: &Query, objects: &Objects, read: impl FnOnce(&NodeCounts)) {
        let mut queries = self.queries.borrow_mut();
        let id = queries.find(query).unwrap_or_else(|| {
            if queries.entries.len() >= MAX_QUERIES {
                *queries = Tagged::default();
            }
            let tags = self.groups.rarest(query.tag_sets());
            let candidates = match &tags {
                Some(tags) => self.groups.with_any(tags.iter().copied()),
                None => self.groups.entries.iter().map(|(id, _)| id).collect(),
            };
            let groups = candidates.into_iter().map(|id| &self.groups.entries[id]);
            let matching = groups.filter(|group| query.matches_group(&group.key, objects));
            let counts = matching.flat_map(|group| group.counts.iter()).collect();
            queries.insert(query.clone(), tags.unwrap_or(smallvec![UNTAGGED]), counts)
        });
        read(&queries.entries[id].counts);
    }

    /// The terms of placed pods that match `pod`, each with the number of its holders on each node.
    pub(crate) fn terms_about(
        &self,
        pod: &Pod,
        objects: &Objects,
        is_wanted: impl Fn(&PodTerm) -> bool,
    ) -> impl Iterator<Item = (&PodTerm, &NodeCounts)> {
        let tagged = (!self.terms.entries.is_empty())
            .then(|| self.terms.with_any(tags_of(pod).chain([UNTAGGED])));
        let terms = tagged.into_iter().flatten().map(|id| &self.terms.entries[id]);
        terms
            .filter(move |term| is_wanted(&term.key) && objects.term_matches(&term.key, pod))
            .map(|term| (&term.key, &term.counts))
    }

    /// Adds a pod to a node, or with a `sign` of -1 takes it off.
    pub(super) fn count_pod(&mut self, node: NodeId, pod: &Pod, sign: i32, objects: &Objects) {
        let group = Group::of(pod);
        let queries = self.queries.get_mut();
        if !queries.entries.is_empty() {
            for id in queries.with_any(iter::once(UNTAGGED).chain(tags_of(pod))) {
                let counted = &mut queries.entries[id];
                if counted.key.matches_group(&group, objects) {
                    counted.counts.add(node, sign);
                }
            }
        }
        adjust(&mut self.groups, &group, node, sign, |_| tags_of(pod).collect());
        for term in &pod.shape.pod_terms {
            let tags = |terms: &Tagged<_>| {
                terms.rarest(tag_sets(&term.pods)).unwrap_or(smallvec![UNTAGGED])
            };
            adjust(&mut self.terms, term, node, sign, tags);
        }
    }

    /// Drops the queries that have a namespace selector. Their counts are wrong once a namespace's
    /// labels have changed.
    pub(super) fn forget_namespace_selections(&mut self) {
        let queries = self.queries.get_mut();
        let selects = |query: &Query| {
            query.matchers.iter().any(|matcher| matcher.namespace_selector.is_some())
        };
        let stale: Vec<_> = queries
            .entries
            .iter()
            .filter(|(_, counted)| selects(&counted.key))
            .map(|(id, _)| id)
            .collect();
        stale.into_iter().for_each(|id| queries.remove(id));
    }
}

/// Changes a count in a table whose entries last only while they count something.
fn adjust<K: Clone + Eq + std::hash::Hash>(
    table: &mut Tagged<K>,
    key: &K,
    node: NodeId,
    change: i32,
    tags: impl FnOnce(&Tagged<K>) -> Tags,
) {
    let id = table
        .find(key)
        .unwrap_or_else(|| table.insert(key.clone(), tags(table), NodeCounts::default()));
    table.entries[id].counts.add(node, change);
    if table.entries[id].counts.is_empty() {
        table.remove(id);
    }
}
