//! Everything about one pod's chances, read off the cycle that would schedule it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;

use super::advice::{Adviser, GangMemo};
use crate::{
    Pod, Rejection, Symbol,
    cluster::{Claimant, Cluster, Transaction},
    framework::{Audience, Cycle, CycleError, CycleInput, Decision, Framework, Observer},
    planner::{Planners, UnitForecast, describe_quota},
    preemption::Candidate,
    queue::PodState,
    state::State,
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
    /// How its SchedulerQueue stands, if it waits in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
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
    /// By plugin, what is behind its score. Only the best node has these, and the plugin's worst.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub remarks: BTreeMap<String, String>,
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

impl Eviction {
    fn of(candidate: &Candidate, cluster: &Cluster) -> Self {
        let victims = candidate.all_victims().iter().map(|victim| victim.key.to_string()).collect();
        Self { node: cluster.node(candidate.node()).name.to_string(), victims }
    }
}

pub(super) fn explain(
    scheduler_name: &Symbol,
    pod: &Arc<Pod>,
    planners: &Planners,
    gangs: &mut GangMemo,
    state: &mut State,
) -> Option<Explanation> {
    // Nobody waits behind an explanation, so it takes the steps of a whole attempt at once.
    state.cluster.budget.begin(planners.steps_per_attempt(state));
    let alone = explain_alone(scheduler_name, pod, state);
    state.cluster.budget.begin(planners.steps_per_attempt(state));
    let forecast = alone.as_ref().and_then(|_| planners.explain(pod, state));
    state.cluster.budget.lift();

    let mut explanation = Explanation { queue: queue_of(scheduler_name, pod, state), ..alone? };
    match forecast {
        None => {}
        Some(UnitForecast::Alone(text) | UnitForecast::StartsWithout(text)) => {
            explanation.gang = Some(text);
        }
        Some(UnitForecast::Starts(text)) => {
            // It may fit only beside the other members, and what it meets alone is then beside the point.
            if explanation.message.take().is_some() {
                explanation.rejected.clear();
            }
            (explanation.gang, explanation.preemption) = (Some(text), None);
        }
        Some(UnitForecast::TooFew(text, _)) => explanation.waits(text, None),
        Some(UnitForecast::Waits(text, preemption)) => {
            explanation.waits(text, preemption.map(|it| Eviction::of(&it, &state.cluster)));
        }
    }
    gangs.keep_only(pod);
    let steps = planners.steps_per_attempt(state);
    let mut adviser = Adviser::begin(scheduler_name, planners, state, gangs, steps);
    explanation.advice = adviser.advise(pod, &Audience::Cluster);
    Some(explanation)
}

fn queue_of(scheduler_name: &Symbol, pod: &Pod, state: &State) -> Option<String> {
    let State { cluster, schedulers, .. } = state;
    let profile = &schedulers.get(scheduler_name)?.framework.profile;
    let claimant = Claimant::of(pod, profile, cluster).filter(|_| pod.node_name.is_none())?;
    let entries = schedulers.occupied().flat_map(|scheduler| scheduler.queue.entries());
    let ungated = entries.filter(|entry| !matches!(entry.state(), PodState::Gated(_)));
    let waiting = BTreeSet::from_iter(ungated.filter_map(|entry| entry.quota()));
    Some(describe_quota(&claimant, &cluster.quotas, waiting.into_iter()))
}

/// What the pod's own cycle makes of it, with the pod taken off its node.
fn explain_alone(scheduler_name: &Symbol, pod: &Pod, state: &mut State) -> Option<Explanation> {
    let framework = &mut state.schedulers.get_mut(scheduler_name)?.framework;
    let cluster = &mut Transaction::begin(&mut state.cluster);
    if let Some(known) = state.pods.get(&pod.key).filter(|known| known.pod.uid == pod.uid) {
        known.node.iter().for_each(|node| cluster.remove(&known.pod, node));
    }

    let gated = framework.plugins.gate(pod, cluster.view()).map(|(_, reason)| reason);
    let mut explanation = Explanation { gated, ..Explanation::default() };
    let nominated = pod.nominated_node.as_ref().filter(|_| pod.node_name.is_none());
    let input = CycleInput { nominated, ..CycleInput::new(pod, state.now) };
    if let Err(error) = explanation.read_cycle(framework, cluster, &input) {
        explanation.message = Some(error.to_string());
    }
    Some(explanation)
}

impl Explanation {
    fn waits(&mut self, for_gang: String, preemption: Option<Eviction>) {
        (self.message, self.gang) = (Some(for_gang.clone()), Some(for_gang));
        self.preemption = preemption;
    }

    fn read_cycle(
        &mut self,
        framework: &mut Framework,
        cluster: &Cluster,
        input: &CycleInput<'_>,
    ) -> Result<(), CycleError> {
        let mut cycle = Cycle::begin(framework, cluster, input)?;
        let mut observer = Observer::of(&mut cycle)?;
        self.rejected = rejected_nodes(&observer, cluster)?;
        if !observer.feasible().is_empty() {
            self.ranking = ranking(input.pod, &mut observer, cluster)?;
        } else if let Decision::Unschedulable(error) = cycle.decide()? {
            self.message = Some(error.message(cluster.node_count()));
            self.preemption = error.preemption.map(|candidate| Eviction::of(&candidate, cluster));
        }
        Ok(())
    }
}

fn rejected_nodes(
    observer: &Observer<'_, '_>,
    cluster: &Cluster,
) -> Result<Vec<RejectedNodes>, CycleError> {
    let rejections = observer.rejections()?;
    let mut groups =
        cluster.nodes.partition(rejections.iter().flat_map(|it| &it.diagnosis.rejections));
    groups.retain(|(reasons, _)| !reasons.is_empty());
    groups.sort_by_key(|(reasons, nodes)| (reasons.len(), Reverse(nodes.len())));
    let groups = groups.into_iter().map(|(reasons, nodes)| {
        let mut nodes: Vec<_> =
            nodes.iter().map(|node| cluster.node(node).name.to_string()).collect();
        nodes.sort_unstable();
        RejectedNodes { reasons: reasons.into_iter().cloned().collect(), nodes }
    });
    Ok(groups.collect())
}

fn ranking(
    pod: &Pod,
    observer: &mut Observer<'_, '_>,
    cluster: &Cluster,
) -> Result<Vec<RankedNode>, CycleError> {
    let by_plugin = observer.scores()?;
    let ranked = observer.feasible().iter().enumerate().map(|(at, node)| {
        let name = |id| observer.plugins().name(id).to_string();
        let scores: BTreeMap<_, _> = by_plugin.iter().map(|(id, it)| (name(*id), it[at])).collect();
        RankedNode {
            node: cluster.node(node).name.to_string(),
            total: scores.values().sum(),
            scores,
            remarks: BTreeMap::new(),
        }
    });
    let mut ranking: Vec<_> = ranked.collect();
    ranking.sort_unstable_by(|a, b| b.total.cmp(&a.total).then_with(|| a.node.cmp(&b.node)));
    for (id, _) in &by_plugin {
        let (plugin, name) = (observer.plugins().get(*id), observer.plugins().name(*id).as_str());
        let worst = (0..ranking.len()).min_by_key(|at| ranking[*at].scores[name]);
        for at in [0].into_iter().chain(worst) {
            let node = cluster.view().find_node(&ranking[at].node);
            let remark = node.and_then(|node| plugin.describe_score(pod, cluster.view(), node));
            ranking[at].remarks.extend(remark.map(|remark| (name.to_owned(), remark)));
        }
    }
    Ok(ranking)
}
