//! Whose turn it is, among the pods that are in SchedulerQueues.
//!
//! Units within their guarantee go first, then the lowest share, then the quota that was served
//! longest ago. The order is kept sorted, so a turn costs the same with any number of quotas.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use super::Queue;
use crate::{
    Pod, Time,
    cluster::{QuotaId, Standing},
    intern::Map,
};

/// A quota's pods go on being tried during their backoff, or room that comes free would go to
/// whoever failed longest ago. After this many turns without a placement they wait it out, so that
/// pods which fit nowhere cannot keep other quotas waiting.
const MAX_FRUITLESS_TURNS: u32 = 100;

/// Within a quota: the highest rank first, and then the oldest.
pub(super) type Seniority = (Reverse<i64>, Option<Time>, u64);

/// The pods of one quota in one profile's queue that can be tried.
#[derive(Default)]
pub(super) struct Ready {
    pub(super) active: BTreeMap<Seniority, Arc<Pod>>,
    pub(super) backoff: BTreeMap<Seniority, Arc<Pod>>,
}

type Place = (Standing, u64, QuotaId);

#[derive(Default)]
pub(crate) struct FairShare {
    /// The next pod of each quota that has one.
    order: BTreeMap<Place, Arc<Pod>>,
    turns: Map<QuotaId, Turns>,
    placements: u64,
}

#[derive(Default)]
struct Turns {
    place: Option<Place>,
    /// The number of its latest placement among those of all quotas.
    last_served: u64,
    fruitless: u32,
}

impl FairShare {
    pub(crate) fn next(&self) -> Option<&Arc<Pod>> {
        self.order.values().next()
    }

    /// Finds a quota's next pod and its place anew.
    pub(crate) fn reorder<'q>(
        &mut self,
        id: QuotaId,
        queues: impl Iterator<Item = &'q Queue> + Clone,
        standing: impl FnOnce(&Pod) -> Option<Standing>,
    ) {
        let turns = self.turns.entry(id).or_default();
        turns.place.take().and_then(|place| self.order.remove(&place));
        let ready = queues.filter_map(|queue| queue.index.by_quota.get(&id));
        if ready.clone().next().is_none() {
            return turns.fruitless = 0;
        }
        let skips_backoff = turns.fruitless < MAX_FRUITLESS_TURNS;
        let heads = ready.flat_map(|ready| {
            let backing_off = ready.backoff.first_key_value().filter(|_| skips_backoff);
            ready.active.first_key_value().into_iter().chain(backing_off)
        });
        let Some((_, pod)) = heads.min_by_key(|(seniority, _)| *seniority) else { return };
        turns.place = standing(pod).map(|standing| (standing, turns.last_served, id));
        self.order.extend(turns.place.map(|place| (place, pod.clone())));
    }

    /// The higher, the later.
    pub(crate) fn last_served(&self, id: QuotaId) -> u64 {
        self.turns.get(&id).map_or(0, |turns| turns.last_served)
    }

    pub(crate) fn count_turn(&mut self, id: QuotaId) {
        let turns = self.turns.entry(id).or_default();
        turns.fruitless = turns.fruitless.saturating_add(1);
    }

    pub(crate) fn count_placement(&mut self, id: QuotaId) {
        self.placements += 1;
        let turns = self.turns.entry(id).or_default();
        (turns.last_served, turns.fruitless) = (self.placements, 0);
    }
}
