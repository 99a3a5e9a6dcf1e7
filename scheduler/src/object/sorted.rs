//! Looks names up in lists that are usually short, and that a tenant can make very long.

use crate::Symbol;

/// Up to this length, comparing all addresses is quicker than comparing a few texts.
const SHORT: usize = 64;

/// The value of `name` among pairs that are sorted by their names.
#[inline]
pub(super) fn value_of<'a, T>(pairs: &'a [(Symbol, T)], name: &Symbol) -> Option<&'a T> {
    let at = if pairs.len() <= SHORT {
        pairs.iter().position(|(other, _)| other == name)
    } else {
        pairs.binary_search_by(|(other, _)| other.cmp(name)).ok()
    };
    Some(&pairs[at?].1)
}
