//! How well the nodes' resources are used once the pods are placed.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use crate::files::cluster::{Cluster, ClusterPod};

/// Only the resources that the most pods ask for are reported.
const MAX_RESOURCES: usize = 16;
/// Only the commonest sets of requests are tried against free resources, which bounds the work for
/// each node.
const MAX_SIZES: usize = 1000;

/// One resource over all nodes: in millicores for cpu, otherwise in bytes or pieces.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Usage {
    pub(super) name: String,
    pub(super) allocatable: i64,
    pub(super) allocatable_on_used_nodes: i64,
    pub(super) requested: i64,
    pub(super) requested_on_used_nodes: i64,
    /// The amount that is free on nodes where no pod that asks for this resource would fit.
    pub(super) stranded: i64,
    /// The requested share of each node that offers the resource, the fullest first.
    #[serde(skip)]
    pub(super) fullness: Vec<f32>,
}

/// An amount of each reported resource.
type Amounts = Vec<i64>;

struct NodeResources {
    allocatable: Amounts,
    requested: Amounts,
    free_slots: i64,
    /// It runs a pod that would have to go elsewhere if the node were removed.
    is_used: bool,
}

impl NodeResources {
    fn free(&self, resource: usize) -> i64 {
        self.allocatable[resource].saturating_sub(self.requested[resource]).max(0)
    }

    fn fits(&self, size: &Amounts) -> bool {
        self.free_slots > 0 && size.iter().enumerate().all(|(it, &amount)| amount <= self.free(it))
    }
}

/// The number of nodes in use, and the use of each resource, with `bound_pods` on their nodes.
pub(super) fn measure(
    cluster: &Cluster,
    bound_pods: &[(&ClusterPod, &str)],
) -> (usize, Vec<Usage>) {
    let resources = reported(cluster);
    let mut nodes = BTreeMap::new();
    for node in cluster.nodes() {
        let empty = NodeResources {
            allocatable: amounts(&resources, node.allocatable()),
            requested: vec![0; resources.len()],
            free_slots: node.max_pods(),
            is_used: false,
        };
        nodes.insert(node.name(), empty);
    }
    for (member, name) in bound_pods {
        let Some(node) = nodes.get_mut(name) else { continue };
        for (sum, amount) in
            node.requested.iter_mut().zip(amounts(&resources, member.pod.requests()))
        {
            *sum = sum.saturating_add(amount);
        }
        node.free_slots -= 1;
        node.is_used |= !member.is_daemon;
    }

    let sizes = sizes(cluster, &resources);
    let usage = |(resource, name): (usize, &&str)| {
        let offering = || nodes.values().filter(|node| node.allocatable[resource] > 0);
        let used = || offering().filter(|node| node.is_used);
        let requests: Vec<_> = sizes.iter().filter(|size| size[resource] > 0).collect();
        let is_stranded = |node: &&NodeResources| {
            !requests.is_empty() && !requests.iter().any(|it| node.fits(it))
        };
        let mut fullness: Vec<_> = offering()
            .map(|node| {
                (node.requested[resource] as f32 / node.allocatable[resource] as f32).min(1.0)
            })
            .collect();
        fullness.sort_by(|a, b| b.total_cmp(a));
        Usage {
            name: (*name).to_owned(),
            allocatable: sum(offering().map(|node| node.allocatable[resource])),
            allocatable_on_used_nodes: sum(used().map(|node| node.allocatable[resource])),
            requested: sum(offering().map(|node| node.requested[resource])),
            requested_on_used_nodes: sum(used().map(|node| node.requested[resource])),
            stranded: sum(offering().filter(is_stranded).map(|node| node.free(resource))),
            fullness,
        }
    };
    let nodes_used = nodes.values().filter(|node| node.is_used).count();
    (nodes_used, resources.iter().enumerate().map(usage).collect())
}

/// The resources that some node offers, and that are cpu or memory or some pod asks for.
fn reported(cluster: &Cluster) -> Vec<&str> {
    let offered = cluster.nodes().flat_map(|node| node.allocatable()).filter(|it| it.1 > 0);
    let mut requesters: BTreeMap<_, _> = offered.map(|(name, _)| (name, 0_usize)).collect();
    for (name, _) in cluster.pods.iter().flat_map(|it| it.pod.requests()).filter(|it| it.1 > 0) {
        requesters.entry(name).and_modify(|count| *count += 1);
    }
    let rank = |(name, count)| {
        (Reverse(if matches!(name, "cpu" | "memory") { usize::MAX } else { count }), name)
    };
    let mut ranked: Vec<_> =
        requesters.into_iter().map(rank).filter(|(count, _)| count.0 > 0).collect();
    ranked.sort_unstable();
    ranked.into_iter().take(MAX_RESOURCES).map(|(_, name)| name).collect()
}

/// The distinct requests of the pods that could go anywhere, the commonest first.
fn sizes(cluster: &Cluster, resources: &[&str]) -> Vec<Amounts> {
    let mut counts = BTreeMap::<_, usize>::new();
    for member in cluster.pods.iter().filter(|member| !member.is_daemon) {
        *counts.entry(amounts(resources, member.pod.requests())).or_default() += 1;
    }
    let mut sizes: Vec<_> = counts.into_iter().collect();
    sizes.sort_by_key(|(_, count)| Reverse(*count));
    sizes.into_iter().take(MAX_SIZES).map(|(size, _)| size).collect()
}

fn amounts<'a>(resources: &[&str], given: impl Iterator<Item = (&'a str, i64)>) -> Amounts {
    let mut amounts = vec![0; resources.len()];
    for (name, amount) in given {
        if let Some(resource) = resources.iter().position(|it| *it == name) {
            amounts[resource] = amount;
        }
    }
    amounts
}

fn sum(amounts: impl Iterator<Item = i64>) -> i64 {
    amounts.fold(0, i64::saturating_add)
}

impl Usage {
    /// The requested share of all nodes, in percent.
    pub(super) fn utilization(&self) -> f64 {
        percent(self.requested, self.allocatable)
    }

    pub(super) fn utilization_of_used_nodes(&self) -> f64 {
        percent(self.requested_on_used_nodes, self.allocatable_on_used_nodes)
    }

    pub(super) fn stranded_share(&self) -> f64 {
        percent(self.stranded, self.allocatable)
    }

    /// An amount of this resource as people write it: `1.5`, `12.5Gi`.
    pub(super) fn show(&self, amount: i64) -> String {
        let is_bytes = matches!(&*self.name, "memory" | "ephemeral-storage")
            || self.name.starts_with("hugepages-");
        let (unit, suffix) = match amount.max(1).ilog2() / 10 {
            _ if self.name == "cpu" => (1000, ""),
            power @ 1.. if is_bytes => {
                (1_i64 << (10 * power), ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power as usize - 1])
            }
            _ => (1, ""),
        };
        format!("{}{suffix}", (amount as f64 / unit as f64 * 10.0).round() / 10.0)
    }
}

pub(super) fn percent(part: i64, whole: i64) -> f64 {
    if whole > 0 { 100.0 * part as f64 / whole as f64 } else { 0.0 }
}
