//! What allocations, pending or written, hold of each device.

use crate::{
    Symbol,
    intern::Map,
    object::devices::{Allocation, Amount, DeviceId, Held},
};

#[derive(Default)]
pub(crate) struct Usage {
    devices: Map<DeviceId, DeviceUsage>,
    /// The devices whose usage has changed since [`Self::take_changed`].
    changed: Vec<DeviceId>,
}

#[derive(Default)]
pub(crate) struct DeviceUsage {
    /// How many allocations have all of it. Only other schedulers make that exceed 1.
    whole: u32,
    shares: u32,
    consumed: Vec<(Symbol, Amount)>,
}

impl Usage {
    /// `None` for a device of which nothing is held.
    pub(crate) fn of(&self, device: &DeviceId) -> Option<&DeviceUsage> {
        self.devices.get(device)
    }

    pub(super) fn take_changed(&mut self) -> impl Iterator<Item = DeviceId> {
        self.changed.drain(..)
    }

    /// Puts one allocation in the place of others, and returns whether that freed anything. What
    /// both hold is left alone, so that writing a pending allocation is no change.
    pub(super) fn replace<'a>(
        &mut self,
        old: impl IntoIterator<Item = &'a Allocation>,
        new: Option<&Allocation>,
    ) -> bool {
        let mut released: Vec<_> = old.into_iter().flat_map(|it| &it.held).collect();
        for held in new.into_iter().flat_map(|it| &it.held) {
            match released.iter().position(|it| *it == held) {
                Some(at) => _ = released.swap_remove(at),
                None => self.take(held),
            }
        }
        released.into_iter().fold(false, |freed, held| self.release(held) | freed)
    }

    fn take(&mut self, Held { device, share, .. }: &Held) {
        self.changed.push(device.clone());
        let usage = self.devices.entry(device.clone()).or_default();
        let Some(share) = share else { return usage.whole += 1 };
        usage.shares += 1;
        for (name, amount) in share {
            match usage.consumed.iter_mut().find(|(known, _)| known == name) {
                Some((_, total)) => *total += *amount,
                None => usage.consumed.push((name.clone(), *amount)),
            }
        }
    }

    fn release(&mut self, Held { device, share, .. }: &Held) -> bool {
        self.changed.push(device.clone());
        let Some(usage) = self.devices.get_mut(device) else { return false };
        *if share.is_some() { &mut usage.shares } else { &mut usage.whole } -= 1;
        for (name, amount) in share.iter().flatten() {
            let totals = usage.consumed.iter_mut().filter(|(known, _)| known == name);
            totals.for_each(|(_, total)| *total -= *amount);
        }
        let is_open = usage.whole == 0;
        if is_open && usage.shares == 0 {
            self.devices.remove(device);
        }
        is_open
    }
}

impl DeviceUsage {
    pub(crate) fn is_only_shared(&self) -> bool {
        self.whole == 0
    }

    pub(crate) fn consumed(&self, capacity: &Symbol) -> Amount {
        self.consumed.iter().find(|(name, _)| name == capacity).map(|it| it.1).unwrap_or_default()
    }
}
