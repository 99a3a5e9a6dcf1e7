//! What the volume plugins ask of the cluster, indexed so that no decision looks at all pods.
//!
//! | Question | Kept as |
//! |---|---|
//! | Which volumes of a class are free, or pre-bound to a claim? | `free`, `pre_bound` |
//! | On which nodes has a driver room for a volume? | `capacities` |
//! | Which bindings are assumed for pods that are being bound? | `assumed_bindings`, `assumed_volumes` |
//! | On which nodes is a claim or an inline disk in use? | `claim_users`, `disk_users` |
//! | How many more disks does a node take? | `attached`, worked out when first asked |

mod attached;
mod by_block;
mod capacities;
mod free_volumes;
mod local_volumes;
mod multi_map;

use std::{cell::OnceCell, hash::Hash, sync::Arc};

use self::{
    attached::Attached,
    capacities::Capacities,
    free_volumes::{BySize, FreeVolumes, reach_if_local},
    multi_map::MultiMap,
};
pub(crate) use self::{
    capacities::SufficientCapacities,
    local_volumes::{LocalSearch, LocalVolumes, TakenLocally, VolumeMatch},
};
use super::{Cluster, NodeCounts, NodeId, NodeIndex, NodeSet, ObjectChange};
use crate::{
    Kind, ObjectKey, Symbol,
    intern::Map,
    object::{
        Quantity, Record,
        storage::{Attachment, Claim, ClaimUse, Class, CsiNode, Driver, Mounts, Volume},
    },
};

/// What it takes to find a local volume's node and its place among the others.
const STEPS_TO_LIST: usize = 30;

#[derive(Default)]
pub(crate) struct Storage {
    /// By class.
    free: Map<Symbol, FreeVolumes>,
    /// The volumes whose `claimRef` names a claim.
    pre_bound: MultiMap<ObjectKey, Arc<str>>,
    /// By class.
    capacities: Map<Symbol, Capacities>,
    /// By claim. A binding is listed once for each pod that relies on it.
    assumed_bindings: MultiMap<ObjectKey, AssumedBinding>,
    assumed_volumes: MultiMap<Arc<str>, ()>,
    claim_users: Map<ClaimUse, NodeCounts>,
    disk_users: Map<Symbol, NodeCounts>,
    /// By node name.
    attachments: MultiMap<Symbol, Arc<Attachment>>,
    /// By volume name, what refers to it.
    referrers: MultiMap<Arc<str>, Referrer>,
    /// By node. An entry is dropped when anything changes that it was worked out from.
    attached: Vec<OnceCell<Attached>>,
    /// The namespace of cluster-scoped objects.
    no_namespace: Symbol,
}

#[derive(PartialEq)]
enum Referrer {
    Claim(ObjectKey),
    AttachmentTo(Symbol),
}

/// What an unbound claim gets if its pod's binding succeeds. Until the API server shows it, all
/// profiles treat it as written, so that no other claim is given the same volume.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AssumedBinding {
    pub(crate) claim: ObjectKey,
    pub(crate) uid: Box<str>,
    pub(crate) target: BindingTarget,
}

/// Where a claim's volume comes from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BindingTarget {
    /// It exists, under this name.
    Volume(Arc<str>),
    /// It is provisioned for this node.
    Node(Symbol),
}

macro_rules! lookups {
    ($($name:ident: $kind:ident($record:ty);)*) => {
        $(pub(crate) fn $name(&self, name: &str) -> Option<&Arc<$record>> {
            match self.objects.get(Kind::$kind, &self.storage.no_namespace, name)? {
                Record::$kind(record) => Some(record),
                _ => None,
            }
        })*
    };
}

impl Cluster {
    lookups! {
        volume: PersistentVolume(Volume);
        storage_class: StorageClass(Class);
        csi_driver: CSIDriver(Driver);
        csi_node: CSINode(CsiNode);
    }

    pub(crate) fn volume_claim(&self, key: &ObjectKey) -> Option<&Arc<Claim>> {
        match self.objects.get(Kind::PersistentVolumeClaim, &key.namespace, &key.name)? {
            Record::PersistentVolumeClaim(claim) => Some(claim),
            _ => None,
        }
    }

    /// The volume that is pre-bound to a claim or assumed for it, and can hold it.
    pub(crate) fn volume_reserved_for(&self, claim: &Claim) -> Option<&Arc<Volume>> {
        let assumed = self.storage.assumed_targets(claim).filter_map(|target| match target {
            BindingTarget::Volume(name) => {
                self.volume(name).filter(|volume| volume.claim.is_none())
            }
            BindingTarget::Node(_) => None,
        });
        let named = self.storage.pre_bound.get(&claim.key).iter().filter_map(|it| self.volume(it));
        named
            .filter(|volume| volume.is_pre_bound_to(claim))
            .chain(assumed)
            .find(|volume| volume.can_hold(claim))
    }

    /// The smallest volume that suits this claim and is neither bound nor assumed.
    pub(crate) fn first_volume_available_to<'a>(
        &'a self,
        claim: &'a Claim,
    ) -> Option<&'a Arc<Volume>> {
        let free = self.storage.free.get(&claim.properties.class)?;
        let firsts = [&free.local, &free.shared].map(|it| self.available_among(it, claim).next());
        firsts.into_iter().flatten().min_by_key(|volume| (volume.capacity, &volume.name))
    }

    /// The volumes of a claim's class that are tied to a host, and are neither bound nor assumed.
    pub(crate) fn local_volumes_for(&self, claim: &Claim) -> Option<&LocalVolumes> {
        let free = self.storage.free.get(&claim.properties.class)?;
        let list = || {
            self.budget.record(STEPS_TO_LIST * free.local.len());
            self.budget.note_progress();
            let mut local = LocalVolumes::new();
            for volume in free.local.values().filter(|volume| !self.storage.is_assumed(volume)) {
                local.set(volume, &reach_if_local(volume, &self.index).unwrap_or_default(), true);
            }
            local
        };
        (!free.local.is_empty()).then(|| free.local_by_block.get_or_init(list))
    }

    /// The other volumes that are available and suit this claim, the smallest first.
    pub(crate) fn shared_volumes_for<'a>(
        &'a self,
        claim: &'a Claim,
    ) -> impl Iterator<Item = &'a Arc<Volume>> {
        let free = self.storage.free.get(&claim.properties.class);
        free.into_iter().flat_map(|free| self.available_among(&free.shared, claim))
    }

    /// The first of those that `serves` a node. Most volumes of other zones are not looked at.
    pub(crate) fn first_shared_volume_on<'a>(
        &'a self,
        node: NodeId,
        claim: &'a Claim,
        serves: impl Fn(&Volume) -> bool,
    ) -> Option<&'a Arc<Volume>> {
        let (free, labels) =
            (self.storage.free.get(&claim.properties.class)?, &self.node(node).labels);
        self.budget.record(3 * labels.len());
        let firsts = free
            .near(labels)
            .filter_map(|volumes| self.available_among(volumes, claim).find(|it| serves(it)));
        firsts.min_by_key(|volume| (volume.capacity, volume.name.clone()))
    }

    /// It stops short if the turn runs out of steps.
    fn available_among<'a>(
        &'a self,
        volumes: &'a BySize,
        claim: &'a Claim,
    ) -> impl Iterator<Item = &'a Arc<Volume>> {
        let smallest = (claim.request.unwrap_or_default(), Arc::default());
        let is_afforded = |volume: &&Arc<Volume>| {
            let steps = 4 + claim.access_modes.len() + claim.selector.steps(volume.labels.len());
            self.budget.charge(steps).is_ok()
        };
        let large_enough = volumes.range(smallest..).map(|(_, volume)| volume);
        large_enough
            .take_while(is_afforded)
            .filter(|it| it.suits(claim) && !self.storage.is_assumed(it))
    }

    pub(crate) fn capacities_for(
        &self,
        class: &Symbol,
        size: Quantity,
    ) -> SufficientCapacities<'_> {
        SufficientCapacities::new(self.storage.capacities.get(class), size, self)
    }

    pub(crate) fn assume_binding(&mut self, binding: &AssumedBinding) {
        self.set_assumed(binding, true);
    }

    /// Forgets an assumed binding, whether or not it was written.
    pub(crate) fn forget_binding(
        &mut self,
        binding: &AssumedBinding,
        changes: &mut Vec<ObjectChange>,
    ) {
        self.set_assumed(binding, false);
        changes.push(ObjectChange::Object(Kind::PersistentVolumeClaim, binding.claim.clone()));
        if let BindingTarget::Volume(name) = &binding.target {
            let key =
                ObjectKey { namespace: self.storage.no_namespace.clone(), name: name.clone() };
            changes.push(ObjectChange::Object(Kind::PersistentVolume, key));
        }
    }

    fn set_assumed(&mut self, binding: &AssumedBinding, is_assumed: bool) {
        self.storage.assumed_bindings.set(&binding.claim, binding.clone(), is_assumed);
        let BindingTarget::Volume(name) = &binding.target else { return };
        self.storage.assumed_volumes.set(name, (), is_assumed);
        if let Some(volume) = self.volume(name).filter(|volume| volume.is_free()).cloned() {
            self.storage.list_if_local(&volume, !self.storage.is_assumed(&volume), &self.index);
        }
    }

    /// Follows an object, of any kind, that has been stored or dropped.
    pub(super) fn index_storage(
        &mut self,
        key: &ObjectKey,
        old: Option<&Record>,
        new: Option<&Record>,
        changes: &mut Vec<ObjectChange>,
    ) {
        for (record, member) in [(old, false), (new, true)] {
            if let Some(record) = record {
                self.storage.index((key, record), member, (&self.index, &self.nodes));
            }
        }
        if let Some(Record::PersistentVolume(old)) = old
            && let Some(claim) = &old.claim
        {
            // A claim with a pre-bound volume can have no other, so a change to that volume may
            // unblock the claim's pods.
            changes.push(ObjectChange::Object(Kind::PersistentVolumeClaim, claim.key.clone()));
        }
        self.forget_attached_after(key, old, new, changes);
    }
}

impl Storage {
    /// How many volumes of a claim's class are free.
    pub(crate) fn free_count(&self, claim: &Claim) -> usize {
        self.free.get(&claim.properties.class).map_or(0, FreeVolumes::len)
    }

    pub(crate) fn is_assumed(&self, volume: &Volume) -> bool {
        !self.assumed_volumes.get(&volume.name).is_empty()
    }

    /// The node for which a claim is being provisioned, or is about to be.
    pub(crate) fn selected_node<'a>(&'a self, claim: &'a Claim) -> Option<&'a Symbol> {
        claim.selected_node.as_ref().or_else(|| {
            self.assumed_targets(claim).find_map(|target| match target {
                BindingTarget::Node(node) => Some(node),
                BindingTarget::Volume(_) => None,
            })
        })
    }

    fn assumed_targets(&self, claim: &Claim) -> impl Iterator<Item = &BindingTarget> {
        let assumed_bindings = self.assumed_bindings.get(&claim.key).iter();
        assumed_bindings.filter(|binding| binding.uid == claim.uid).map(|binding| &binding.target)
    }

    /// The nodes with pods that use a claim in this way, each with the number of those pods.
    pub(crate) fn users_of(
        &self,
        claim: &ClaimUse,
    ) -> impl Iterator<Item = (NodeId, i32)> + use<'_> {
        self.claim_users.get(claim).into_iter().flat_map(NodeCounts::iter)
    }

    /// The nodes with pods that mount an exclusive disk.
    pub(crate) fn nodes_mounting(&self, disk: &Symbol) -> impl Iterator<Item = NodeId> {
        self.disk_users.get(disk).into_iter().flat_map(NodeCounts::iter).map(|(node, _)| node)
    }

    pub(super) fn count(&mut self, node: NodeId, mounts: &Mounts, sign: i32) {
        mounts.claims.iter().for_each(|claim| count(&mut self.claim_users, claim, node, sign));
        mounts.exclusive.iter().for_each(|disk| count(&mut self.disk_users, &disk.id, node, sign));
        self.forget_attached(node);
    }

    /// Drops what was worked out from the nodes' labels.
    pub(super) fn forget_reach(&mut self) {
        self.free.values_mut().for_each(|free| _ = free.local_by_block.take());
        self.capacities.values_mut().for_each(|capacities| _ = capacities.by_block.take());
    }

    fn index(
        &mut self,
        (key, record): (&ObjectKey, &Record),
        member: bool,
        (index, nodes): (&NodeIndex, &NodeSet),
    ) {
        match record {
            Record::PersistentVolume(volume) => self.index_volume(volume, member, index),
            Record::PersistentVolumeClaim(claim) => {
                if let Some(volume) = &claim.volume {
                    self.referrers.set(volume, Referrer::Claim(claim.key.clone()), member);
                }
            }
            Record::VolumeAttachment(attachment) => {
                if let Attachment { node, volume: Some(volume), .. } = &**attachment {
                    self.referrers.set(volume, Referrer::AttachmentTo(node.clone()), member);
                    self.attachments.set(node, attachment.clone(), member);
                }
            }
            Record::CSIStorageCapacity(capacity) => {
                let capacities = self.capacities.entry(capacity.class.clone()).or_default();
                capacities.set((key, capacity), member, (index, nodes));
                if capacities.all.is_empty() {
                    self.capacities.remove(&capacity.class);
                }
            }
            _ => {}
        }
    }

    fn index_volume(&mut self, volume: &Arc<Volume>, member: bool, index: &NodeIndex) {
        if let Some(claim) = &volume.claim {
            self.pre_bound.set(&claim.key, volume.name.clone(), member);
        } else if volume.is_free() {
            let class = &volume.properties.class;
            let free = self.free.entry(class.clone()).or_default();
            free.set(volume, member);
            if free.len() == 0 {
                self.free.remove(class);
            }
            self.list_if_local(volume, member && !self.is_assumed(volume), index);
        }
    }

    /// Follows whether a free volume can be had, if its class's local volumes have been listed.
    fn list_if_local(&mut self, volume: &Arc<Volume>, is_available: bool, index: &NodeIndex) {
        let free = self.free.get_mut(&volume.properties.class);
        if let Some(local) = free.and_then(|free| free.local_by_block.get_mut())
            && let Some(nodes) = reach_if_local(volume, index)
        {
            local.set(volume, &nodes, is_available);
        }
    }
}

fn count<K: Clone + Eq + Hash>(users: &mut Map<K, NodeCounts>, key: &K, node: NodeId, sign: i32) {
    let counts = users.entry(key.clone()).or_default();
    counts.add(node, sign);
    if counts.is_empty() {
        users.remove(key);
    }
}
