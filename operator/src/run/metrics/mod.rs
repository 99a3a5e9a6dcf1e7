//! The operator's own metrics. The engine keeps those about scheduling.

mod process;

use std::sync::Arc;

use http::{Method, StatusCode};
use prometheus_client::{
    encoding::{EncodeLabelSet, LabelSetEncoder, prometheus_text},
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use self::process::ProcessMetrics;

/// The label set of a family with one label.
type Label<V = &'static str> = [(&'static str, V); 1];

/// The labels of a request. They are formatted only during a scrape, so that counting a request
/// builds no strings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Exchange {
    method: Method,
    status: Option<StatusCode>,
}

impl EncodeLabelSet for Exchange {
    fn encode(&self, encoder: &mut LabelSetEncoder<'_>) -> std::fmt::Result {
        let code = self.status.as_ref().map_or("<error>", StatusCode::as_str);
        [("code", code), ("method", self.method.as_str())].encode(encoder)
    }
}

/// Clones share their values.
#[derive(Clone, Default)]
pub(super) struct Metrics {
    registry: Arc<Registry>,
    requests: Family<Exchange, Counter>,
    pub(super) leading: Gauge,
    pub(super) synced: Gauge,
    pub(super) lists: Family<Label, Counter>,
    pub(super) undecodable: Family<Label, Counter>,
    pub(super) pending_writes: Family<Label, Gauge>,
    pub(super) dropped_writes: Family<Label, Counter>,
    pub(super) profile_ready: Family<Label<String>, Gauge>,
    pub(super) extender_calls: Family<[(&'static str, String); 3], Counter>,
    pub(super) routed: Family<Label<String>, Counter>,
    pub(super) guarded_bindings: Family<Label, Counter>,
}

impl Metrics {
    pub(super) fn new(lease_name: &str) -> Self {
        let mut metrics = Self::default();
        let mut registry = Registry::default();
        let leaders = Family::<Label<String>, Gauge>::default();
        metrics.leading = leaders.get_or_create_owned(&[("name", lease_name.to_owned())]);
        let build = Family::<Label, Gauge>::default();
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);

        // These two have the names that Kubernetes' own components give them.
        registry.register(
            "rest_client_requests",
            "Requests to the API server",
            metrics.requests.clone(),
        );
        registry.register(
            "leader_election_master_status",
            "1 on the replica that leads, else 0",
            leaders,
        );

        registry.register_collector(Box::new(ProcessMetrics));

        let own = registry.sub_registry_with_prefix("berth");
        own.register("build_info", "Always 1", build);
        own.register(
            "synced",
            "1 while every watch is in step with the cluster",
            metrics.synced.clone(),
        );
        own.register("lists", "Lists of a kind that were read to the end", metrics.lists.clone());
        own.register(
            "undecodable_objects",
            "Objects left out as unreadable",
            metrics.undecodable.clone(),
        );
        own.register(
            "pending_writes",
            "Writes that are queued or in flight",
            metrics.pending_writes.clone(),
        );
        own.register(
            "dropped_writes",
            "Events and pod statuses that were given up",
            metrics.dropped_writes.clone(),
        );
        own.register(
            "profile_ready",
            "1 if the profile's current spec is served",
            metrics.profile_ready.clone(),
        );
        own.register(
            "routed_pods",
            "Pods that the webhook sent to a profile",
            metrics.routed.clone(),
        );
        own.register(
            "guarded_bindings",
            "Other schedulers' bindings that the guard was asked about, by what became of them",
            metrics.guarded_bindings.clone(),
        );
        own.register(
            "extender_calls",
            "Calls to extenders, by origin, verb and whether they brought a usable answer",
            metrics.extender_calls.clone(),
        );
        Self { registry: Arc::new(registry), ..metrics }
    }

    pub(super) fn count_request(&self, method: &Method, status: Option<StatusCode>) {
        self.requests.get_or_create(&Exchange { method: method.clone(), status }).inc();
    }

    /// Appends the metrics in Prometheus' classic text format.
    pub(super) fn encode(&self, text: &mut String) -> std::fmt::Result {
        prometheus_text::encode(text, &self.registry)
    }
}
