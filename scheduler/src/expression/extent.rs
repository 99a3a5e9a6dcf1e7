//! How large a value can be, whatever its type.

use smallvec::SmallVec;

/// Copying or comparing this many bytes counts as one operation.
const BYTES_PER_UNIT: u64 = 64;

/// An upper bound on a value's size. The default is that of a number. Arithmetic saturates.
#[derive(Clone, Debug, Default)]
pub(super) struct Extent {
    /// The most entries at each level of maps or lists, outermost first.
    lengths: SmallVec<[u64; 4]>,
    /// The most bytes in any string or key.
    pub(super) text: u64,
    /// It may hold a list or a map that the expression has made. Those of its inputs are shared,
    /// not copied, and are searched by key.
    is_constructed: bool,
}

impl Extent {
    pub(super) fn new(lengths: &[u64], text: u64) -> Self {
        Self { lengths: lengths.into(), text, is_constructed: false }
    }

    /// A new list or map with `len` entries of this extent.
    pub(super) fn repeated(self, len: u64) -> Self {
        Self { is_constructed: true, ..self.in_record(len) }
    }

    /// An input's record with `len` fields of this extent.
    pub(super) fn in_record(mut self, len: u64) -> Self {
        self.lengths.insert(0, len);
        self
    }

    /// How many entries it has.
    pub(super) fn len(&self) -> u64 {
        self.lengths.first().copied().unwrap_or(0)
    }

    /// Any of its elements, keys or values.
    pub(super) fn entry(&self) -> Self {
        Self { lengths: self.lengths.get(1..).unwrap_or_default().into(), ..*self }
    }

    /// A value that is this or the other.
    pub(super) fn or(mut self, other: &Self) -> Self {
        self.lengths.resize(self.lengths.len().max(other.lengths.len()), 0);
        self.lengths.iter_mut().zip(&other.lengths).for_each(|(own, it)| *own = *it.max(own));
        self.text = self.text.max(other.text);
        self.is_constructed |= other.is_constructed;
        self
    }

    /// Two strings or two lists, one after the other.
    pub(super) fn followed_by(&self, other: &Self) -> Self {
        let mut both = self.clone().or(other);
        if let Some(len) = both.lengths.first_mut() {
            *len = self.len().saturating_add(other.len());
        }
        Self { text: self.text.saturating_add(other.text), ..both }
    }

    /// How many values it holds at its deepest level.
    pub(super) fn leaves(&self) -> u64 {
        self.lengths.iter().fold(1, |count, len| count.saturating_mul(*len.max(&1)))
    }

    /// The cost of copying it, or of looking for an entry.
    pub(super) fn copy_weight(&self) -> u64 {
        if self.is_constructed { self.weight() } else { Self::new(&[], self.text).weight() }
    }

    /// The cost of reading all of it.
    pub(super) fn weight(&self) -> u64 {
        self.leaves().saturating_mul(1 + self.text / BYTES_PER_UNIT)
    }
}
