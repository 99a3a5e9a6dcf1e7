//! Devices: which exist, by node, and which are taken.

mod allocations;
mod extended;
mod journal;
mod matches;
mod releases;
mod slices;
mod taint_rules;
mod usage;

use std::sync::Arc;

pub(crate) use self::{
    allocations::{Allocations, PendingAllocation},
    extended::ExtendedResources,
    journal::Journal,
    matches::Matches,
    slices::{SliceEntry, SliceIndex},
    taint_rules::TaintRules,
    usage::Usage,
};
use super::{ObjectChange, Objects, View};
use crate::{
    Kind, Node, ObjectKey, Pod, Symbol,
    object::{
        Record,
        devices::{DeviceClass, DeviceTaintRule, PoolId, ResourceClaim, ResourceSlice},
    },
};

#[derive(Default)]
pub(crate) struct Devices {
    pub(crate) slices: SliceIndex,
    pub(crate) allocations: Allocations,
    pub(crate) taint_rules: TaintRules,
    pub(crate) extended: ExtendedResources,
    pub(crate) journal: Journal,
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
                let [old, new] = [old, new].map(|record| record.and_then(as_slice));
                self.slices.update(old, new, &mut self.journal);
            }
            Some(Record::ResourceClaim(claim)) => {
                let [old, new] = [old, new].map(|record| record.and_then(as_claim));
                self.extended.update_claim(old, new);
                let freed = self.allocations.update(&claim.key, old, new);
                changes.extend(freed.then_some(ObjectChange::DevicesFreed));
                self.note_allocations();
            }
            Some(Record::DeviceTaintRule(_)) => {
                let [old, new] = [old, new].map(|record| record.and_then(as_rule));
                self.taint_rules.update(old, new);
                old.into_iter().chain(new).for_each(|rule| self.note_rule(rule));
            }
            Some(Record::DeviceClass(_)) => {
                self.extended.update_class(old.and_then(as_class), new.and_then(as_class));
                self.journal.note_all();
            }
            _ => {}
        }
    }

    /// Follows a node. Its labels decide which slices reach it, and its index may have been
    /// another node's.
    pub(super) fn update_node(&mut self, old: Option<&Node>, new: Option<&Node>) {
        if self.slices.is_empty() {
            self.journal.note_all();
        } else if let Some(new) = new.filter(|new| old.is_none_or(|old| old.labels != new.labels)) {
            self.journal.note_node(&new.name);
        }
    }

    /// Assumes that a pod uses a claim. `pending` must be set if and only if the claim has no
    /// allocation yet.
    pub(crate) fn assume(
        &mut self,
        claim: &ObjectKey,
        pod: &ObjectKey,
        pending: Option<PendingAllocation>,
    ) {
        self.allocations.assume(claim, pod, pending);
        self.note_allocations();
    }

    pub(crate) fn forget(
        &mut self,
        claim: &ObjectKey,
        pod: &ObjectKey,
        changes: &mut Vec<ObjectChange>,
    ) {
        self.allocations.forget(claim, pod, changes);
        self.note_allocations();
    }

    /// Stops waiting for the writes that were made for some pods, as they will not land.
    pub(crate) fn forget_writes(
        &mut self,
        is_lost: impl Fn(&ObjectKey) -> bool,
    ) -> Vec<ObjectChange> {
        let changes = self.allocations.forget_writes(is_lost);
        self.note_allocations();
        changes
    }

    fn note_allocations(&mut self) {
        let mut pools: Vec<_> = self.allocations.usage.take_changed().map(|it| it.pool).collect();
        pools.dedup();
        pools.iter().for_each(|pool| self.slices.note_pool(pool, &mut self.journal));
    }

    fn note_rule(&mut self, rule: &DeviceTaintRule) {
        match rule.selector.as_ref().and_then(|it| it.driver.clone().zip(it.pool.clone())) {
            Some((driver, name)) => {
                self.slices.note_pool(&PoolId { driver, name }, &mut self.journal)
            }
            None => self.journal.note_all(),
        }
    }
}

fn as_slice(record: &Record) -> Option<&Arc<ResourceSlice>> {
    if let Record::ResourceSlice(slice) = record { Some(slice) } else { None }
}

fn as_class(record: &Record) -> Option<&Arc<DeviceClass>> {
    if let Record::DeviceClass(class) = record { Some(class) } else { None }
}

fn as_rule(record: &Record) -> Option<&Arc<DeviceTaintRule>> {
    if let Record::DeviceTaintRule(rule) = record { Some(rule) } else { None }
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
        self.get(Kind::DeviceClass, &Symbol::default(), name).and_then(as_class)
    }
}

impl<'a> View<'a> {
    pub(crate) fn devices(self) -> &'a Devices {
        &self.cluster.devices
    }

    /// Whether a claim was made for the pod, or one of its own is allocated.
    pub(crate) fn holds_devices(self, pod: &Pod) -> bool {
        let names = pod.claims.iter().filter_map(|claim| claim.name());
        let mut own =
            names.filter_map(|it| self.cluster.objects.resource_claim(&pod.key.namespace, it));
        own.any(|claim| claim.allocation.is_some())
            || self.devices().extended.claims_made_for(pod).next().is_some()
    }
}
