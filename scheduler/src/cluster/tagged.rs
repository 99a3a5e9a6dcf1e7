//! Counts per node under keys that can be looked up by tag.

use std::{collections::BTreeSet, hash::Hash};

use slab::Slab;
use smallvec::SmallVec;

use super::NodeCounts;
use crate::intern::Map;

/// A hash of something that a key has, such as a label. Two things may share one, so a lookup can
/// return too much, never too little.
pub(super) type Tag = u64;
pub(super) type Tags = SmallVec<[Tag; 1]>;

pub(super) struct Entry<K> {
    pub(super) key: K,
    pub(super) counts: NodeCounts,
    /// For a query, the steps spent on following it since it was last asked for.
    pub(super) upkeep: u32,
    tags: Tags,
}

pub(super) struct Tagged<K> {
    pub(super) entries: Slab<Entry<K>>,
    ids: Map<K, usize>,
    by_tag: BTreeSet<(Tag, usize)>,
}

impl<K> Default for Tagged<K> {
    fn default() -> Self {
        Self { entries: Slab::new(), ids: Map::default(), by_tag: BTreeSet::new() }
    }
}

impl<K: Clone + Eq + Hash> Tagged<K> {
    pub(super) fn find(&self, key: &K) -> Option<usize> {
        self.ids.get(key).copied()
    }

    pub(super) fn insert(&mut self, key: K, tags: Tags, counts: NodeCounts) -> usize {
        let id = self.entries.vacant_key();
        self.by_tag.extend(tags.iter().map(|tag| (*tag, id)));
        self.ids.insert(key.clone(), id);
        self.entries.insert(Entry { key, counts, upkeep: 0, tags })
    }

    pub(super) fn remove(&mut self, id: usize) {
        let entry = self.entries.remove(id);
        self.ids.remove(&entry.key);
        for tag in entry.tags {
            self.by_tag.remove(&(tag, id));
        }
    }

    /// The entries that have any of `tags`, each once.
    pub(super) fn with_any(&self, tags: impl IntoIterator<Item = Tag>) -> SmallVec<[usize; 8]> {
        let mut ids: SmallVec<_> = tags.into_iter().flat_map(|tag| self.with(tag)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Of several choices of tags, one that few entries have.
    pub(super) fn rarest(&self, choices: impl Iterator<Item = Tags>) -> Option<Tags> {
        /// Counting stops here. Choices with this many entries are all poor, and finding the best
        /// of them could cost more than it saves.
        const COUNTED: usize = 256;
        choices.min_by_key(|tags| tags.iter().flat_map(|tag| self.with(*tag)).take(COUNTED).count())
    }

    fn with(&self, tag: Tag) -> impl Iterator<Item = usize> {
        self.by_tag.range((tag, 0)..=(tag, usize::MAX)).map(|(_, id)| *id)
    }
}
