//! Attempts that need more than one turn.
//!
//! A turn that runs out of steps leaves the cluster as it found it. If it has made progress, its
//! planner keeps that here, and goes on in a later turn. Other pods are placed in between, so what is
//! kept only guides the search: whatever is committed is checked in the turn that commits it.

use std::time::Duration;

use super::{Context, Plan, Turn};
use crate::{
    Nomination, ObjectKey, Symbol, Time,
    budget::duration_of,
    intern::Map,
    queue::{FLUSH_AFTER, Retry},
};

/// An attempt is given up once it has taken the steps of this many turns, and one more for each pod.
pub(super) const TURNS_PER_ATTEMPT: u64 = 700;
/// These are the latest attempt of each line of a namespace's deferred pods, and the one that has got
/// furthest. To keep all would let a tenant fill the memory.
const KEPT_PER_NAMESPACE: usize = 3;
/// An attempt that has had no turn for this long has ended in some other way.
const EXPIRY: Duration = Duration::from_secs(300);
/// After a costly attempt has failed, its pods rest for this many times as long as it took.
const REST_PER_WORK: u32 = 9;

/// The progress `T` of each unfinished attempt, by namespace, the latest last.
pub(super) struct Unfinished<T>(Map<Symbol, Vec<Saved<T>>>);

struct Saved<T> {
    key: ObjectKey,
    effort: Effort,
    last_turn: Time,
    progress: T,
}

/// What an attempt has taken before the present turn.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    steps: u64,
    priority: i32,
    began: Time,
    /// The revision of decisions at its start.
    revision: u64,
}

impl<T> Default for Unfinished<T> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<T> Unfinished<T> {
    /// How far the attempt for a pod or a gang has got, if it has begun.
    pub(super) fn take(
        &mut self,
        key: &ObjectKey,
        turn: &mut Turn,
        context: &Context<'_>,
    ) -> (Effort, Option<T>) {
        let saved = self
            .0
            .get_mut(&key.namespace)
            .and_then(|kept| Some(kept.remove(kept.iter().position(|saved| saved.key == *key)?)));
        let Some(Saved { effort, progress, .. }) = saved else {
            let (began, revision) = (context.now, context.revisions.decisions);
            return (Effort { steps: 0, priority: turn.pod.priority(), began, revision }, None);
        };
        turn.took = context.now.since(effort.began);
        (effort, Some(progress))
    }

    pub(super) fn put(
        &mut self,
        key: &ObjectKey,
        effort: Effort,
        progress: T,
        context: &Context<'_>,
    ) {
        let effort = Effort { steps: effort.steps_so_far(context), ..effort };
        let kept = self.0.entry(key.namespace.clone()).or_default();
        if kept.len() == KEPT_PER_NAMESPACE {
            // One attempt must always go on, or more than are kept could take turns for ever.
            let rank = |at: &usize| (kept[*at].effort.priority, kept[*at].effort.steps);
            let furthest = (0..kept.len()).rev().max_by_key(rank);
            kept.remove(usize::from(furthest == Some(0)));
        }
        kept.push(Saved { key: key.clone(), effort, last_turn: context.now, progress });
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.retain_saved(|saved| keep(&saved.progress));
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.retain_saved(|saved| now.since(saved.last_turn) < EXPIRY);
    }

    fn retain_saved(&mut self, keep: impl Fn(&Saved<T>) -> bool) {
        self.0.retain(|_, kept| {
            kept.retain(&keep);
            !kept.is_empty()
        });
    }
}

impl Effort {
    pub(super) fn is_resumed(self) -> bool {
        self.steps > 0
    }

    /// Whether an attempt for so many pods gets another turn, now that this one has run out.
    pub(super) fn may_go_on(self, pods: usize, context: &Context<'_>) -> bool {
        context.cluster.budget.has_progress() && self.steps_so_far(context) < limit(pods, context)
    }

    /// Whether an attempt for so many pods has had half of all the steps that it may take.
    pub(super) fn is_half_spent(self, pods: usize, context: &Context<'_>) -> bool {
        self.steps > limit(pods, context) / 2
    }

    /// Sets when the pods of a plan are tried again, if it fails them after more than a turn's work.
    pub(super) fn conclude(self, mut plan: Plan, context: &Context<'_>) -> Plan {
        let steps = self.steps_so_far(context);
        // A preemptor is woken when its victims leave.
        if steps <= context.steps_per_turn || !plan.preemptions.is_empty() {
            return plan;
        }
        let rest = (duration_of(steps) * REST_PER_WORK).min(FLUSH_AFTER);
        for (_, failure) in &mut plan.failures {
            if !matches!(failure.nomination, Nomination::Set(_)) {
                failure.rest = rest;
            }
            // A cure may have come after the search had passed its node.
            if let Retry::OnHint(hints) = &mut failure.retry
                && self.revision != context.revisions.decisions
            {
                let again = context.now + rest;
                hints.deadline = Some(hints.deadline.map_or(again, |other| other.min(again)));
            }
        }
        plan
    }

    fn steps_so_far(self, context: &Context<'_>) -> u64 {
        self.steps + context.cluster.budget.spent()
    }
}

fn limit(pods: usize, context: &Context<'_>) -> u64 {
    context.steps_per_turn.saturating_mul(TURNS_PER_ATTEMPT + pods as u64)
}
