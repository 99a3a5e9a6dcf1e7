//! Brings the quotas up to date with the changes that are not followed as they come.

use super::State;
use crate::{
    budget::{STEPS_PER_TURN, scaled},
    cluster::{DeviceHolder, Tally},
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
            self.renew_quota_capacity();
        }
    }

    /// A count that runs out of steps goes on before the next turn.
    fn renew_quota_capacity(&mut self) {
        let (cluster, quotas) = (&self.cluster, &self.cluster.quotas);
        let count = |holder: &DeviceHolder| {
            let resources = quotas.counted.resources().iter();
            let devices = resources.map(|it| count_devices(holder, it, cluster.view()).ok());
            Some((holder.clone(), devices.collect::<Option<Tally>>()?))
        };
        let count_all = || Vec::from_iter(quotas.inventory.uncounted().map_while(count));
        let counts = cluster.budget.apart(scaled(STEPS_PER_TURN, cluster.node_count()), count_all);
        let inventory = &mut self.cluster.quotas.inventory;
        counts.into_iter().for_each(|(holder, devices)| inventory.set(holder, devices));
        if inventory.uncounted().next().is_none() {
            self.cluster.set_quota_capacity();
        }
    }
}
