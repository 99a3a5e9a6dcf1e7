//! Which devices are taken: by allocations that the API shows, and by those that are on their way.
//!
//! From Reserve until the watch shows its reservation, a pod holds each of its claims. A held claim
//! that is not allocated has a [`Plan`], which counts as its allocation for every pod and profile.
//!
//! A write applies only to the version of the claim that was seen, and there is one at a time. So the
//! next version tells what became of it, and until then a plan stands even if its pods are gone:
//! the write may still land.

use std::sync::Arc;

use crate::{
    Kind, ObjectKey,
    cluster::ObjectChange,
    intern::Map,
    object::devices::{Allocation, DeviceId, ResourceClaim},
};

#[derive(Default)]
pub(crate) struct Ledger {
    /// How many allocations and plans have each device. Only other schedulers make that exceed 1.
    taken: Map<DeviceId, u32>,
    holds: Map<ObjectKey, Hold>,
}

/// An allocation that is yet to be written.
pub(crate) struct Plan {
    pub(crate) allocation: Allocation,
    /// As `status.allocation`.
    pub(crate) json: serde_json::Value,
}

#[derive(Default)]
struct Hold {
    pods: Vec<ObjectKey>,
    plan: Option<Plan>,
    /// The pod for which the version at hand has been written to.
    writer: Option<ObjectKey>,
}

impl Ledger {
    pub(crate) fn is_taken(&self, device: &DeviceId) -> bool {
        self.taken.contains_key(device)
    }

    pub(crate) fn is_held(&self, claim: &ObjectKey) -> bool {
        self.holds.contains_key(claim)
    }

    pub(crate) fn plan(&self, claim: &ObjectKey) -> Option<&Plan> {
        self.holds.get(claim)?.plan.as_ref()
    }

    /// What a claim has been given, here or in the API.
    pub(crate) fn allocation<'a>(&'a self, claim: &'a ResourceClaim) -> Option<&'a Allocation> {
        claim.allocation.as_deref().or_else(|| Some(&self.plan(&claim.key)?.allocation))
    }

    pub(crate) fn writer(&self, claim: &ObjectKey) -> Option<&ObjectKey> {
        self.holds.get(claim)?.writer.as_ref()
    }

    /// Lets a pod hold a claim, with a plan if and only if that has no allocation.
    pub(crate) fn hold(&mut self, claim: &ObjectKey, pod: &ObjectKey, plan: Option<Plan>) {
        self.take(plan.as_ref().map(|plan| &plan.allocation));
        let hold = self.holds.entry(claim.clone()).or_default();
        hold.pods.push(pod.clone());
        hold.plan = hold.plan.take().or(plan);
    }

    pub(crate) fn let_go(
        &mut self,
        claim: &ObjectKey,
        pod: &ObjectKey,
        changes: &mut Vec<ObjectChange>,
    ) {
        let Some(hold) = self.holds.get_mut(claim) else { return };
        hold.pods.retain(|other| other != pod);
        if let Some(freed) = self.end_if_idle(claim) {
            changes.extend(loosened(claim.clone(), freed));
        }
    }

    pub(crate) fn begin_write(&mut self, claim: &ObjectKey, pod: &ObjectKey) {
        self.holds.entry(claim.clone()).or_default().writer = Some(pod.clone());
    }

    /// Stops waiting for the writes that were made for some pods, as they will not land.
    pub(crate) fn forget_writes(
        &mut self,
        is_lost: impl Fn(&ObjectKey) -> bool,
    ) -> Vec<ObjectChange> {
        let lost = self.holds.iter_mut().filter_map(|(claim, hold)| {
            hold.writer.take_if(|pod| is_lost(pod)).map(|_| claim.clone())
        });
        let mut claims: Vec<_> = lost.collect();
        claims.sort_unstable();
        let end = |claim| {
            let freed = self.end_if_idle(&claim) == Some(true);
            loosened(claim, freed)
        };
        claims.into_iter().flat_map(end).collect()
    }

    /// Follows a claim's new version, and returns whether that freed a device.
    pub(super) fn update(
        &mut self,
        key: &ObjectKey,
        old: Option<&Arc<ResourceClaim>>,
        new: Option<&Arc<ResourceClaim>>,
    ) -> bool {
        let [before, after] = [old, new].map(|claim| claim?.allocation.as_deref());
        self.take(after);
        let mut freed = self.give_back(before);
        let Some(hold) = self.holds.get_mut(key) else { return freed };
        hold.writer = None;
        let is_replaced = old.map(|claim| &claim.uid) != new.map(|claim| &claim.uid);
        let plan = hold.plan.take_if(|_| is_replaced || after.is_some());
        freed |= self.give_back(plan.as_ref().map(|plan| &plan.allocation));
        freed | (self.end_if_idle(key) == Some(true))
    }

    /// Ends a hold that neither a pod nor a write needs, and tells whether that freed a device.
    fn end_if_idle(&mut self, claim: &ObjectKey) -> Option<bool> {
        self.holds.get(claim).filter(|hold| hold.pods.is_empty() && hold.writer.is_none())?;
        let plan = self.holds.remove(claim)?.plan;
        Some(self.give_back(plan.as_ref().map(|plan| &plan.allocation)))
    }

    fn take(&mut self, allocation: Option<&Allocation>) {
        for device in allocation.into_iter().flat_map(|it| &it.occupied) {
            *self.taken.entry(device.clone()).or_default() += 1;
        }
    }

    /// Returns whether any device became free.
    fn give_back(&mut self, allocation: Option<&Allocation>) -> bool {
        let mut freed = false;
        for device in allocation.into_iter().flat_map(|it| &it.occupied) {
            match self.taken.get_mut(device) {
                Some(count @ 2..) => *count -= 1,
                _ => freed |= self.taken.remove(device).is_some(),
            }
        }
        freed
    }
}

/// What waiting pods must be told when a pod or a write no longer holds a claim.
fn loosened(claim: ObjectKey, freed_a_device: bool) -> impl Iterator<Item = ObjectChange> {
    let freed = freed_a_device.then_some(ObjectChange::DevicesFreed);
    [ObjectChange::Object(Kind::ResourceClaim, claim)].into_iter().chain(freed)
}
