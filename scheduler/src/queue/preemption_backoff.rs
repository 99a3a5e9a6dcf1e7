//! Slows a preemptor whose room other schedulers keep taking.
//!
//! They do not see the nominations made here. Without a pause, the pod would evict one set of
//! victims after another and never be placed.

use std::time::Duration;

use crate::{Symbol, Time};

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct PreemptionBackoff {
    last_preemption: Option<Time>,
    /// The node on which the pod has lost room since then.
    lost_on: Option<Symbol>,
    /// After how many preemptions that has happened.
    losses: u32,
}

impl PreemptionBackoff {
    pub(crate) fn count_preemption(&mut self, now: Time) {
        (self.last_preemption, self.lost_on) = (Some(now), None);
    }

    pub(crate) fn count_loss(&mut self, node: &Symbol) {
        self.losses += u32::from(self.lost_on.replace(node.clone()).is_none());
    }

    /// If the pod may not evict now: where it lost room, and when it may evict again.
    pub(crate) fn pause(&self, now: Time) -> Option<(&Symbol, Time)> {
        let factor = 2u32.saturating_pow(self.losses.checked_sub(1)?);
        let until = self.last_preemption? + FIRST_PAUSE.saturating_mul(factor).min(LONGEST_PAUSE);
        Some((self.lost_on.as_ref()?, until)).filter(|_| until > now)
    }
}
