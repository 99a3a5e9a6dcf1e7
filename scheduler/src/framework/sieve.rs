//! The nodes that are still in the running, as a filter narrows them.

use std::fmt::Display;

use super::{Diagnosis, Severity};
use crate::{NodeId, NodeSet, Symbol};

/// The nodes that have passed every filter so far.
///
/// A filter gives a reason with each rejection. Reasons are only formatted when they are needed, so
/// pass them as literals or with `format_args!`.
#[doc(alias = "FeasibleNodes")]
pub struct Sieve<'a> {
    nodes: &'a mut NodeSet,
    record: Option<Record<'a>>,
}

struct Record<'a> {
    plugin: &'a Symbol,
    /// The nodes with which this filter began.
    offered: NodeSet,
    diagnosis: &'a mut Diagnosis,
}

impl<'a> Sieve<'a> {
    pub(super) fn new(
        nodes: &'a mut NodeSet,
        plugin: &'a Symbol,
        diagnosis: Option<&'a mut Diagnosis>,
    ) -> Self {
        let record =
            diagnosis.map(|diagnosis| Record { plugin, offered: nodes.clone(), diagnosis });
        Self { nodes, record }
    }

    /// The nodes that are left.
    pub fn nodes(&self) -> &NodeSet {
        self.nodes
    }

    /// Rejects, of the nodes that are left, those for which `rejects` is true.
    pub fn reject_if(
        &mut self,
        severity: Severity,
        reason: impl Display,
        mut rejects: impl FnMut(NodeId) -> bool,
    ) {
        self.narrow(severity, reason, |nodes| nodes.retain(|node| !rejects(node)));
    }

    /// Rejects the nodes that `narrow` takes out of those that are left.
    pub fn narrow(
        &mut self,
        severity: Severity,
        reason: impl Display,
        narrow: impl FnOnce(&mut NodeSet),
    ) {
        let before = self.record.as_ref().map(|_| self.nodes.clone());
        self.narrow_from(before, severity, reason, narrow);
    }

    /// As [`Self::narrow`], for a filter that reports all of a node's faults: the reason is also
    /// given to nodes that this filter has already rejected.
    pub fn narrow_also(
        &mut self,
        severity: Severity,
        reason: impl Display,
        narrow: impl FnOnce(&mut NodeSet),
    ) {
        let before = self.record.as_ref().map(|record| record.offered.clone());
        self.narrow_from(before, severity, reason, narrow);
    }

    /// Whether reasons are being collected. While not, a filter can skip work that only refines them.
    pub fn wants_reasons(&self) -> bool {
        self.record.is_some()
    }

    fn narrow_from(
        &mut self,
        before: Option<NodeSet>,
        severity: Severity,
        reason: impl Display,
        narrow: impl FnOnce(&mut NodeSet),
    ) {
        let Some((mut rejected, record)) = before.zip(self.record.as_mut()) else {
            return narrow(self.nodes);
        };
        let mut kept = rejected.clone();
        narrow(&mut kept);
        if kept == rejected {
            return;
        }
        rejected.subtract(&kept);
        self.nodes.subtract(&rejected);
        record.diagnosis.reject(record.plugin, severity, reason, &rejected);
    }
}
