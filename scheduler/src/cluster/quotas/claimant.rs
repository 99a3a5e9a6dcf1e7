//! A pending unit, and what it would make of its quota.

use std::{cmp::Reverse, sync::Arc};

use smallvec::SmallVec;

use super::{Account, QuotaId, Share, Tally};
use crate::{Pod, Profile, cluster::Cluster};

/// What it takes to find out how a member of a gang stands, and to add up its requests.
const STEPS_PER_MEMBER: usize = 10;

type Pods<'a> = SmallVec<[&'a Pod; 1]>;

/// A pod, or the members that a gang lacks of its minimum.
pub(crate) struct Claimant<'a> {
    pub(super) cluster: &'a Cluster,
    pub(crate) quota: QuotaId,
    pub(super) priority: i32,
    pods: Pods<'a>,
    /// The members that are placed already, and start only with the others.
    placed: Pods<'a>,
    /// Nominations of its quota that do not count against it: its own, and those that give way.
    displaced: Pods<'a>,
    /// What it asks for, with its placed members.
    pub(crate) demand: Tally,
}

/// Whose turn it is among quotas: the lower, the sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    would_borrow: bool,
    share: Share,
}

impl<'a> Claimant<'a> {
    /// The unit of which a pod is part under a profile. `None` if it is in no quota.
    pub(crate) fn of(pod: &'a Pod, profile: &Profile, cluster: &'a Cluster) -> Option<Self> {
        let quota = cluster.quota_of(pod)?;
        let gang = pod.gang.as_deref().filter(|it| it.is_native() || profile.gangs().is_some());
        let missing = gang.and_then(|gang| Some((gang, cluster.missing_members(gang)?)));
        let Some((gang, missing @ 1..)) = missing else {
            return Some(Self::new(quota, [pod].into(), Pods::new(), cluster));
        };
        let members = cluster.gangs.members(gang);
        cluster.budget.record(STEPS_PER_MEMBER * members.pods.len());
        let is_due = |other: &&Pod| {
            other.key != pod.key
                && other.node_name.is_none()
                && other.shape.gates.is_empty()
                && !(other.terminating || other.finished)
                && cluster.quota_of(other) == Some(quota)
        };
        let others = members.pods.values().map(Arc::as_ref).filter(is_due);
        let (placed, mut pods): (Pods<'_>, Pods<'_>) =
            others.partition(|other| members.placements.contains_key(&other.key));
        if pods.len() >= missing {
            pods.select_nth_unstable_by_key(missing - 1, |it| (Reverse(it.priority()), it.created));
            pods.truncate(missing - 1);
        }
        pods.insert(0, pod);
        Some(Self::new(quota, pods, placed, cluster))
    }

    /// Just these pods, which must all be in `quota`.
    pub(crate) fn exactly(
        quota: QuotaId,
        pods: impl IntoIterator<Item = &'a Pod>,
        cluster: &'a Cluster,
    ) -> Self {
        Self::new(quota, pods.into_iter().collect(), Pods::new(), cluster)
    }

    fn new(quota: QuotaId, pods: Pods<'a>, placed: Pods<'a>, cluster: &'a Cluster) -> Self {
        let nominated = &cluster.quotas.account(quota).nominated;
        cluster.budget.record(nominated.len());
        let priority = pods.first().map_or(i32::MIN, |pod| pod.priority());
        let own = pods.iter().filter_map(|pod| nominated.get(&pod.key));
        let lower = nominated.values().filter(|other| other.priority() < priority);
        let displaced = own.filter(|it| it.priority() >= priority).chain(lower).map(Arc::as_ref);
        let demand = cluster.demands().of(pods.iter().chain(&placed).copied());
        Self { cluster, quota, priority, displaced: displaced.collect(), pods, placed, demand }
    }

    pub(crate) fn is_gang(&self) -> bool {
        self.pods.len() + self.placed.len() > 1
    }

    pub(crate) fn account(&self) -> &'a Account {
        self.cluster.quotas.account(self.quota)
    }

    /// What its quota is committed to without it.
    pub(crate) fn before(&self) -> Tally {
        let own = self.placed.iter().chain(&self.displaced).copied();
        self.account().committed.after([], own, self.cluster.demands())
    }

    /// What its quota is committed to with it, and without those of `victims` that are its own.
    pub(crate) fn after(&self, victims: &[Arc<Pod>]) -> Tally {
        let own = self.own(victims).filter(|pod| !self.cluster.quotas.is_leaving(pod));
        let removed = self.displaced.iter().copied().chain(own);
        self.account().committed.after(self.pods.iter().copied(), removed, self.cluster.demands())
    }

    fn own<'v>(&self, pods: &'v [Arc<Pod>]) -> impl Iterator<Item = &'v Pod> {
        pods.iter().map(Arc::as_ref).filter(|pod| self.cluster.quota_of(pod) == Some(self.quota))
    }

    /// The resource whose limit it would pass, even once `victims` and all leaving pods are gone.
    pub(crate) fn over_limit(&self, victims: &[Arc<Pod>]) -> Option<usize> {
        let mut after = self.after(victims);
        after += &self.held_for_gangs();
        self.account().limit.exceeded(&after, &self.demand)
    }

    /// What its quota's starving gangs keep from it.
    pub(crate) fn held_for_gangs(&self) -> Tally {
        let (cluster, starving) = (self.cluster, &self.account().starving);
        if starving.is_empty() {
            return Tally::default();
        }
        cluster.budget.record(STEPS_PER_MEMBER * starving.len());
        let is_ahead = |other: &&Pod| {
            self.pods
                .first()
                .is_none_or(|pod| pod.gang != other.gang && cluster.holds_room(other, pod))
        };
        cluster.demands().of(starving.values().map(Arc::as_ref).filter(is_ahead))
    }

    /// The resource whose limit it would pass if it were bound as soon as `victims` are gone.
    pub(crate) fn over_limit_at_once(&self, victims: &[Arc<Pod>]) -> Option<usize> {
        let (account, pods) = (self.account(), self.pods.iter().copied());
        let held = account.held.after(pods, self.own(victims), self.cluster.demands());
        account.limit.exceeded(&held, &self.demand)
    }

    /// Whether only pods that are already leaving keep it over its limit.
    pub(crate) fn awaits_leaving_pods(&self) -> bool {
        self.over_limit_at_once(&[]).is_some() && self.over_limit(&[]).is_none()
    }

    /// Whether its quota has a running pod that it could preempt.
    pub(crate) fn outranks_own(&self) -> bool {
        self.account().lowest_priority().is_some_and(|lowest| lowest < self.priority)
    }

    pub(super) fn is_within_guarantee(&self, after: &Tally) -> bool {
        let guaranteed = &self.account().guaranteed;
        guaranteed.concern(&self.demand) && guaranteed.hold(after)
    }

    /// Whether it would be a borrowed unit, given that those of a lower priority come after it.
    pub(super) fn would_be_borrowed(&self) -> bool {
        let account = self.account();
        let is_ahead = |other: &&Pod| {
            other.priority() >= self.priority && self.pods.iter().all(|pod| pod.key != other.key)
        };
        let nominated = account.nominated.values().map(Arc::as_ref).filter(is_ahead);
        let mut used = account.guaranteed_from(self.priority, self.cluster);
        used += &self.cluster.demands().of(nominated.chain(self.pods.iter().copied()));
        !self.is_within_guarantee(&used)
    }

    pub(crate) fn standing(&self) -> Standing {
        let would_borrow = !self.is_within_guarantee(&self.after(&[]));
        Standing { would_borrow, share: self.cluster.quotas.share_with(self.quota, &self.before()) }
    }
}
