//! Keeps pods off nodes whose taints they do not tolerate, and away from those that prefer it so.
//!
//! This file uses the crate's public API alone. The tests compile it into another crate, to prove
//! that a custom plugin can do all that it does.

use std::cmp::Reverse;

use crate::{
    Advice, Change, Node, NodeSet, Plugin, PluginError, Pod, Reads, Remedy, Scores, Severity,
    Sieve, Taint, TaintEffect, View, listed,
};

/// Grouping nodes by their taints takes time that grows with the square of this.
const MAX_TAINTS_ADVISED_ON: usize = 256;

pub(super) struct TaintToleration;

fn keeps_out(taint: &Taint, pod: &Pod) -> bool {
    matches!(taint.effect(), TaintEffect::NoSchedule | TaintEffect::NoExecute)
        && !pod.tolerates(taint)
}

fn is_tolerated(node: &Node, pod: &Pod) -> bool {
    !node.taints().iter().any(|taint| keeps_out(taint, pod))
}

/// The work of comparing a pod's tolerations with so many taints.
fn steps(pod: &Pod, taints: usize) -> usize {
    taints * (2 + pod.tolerations().len() / 2)
}

/// Keeps the nodes that have no taint to keep a pod out.
pub(super) fn keep_tolerated(pod: &Pod, view: View<'_>, nodes: &mut NodeSet) {
    // Autoscalers give each node that they drain a taint of its own, so taints can outnumber the
    // nodes asked about. It is then less work to go by node.
    let taints = view.taints().len();
    if taints > 0 && nodes.len() <= taints {
        return nodes.retain(|node| {
            let node = view.node(node);
            view.charge(steps(pod, node.taints().len())).is_ok() && is_tolerated(node, pod)
        });
    }
    if view.charge(steps(pod, taints)).is_err() {
        return;
    }
    let untolerated = view.taints().filter(|(taint, _)| keeps_out(taint, pod));
    untolerated.for_each(|(_, tainted)| nodes.subtract(tainted));
}

impl Plugin for TaintToleration {
    fn reads(&self) -> Reads {
        Reads::OneNodeToFilter
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        // The taint goes unnamed: whoever reads the pod may not be allowed to read nodes.
        sieve.narrow(Severity::Unresolvable, "node(s) had untolerated taint(s)", |nodes| {
            keep_tolerated(pod, view, nodes);
        });
        Ok(())
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        view.charge(steps(pod, view.taints().len()))?;
        for (taint, nodes) in view.taints() {
            if taint.effect() == TaintEffect::PreferNoSchedule && !pod.tolerates(taint) {
                scores.add(nodes, 1);
            }
        }
        scores.normalize();
        scores.reverse();
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        let in_the_way = view.taints().filter(|(taint, _)| keeps_out(taint, pod));
        let mut groups = advice.nodes().partition(in_the_way.take(MAX_TAINTS_ADVISED_ON));
        groups.retain(|(taints, _)| !taints.is_empty());
        groups.sort_by_key(|(taints, nodes)| (taints.len(), Reverse(nodes.len())));
        let fewest = groups.iter().take_while(|(taints, _)| taints.len() == groups[0].0.len());
        for (taints, _) in fewest.take(3) {
            let phrase = format!("tolerating {}", listed(taints));
            advice.suggest(Remedy::tolerate(phrase, taints.iter().copied()));
        }
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        change.is_of_node_or_self()
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::OwnUpdate { old } => {
                pod.tolerations().iter().any(|it| !old.tolerations().contains(it))
            }
            _ => change.opens_node(|node| is_tolerated(node, pod)),
        }
    }
}
