//! Keeps pods off nodes whose taints they do not tolerate, and away from those that prefer it so.

use std::cmp::Reverse;

use crate::{
    Advice, Change, Plugin, PluginError, Pod, Reads, Scores, Severity, Sieve, View,
    framework::{Remedy, listed, partition},
    object::TaintEffect,
};

/// Grouping nodes by their taints takes time that grows with the square of this.
const MAX_TAINTS_ADVISED_ON: usize = 256;

pub(super) struct TaintToleration;

impl Plugin for TaintToleration {
    fn reads(&self) -> Reads {
        Reads::OneNodeToFilter
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        // The taint goes unnamed: whoever reads the pod may not be allowed to read nodes.
        sieve.narrow(Severity::Unresolvable, "node(s) had untolerated taint(s)", |nodes| {
            view.keep_tolerated_by(&pod.shape, nodes);
        });
        Ok(())
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        for (taint, nodes) in &view.cluster.index.taints {
            if taint.effect == TaintEffect::PreferNoSchedule && !pod.shape.tolerates(taint) {
                scores.add(nodes, 1);
            }
        }
        scores.normalize();
        scores.reverse();
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        let in_the_way = view
            .cluster
            .index
            .taints
            .iter()
            .filter(|(taint, _)| taint.is_hard() && !pod.shape.tolerates(taint));
        let mut groups = partition(advice.nodes(), in_the_way.take(MAX_TAINTS_ADVISED_ON));
        groups.retain(|(taints, _)| !taints.is_empty());
        groups.sort_by_key(|(taints, nodes)| (taints.len(), Reverse(nodes.len())));
        for (taints, _) in
            groups.iter().take_while(|(taints, _)| taints.len() == groups[0].0.len()).take(3)
        {
            advice.suggest(Remedy::edit(
                format!("tolerating {}", listed(taints)),
                pod.shape.tolerating(taints.iter().copied()),
            ));
        }
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        change.is_of_node_or_self()
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::OwnUpdate { old } => {
                pod.shape.tolerations.iter().any(|it| !old.shape.tolerations.contains(it))
            }
            _ => change.opens_node(|node| pod.shape.tolerates_node(node)),
        }
    }
}
