//! Gives each case to both schedulers, and tells a real difference from a watch that lags.
//!
//! Nothing shows from outside that a running scheduler has seen a change: its watches are not ordered
//! with each other. A scheduler that starts after the change has listed it, though. So if the running
//! schedulers agree, the case passes. If they differ, it is judged by schedulers started for that case.

use std::time::Duration;

use berth_e2e::objects::{SCHEDULER, profile};
use berth_e2e::{Scheduler, World, wait};
use serde_json::Value;

use super::cluster::Cluster;
use super::decision::{Decision, Outcome};
use super::generate::{Case, Generator};
use super::reference::Reference;
use super::subject;

/// How long a running subject gets for the writes of a preemption. After that, the case is tried again.
const WRITES: Duration = Duration::from_secs(3);

/// How often a new subject must agree. A wrong score may only add a tie, which shows by chance.
const REPETITIONS: usize = 5;

pub(super) struct Comparison<'a> {
    pub(super) cluster: Cluster<'a>,
    /// How many cases needed new schedulers.
    pub(super) restarts: u32,
    world: &'a World,
    settings: &'a Settings,
    reference: Reference,
    subject: Scheduler,
}

pub(super) struct Settings {
    pub(super) reference_spec: Value,
    pub(super) subject_spec: Value,
    /// How long the running subject's watches may lag.
    pub(super) lag: Duration,
}

pub(super) struct Difference {
    pub(super) expected: Decision,
    pub(super) actual: Outcome,
    /// Whether only the subject that had been running differs, so that its state has gone stale.
    pub(super) is_cured_by_restart: bool,
}

impl<'a> Comparison<'a> {
    pub(super) fn start(
        world: &'a World,
        generator: &'a Generator,
        settings: &'a Settings,
    ) -> Self {
        let cluster = Cluster::new(world, generator);
        world.add(profile(SCHEDULER, settings.subject_spec.clone()));
        let reference = Reference::start(world, &settings.reference_spec);
        let subject = subject::start(world, &settings.subject_spec);
        Self { cluster, restarts: 0, world, settings, reference, subject }
    }

    /// Returns kube-scheduler's decision if it allows the subject's.
    pub(super) fn compare(&mut self, case: &Case) -> Result<Decision, Box<Difference>> {
        let prepared = self.cluster.prepare(case);
        let expected = self.reference.decide(&mut self.cluster, prepared);
        if expected.allows(&self.ask_running_subject(case, &expected)) {
            return Ok(expected);
        }

        self.restarts += 1;
        let expected = self.ask_new_reference(case);
        let stale = self.lasting_difference(case, &expected);
        let wrong = (0..REPETITIONS)
            .map(|_| self.ask_new_subject(case, &expected))
            .find(|actual| !expected.allows(actual));
        let is_cured_by_restart = wrong.is_none();
        match wrong.or(stale) {
            Some(actual) => Err(Box::new(Difference { expected, actual, is_cured_by_restart })),
            None => Ok(expected),
        }
    }

    /// The running subject's outcome, unless that comes to agree as its watches catch up.
    fn lasting_difference(&mut self, case: &Case, expected: &Decision) -> Option<Outcome> {
        let mut difference = None;
        // Running out of time leaves the difference, which the caller reports.
        let _ = wait::within(self.settings.lag, "the subject has caught up", || {
            self.cluster.restore_evicted_pods();
            let actual = self.ask_running_subject(case, expected);
            difference = Some(actual).filter(|actual| !expected.allows(actual));
            Ok(difference.is_none().then_some(()))
        });
        difference
    }

    fn ask_running_subject(&mut self, case: &Case, expected: &Decision) -> Outcome {
        let prepared = self.cluster.prepare(case);
        subject::decide(&mut self.cluster, prepared, &expected.outcome, WRITES)
    }

    fn ask_new_reference(&mut self, case: &Case) -> Decision {
        self.cluster.restore_evicted_pods();
        let prepared = self.cluster.prepare(case);
        self.reference = Reference::start(self.world, &self.settings.reference_spec);
        self.reference.decide(&mut self.cluster, prepared)
    }

    fn ask_new_subject(&mut self, case: &Case, expected: &Decision) -> Outcome {
        self.subject.kill();
        self.cluster.restore_evicted_pods();
        let prepared = self.cluster.prepare(case);
        self.subject = subject::start(self.world, &self.settings.subject_spec);
        subject::decide(&mut self.cluster, prepared, &expected.outcome, wait::TIMEOUT)
    }
}
