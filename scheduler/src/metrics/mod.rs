//! Metrics under kube-scheduler's names, so that its dashboards and alerts go on working.

mod consolidation;
mod quotas;

use std::time::Duration;

use prometheus_client::{
    encoding::prometheus_text,
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use self::{consolidation::ConsolidationMetrics, quotas::QuotaMetrics};
use crate::{
    Pod, Symbol,
    framework::{DeviceWait, Framework, Timing},
    intern::Map,
};

pub(crate) type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;
type Incoming = Family<[(&'static str, &'static str); 2], Counter>;

/// From this many attempts on, pods share a series.
const MANY_ATTEMPTS: u32 = 15;

pub(crate) fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

#[derive(Clone, Copy)]
pub(crate) enum AttemptResult {
    Scheduled,
    Unschedulable,
    Error,
}

impl AttemptResult {
    const NAMES: [&str; 3] = ["scheduled", "unschedulable", "error"];
}

#[derive(Clone, Copy)]
pub(crate) enum GroupResult {
    Scheduled,
    Unschedulable,
    WaitingOnPreemption,
    Error,
}

impl GroupResult {
    const NAMES: [&str; 4] = ["scheduled", "unschedulable", "waiting_on_preemption", "error"];
}

/// A reading of the stopwatch, from which something is timed.
#[derive(Clone, Copy)]
pub(crate) struct Lap {
    stopwatch: fn() -> Duration,
    began: Duration,
}

impl Lap {
    pub(crate) fn begin(stopwatch: fn() -> Duration) -> Self {
        Self { stopwatch, began: stopwatch() }
    }

    pub(crate) fn elapsed(self) -> Duration {
        (self.stopwatch)().saturating_sub(self.began)
    }

    pub(crate) fn anew(self) -> Self {
        Self::begin(self.stopwatch)
    }
}

pub(crate) struct Metrics {
    registry: Registry,
    attempts: Family<Labels, Counter>,
    attempt_duration: Histograms,
    group_attempts: Family<Labels, Counter>,
    group_attempt_duration: Histograms,
    algorithm_duration: Histogram,
    point_duration: Histograms,
    /// The series of `point_duration`, to be removed with their profile.
    point_series: Map<Labels, ()>,
    plugin_duration: Histograms,
    pod_attempts: Histogram,
    pod_duration: Histograms,
    incoming: Incoming,
    device_waits: Family<Labels, Counter>,
    device_wait_duration: Histograms,
    /// The series of those two, to be removed with their profile.
    device_series: Map<Labels, ()>,
    pub(crate) scheduled_after_flush: Counter,
    pub(crate) preemption_attempts: Counter,
    pub(crate) preemption_victims: Histogram,
    pub(crate) overfilled_nodes: Counter,
    pub(crate) quotas: QuotaMetrics,
    pub(crate) consolidation: ConsolidationMetrics,
}

/// One profile's series, held so that counting needs no lookup.
pub(crate) struct ProfileMetrics {
    by_result: [(Counter, Histogram); 3],
    incoming: Incoming,
}

pub(crate) fn registered<M: Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn histogram(first: f64, factor: f64, count: u16) -> Histogram {
    Histogram::new(exponential_buckets(first, factor, count))
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        let overfilled_nodes = registered(
            &mut registry,
            "berth_overfilled_nodes",
            "Nodes overfilled in a race with another scheduler",
            Counter::default(),
        );
        let quotas = QuotaMetrics::new(&mut registry);
        let consolidation = ConsolidationMetrics::new(&mut registry);
        let r = registry.sub_registry_with_prefix("scheduler");
        let family = |new: fn() -> Histogram| Histograms::new_with_constructor(new);
        Self {
            attempts: registered(
                r,
                "schedule_attempts",
                "Attempts to place a pod, by result",
                Family::default(),
            ),
            attempt_duration: registered(
                r,
                "scheduling_attempt_duration_seconds",
                "Time to decide and bind",
                family(|| histogram(0.001, 2.0, 15)),
            ),
            group_attempts: registered(
                r,
                "podgroup_schedule_attempts",
                "Attempts to place a gang, by result",
                Family::default(),
            ),
            group_attempt_duration: registered(
                r,
                "podgroup_scheduling_attempt_duration_seconds",
                "Time to decide for a gang",
                family(|| histogram(0.001, 2.0, 15)),
            ),
            algorithm_duration: registered(
                r,
                "scheduling_algorithm_duration_seconds",
                "Time to decide",
                histogram(0.001, 2.0, 15),
            ),
            point_duration: registered(
                r,
                "framework_extension_point_duration_seconds",
                "Time in all plugins of an extension point, sampled",
                family(|| histogram(0.0001, 2.0, 12)),
            ),
            plugin_duration: registered(
                r,
                "plugin_execution_duration_seconds",
                "Time in one plugin for all nodes, sampled",
                family(|| histogram(0.00001, 1.5, 20)),
            ),
            pod_attempts: registered(
                r,
                "pod_scheduling_attempts",
                "Attempts that it took to place a pod",
                histogram(1.0, 2.0, 5),
            ),
            pod_duration: registered(
                r,
                "pod_scheduling_sli_duration_seconds",
                "Time from a pod's first queueing to its binding",
                family(|| histogram(0.01, 2.0, 20)),
            ),
            incoming: registered(
                r,
                "queue_incoming_pods",
                "Pods that entered a queue, by cause",
                Family::default(),
            ),
            device_waits: registered(
                r,
                "dra_bindingconditions_allocations",
                "Allocated devices with binding conditions, by how the wait for them ended",
                Family::default(),
            ),
            device_wait_duration: registered(
                r,
                "dra_bindingconditions_wait_duration_seconds",
                "Time that a pod waited for a device's binding conditions",
                family(|| histogram(0.1, 2.0, 14)),
            ),
            scheduled_after_flush: registered(
                r,
                "pod_scheduled_after_flush",
                "Pods placed by the retry after five minutes, whose cure a queueing hint missed",
                Counter::default(),
            ),
            preemption_attempts: registered(
                r,
                "preemption_attempts",
                "Times that preemption was considered",
                Counter::default(),
            ),
            preemption_victims: registered(
                r,
                "preemption_victims",
                "Victims of each preemption",
                histogram(1.0, 2.0, 7),
            ),
            overfilled_nodes,
            quotas,
            consolidation,
            point_series: Map::default(),
            device_series: Map::default(),
            registry,
        }
    }
}

impl Metrics {
    /// Appends these metrics and `gauges` in Prometheus's text format.
    pub(crate) fn encode(&self, gauges: &Registry, text: &mut String) {
        for registry in [&self.registry, gauges] {
            // Writing to a string cannot fail.
            let _ = prometheus_text::encode(text, registry);
        }
    }

    pub(crate) fn for_profile(&self, profile: &Symbol) -> ProfileMetrics {
        let by_result = AttemptResult::NAMES.map(|result| {
            let series = labels([("profile", profile), ("result", result)]);
            (
                self.attempts.get_or_create_owned(&series),
                self.attempt_duration.get_or_create_owned(&series),
            )
        });
        ProfileMetrics { by_result, incoming: self.incoming.clone() }
    }

    pub(crate) fn forget_profile(&mut self, profile: &Symbol) {
        // A gang's results include those of a pod.
        for series in
            GroupResult::NAMES.map(|result| labels([("profile", profile), ("result", result)]))
        {
            self.group_attempts.remove(&series);
            self.group_attempt_duration.remove(&series);
            self.attempts.remove(&series);
            self.attempt_duration.remove(&series);
        }
        let label = ("profile", profile.to_string());
        self.point_series
            .retain(|series, ()| !(series.contains(&label) && self.point_duration.remove(series)));
        for (series, ()) in self.device_series.extract_if(|series, ()| series.contains(&label)) {
            self.device_waits.remove(&series);
            self.device_wait_duration.remove(&series);
        }
    }

    pub(crate) fn observe_device_wait(&mut self, wait: &DeviceWait) {
        let DeviceWait { profile, driver, status, took } = wait;
        let series = labels([("driver", driver), ("profile", profile), ("status", status)]);
        self.device_waits.get_or_create(&series).inc();
        self.device_wait_duration.get_or_create(&series).observe(took.as_secs_f64());
        self.device_series.insert(series, ());
    }

    pub(crate) fn observe_decision(
        &mut self,
        took: Duration,
        timings: &[Timing],
        framework: &Framework,
    ) {
        self.algorithm_duration.observe(took.as_secs_f64());
        for calls in timings.chunk_by(|first, second| first.point == second.point) {
            let point = format!("{:?}", calls[0].point);
            for Timing { plugin, status, took, .. } in calls {
                let series = labels([
                    ("extension_point", &point),
                    ("plugin", framework.plugins.name(*plugin)),
                    ("status", status),
                ]);
                self.plugin_duration.get_or_create(&series).observe(took.as_secs_f64());
            }
            let status = calls
                .iter()
                .map(|call| call.status)
                .rfind(|status| *status != "Skip")
                .unwrap_or("Success");
            let took = calls.iter().map(|call| call.took).sum();
            self.observe_point(&point, &framework.profile.scheduler_name, status, took);
        }
    }

    pub(crate) fn observe_group_attempt(&self, profile: &str, result: GroupResult, took: Duration) {
        let series =
            labels([("profile", profile), ("result", GroupResult::NAMES[result as usize])]);
        self.group_attempts.get_or_create(&series).inc();
        self.group_attempt_duration.get_or_create(&series).observe(took.as_secs_f64());
    }

    fn observe_point(&mut self, point: &str, profile: &str, status: &str, took: Duration) {
        let series = labels([("extension_point", point), ("profile", profile), ("status", status)]);
        self.point_duration.get_or_create(&series).observe(took.as_secs_f64());
        self.point_series.insert(series, ());
    }

    /// Counts the time since a lap began as a pod's at an extension point, and begins the next.
    #[cold]
    pub(crate) fn observe_lap(&mut self, lap: &mut Lap, point: &str, pod: &Pod, status: &str) {
        self.observe_point(point, pod.scheduler_name(), status, lap.elapsed());
        *lap = lap.anew();
    }

    pub(crate) fn observe_scheduled(&self, attempts: u32, waited: Duration) {
        self.pod_attempts.observe(attempts.into());
        let attempts = if attempts < MANY_ATTEMPTS {
            attempts.to_string()
        } else {
            format!("{MANY_ATTEMPTS}+")
        };
        self.pod_duration
            .get_or_create(&vec![("attempts", attempts)])
            .observe(waited.as_secs_f64());
    }
}

impl ProfileMetrics {
    pub(crate) fn observe_attempt(&self, result: AttemptResult, took: Duration) {
        let (attempts, duration) = &self.by_result[result as usize];
        attempts.inc();
        duration.observe(took.as_secs_f64());
    }

    pub(crate) fn count_incoming(&self, queue: &'static str, event: &'static str) {
        self.incoming.get_or_create(&[("event", event), ("queue", queue)]).inc();
    }
}
