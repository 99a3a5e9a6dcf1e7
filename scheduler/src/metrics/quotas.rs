//! What has happened to the pods of each SchedulerQueue.

use std::{collections::BTreeSet, time::Duration};

use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use super::{Histograms, Labels, histogram, labels, registered};

pub(crate) struct QuotaMetrics {
    waits: Histograms,
    evictions: Family<Labels, Counter>,
    /// The series of both, to be removed with their queue, which is their first label.
    series: BTreeSet<Labels>,
}

impl QuotaMetrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let waits = registered(
            registry,
            "berth_queue_wait_seconds",
            "Time from a pod's first queueing to its binding, by SchedulerQueue",
            Histograms::new_with_constructor(|| histogram(0.25, 4.0, 10)),
        );
        let evictions = registered(
            registry,
            "berth_queue_evicted_pods",
            "A SchedulerQueue's pods that were evicted, by the right that was used",
            Family::default(),
        );
        Self { waits, evictions, series: BTreeSet::new() }
    }

    pub(crate) fn observe_wait(&mut self, queue: &str, waited: Duration) {
        let series = labels([("queue", queue)]);
        self.waits.get_or_create(&series).observe(waited.as_secs_f64());
        self.series.insert(series);
    }

    pub(crate) fn count_eviction(&mut self, queue: &str, right: &str) {
        let series = labels([("queue", queue), ("right", right)]);
        self.evictions.get_or_create(&series).inc();
        self.series.insert(series);
    }

    pub(crate) fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        for series in self.series.extract_if(.., |series| !exists(&series[0].1)) {
            self.waits.remove(&series);
            self.evictions.remove(&series);
        }
    }
}
