//! The disks that each node has, against its drivers' limits.
//!
//! Which disk a pod's claim stands for changes with the claim, its volume and its class. So a node's
//! disks are worked out when a pod first asks, and forgotten when one of those changes.

use std::{cell::OnceCell, sync::Arc};

use smallvec::SmallVec;

use super::{Referrer, Storage};
use crate::{
    Behavior, Kind, NodeId, ObjectKey, Symbol, View,
    cluster::{Cluster, ObjectChange},
    intern::Map,
    object::{
        Record,
        storage::{Claim, ClaimUse, Disk, Handle, InTree, Mounts},
    },
};

/// One node's disks, for the drivers that have a limit there.
#[derive(Default)]
pub(super) struct Attached {
    drivers: SmallVec<[DriverDisks; 1]>,
    /// How many more disks each of them takes at least, if there are any.
    least_room: Option<i64>,
    /// Portworx is the only in-tree plugin whose disks, in earlier releases, count just on nodes
    /// that mark it as migrated.
    counts_portworx: bool,
}

struct DriverDisks {
    name: Symbol,
    limit: i64,
    disks: Map<Handle, Holders>,
}

/// What keeps a disk on a node.
#[derive(Clone, Copy, Default)]
struct Holders {
    mounts: i32,
    attachment: bool,
}

impl Holders {
    fn exist(self) -> bool {
        self.mounts > 0 || self.attachment
    }
}

impl Attached {
    fn driver_index(&self, disk: &Disk) -> Option<usize> {
        let counts = self.counts_portworx || disk.in_tree != Some(InTree::Portworx);
        self.drivers.iter().position(|driver| counts && driver.name == disk.driver)
    }
}

impl DriverDisks {
    /// Whether `wanted` stays within the limit, once `shifts` is added to each disk's number of
    /// mounts.
    fn can_attach(&self, wanted: &[&Handle], shifts: &Map<Handle, i32>) -> bool {
        let held = |handle: &Handle| self.disks.get(handle).copied().unwrap_or_default();
        let shifted = |handle: &Handle| {
            let holders = held(handle);
            Holders { mounts: holders.mounts + shifts.get(handle).unwrap_or(&0), ..holders }
        };
        let gained =
            shifts.keys().map(|it| i64::from(shifted(it).exist()) - i64::from(held(it).exist()));
        let used = self.disks.len() as i64 + gained.sum::<i64>();
        // As in kube-scheduler, a disk that is attached and that no pod mounts is counted again.
        let new = wanted.iter().filter(|handle| shifted(handle).mounts == 0).count() as i64;
        new == 0 || used + new <= self.limit
    }
}

impl View<'_> {
    /// Whether a node can attach these disks, of which no two are the same.
    #[inline]
    pub(crate) fn can_attach(self, node: NodeId, disks: &[Disk]) -> bool {
        let cluster = self.cluster;
        let attached =
            cluster.storage.attached[node.index()].get_or_init(|| cluster.count_attached(node));
        self.overlay.is_none() && attached.least_room.is_none_or(|room| room >= disks.len() as i64)
            || self.can_each_driver_attach(node, attached, disks)
    }

    fn can_each_driver_attach(self, node: NodeId, attached: &Attached, disks: &[Disk]) -> bool {
        let cluster = self.cluster;
        let overlay = self.overlay.filter(|overlay| overlay.node == node);
        attached.drivers.iter().enumerate().all(|(at, driver)| {
            if overlay.is_none() && (driver.disks.len() + disks.len()) as i64 <= driver.limit {
                return true;
            }
            let mounts =
                overlay.iter().flat_map(|it| it.changes()).flat_map(|(pod, _)| &pod.mounts);
            let steps = 2 * disks.len() + 20 * mounts.map(|mounts| mounts.len()).sum::<usize>();
            if cluster.budget.charge(steps).is_err() {
                return false;
            }
            let is_of_driver = |disk: &Disk| attached.driver_index(disk) == Some(at);
            let mut shifts = Map::default();
            for (pod, sign) in overlay.iter().flat_map(|overlay| overlay.changes()) {
                let disks = pod.mounts.iter().flat_map(|mounts| cluster.disks_of(mounts));
                disks
                    .filter(is_of_driver)
                    .for_each(|it| *shifts.entry(it.handle).or_default() += sign);
            }
            let wanted: SmallVec<[_; 4]> =
                disks.iter().filter(|disk| is_of_driver(disk)).map(|disk| &disk.handle).collect();
            driver.can_attach(&wanted, &shifts)
        })
    }
}

impl Cluster {
    /// The disks that a pod needs, as far as its claims are known.
    pub(crate) fn disks_of(&self, mounts: &Mounts) -> impl Iterator<Item = Disk> {
        let claims = mounts.claims.iter().filter_map(|claim| self.volume_claim(&claim.key));
        claims.filter_map(|claim| self.disk_of(claim)).chain(mounts.disks.iter().cloned())
    }

    fn disk_of(&self, claim: &Claim) -> Option<Disk> {
        match claim.volume.as_ref().and_then(|name| self.volume(name)) {
            Some(volume) => volume.disk.clone(),
            None => {
                self.storage_class(&claim.properties.class)?.disk(Handle::Future(claim.key.clone()))
            }
        }
    }

    fn count_attached(&self, node: NodeId) -> Attached {
        let name = &self.node(node).name;
        let Some(csi_node) = self.csi_node(name) else { return Attached::default() };
        let limited = csi_node.drivers.iter().filter_map(|driver| {
            let (limit, disks) = (driver.limit()?, Map::default());
            Some(DriverDisks { name: driver.name.clone(), limit, disks })
        });
        let mut attached = Attached {
            drivers: limited.collect(),
            least_room: None,
            counts_portworx: self.release.has(Behavior::CountsPortworxEverywhere)
                || csi_node.migrated.contains(&InTree::Portworx),
        };
        let mounts = self.pods_on(node).iter().filter_map(|pod| pod.mounts.as_deref());
        for disk in mounts.flat_map(|mounts| self.disks_of(mounts)) {
            if let Some(at) = attached.driver_index(&disk) {
                attached.drivers[at].disks.entry(disk.handle).or_default().mounts += 1;
            }
        }
        for attachment in self.storage.attachments.get(name) {
            let volume = attachment.volume.as_ref().and_then(|name| self.volume(name));
            let disk = volume.and_then(|it| it.disk.as_ref()).filter(|it| it.in_tree.is_none());
            let driver =
                attached.drivers.iter_mut().find(|driver| driver.name == attachment.driver);
            if let Some((disk, driver)) = disk.zip(driver) {
                driver.disks.entry(disk.handle.clone()).or_default().attachment = true;
            }
        }
        let rooms =
            attached.drivers.iter().map(|it| it.limit.saturating_sub(it.disks.len() as i64));
        Attached { least_room: rooms.min(), ..attached }
    }

    /// Forgets the disks of the nodes to which an object's change matters.
    pub(super) fn forget_attached_after(
        &mut self,
        key: &ObjectKey,
        old: Option<&Record>,
        new: Option<&Record>,
        changes: &mut Vec<ObjectChange>,
    ) {
        use Record::{PersistentVolume, PersistentVolumeClaim};
        let same_disk = match old.zip(new) {
            Some((PersistentVolume(old), PersistentVolume(new))) => old.disk == new.disk,
            Some((PersistentVolumeClaim(old), PersistentVolumeClaim(new))) => {
                old.volume == new.volume && old.properties == new.properties
            }
            _ => false,
        };
        let (mut direct, mut indirect) = (Vec::new(), Vec::new());
        for record in old.into_iter().chain(new).filter(|_| !same_disk) {
            match record {
                Record::StorageClass(_) => self.storage.forget_all_attached(),
                Record::CSINode(_) => direct.extend(self.id(&key.name().into())),
                Record::VolumeAttachment(attachment) => direct.extend(self.id(&attachment.node)),
                PersistentVolumeClaim(_) => indirect.extend(self.storage.nodes_with(key)),
                PersistentVolume(_) => {
                    for referrer in self.storage.referrers.get(&key.name) {
                        match referrer {
                            Referrer::Claim(key) => indirect.extend(self.storage.nodes_with(key)),
                            Referrer::AttachmentTo(node) => indirect.extend(self.id(node)),
                        }
                    }
                }
                _ => {}
            }
        }
        direct.iter().chain(&indirect).for_each(|node| self.storage.forget_attached(*node));
        // A change to another pod's claim or volume can free a slot, but a waiting pod's hint looks
        // only at its own. So the change is also announced as one of the node's CSINode.
        indirect.dedup();
        for node in indirect {
            let name = Arc::from(self.node(node).name());
            let key = ObjectKey { namespace: self.storage.no_namespace.clone(), name };
            changes.push(ObjectChange::Object(Kind::CSINode, key));
        }
    }
}

impl Storage {
    pub(in crate::cluster) fn forget_all_attached(&mut self) {
        self.attached.fill_with(OnceCell::new);
    }

    pub(in crate::cluster) fn forget_attached(&mut self, node: NodeId) {
        if self.attached.len() <= node.index() {
            self.attached.resize_with(node.index() + 1, OnceCell::new);
        }
        self.attached[node.index()].take();
    }

    fn nodes_with(&self, claim: &ObjectKey) -> impl Iterator<Item = NodeId> {
        let uses = [false, true].map(|ephemeral| ClaimUse { key: claim.clone(), ephemeral });
        uses.into_iter().flat_map(|claim| self.users_of(&claim)).map(|(node, _)| node)
    }
}
