//! What the nodes in use cost.

use std::collections::{BTreeMap, BTreeSet};

use berth_scheduler::Node;
use serde::Serialize;

use crate::files::cluster::Cluster;

const ANNOTATION: &str = "scheduling.berth.dev/price";
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// The first that a node has names its pool.
const POOL_LABELS: [&str; 5] = [
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    INSTANCE_TYPE,
];

fn parse(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|price: &f64| (0.0..1e12).contains(price))
}

/// Reads one `--price`.
pub(super) fn of_instance_type(text: &str) -> Result<(String, f64), &'static str> {
    let parsed = text
        .split_once('=')
        .and_then(|(name, price)| Some((name.trim().to_owned(), parse(price)?)));
    parsed.ok_or("must be an instance type and its price for an hour, such as m5.large=0.096")
}

/// Each node's pool, and its price for an hour if it has one.
pub(super) struct Prices<'a>(BTreeMap<&'a str, (&'a str, Option<f64>)>);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cost {
    #[serde(flatten)]
    pub(super) all: Sum,
    /// Every pool of the cluster.
    pub(super) pools: BTreeMap<String, Sum>,
    /// Nodes that were used and have no price.
    pub(super) unpriced_nodes: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sum {
    /// Of the nodes that are in use at the end.
    pub(super) per_hour: f64,
    /// In a replay, of each node for as long as it was in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) total: Option<f64>,
}

impl<'a> Prices<'a> {
    /// `None` if no node has a price.
    pub(super) fn new(
        cluster: &'a Cluster,
        by_type: &[(String, f64)],
    ) -> Result<Option<Self>, String> {
        let type_of = |node: &'a Node| node.labels().get(INSTANCE_TYPE);
        // One table may serve many clusters, so only one that fits no node is taken for a mistake.
        let is_unused =
            |(name, _): &(String, f64)| cluster.nodes().all(|it| type_of(it) != Some(name));
        if let Some((name, _)) = by_type.first().filter(|_| by_type.iter().all(is_unused)) {
            return Err(format!("--price: no node has the label {INSTANCE_TYPE}={name}"));
        }
        let mut prices = BTreeMap::new();
        for node in cluster.nodes() {
            let own = node.annotations().get(ANNOTATION).map(|text| {
                parse(text).ok_or_else(|| format!("node {}: the annotation {ANNOTATION} must be a number such as 0.096, not {text:?}", node.name()))
            });
            let listed = by_type
                .iter()
                .rfind(|(name, _)| type_of(node) == Some(name))
                .map(|(_, price)| *price);
            let pool =
                POOL_LABELS.iter().find_map(|label| node.labels().get(label)).unwrap_or("no pool");
            prices.insert(node.name(), (pool, own.transpose()?.or(listed)));
        }
        Ok(prices.values().any(|(_, price)| price.is_some()).then_some(Self(prices)))
    }

    /// `hours` is how long each node was in use, in a replay.
    pub(super) fn cost(
        &self,
        used: &BTreeSet<&str>,
        hours: Option<&BTreeMap<String, f64>>,
    ) -> Cost {
        let mut cost = Cost::default();
        for (node, (pool, price)) in &self.0 {
            let (is_used, hours) =
                (used.contains(node), hours.map(|it| it.get(*node).copied().unwrap_or(0.0)));
            cost.unpriced_nodes += usize::from(price.is_none() && (is_used || hours > Some(0.0)));
            let price = price.unwrap_or(0.0);
            for sum in [&mut cost.all, cost.pools.entry((*pool).to_owned()).or_default()] {
                sum.per_hour += if is_used { price } else { 0.0 };
                sum.total = hours.map(|hours| sum.total.unwrap_or(0.0) + hours * price);
            }
        }
        cost
    }
}
