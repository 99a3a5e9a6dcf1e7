//! The three rights by which a member of a quota may evict.
//!
//! Each eviction leaves more units guaranteed, or the highest share lower, or a quota's priorities
//! higher. So with fixed work, evictions stop.

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use super::{Claimant, QuotaId, Share};
use crate::{Pod, Time, cluster::Cluster, object::GangKey};

/// What it takes to find a victim's quota and its place there.
const STEPS_PER_VICTIM: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Right {
    /// Its quota ends within its guarantee, and the victim is borrowed.
    Guarantee,
    /// The victim is borrowed, and its quota still ends with the higher share.
    FairShare,
    /// The victim is of the same quota, and has a lower priority.
    Priority,
}

/// What keeps a pod from being a claimant's victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shield {
    NoRight,
    /// It is safe from other quotas until then.
    MinRuntime(Time),
}

/// A claimant's rights, as far as they do not depend on who else is evicted.
pub(crate) struct Rights<'a> {
    pub(crate) claimant: Claimant<'a>,
    pod: &'a Pod,
    before: Share,
    outcome: Outcome,
    would_be_borrowed: OnceCell<bool>,
}

/// How the claimant's quota ends.
#[derive(Clone, Copy)]
struct Outcome {
    is_within_guarantee: bool,
    share: Share,
}

impl<'a> Claimant<'a> {
    /// `pod` is the one that preempts for it.
    pub(crate) fn rights(self, pod: &'a Pod) -> Rights<'a> {
        let before = self.cluster.quotas.share_with(self.quota, &self.before());
        let outcome = self.outcome(&[]);
        Rights { claimant: self, pod, before, outcome, would_be_borrowed: OnceCell::new() }
    }

    fn outcome(&self, victims: &[Arc<Pod>]) -> Outcome {
        let after = self.after(victims);
        let share = self.cluster.quotas.share_with(self.quota, &after);
        Outcome { is_within_guarantee: self.is_within_guarantee(&after), share }
    }
}

impl Rights<'_> {
    /// The right to take from another quota that ends with this share.
    fn against(&self, share: Share, outcome: Outcome) -> Option<Right> {
        if outcome.is_within_guarantee {
            return Some(Right::Guarantee);
        }
        (share >= outcome.share && share > self.before).then_some(Right::FairShare)
    }

    /// False only if it can evict no running pod of another quota.
    pub(crate) fn may_reclaim(&self) -> bool {
        let highest = self.claimant.cluster.quotas.highest_share();
        highest.is_some_and(|share| self.against(share, self.outcome).is_some())
    }

    /// The other quotas that may have victims for it, the highest share first.
    pub(crate) fn debtors(&self) -> Vec<QuotaId> {
        let Claimant { cluster, quota: own, .. } = self.claimant;
        if !self.may_reclaim() {
            return Vec::new();
        }
        let quotas = &cluster.quotas;
        cluster.budget.record(3 * quotas.iter().len());
        let borrowers = quotas.iter().filter(|(id, account)| *id != own && account.may_borrow());
        let mut debtors: Vec<_> = borrowers.map(|(id, _)| (quotas.share(id), id)).collect();
        debtors.retain(|(share, _)| self.against(*share, self.outcome).is_some());
        debtors.sort_unstable();
        debtors.into_iter().rev().map(|(_, id)| id).collect()
    }

    /// Whether one pod on a node could be among its victims.
    pub(crate) fn check(&self, victim: &Pod, now: Time) -> Result<(), Shield> {
        let Claimant { cluster, quota: own, .. } = self.claimant;
        let require = |holds: bool| if holds { Ok(()) } else { Err(Shield::NoRight) };
        let Some(id) = cluster.quota_of(victim) else {
            return require(cluster.outranks(self.pod, victim));
        };
        let account = cluster.quotas.account(id);
        if cluster.quotas.is_leaving(victim) {
            // Its room comes free in any case, and taking that spares a pod that runs.
            return Ok(());
        } else if id == own {
            let would_borrow =
                || *self.would_be_borrowed.get_or_init(|| self.claimant.would_be_borrowed());
            return require(
                victim.priority() < self.pod.priority()
                    && !(account.guarantees(victim, cluster) && would_borrow()),
            );
        }
        require(self.against(cluster.quotas.share(id), self.outcome).is_some())?;
        require(!account.guarantees(victim, cluster))?;
        let safe_until = victim.running_since().unwrap_or(now) + account.spec.min_runtime;
        if safe_until > now && !account.spec.min_runtime.is_zero() {
            return Err(Shield::MinRuntime(safe_until));
        }
        Ok(())
    }

    /// Judges the final victims together, and gives the right against each quota that has any.
    pub(crate) fn judge(
        &self,
        victims: &[Arc<Pod>],
        now: Time,
    ) -> Result<BTreeMap<QuotaId, Right>, Shield> {
        let Claimant { cluster, quota: own, .. } = self.claimant;
        cluster.budget.record(STEPS_PER_VICTIM * victims.len());
        let mut by_quota = BTreeMap::<_, Vec<&Pod>>::new();
        for victim in victims {
            self.check(victim, now)?;
            if let Some(id) =
                cluster.quota_of(victim).filter(|_| !cluster.quotas.is_leaving(victim))
            {
                by_quota.entry(id).or_default().push(victim);
            }
        }
        let outcome =
            if by_quota.contains_key(&own) { self.claimant.outcome(victims) } else { self.outcome };
        let right = |(id, victims): (QuotaId, Vec<&Pod>)| {
            let left = cluster.quotas.account(id).committed.after([], victims, cluster.demands());
            let against = || self.against(cluster.quotas.share_with(id, &left), outcome);
            let right = if id == own { Some(Right::Priority) } else { against() };
            Ok((id, right.ok_or(Shield::NoRight)?))
        };
        by_quota.into_iter().map(right).collect()
    }
}

impl Cluster {
    /// Whether `pod` may take the room of `other` by its priority alone.
    ///
    /// Priority does not reach from one quota into another, nor out of one: a pod in no quota could
    /// then be evicted by a member, evict a second, and that one reclaim from the first, for ever.
    /// Placeholders of a negative priority give way to everyone, and so evict no member.
    #[inline]
    pub(crate) fn outranks(&self, pod: &Pod, other: &Pod) -> bool {
        pod.priority() > other.priority()
            && match (self.quota_of(pod), self.quota_of(other)) {
                (None, None) => true,
                (Some(own), Some(theirs)) => own == theirs,
                (Some(_), None) => other.priority() < 0,
                (None, Some(_)) => pod.priority() >= 0,
            }
    }

    /// Whether `pod` must leave a nominated pod its room.
    #[inline]
    pub(crate) fn holds_room(&self, nominated: &Pod, pod: &Pod) -> bool {
        let gives_way = self.outranks(pod, nominated)
            || self.gangs.gives_way(nominated, pod)
            || self.gangs.is_starving(nominated) && self.could_reclaim_from_gang(pod, nominated);
        !gives_way && nominated.key != pod.key
    }

    /// Whether `pod` would have a right against a nominated member's gang as soon as that ran.
    fn could_reclaim_from_gang(&self, pod: &Pod, member: &Pod) -> bool {
        let (Some(own), Some(id)) = (self.quota_of(pod), self.quota_of(member)) else {
            return false;
        };
        let account = self.quotas.account(id);
        self.budget.record(STEPS_PER_VICTIM * account.starving.len());
        let starving = || account.starving.values().map(Arc::as_ref);
        let gang = || starving().filter(|other| other.gang == member.gang);
        let is_guaranteed = || {
            account.guaranteed.hold(&account.committed.after(gang(), [], self.demands()))
                && account.guaranteed.concern(&self.demands().of(gang()))
        };
        if own == id || is_guaranteed() {
            return false;
        }
        let rights = Claimant::exactly(own, [pod], self).rights(pod);
        rights.against(self.quotas.share(id), rights.outcome).is_some()
    }

    /// Whether two pods are in different quotas, so that priority does not count between them.
    pub(crate) fn reclaims(&self, pod: &Pod, victim: &Pod) -> bool {
        self.quota_of(pod).is_some_and(|own| self.quota_of(victim).is_some_and(|id| id != own))
    }

    /// The gangs of other quotas that `pod` would leave below their minimum. What is left of them
    /// would hold borrowed room for nothing.
    pub(crate) fn gangs_broken_by_reclaim<'v>(
        &self,
        pod: &Pod,
        victims: &'v [Arc<Pod>],
    ) -> impl Iterator<Item = &'v GangKey> {
        victims.iter().filter_map(move |victim| {
            let gang = victim.gang.as_deref()?;
            (self.reclaims(pod, victim) && self.is_broken_by(gang, victims)).then_some(gang)
        })
    }
}
