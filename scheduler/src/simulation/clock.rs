//! A clock that stands still while pods can be tried, and then jumps to the engine's next timer.
//!
//! Some pods are retried for ever, so the timers never run out. Time therefore passes in rounds, each
//! until every backoff and wait is over that was under way when it began. After a few rounds in which
//! no pod is bound or gets a new message, it stops.

use std::time::Duration;

use crate::{Engine, ObjectKey, Time, intern::Map};

/// Later than any pod can have started, so that a pod placed here is the youngest.
const START: Duration = Duration::from_secs(200 * 365 * 24 * 3600);
/// Enough for one pod to back off, wait at Permit and wait at PreBind, with one to spare.
const MAX_IDLE_ROUNDS: u32 = 4;
/// Only so many new messages of one pod count as progress, since a plugin may word each differently.
const MAX_MESSAGES: u32 = 4;

pub(super) struct Clock {
    now: Time,
    end_of_round: Time,
    idle_rounds: u32,
    /// For each pod, how many new messages it has had since time began to pass.
    messages: Map<ObjectKey, u32>,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self::starting_at(Time::from_unix(START))
    }

    pub(super) fn starting_at(now: Time) -> Self {
        Self { now, end_of_round: now, idle_rounds: 0, messages: Map::default() }
    }

    pub(super) fn now(&self) -> Time {
        self.now
    }

    /// A pod was bound or an object added, so waiting may help again.
    pub(super) fn note_progress(&mut self) {
        self.idle_rounds = 0;
    }

    /// A pod has failed for a new reason, as when its wait has run out and the next pod gets the room.
    pub(super) fn note_new_message(&mut self, pod: &ObjectKey) {
        if self.idle_rounds > 0 {
            let count = self.messages.entry(pod.clone()).or_default();
            *count += 1;
            if *count <= MAX_MESSAGES {
                self.note_progress();
            }
        }
    }

    /// Returns whether that is later.
    pub(super) fn move_to(&mut self, time: Time) -> bool {
        let is_later = time > self.now;
        self.now = self.now.max(time);
        is_later
    }

    /// Moves on to the next timer of an engine that has nothing to try, unless that is after `end`.
    /// Returns whether it did.
    pub(super) fn jump(&mut self, engine: &Engine, end: Option<Time>) -> bool {
        let is_ahead = |next: &Time| *next > self.now && end.is_none_or(|end| *next <= end);
        let Some(next) = engine.next_wakeup().filter(is_ahead) else { return false };
        if next > self.end_of_round {
            let Some(end) = engine.last_deadline().filter(|_| self.idle_rounds < MAX_IDLE_ROUNDS)
            else {
                return false;
            };
            (self.end_of_round, self.idle_rounds) = (end, self.idle_rounds + 1);
        }
        self.now = next;
        true
    }
}
