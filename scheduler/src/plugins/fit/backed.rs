//! Scores the extended resources that devices back, on the nodes that do not offer them.

use crate::{
    Behavior, NodeSet, PluginError, Pod, Profile, Reads, Symbol, View,
    cluster::{LANES, PerNode},
    intern::Map,
    object::devices::DeviceClass,
    plugins::dynamic_resources::{self, DeviceCounts},
};

/// The columns that one scorer uses in place of the cluster's.
pub(in crate::plugins) struct BackedColumns {
    is_enabled: bool,
    columns: Map<Symbol, BackedColumn>,
    /// The resources whose columns are current, because the pod being scored requests them.
    in_use: Vec<Symbol>,
}

/// One scored resource, as if its devices were part of what the nodes offer.
#[derive(Default)]
pub(in crate::plugins) struct BackedColumn {
    counts: DeviceCounts,
    pub(in crate::plugins) capacity: PerNode<f64>,
    pub(in crate::plugins) used: PerNode<f64>,
}

impl BackedColumns {
    pub(in crate::plugins) fn new(profile: &Profile) -> Self {
        let is_enabled = dynamic_resources::allocates_in(profile);
        Self { is_enabled, columns: Map::default(), in_use: Vec::new() }
    }

    /// At PreScore, brings the columns that the pod needs up to date for these nodes.
    pub(in crate::plugins) fn prepare<'r>(
        &mut self,
        scored: impl IntoIterator<Item = &'r Symbol>,
        pod: &Pod,
        nodes: &NodeSet,
        view: View<'_>,
    ) -> Result<(), PluginError> {
        self.in_use.clear();
        if !self.is_enabled || !view.release().has(Behavior::ScoresDeviceBackedResources) {
            return Ok(());
        }
        for resource in scored {
            if let Some(class) = view.backing_class_for(pod, resource) {
                let column = self.columns.entry(resource.clone()).or_default();
                column.update(resource, class, nodes, view)?;
                self.in_use.push(resource.clone());
            }
        }
        Ok(())
    }

    pub(in crate::plugins) fn get(&self, resource: &Symbol) -> Option<&BackedColumn> {
        self.in_use.contains(resource).then(|| self.columns.get(resource))?
    }

    /// A change to a node's devices is not among those after which a cached score is redone.
    pub(in crate::plugins) fn reads(&self) -> Reads {
        if self.in_use.is_empty() { Reads::OneNode } else { Reads::OneNodeToFilter }
    }
}

impl BackedColumn {
    pub(in crate::plugins) fn update(
        &mut self,
        resource: &Symbol,
        class: &DeviceClass,
        nodes: &NodeSet,
        view: View<'_>,
    ) -> Result<(), PluginError> {
        view.charge(view.cluster.blocks * LANES / 4)?;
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
