//! What is left of the counters of a node's pools, and of the capacities of its shared devices.
//!
//! Both are amounts that picks draw on, so the search keeps them in one array.

use std::ptr;

use super::{
    generation::steps_for_counters,
    pools::{Pool, STEPS_PER_DEVICE},
    steps::{SearchError, SearchSteps},
};
use crate::{
    Symbol, View,
    intern::Map,
    object::devices::{Amount, Counters, Device, PoolId, ResourceSlice, Subrequest},
};

/// Amounts, each with the index in [`Supply::remaining`] from which it is taken.
pub(super) type Draws = Vec<(usize, Amount)>;

#[derive(Default)]
pub(super) struct Supply<'a> {
    pub(super) remaining: Vec<Amount>,
    /// Where the amounts of each counter set begin. Two slices of Kubernetes 1.34 may each have a
    /// set of one name, so a set is known by its address.
    counter_sets: Map<*const Counters, usize>,
    /// Where the capacities of each shared device begin. In an invalid pool two have one name.
    shared_devices: Map<*const Device, usize>,
    /// For each pool whose allocated devices have been subtracted, whether they exceed a counter.
    is_overdrawn: Map<&'a PoolId, bool>,
}

impl<'a> Supply<'a> {
    /// What allocating a device takes from its pool's counters, unless they cannot give it at all.
    pub(super) fn counter_draws(
        &mut self,
        pool: &Pool<'a>,
        slice: &'a ResourceSlice,
        device: &Device,
        view: View<'_>,
        steps: &mut SearchSteps,
    ) -> Result<Option<Draws>, SearchError> {
        if device.consumes.is_empty() {
            return Ok(Some(Draws::new()));
        }
        if !self.is_overdrawn.contains_key(pool.id) {
            let is_overdrawn = self.subtract_allocated(pool, view, steps)?;
            self.is_overdrawn.insert(pool.id, is_overdrawn);
        }
        steps.spend(STEPS_PER_DEVICE + steps_for_counters(device))?;
        Ok(self
            .locate(pool, slice, device)
            .collect::<Option<_>>()
            .filter(|_| !self.is_overdrawn[pool.id]))
    }

    /// What a subrequest takes from the capacities of a device, in their order, unless the device
    /// cannot meet it. Nothing is taken from a device that is not shared.
    pub(super) fn capacity_draws(
        &mut self,
        device: &'a Device,
        subrequest: &Subrequest,
        view: View<'_>,
        steps: &mut SearchSteps,
    ) -> Result<Option<Draws>, SearchError> {
        if !device.is_shared && subrequest.capacity.is_empty() {
            return Ok(Some(Draws::new()));
        }
        steps.spend(device.capacity.len() * (STEPS_PER_DEVICE + subrequest.capacity.len()))?;
        let has = |(name, amount): &(Symbol, Amount)| {
            device.capacity.iter().any(|(own, it)| own == name && *amount <= it.value.into())
        };
        if !subrequest.capacity.iter().all(has) {
            return Ok(None);
        }
        if !device.is_shared {
            return Ok(Some(Draws::new()));
        }

        let start = *self.shared_devices.entry(ptr::from_ref(device)).or_insert_with(|| {
            let (start, usage) =
                (self.remaining.len(), view.devices().allocations.usage.of(&device.id));
            self.remaining.extend(device.capacity.iter().map(|(name, capacity)| {
                let mut left = Amount::from(capacity.value);
                left -= usage.map(|usage| usage.consumed(name)).unwrap_or_default();
                left
            }));
            start
        });
        let draws = device.capacity.iter().zip(start..).map(|((name, capacity), index)| {
            let requested = subrequest.capacity.iter().find(|(other, _)| other == name);
            Some((index, capacity.consumed_by(requested.map(|(_, amount)| *amount))?))
        });
        Ok(draws.collect::<Option<Draws>>().filter(|draws| covers(&self.remaining, draws)))
    }

    fn subtract_allocated(
        &mut self,
        pool: &Pool<'a>,
        view: View<'_>,
        steps: &mut SearchSteps,
    ) -> Result<bool, SearchError> {
        let start = self.remaining.len();
        for set in pool.generation.slices.iter().flat_map(|slice| &slice.counter_sets) {
            steps.spend(STEPS_PER_DEVICE + set.amounts.len())?;
            self.counter_sets.insert(ptr::from_ref(set), self.remaining.len());
            self.remaining.extend(set.amounts.iter().map(|(_, amount)| *amount));
        }
        for slice in &pool.generation.slices {
            steps.spend(1 + STEPS_PER_DEVICE * slice.devices.len())?;
            for device in slice.devices.iter().filter(|device| view.usage_of(&device.id).is_some())
            {
                steps.spend(steps_for_counters(device))?;
                let draws: Draws = self.locate(pool, slice, device).flatten().collect();
                draws.into_iter().for_each(|(index, amount)| self.remaining[index] -= amount);
            }
        }
        Ok(self.remaining[start..].iter().any(|left| left.is_negative()))
    }

    /// Each counter that a device consumes, or `None` for one that does not exist.
    fn locate(
        &self,
        pool: &Pool<'a>,
        slice: &'a ResourceSlice,
        device: &Device,
    ) -> impl Iterator<Item = Option<(usize, Amount)>> {
        device.consumes.iter().flat_map(move |used| {
            let set = pool.generation.counter_set(slice, &used.set);
            let start = set.and_then(|set| self.counter_sets.get(&ptr::from_ref(set)));
            used.amounts.iter().map(move |(name, amount)| {
                Some((start? + set?.amounts.iter().position(|(own, _)| own == name)?, *amount))
            })
        })
    }
}

pub(super) fn covers(remaining: &[Amount], draws: &[(usize, Amount)]) -> bool {
    draws.iter().all(|(index, amount)| remaining[*index] >= *amount)
}
