//! What the slices of one generation of a pool say together, whichever nodes they reach.

use smallvec::SmallVec;

use crate::{
    Symbol,
    intern::Map,
    object::devices::{Counters, Device, ResourceSlice},
};

const STEPS_PER_COUNTER_SET: usize = 8;
const STEPS_PER_COUNTER: usize = 4;

pub(super) struct Generation<'a> {
    pub(super) slices: SmallVec<[&'a ResourceSlice; 2]>,
    /// The pool has a slice of a later generation.
    pub(super) is_obsolete: bool,
    /// Two counter sets have one name, or a device consumes a counter that does not exist.
    pub(super) has_flawed_counters: bool,
    counter_sets: Map<&'a Symbol, &'a Counters>,
}

impl<'a> Generation<'a> {
    /// Those of a pool's slices that have this generation, and the steps that examining them took.
    pub(super) fn among(
        pool: impl Iterator<Item = &'a ResourceSlice>,
        generation: i64,
    ) -> (Self, usize) {
        let mut found = Self {
            slices: SmallVec::new(),
            is_obsolete: false,
            has_flawed_counters: false,
            counter_sets: Map::default(),
        };
        let mut steps = 0;
        for slice in pool {
            steps += 1 + slice.devices.len() + STEPS_PER_COUNTER_SET * slice.counter_sets.len();
            found.is_obsolete |= slice.generation > generation;
            if slice.generation == generation {
                found.slices.push(slice);
                for set in &slice.counter_sets {
                    found.has_flawed_counters |= found.counter_sets.insert(&set.set, set).is_some();
                }
            }
        }
        let mut consumers = found
            .slices
            .iter()
            .flat_map(|&slice| slice.devices.iter().map(move |device| (slice, device)));
        let all_exist = consumers.all(|(slice, device)| {
            steps += steps_for_counters(device);
            device.consumes.iter().all(|used| found.has_counters(slice, used))
        });
        found.has_flawed_counters |= !all_exist;
        (found, steps)
    }

    /// The counter set that a device of `slice` means by a name. In Kubernetes 1.34 it is in the
    /// device's own slice, and later in another of the pool.
    pub(super) fn counter_set(
        &self,
        slice: &'a ResourceSlice,
        name: &Symbol,
    ) -> Option<&'a Counters> {
        let own = slice.counter_sets.iter().find(|it| it.set == *name);
        own.or_else(|| self.counter_sets.get(name).copied())
    }

    fn has_counters(&self, slice: &'a ResourceSlice, used: &Counters) -> bool {
        let set = self.counter_set(slice, &used.set);
        set.is_some_and(|set| used.amounts.iter().all(|(name, _)| set.get(name).is_some()))
    }
}

/// What looking up everything that a device consumes takes.
pub(super) fn steps_for_counters(device: &Device) -> usize {
    let of_set = |used: &Counters| STEPS_PER_COUNTER_SET + STEPS_PER_COUNTER * used.amounts.len();
    device.consumes.iter().map(of_set).sum()
}
