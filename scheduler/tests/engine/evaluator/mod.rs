//! A plain, slow statement of how kube-scheduler decides, to hold the engine against.
//!
//! It shares no code with the engine, and keeps no index: it reads the server's objects afresh,
//! and asks about one node at a time by walking all pods.

mod filters;
pub(crate) mod model;
mod preemption;
mod scores;

use std::collections::BTreeMap;

use berth_scheduler::{Kind, ObjectKey};
use serde::de::DeserializeOwned;

use self::model::{Args, Namespace, Node, Pod, Selecting, Service, Spec};
pub(crate) use self::preemption::Plan;
use crate::support::{Manifest, manifest::SCHEDULER, server::Server};

/// Every resource that generated pods ask for.
pub(crate) const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "example.com/gpu"];

pub(crate) struct Evaluator {
    /// The minor version of Kubernetes.
    pub(crate) minor: u64,
    pub(crate) refused_evictions: BTreeMap<ObjectKey, usize>,
    spec: Spec,
    fit: Args,
    node_affinity: Args,
    spreading: Args,
    pub(crate) nodes: Vec<Node>,
    /// For each node, its pods.
    pub(crate) placed: Vec<Vec<Pod>>,
    /// The unbound pods that are the scheduler's to place, gated or not.
    pub(crate) pending: Vec<Pod>,
    namespaces: Vec<Namespace>,
    services: Vec<Service>,
    replica_sets: Vec<Selecting>,
    budgets: Vec<Selecting>,
}

/// What may be done with a pod.
#[derive(Debug)]
pub(crate) enum Decision {
    /// Bind it to any of these nodes.
    Place(Vec<String>),
    /// Carry out any of these plans, and show this message with that plan's remark.
    Preempt(Vec<(Plan, String)>, String),
    Refuse {
        message: String,
        keeps_nomination: bool,
    },
}

/// Why a node does not take a pod.
struct Refusal {
    reasons: Vec<String>,
    resolvable: bool,
}

impl Evaluator {
    pub(crate) fn new(profile: &Manifest, server: &Server) -> Self {
        fn all<T: DeserializeOwned>(server: &Server, kind: Kind) -> Vec<T> {
            server.list(kind).map(|it| T::deserialize(&it.0).expect("a valid object")).collect()
        }
        let spec: Spec = serde_json::from_value(profile.0.clone()).expect("a valid spec");
        let nodes: Vec<Node> = all(server, Kind::Node);
        let (mut placed, mut pending) = (vec![Vec::new(); nodes.len()], Vec::new());
        for pod in all::<Pod>(server, Kind::Pod) {
            match nodes.iter().position(|node| node.metadata.name == pod.spec.node_name) {
                _ if pod.status.phase == "Succeeded" => {}
                Some(node) => placed[node].push(pod),
                None if !pod.spec.node_name.is_empty() || pod.is_terminating() => {}
                None if pod.spec.scheduler_name == SCHEDULER => pending.push(pod),
                None => {}
            }
        }
        Self {
            minor: 34,
            refused_evictions: BTreeMap::new(),
            fit: spec.args("NodeResourcesFit"),
            node_affinity: spec.args("NodeAffinity"),
            spreading: spec.args("PodTopologySpread"),
            spec,
            nodes,
            placed,
            pending,
            namespaces: all(server, Kind::Namespace),
            services: all(server, Kind::Service),
            replica_sets: all(server, Kind::ReplicaSet),
            budgets: all(server, Kind::PodDisruptionBudget),
        }
    }

    pub(crate) fn pending_pod(&self, key: &ObjectKey) -> Option<&Pod> {
        self.pending.iter().find(|pod| key_of(pod) == *key)
    }

    pub(crate) fn decide(&self, pod: &Pod) -> Decision {
        let refuse = |message| Decision::Refuse { message, keeps_nomination: true };
        if self.nodes.is_empty() {
            let message = "no nodes available to schedule pods".into();
            return Decision::Refuse { message, keeps_nomination: false };
        }
        if filters::named_nodes(pod).is_some_and(|names| names.is_empty()) {
            let count = self.nodes.len();
            return refuse(format!("0/{count} nodes are available: pod affinity terms conflict."));
        }
        let refusals = self.refusals(pod);
        let feasible: Vec<_> = (0..self.nodes.len()).filter(|at| refusals[*at].is_none()).collect();
        if feasible.iter().any(|node| self.name(*node) == pod.status.nominated_node_name) {
            return Decision::Place(vec![pod.status.nominated_node_name.clone()]);
        }
        if feasible.is_empty() {
            return self.preempt(pod, &refusals.into_iter().flatten().collect::<Vec<_>>());
        }
        let scores = self.scores(pod, &feasible);
        let totals: Vec<i64> =
            (0..feasible.len()).map(|at| scores.values().map(|it| it[at]).sum()).collect();
        let best = feasible.iter().zip(&totals).filter(|(_, it)| Some(*it) == totals.iter().max());
        Decision::Place(best.map(|(node, _)| self.name(*node).into()).collect())
    }

    /// For each node that takes the pod, the weighted scores that are not 0, by plugin.
    pub(crate) fn score_table(&self, pod: &Pod) -> BTreeMap<String, BTreeMap<String, i32>> {
        let refusals = self.refusals(pod);
        let feasible: Vec<_> = (0..self.nodes.len()).filter(|at| refusals[*at].is_none()).collect();
        let scores = self.scores(pod, &feasible);
        let row = |at: usize| {
            let given = scores.iter().filter(|(_, scores)| scores[at] != 0);
            given.map(|(plugin, scores)| (plugin.to_string(), scores[at] as i32)).collect()
        };
        feasible.iter().enumerate().map(|(at, node)| (self.name(*node).into(), row(at))).collect()
    }

    fn name(&self, node: usize) -> &str {
        &self.nodes[node].metadata.name
    }

    /// Each pod that is on a node, with that node.
    fn placements(&self) -> impl Iterator<Item = (&Node, &Pod)> {
        let by_node = self.nodes.iter().zip(&self.placed);
        by_node.flat_map(|(node, pods)| pods.iter().map(move |pod| (node, pod)))
    }

    fn summary<'a>(&self, reasons: impl Iterator<Item = &'a String>) -> String {
        let mut counts = BTreeMap::new();
        reasons.for_each(|reason| *counts.entry(reason).or_insert(0) += 1);
        let mut parts: Vec<_> =
            counts.iter().map(|(why, count)| format!("{count} {why}")).collect();
        parts.sort();
        format!("0/{} nodes are available: {}.", self.nodes.len(), parts.join(", "))
    }
}

pub(crate) fn key_of(pod: &Pod) -> ObjectKey {
    ObjectKey::new(&pod.metadata.namespace, &pod.metadata.name)
}
