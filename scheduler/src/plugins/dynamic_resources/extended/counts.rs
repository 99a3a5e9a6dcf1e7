//! How many of a class's devices reach each node, and how many of those are allocated.

use crate::{
    NodeId, NodeSet, PluginError, View,
    cluster::PerNode,
    object::devices::DeviceClass,
    plugins::dynamic_resources::{
        claims::compile,
        pools::ReachableSlices,
        results::Failure,
        searched::Searched,
        selection::Subject,
        steps::{SearchError, SearchSteps},
    },
};

/// For the class behind one resource. When another takes its place, every node counts as changed.
#[derive(Default)]
pub(in crate::plugins) struct DeviceCounts {
    searched: Searched,
    pub(in crate::plugins) total: PerNode<f64>,
    pub(in crate::plugins) allocated: PerNode<f64>,
}

impl DeviceCounts {
    /// Brings the counts of `nodes` up to date. Where they cannot be had they are 0, which leaves
    /// the resource out of that node's score.
    pub(in crate::plugins) fn update(
        &mut self,
        class: &DeviceClass,
        nodes: &NodeSet,
        view: View<'_>,
    ) -> Result<(), PluginError> {
        let is_usable = compile(&class.selectors, view)?.is_none();
        self.searched.take_changed(view)?;
        self.total.grow_to(view.cluster.blocks);
        self.allocated.grow_to(view.cluster.blocks);
        let unknown = self.searched.unknown_among(nodes);
        if unknown.is_empty() {
            return Ok(());
        }
        let slices = ReachableSlices::new(view, &unknown)?;
        for node in unknown.iter() {
            let mut steps = SearchSteps::most();
            let counted =
                if is_usable { count(class, &slices, node, &mut steps) } else { Ok([0; 2]) };
            let counts = counted.or_else(|error| Failure::of(error).map(|_| [0; 2]))?;
            [self.total[node], self.allocated[node]] = counts.map(f64::from);
            self.searched.add(node, slices.steps_per_node() + steps.spent(), view)?;
        }
        Ok(())
    }
}

fn count(
    class: &DeviceClass,
    slices: &ReachableSlices<'_>,
    node: NodeId,
    steps: &mut SearchSteps,
) -> Result<[u32; 2], SearchError> {
    let (view, [mut total, mut allocated]) = (slices.view, [0; 2]);
    for pool in slices.pools(node, steps)? {
        for (entry, at) in pool.devices {
            let subject = Subject { entry, at, view };
            if matches!(subject.passes(&class.selectors, steps)?, Ok(true)) {
                total += 1;
                allocated +=
                    u32::from(view.devices().allocations.usage.of(&subject.device().id).is_some());
            }
        }
    }
    Ok([total, allocated])
}
