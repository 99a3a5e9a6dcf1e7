//! The nodes that are meant for other pods. Advice sends a pod there only as a last resort.

use crate::{NodeSet, Pod, View};

/// No field tells an accelerator from the extended resources that every node may have, such as
/// network interfaces, so they are known by these parts of their names.
const ACCELERATORS: [&str; 9] =
    ["gpu", "nvidia.com", "/tpu", "/npu", "neuron", "habana", "ascend", "fpga", "accelerator"];
const SYSTEM_TAINTS: [&str; 3] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "CriticalAddonsOnly",
];

#[derive(Default)]
pub(super) struct SetAside {
    with_accelerators: NodeSet,
    for_system: NodeSet,
}

impl SetAside {
    pub(super) fn from(pod: &Pod, view: View<'_>) -> Self {
        let mut nodes = Self::default();
        if view.charge(view.nodes().len() * 4 + view.taints().len() * 10).is_err() {
            return nodes;
        }
        for (taint, tainted) in view.taints() {
            if SYSTEM_TAINTS.contains(&taint.key()) && !pod.tolerates(taint) {
                nodes.for_system.unite(tainted);
            }
        }
        if pod.claims.is_empty() && !pod.requests().any(|(name, _)| is_accelerator(name)) {
            nodes.with_accelerators = with_accelerators(view);
        }
        nodes
    }

    /// Those of `nodes` that are not set aside.
    pub(super) fn others_among(&self, nodes: &NodeSet) -> NodeSet {
        let mut others = nodes.clone();
        others.subtract(&self.with_accelerators);
        others.subtract(&self.for_system);
        others
    }

    /// What to say of a change that opens only `nodes`, all of which are set aside.
    pub(super) fn caveat(&self, nodes: &NodeSet) -> &'static str {
        if nodes.overlaps(&self.for_system) {
            "That takes room which is kept for the cluster's own pods."
        } else {
            "That takes room beside GPUs or other accelerators, which the pod does not ask for."
        }
    }
}

fn is_accelerator(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ACCELERATORS.iter().any(|part| name.contains(part))
}

/// It is empty if every node has one, since there is then no better place for any pod.
fn with_accelerators(view: View<'_>) -> NodeSet {
    let (resources, slices) = (&view.cluster.resources, &view.devices().slices);
    let names = resources.resources().filter(|name| is_accelerator(name));
    let columns: Vec<_> = names.filter_map(|name| resources.column(name)).collect();
    let mut nodes = view.nodes().clone();
    nodes.retain(|node| {
        let local = slices.local_to(&view.node(node).name);
        columns.iter().any(|column| column.allocatable[node] > 0)
            || local.iter().any(|entry| is_accelerator(&entry.slice.pool.driver))
    });
    if nodes.len() == view.nodes().len() { NodeSet::new() } else { nodes }
}
