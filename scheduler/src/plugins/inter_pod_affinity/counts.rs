//! Counts of pods by topology key, and how a dry run's pods shift them.
//!
//! A pod may have thousands of terms, each with a key of its own. So keys are found by hash, those
//! that no node has are left out, and each kind of pod is matched against the terms only once.

use std::{cell::RefCell, hash::Hash, rc::Rc};

use crate::{Symbol, View, intern::Map, plugins::domain_counts::DomainCounts};

#[derive(Default)]
pub(super) struct CountsByKey {
    /// In the order in which their keys were first asked for.
    all: Vec<DomainCounts>,
    places: Map<Symbol, usize>,
}

impl CountsByKey {
    pub(super) fn clear(&mut self) {
        self.all.clear();
        self.places.clear();
    }

    pub(super) fn all(&self) -> &[DomainCounts] {
        &self.all
    }

    pub(super) fn get(&self, key: &Symbol) -> Option<&DomainCounts> {
        Some(&self.all[*self.places.get(key)?])
    }

    /// The counts for a key, unless no node has it.
    pub(super) fn entry(&mut self, key: &Symbol, view: View<'_>) -> Option<&mut DomainCounts> {
        let at = match self.places.get(key) {
            Some(at) => *at,
            None if view.cluster.index.has_label(key) => {
                self.places.insert(key.clone(), self.all.len());
                self.all.push(DomainCounts::new(view, key));
                self.all.len() - 1
            }
            None => return None,
        };
        Some(&mut self.all[at])
    }

    pub(super) fn has_any(&self) -> bool {
        self.all.iter().any(|counts| counts.counts.iter().any(|count| *count != 0))
    }
}

/// For each topology key that some node has, how many terms with it match.
pub(super) type Matches = Rc<[(Symbol, i64)]>;

/// The matches of each kind `K` of pod that the dry runs of one cycle have met.
pub(super) struct MatchCache<K>(RefCell<Map<K, Matches>>);

impl<K> Default for MatchCache<K> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash> MatchCache<K> {
    pub(super) fn clear(&mut self) {
        self.0.get_mut().clear();
    }

    pub(super) fn get(&self, kind: K, find: impl FnOnce() -> Matches) -> Matches {
        self.0.borrow_mut().entry(kind).or_insert_with(find).clone()
    }
}

/// `keys` gives the key of each term that matches.
pub(super) fn tally<'a>(keys: impl Iterator<Item = &'a Symbol>, view: View<'_>) -> Matches {
    let mut counts: Map<&Symbol, i64> = Map::default();
    let keys = keys.filter(|key| view.cluster.index.has_label(key));
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts.into_iter().map(|(key, count)| (key.clone(), count)).collect()
}
