//! Finds the smallest changes that would let a pod in, by trying them.
//!
//! Every filter is run on every node, and nodes are grouped by the plugins that reject them. For the
//! groups with the fewest, each of those plugins in turn offers a remedy, and the filters run again
//! on the changed pod or cluster. Only what then opens a node is said.

use std::{cmp::Reverse, collections::BTreeSet};

use berth_crds::resolved::ExtensionPoint;

use super::{
    Advice, Diagnosis, PluginId, Plugins, PreFilter, Probe,
    advice::{Remedy, counted, listed},
    filtering::Filters,
};
use crate::{NodeSet, Pod, cluster::Cluster, intern::Interned};

const MAX_GROUPS: usize = 4;
const MAX_REMEDIES_PER_PLUGIN: usize = 5;
const MAX_LINES: usize = 8;

/// What one plugin says of all nodes, whatever the others say.
pub(crate) struct Verdict {
    pub(crate) plugin: PluginId,
    pub(crate) rejected: NodeSet,
    pub(crate) diagnosis: Diagnosis,
}

/// Splits `nodes` by which of `sets` they are in.
pub(crate) fn partition<'a, T: Clone>(
    nodes: &NodeSet,
    sets: impl IntoIterator<Item = (T, &'a NodeSet)>,
) -> Vec<(Vec<T>, NodeSet)> {
    let mut parts = vec![(Vec::new(), nodes.clone())];
    for (name, set) in sets {
        for at in 0..parts.len() {
            let (names, outside) = &mut parts[at];
            let mut inside = outside.clone();
            inside.intersect(set);
            if !inside.is_empty() {
                outside.subtract(set);
                let names = names.iter().cloned().chain([name.clone()]).collect();
                parts.push((names, inside));
            }
        }
        parts.retain(|(_, nodes)| !nodes.is_empty());
    }
    parts
}

/// The nodes that no plugin rejects.
pub(crate) fn open_nodes(cluster: &Cluster, verdicts: &[Verdict]) -> NodeSet {
    let mut nodes = cluster.nodes.clone();
    verdicts.iter().for_each(|verdict| nodes.subtract(&verdict.rejected));
    nodes
}

impl Plugins {
    /// The verdicts of the plugins that reject any node, in the profile's order.
    pub(crate) fn verdicts(
        &mut self,
        pod: &Pod,
        cluster: &Cluster,
    ) -> Result<Vec<Verdict>, String> {
        let filters: Vec<_> = self.at(ExtensionPoint::Filter).collect();
        let pre_filters: Vec<_> = self.at(ExtensionPoint::PreFilter).collect();
        let mut verdicts = Vec::new();
        for &plugin in filters.iter().chain(pre_filters.iter().filter(|id| !filters.contains(id))) {
            let (mut passing, mut diagnosis) = (cluster.nodes.clone(), Diagnosis::default());
            let answer = self.get_mut(plugin).pre_filter(pod, cluster.view());
            match answer.map_err(|error| self.failure(ExtensionPoint::PreFilter, plugin, &error))? {
                PreFilter::Reject(severity, reason) if pre_filters.contains(&plugin) => {
                    diagnosis.reject(self.name(plugin), severity, reason, &passing);
                    passing.clear();
                }
                PreFilter::Skip => {}
                _ if filters.contains(&plugin) => {
                    self.active_filters = vec![plugin];
                    let filters = Filters { plugins: self, pod, cluster, probe: &Probe::default() };
                    filters.diagnose(&mut passing, &mut diagnosis)?;
                }
                _ => {}
            }
            let mut rejected = cluster.nodes.clone();
            rejected.subtract(&passing);
            if !rejected.is_empty() {
                verdicts.push(Verdict { plugin, rejected, diagnosis });
            }
        }
        Ok(verdicts)
    }
}

/// Works out advice. It takes pods off their nodes to try a remedy, and puts them back.
pub(crate) struct Adviser<'a> {
    plugins: &'a mut Plugins,
    cluster: &'a mut Cluster,
    /// How many nodes all filters have been run on, which is what advice costs.
    pub(crate) work: usize,
}

/// Remedies that together open some nodes.
struct Way {
    phrases: Vec<String>,
    needs_new_pod: bool,
    opens: usize,
}

impl Way {
    fn sentence(&self) -> String {
        let mut sentence =
            format!("{} would open {}", listed(&self.phrases), counted(self.opens, "node"));
        if let Some(first) = sentence.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        sentence + if self.needs_new_pod { "; the pod must be recreated for that." } else { "." }
    }
}

impl<'a> Adviser<'a> {
    pub(crate) fn new(plugins: &'a mut Plugins, cluster: &'a mut Cluster) -> Self {
        Self { plugins, cluster, work: 0 }
    }

    /// Sentences about a pod that holds no room. There are none if some node takes it.
    pub(crate) fn advise(&mut self, pod: &Pod) -> Vec<String> {
        if let Some((plugin, _)) = self.plugins.gate(pod, self.cluster.view()) {
            return self.ask(plugin, pod, &NodeSet::new(), false).0;
        }
        let Some(verdicts) = self.verdicts(pod) else { return Vec::new() };
        let mut groups =
            partition(&self.cluster.nodes, verdicts.iter().map(|it| (it.plugin, &it.rejected)));
        groups.sort_by_key(|(plugins, nodes)| (plugins.len(), Reverse(nodes.len())));

        let (mut lines, mut fewest_steps) = (Vec::new(), usize::MAX);
        for (plugins, nodes) in groups.iter().take(MAX_GROUPS) {
            // Trying a remedy leaves the plugins prepared for another pod.
            if plugins.is_empty() || plugins.len() > fewest_steps || self.verdicts(pod).is_none() {
                break;
            }
            let asked: Vec<_> =
                plugins.iter().map(|id| self.ask(*id, pod, nodes, plugins.len() == 1)).collect();
            let (notes, mut remedies): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
            lines.extend(notes.into_iter().flatten());
            for remedy in remedies.swap_remove(0).into_iter().take(MAX_REMEDIES_PER_PLUGIN) {
                if let Some(way) = self.follow(pod, plugins[0], remedy, nodes) {
                    fewest_steps = plugins.len();
                    lines.push(way.sentence());
                }
            }
        }
        let mut said = BTreeSet::new();
        lines.into_iter().filter(|line| said.insert(line.clone())).take(MAX_LINES).collect()
    }

    fn verdicts(&mut self, pod: &Pod) -> Option<Vec<Verdict>> {
        self.work += self.cluster.node_count();
        self.plugins.verdicts(pod, self.cluster).ok()
    }

    fn ask(
        &self,
        plugin: PluginId,
        pod: &Pod,
        nodes: &NodeSet,
        passes_all_else: bool,
    ) -> (Vec<String>, Vec<Remedy>) {
        let mut advice = Advice::new(nodes, passes_all_else);
        self.plugins.get(plugin).advise(pod, self.cluster.view(), &mut advice);
        (advice.notes, advice.remedies)
    }

    /// Applies a plugin's remedy and then, while none of `nodes` is open, those of later plugins.
    fn follow(
        &mut self,
        pod: &Pod,
        plugin: PluginId,
        remedy: Remedy,
        nodes: &NodeSet,
    ) -> Option<Way> {
        let Remedy { phrase, shape, removed, needs_new_pod } = remedy;
        let pod =
            Pod { shape: shape.map_or_else(|| pod.shape.clone(), Interned::new), ..pod.clone() };
        // A pod that is only assumed or nominated names no node, so a remedy that needs it gone fails.
        let lifted: Vec<_> =
            removed.into_iter().filter_map(|it| Some((it.node_name.clone()?, it))).collect();
        lifted.iter().for_each(|(node, pod)| self.cluster.unplace(node, pod));
        let rest = self.go_on(&pod, plugin, nodes);
        lifted.into_iter().for_each(|(node, pod)| self.cluster.place(&node, pod));

        let mut way = rest?;
        way.phrases.insert(0, phrase);
        way.needs_new_pod |= needs_new_pod;
        Some(way)
    }

    fn go_on(&mut self, pod: &Pod, remedied: PluginId, nodes: &NodeSet) -> Option<Way> {
        let verdicts = self.verdicts(pod)?;
        let opens = open_nodes(self.cluster, &verdicts).len();
        if opens > 0 {
            return Some(Way { phrases: Vec::new(), needs_new_pod: false, opens });
        }
        // Each plugin has one turn, so what it and those before it still reject is given up.
        let order: Vec<_> = self.plugins.at(ExtensionPoint::Filter).collect();
        let later = order.split(|id| *id == remedied).nth(1)?;
        let mut nodes = nodes.clone();
        for verdict in &verdicts {
            if !later.contains(&verdict.plugin) {
                nodes.subtract(&verdict.rejected);
                continue;
            }
            let mut rejected = nodes.clone();
            rejected.intersect(&verdict.rejected);
            if !rejected.is_empty() {
                let remedy =
                    self.ask(verdict.plugin, pod, &rejected, false).1.into_iter().next()?;
                return self.follow(pod, verdict.plugin, remedy, &rejected);
            }
        }
        None
    }
}
