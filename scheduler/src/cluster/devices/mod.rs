//! Devices: which exist, by node, and which are taken.

mod allocations;
mod slices;

use std::sync::Arc;

pub(crate) use self::{
    allocations::{Allocations, PendingAllocation},
    slices::{SliceEntry, SliceIndex},
};
use super::{ObjectChange, Objects, View};
use crate::{
    Kind, Symbol,
    object::{
        Record,
        devices::{DeviceClass, ResourceClaim, ResourceSlice},
    },
};

#[derive(Default)]
pub(crate) struct Devices {
    pub(crate) slices: SliceIndex,
    pub(crate) allocations: Allocations,
}

impl Devices {
    /// Follows a record that has been added, changed or dropped.
    pub(super) fn update(
        &mut self,
        old: Option<&Record>,
        new: Option<&Record>,
        changes: &mut Vec<ObjectChange>,
    ) {
        match new.or(old) {
            Some(Record::ResourceSlice(_)) => {
                self.slices.update(old.and_then(as_slice), new.and_then(as_slice))
            }
            Some(Record::ResourceClaim(claim)) => {
                let freed = self.allocations.update(
                    &claim.key,
                    old.and_then(as_claim),
                    new.and_then(as_claim),
                );
                changes.extend(freed.then_some(ObjectChange::DevicesFreed));
            }
            _ => {}
        }
    }
}

fn as_slice(record: &Record) -> Option<&Arc<ResourceSlice>> {
    if let Record::ResourceSlice(slice) = record { Some(slice) } else { None }
}

fn as_claim(record: &Record) -> Option<&Arc<ResourceClaim>> {
    if let Record::ResourceClaim(claim) = record { Some(claim) } else { None }
}

impl Objects {
    pub(crate) fn resource_claim(
        &self,
        namespace: &Symbol,
        name: &str,
    ) -> Option<&Arc<ResourceClaim>> {
        self.get(Kind::ResourceClaim, namespace, name).and_then(as_claim)
    }

    pub(crate) fn device_class(&self, name: &str) -> Option<&Arc<DeviceClass>> {
        match self.get(Kind::DeviceClass, &Symbol::default(), name)? {
            Record::DeviceClass(class) => Some(class),
            _ => None,
        }
    }
}

impl<'a> View<'a> {
    pub(crate) fn devices(self) -> &'a Devices {
        &self.cluster.devices
    }
}
