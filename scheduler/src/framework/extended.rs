//! The scheduling cycle of a pod that extenders look after.
//!
//! The cycle cannot wait, so it ends with a question and is run again, from PreFilter on, once the
//! reply is in the [`Transcript`]. Whatever it decides in the end thus holds for the cluster as it is
//! then, and plugins keep nothing across a call.

use std::sync::Arc;

use super::{
    Decision, Framework, Refusal, Transcript, Turn, filtering::Scope, pick, transcript::looks_after,
};
use crate::{
    NodeSet, Pod, Symbol,
    cluster::{Cluster, Overlay},
    extender::{Extender, Plan, Question},
    preemption::Candidate,
};

/// The plugin to which kube-scheduler puts down an extender's rejections.
const PLUGIN: &str = "Extender";

/// How far a cycle got.
pub(crate) enum Step {
    Decided(Decision),
    /// The extender at this place in the transcript must be asked first.
    Ask(usize, Question),
    /// The nodes that extenders accepted no longer take the pod. They may have rejected others only
    /// in favour of those, so nothing that they said counts.
    Outdated,
}

impl Framework {
    /// An empty transcript, if an extender has a say in where the pod goes.
    pub(crate) fn transcript_for(&self, pod: &Pod) -> Option<Transcript> {
        let concerned = || self.extenders.iter().filter(|extender| looks_after(extender, pod));
        let has_a_say = |it: &Arc<Extender>| {
            it.filter_verb.is_some() || it.prioritize_verb.is_some() || it.preempt_verb.is_some()
        };
        concerned().any(has_a_say).then(|| Transcript::new(concerned().cloned().collect()))
    }

    /// The extender that binds the pod in the plugins' place.
    pub(crate) fn binder_for(&self, pod: &Pod) -> Option<&Arc<Extender>> {
        self.extenders.iter().find(|it| it.bind_verb.is_some() && looks_after(it, pod))
    }

    /// Whether it matters which of the nodes that pass the filters are looked at.
    pub(super) fn extenders_choose(&self) -> bool {
        self.extenders.iter().any(|it| it.filter_verb.is_some() || it.prioritize_verb.is_some())
    }

    /// As [`Self::decide`], as far as `heard` reaches.
    pub(crate) fn decide_with(
        &mut self,
        cluster: &Cluster,
        turn: &Turn<'_>,
        heard: &Transcript,
    ) -> Result<Step, String> {
        let Turn { pod, probe, .. } = *turn;
        let mut scope = self.plugins.pre_filter(pod, cluster, probe)?;
        if let Some(node) = turn.nominated.and_then(|name| cluster.id(name)) {
            self.filters(pod, cluster, probe).diagnose_nominated(node, &mut scope);
        }
        let held = (turn.nominated.and_then(|name| cluster.id(name)))
            .filter(|_| scope.diagnosis.blanket.is_none())
            .filter(|node| {
                self.filters(pod, cluster, probe).passes(Overlay::without(*node, &[]), None)
                    == Ok(true)
            });
        let mut nodes = self.feasible(pod, cluster, &scope.nodes, probe)?;
        held.into_iter().for_each(|node| nodes.insert(node));

        if heard.standing.is_empty() {
            // The held node is offered alone, then a sample, then whatever has not been offered.
            nodes.retain(|node| !heard.rejected.contains_key(&cluster.node(node).name));
            match held.filter(|node| nodes.contains(*node)) {
                Some(node) => nodes = node.into(),
                None if heard.rejected.len() <= usize::from(held.is_some()) => {
                    self.sample(cluster, &scope.nodes, &mut nodes)
                }
                None => {}
            }
            if nodes.is_empty() {
                return self.refuse_with(cluster, turn, scope, heard);
            }
        } else {
            nodes.intersect(&heard.standing.iter().filter_map(|name| cluster.id(name)).collect());
        }

        let names = || nodes.iter().map(|node| cluster.node(node).name.clone()).collect();
        if let Some(next) = heard.next_to_filter().filter(|_| !nodes.is_empty()) {
            return Ok(Step::Ask(next, Question::Filter(names())));
        }
        if nodes.len() > 1 {
            if let Some(next) = heard.next_to_prioritize() {
                return Ok(Step::Ask(next, Question::Prioritize(names())));
            }
            nodes = self.best_with(cluster, turn, &nodes, heard)?;
        }
        let chosen = nodes.nth(pick(turn.random, nodes.len()));
        Ok(chosen.map_or(Step::Outdated, |node| Step::Decided(Decision::Place(node))))
    }

    /// Nothing bounds an extender's scores, so they stay out of the plugins' narrow totals.
    fn best_with(
        &mut self,
        cluster: &Cluster,
        turn: &Turn<'_>,
        nodes: &NodeSet,
        heard: &Transcript,
    ) -> Result<NodeSet, String> {
        if heard.scores.is_empty() {
            return self.best(turn.pod, cluster, nodes, turn.probe);
        }
        let given = |node| heard.scores.get(&cluster.node(node).name).copied().unwrap_or(0);
        let mut totals: Vec<_> = nodes.iter().map(given).collect();
        for (_, scores) in self.scores_by_plugin(turn.pod, cluster, nodes)? {
            for (total, score) in totals.iter_mut().zip(scores) {
                *total = total.saturating_add(score.into());
            }
        }
        let top = totals.iter().max();
        let scored = nodes.iter().zip(&totals);
        Ok(scored.filter(|(_, total)| Some(*total) == top).map(|(node, _)| node).collect())
    }

    fn refuse_with(
        &self,
        cluster: &Cluster,
        turn: &Turn<'_>,
        mut scope: Scope,
        heard: &Transcript,
    ) -> Result<Step, String> {
        let plugin = Symbol::from(PLUGIN);
        scope.nodes.retain(|node| {
            let objection = heard.rejected.get(&cluster.node(node).name);
            if let Some((severity, reason)) = objection {
                scope.diagnosis.reject(&plugin, *severity, reason, &node.into());
            }
            objection.is_none()
        });
        let mut refusal = self.refuse(cluster, turn, scope)?;
        Ok(match self.vet_preemption(cluster, turn, &mut refusal, heard) {
            Some(question) => question,
            None => Step::Decided(Decision::Refuse(refusal)),
        })
    }

    /// Puts the best plan that extenders allow in place of PostFilter's, or returns what to ask first.
    fn vet_preemption(
        &self,
        cluster: &Cluster,
        turn: &Turn<'_>,
        refusal: &mut Refusal,
        heard: &Transcript,
    ) -> Option<Step> {
        let plan = refusal.preemption.as_ref()?;
        let allowed = match (&heard.evictions, heard.next_to_preempt()) {
            (None, next) => {
                let others = refusal.alternatives.iter().filter(|it| it.node() != plan.node());
                let offer = |candidate: &Candidate| Plan {
                    node: cluster.node(candidate.node()).name.clone(),
                    victims: candidate.victims().to_vec(),
                    budget_violations: candidate.budget_violations(),
                };
                let offers = std::iter::once(plan).chain(others).map(offer);
                return next.map(|next| Step::Ask(next, Question::Preempt(offers.collect())));
            }
            (Some(Ok(allowed)), Some(next)) if !allowed.is_empty() => {
                return Some(Step::Ask(next, Question::Preempt(allowed.clone())));
            }
            (Some(allowed), _) => allowed,
        };

        let sound = allowed.iter().flatten().filter_map(|it| self.still_works(cluster, turn, it));
        refusal.preemption = sound.min_by_key(|candidate| candidate.harm(turn.now));
        if refusal.preemption.is_none() {
            let cause = allowed.as_ref().err().map_or("no candidate node for preemption", |it| it);
            refusal.remarks = vec![format!("preemption: {cause}")];
        }
        None
    }

    /// An extender may have spared a victim that must go, and the node may have changed meanwhile.
    fn still_works(
        &self,
        cluster: &Cluster,
        turn: &Turn<'_>,
        eviction: &Plan,
    ) -> Option<Candidate> {
        let node = cluster.id(&eviction.node)?;
        let as_it_is = |victim: &Arc<Pod>| {
            cluster.pods_on(node).iter().find(|pod| pod.key == victim.key && pod.uid == victim.uid)
        };
        let victims: Vec<_> = eviction.victims.iter().filter_map(as_it_is).cloned().collect();
        let filters = self.filters(turn.pod, cluster, turn.probe);
        (!victims.is_empty() && filters.passes(Overlay::without(node, &victims), None) == Ok(true))
            .then(|| Candidate::new(node, victims).violating(eviction.budget_violations))
    }
}
