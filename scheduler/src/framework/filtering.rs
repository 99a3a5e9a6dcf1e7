//! PreFilter and Filter: from all nodes to those that take the pod.

use std::{collections::BTreeSet, sync::Arc};

use berth_crds::resolved::ExtensionPoint;
use smallvec::SmallVec;

use super::{Diagnosis, PluginId, Plugins, PreFilter, Probe, Reads, Severity, Sieve};
use crate::{
    NodeId, NodeSet, Pod, Symbol, View,
    cluster::{Cluster, Overlay},
};

/// What PreFilter leaves to the filters.
pub(super) struct Scope {
    pub(super) nodes: NodeSet,
    /// Why the other nodes are out.
    pub(super) diagnosis: Diagnosis,
    /// The plugins that named the nodes to look at.
    narrowing: Vec<Symbol>,
}

impl Scope {
    /// Says that the nodes outside the scope, bar those with a reason already, fail the narrowing
    /// plugins. Like kube-scheduler, it names with them the plugins behind those other reasons.
    fn blame_outsiders(&mut self, cluster: &Cluster) {
        let (mut outsiders, rejections) = (cluster.nodes.clone(), &self.diagnosis.rejections);
        outsiders.subtract(&self.nodes);
        rejections.values().for_each(|nodes| outsiders.subtract(nodes));
        let plugins = self.narrowing.iter().chain(rejections.keys().map(|it| &it.plugin));
        let names: BTreeSet<_> = plugins.map(|name| name.as_str()).collect();
        let names = Vec::from_iter(names).join(" ");
        let reason = format!("node(s) didn't satisfy plugin(s) [{names}]");
        for name in &self.narrowing {
            self.diagnosis.reject(name, Severity::Unresolvable, &reason, &outsiders);
        }
    }

    fn is_narrowed(&self) -> bool {
        !self.narrowing.is_empty() && self.diagnosis.blanket.is_none()
    }
}

/// The filters of one attempt, once PreFilter has run.
#[derive(Clone, Copy)]
pub(crate) struct Filters<'a> {
    pub(super) plugins: &'a Plugins,
    pub(super) pod: &'a Pod,
    pub(super) cluster: &'a Cluster,
    pub(super) probe: &'a Probe,
}

impl Plugins {
    pub(super) fn pre_filter(
        &mut self,
        pod: &Pod,
        cluster: &Cluster,
        probe: &Probe,
    ) -> Result<Scope, String> {
        const POINT: ExtensionPoint = ExtensionPoint::PreFilter;
        let mut scope = Scope {
            nodes: cluster.nodes.clone(),
            diagnosis: Diagnosis::default(),
            narrowing: Vec::new(),
        };
        let mut filters = std::mem::take(&mut self.active_filters);
        filters.clear();
        filters.extend(self.at(ExtensionPoint::Filter));
        self.active_filters = filters;
        self.prepared.clear();

        for at in 0..self.preparers.len() {
            let (id, decides) = self.preparers[at];
            let mut call = || self.instances[id.0].plugin.pre_filter(pod, cluster.view());
            let answer = if decides { probe.time(POINT, id, call) } else { call() };
            self.prepared.push(id);
            match answer.map_err(|error| self.failure(POINT, id, &error))? {
                PreFilter::Skip => self.active_filters.retain(|active| *active != id),
                PreFilter::Only(nodes) if decides => {
                    scope.nodes.intersect(&nodes);
                    scope.narrowing.push(self.name(id).clone());
                }
                PreFilter::Reject(severity, reason) if decides => {
                    scope.nodes.clear();
                    scope.diagnosis.reject(self.name(id), severity, &reason, &cluster.nodes);
                    scope.diagnosis.blanket = Some(reason);
                    if severity == Severity::Unresolvable {
                        break;
                    }
                }
                PreFilter::Run | PreFilter::Only(_) | PreFilter::Reject(..) => {}
            }
        }

        if scope.is_narrowed() {
            scope.blame_outsiders(cluster);
        }
        Ok(scope)
    }
}

impl Filters<'_> {
    /// Runs the filters whose results are cached, or the others, without regard to nominations.
    pub(super) fn narrow_part(
        self,
        cached: bool,
        view: View<'_>,
        nodes: &mut NodeSet,
    ) -> Result<(), String> {
        let is_cached = |id: &PluginId| self.plugins.get(*id).reads() != Reads::Anything;
        let part = self.plugins.active_filters.iter().copied().filter(|id| is_cached(id) == cached);
        self.run(part, view, nodes, None)
    }

    /// Takes out the nodes whose room is held for nominated pods.
    pub(super) fn respect_nominations(
        self,
        nodes: &mut NodeSet,
        mut why: Option<&mut Diagnosis>,
    ) -> Result<(), String> {
        for (node, nominated) in self.cluster.nominations() {
            if nodes.contains(node)
                && !self.passes_beside(
                    nominated,
                    Overlay::without(node, &[]),
                    why.as_deref_mut(),
                )?
            {
                nodes.remove(node);
            }
        }
        Ok(())
    }

    /// Lets the pod's nominated node give its own reason, even if it is outside a narrowed scope.
    pub(super) fn diagnose_nominated(self, node: NodeId, scope: &mut Scope) {
        if scope.is_narrowed() {
            scope.diagnosis = Diagnosis::default();
            // An error comes again if the node is in the scope, and otherwise does not matter.
            let _ = self.passes(Overlay::without(node, &[]), Some(&mut scope.diagnosis));
            scope.blame_outsiders(self.cluster);
        }
    }

    /// Runs all filters in the profile's order, and records each node's first rejection.
    pub(super) fn diagnose(self, nodes: &mut NodeSet, why: &mut Diagnosis) -> Result<(), String> {
        self.respect_nominations(nodes, Some(why))?;
        self.run_all(self.cluster.view(), nodes, Some(why))
    }

    /// Whether one node takes the pod once some of its pods are gone, both with and without the pods that
    /// are nominated to it: they may never come, so the pod cannot count on them.
    pub(super) fn passes(
        self,
        overlay: Overlay<'_>,
        mut why: Option<&mut Diagnosis>,
    ) -> Result<bool, String> {
        let nominated = self.cluster.nominated_to(&self.cluster.node(overlay.node).name);
        Ok(self.passes_beside(nominated, overlay, why.as_deref_mut())?
            && self.passes_under(overlay, why)?)
    }

    /// The pass with the nominated pods that do not give way to this one, if there are any.
    fn passes_beside(
        self,
        nominated: &[Arc<Pod>],
        overlay: Overlay<'_>,
        why: Option<&mut Diagnosis>,
    ) -> Result<bool, String> {
        let holds_room = |other: &&Arc<Pod>| {
            other.priority() >= self.pod.priority() && other.key != self.pod.key
        };
        let added: SmallVec<[_; 4]> = nominated.iter().filter(holds_room).cloned().collect();
        Ok(added.is_empty() || self.passes_under(Overlay { added: &added, ..overlay }, why)?)
    }

    fn passes_under(
        self,
        overlay: Overlay<'_>,
        why: Option<&mut Diagnosis>,
    ) -> Result<bool, String> {
        let mut nodes = NodeSet::from(overlay.node);
        // A dry run makes thousands of these calls, whose timings would drown the others.
        let untimed = Filters { probe: &Probe::default(), ..self };
        untimed.run_all(View { cluster: self.cluster, overlay: Some(overlay) }, &mut nodes, why)?;
        Ok(!nodes.is_empty())
    }

    fn run_all(
        self,
        view: View<'_>,
        nodes: &mut NodeSet,
        why: Option<&mut Diagnosis>,
    ) -> Result<(), String> {
        self.run(self.plugins.active_filters.iter().copied(), view, nodes, why)
    }

    pub(super) fn run(
        self,
        filters: impl Iterator<Item = PluginId>,
        view: View<'_>,
        nodes: &mut NodeSet,
        mut why: Option<&mut Diagnosis>,
    ) -> Result<(), String> {
        const POINT: ExtensionPoint = ExtensionPoint::Filter;
        for id in filters {
            if nodes.is_empty() {
                break;
            }
            let mut sieve = Sieve::new(nodes, self.plugins.name(id), why.as_deref_mut());
            let answer = self
                .probe
                .time(POINT, id, || self.plugins.get(id).filter(self.pod, view, &mut sieve));
            answer.map_err(|error| self.plugins.failure(POINT, id, &error))?;
        }
        Ok(())
    }
}
