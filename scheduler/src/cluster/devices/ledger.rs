//! Which devices are taken: by allocations that the API shows, and by those that are on their way.
//!
//! From Reserve until the watch shows its reservation, a pod holds each of its claims. A held claim
//! that is not allocated has a [`Plan`], which counts as its allocation for every pod and profile.
//!
//! A write applies only to the version of the claim that was seen, and there is one at a time. So the
//! next version tells what became of it, and until then a plan stands even if its pods are gone:
//! the write may still land.

use std::{collections::VecDeque, sync::Arc};

use crate::{
    ObjectKey,
    intern::Map,
    object::devices::{Allocation, DeviceId, ResourceClaim},
};

#[derive(Default)]
pub(crate) struct Ledger {
    /// How many allocations and plans have each device. Only other schedulers make that exceed 1.
    taken: Map<DeviceId, u32>,
    holds: Map<ObjectKey, Hold>,
    /// The claims whose holds have loosened since waiting pods were last told, and whether that
    /// freed a device.
    news: VecDeque<(ObjectKey, bool)>,
    /// Whether the change to a claim that waiting pods are being told of freed a device.
    freed: bool,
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

    /// Whether the change to a claim that is being announced freed a device.
    pub(crate) fn just_freed_a_device(&self) -> bool {
        self.freed
    }

    /// Lets a pod hold a claim, with a plan if and only if that has no allocation.
    pub(crate) fn hold(&mut self, claim: &ObjectKey, pod: &ObjectKey, plan: Option<Plan>) {
        self.take(plan.as_ref().map(|plan| &plan.allocation));
        let hold = self.holds.entry(claim.clone()).or_default();
        hold.pods.push(pod.clone());
        hold.plan = hold.plan.take().or(plan);
    }

    pub(crate) fn let_go(&mut self, claim: &ObjectKey, pod: &ObjectKey) {
        let Some(hold) = self.holds.get_mut(claim) else { return };
        hold.pods.retain(|other| other != pod);
        if let Some(freed) = self.end_if_idle(claim) {
            self.news.push_back((claim.clone(), freed));
        }
    }

    pub(crate) fn begin_write(&mut self, claim: &ObjectKey, pod: &ObjectKey) {
        self.holds.entry(claim.clone()).or_default().writer = Some(pod.clone());
    }

    /// Stops waiting for the writes that were made for some pods, as they will not land.
    pub(crate) fn forget_writes(&mut self, is_lost: impl Fn(&ObjectKey) -> bool) {
        let lost = self.holds.iter_mut().filter_map(|(claim, hold)| {
            hold.writer.take_if(|pod| is_lost(pod)).map(|_| claim.clone())
        });
        let mut claims: Vec<_> = lost.collect();
        claims.sort_unstable();
        for claim in claims {
            let freed = self.end_if_idle(&claim) == Some(true);
            self.news.push_back((claim, freed));
        }
    }

    /// The next claim to announce, although its object has not changed.
    pub(crate) fn next_news(&mut self) -> Option<ObjectKey> {
        let (claim, freed) = self.news.pop_front()?;
        self.freed = freed;
        Some(claim)
    }

    pub(super) fn update(
        &mut self,
        key: &ObjectKey,
        old: Option<&Arc<ResourceClaim>>,
        new: Option<&Arc<ResourceClaim>>,
    ) {
        let [before, after] = [old, new].map(|claim| claim?.allocation.as_deref());
        self.take(after);
        self.freed = self.give_back(before);
        let Some(hold) = self.holds.get_mut(key) else { return };
        hold.writer = None;
        let is_replaced = old.map(|claim| &claim.uid) != new.map(|claim| &claim.uid);
        let plan = hold.plan.take_if(|_| is_replaced || after.is_some());
        self.freed |= self.give_back(plan.as_ref().map(|plan| &plan.allocation));
        self.freed |= self.end_if_idle(key) == Some(true);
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
