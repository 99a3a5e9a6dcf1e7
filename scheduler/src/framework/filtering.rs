//! PreFilter and Filter: from all nodes to those that take the pod.

use std::{collections::BTreeSet, sync::Arc};

use berth_crds::resolved::ExtensionPoint;
use smallvec::SmallVec;

use super::{
    CycleError, CycleInput, Diagnosis, PluginId, PluginSet, PluginTimer, PreFilter, Reads,
    Severity, Sieve, timer::time,
};
use crate::{
    NodeId, NodeSet, Pod, Symbol, View,
    cluster::{Cluster, Overlay},
};

/// What calling all plugins takes, whatever the pod and the cluster.
const CYCLE_STEPS: usize = 200;
/// What putting one node through all filters takes.
const DRY_RUN_STEPS: usize = 40;

/// What PreFilter leaves to the filters.
pub(super) struct PreFilterResult {
    /// The nodes to filter, if not all.
    pub(super) nodes: Option<NodeSet>,
    /// What PreFilter and the nominated node have given as reasons.
    pub(super) diagnosis: Diagnosis,
    /// The filters that have something to say about the pod, in order.
    active: SmallVec<[PluginId; 16]>,
    /// By plugin, whether it answered [`PreFilter::Skip`].
    skipped: SmallVec<[bool; 32]>,
    /// The plugins that named the nodes to look at, each with those nodes.
    pub(super) narrowed_by: Vec<(Symbol, NodeSet)>,
    /// How many of [`PluginSet::pre_filters`] have had their turn.
    pub(super) reached: usize,
    pod_size: usize,
}

impl PreFilterResult {
    pub(super) fn run(
        plugins: &mut PluginSet,
        cluster: &Cluster,
        input: &CycleInput<'_>,
    ) -> Result<Self, CycleError> {
        let mut result = Self::new(SmallVec::from_elem(false, plugins.len()), 0);
        result.pod_size = input.pod.size();
        // Whatever a plugin charges for itself, it may go through each of the pod's lists.
        cluster.budget.charge(CYCLE_STEPS + result.pod_size * (10 + cluster.blocks / 2))?;
        if let Some(allowed) = input.allowed_nodes {
            result.narrow(allowed.plugin, allowed.nodes.clone(), cluster);
        }
        // An unresolvable rejection ends PreFilter, as in kube-scheduler.
        while result.reached < plugins.pre_filters().len()
            && result.diagnosis.unresolvable.is_empty()
        {
            result.run_next(plugins, cluster, input)?;
        }
        for id in plugins.at(ExtensionPoint::Filter).filter(|id| !result.skipped[id.index()]) {
            result.active.push(id);
        }
        Ok(result)
    }

    /// Why the nodes outside the scope are out. It is put into words only when it is needed.
    pub(super) fn take_diagnosis(&mut self, cluster: &Cluster) -> Diagnosis {
        if self.is_narrowed() {
            self.reject_unnamed_nodes(cluster);
        }
        std::mem::take(&mut self.diagnosis)
    }

    /// Goes on with the plugins that an unresolvable rejection kept this from reaching. One that
    /// fails is skipped: an attempt would not meet its error.
    pub(super) fn run_rest(
        &self,
        plugins: &mut PluginSet,
        cluster: &Cluster,
        input: &CycleInput<'_>,
    ) -> Self {
        let mut rest = Self::new(self.skipped.clone(), self.reached);
        while let Some(&(id, _)) = plugins.pre_filters().get(rest.reached) {
            let has_failed = rest.run_next(plugins, cluster, input).is_err();
            rest.skipped[id.index()] |= has_failed;
        }
        rest
    }

    fn new(skipped: SmallVec<[bool; 32]>, reached: usize) -> Self {
        Self {
            nodes: None,
            diagnosis: Diagnosis::default(),
            active: SmallVec::new(),
            skipped,
            narrowed_by: Vec::new(),
            reached,
            pod_size: 0,
        }
    }

    pub(super) fn scope<'a>(&'a self, cluster: &'a Cluster) -> &'a NodeSet {
        self.nodes.as_ref().unwrap_or(&cluster.nodes)
    }

    pub(super) fn is_skipped(&self, plugin: PluginId) -> bool {
        self.skipped[plugin.index()]
    }

    #[inline(always)]
    fn run_next(
        &mut self,
        plugins: &mut PluginSet,
        cluster: &Cluster,
        input: &CycleInput<'_>,
    ) -> Result<(), CycleError> {
        const POINT: ExtensionPoint = ExtensionPoint::PreFilter;
        let (id, is_enabled) = plugins.pre_filters()[self.reached];
        self.reached += 1;
        if input.allowed_nodes.is_some_and(|allowed| allowed.plugin == plugins.name(id)) {
            return Ok(());
        }
        let call = || plugins.get_mut(id).pre_filter(input.pod, cluster.view());
        let answer = time(input.timer.filter(|_| is_enabled), POINT, id, call);
        match answer.map_err(|error| plugins.error(POINT, id, error))? {
            PreFilter::Skip => self.skipped[id.index()] = true,
            PreFilter::Only(nodes) if is_enabled => self.narrow(plugins.name(id), nodes, cluster),
            PreFilter::Reject(severity, reason) if is_enabled => {
                self.nodes = Some(NodeSet::new());
                self.diagnosis.reject(plugins.name(id), severity, &reason, &cluster.nodes);
                self.diagnosis.pre_filter_message = Some(reason);
            }
            PreFilter::Run | PreFilter::Only(_) | PreFilter::Reject(..) => {}
        }
        Ok(())
    }

    fn narrow(&mut self, plugin: &Symbol, nodes: NodeSet, cluster: &Cluster) {
        let mut narrowed = nodes.clone();
        narrowed.intersect(self.scope(cluster));
        self.nodes = Some(narrowed);
        self.narrowed_by.push((plugin.clone(), nodes));
    }

    fn is_narrowed(&self) -> bool {
        !self.narrowed_by.is_empty() && self.diagnosis.pre_filter_message.is_none()
    }

    /// Says that the nodes outside the scope, bar those with a reason already, fail the narrowing
    /// plugins. Like kube-scheduler, it names with them the plugins behind those other reasons.
    fn reject_unnamed_nodes(&mut self, cluster: &Cluster) {
        let (mut outsiders, rejections) = (cluster.nodes.clone(), &self.diagnosis.rejections);
        outsiders.subtract(self.scope(cluster));
        rejections.values().for_each(|nodes| outsiders.subtract(nodes));
        let narrowing = self.narrowed_by.iter().map(|(plugin, _)| plugin);
        let reason = not_satisfied(narrowing.chain(rejections.keys().map(|it| &it.plugin)));
        for (plugin, _) in &self.narrowed_by {
            self.diagnosis.reject(plugin, Severity::Unresolvable, &reason, &outsiders);
        }
    }

    /// Whether the pod's nominated node takes it. That node is filtered even if PreFilter named
    /// others, and then gives its own reason.
    ///
    /// An error counts as a rejection. It comes again if the node is among those that were named,
    /// and otherwise does not matter.
    pub(super) fn try_nominated(
        &mut self,
        node: NodeId,
        plugins: &PluginSet,
        cluster: &Cluster,
        input: &CycleInput<'_>,
    ) -> bool {
        // A plugin without a filter has no other way to keep the pod off that node.
        let has_filter =
            |name: &Symbol| plugins.at(ExtensionPoint::Filter).any(|id| plugins.name(id) == name);
        let is_ruled_out =
            |(plugin, named): &(Symbol, NodeSet)| !named.contains(node) && !has_filter(plugin);
        if self.diagnosis.pre_filter_message.is_some() || self.narrowed_by.iter().any(is_ruled_out)
        {
            return false;
        }
        let mut why = self.is_narrowed().then(Diagnosis::default);
        let filters = self.filters(plugins, cluster, input);
        let passes = filters.passes(Overlay::without(node, &[]), why.as_mut()) == Ok(true);
        if let Some(why) = why.filter(|_| !passes) {
            self.diagnosis = why;
        }
        passes
    }

    pub(super) fn filters<'a>(
        &'a self,
        plugins: &'a PluginSet,
        cluster: &'a Cluster,
        input: &'a CycleInput<'a>,
    ) -> Filters<'a> {
        let CycleInput { pod, timer, .. } = *input;
        Filters { plugins, active: &self.active, pod, pod_size: self.pod_size, cluster, timer }
    }
}

/// The reason for nodes that these plugins' PreFilter left out.
pub(super) fn not_satisfied<'a>(plugins: impl IntoIterator<Item = &'a Symbol>) -> String {
    let names: BTreeSet<_> = plugins.into_iter().map(|name| name.as_str()).collect();
    format!("node(s) didn't satisfy plugin(s) [{}]", Vec::from_iter(names).join(" "))
}

/// The filters of one cycle, once PreFilter has run.
#[derive(Clone, Copy)]
pub(super) struct Filters<'a> {
    pub(super) plugins: &'a PluginSet,
    active: &'a [PluginId],
    pod: &'a Pod,
    pod_size: usize,
    cluster: &'a Cluster,
    timer: Option<&'a PluginTimer>,
}

impl<'a> Filters<'a> {
    /// The same cycle's filters, of which just these run.
    pub(super) fn only(self, active: &'a [PluginId]) -> Self {
        Self { active, ..self }
    }

    /// Those whose verdict on a node depends on its pods.
    pub(super) fn reading_pods(&self) -> SmallVec<[PluginId; 16]> {
        self.active.iter().copied().filter(|id| self.plugins.get(*id).filter_reads_pods()).collect()
    }

    pub(super) fn are_all_cached(&self) -> bool {
        self.active_where(false).next().is_none()
    }

    /// Runs the filters that read one node alone, without regard to nominations.
    pub(super) fn run_cached(&self, view: View<'_>, nodes: &mut NodeSet) -> Result<(), CycleError> {
        self.run(self.active_where(true), view, nodes, None)
    }

    /// Runs the other filters, without regard to nominations.
    pub(super) fn run_uncached(
        &self,
        view: View<'_>,
        nodes: &mut NodeSet,
    ) -> Result<(), CycleError> {
        self.run(self.active_where(false), view, nodes, None)
    }

    fn active_where(&self, cached: bool) -> impl Iterator<Item = PluginId> {
        let is_cached = |id: PluginId| self.plugins.get(id).reads() != Reads::Anything;
        self.active.iter().copied().filter(move |id| is_cached(*id) == cached)
    }

    /// Takes out the nodes whose room is held for nominated pods.
    pub(super) fn respect_nominations(
        &self,
        nodes: &mut NodeSet,
        mut why: Option<&mut Diagnosis>,
    ) -> Result<(), CycleError> {
        for (node, nominated) in self.cluster.nominations() {
            self.cluster.budget.charge(5 + nominated.len())?;
            let overlay = Overlay::without(node, &[]);
            if nodes.contains(node)
                && !self.passes_beside(nominated, overlay, why.as_deref_mut())?
            {
                nodes.remove(node);
            }
        }
        Ok(())
    }

    /// Runs all filters in the profile's order, and records each node's first rejection.
    pub(super) fn diagnose(
        &self,
        nodes: &mut NodeSet,
        why: &mut Diagnosis,
    ) -> Result<(), CycleError> {
        // Each entry of the pod's lists may give a reason of its own.
        let steps = (self.active.len() + self.pod_size) * (40 + nodes.blocks().len());
        self.cluster.budget.charge(steps)?;
        self.respect_nominations(nodes, Some(why))?;
        self.run(self.active.iter().copied(), self.cluster.view(), nodes, Some(why))
    }

    /// Whether one node takes the pod once some of its pods are gone, both with and without the pods
    /// that are nominated to it: they may never come, so the pod cannot count on them.
    pub(super) fn passes(
        &self,
        overlay: Overlay<'_>,
        mut why: Option<&mut Diagnosis>,
    ) -> Result<bool, CycleError> {
        let nominated = self.cluster.nominated_to(&self.cluster.node(overlay.node).name);
        Ok((nominated.is_empty() || self.passes_beside(nominated, overlay, why.as_deref_mut())?)
            && self.passes_under(overlay, why)?)
    }

    /// The pass with the nominated pods that do not give way to this one, if there are any.
    fn passes_beside(
        &self,
        nominated: &[Arc<Pod>],
        overlay: Overlay<'_>,
        why: Option<&mut Diagnosis>,
    ) -> Result<bool, CycleError> {
        let holds_room = |other: &&Arc<Pod>| self.cluster.holds_room(other, self.pod);
        let added: SmallVec<[_; 4]> = nominated.iter().filter(holds_room).cloned().collect();
        Ok(added.is_empty() || self.passes_under(Overlay { added: &added, ..overlay }, why)?)
    }

    fn passes_under(
        &self,
        overlay: Overlay<'_>,
        why: Option<&mut Diagnosis>,
    ) -> Result<bool, CycleError> {
        let moved = overlay.added.len() + overlay.removed.len();
        let reasons = if why.is_some() { 2 } else { 1 };
        let steps = DRY_RUN_STEPS + self.pod_size / 4 + moved * (3 + moved / 32);
        self.cluster.budget.charge(reasons * steps)?;
        let (mut nodes, overlay) = (NodeSet::from(overlay.node), Some(overlay));
        let view = View { cluster: self.cluster, overlay };
        // A dry run makes thousands of these calls, whose timings would drown the others.
        let untimed = Self { timer: None, ..*self };
        untimed.run(self.active.iter().copied(), view, &mut nodes, why)?;
        Ok(!nodes.is_empty())
    }

    fn run(
        &self,
        filters: impl Iterator<Item = PluginId>,
        view: View<'_>,
        nodes: &mut NodeSet,
        mut why: Option<&mut Diagnosis>,
    ) -> Result<(), CycleError> {
        const POINT: ExtensionPoint = ExtensionPoint::Filter;
        for id in filters {
            if nodes.is_empty() {
                break;
            }
            let mut sieve = Sieve::new(nodes, self.plugins.name(id), why.as_deref_mut());
            let call = || self.plugins.get(id).filter(self.pod, view, &mut sieve);
            time(self.timer, POINT, id, call)
                .map_err(|error| self.plugins.error(POINT, id, error))?;
        }
        Ok(self.cluster.budget.check()?)
    }
}
