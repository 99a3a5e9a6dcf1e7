//! A few entries, of which the one that was used longest ago makes way for a new one.

/// The most recently used comes first. Entries are found by a test rather than by a key, since some
/// callers' notion of alike has no hash.
pub(crate) struct Recent<T, const CAPACITY: usize>(Vec<T>);

impl<T, const CAPACITY: usize> Default for Recent<T, CAPACITY> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const CAPACITY: usize> Recent<T, CAPACITY> {
    /// `make` gets the entry that the new one displaces, if any, and may use its memory again.
    pub(crate) fn find_or_insert(
        &mut self,
        is_wanted: impl FnMut(&T) -> bool,
        make: impl FnOnce(Option<T>) -> T,
    ) -> &mut T {
        let entries = &mut self.0;
        let at = entries.iter().position(is_wanted).unwrap_or_else(|| {
            let displaced = if entries.len() == CAPACITY { entries.pop() } else { None };
            entries.push(make(displaced));
            entries.len() - 1
        });
        entries[..=at].rotate_right(1);
        &mut entries[0]
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.0.retain(keep);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_that_was_used_longest_ago_makes_way() {
        let (mut recent, mut made) = (Recent::<char, 2>::default(), Vec::new());
        for wanted in "abacab".chars() {
            let make = |displaced| {
                made.push((wanted, displaced));
                wanted
            };
            assert_eq!(*recent.find_or_insert(|it| *it == wanted, make), wanted);
        }
        assert_eq!(made, [('a', None), ('b', None), ('c', Some('b')), ('b', Some('c'))]);
    }
}
