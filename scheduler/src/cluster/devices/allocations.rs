//! Which devices are taken, either by allocations that the API shows or by pending ones.
//!
//! From Reserve until the watch shows a pod's reservation, each of its claims is assumed. An
//! assumed claim that is not allocated has a [`PendingAllocation`], which counts as its allocation
//! for every pod and profile.
//!
//! A claim has one write in flight at a time, which applies only to the version that was seen, so
//! the next version shows whether it succeeded. Until then the pending allocation stays even if its
//! pods are gone. Otherwise its devices could go to another claim while the write still lands.

use std::{collections::BTreeSet, sync::Arc};

use super::Usage;
use crate::{
    Kind, ObjectKey,
    cluster::ObjectChange,
    intern::Map,
    object::devices::{Allocation, ResourceClaim},
};

#[derive(Default)]
pub(crate) struct Allocations {
    pub(crate) usage: Usage,
    assumed_claims: Map<ObjectKey, AssumedClaim>,
    /// The claims whose present allocation has not met its binding conditions in time.
    overdue: BTreeSet<ObjectKey>,
}

/// An allocation that is yet to be written.
pub(crate) struct PendingAllocation {
    pub(crate) allocation: Allocation,
    /// As `status.allocation`.
    pub(crate) json: serde_json::Value,
}

#[derive(Default)]
struct AssumedClaim {
    pods: Vec<ObjectKey>,
    pending: Option<PendingAllocation>,
    /// The pod on whose behalf the claim's current version is being written.
    writer: Option<ObjectKey>,
}

impl Allocations {
    /// Whether no write to the claim is under way, and only such pods have assumed it, if any have.
    pub(crate) fn is_assumed_only_by(
        &self,
        claim: &ObjectKey,
        is_such: impl Fn(&ObjectKey) -> bool,
    ) -> bool {
        let assumed = self.assumed_claims.get(claim);
        assumed.is_none_or(|it| it.writer.is_none() && it.pods.iter().all(is_such))
    }

    pub(crate) fn is_overdue(&self, claim: &ObjectKey) -> bool {
        self.overdue.contains(claim)
    }

    /// The claim must have an allocation in the API.
    pub(crate) fn mark_overdue(&mut self, claim: ObjectKey) {
        self.overdue.insert(claim);
    }

    pub(crate) fn pending_allocation(&self, claim: &ObjectKey) -> Option<&PendingAllocation> {
        self.assumed_claims.get(claim)?.pending.as_ref()
    }

    /// A claim's allocation in the API, or else its pending one.
    pub(crate) fn allocation<'a>(&'a self, claim: &'a ResourceClaim) -> Option<&'a Allocation> {
        claim
            .allocation
            .as_deref()
            .or_else(|| Some(&self.pending_allocation(&claim.key)?.allocation))
    }

    pub(crate) fn writer(&self, claim: &ObjectKey) -> Option<&ObjectKey> {
        self.assumed_claims.get(claim)?.writer.as_ref()
    }

    pub(super) fn assume(
        &mut self,
        claim: &ObjectKey,
        pod: &ObjectKey,
        pending: Option<PendingAllocation>,
    ) {
        self.usage.replace([], pending.as_ref().map(|pending| &pending.allocation));
        let assumed = self.assumed_claims.entry(claim.clone()).or_default();
        assumed.pods.push(pod.clone());
        assumed.pending = assumed.pending.take().or(pending);
    }

    pub(super) fn forget(
        &mut self,
        claim: &ObjectKey,
        pod: &ObjectKey,
        changes: &mut Vec<ObjectChange>,
    ) {
        let Some(assumed) = self.assumed_claims.get_mut(claim) else { return };
        assumed.pods.retain(|other| other != pod);
        if let Some(freed) = self.forget_if_unused(claim) {
            changes.extend(changes_after_forgetting(claim.clone(), freed));
        }
    }

    pub(crate) fn begin_write(&mut self, claim: &ObjectKey, pod: &ObjectKey) {
        self.assumed_claims.entry(claim.clone()).or_default().writer = Some(pod.clone());
    }

    pub(super) fn forget_writes(
        &mut self,
        is_lost: impl Fn(&ObjectKey) -> bool,
    ) -> Vec<ObjectChange> {
        let lost = self.assumed_claims.iter_mut().filter_map(|(claim, assumed)| {
            assumed.writer.take_if(|pod| is_lost(pod)).map(|_| claim.clone())
        });
        let mut claims: Vec<_> = lost.collect();
        claims.sort_unstable();
        let end = |claim| {
            let freed = self.forget_if_unused(&claim) == Some(true);
            changes_after_forgetting(claim, freed)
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
        if before != after {
            self.overdue.remove(key);
        }
        // A claim for extended resources is assumed before it exists.
        let is_replaced = old.is_some_and(|old| new.is_none_or(|new| new.uid != old.uid));
        let pending = self.assumed_claims.get_mut(key).and_then(|assumed| {
            assumed.writer = None;
            assumed.pending.take_if(|_| is_replaced || after.is_some())
        });
        let superseded = before.into_iter().chain(pending.as_ref().map(|it| &it.allocation));
        let freed = self.usage.replace(superseded, after);
        freed | (self.forget_if_unused(key) == Some(true))
    }

    /// Forgets an assumed claim that no pod or write needs any more, and returns whether that freed
    /// a device. Returns `None` if nothing was forgotten.
    fn forget_if_unused(&mut self, claim: &ObjectKey) -> Option<bool> {
        self.assumed_claims
            .get(claim)
            .filter(|assumed| assumed.pods.is_empty() && assumed.writer.is_none())?;
        let pending = self.assumed_claims.remove(claim)?.pending;
        Some(self.usage.replace(pending.as_ref().map(|pending| &pending.allocation), None))
    }
}

/// The changes that waiting pods must be told of when a pod or a write no longer needs a claim.
fn changes_after_forgetting(
    claim: ObjectKey,
    freed_a_device: bool,
) -> impl Iterator<Item = ObjectChange> {
    let freed = freed_a_device.then_some(ObjectChange::DevicesFreed);
    [ObjectChange::Object(Kind::ResourceClaim, claim)].into_iter().chain(freed)
}
