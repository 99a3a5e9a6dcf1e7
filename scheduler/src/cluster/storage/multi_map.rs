//! Values by key, several to a key.

use std::{borrow::Borrow, hash::Hash};

use smallvec::SmallVec;

use crate::intern::Map;

/// Each key's values, in the order of their arrival. A value may be there more than once.
pub(super) struct MultiMap<K, V>(Map<K, SmallVec<[V; 1]>>);

impl<K, V> Default for MultiMap<K, V> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<K: Clone + Eq + Hash, V: PartialEq> MultiMap<K, V> {
    pub(super) fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> &[V]
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map_or(&[], |values| values)
    }

    /// Adds a value, or takes it out once.
    pub(super) fn set(&mut self, key: &K, value: V, member: bool) {
        let values = self.0.entry(key.clone()).or_default();
        if member {
            values.push(value);
        } else if let Some(at) = values.iter().position(|held| *held == value) {
            values.remove(at);
        }
        if values.is_empty() {
            self.0.remove(key);
        }
    }
}
