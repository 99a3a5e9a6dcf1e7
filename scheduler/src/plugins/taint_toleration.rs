//! Keeps pods off nodes whose taints they do not tolerate, and away from those that prefer it so.
//!
//! This file uses the crate's public API alone. The tests compile it into another crate, to prove
//! that a custom plugin can do all that it does.

use std::{cmp::Reverse, collections::BTreeMap};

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

/// The state that a taint reports, if it is one by which Kubernetes, an autoscaler or a node's agent
/// marks a node as unfit to run pods. A pod that tolerated it would be bound there and not run.
fn condition(taint: &Taint) -> Option<&'static str> {
    let (prefix, name) = taint.key().split_once('/').unwrap_or(("", taint.key()));
    Some(match (prefix, name) {
        ("node.kubernetes.io", "unreachable") => "unreachable",
        ("node.kubernetes.io", "not-ready") => "not ready",
        ("node.kubernetes.io", "unschedulable") => "cordoned",
        ("node.kubernetes.io", "out-of-service") => "out of service",
        ("node.kubernetes.io", "network-unavailable") => "without a network",
        ("node.kubernetes.io", "memory-pressure") => "short of memory",
        ("node.kubernetes.io", "disk-pressure") => "short of disk space",
        ("node.kubernetes.io", "pid-pressure") => "short of process IDs",
        ("node.cloudprovider.kubernetes.io", "shutdown") => "shut down",
        ("node.cloudprovider.kubernetes.io" | "node.cluster.x-k8s.io", "uninitialized")
        | ("karpenter.sh", "unregistered")
        | ("startup-taint.cluster-autoscaler.kubernetes.io", _)
        | ("ignore-taint.cluster-autoscaler.kubernetes.io", _) => "still starting",
        ("readiness.k8s.io" | "status-taint.cluster-autoscaler.kubernetes.io", _) => "not ready",
        (_, name) if name.ends_with("not-ready") => "not ready",
        ("", "ToBeDeletedByClusterAutoscaler")
        | ("karpenter.sh", "disrupted" | "disruption")
        | ("cloud.google.com", "impending-node-termination")
        | ("aws-node-termination-handler", _) => "about to be removed",
        _ => return None,
    })
}

/// Says which of the nodes are in a bad state, and returns the others.
fn note_conditions(pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) -> NodeSet {
    let mut healthy = advice.nodes().clone();
    let mut by_state: BTreeMap<_, (&str, NodeSet)> = BTreeMap::new();
    for (taint, tainted) in view.taints() {
        let Some(state) = condition(taint).filter(|_| keeps_out(taint, pod)) else { continue };
        let mut nodes = tainted.clone();
        nodes.intersect(advice.nodes());
        healthy.subtract(&nodes);
        // NodeUnschedulable speaks of a cordon, unless the profile does without it.
        if !nodes.is_empty() && (state != "cordoned" || advice.passes_all_else()) {
            by_state.entry(state).or_insert((taint.key(), NodeSet::new())).1.unite(&nodes);
        }
    }
    let otherwise = if advice.passes_all_else() { " would have room, but" } else { "" };
    for (state, (key, nodes)) in by_state {
        let first = nodes.iter().map(|node| view.node(node).name()).min().unwrap_or_default();
        advice.note(match nodes.len() - 1 {
            0 => format!("Node {first}{otherwise} is {state} ({key})."),
            more => format!("Node {first} and {more} more{otherwise} are {state} ({key})."),
        });
    }
    healthy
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

    fn filter_reads_pods(&self) -> bool {
        false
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
        advice.share_with_owner();
        if view.charge(steps(pod, view.taints().len())).is_err() {
            return;
        }
        let healthy = note_conditions(pod, view, advice);
        let in_the_way =
            view.taints().filter(|(taint, _)| condition(taint).is_none() && keeps_out(taint, pod));
        let mut groups = healthy.partition(in_the_way.take(MAX_TAINTS_ADVISED_ON));
        groups.retain(|(taints, _)| !taints.is_empty());
        groups.sort_by_key(|(taints, nodes)| (Reverse(nodes.len()), taints.len()));
        for (taints, _) in groups.iter().take(3) {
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
