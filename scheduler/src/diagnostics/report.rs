//! A profile's pending pods, grouped by what keeps them waiting.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_crds::{Diagnostic, DiagnosticCause};

use super::{
    advice::{AdviceCache, AdviceEvents, GangMemo},
    explain::{Explanation, explain},
    unknown_scheduler::{is_nearest, near_misses},
};
use crate::{
    Pod, Rejection, Symbol, Time,
    binding::Binding,
    intern::Map,
    planner::Planners,
    queue::{Cause, Entry},
    state::State,
};

const MAX_GROUPS: usize = 20;
const MAX_CAUSES: usize = 10;
const MAX_EXAMPLES: usize = 5;
const MAX_SHAPES: usize = 3;
const MAX_ADVICE: usize = 6;
/// Smaller groups give only their main cause, one example and their first advice.
const GROUPS_IN_FULL: usize = 5;
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_LINE_BYTES: usize = 512;
/// Of all groups together, as JSON.
const MAX_BYTES: usize = 20 * 1024;

/// How one profile's pods stand.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// How many of its pods are neither bound nor being bound.
    pub pending_pods: u32,
    /// Those that wait for a reason, the largest group first. At most 20 groups and 20 KiB.
    pub diagnostics: Vec<Diagnostic>,
    /// Which nodes could be emptied, if the profile asks for that.
    pub consolidation: Option<berth_crds::ConsolidationStatus>,
}

#[derive(Default)]
pub(crate) struct Reporter {
    /// By scheduler name.
    advice: Map<Symbol, AdviceCache>,
    /// By scheduler name, for the profiles that send advice to pods.
    events: Map<Symbol, AdviceEvents>,
    /// Of the gang whose member was explained last, since the next is likely to be another.
    explained: GangMemo,
}

impl Reporter {
    pub(crate) fn forget_profile(&mut self, name: &Symbol) {
        self.advice.remove(name);
        self.events.remove(name);
    }

    /// Forgets what pods have been told, because those Events may never have been sent.
    pub(crate) fn stand_by(&mut self) {
        self.events.clear();
    }

    pub(crate) fn explain(
        &mut self,
        name: &Symbol,
        pod: &Arc<Pod>,
        planners: &Planners,
        state: &mut State,
    ) -> Option<Explanation> {
        explain(name, pod, planners, &mut self.explained, state)
    }

    pub(crate) fn report(
        &mut self,
        name: &Symbol,
        binding: &Binding,
        planners: &Planners,
        state: &mut State,
    ) -> Report {
        self.advise_owners(name, binding, planners, state);
        let Some(scheduler) = state.schedulers.get(name) else { return Report::default() };
        let mut groups: BTreeMap<&[Rejection], Vec<(&Entry, &Cause)>> = BTreeMap::new();
        let mut pending_pods = 0;
        for entry in scheduler.queue.entries().filter(|entry| !binding.is_binding(&entry.pod.key)) {
            pending_pods += 1;
            if let Some(cause) = entry.cause.as_ref().filter(|_| !binding.has(&entry.pod.key)) {
                groups.entry(&cause.rejections).or_default().push((entry, cause));
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.len()));
        let groups = groups
            .iter()
            .take(MAX_GROUPS)
            .filter_map(|group| Some((describe(group)?, representatives(group))));
        let groups: Vec<_> = groups.collect();

        let cache = self.advice.entry(name.clone()).or_default();
        cache.renew(
            name,
            groups.iter().flat_map(|(_, pods)| pods).cloned().collect(),
            planners,
            state,
        );
        let advised = groups.into_iter().map(|(mut diagnostic, pods)| {
            diagnostic.advice = advice(cache, &pods);
            diagnostic
        });
        let misspelt = near_misses(name, state)
            .filter_map(|(written, pods)| describe_near_miss(written, name, &pods));
        let mut diagnostics: Vec<_> = advised.chain(misspelt).collect();
        diagnostics.sort_by_key(|diagnostic| Reverse(diagnostic.count));
        diagnostics.iter_mut().skip(GROUPS_IN_FULL).for_each(abridge);

        let mut bytes = 0;
        let fits = |diagnostic: &Diagnostic| {
            let size = serde_json::to_vec(diagnostic).map_or(MAX_BYTES, |json| json.len() + 1);
            let fits = bytes + size < MAX_BYTES;
            bytes += if fits { size } else { 0 };
            fits
        };
        Report {
            pending_pods,
            consolidation: planners.iter().find_map(|planner| planner.consolidation(name)),
            diagnostics: diagnostics.into_iter().filter(fits).take(MAX_GROUPS).collect(),
        }
    }

    fn advise_owners(
        &mut self,
        name: &Symbol,
        binding: &Binding,
        planners: &Planners,
        state: &mut State,
    ) {
        let scheduler = state.schedulers.get(name);
        let Some(scheduler) = scheduler.filter(|it| it.framework.profile.explain.advice) else {
            return drop(self.events.remove(name));
        };
        let entries = scheduler.queue.entries();
        let entries = entries.filter(|it| it.cause.is_some() && !binding.has(&it.pod.key));
        let mut waiting: Vec<_> = entries.map(|entry| (entry.pod.clone(), None)).collect();
        for (written, pods) in
            near_misses(name, state).filter(|(it, _)| is_nearest(name, it, state))
        {
            let text: Arc<str> = format!(
                "Nobody serves the scheduler {written:?}. If {name:?} was meant, recreate the pod with that schedulerName."
            )
            .into();
            waiting.extend(pods.into_iter().map(|pod| (pod.clone(), Some(text.clone()))));
        }
        self.events.entry(name.clone()).or_default().send(name, waiting, planners, state);
    }
}

fn abridge(diagnostic: &mut Diagnostic) {
    diagnostic.causes.truncate(1);
    diagnostic.example_pods.truncate(1);
    diagnostic.workloads.truncate(1);
    diagnostic.advice.truncate(1);
}

/// The pods that advice is worked out for: the first of each of a group's commonest shapes.
fn representatives(group: &[(&Entry, &Cause)]) -> Vec<Arc<Pod>> {
    let mut by_shape: Map<_, (usize, &Arc<Pod>)> = Map::default();
    for (Entry { pod, .. }, _) in group {
        let (count, first) = by_shape.entry(&pod.shape).or_insert((0, pod));
        (*count, *first) = (*count + 1, std::cmp::min_by_key(*first, pod, |pod| &pod.key));
    }
    let mut shapes: Vec<_> = by_shape.into_values().collect();
    shapes.sort_unstable_by_key(|(count, pod)| (Reverse(*count), &pod.key));
    shapes.into_iter().take(MAX_SHAPES).map(|(_, pod)| pod.clone()).collect()
}

/// A line that does not hold for all of `pods` names the one that it is about.
fn advice(cache: &AdviceCache, pods: &[Arc<Pod>]) -> Vec<String> {
    let is_shared = |line: &&String| pods.iter().all(|pod| cache.on(pod).contains(line));
    let longest = pods.iter().map(|pod| cache.on(pod).len()).max().unwrap_or(0);
    // Each pod's best advice comes before any pod's second best.
    let by_rank = (0..longest).flat_map(|rank| {
        pods.iter().enumerate().filter_map(move |(at, pod)| match cache.on(pod).get(rank)? {
            line if is_shared(&line) => (at == 0).then(|| line.clone()),
            line => Some(format!("{}: {line}", pod.key)),
        })
    });
    by_rank.take(MAX_ADVICE).map(|line| clipped(&line, MAX_LINE_BYTES)).collect()
}

fn describe(group: &[(&Entry, &Cause)]) -> Option<Diagnostic> {
    let (_, latest) = group.iter().max_by_key(|(entry, _)| entry.stamp())?;
    // Taken from the pods where possible, so that a restart does not move it.
    let waiting_since = |entry: &Entry| {
        entry
            .condition
            .as_ref()
            .map(|it| it.last_transition)
            .or(entry.pod.created)
            .unwrap_or(entry.arrived)
    };
    let since = group.iter().map(|(entry, _)| waiting_since(entry)).min()?;
    let mut causes: Vec<_> = latest.rejections.iter().zip(&latest.node_counts).collect();
    causes.sort_by_key(|(_, nodes)| Reverse(**nodes));
    let causes = causes.into_iter().take(MAX_CAUSES).map(|(it, nodes)| {
        DiagnosticCause::new(it.plugin().into(), clipped(it.reason(), MAX_LINE_BYTES), *nodes)
    });
    let pods: Vec<_> = group.iter().map(|(entry, _)| &entry.pod).collect();
    let mut diagnostic = diagnostic(&pods, since, &latest.message);
    diagnostic.causes.extend(causes);
    Some(diagnostic)
}

fn describe_near_miss(written: &str, meant: &str, pods: &[&Arc<Pod>]) -> Option<Diagnostic> {
    let since = pods.iter().map(|pod| pod.created.unwrap_or_default()).min()?;
    let message = format!("These pods ask for the scheduler {written:?}, which nobody serves.");
    let advice = format!("If {meant:?} was meant, recreate them with that schedulerName.");
    let mut diagnostic = diagnostic(pods, since, &message);
    diagnostic.advice.push(advice);
    Some(diagnostic)
}

fn diagnostic(pods: &[&Arc<Pod>], since: Time, message: &str) -> Diagnostic {
    let workloads = pods
        .iter()
        .filter_map(|pod| pod.owner.as_ref().map(|it| (&it.kind, &pod.key.namespace, &it.name)));
    let workloads =
        first_few(workloads).map(|(kind, namespace, name)| format!("{kind} {namespace}/{name}"));
    let message = clipped(message, MAX_MESSAGE_BYTES);
    let mut diagnostic = Diagnostic::new(pods.len() as u32, since.to_timestamp().into(), message);
    let examples = first_few(pods.iter().map(|pod| &pod.key));
    diagnostic.example_pods.extend(examples.map(ToString::to_string));
    diagnostic.workloads.extend(workloads.map(|workload| clipped(&workload, MAX_LINE_BYTES)));
    diagnostic
}

/// The lowest few distinct items, so that the choice does not change from one report to the next.
fn first_few<T: Ord>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let mut lowest = BTreeSet::new();
    for item in items {
        if lowest.insert(item) && lowest.len() > MAX_EXAMPLES {
            lowest.pop_last();
        }
    }
    lowest.into_iter()
}

fn clipped(text: &str, max_bytes: usize) -> String {
    const MARK: &str = " ...";
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}{MARK}", &text[..text.floor_char_boundary(max_bytes - MARK.len())])
}
