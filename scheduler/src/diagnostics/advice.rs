//! Finds the smallest changes that would let a pod in, by trying them.
//!
//! Nodes are grouped by the plugins that reject them. For the groups with the fewest, each of those
//! plugins in turn offers a remedy, and the scheduling cycle filters again for the changed pod or
//! cluster. Only what then opens a node is said.

use std::{cmp::Reverse, collections::BTreeSet};

use berth_crds::resolved::ExtensionPoint;

use crate::{
    Advice, NodeSet, Pod, Remedy, Time,
    cluster::Transaction,
    framework::{Cycle, CycleError, CycleInput, Framework, Observer, PluginId},
    text::{counted, listed},
};

const MAX_GROUPS: usize = 4;
const MAX_REMEDIES_PER_PLUGIN: usize = 5;
const MAX_LINES: usize = 8;
const CUT_SHORT: &str = "The search for advice needs too much work, and was cut short.";

/// What advice is worked out on. Each remedy that removes pods is rolled back once it is tried.
pub(super) struct AdviceSearch<'a, 't> {
    pub(super) framework: &'a mut Framework,
    pub(super) cluster: &'a mut Transaction<'t>,
    pub(super) now: Time,
}

/// Remedies that together open some nodes.
struct Solution {
    phrases: Vec<String>,
    needs_new_pod: bool,
    opens: usize,
}

impl Solution {
    fn sentence(&self) -> String {
        let mut sentence =
            format!("{} would open {}", listed(&self.phrases), counted(self.opens, "node"));
        if let Some(first) = sentence.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        sentence + if self.needs_new_pod { "; the pod must be recreated for that." } else { "." }
    }
}

/// How a pod fares after a remedy.
enum AfterRemedy {
    Opens(usize),
    /// This plugin still rejects these nodes, and offers this remedy.
    Needs(PluginId, Remedy, NodeSet),
}

impl AdviceSearch<'_, '_> {
    /// Sentences about a pod that holds no room. There are none if some node takes it.
    pub(super) fn advise(&mut self, pod: &Pod) -> Vec<String> {
        let (plugins, view) = (&self.framework.plugins, self.cluster.view());
        if let Some((plugin, _)) = plugins.gate(pod, view) {
            let no_nodes = NodeSet::new();
            let mut advice = Advice::new(&no_nodes, false);
            plugins.get(plugin).advise(pod, view, &mut advice);
            return advice.notes;
        }

        let (mut lines, mut fewest_plugins) = (Vec::new(), usize::MAX);
        for (plugins, nodes) in self.groups(pod).unwrap_or_default().iter().take(MAX_GROUPS) {
            if plugins.is_empty() || plugins.len() > fewest_plugins {
                break;
            }
            let ask_each = |observer: &Observer<'_, '_>| {
                let ask = |id: &PluginId| observer.advise(*id, nodes, plugins.len() == 1);
                Ok(plugins.iter().map(ask).collect::<Vec<_>>())
            };
            let Some(mut advice) = self.observe(pod, ask_each) else { break };
            lines.extend(advice.iter_mut().flat_map(|advice| advice.notes.drain(..)));
            for remedy in advice.swap_remove(0).remedies.into_iter().take(MAX_REMEDIES_PER_PLUGIN) {
                if let Some(solution) = self.follow(pod, plugins[0], remedy, nodes) {
                    fewest_plugins = plugins.len();
                    lines.push(solution.sentence());
                }
            }
        }
        let mut said = BTreeSet::new();
        lines.retain(|line| said.insert(line.clone()));
        lines.truncate(MAX_LINES);
        lines.extend(self.cluster.budget.check().is_err().then(|| CUT_SHORT.into()));
        lines
    }

    /// All nodes by the plugins that reject them, the fewest plugins and the most nodes first.
    fn groups(&mut self, pod: &Pod) -> Option<Vec<(Vec<PluginId>, NodeSet)>> {
        let rejections = self.observe(pod, |observer| observer.rejections())?;
        let mut groups =
            self.cluster.nodes.partition(rejections.iter().map(|it| (it.plugin, &it.nodes)));
        groups.sort_by_key(|(plugins, nodes)| (plugins.len(), Reverse(nodes.len())));
        Some(groups)
    }

    /// Applies a plugin's remedy and then, while no node is open, those of later plugins for `nodes`.
    fn follow(
        &mut self,
        pod: &Pod,
        plugin: PluginId,
        remedy: Remedy,
        nodes: &NodeSet,
    ) -> Option<Solution> {
        let (pod, savepoint) = (remedy.applied_to(pod), self.cluster.savepoint());
        let removed_before = self.cluster.removals().count;
        for removed in remedy.removed() {
            removed.node_name.iter().for_each(|node| self.cluster.remove(removed, node));
        }
        // Users cannot remove a pod that is gone, or that is only assumed or nominated on its node.
        let are_removed =
            self.cluster.removals().count - removed_before == remedy.removed().len() as i64;
        let read = |observer: &Observer<'_, '_>| next_remedy(observer, plugin, nodes.clone());
        let after = if are_removed { self.observe(&pod, read) } else { None };
        let rest = after.flatten().and_then(|after| match after {
            AfterRemedy::Opens(opens) => {
                Some(Solution { phrases: Vec::new(), needs_new_pod: false, opens })
            }
            AfterRemedy::Needs(plugin, remedy, nodes) => self.follow(&pod, plugin, remedy, &nodes),
        });
        self.cluster.roll_back_to(savepoint);

        let mut solution = rest?;
        solution.needs_new_pod |= remedy.needs_new_pod();
        solution.phrases.insert(0, remedy.phrase);
        Some(solution)
    }

    /// Runs a cycle up to its filters. Where that fails there is no advice, as the pod shows the error.
    fn observe<T>(
        &mut self,
        pod: &Pod,
        read: impl FnOnce(&Observer<'_, '_>) -> Result<T, CycleError>,
    ) -> Option<T> {
        let input = CycleInput::new(pod, self.now);
        let mut cycle = Cycle::begin(self.framework, self.cluster, &input).ok()?;
        let answer = read(&Observer::of(&mut cycle).ok()?).ok();
        answer.filter(|_| self.cluster.budget.check().is_ok())
    }
}

fn next_remedy(
    observer: &Observer<'_, '_>,
    remedied: PluginId,
    mut nodes: NodeSet,
) -> Result<Option<AfterRemedy>, CycleError> {
    if !observer.feasible().is_empty() {
        return Ok(Some(AfterRemedy::Opens(observer.feasible().len())));
    }
    // Each plugin has one turn, so what it and those before it still reject is given up.
    let filters = || observer.plugins().at(ExtensionPoint::Filter);
    let is_later =
        |plugin| filters().skip_while(|id| *id != remedied).skip(1).any(|id| id == plugin);
    for mut rejections in observer.rejections()? {
        let rejected = rejections.nodes.take(&nodes);
        if !is_later(rejections.plugin) {
            nodes.subtract(&rejected);
        } else if !rejected.is_empty() {
            let remedy =
                observer.advise(rejections.plugin, &rejected, false).remedies.into_iter().next();
            return Ok(remedy.map(|remedy| AfterRemedy::Needs(rejections.plugin, remedy, rejected)));
        }
    }
    Ok(None)
}
