//! Which of a quota's waiting units are shown as `Unschedulable`.
//!
//! Autoscalers buy nodes for every pod with that reason. So only as many units get it as fit the limit
//! together, and the others get `QueueLimit`. All are still tried whenever room may have come free.

use std::time::Duration;

use crate::{
    ObjectKey, Time,
    cluster::{Claimant, Tally},
    intern::Map,
};

/// A unit that has been shown for this long goes to the back, since no node may ever suit it. Cluster
/// Autoscaler gives a new node as long to come up.
const LAPSE_AFTER: Duration = Duration::from_secs(15 * 60);

/// What a unit waits for. A resource is given by its place among the counted ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Awaited {
    /// Nodes that take it.
    Room,
    /// It would take its quota over the limit of this resource.
    Limit(usize),
    /// So it would, together with the units that are ahead of it.
    Others(usize),
}

/// A gang and a pod may have the same name.
pub(super) type UnitKey = (ObjectKey, bool);

#[derive(Default)]
pub(super) struct Allowance {
    /// Since when each unit that is shown has been.
    shown: Map<UnitKey, Time>,
    /// What those ask for together.
    demand: Tally,
    /// When each unit last went to the back.
    lapsed: Map<UnitKey, Time>,
}

impl Allowance {
    /// Shows a unit if it is shown already, or if there is room for it under the limit.
    pub(super) fn admit(&mut self, key: &UnitKey, claimant: &Claimant<'_>, now: Time) -> Awaited {
        let limit = &claimant.account().limit;
        if limit.is_empty() {
            return Awaited::Room;
        } else if let Some(resource) = claimant.over_limit(&[]).or(claimant.over_limit_at_once(&[]))
        {
            return Awaited::Limit(resource);
        } else if self.shown.contains_key(key) {
            return Awaited::Room;
        }
        let mut together = claimant.after(&[]);
        together += &self.demand;
        if let Some(resource) = limit.exceeded(&together, &claimant.demand) {
            return Awaited::Others(resource);
        }
        self.demand += &claimant.demand;
        self.shown.insert(key.clone(), now);
        Awaited::Room
    }

    /// When a unit last went to the back, counting one that does so now.
    pub(super) fn lapsed_at(&self, key: &UnitKey, now: Time) -> Option<Time> {
        let lapses = self.shown.get(key).is_some_and(|since| now.since(*since) >= LAPSE_AFTER);
        lapses.then_some(now).or_else(|| self.lapsed.get(key).copied())
    }

    pub(super) fn shows(&self, key: &UnitKey) -> bool {
        self.shown.contains_key(key)
    }

    /// As [`Self::admit`], while an allowance is made anew in place of `earlier`.
    pub(super) fn readmit(
        &mut self,
        key: &UnitKey,
        claimant: &Claimant<'_>,
        earlier: &Self,
        now: Time,
    ) -> Awaited {
        let lapsed_at = earlier.lapsed_at(key, now);
        self.lapsed.extend(lapsed_at.map(|at| (key.clone(), at)));
        let since = earlier.shown.get(key).copied().filter(|_| lapsed_at != Some(now));
        self.admit(key, claimant, since.unwrap_or(now))
    }
}
