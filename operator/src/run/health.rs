//! What the probes answer. Every part writes its own state here, from whichever thread it runs on.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// The scheduling loop sends a heartbeat every second, and counts as hung after this long without
/// one.
const HUNG_AFTER: Duration = Duration::from_secs(20);

/// Something that readiness depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Watches,
    Lease,
    Routing,
    Guard,
    Process,
}

#[derive(Clone)]
pub(super) struct Health(Arc<Mutex<State>>);

struct State {
    last_turn: Instant,
    unready: BTreeMap<Part, String>,
}

impl Health {
    pub(super) fn new() -> Self {
        let unready = [(Part::Watches, "starting".to_owned())].into();
        Self(Arc::new(Mutex::new(State { last_turn: Instant::now(), unready })))
    }

    /// Records that the scheduling loop is still running.
    pub(super) fn heartbeat(&self, now: Instant) {
        self.state().last_turn = now;
    }

    /// Notes why `part` is not ready, or that it is.
    pub(super) fn set(&self, part: Part, problem: Option<String>) {
        match problem {
            Some(problem) => self.state().unready.insert(part, problem),
            None => self.state().unready.remove(&part),
        };
    }

    pub(super) fn liveness(&self, now: Instant) -> Result<(), String> {
        match now.saturating_duration_since(self.state().last_turn) {
            silent if silent < HUNG_AFTER => Ok(()),
            silent => Err(format!("the scheduling loop has not turned for {} s", silent.as_secs())),
        }
    }

    pub(super) fn readiness(&self, now: Instant) -> Result<(), String> {
        self.liveness(now)?;
        let problems: Vec<_> = self.state().unready.values().cloned().collect();
        if problems.is_empty() { Ok(()) } else { Err(problems.join("\n")) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_that_stops_turning_fails_both_probes() {
        let (health, now) = (Health::new(), Instant::now());
        health.set(Part::Watches, None);
        health.heartbeat(now);
        assert_eq!(health.readiness(now + HUNG_AFTER / 2), Ok(()));
        assert!(health.liveness(now + HUNG_AFTER).is_err());
        assert!(health.readiness(now + HUNG_AFTER).is_err());
    }

    #[test]
    fn a_part_that_is_not_ready_is_named_and_does_not_fail_liveness() {
        let (health, now) = (Health::new(), Instant::now());
        health.set(Part::Lease, Some("forbidden".into()));
        assert_eq!(health.readiness(now), Err("starting\nforbidden".into()));
        assert_eq!(health.liveness(now), Ok(()));
    }
}
