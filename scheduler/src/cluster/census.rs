//! How many pods of each kind ask for an extended resource, whether they run or wait.

use std::collections::hash_map::Entry;

use crate::{
    Toleration,
    intern::{Interned, Map, pooled},
    object::{Amounts, List, NodeSelector, Selector, Shape},
};

/// A pod whose choice of nodes has more requirements, values and tolerations than this is left out.
const MAX_ENTRIES: usize = 128;

/// What decides on which nodes a pod has room.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodKind {
    pub(crate) requests: Amounts,
    pub(crate) choice: NodeChoice,
}
pooled!(PodKind);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeChoice {
    pub(crate) selector: Selector,
    pub(crate) affinity: Option<NodeSelector>,
    pub(crate) tolerations: List<Toleration>,
}

impl PodKind {
    fn of(shape: &Shape) -> Option<Self> {
        let terms = || shape.node_affinity.required.iter().flat_map(|it| &it.terms);
        let requirements = terms().flat_map(|term| term.on_labels.iter().chain(&term.on_name));
        let requirements = requirements.chain(shape.node_selector.requirements());
        let values: usize = requirements.map(|it| 1 + it.values.len()).sum();
        (terms().count() + values + shape.tolerations.len() <= MAX_ENTRIES).then(|| Self {
            requests: shape.requests.actual.clone(),
            choice: NodeChoice {
                selector: shape.node_selector.clone(),
                affinity: shape.node_affinity.required.clone(),
                tolerations: shape.tolerations.clone(),
            },
        })
    }
}

#[derive(Default)]
pub(crate) struct Census {
    /// The number of pods of each shape, and their kind.
    shapes: Map<Interned<Shape>, (u32, Option<Interned<PodKind>>)>,
    pub(crate) kinds: Map<Interned<PodKind>, u32>,
    /// Rises when a kind comes or goes, or its count passes a power of two.
    pub(crate) revision: u64,
}

impl Census {
    /// Adds a pod of this shape, or with a `sign` of -1 takes it out.
    #[inline]
    pub(crate) fn count(&mut self, shape: &Interned<Shape>, sign: i32) {
        if !shape.requests.extended.is_empty() && shape.gates.is_empty() {
            self.count_extended(shape, sign);
        }
    }

    /// Follows a pod whose shape may have changed.
    pub(crate) fn replace(&mut self, old: &Interned<Shape>, new: &Interned<Shape>) {
        if old != new {
            self.count(new, 1);
            self.count(old, -1);
        }
    }

    fn count_extended(&mut self, shape: &Interned<Shape>, sign: i32) {
        let new = || (0, PodKind::of(shape).map(Interned::new));
        let (pods, kind) = self.shapes.entry(shape.clone()).or_insert_with(new);
        *pods = pods.saturating_add_signed(sign);
        let kind = kind.clone();
        if *pods == 0 {
            self.shapes.remove(shape);
        }
        let Some(kind) = kind else { return };
        let before = self.kinds.get(&kind).copied().unwrap_or(0);
        let after = before.saturating_add_signed(sign);
        self.revision += u64::from(before.checked_ilog2() != after.checked_ilog2());
        match (self.kinds.entry(kind), after) {
            (Entry::Occupied(entry), 0) => _ = entry.remove(),
            (Entry::Vacant(_), 0) => {}
            (entry, _) => _ = entry.insert_entry(after),
        }
    }
}
