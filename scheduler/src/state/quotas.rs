//! Brings the quotas up to date with the changes that are not followed as they come.

use super::State;
use crate::{
    budget::{STEPS_PER_TURN, scaled},
    cluster::Tally,
    plugins::count_devices,
};

impl State {
    /// Follows changes to SchedulerQueues, to what they select and to what the cluster has. It must
    /// come before anything is decided or explained.
    #[inline]
    pub(crate) fn renew_quotas(&mut self) {
        if self.cluster.renew_quotas() {
            let cluster = &self.cluster;
            self.metrics.quotas.retain(|name| cluster.scheduler_queue(name).is_some());
            self.schedulers.reassign_quotas(cluster);
            self.retry_all();
        }
        if self.cluster.needs_quota_capacity() {
            let (cluster, view) = (&self.cluster, self.cluster.view());
            let resources = cluster.quotas.counted.resources().iter();
            let count =
                || resources.map(|it| count_devices(it, view)).collect::<Result<Tally, _>>();
            // A count that runs out of steps goes on before the next turn.
            if let Ok(devices) =
                cluster.budget.apart(scaled(STEPS_PER_TURN, cluster.node_count()), count)
            {
                self.cluster.set_quota_capacity(&devices);
            }
        }
    }
}
