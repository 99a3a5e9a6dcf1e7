//! The end of a cycle in which no node took the pod: the reasons, PostFilter, and what extenders say
//! of a preemption.

use std::sync::Arc;

use berth_crds::resolved::ExtensionPoint;

use super::{
    Ask, Attempt, Candidate, CycleError, CycleInput, Decision, Diagnosis, FitError, Framework,
    PluginError, PluginId, PostFilter, Replies,
    attempt::{DryRunner, PostFilterState},
    filtering::{Filters, PreFilterResult},
    timer::time,
};
use crate::{
    Behavior, NodeSet, Pod, Symbol,
    cluster::{Cluster, Overlay},
    extender::Plan,
};

/// The plugin to which kube-scheduler puts down an extender's rejections.
const EXTENDER: &str = "Extender";

pub(super) fn run(
    framework: &Framework,
    cluster: &Cluster,
    input: &CycleInput<'_>,
    mut pre_filtered: PreFilterResult,
) -> Result<Decision, CycleError> {
    let mut diagnosis = pre_filtered.take_diagnosis(cluster);
    let mut nodes = pre_filtered.scope(cluster).clone();
    if let Some(replies) = input.replies.filter(|replies| replies.rejected_count() > 0) {
        let plugin = Symbol::from(EXTENDER);
        nodes.retain(|node| {
            let rejection = replies.rejection(&cluster.node(node).name);
            if let Some((severity, reason)) = rejection {
                diagnosis.reject(&plugin, *severity, reason, &node.into());
            }
            rejection.is_none()
        });
    }
    let filters = pre_filtered.filters(&framework.plugins, cluster, input);
    filters.diagnose(&mut nodes, &mut diagnosis)?;

    let reading_pods = filters.reading_pods();
    let attempt = Attempt {
        pod: input.pod,
        cluster,
        profile: &framework.profile,
        nominated: input.nominated,
        earlier_victims: input.earlier_victims,
        surveys: input.surveys,
        has_preempting_extender: input
            .replies
            .is_some_and(|replies| replies.extenders().iter().any(|it| it.preempt_verb.is_some())),
        allowed_plans: (input.replies.and_then(Replies::preemptions))
            .and_then(|plans| plans.as_deref().ok())
            .unwrap_or_default(),
        now: input.now,
        random: input.random,
        diagnosis: &diagnosis,
        dry_runner: &PreparedFilters {
            filters,
            reading_pods: &reading_pods,
            reached: pre_filtered.reached,
        },
        state: Default::default(),
    };
    let mut error = match input.post_filter {
        Some(post_filter) => FitError { preemption: post_filter(&attempt), ..FitError::default() },
        None => run_plugins(framework, input, &attempt),
    };
    let PostFilterState { mut rejectors, alternatives, vetoed, .. } = attempt.state.take();
    let ask = input.replies.and_then(|it| review(&attempt, it, &alternatives, &vetoed, &mut error));
    // A dry run that was cut short must not pass for one that found nothing.
    cluster.budget.check()?;
    if let Some(ask) = ask {
        return Ok(Decision::Ask(ask));
    }
    error.remarks.extend(report_of_preemption(&error, cluster));
    if let Some(candidate) = error.preemption.as_ref().filter(|it| it.failed_evictions > 0) {
        let node = &cluster.node(candidate.node()).name;
        error.remarks.push(format!(
            "preemption: an eviction on node {node} has failed, and no other node can be freed."
        ));
    }
    rejectors.extend(diagnosis.rejections.keys().map(|rejection| rejection.plugin.clone()));
    let rejectors = rejectors.into_iter().collect();
    Ok(Decision::Unschedulable(Box::new(FitError { diagnosis, rejectors, ..error })))
}

fn report_of_preemption(error: &FitError, cluster: &Cluster) -> Option<String> {
    let reports =
        error.tried_preemption && cluster.view().release().has(Behavior::ReportsPreemption);
    let candidate = error.preemption.as_ref().filter(|_| reports)?;
    let (node, victims) = (&cluster.node(candidate.node()).name, candidate.all_victims().len());
    Some(format!(
        "preemption: found a potential placement for pod on node {node}, preempting {victims} victims"
    ))
}

fn run_plugins(framework: &Framework, input: &CycleInput<'_>, attempt: &Attempt<'_>) -> FitError {
    const POINT: ExtensionPoint = ExtensionPoint::PostFilter;
    let (plugins, mut error) = (&framework.plugins, FitError::default());
    error.clears_nomination = plugins.at(POINT).next().is_none()
        && attempt.view().release().has(Behavior::ClearsNominationWithoutPostFilter);
    for id in plugins.at(POINT) {
        error.tried_preemption |= *plugins.name(id) == *"DefaultPreemption";
        let answer = time(input.timer, POINT, id, || plugins.get(id).post_filter(attempt));
        let answer = answer.and_then(|answer| verified(attempt, answer));
        match answer.unwrap_or_else(|error| PostFilter::Stop(error.to_string())) {
            PostFilter::Pass(remark) => error.remarks.push(remark),
            PostFilter::PassAndRelease(remark) => {
                error.remarks.push(remark);
                error.clears_nomination = true;
            }
            PostFilter::PassAndWrite(remark, request) => {
                error.remarks.push(remark);
                error.writes.push(request);
            }
            PostFilter::Stop(remark) => return FitError { remarks: vec![remark], ..error },
            PostFilter::Preempt(candidate) => {
                let candidate = candidate.with_whole_gangs(attempt.pod, attempt.cluster);
                return FitError { remarks: Vec::new(), preemption: Some(candidate), ..error };
            }
        }
    }
    error
}

/// Lets a preemption through only if its victims are on its node and evicting them makes room.
fn verified(attempt: &Attempt<'_>, answer: PostFilter) -> Result<PostFilter, PluginError> {
    if let PostFilter::Preempt(candidate) = &answer {
        let (view, node, victims) = (attempt.view(), candidate.node(), candidate.victims());
        let is_victim = |pod: &&Arc<Pod>| victims.iter().any(|victim| Arc::ptr_eq(victim, pod));
        let are_there = view.nodes().contains(node)
            && view.pods_on(node).filter(is_victim).count() == victims.len();
        if !are_there || victims.is_empty() || !attempt.fits_without(node, victims)? {
            let message = "preemption: evicting the chosen victims would not make room";
            return Err(PluginError::new(message));
        }
    }
    Ok(answer)
}

/// Puts the best preemption that extenders allow in place of PostFilter's, or returns what to ask.
fn review(
    attempt: &Attempt<'_>,
    replies: &Replies,
    alternatives: &[Candidate],
    vetoed: &NodeSet,
    error: &mut FitError,
) -> Option<Ask> {
    let chosen = error.preemption.as_ref();
    if chosen.is_none() && alternatives.is_empty() {
        return None;
    }
    let offer = |candidate: &Candidate| Plan {
        node: attempt.cluster.node(candidate.node()).name.clone(),
        victims: candidate.victims().to_vec(),
        budget_violations: candidate.budget_violations(),
        addable: candidate.addable.clone(),
    };
    let others =
        alternatives.iter().filter(|other| Some(other.node()) != chosen.map(Candidate::node));
    let offers = || chosen.into_iter().chain(others).map(offer).collect();
    if let Some(ask) = replies.ask_to_preempt(offers) {
        return Some(ask);
    }

    let allowed = replies.preemptions()?;
    let sound = allowed.iter().flatten().filter_map(|plan| still_works(attempt, plan));
    let sound = sound.filter(|candidate| !vetoed.contains(candidate.node()));
    error.preemption = sound.min_by_key(|candidate| candidate.harm(attempt.now()));
    error.remarks = match (&error.preemption, allowed) {
        (Some(_), _) => Vec::new(),
        (None, Ok(_)) => vec!["preemption: no candidate node for preemption".into()],
        (None, Err(cause)) => vec![format!("preemption: {cause}")],
    };
    None
}

/// An extender may have spared a victim that must go, and the node may have changed meanwhile.
fn still_works(attempt: &Attempt<'_>, plan: &Plan) -> Option<Candidate> {
    let (node, victims) = attempt.victims_of(plan)?;
    if victims.is_empty() || attempt.fits_without(node, &victims) != Ok(true) {
        return None;
    }
    let candidate = Candidate::new(node, victims).with_whole_gangs(attempt.pod, attempt.cluster);
    let mut candidate = candidate.violating(plan.budget_violations);
    let failures =
        |victim: &Arc<Pod>| attempt.cluster.failed_evictions.count(victim, attempt.now());
    candidate.failed_evictions = candidate.all_victims().iter().map(failures).sum();
    Some(candidate)
}

struct PreparedFilters<'a> {
    filters: Filters<'a>,
    reading_pods: &'a [PluginId],
    reached: usize,
}

impl DryRunner for PreparedFilters<'_> {
    fn passes(
        &self,
        overlay: Overlay<'_>,
        why: Option<&mut Diagnosis>,
    ) -> Result<bool, CycleError> {
        self.filters.passes(overlay, why)
    }

    fn passes_again(&self, overlay: Overlay<'_>) -> Result<bool, CycleError> {
        self.filters.only(self.reading_pods).passes(overlay, None)
    }

    fn read_one_node(&self) -> bool {
        self.filters.are_all_cached()
    }

    fn reached(&self, plugin: &str) -> bool {
        let plugins = self.filters.plugins;
        plugins.pre_filters()[..self.reached].iter().any(|(id, _)| *plugins.name(*id) == *plugin)
    }
}
