//! Scores the extended resources that devices back, on the nodes that do not offer them.

use crate::{
    NodeSet, PluginError, Symbol, View, cluster::PerNode, object::devices::DeviceClass,
    plugins::dynamic_resources::DeviceCounts,
};

/// One scored resource, as if its devices were part of what the nodes offer.
#[derive(Default)]
pub(super) struct BackedColumn {
    counts: DeviceCounts,
    pub(super) capacity: PerNode<f64>,
    pub(super) used: PerNode<f64>,
}

impl BackedColumn {
    pub(super) fn update(
        &mut self,
        resource: &Symbol,
        class: &DeviceClass,
        nodes: &NodeSet,
        view: View<'_>,
    ) -> Result<(), PluginError> {
        view.charge(nodes.len() / 4)?;
        let lacking = view.not_offering(resource, nodes);
        self.counts.update(class, &lacking, view)?;
        let Some(column) = view.cluster.resources.column(resource) else {
            self.capacity.clone_from(&self.counts.total);
            self.used.clone_from(&self.counts.allocated);
            return Ok(());
        };
        self.capacity.clone_from(&column.capacity);
        self.used.clone_from(&column.used_or_assumed);
        for node in lacking.iter() {
            self.capacity[node] = self.counts.total[node];
            self.used[node] = self.counts.allocated[node];
        }
        Ok(())
    }
}
