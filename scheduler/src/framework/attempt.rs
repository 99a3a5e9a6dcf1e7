//! What a PostFilter plugin is given.

use std::{cell::RefCell, collections::BTreeSet, sync::Arc};

use super::{Diagnosis, PluginError, PostFilter, Rejection, Severity, Turn, filtering::Filters};
use crate::{NodeId, NodeSet, Pod, Symbol, Time, View, cluster::Overlay, preemption::Candidate};

/// An attempt in which no node took the pod, and the means to try nodes again without some pods.
pub struct Attempt<'a> {
    filters: Filters<'a>,
    diagnosis: &'a Diagnosis,
    turn: &'a Turn<'a>,
    /// The plugins that stood in the way of a dry run. A cure of theirs may let preemption work.
    pub(super) objectors: RefCell<BTreeSet<Symbol>>,
    /// The candidates among which a plan was chosen. Extenders may prefer another.
    pub(crate) alternatives: RefCell<Vec<Candidate>>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(filters: Filters<'a>, diagnosis: &'a Diagnosis, turn: &'a Turn<'a>) -> Self {
        Self {
            filters,
            diagnosis,
            turn,
            objectors: RefCell::default(),
            alternatives: RefCell::default(),
        }
    }

    /// The pod.
    pub fn pod(&self) -> &'a Pod {
        self.filters.pod
    }

    /// The cluster.
    pub fn view(&self) -> View<'a> {
        self.filters.cluster.view()
    }

    /// When the attempt began.
    pub fn now(&self) -> Time {
        self.turn.now
    }

    /// A random number from the engine's seed, the same throughout the attempt.
    pub fn random(&self) -> u64 {
        self.turn.random
    }

    /// The node that is held for the pod since an earlier preemption.
    pub fn nominated_node(&self) -> Option<NodeId> {
        self.filters.cluster.id(self.turn.nominated?)
    }

    /// Why a node was rejected.
    pub fn rejections(&self, node: NodeId) -> impl Iterator<Item = &'a Rejection> {
        self.diagnosis.rejections_of(node)
    }

    /// Whether evicting pods could overturn a node's rejection.
    pub fn severity(&self, node: NodeId) -> Severity {
        if self.diagnosis.unresolvable.contains(node) {
            Severity::Unresolvable
        } else {
            Severity::Resolvable
        }
    }

    /// The nodes whose rejection evicting pods could overturn.
    pub fn resolvable_nodes(&self) -> NodeSet {
        let mut nodes = self.view().nodes().clone();
        nodes.subtract(&self.diagnosis.unresolvable);
        nodes
    }

    /// The dry run: whether `node` would take the pod once `removed`, which are pods of that node,
    /// are gone. Every filter runs, with and without the pods that are nominated to the node.
    pub fn fits_without(&self, node: NodeId, removed: &[Arc<Pod>]) -> Result<bool, PluginError> {
        self.filters.passes(Overlay::without(node, removed), None).map_err(PluginError::new)
    }

    /// As [`Self::fits_without`], but it gives the reasons, of which there are none if the pod fits.
    pub fn rejections_without(
        &self,
        node: NodeId,
        removed: &[Arc<Pod>],
    ) -> Result<Vec<Rejection>, PluginError> {
        let diagnose = |overlay| {
            let mut why = Diagnosis::default();
            self.filters.passes(overlay, Some(&mut why)).map_err(PluginError::new)?;
            let plugins = why.rejections.keys().map(|rejection| rejection.plugin.clone());
            self.objectors.borrow_mut().extend(plugins);
            Ok(Vec::from_iter(why.rejections.into_keys()))
        };
        let overlay = Overlay::without(node, removed);
        let rejections = diagnose(overlay)?;
        let has_ports = |pod: &Pod| !pod.shape.host_ports.is_empty();
        let may_share = has_ports(self.pod()) && removed.iter().any(|pod| has_ports(pod));
        if rejections.is_empty() || !may_share {
            return Ok(rejections);
        }
        // kube-scheduler overlooks a port's second holder, and so names the next filter that fails.
        let theirs = diagnose(Overlay { frees_shared_ports: true, ..overlay })?;
        Ok(if theirs.is_empty() { rejections } else { theirs })
    }

    /// Lets a plan through only if its victims are on its node and evicting them makes room.
    pub(super) fn vet(&self, answer: PostFilter) -> Result<PostFilter, PluginError> {
        if let PostFilter::Preempt(plan) = &answer {
            let (view, node, victims) = (self.view(), plan.node(), plan.victims());
            let is_victim = |pod: &&Arc<Pod>| victims.iter().any(|victim| Arc::ptr_eq(victim, pod));
            let are_there = view.nodes().contains(node)
                && view.pods_on(node).filter(is_victim).count() == victims.len();
            if !are_there || victims.is_empty() || !self.fits_without(node, victims)? {
                return Err(PluginError::new(
                    "preemption: evicting the chosen victims would not make room",
                ));
            }
        }
        Ok(answer)
    }

    /// A plugin's own reason against a node, which makes its cures wake the pod.
    pub(crate) fn object(&self, plugin: &str, reason: &str) -> Rejection {
        self.objectors.borrow_mut().insert(plugin.into());
        Rejection { plugin: plugin.into(), reason: reason.into() }
    }

    /// Whether PreFilter got as far as this plugin.
    pub(crate) fn reached(&self, plugin: &str) -> bool {
        let plugins = self.filters.plugins;
        plugins.prepared.iter().any(|id| *plugins.name(*id) == *plugin)
    }
}
