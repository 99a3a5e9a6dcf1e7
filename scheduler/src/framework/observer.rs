//! Reads a scheduling cycle without deciding anything.
//!
//! `explain`, advice and planners learn which nodes take a pod from the cycle itself, so they cannot
//! disagree with an attempt. An observer adds only the detail that a decision does not need.

use berth_crds::resolved::ExtensionPoint;

use super::{
    Advice, Cycle, CycleError, Diagnosis, PluginId, PluginSet, Severity,
    filtering::{PreFilterResult, not_satisfied},
};
use crate::NodeSet;

pub(crate) struct Observer<'c, 'a> {
    cycle: &'c mut Cycle<'a>,
    feasible: NodeSet,
    /// PreFilter's result for the plugins that the cycle did not reach.
    rest: PreFilterResult,
}

/// The nodes that one plugin rejects, whatever the others say of them.
pub(crate) struct PluginRejections {
    pub(crate) plugin: PluginId,
    pub(crate) nodes: NodeSet,
    pub(crate) diagnosis: Diagnosis,
}

impl<'c, 'a> Observer<'c, 'a> {
    /// Runs the cycle's filters. The cycle can go on to its decision afterwards.
    pub(crate) fn of(cycle: &'c mut Cycle<'a>) -> Result<Self, CycleError> {
        let feasible = cycle.feasible()?;
        let Cycle { framework, cluster, input, pre_filtered, .. } = cycle;
        let rest = pre_filtered.run_rest(&mut framework.plugins, cluster, input);
        Ok(Self { cycle, feasible, rest })
    }

    pub(crate) fn plugins(&self) -> &PluginSet {
        &self.cycle.framework.plugins
    }

    /// The nodes that take the pod, before sampling and extenders.
    pub(crate) fn feasible(&self) -> &NodeSet {
        &self.feasible
    }

    /// Every reason against the other nodes, where a pod's message has only each node's first. The
    /// filters come first, in the profile's order.
    pub(crate) fn rejections(&self) -> Result<Vec<PluginRejections>, CycleError> {
        let (cluster, plugins) = (self.cycle.cluster, self.plugins());
        let mut others = cluster.nodes.clone();
        others.subtract(&self.feasible);

        let filters = || plugins.at(ExtensionPoint::Filter);
        let pre_filters = plugins.at(ExtensionPoint::PreFilter);
        let all = filters().chain(pre_filters.filter(|id| filters().all(|other| other != *id)));
        let rejections = all.map(|plugin| self.rejections_by(plugin, others.clone()));
        let rejections = rejections.filter(|rejections| !rejections.nodes.is_empty()).collect();
        cluster.budget.check()?;
        Ok(rejections)
    }

    fn rejections_by(&self, plugin: PluginId, mut passing: NodeSet) -> PluginRejections {
        let (name, mut diagnosis) = (self.plugins().name(plugin), Diagnosis::default());
        let mut nodes = passing.clone();
        let results = [&self.cycle.pre_filtered, &self.rest];
        let rejected_all = results.iter().filter(|it| it.diagnosis.pre_filter_message.is_some());
        let mut outright = rejected_all.flat_map(|result| result.diagnosis.rejections.keys());

        let reject_rest = |reason: &str, passing: &mut NodeSet, diagnosis: &mut Diagnosis| {
            diagnosis.reject(name, Severity::Unresolvable, reason, &std::mem::take(passing));
        };
        if let Some(rejection) = outright.find(|rejection| rejection.plugin == *name) {
            reject_rest(rejection.reason(), &mut passing, &mut diagnosis);
        } else if self.plugins().at(ExtensionPoint::Filter).any(|id| id == plugin)
            && !self.rest.is_skipped(plugin)
        {
            let filter = self.cycle.filters().only(std::slice::from_ref(&plugin));
            // An attempt shows this filter fewer nodes, so it need not meet the same error.
            if let Err(error) = filter.diagnose(&mut passing, &mut diagnosis) {
                reject_rest(&error.to_string(), &mut passing, &mut diagnosis);
            }
        }
        let narrowed_by = results.iter().flat_map(|result| &result.narrowed_by);
        for (_, named) in narrowed_by.filter(|(plugin, _)| plugin == name) {
            let inside = passing.take(named);
            reject_rest(&not_satisfied([name]), &mut passing, &mut diagnosis);
            passing = inside;
        }
        nodes.subtract(&passing);
        PluginRejections { plugin, nodes, diagnosis }
    }

    /// Each scorer's weighted scores for the feasible nodes, in their order.
    pub(crate) fn scores(&mut self) -> Result<Vec<(PluginId, Vec<i32>)>, CycleError> {
        let Cycle { framework, cluster, input, .. } = self.cycle;
        framework.scores_by_plugin(cluster, input, &self.feasible)
    }

    /// Asks a plugin to fill in advice on nodes that it rejects.
    pub(crate) fn advise<'n>(&self, plugin: PluginId, mut advice: Advice<'n>) -> Advice<'n> {
        let (pod, view) = (self.cycle.input.pod, self.cycle.cluster.view());
        // Advice goes through the nodes one by one, and compares entries of the pod with each other.
        if view.charge(pod.size() * (advice.nodes().len() + pod.size()) / 2).is_ok() {
            self.plugins().get(plugin).advise(pod, view, &mut advice);
        }
        advice.vetted(pod)
    }
}
