//! The result of a simulation. Its JSON is part of berth's interface.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use berth_crds::{BlockedNode, PodMove, shared::counted};
use serde::Serialize;

use super::{
    cost::{Cost, Prices},
    summary::{Summary, examples, reasons},
    timeline::Replay,
    trial::Outcome,
    usage::{self, Usage},
};
use crate::{
    error::remark,
    files::{
        Message,
        cluster::{Cluster, ClusterPod},
    },
};

/// How many pools, and how many queues, are shown to people.
pub(super) const MAX_PARTS: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub(super) seed: u64,
    kubernetes_version: String,
    pub(super) nodes: usize,
    pub(super) nodes_left_out: usize,
    /// Pods that are on a node from the start.
    pub(super) running: usize,
    /// Pods that each profile is to place.
    pub(super) waiting: usize,
    pub(super) runs: Vec<Run>,
    /// With `--base`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) change: Option<Summary>,
    /// Those about the files, for the formats whose readers do not see standard error.
    #[serde(skip)]
    pub(super) warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Run {
    pub(super) profile: String,
    pub(super) placed: usize,
    pub(super) pending: usize,
    pub(super) preempted: usize,
    pub(super) nodes_used: usize,
    /// The same resources, in the same order, in every run of a report.
    pub(super) resources: Vec<Usage>,
    /// The largest group first.
    pub(super) pending_groups: Vec<PendingGroup>,
    /// The node of each pod that was placed, by `namespace/name`.
    pub(super) placements: BTreeMap<String, String>,
    /// The node from which each victim was evicted.
    pub(super) preemptions: BTreeMap<String, String>,
    /// The workloads of several replicas that this run has put all on one node.
    pub(super) on_one_node: Vec<String>,
    /// With `--consolidate`, in their order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) moves: Option<Vec<PodMove>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) blocked_nodes: Vec<BlockedNode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) replay: Option<Replay>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cost: Option<Cost>,
}

/// Pods that were refused for the same reasons, whatever the number of nodes that gave each.
#[derive(Default, Serialize)]
pub(super) struct PendingGroup {
    /// The message of the last pod in the group.
    pub(super) message: String,
    pub(super) pods: Vec<String>,
}

impl Report {
    pub(super) fn new(cluster: &Cluster, seed: u64) -> Self {
        let waiting = cluster.pods.iter().filter(|it| it.pod.node_name().is_none()).count();
        Self {
            seed,
            kubernetes_version: cluster.release.to_string(),
            nodes: cluster.nodes().count(),
            nodes_left_out: cluster.lost_nodes,
            running: cluster.pods.len() - waiting,
            waiting,
            runs: Vec::new(),
            change: None,
            warnings: Vec::new(),
        }
    }

    /// Prints a warning, and keeps it.
    pub(super) fn warn(&mut self, message: Message) {
        self.warnings.push(message.to_string());
        remark!("{}", message.labelled("warning"));
    }

    /// Reads: `12 nodes, 40 pods running, 8 to place`.
    pub(super) fn headline(&self) -> String {
        let left_out = match self.nodes_left_out {
            0 => String::new(),
            count => format!(" ({count} left out)"),
        };
        let (nodes, running) = (counted(self.nodes, "node"), counted(self.running, "pod"));
        format!("{nodes}{left_out}, {running} running, {} to place", self.waiting)
    }
}

impl Run {
    pub(super) fn new(
        profile: String,
        cluster: &Cluster,
        outcome: &Outcome,
        prices: Option<&Prices>,
    ) -> Self {
        let mut placements = BTreeMap::new();
        let mut preemptions = BTreeMap::new();
        let mut groups = BTreeMap::<_, PendingGroup>::new();
        let mut bound_pods = Vec::new();
        for member in &cluster.pods {
            let key = member.pod.key();
            if let Some(node) = outcome.evicted.get(key) {
                preemptions.insert(key.to_string(), node.clone());
            } else if let Some(node) = member.pod.node_name() {
                bound_pods.push((member, node));
            } else if let Some(node) = outcome.bound.get(key) {
                placements.insert(key.to_string(), node.clone());
                bound_pods.push((member, node));
            } else {
                let message = outcome.messages.get(key).map_or("held back at preEnqueue", |it| it);
                let group = groups.entry(reasons(message)).or_default();
                message.clone_into(&mut group.message);
                group.pods.push(key.to_string());
            }
        }
        let mut pending_groups: Vec<_> = groups.into_values().collect();
        pending_groups.sort_by_key(|group| Reverse(group.pods.len()));
        let moves = outcome.consolidated.iter().flat_map(|it| &it.moves);
        let moved: BTreeMap<_, _> = moves.map(|it| (it.pod.as_str(), it.to.as_str())).collect();
        for (member, node) in &mut bound_pods {
            *node = moved.get(&*member.pod.key().to_string()).unwrap_or(node);
        }
        let lives = outcome.history.as_ref().map(|history| &history.lives);
        bound_pods.retain(|(it, _)| lives.is_none_or(|lives| lives[it.pod.key()].ended.is_none()));
        let replay = outcome.history.as_ref().map(Replay::of);
        let used = bound_pods.iter().filter(|(it, _)| !it.is_daemon).map(|(_, node)| *node);
        let hours = replay.as_ref().map(|replay| &replay.all.hours_by_node);
        let cost = prices.map(|prices| prices.cost(&used.collect(), hours));
        let (nodes_used, resources) = usage::measure(cluster, &bound_pods);
        Self {
            profile,
            placed: placements.len(),
            pending: pending_groups.iter().map(|group| group.pods.len()).sum(),
            preempted: preemptions.len(),
            nodes_used,
            resources,
            pending_groups,
            placements,
            preemptions,
            on_one_node: if cluster.nodes().nth(1).is_some() {
                on_one_node(&bound_pods)
            } else {
                Vec::new()
            },
            moves: outcome.consolidated.as_ref().map(|it| it.moves.clone()),
            blocked_nodes: outcome.consolidated.iter().flat_map(|it| it.blocked.clone()).collect(),
            replay,
            cost,
        }
    }

    pub(super) fn nodes_emptied(&self) -> usize {
        BTreeSet::from_iter(self.moves.iter().flatten().map(|it| &it.from)).len()
    }

    /// Sentences on what the figures hide.
    pub(super) fn cautions(&self) -> Vec<String> {
        let unpriced = self.cost.as_ref().map_or(0, |cost| cost.unpriced_nodes);
        let queues = self.replay.as_ref().map_or(0, |replay| replay.queues.len());
        let parts = queues.max(self.cost.as_ref().map_or(0, |cost| cost.pools.len()));
        let cautions = [
            (
                self.replay.as_ref().map_or(0, |_| self.pending),
                format!(
                    "The waits leave out {} that never got a node.",
                    counted(self.pending, "pod")
                ),
            ),
            (
                parts.saturating_sub(MAX_PARTS),
                format!(
                    "Only the first {MAX_PARTS} queues and pools are shown; -o json lists all."
                ),
            ),
            (
                self.on_one_node.len(),
                format!(
                    "All replicas share one node, and fail with it: {}.",
                    examples(self.on_one_node.iter())
                ),
            ),
            (
                unpriced,
                format!("The cost leaves out {} without a price.", counted(unpriced, "node")),
            ),
        ];
        cautions.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect()
    }

    /// The largest `count` groups, and how many pods are in the others.
    pub(super) fn largest_groups(&self, count: usize) -> (&[PendingGroup], usize) {
        let (largest, rest) = self.pending_groups.split_at(count.min(self.pending_groups.len()));
        (largest, rest.iter().map(|group| group.pods.len()).sum())
    }

    pub(super) fn some_victims(&self) -> String {
        examples(self.preemptions.keys())
    }
}

/// Only services count, since a job is lost with any of its pods.
fn on_one_node(pods: &[(&ClusterPod, &str)]) -> Vec<String> {
    let mut workloads = BTreeMap::<_, Vec<_>>::new();
    for (ClusterPod { pod, .. }, node) in pods {
        if let Some((kind @ ("Deployment" | "ReplicaSet" | "StatefulSet"), name)) = pod.workload() {
            workloads
                .entry((pod.namespace(), name, kind))
                .or_default()
                .push((*node, pod.node_name()));
        }
    }
    workloads.retain(|_, replicas| {
        let is_new = replicas.iter().any(|(node, before)| *before != Some(node));
        is_new && replicas.len() > 1 && replicas.iter().all(|(node, _)| *node == replicas[0].0)
    });
    workloads
        .into_keys()
        .map(|(namespace, name, kind)| format!("{kind} {namespace}/{name}"))
        .collect()
}

impl PendingGroup {
    pub(super) fn some_pods(&self) -> String {
        examples(self.pods.iter())
    }
}
