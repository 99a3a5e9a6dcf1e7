//! The victims whose eviction has failed, as when an admission policy forbids deleting them.

use std::time::Duration;

use crate::{ObjectKey, Pod, Time, intern::Map};

/// How long a failure counts. What caused it may be lifted, and nothing tells the scheduler so.
const LIFETIME: Duration = Duration::from_secs(300);

/// For each pod, how often in a row its eviction has failed, and when last.
#[derive(Default)]
pub(crate) struct FailedEvictions(Map<ObjectKey, (usize, Time)>);

impl FailedEvictions {
    pub(super) fn record(&mut self, victim: &ObjectKey, now: Time) {
        let count = self.recent(victim, now) + 1;
        self.0.insert(victim.clone(), (count, now));
    }

    /// The pod is gone or going.
    pub(crate) fn forget(&mut self, victim: &ObjectKey) {
        self.0.remove(victim);
    }

    #[inline]
    pub(crate) fn count(&self, victim: &Pod, now: Time) -> usize {
        if self.0.is_empty() { 0 } else { self.recent(&victim.key, now) }
    }

    fn recent(&self, victim: &ObjectKey, now: Time) -> usize {
        let recent = self.0.get(victim).filter(|(_, last)| now.since(*last) < LIFETIME);
        recent.map_or(0, |(count, _)| *count)
    }
}
