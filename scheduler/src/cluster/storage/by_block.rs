//! Storage that each reaches a few nodes, listed for each block of nodes.
//!
//! A decision then goes through one array for 64 nodes, and matches no selector.

use crate::{NodeSet, object::Quantity};

/// What tells apart two items of the same size.
pub(super) trait Named {
    type Name: Ord + ?Sized;

    fn name(&self) -> &Self::Name;
}

pub(super) struct ByBlock<T>(Vec<Vec<Entry<T>>>);

pub(super) struct Entry<T> {
    pub(super) size: Quantity,
    /// The block's nodes that it reaches, as bits.
    pub(super) nodes: u64,
    pub(super) item: T,
}

impl<T: Named + Clone> ByBlock<T> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds an item unless it is there, or takes it out if it is. Many are best added in order.
    pub(super) fn set(&mut self, size: Quantity, item: &T, nodes: &NodeSet, member: bool) {
        for block in nodes.blocks() {
            self.0.resize_with(self.0.len().max(block.index + 1), Vec::new);
            let entries = &mut self.0[block.index];
            let place =
                entries.binary_search_by(|it| (it.size, it.item.name()).cmp(&(size, item.name())));
            match (place, member) {
                (Err(at), true) => {
                    entries.insert(at, Entry { size, nodes: block.bits, item: item.clone() });
                }
                (Ok(at), false) => _ = entries.remove(at),
                _ => {}
            }
        }
    }

    /// A block's items by size and then by name, and the place of the first that is not smaller.
    pub(super) fn of_block(&self, block: usize, least: Quantity) -> (&[Entry<T>], usize) {
        let entries = self.0.get(block).map_or(&[][..], Vec::as_slice);
        (entries, entries.partition_point(|entry| entry.size < least))
    }
}
