//! How many pods that match a selector each node has, kept up to date as pods come and go.
//!
//! Three tables hold counts per node:
//!
//! - **Groups** are the placed pods, by namespace and labels.
//! - **Queries** are what pending pods have asked about. A new one is summed from the groups
//!   that have one of its labels, and from then on follows each pod that is placed or removed.
//! - **Terms** are the affinity terms of placed pods, to be matched against a pending pod.
//!
//! The terms of a pod that has very many are neither, but one of the [`LongTermLists`].
//!
//! Queries and terms are indexed by a label that their selector requires, so a pod is compared only
//! with those that may match it. Counting by node, not by topology domain, means that one query
//! serves every topology key and node inclusion policy, and that relabelling a node invalidates
//! nothing.

use std::{cell::RefCell, iter, rc::Rc};

use smallvec::{SmallVec, smallvec};

use super::{
    Cluster, NodeCounts, NodeId, Objects,
    long_term_lists::{FEW_LABELS, LongTermLists, MatchedTerm, TermList},
    tagged::{Entry, Tag, Tagged, Tags},
    terms_by_namespace::{STEPS_PER_LIST, STEPS_PER_TERM, TermsByNamespace},
};
use crate::{
    Labels, Pod, Symbol,
    budget::OutOfBudget,
    intern::{Interned, hash_of},
    object::{Operator, PodMatcher, PodTerm, TermKind},
};

/// Past this size, which is that of some 5,000 ordinary queries, all are dropped. It bounds memory
/// and the work of placing a pod. Each is summed again when it is next asked for.
const MAX_SIZE_OF_QUERIES: usize = 16_384;
/// A query is dropped once following it has taken this many steps since it was last asked for, so
/// that those of pods that are long gone slow nobody down.
const MAX_UPKEEP: u32 = 20_000;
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

    fn steps(&self, labels: usize) -> usize {
        self.matchers.iter().map(|matcher| matcher.steps(labels)).sum()
    }

    fn matches_group(&self, group: &Group, objects: &Objects) -> bool {
        let accepts = |selector: &_| objects.pending_pod_reaches(&group.namespace, selector);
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
    queries: RefCell<Queries>,
    terms: Tagged<PodTerm>,
    long_term_lists: LongTermLists,
    terms_by_namespace: TermsByNamespace,
}

#[derive(Default)]
struct Queries {
    table: Tagged<Query>,
    /// The steps of matching them all against one pod.
    size: usize,
}

impl SelectorCounts {
    /// Sums a query that is not known, and follows it from then on.
    fn add_query(
        &self,
        query: &Query,
        queries: &mut Queries,
        cluster: &Cluster,
    ) -> Result<usize, OutOfBudget> {
        let Cluster { objects, budget, .. } = cluster;
        let size = query.steps(0);
        budget.charge(100 * size)?;
        let tags = self.groups.rarest(query.tag_sets());
        let candidates = match &tags {
            Some(tags) => self.groups.with_any(tags.iter().copied()),
            None => self.groups.entries.iter().map(|(id, _)| id).collect(),
        };
        let mut counts = Vec::new();
        for group in candidates.into_iter().map(|id| &self.groups.entries[id]) {
            budget.charge(4 + query.steps(group.key.labels.len()))?;
            if query.matches_group(&group.key, objects) {
                counts.extend(group.counts.iter());
            }
        }
        budget.record(5 * counts.len());
        if queries.size + size > MAX_SIZE_OF_QUERIES {
            *queries = Queries::default();
        }
        queries.size += size;
        budget.note_progress();
        let (tags, counts) = (tags.unwrap_or(smallvec![UNTAGGED]), counts.into_iter().collect());
        Ok(queries.table.insert(query.clone(), tags, counts))
    }

    /// Adds a pod to a node, or with a `sign` of -1 takes it off.
    /// Returns the steps that it took.
    pub(super) fn count_pod(
        &mut self,
        node: NodeId,
        pod: &Pod,
        sign: i32,
        objects: &Objects,
    ) -> usize {
        let (group, mut steps) = (Group::of(pod), 5 * pod.labels.len());
        let queries = self.queries.get_mut();
        if !queries.table.entries.is_empty() {
            for id in queries.table.with_any(iter::once(UNTAGGED).chain(tags_of(pod))) {
                let counted = &mut queries.table.entries[id];
                if counted.key.matches_group(&group, objects) {
                    counted.counts.add(node, sign);
                }
                let upkeep = 10 + counted.key.steps(pod.labels.len());
                steps += upkeep;
                counted.upkeep =
                    counted.upkeep.saturating_add(upkeep.try_into().unwrap_or(u32::MAX));
                if counted.upkeep > MAX_UPKEEP {
                    queries.remove(id);
                }
            }
        }
        adjust(&mut self.groups, &group, node, sign, |_| tags_of(pod).collect());
        if pod.shape.pod_terms.is_empty() {
            return steps;
        }
        self.terms_by_namespace.count(pod, sign);
        let size = pod.shape.term_steps(0);
        if pod.shape.has_long_term_list() {
            self.long_term_lists.count(&pod.shape, node, sign);
            return steps + 2 * size;
        }
        for term in &pod.shape.pod_terms {
            let tags = |terms: &Tagged<_>| {
                terms.rarest(tag_sets(&term.pods)).unwrap_or(smallvec![UNTAGGED])
            };
            adjust(&mut self.terms, term, node, sign, tags);
        }
        steps + 10 * size
    }

    /// Drops the queries that have a namespace selector. Their counts are wrong once a namespace's
    /// labels have changed.
    pub(super) fn forget_namespace_selections(&mut self) {
        let queries = self.queries.get_mut();
        let selects = |query: &Query| {
            query.matchers.iter().any(|matcher| matcher.namespace_selector.is_some())
        };
        let stale: Vec<_> = queries
            .table
            .entries
            .iter()
            .filter(|(_, counted)| selects(&counted.key))
            .map(|(id, _)| id)
            .collect();
        stale.into_iter().for_each(|id| queries.remove(id));
    }
}

impl Queries {
    fn remove(&mut self, id: usize) {
        self.size -= self.table.entries[id].key.steps(0);
        self.table.remove(id);
    }
}

impl Cluster {
    /// Calls `read` with the number of matching pods on each node.
    pub(crate) fn count_pods(
        &self,
        query: &Query,
        read: impl FnOnce(&NodeCounts),
    ) -> Result<(), OutOfBudget> {
        self.budget.charge(5 * query.matchers.len())?;
        let queries = &mut *self.selector_counts.queries.borrow_mut();
        let id = match queries.table.find(query) {
            Some(id) => id,
            None => self.selector_counts.add_query(query, queries, self)?,
        };
        let counted = &mut queries.table.entries[id];
        counted.upkeep = 0;
        read(&counted.counts);
        self.budget.check()
    }

    /// The terms of a pending pod, if they are a long list.
    pub(crate) fn long_term_list(&self, pod: &Pod) -> Option<Rc<TermList>> {
        let lists = &self.selector_counts.long_term_lists;
        pod.shape.has_long_term_list().then(|| lists.of_pending(pod))
    }

    /// Calls `read` for each group of placed pods that some of the list's terms match.
    pub(crate) fn count_matches(
        &self,
        list: &TermList,
        mut read: impl FnMut(&[MatchedTerm], &NodeCounts),
    ) -> Result<(), OutOfBudget> {
        for (_, Entry { key: group, counts, .. }) in &self.selector_counts.groups.entries {
            self.budget.charge(10 + 2 * group.labels.len().min(FEW_LABELS))?;
            if let Some(matched) = list.matching(&group.namespace, &group.labels, self)? {
                read(&matched, counts);
            }
        }
        self.budget.check()
    }

    /// The terms of a placed pod, if they are a long list.
    pub(crate) fn placed_term_list(&self, pod: &Pod) -> Option<&TermList> {
        self.selector_counts.long_term_lists.of_placed(pod)
    }

    /// Calls `read` for the terms of placed pods that match `pod` and whose key some node has.
    pub(crate) fn terms_about(
        &self,
        pod: &Pod,
        is_wanted: impl Fn(TermKind) -> bool,
        mut read: impl FnMut(&MatchedTerm, &NodeCounts),
    ) -> Result<(), OutOfBudget> {
        let SelectorCounts { terms, long_term_lists, terms_by_namespace, .. } =
            &self.selector_counts;
        let candidates = match terms.entries.is_empty() {
            true => SmallVec::new(),
            false => terms.with_any(tags_of(pod).chain([UNTAGGED])),
        };
        let steps =
            STEPS_PER_TERM * candidates.len() + STEPS_PER_LIST * long_term_lists.placed().len();
        if steps > 0 {
            self.budget.charge(steps.min(terms_by_namespace.steps(&pod.key.namespace)))?;
        }
        for id in candidates {
            let Entry { key: term, counts, .. } = &terms.entries[id];
            if is_wanted(term.kind)
                && self.objects.term_matches(term, pod)
                && self.index.has_label(&term.topology_key)
            {
                read(&MatchedTerm::of(term), counts);
            }
        }
        for (list, holders) in long_term_lists.placed() {
            let matched = list.matching(&pod.key.namespace, &pod.labels, self)?;
            let wanted = matched.iter().flat_map(|it| &**it).filter(|term| is_wanted(term.kind));
            wanted.for_each(|term| read(term, holders));
        }
        Ok(())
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
