//! The victim policy that SchedulerQueues bring, in place of kube-scheduler's rule of priority.

use std::{cmp::Reverse, sync::Arc};

use super::{
    gangs::is_fellow_member,
    policy::{Eligibility, VictimPolicy},
};
use crate::{
    Attempt, NodeId, NodeSet, Pod,
    cluster::{Claimant, NodeCounts, Rights, Share, Shield},
};

const NO_RIGHT: &str = "node(s) could be freed only by taking more than the queue's share";

/// For a pod that is in a quota.
pub(super) struct QuotaRights<'a> {
    rights: Rights<'a>,
}

impl<'a> QuotaRights<'a> {
    pub(super) fn of(attempt: &Attempt<'a>) -> Option<Self> {
        let (pod, cluster) = (attempt.pod(), attempt.view().cluster);
        Some(Self { rights: Claimant::of(pod, attempt.profile, cluster)?.rights(pod) })
    }

    /// Those of `nodes` on which it may have victims, in the order in which those should go.
    pub(super) fn tiers(&self, mut nodes: NodeSet, attempt: &Attempt<'_>) -> Vec<NodeSet> {
        let (claimant, cluster) = (&self.rights.claimant, attempt.view().cluster);
        if nodes.is_empty() || claimant.awaits_leaving_pods() {
            return Vec::new();
        }
        let mut quotas = self.rights.debtors();
        quotas.extend(claimant.outranks_own().then_some(claimant.quota));
        quotas.sort_by_key(|id| Reverse(cluster.quotas.share(*id)));
        // Without anyone to evict, it just waits for its turn when leaving pods have gone.
        let leaving = (!quotas.is_empty()).then_some(&cluster.quotas.leaving);
        let running = quotas.iter().map(|id| &cluster.quotas.account(*id).nodes);
        let mut tiers = Vec::new();
        for holders in leaving.into_iter().chain(running).map(NodeCounts::nodes) {
            cluster.budget.record(10 + 4 * holders.blocks().len());
            tiers.push(nodes.take(&holders));
        }
        tiers.push(cluster.with_pods_below(attempt.pod().priority().min(0), nodes));
        tiers
    }
}

impl VictimPolicy for QuotaRights<'_> {
    fn eligibility(&self, attempt: &Attempt<'_>, pod: &Pod) -> Eligibility {
        let cluster = attempt.view().cluster;
        cluster.budget.record(10);
        match self.rights.check(pod, attempt.now()) {
            Ok(()) if is_fellow_member(attempt, pod) => Eligibility::Exempt,
            Ok(()) => Eligibility::Evictable,
            Err(Shield::NoRight) => Eligibility::Exempt,
            Err(Shield::MinRuntime(until)) => {
                let next = &cluster.quotas.next_expiry;
                next.update(|next| Some(next.map_or(until, |next| next.min(until))));
                Eligibility::Protected
            }
        }
    }

    fn spares_first(&self, attempt: &Attempt<'_>, node: NodeId, pod: &Pod) -> bool {
        attempt.view().cluster.is_needed_by_gang(pod, node)
    }

    fn expendability(&self, attempt: &Attempt<'_>, pod: &Pod) -> Share {
        let cluster = attempt.view().cluster;
        let running = cluster.quota_of(pod).filter(|_| !cluster.quotas.is_leaving(pod));
        running.map_or(Share::MAX, |id| cluster.quotas.share(id))
    }

    fn review(&self, attempt: &Attempt<'_>, victims: &[Arc<Pod>]) -> Result<usize, &'static str> {
        self.rights.judge(victims, attempt.now()).map_err(|_| NO_RIGHT)?;
        Ok(attempt.view().cluster.gangs_broken_by(victims))
    }

    fn depends_on_choice(&self) -> bool {
        true
    }
}

/// For a pod that is in no quota while others are. It preempts by priority.
pub(super) struct Outranked;

impl VictimPolicy for Outranked {
    fn eligibility(&self, attempt: &Attempt<'_>, pod: &Pod) -> Eligibility {
        let outranks = attempt.view().cluster.outranks(attempt.pod(), pod);
        if outranks { Eligibility::Evictable } else { Eligibility::Exempt }
    }
}
