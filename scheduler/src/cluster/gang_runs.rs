//! Remembers the members of a gang that have succeeded, whose pods may be deleted long before the
//! others are done. Without them, the replacement of a member that failed could never start.
//!
//! They count only for their own run, since a job that is started again needs all its members.

use std::sync::Arc;

use crate::{
    Pod, Symbol,
    object::{GroupStatus, Owner},
};

#[derive(Default)]
pub(super) struct Run {
    /// How many members have succeeded, whether or not they still exist.
    pub(super) succeeded: usize,
    /// The Job of the member that was last seen on a node. A Job does not repeat what has succeeded.
    job: Option<Owner>,
    /// Until a member is seen on a node, the controllers that the PodGroup's status named at the start.
    owners: Vec<Symbol>,
}

impl Run {
    pub(super) const NONE: Self = Self { succeeded: 0, job: None, owners: Vec::new() };

    /// Takes up the run that a PodGroup's status shows.
    pub(super) fn restore(&mut self, status: &GroupStatus) {
        (self.succeeded, self.owners) =
            (status.succeeded(), status.owners().map(Symbol::from).collect());
    }

    /// Whether one of `members` belongs to it.
    pub(super) fn goes_on<'a>(&self, mut members: impl Iterator<Item = &'a Arc<Pod>>) -> bool {
        members.any(|pod| {
            pod.node_name.is_some() && !pod.terminating
                || self.job.is_some() && pod.owner == self.job
                || pod.owner.iter().any(|it| it.kind == *"Job" && self.owners.contains(&it.name))
        })
    }

    pub(super) fn note_bound(&mut self, pod: &Pod) {
        self.owners.clear();
        self.job = pod.owner.clone().filter(|owner| owner.kind == *"Job");
    }
}
