//! Follows a cluster that another scheduler runs, and compares its decisions with a profile's.
//!
//! ```text
//! watches ─► delay ─► a binding, or "Unschedulable"? ─► rate the node ─► verdict ─► summary
//!              │                    │                        ▲
//!              │                    ▼                        │ if it differs, again
//!              │                 mirror ─► history ─► other states that the scheduler may have seen
//!              └──────────────────────────────▲
//! ```
//!
//! The engine in the `mirror` never takes a step, so it assumes and writes nothing. It gets each
//! input a little late. So when a decision is compared, the engine holds the cluster as it was just
//! before, and what happened just after is known too.

mod delay;
mod history;
mod mirror;
mod summary;
mod verdict;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use self::{
    delay::{Delay, Event, Stamp},
    history::History,
    mirror::Mirror,
    verdict::{Decision, Verdict},
};
pub use self::{
    summary::{Difference, Example, ShadowSummary},
    verdict::DifferenceKind,
};
use crate::{Input, Kind, Object, Pod, Profile, ProfileError, Registry, Symbol, Time};

/// What one profile makes of another scheduler's decisions. Like the engine, it does no I/O.
pub struct Shadow {
    scheduler_name: Symbol,
    /// The other scheduler's `percentageOfNodesToScore`.
    percentage: u8,
    delay: Delay,
    mirror: Mirror,
    history: History,
    phase: Phase,
    /// The pods that were unschedulable from the start, and have not been compared yet.
    backlog: Vec<Arc<Pod>>,
    /// Whether decisions are only counted, because there is no time left to compare them.
    is_finishing: bool,
    summary: ShadowSummary,
}

/// How far the mirror can be trusted.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Synced,
    Interrupted,
}

impl Shadow {
    /// Follows the pods that have the profile's scheduler name. Its extenders are left out.
    pub fn new(registry: Registry, profile: &Profile) -> Result<Self, ProfileError> {
        Ok(Self {
            scheduler_name: profile.scheduler_name.as_str().into(),
            percentage: 0,
            delay: Delay::default(),
            mirror: Mirror::new(registry, profile)?,
            history: History::default(),
            phase: Phase::Starting,
            backlog: Vec::new(),
            is_finishing: false,
            summary: ShadowSummary::default(),
        })
    }

    /// Sets the other scheduler's `percentageOfNodesToScore`. Until then it is 0, the adaptive rule.
    pub fn set_percentage_of_nodes_to_score(&mut self, percentage: u8) {
        self.percentage = percentage;
    }

    /// Takes in what a watch has just shown.
    pub fn handle(&mut self, now: Time, input: Input) {
        self.delay.push(now, Event::Input(input));
    }

    /// Whether further inputs should wait until [`Self::step`] has made room. That bounds its memory.
    pub fn is_full(&self) -> bool {
        self.delay.is_full()
    }

    /// Says whether the inputs so far show the whole cluster. Nothing is compared while they do not,
    /// as at the start.
    pub fn set_synced(&mut self, now: Time, is_synced: bool) {
        self.delay.push(now, Event::Synced(is_synced));
    }

    /// Works on one input that is due. Returns whether there was one.
    pub fn step(&mut self, now: Time) -> bool {
        if let Some(pod) = self.backlog.pop() {
            self.compare(&Decision { pod, node: None });
            return true;
        }
        match self.delay.pop_due(now) {
            Some((stamp, Event::Input(input))) => self.follow(stamp, input),
            Some((_, Event::Synced(is_synced))) => self.change_phase(is_synced),
            None => return false,
        }
        true
    }

    /// When [`Self::step`] has something to do even if no input comes.
    pub fn next_wakeup(&self) -> Option<Time> {
        if self.backlog.is_empty() { self.delay.next_due() } else { Some(self.delay.present()) }
    }

    /// Compares no decision that is shown from now on. Later inputs still help to judge the earlier
    /// ones, so pass them on for as long as there is a [wakeup](Self::next_wakeup).
    pub fn stop(&mut self) {
        self.delay.close();
    }

    /// The counts so far. The differences are in no particular order.
    pub fn summary(&self) -> &ShadowSummary {
        &self.summary
    }

    /// The final summary, in which the decisions that still wait for their turn count as skipped.
    pub fn finish(mut self) -> ShadowSummary {
        self.stop();
        self.is_finishing = true;
        while self.step(Time::from_unix(Duration::MAX)) {}
        self.summary.sorted()
    }

    fn follow(&mut self, stamp: Stamp, input: Input) {
        if let Input::Applied(object) = &input
            && let Some(decision) = self.decision_in(object)
        {
            self.compare(&decision);
        }
        let is_list_end = matches!(input, Input::ListFinished(Kind::Pod));
        if let Some(change) = self.mirror.follow(stamp.at, input) {
            self.history.record(stamp, change, &self.scheduler_name);
        }
        if is_list_end {
            self.history.retain_queued(|key| self.mirror.pod(key).is_some());
        }
    }

    /// What the other scheduler has decided, if this version of a pod is the first to show it.
    fn decision_in(&self, object: &Object) -> Option<Decision> {
        let new = object.as_pod().filter(|pod| pod.shape.scheduler_name == self.scheduler_name)?;
        let old = self.mirror.pod(&new.key).filter(|old| old.uid == new.uid);
        let is_decided = |pod: &Pod| match new.node_name {
            Some(_) => pod.node_name.is_some(),
            None => is_unschedulable(pod),
        };
        // A pod that a watch shows bound from the start named its node itself. One that a later list
        // shows so was most likely scheduled while the watch was down.
        let missed = (self.phase == Phase::Interrupted && !new.finished).then_some(new);
        let is_news = self.phase != Phase::Starting
            && is_decided(new)
            && !old.is_some_and(|old| is_decided(old));
        let pod = old.or(missed).filter(|_| is_news)?;
        Some(Decision { pod: pod.clone(), node: new.node_name.clone() })
    }

    fn change_phase(&mut self, is_synced: bool) {
        match (self.phase, is_synced) {
            (Phase::Starting, false) | (Phase::Synced, true) | (Phase::Interrupted, false) => {
                return;
            }
            (Phase::Starting, true) => self.backlog = self.unschedulable_pods(),
            (Phase::Synced, false) => self.summary.interruptions += 1,
            (Phase::Interrupted, true) => {}
        }
        self.phase = if is_synced { Phase::Synced } else { Phase::Interrupted };
        // A list does not tell in which order things happened.
        self.history.forget_changes();
    }

    /// In reverse order of their keys. Those that are about to be bound are left out, since their
    /// condition is already out of date.
    fn unschedulable_pods(&self) -> Vec<Arc<Pod>> {
        let is_wanted = |pod: &&Arc<Pod>| {
            pod.shape.scheduler_name == self.scheduler_name
                && pod.node_name.is_none()
                && is_unschedulable(pod)
        };
        let mut pods: BTreeMap<_, _> =
            self.mirror.pods().filter(is_wanted).map(|pod| (&pod.key, pod)).collect();
        self.delay.bound_pods().for_each(|pod| _ = pods.remove(&pod.key));
        pods.into_values().rev().cloned().collect()
    }

    fn compare(&mut self, decision: &Decision) {
        let can_compare = self.phase == Phase::Synced
            && !self.is_finishing
            && !self.mirror.lacks_objects_for(&decision.pod);
        match can_compare.then(|| self.verdict_on(decision)).flatten() {
            Some(verdict) => self.summary.count(decision, verdict),
            None => self.summary.skipped += 1,
        }
    }

    /// The verdict on the cluster as the watches show it, unless that is a difference which another
    /// state of the cluster explains or lessens.
    fn verdict_on(&mut self, decision: &Decision) -> Option<Verdict> {
        let judge = |mirror: &mut Mirror| Verdict::on(decision, mirror, self.percentage);
        let mut verdict = judge(&mut self.mirror)?;
        if !matches!(verdict, Verdict::Differs(_)) {
            return Some(verdict);
        }
        for alternative in self.history.alternatives(&decision.pod, &self.delay) {
            match self.mirror.supposing(alternative, judge)? {
                Verdict::Differs(other) => verdict = verdict.or_milder(other),
                _ => return Some(Verdict::OutOfOrder),
            }
        }
        Some(verdict)
    }
}

fn is_unschedulable(pod: &Pod) -> bool {
    let condition = pod.unscheduled.as_ref().filter(|_| !pod.terminating);
    condition.is_some_and(|condition| condition.reason.as_str() == "Unschedulable")
}
