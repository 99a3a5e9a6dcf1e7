//! The cluster that files describe, with what Kubernetes would add to their objects.
//!
//! A snapshot's objects have been through an API server; manifests have not. For those, this module
//! stands in for the API server (defaults, admission) and the controllers (workloads' pods, their
//! claims). An object with a `uid` is taken to have been through both.

mod admission;
mod builder;
mod change;
mod claims;
mod contents;
mod edit;
mod inventory;
mod kinds;
mod spelling;
mod times;
mod timing;
mod warnings;
mod workload_kinds;
mod workloads;

use std::path::Path;

use self::{builder::Builder, inventory::Inventory, warnings::Warnings};
pub(crate) use self::{
    builder::WhatIf,
    change::{Change, Origin, Plan, Recipe, Rollout},
    contents::{Cluster, ClusterPod},
    inventory::TargetCluster,
    timing::DURATION,
    workload_kinds::{Strategy, WORKLOADS, WorkloadKind},
    workloads::Slot,
};
use super::Message;

impl Cluster {
    pub(crate) fn read_in(
        target: TargetCluster,
        paths: &[impl AsRef<Path>],
        what_if: WhatIf,
    ) -> Result<Self, Message> {
        let mut warnings = Warnings::default();
        let inventory = Inventory::read(target, paths, &mut warnings)?;
        let mut builder = Builder::new(inventory, warnings)?;
        builder.build(what_if)?;
        Ok(builder.cluster)
    }
}
