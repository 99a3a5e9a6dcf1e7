//! The victim policy that SchedulerQueues bring, in place of kube-scheduler's rule of priority.

use std::{cmp::Reverse, sync::Arc};

use super::policy::{Eligibility, VictimPolicy};
use crate::{
    Attempt, NodeId, NodeSet, Pod,
    cluster::{Claimant, Rights, Share, Shield},
};

const NO_RIGHT: &str = "node(s) could be freed only by taking more than the queue's share";

/// For a pod that is in a quota.
pub(super) struct QuotaRights<'a> {
    rights: Rights<'a>,
    /// Where it may have victims, in the order in which those should go.
    nodes: Vec<NodeSet>,
}

impl<'a> QuotaRights<'a> {
    pub(super) fn of(attempt: &Attempt<'a>) -> Option<Self> {
        let (pod, cluster) = (attempt.pod(), attempt.view().cluster);
        let rights = Claimant::of(pod, attempt.profile, cluster)?.rights(pod);
        let mut nodes = Vec::new();
        if !rights.claimant.awaits_leaving_pods() {
            let mut quotas = rights.debtors();
            // Without anyone to evict, it just waits for its turn when leaving pods have gone.
            let may_evict = !quotas.is_empty() || rights.claimant.outranks_own();
            nodes.extend(may_evict.then(|| cluster.quotas.leaving.nodes()));
            quotas.extend(rights.claimant.outranks_own().then_some(rights.claimant.quota));
            quotas.sort_by_key(|id| Reverse(cluster.quotas.share(*id)));
            nodes.extend(quotas.iter().map(|id| cluster.quotas.account(*id).nodes.nodes()));
            nodes.push(cluster.with_pods_below(pod.priority().min(0), cluster.nodes.clone()));
            cluster.budget.record(nodes.iter().map(|it| 10 + 4 * it.blocks().len()).sum());
        }
        Some(Self { rights, nodes })
    }

    pub(super) fn nodes(&self) -> &[NodeSet] {
        &self.nodes
    }
}

impl VictimPolicy for QuotaRights<'_> {
    fn eligibility(&self, attempt: &Attempt<'_>, pod: &Pod) -> Eligibility {
        let cluster = attempt.view().cluster;
        cluster.budget.record(10);
        match self.rights.check(pod, attempt.now()) {
            Ok(()) if pod.gang.is_some() && pod.gang == attempt.pod().gang => Eligibility::Exempt,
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
