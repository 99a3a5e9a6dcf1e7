//! The devices that come free when pods end, for a search that counts on that.

use std::sync::Arc;

use super::{Devices, usage::DeviceUsage};
use crate::{
    Kind, NodeId, Pod, View,
    cluster::Cluster,
    object::devices::{Allocation, DeviceId, ResourceClaim},
};

impl Cluster {
    /// The allocated claims that only these pods use.
    pub(crate) fn claims_released_by(&self, pods: &[Arc<Pod>]) -> Vec<Arc<ResourceClaim>> {
        let mut claims: Vec<Arc<ResourceClaim>> = Vec::new();
        for pod in pods {
            let names = pod.claims.iter().filter_map(|claim| claim.name());
            let named = names.filter_map(|it| self.objects.resource_claim(&pod.key.namespace, it));
            for claim in named.chain(self.devices.extended.claims_made_for(pod)) {
                self.budget.record(10 + claims.len() + pods.len() * claim.reserved_for.len());
                if claim.allocation.is_some()
                    && claim.reserved_for.iter().all(|user| pods.iter().any(|pod| user.is(pod)))
                    && !claims.iter().any(|known| Arc::ptr_eq(known, claim))
                {
                    claims.push(claim.clone());
                }
            }
        }
        claims
    }

    /// The whole devices of those claims. One that is shared may have other users, and one that
    /// several nodes reach cannot be held for whoever counts on it.
    pub(crate) fn devices_freed_by(&self, pods: &[Arc<Pod>]) -> Vec<DeviceId> {
        let claims = self.claims_released_by(pods);
        let local = claims.iter().flat_map(|it| &it.allocation).filter(|it| it.node().is_some());
        let whole = local.flat_map(|it| &it.held).filter(|held| held.share.is_none());
        whole.map(|held| held.device.clone()).collect()
    }

    /// Whether a claim still holds devices of a node for pods that have left it. Its controller frees
    /// them a moment after the pods are gone.
    pub(crate) fn is_releasing_devices(&self, node: NodeId) -> bool {
        let (name, pods) = (&self.node(node).name, self.pods_on(node));
        self.objects.keys(Kind::ResourceClaim).any(|key| {
            self.budget.record(10);
            self.objects.resource_claim(&key.namespace, &key.name).is_some_and(|claim| {
                claim.allocation.as_deref().and_then(Allocation::node) == Some(name)
                    && !claim.reserved_for.is_empty()
                    && !claim.reserved_for.iter().any(|user| pods.iter().any(|pod| user.is(pod)))
            })
        })
    }
}

impl Devices {
    /// Stops counting the devices of one allocation as taken, and starts counting those of another.
    pub(in crate::cluster) fn replace_usage(
        &mut self,
        old: Option<&Allocation>,
        new: Option<&Allocation>,
    ) {
        self.allocations.usage.replace(old, new);
        self.note_allocations();
    }
}

impl<'a> View<'a> {
    /// `None` for a device of which nothing is held.
    pub(crate) fn usage_of(self, device: &DeviceId) -> Option<&'a DeviceUsage> {
        let is_freed = self.overlay.is_some_and(|it| it.freed_devices.contains(device));
        self.devices().allocations.usage.of(device).filter(|_| !is_freed)
    }
}
