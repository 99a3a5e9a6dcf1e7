//! The kinds of pods that ask for one resource, and which of them fit in some room.

use std::{cmp::Reverse, collections::BTreeSet};

use super::kind_set::{KindSet, MAX_KINDS};
use crate::{
    NodeSet, Symbol, TaintEffect, View,
    cluster::{NodeChoice, PerNode, PodKind},
    intern::{Interned, Map, hash_of},
    object::{Amounts, CPU, MEMORY},
};

/// The scored resource, cpu, memory, and up to three others that the kinds ask for.
pub(super) const DIMENSIONS: usize = 6;
pub(super) type Vector = [i64; DIMENSIONS];

#[derive(Default)]
pub(super) struct Mix {
    pub(super) kinds: Vec<Interned<PodKind>>,
    /// What each kind requests of the scored resource.
    pub(super) requests: Vec<i64>,
    pub(super) resources: Vec<Symbol>,
    /// For each resource, the distinct requests in rising order, and for each number of those that are
    /// met the kinds that ask for no more.
    steps: Vec<(Vec<i64>, Vec<KindSet>)>,
}

/// The commonest kinds that ask for a resource. Their order depends on nothing but themselves.
pub(super) fn kinds_for(resource: &Symbol, view: View<'_>) -> Vec<Interned<PodKind>> {
    let all = &view.cluster.census.kinds;
    view.cluster.budget.record(10 * all.len());
    let asking = all.iter().filter(|(kind, _)| kind.requests.get(resource) > 0);
    let mut kinds: Vec<_> =
        asking.map(|(kind, count)| (Reverse(count.checked_ilog2()), hash_of(kind), kind)).collect();
    if kinds.len() > MAX_KINDS {
        kinds.select_nth_unstable_by_key(MAX_KINDS, |(count, hash, _)| (*count, *hash));
        kinds.truncate(MAX_KINDS);
    }
    kinds.sort_unstable_by_key(|(_, hash, _)| *hash);
    kinds.into_iter().map(|(.., kind)| kind.clone()).collect()
}

impl Mix {
    pub(super) fn new(resource: &Symbol, kinds: Vec<Interned<PodKind>>, view: View<'_>) -> Self {
        let mut resources = vec![resource.clone(), CPU.clone(), MEMORY.clone()];
        let asked = kinds.iter().flat_map(|kind| kind.requests.iter()).map(|(name, _)| name);
        let is_other = |name: &&Symbol| {
            !resources.contains(name) && view.cluster.resources.column(name).is_some()
        };
        let others = BTreeSet::from_iter(asked.filter(is_other).cloned());
        resources.extend(others.into_iter().take(DIMENSIONS - resources.len()));

        let steps_of = |resource: &Symbol| {
            let mut requests: Vec<_> =
                kinds.iter().map(|it| it.requests.get(resource)).zip(0..).collect();
            requests.sort_unstable();
            let (mut amounts, mut sets, mut met) =
                (Vec::new(), vec![KindSet::default()], KindSet::default());
            for alike in requests.chunk_by(|one, next| one.0 == next.0) {
                alike.iter().for_each(|(_, kind)| met.insert(*kind));
                amounts.push(alike[0].0);
                sets.push(met);
            }
            (amounts, sets)
        };
        let steps = resources.iter().map(steps_of).collect();
        let requests = kinds.iter().map(|kind| kind.requests.get(resource)).collect();
        Self { kinds, requests, resources, steps }
    }

    pub(super) fn vector(&self, amounts: &Amounts) -> Vector {
        std::array::from_fn(|at| self.resources.get(at).map_or(0, |it| amounts.get(it)))
    }

    /// Those of `kinds` of which a pod fits in `free`.
    pub(super) fn fitting(&self, mut kinds: KindSet, free: &Vector) -> KindSet {
        for ((amounts, sets), free) in self.steps.iter().zip(free) {
            kinds &= &sets[amounts.partition_point(|amount| amount <= free)];
        }
        kinds
    }

    /// For each node, the kinds that select it and tolerate its taints.
    pub(super) fn admitted(&self, view: View<'_>) -> PerNode<KindSet> {
        let mut by_choice = Map::<&NodeChoice, KindSet>::default();
        for (at, kind) in self.kinds.iter().enumerate() {
            by_choice.entry(&kind.choice).or_default().insert(at);
        }
        let mut admitted = PerNode::<KindSet>::new(view.cluster.blocks);
        for (choice, kinds) in by_choice {
            let nodes = chosen_by(choice, view);
            view.cluster.budget.record(nodes.len() / 2);
            nodes.iter().for_each(|node| admitted[node] |= &kinds);
        }
        admitted
    }
}

fn chosen_by(choice: &NodeChoice, view: View<'_>) -> NodeSet {
    let mut nodes = view.nodes().clone();
    view.keep_labelled(&choice.selector, &mut nodes);
    choice.affinity.iter().for_each(|affinity| view.keep_matching(affinity, &mut nodes));
    view.cluster.budget.record(view.taints().len() * (2 + choice.tolerations.len()));
    for (taint, tainted) in view.taints() {
        let keeps_out = matches!(taint.effect(), TaintEffect::NoSchedule | TaintEffect::NoExecute);
        if keeps_out && !choice.tolerations.iter().any(|it| it.tolerates(taint)) {
            nodes.subtract(tainted);
        }
    }
    nodes
}
