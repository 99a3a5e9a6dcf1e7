//! Gives the next pod its turn, and reports a failure.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use rand::Rng;

use super::{
    Condition, Effect, Engine, Nomination, Note,
    metrics::Verdict,
    queue::{FLUSH_AFTER, State},
    report::Cause,
};
use crate::{
    Pod, Symbol, Time,
    framework::{Decision, PluginId, Probe, Refusal, Turn},
};

/// Single plugins are timed in one attempt of this many.
const TIMED_EVERY: u64 = 10;
pub(super) const NO_NODES: &str = "no nodes available to schedule pods";

/// How an attempt failed.
pub(super) struct Failure {
    pub(super) cause: Cause,
    pub(super) retry: Retry,
    pub(super) nomination: Nomination,
}

/// When a pod that failed is tried again.
pub(super) enum Retry {
    /// When one of these plugins sees a cure, or at the latest at this time.
    WhenCured(Vec<PluginId>, Time),
    /// After its whole backoff, although it was rejected: a cure may have come meanwhile.
    AfterBackoff,
    /// After its whole backoff.
    AfterError,
}

impl Failure {
    pub(super) fn error(message: String) -> Self {
        let cause = Cause::without_nodes(&Symbol::default(), "SchedulerError", message.into());
        Self { cause, retry: Retry::AfterError, nomination: Nomination::Clear }
    }
}

impl Engine {
    pub(super) fn try_next_pod(&mut self) -> bool {
        let heads = self.schedulers.occupied().filter_map(|scheduler| {
            let (pod, is_active) = scheduler.queue.head()?;
            Some(((is_active, pod.priority(), Reverse(scheduler.last_turn)), pod))
        });
        let Some(pod) = heads.max_by_key(|(order, _)| *order).map(|(_, pod)| pod.clone()) else {
            return false;
        };
        if pod.gang.is_some() && self.try_gang(&pod) {
            return true;
        }
        let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) else {
            return false;
        };
        let probe =
            Probe::new(self.stopwatch.filter(|_| self.attempts.is_multiple_of(TIMED_EVERY)));
        self.attempts += 1;
        scheduler.last_turn = self.attempts;
        scheduler.queue.move_to(&pod.key, State::Trying);
        let Some(entry) = scheduler.queue.get_mut(&pod.key) else { return false };
        entry.attempts = entry.attempts.saturating_add(1);
        let transcript = scheduler.framework.transcript_for(&pod);
        if let Some(transcript) = transcript.filter(|_| self.cluster.node_count() > 0) {
            self.consult(&pod, transcript);
            return true;
        }

        let began = self.stopwatch.map(|read| read());
        let turn = Turn {
            pod: &pod,
            nominated: entry.nominated.as_ref(),
            now: self.now,
            random: self.random.next_u64(),
            probe: &probe,
        };
        let decision = (self.cluster.node_count() > 0)
            .then(|| scheduler.framework.decide(&self.cluster, &turn));
        let took = self
            .stopwatch
            .zip(began)
            .map(|(read, began)| read().saturating_sub(began))
            .unwrap_or_default();
        self.metrics.observe_decision(took, &probe.into_timings(), &scheduler.framework);

        match decision {
            Some(Ok(Decision::Place(node))) => {
                self.assume(&pod, &self.cluster.node(node).name.clone(), took)
            }
            Some(Ok(Decision::Refuse(refusal))) => self.refuse(&pod, refusal, took),
            Some(Err(message)) => self.fail(&pod, Failure::error(message), took),
            None => {
                let cause = Cause::without_nodes(&Symbol::default(), NO_NODES, NO_NODES.into());
                let retry = Retry::WhenCured(Vec::new(), self.now + FLUSH_AFTER);
                self.fail(&pod, Failure { cause, retry, nomination: Nomination::Clear }, took);
            }
        }
        true
    }

    pub(super) fn refuse(&mut self, pod: &Arc<Pod>, mut refusal: Refusal, took: Duration) {
        if refusal.tried_preemption {
            self.metrics.preemption_attempts.inc();
        }
        refusal.writes.drain(..).for_each(|request| self.send_unawaited(request));
        let retry_at = self.pause_preemption(pod, &mut refusal).unwrap_or(self.now + FLUSH_AFTER);
        let cause =
            Cause::of(&refusal.diagnosis, refusal.message(self.cluster.node_count()).into());
        let nomination = match &refusal.preemption {
            Some(plan) => Nomination::Set(self.cluster.node(plan.node()).name.clone()),
            None if refusal.release => Nomination::Clear,
            None => Nomination::Keep,
        };
        self.fail(
            pod,
            Failure { cause, retry: Retry::WhenCured(refusal.rejectors, retry_at), nomination },
            took,
        );
        if let Some(plan) = refusal.preemption {
            self.preempt(pod, &plan);
        }
    }

    /// Puts a pod that holds no room back in its queue, and says why on the pod.
    pub(super) fn fail(&mut self, pod: &Arc<Pod>, failure: Failure, took: Duration) {
        const EVENT: &str = "ScheduleAttemptFailure";
        let Failure { cause, retry, nomination } = failure;
        let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) else { return };
        let is_error = matches!(retry, Retry::AfterError);
        scheduler
            .metrics
            .observe_attempt(if is_error { Verdict::Error } else { Verdict::Unschedulable }, took);
        scheduler.queue.count_failure(&pod.key, self.now, is_error);
        let Some(entry) = scheduler.queue.get_mut(&pod.key) else { return };

        let condition = Condition {
            reason: if is_error { "SchedulerError" } else { "Unschedulable" }.into(),
            message: cause.message.clone(),
            last_transition: entry
                .condition
                .as_ref()
                .map_or(self.now, |earlier| earlier.last_transition),
        };
        let changed = (entry.condition.replace(condition.clone()).as_ref() != Some(&condition))
            .then_some(condition);
        self.effects.push_back(Effect::Record(Note::warning(
            pod,
            "FailedScheduling",
            cause.message.clone(),
        )));
        entry.cause = Some(cause);
        let state = match retry {
            Retry::WhenCured(plugins, until) => State::Parked { until, plugins, gated: false },
            Retry::AfterBackoff | Retry::AfterError => {
                State::Backoff { until: entry.backoff_ends(), rank: 0, after_error: true }
            }
        };
        scheduler.move_to(&pod.key, state, EVENT);

        let nomination = self.renominate(pod, nomination);
        if changed.is_some() || nomination != Nomination::Keep {
            self.effects.push_back(Effect::SetStatus {
                pod: pod.clone(),
                condition: changed,
                nomination,
            });
        }
    }
}
