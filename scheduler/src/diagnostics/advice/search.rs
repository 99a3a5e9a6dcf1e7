//! Finds the smallest changes that would let a pod in, by trying them.
//!
//! Nodes are grouped by the plugins that reject them. For the groups with the fewest, each of those
//! plugins in turn offers a remedy, and the scheduling cycle filters again for the changed pod or
//! cluster. Only what then opens a node is said.

use std::cmp::Reverse;

use berth_crds::resolved::ExtensionPoint;

use super::{
    findings::{Finding, Solution},
    set_aside::SetAside,
};
use crate::{
    Advice, NodeSet, Pod, Remedy, Time,
    cluster::Transaction,
    framework::{Audience, Cycle, CycleError, CycleInput, Framework, Observer, PluginId},
};

const MAX_GROUPS: usize = 8;
const MAX_REMEDIES_PER_PLUGIN: usize = 5;

/// What plugins are told along with each question.
pub(super) struct Asker {
    pub(super) audience: Audience,
    pub(super) waiting_replicas: usize,
}

impl Asker {
    fn about<'n>(&self, nodes: &'n NodeSet, passes_all_else: bool) -> Advice<'n> {
        let mut advice = Advice::new(nodes, passes_all_else, self.audience.clone());
        advice.waiting_replicas = self.waiting_replicas;
        advice
    }
}

/// A search for one pod, which holds no room. Each remedy that removes pods is rolled back once it
/// is tried.
pub(super) struct Search<'a, 't> {
    pod: &'a Pod,
    framework: &'a mut Framework,
    cluster: &'a mut Transaction<'t>,
    asker: &'a Asker,
    set_aside: SetAside,
    now: Time,
}

/// Nodes, and the plugins that reject them.
type Group = (Vec<PluginId>, NodeSet);

/// How a pod fares after a remedy.
enum AfterRemedy {
    Opens(NodeSet),
    /// This plugin still rejects these nodes, and offers this remedy.
    Needs(PluginId, Remedy, NodeSet),
}

impl<'a, 't> Search<'a, 't> {
    pub(super) fn new(
        pod: &'a Pod,
        framework: &'a mut Framework,
        cluster: &'a mut Transaction<'t>,
        asker: &'a Asker,
        now: Time,
    ) -> Self {
        let set_aside = SetAside::from(pod, cluster.view());
        Self { pod, framework, cluster, asker, set_aside, now }
    }

    /// The most useful first. There is nothing to find if some node takes the pod.
    pub(super) fn run(mut self) -> Vec<Finding> {
        let (pod, plugins, view) = (self.pod, &self.framework.plugins, self.cluster.view());
        if let Some((plugin, _)) = plugins.gate(pod, view) {
            let no_nodes = NodeSet::new();
            let mut advice = self.asker.about(&no_nodes, false);
            plugins.get(plugin).advise(pod, view, &mut advice);
            return facts(&mut advice.vetted(pod)).collect();
        }
        let groups = self.groups();
        let fits = groups.first().is_some_and(|(plugins, _)| plugins.is_empty());
        if fits { Vec::new() } else { self.examine(&groups) }
    }

    /// What may open further nodes to a pod that some nodes take already. None of it is confirmed,
    /// since any remedy leaves those nodes open.
    pub(super) fn run_beyond_feasible(mut self) -> Vec<Finding> {
        let mut groups = self.groups();
        groups.retain(|(plugins, _)| plugins.len() == 1);
        self.examine(&groups)
    }

    /// All nodes by the plugins that reject them, the fewest plugins and the most nodes first.
    fn groups(&mut self) -> Vec<Group> {
        let Some(rejections) = self.observe(self.pod, |it| it.rejections()) else {
            return Vec::new();
        };
        let mut groups =
            self.cluster.nodes.partition(rejections.iter().map(|it| (it.plugin, &it.nodes)));
        groups.sort_by_key(|(plugins, nodes)| (plugins.len(), Reverse(nodes.len())));
        groups
    }

    fn examine(&mut self, groups: &[Group]) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        let groups = &groups[..groups.len().min(MAX_GROUPS)];
        for equals in groups.chunk_by(|(one, _), (other, _)| one.len() == other.len()) {
            // Nodes with more in the way are worth mentioning only for something better.
            let has_change = findings.iter().any(|it| matches!(it, Finding::Solution(_)));
            let found = equals.iter().filter_map(|group| self.examine_group(group)).flatten();
            findings.extend(found.filter(|it| !has_change || it.is_good_change()));
            if findings.iter().any(Finding::is_good_change) {
                break;
            }
        }
        findings.sort_by_key(Finding::order);
        findings
    }

    fn examine_group(&mut self, (plugins, nodes): &Group) -> Option<Vec<Finding>> {
        let (asker, first, is_only) = (self.asker, *plugins.first()?, plugins.len() == 1);
        let suitable = self.set_aside.others_among(nodes);
        let is_mixed = !suitable.is_empty() && suitable.len() < nodes.len();
        let (mut advice, on_suitable) = self.observe(self.pod, |observer| {
            let each = plugins.iter().map(|id| observer.advise(*id, asker.about(nodes, is_only)));
            // A plugin offers few remedies, and might spend them all on nodes that are set aside.
            let on_suitable =
                is_mixed.then(|| observer.advise(first, asker.about(&suitable, false)));
            Ok((each.collect::<Vec<_>>(), on_suitable))
        })?;

        let mut findings: Vec<_> = advice.iter_mut().flat_map(facts).collect();
        let mut tried = Vec::new();
        for advice in on_suitable.into_iter().chain(advice.into_iter().take(1)) {
            let nodes = advice.nodes();
            for remedy in advice.remedies.into_iter().take(MAX_REMEDIES_PER_PLUGIN) {
                if !tried.contains(&remedy.phrase) {
                    tried.push(remedy.phrase.clone());
                    findings
                        .extend(self.follow(self.pod, first, remedy, nodes).map(Finding::Solution));
                }
            }
        }
        Some(findings)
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
        let asker = self.asker;
        let read =
            |observer: &Observer<'_, '_>| next_remedy(observer, asker, plugin, nodes.clone());
        let after = if are_removed { self.observe(&pod, read) } else { None };
        let rest = after.flatten().and_then(|after| match after {
            AfterRemedy::Opens(nodes) => {
                let suitable = self.set_aside.others_among(&nodes).len();
                let caveat = (suitable == 0).then(|| self.set_aside.caveat(&nodes));
                Some(Solution { remedies: Vec::new(), opens: nodes.len(), suitable, caveat })
            }
            AfterRemedy::Needs(plugin, remedy, nodes) => self.follow(&pod, plugin, remedy, &nodes),
        });
        self.cluster.roll_back_to(savepoint);

        let mut solution = rest?;
        solution.remedies.insert(0, remedy);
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

fn facts(advice: &mut Advice<'_>) -> impl Iterator<Item = Finding> + use<> {
    let root_causes = std::mem::take(&mut advice.root_causes).into_iter().map(Finding::RootCause);
    root_causes.chain(std::mem::take(&mut advice.notes).into_iter().map(Finding::Fact))
}

fn next_remedy(
    observer: &Observer<'_, '_>,
    asker: &Asker,
    remedied: PluginId,
    mut nodes: NodeSet,
) -> Result<Option<AfterRemedy>, CycleError> {
    if !observer.feasible().is_empty() {
        return Ok(Some(AfterRemedy::Opens(observer.feasible().clone())));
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
            let advice = observer.advise(rejections.plugin, asker.about(&rejected, false));
            let remedy = advice.remedies.into_iter().next();
            return Ok(remedy.map(|remedy| AfterRemedy::Needs(rejections.plugin, remedy, rejected)));
        }
    }
    Ok(None)
}
