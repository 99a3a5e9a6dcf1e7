//! What consolidation has done.

use prometheus_client::{metrics::counter::Counter, registry::Registry};

use super::registered;

pub(crate) struct ConsolidationMetrics {
    pub(crate) evictions: Counter,
    pub(crate) emptied: Counter,
    pub(crate) given_up: Counter,
}

impl ConsolidationMetrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let mut counter = |name, help| registered(registry, name, help, Counter::default());
        Self {
            evictions: counter(
                "berth_consolidation_evictions",
                "Pods that were evicted to empty a node",
            ),
            emptied: counter("berth_consolidation_emptied_nodes", "Nodes that were emptied"),
            given_up: counter(
                "berth_consolidation_given_up_nodes",
                "Nodes that were begun and not emptied",
            ),
        }
    }
}
