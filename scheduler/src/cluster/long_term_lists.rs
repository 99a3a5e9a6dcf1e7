//! The affinity terms of pods that have very many.
//!
//! A pod can hold thousands of terms that reach every namespace. Matched one by one, or followed as
//! queries, they would slow every other pod down. So they are matched as a whole, once for all pods
//! that they cannot tell apart.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use super::{Cluster, NodeCounts, NodeId};
use crate::{
    Labels, Pod, Symbol,
    budget::{OutOfBudget, WorkBudget},
    intern::{Interned, Map},
    object::{Operator, PodTerm, Selector, Shape, TermKind},
};

/// Terms that take more steps to match than this, as some 25 do, are a long list.
const MAX_STEPS_OF_SHORT_LIST: usize = 128;
/// Past each of these limits all are dropped, which bounds memory. A pending pod's list is matched
/// against all placed pods, so it needs more answers.
const MAX_ANSWERS_IF_PLACED: usize = 512;
const MAX_ANSWERS_IF_PENDING: usize = 100_000;
const MAX_PENDING_LISTS: usize = 8;
/// Picking out of up to so many labels those that a list reads is not charged.
pub(super) const FEW_LABELS: usize = 32;

impl Shape {
    pub(crate) fn has_long_term_list(&self) -> bool {
        self.pod_terms.len() > MAX_STEPS_OF_SHORT_LIST
            || self.term_steps(0) > MAX_STEPS_OF_SHORT_LIST
    }
}

/// Terms of one kind and topology key that match a pod.
pub(crate) struct MatchedTerm {
    pub(crate) kind: TermKind,
    pub(crate) key: Symbol,
    pub(crate) times: i32,
}

impl MatchedTerm {
    pub(crate) fn of(term: &PodTerm) -> Self {
        Self { kind: term.kind, key: term.topology_key.clone(), times: 1 }
    }
}

#[derive(Default)]
pub(super) struct LongTermLists {
    /// With how many pods hold each on each node.
    placed: Map<Interned<Shape>, (TermList, NodeCounts)>,
    pending: RefCell<Map<Interned<Shape>, Rc<TermList>>>,
}

pub(crate) struct TermList {
    shape: Interned<Shape>,
    /// The rule for namespace selectors depends on it.
    is_pending: bool,
    /// Worked out when the list is first matched, so that a turn pays for it.
    mentions: OnceCell<Mentions>,
    answers: RefCell<Answers>,
}

/// What a list's terms name.
struct Mentions {
    /// `None` if a term selects namespaces.
    namespaces: Option<HashSet<Symbol>>,
    /// The values for each label.
    labels: Map<Symbol, HashSet<Symbol>>,
    /// Whether a term compares numbers, and so tells apart values that it does not name.
    compares: bool,
}

#[derive(Default)]
struct Answers {
    /// The revision of the nodes' label keys for which they hold.
    keys_revision: u64,
    by_subject: Map<Subject, Rc<[MatchedTerm]>>,
}

/// All that a list's terms read of a pod.
#[derive(PartialEq, Eq, Hash)]
struct Subject {
    namespace: Symbol,
    namespace_labels: Option<Labels>,
    /// `None` stands for any value that no term names, such as the index of a Job's pod.
    labels: Vec<(Symbol, Option<Symbol>)>,
}

impl LongTermLists {
    /// Adds a pod to a node, or with a `sign` of -1 takes it off.
    pub(super) fn count(&mut self, shape: &Interned<Shape>, node: NodeId, sign: i32) {
        let new = || (TermList::new(shape, false), NodeCounts::default());
        let (_, holders) = self.placed.entry(shape.clone()).or_insert_with(new);
        holders.add(node, sign);
        if holders.is_empty() {
            self.placed.remove(shape);
        }
    }

    pub(super) fn placed(&self) -> impl ExactSizeIterator<Item = &(TermList, NodeCounts)> {
        self.placed.values()
    }

    pub(super) fn of_placed(&self, pod: &Pod) -> Option<&TermList> {
        self.placed.get(&pod.shape).map(|(list, _)| list)
    }

    pub(super) fn of_pending(&self, pod: &Pod) -> Rc<TermList> {
        let mut lists = self.pending.borrow_mut();
        if lists.len() == MAX_PENDING_LISTS && !lists.contains_key(&pod.shape) {
            lists.clear();
        }
        let new = || Rc::new(TermList::new(&pod.shape, true));
        lists.entry(pod.shape.clone()).or_insert_with(new).clone()
    }
}

impl Mentions {
    fn of(shape: &Shape, budget: &WorkBudget) -> Self {
        let matchers = || shape.pod_terms.iter().map(|term| &term.pods);
        let names_all = matchers().all(|matcher| matcher.namespace_selector.is_none());
        let namespaces = matchers().flat_map(|matcher| &matcher.namespaces);
        let namespaces = namespaces.inspect(|_| budget.record(3)).cloned();
        let (mut labels, mut compares) = (Map::<_, HashSet<_>>::default(), false);
        let selectors = matchers().filter_map(|matcher| matcher.selector.as_ref());
        for requirement in selectors.flat_map(|selector| selector.requirements()) {
            budget.record(2 + 3 * requirement.values.len());
            labels
                .entry(requirement.key.clone())
                .or_default()
                .extend(requirement.values.iter().cloned());
            compares |= matches!(requirement.operator, Operator::Gt | Operator::Lt);
        }
        budget.note_progress();
        Self { namespaces: names_all.then(|| namespaces.collect()), labels, compares }
    }

    /// What the terms can tell of a pod's labels. It goes through the shorter of the two lists.
    fn among(&self, labels: &Labels) -> Vec<(Symbol, Option<Symbol>)> {
        let told = |key: &Symbol, value: &Symbol, named: &HashSet<Symbol>| {
            (key.clone(), (self.compares || named.contains(value)).then(|| value.clone()))
        };
        if labels.len() <= self.labels.len().max(FEW_LABELS) {
            labels
                .iter()
                .filter_map(|(key, value)| Some(told(key, value, self.labels.get(key)?)))
                .collect()
        } else {
            self.labels
                .iter()
                .filter_map(|(key, named)| Some(told(key, labels.value(key)?, named)))
                .collect()
        }
    }
}

impl TermList {
    fn new(shape: &Interned<Shape>, is_pending: bool) -> Self {
        Self {
            shape: shape.clone(),
            is_pending,
            mentions: OnceCell::new(),
            answers: RefCell::default(),
        }
    }

    /// The terms that match a pod, and whose key some node has. `None` stands for none.
    pub(crate) fn matching(
        &self,
        namespace: &Symbol,
        labels: &Labels,
        cluster: &Cluster,
    ) -> Result<Option<Rc<[MatchedTerm]>>, OutOfBudget> {
        let Cluster { objects, index, budget, .. } = cluster;
        let mentions = self.mentions.get_or_init(|| Mentions::of(&self.shape, budget));
        if mentions.namespaces.as_ref().is_some_and(|named| !named.contains(namespace)) {
            return budget.check().map(|()| None);
        }
        budget.charge(8 * labels.len().min(mentions.labels.len()).saturating_sub(FEW_LABELS))?;
        let subject = Subject {
            namespace: namespace.clone(),
            namespace_labels: objects.namespace_labels(namespace).cloned(),
            labels: mentions.among(labels),
        };
        let answers = &mut *self.answers.borrow_mut();
        if answers.keys_revision != index.keys_revision {
            *answers = Answers { keys_revision: index.keys_revision, ..Answers::default() };
        }
        if let Some(known) = answers.by_subject.get(&subject) {
            return Ok(Some(known.clone()));
        }

        budget.charge(self.shape.term_steps(labels.len()))?;
        let accepts = |selector: &Selector| match self.is_pending {
            true => objects.pending_pod_reaches(namespace, selector),
            false => objects.namespace_matches(namespace, selector),
        };
        let terms = self.shape.pod_terms.iter().filter(|term| index.has_label(&term.topology_key));
        let matched = summed(terms.filter(|term| term.pods.matches(namespace, labels, accepts)));
        let most = if self.is_pending { MAX_ANSWERS_IF_PENDING } else { MAX_ANSWERS_IF_PLACED };
        if answers.by_subject.len() == most {
            answers.by_subject.clear();
        }
        answers.by_subject.insert(subject, matched.clone());
        budget.note_progress();
        Ok(Some(matched))
    }
}

/// At most three entries for each key, since preferences of any weight count as so many of weight 1.
fn summed<'a>(terms: impl Iterator<Item = &'a PodTerm>) -> Rc<[MatchedTerm]> {
    let mut sums = BTreeMap::<_, i32>::new();
    for term in terms {
        let (kind, times) = match term.kind {
            TermKind::Preferred(weight) => (TermKind::Preferred(1), weight),
            required => (required, 1),
        };
        let sum = sums.entry((&term.topology_key, kind)).or_default();
        *sum = sum.saturating_add(times);
    }
    let sums = sums.into_iter();
    sums.map(|((key, kind), times)| MatchedTerm { kind, key: key.clone(), times }).collect()
}
