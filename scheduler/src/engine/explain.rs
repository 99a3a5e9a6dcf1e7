//! Everything about one pod's chances, worked out by the plugins that would schedule it.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::Engine;
use crate::{
    NodeSet, Pod, Rejection, Time,
    cluster::Cluster,
    framework::{Adviser, Decision, Framework, Probe, Turn, open_nodes, partition},
};

/// What a profile makes of a pod, as the cluster is now.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    /// Why a plugin keeps the pod out of the queue, if one does.
    pub gated: Option<String>,
    /// How its gang stands, if it is scheduled as a member of one.
    pub gang: Option<String>,
    /// The message that the pod would get, if no node takes it or a plugin fails.
    pub message: Option<String>,
    /// The nodes that reject it, grouped by all their reasons, the fewest reasons first.
    pub rejected: Vec<RejectedNodes>,
    /// The nodes that take it, the best first.
    pub ranking: Vec<RankedNode>,
    /// Whom it would evict.
    pub preemption: Option<Eviction>,
    /// What would let it in.
    pub advice: Vec<String>,
}

/// Nodes that reject a pod for the same reasons.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RejectedNodes {
    /// The reasons of every filter, not only of the first that rejects them.
    pub reasons: Vec<Rejection>,
    /// Their names, sorted.
    pub nodes: Vec<String>,
}

/// A node that takes a pod.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RankedNode {
    /// Its name.
    pub node: String,
    /// The sum of `scores`.
    pub total: i32,
    /// By plugin, the score times the weight. A plugin that skips the pod is left out.
    pub scores: BTreeMap<String, i32>,
}

/// A preemption that has not been carried out.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Eviction {
    /// The node that it would free.
    pub node: String,
    /// The victims, as `namespace/name`.
    pub victims: Vec<String>,
}

impl Engine {
    /// The pods that are known and have not finished, in no particular order.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values().map(|tracked| &tracked.pod)
    }

    /// What the profile with this scheduler name, if there is one, makes of a pod.
    ///
    /// The pod need not be known or name that scheduler. One that is on a node is judged as if it
    /// had just left. Nothing is decided, and no extender is called.
    pub fn explain(
        &mut self,
        now: Time,
        scheduler_name: &str,
        pod: &Arc<Pod>,
    ) -> Option<Explanation> {
        let framework = &mut self.schedulers.get_mut(&scheduler_name.into())?.framework;
        let known = self.pods.get(&pod.key).filter(|tracked| tracked.pod.uid == pod.uid);
        let lifted = known.and_then(|tracked| Some((tracked.node.as_ref()?, &tracked.pod)));
        lifted.inspect(|(node, pod)| self.cluster.unplace(node, pod));

        let gated = framework.plugins.gate(pod, self.cluster.view()).map(|(_, reason)| reason);
        let mut explanation = Explanation { gated, ..Explanation::default() };
        if let Err(error) = explanation.work_out(framework, &self.cluster, pod, now) {
            explanation.message = Some(error);
        }
        explanation.advice = Adviser::new(&mut framework.plugins, &mut self.cluster).advise(pod);

        lifted.inspect(|(node, pod)| self.cluster.place(node, Arc::clone(pod)));
        self.explain_gang(now, pod, &mut explanation);
        Some(explanation)
    }
}

impl Explanation {
    fn work_out(
        &mut self,
        framework: &mut Framework,
        cluster: &Cluster,
        pod: &Pod,
        now: Time,
    ) -> Result<(), String> {
        if cluster.nodes.is_empty() {
            return Err(super::attempt::NO_NODES.into());
        }
        let verdicts = framework.plugins.verdicts(pod, cluster)?;
        let mut groups = partition(
            &cluster.nodes,
            verdicts.iter().flat_map(|verdict| &verdict.diagnosis.rejections),
        );
        groups.retain(|(reasons, _)| !reasons.is_empty());
        groups.sort_by_key(|(reasons, nodes)| (reasons.len(), Reverse(nodes.len())));
        for (reasons, nodes) in groups {
            let mut nodes: Vec<_> =
                nodes.iter().map(|node| cluster.node(node).name.to_string()).collect();
            nodes.sort_unstable();
            self.rejected
                .push(RejectedNodes { reasons: reasons.into_iter().cloned().collect(), nodes });
        }

        let open = open_nodes(cluster, &verdicts);
        if !open.is_empty() {
            return self.rank(framework, cluster, pod, &open);
        }
        let turn = Turn {
            pod,
            nominated: pod.nominated_node.as_ref(),
            now,
            random: 0,
            probe: &Probe::default(),
        };
        if let Decision::Refuse(refusal) = framework.decide(cluster, &turn)? {
            self.message = Some(refusal.message(cluster.node_count()));
            self.preemption = refusal.preemption.map(|plan| Eviction {
                node: cluster.node(plan.node()).name.to_string(),
                victims: plan.victims().iter().map(|victim| victim.key.to_string()).collect(),
            });
        }
        Ok(())
    }

    fn rank(
        &mut self,
        framework: &mut Framework,
        cluster: &Cluster,
        pod: &Pod,
        open: &NodeSet,
    ) -> Result<(), String> {
        let by_plugin = framework.scores_by_plugin(pod, cluster, open)?;
        for (at, node) in open.iter().enumerate() {
            let scores = by_plugin
                .iter()
                .map(|(id, scores)| (framework.plugins.name(*id).to_string(), scores[at]));
            let scores: BTreeMap<_, _> = scores.collect();
            self.ranking.push(RankedNode {
                node: cluster.node(node).name.to_string(),
                total: scores.values().sum(),
                scores,
            });
        }
        self.ranking
            .sort_unstable_by(|a, b| b.total.cmp(&a.total).then_with(|| a.node.cmp(&b.node)));
        Ok(())
    }
}
