//! Says what would let a waiting pod in.
//!
//! | File | Its part |
//! |---|---|
//! | `search` | Asks the plugins that reject one pod for remedies, and tries them. |
//! | `gang` | Tries those remedies on a whole gang. |
//! | `findings`, `set_aside` | Put what was found in order, and into words. |
//! | `cache`, `events` | Keep the advice fresh in the profile's status, and on the pods. |

mod cache;
mod events;
mod findings;
mod gang;
mod search;
mod set_aside;

use std::{sync::Arc, time::Duration};

use self::findings::{Finding, in_words};
pub(super) use self::{cache::AdviceCache, events::AdviceEvents, gang::GangMemo};
use crate::{
    Pod, Symbol,
    budget::{STEPS_PER_TURN, duration_of, scaled},
    cluster::Transaction,
    framework::Audience,
    object::TermKind,
    planner::{Planners, UnitForecast},
    queue::{Entry, PodState},
    shares::PRICE,
    state::State,
};

/// After this many steps, a report takes up no further pod's advice.
const STEPS_PER_REPORT: u64 = 400_000;
const CUT_SHORT: &str = "The search for advice needs too much work, and was cut short.";

/// Tells whether advice may be out of date: the revision of decisions, and how many pods wait.
type Version = (u64, usize);

fn version(scheduler_name: &Symbol, state: &State) -> Version {
    let waiting = state.schedulers.get(scheduler_name).map_or(0, |it| it.queue.entries().count());
    (state.revisions.decisions, waiting)
}

/// Works out advice under one profile, within one budget of work.
pub(super) struct Adviser<'a> {
    scheduler_name: &'a Symbol,
    planners: &'a Planners,
    state: &'a mut State,
    gangs: &'a mut GangMemo,
    steps: u64,
}

impl<'a> Adviser<'a> {
    pub(super) fn begin(
        scheduler_name: &'a Symbol,
        planners: &'a Planners,
        state: &'a mut State,
        gangs: &'a mut GangMemo,
        steps: u64,
    ) -> Self {
        state.cluster.budget.begin(steps);
        Self { scheduler_name, planners, state, gangs, steps }
    }

    /// With the steps of one turn.
    fn for_report(
        scheduler_name: &'a Symbol,
        planners: &'a Planners,
        state: &'a mut State,
        gangs: &'a mut GangMemo,
    ) -> Self {
        let steps = scaled(STEPS_PER_TURN, state.cluster.node_count());
        Self::begin(scheduler_name, planners, state, gangs, steps)
    }

    /// Sentences about a pod, the most useful first. There are none if some node takes it. A pod
    /// that is on a node is judged as if it had just left.
    pub(super) fn advise(&mut self, pod: &Pod, audience: &Audience) -> Vec<String> {
        let mut lines = self.on_gang(pod, audience).unwrap_or_else(|| self.alone(pod, audience));
        lines.extend(self.is_out_of_steps().then(|| CUT_SHORT.into()));
        lines
    }

    /// As [`Self::advise`], for a pod in the profile's queue, for which a node may be held.
    fn advise_queued(&mut self, pod: &Pod, audience: &Audience) -> Vec<String> {
        match self.state.schedulers.entry(pod).and_then(|entry| entry.nominated.as_ref()) {
            Some(node) => vec![format!(
                "Node {node} is held for the pod, which waits for room to be freed there."
            )],
            None => self.advise(pod, audience),
        }
    }

    fn alone(&mut self, pod: &Pod, audience: &Audience) -> Vec<String> {
        let asker = self.asker(pod, audience);
        let State { schedulers, cluster, pods, now, .. } = &mut *self.state;
        let Some(scheduler) = schedulers.get_mut(self.scheduler_name) else { return Vec::new() };
        let cluster = &mut Transaction::begin(cluster);
        if let Some(known) = pods.get(&pod.key).filter(|known| known.pod.uid == pod.uid) {
            known.node.iter().for_each(|node| cluster.remove(&known.pod, node));
        }
        let framework = &mut scheduler.framework;
        let findings = search::Search::new(pod, framework, cluster, &asker, *now).run();
        in_words(findings.iter().map(Finding::sentence))
    }

    fn asker(&self, pod: &Pod, audience: &Audience) -> search::Asker {
        let mut terms = pod.shape.pod_terms.iter();
        let may_repel = !pod.shape.host_ports.is_empty()
            || terms.any(|term| term.kind == TermKind::RequiredAntiAffinity);
        let scheduler = self.state.schedulers.get(self.scheduler_name).filter(|_| may_repel);
        let is_waiting_replica = |entry: &&Entry| {
            self.state.cluster.budget.record(2);
            let is_placed = *entry.state() == PodState::InFlight;
            !is_placed && entry.pod.key != pod.key && entry.pod.is_replica_of(pod)
        };
        let others = scheduler.iter().flat_map(|it| it.queue.entries()).filter(is_waiting_replica);
        search::Asker { audience: audience.clone(), waiting_replicas: 1 + others.count() }
    }

    /// What a planner would make of the pod's turn, unless the steps run out.
    fn forecast(&mut self, pod: &Pod) -> Option<UnitForecast> {
        if self.is_out_of_steps() {
            return None;
        }
        let forecast = self.planners.explain(pod, self.state);
        // A planner sets limits of its own.
        let budget = &self.state.cluster.budget;
        budget.allow(self.steps.saturating_sub(budget.spent()));
        forecast.filter(|_| !self.is_out_of_steps())
    }

    fn is_out_of_steps(&self) -> bool {
        let budget = &self.state.cluster.budget;
        budget.spent() > self.steps || budget.check().is_err()
    }

    /// Once a report has had its share of the work, how long the profile must then go without more.
    /// A tenant can have a costly pod in every profile, and must get no more for that.
    fn rest(&self) -> Option<Duration> {
        let steps = self.state.cluster.budget.spent();
        let others = self.state.schedulers.profiles().count().saturating_sub(1) as u32;
        (steps > STEPS_PER_REPORT).then(|| duration_of(steps) * PRICE * others)
    }
}

impl Drop for Adviser<'_> {
    fn drop(&mut self) {
        self.state.cluster.budget.lift();
    }
}

/// Whether two pods, or two versions of one, get the same advice.
fn is_advised_alike(one: &Arc<Pod>, other: &Arc<Pod>) -> bool {
    one.key.namespace == other.key.namespace
        && one.schedules_like(other)
        && one.annotations == other.annotations
        && one.gang == other.gang
}
