//! One queue's pods, what they use, and which of them its guarantee covers.

use std::{
    cell::OnceCell,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use smallvec::SmallVec;

use super::{
    Bounds, Counted, Share, Tally,
    usage::{Demands, Usage},
};
use crate::{
    NodeId, ObjectKey, Pod, Symbol, Time,
    cluster::{Cluster, NodeCounts},
    intern::Map,
    object::{GangKey, QueueSpec, SchedulerQueue},
};

/// What it takes to see whether the guarantee covers one more pod.
const STEPS_PER_POD: usize = 10;

/// A pod, or a gang's minimum.
type Unit<'a> = SmallVec<[&'a Pod; 1]>;

/// The highest priority first, and then the earliest start. Pods that are not yet bound come last.
type Seniority = (Reverse<i32>, bool, Option<Time>, ObjectKey);

fn seniority(pod: &Pod) -> Seniority {
    let since = pod.running_since();
    (Reverse(pod.priority()), since.is_none(), since, pod.key.clone())
}

pub(crate) struct Account {
    pub(crate) name: Symbol,
    pub(crate) spec: QueueSpec,
    pub(crate) guaranteed: Bounds,
    pub(crate) limit: Bounds,
    /// Of all its pods on nodes. No binding may take this over the limit.
    pub(super) held: Usage,
    /// What it uses once its leaving pods are gone and its nominated ones have come. Rights are
    /// judged on this, or each claimant would evict as if it were the only one.
    pub(super) committed: Usage,
    /// Its pods on nodes that are not leaving.
    running: BTreeMap<Seniority, Arc<Pod>>,
    /// How many of those ask for nothing that the guarantee names.
    uncovered: i32,
    /// How many of those each node has.
    pub(crate) nodes: NodeCounts,
    pub(super) nominated: Map<ObjectKey, Arc<Pod>>,
    /// The pods that are nominated only because their gangs have waited long. They count against the
    /// limit, or others would use it up, but towards no share.
    pub(super) starving: Map<ObjectKey, Arc<Pod>>,
    cover: OnceCell<Cover>,
    pub(super) share: OnceCell<Share>,
}

/// The units that the guarantee covers.
#[derive(Default)]
struct Cover {
    pods: Map<ObjectKey, ()>,
    /// What those of each priority and above use.
    used_down_to: BTreeMap<i32, Tally>,
}

impl Account {
    pub(super) fn new(queue: &SchedulerQueue, counted: &Counted) -> Self {
        let bounds = |amounts: &[(Symbol, i64)]| {
            let placed =
                |(name, amount): &(_, i64)| Some((counted.position(name)?, (*amount).into()));
            amounts.iter().filter_map(placed).collect()
        };
        Self {
            name: queue.name.clone(),
            spec: queue.spec.clone(),
            guaranteed: bounds(&queue.spec.guaranteed),
            limit: bounds(&queue.spec.limit),
            held: Usage::default(),
            committed: Usage::default(),
            running: BTreeMap::new(),
            uncovered: 0,
            nodes: NodeCounts::default(),
            nominated: Map::default(),
            starving: Map::default(),
            cover: OnceCell::new(),
            share: OnceCell::new(),
        }
    }

    /// What its pods on nodes use.
    pub(crate) fn used(&self) -> &Tally {
        &self.held.total
    }

    pub(crate) fn committed(&self) -> &Tally {
        &self.committed.total
    }

    pub(crate) fn lowest_priority(&self) -> Option<i32> {
        self.running.values().next_back().map(|pod| pod.priority())
    }

    /// False only if every running unit is guaranteed.
    pub(super) fn may_borrow(&self) -> bool {
        self.uncovered > 0 || !self.guaranteed.hold(self.committed())
    }

    /// Counts a pod that is not leaving, or with a `sign` of -1 takes it out.
    pub(super) fn count_running(
        &mut self,
        (pod, node): (&Arc<Pod>, NodeId),
        sign: i32,
        demands: Demands<'_>,
    ) {
        self.committed.count(pod, sign, demands);
        self.nodes.add(node, sign);
        // Claims may change while the pod runs, so they are no proof that it is covered.
        self.uncovered += sign * i32::from(!self.guaranteed.concern(&demands.counted.of_pod(pod)));
        match sign {
            1 => self.running.insert(seniority(pod), pod.clone()),
            _ => self.running.remove(&seniority(pod)),
        };
        // A borrowed pod takes nothing of the guarantee, so a trial can evict many at no cost.
        let is_borrowed = |cover: &Cover| !cover.pods.contains_key(&pod.key);
        if sign > 0 || pod.gang.is_some() || !self.cover.get().is_some_and(is_borrowed) {
            self.forget_cover();
        }
    }

    /// Follows a change to a claim. Returns whether the account has changed.
    pub(super) fn recount_claim(&mut self, key: &ObjectKey, demands: Demands<'_>) -> bool {
        let has_changed =
            self.held.recount_claim(key, demands) | self.committed.recount_claim(key, demands);
        if has_changed {
            self.forget_cover();
        }
        has_changed
    }

    pub(super) fn forget_cover(&mut self) {
        self.cover.take();
    }

    /// Whether a running pod is part of a unit that the guarantee covers.
    pub(super) fn guarantees(&self, pod: &Pod, cluster: &Cluster) -> bool {
        !self.may_borrow() || self.cover(cluster).pods.contains_key(&pod.key)
    }

    /// What the guaranteed units of at least this priority use.
    pub(super) fn guaranteed_from(&self, priority: i32, cluster: &Cluster) -> Tally {
        let lowest = self.cover(cluster).used_down_to.range(priority..).next();
        lowest.map(|(_, used)| used.clone()).unwrap_or_default()
    }

    fn cover(&self, cluster: &Cluster) -> &Cover {
        self.cover.get_or_init(|| {
            let (mut cover, mut usage, demands) =
                (Cover::default(), Usage::default(), cluster.demands());
            let mut borrowed_gangs = BTreeSet::new();
            // The queue's pods are not the claimant's doing, and must not have it given up.
            let units = cluster.budget.with_extra(u64::MAX / 2, || self.units(cluster));
            for unit in units {
                let (pods, gang) = (|| unit.iter().copied(), unit[0].gang.as_deref());
                let after = usage.after(pods(), [], demands);
                // A gang's further members are of no use without its minimum.
                if !self.guaranteed.hold(&after)
                    || !self.guaranteed.concern(&demands.of(pods()))
                    || gang.is_some_and(|gang| borrowed_gangs.contains(gang))
                {
                    borrowed_gangs.extend(gang.filter(|gang| cluster.gang(gang).is_some()));
                    continue;
                }
                pods().for_each(|pod| usage.count(pod, 1, demands));
                cover.pods.extend(pods().map(|pod| (pod.key.clone(), ())));
                cover.used_down_to.insert(unit[0].priority(), after);
            }
            cover
        })
    }

    /// The running units, the most senior first. A gang's most senior members are its minimum.
    fn units(&self, cluster: &Cluster) -> Vec<Unit<'_>> {
        let mut units = Vec::<Unit<'_>>::new();
        if self.guaranteed.is_empty() {
            return units;
        }
        cluster.budget.record(STEPS_PER_POD * self.running.len());
        let mut minimums = Map::<&GangKey, usize>::default();
        for pod in self.running.values() {
            let gang = pod.gang.as_deref().and_then(|key| Some((key, cluster.gang(key)?)));
            let minimum =
                gang.map(|(key, gang)| (*minimums.entry(key).or_insert(units.len()), gang));
            match minimum.and_then(|(at, it)| units.get_mut(at).filter(|u| u.len() < it.min_member))
            {
                Some(minimum) => minimum.push(pod),
                None => units.push([&**pod].into()),
            }
        }
        units
    }
}
