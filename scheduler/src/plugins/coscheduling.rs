//! Coscheduling: turns gangs on for a profile, and keeps each member where its gang must stay.
//!
//! A plugin sees one pod at a time, so deciding for all members at once is the engine's work.

use crate::{Change, NodeSet, Plugin, PluginError, Pod, PreFilter, View};

pub(crate) const NAME: &str = "Coscheduling";

pub(super) struct Coscheduling;

impl Plugin for Coscheduling {
    fn rank(&self, pod: &Pod) -> i64 {
        pod.priority().into()
    }

    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let (cluster, Some(gang)) = (view.cluster, pod.gang.as_deref()) else {
            return Ok(PreFilter::Skip);
        };
        let allowed = cluster.gangs.fence.clone().or_else(|| {
            let key = cluster.gang(gang)?.required_topology.as_ref()?;
            let mut nodes = NodeSet::new();
            cluster.homes(gang, key, view.nodes()).iter().for_each(|home| nodes.unite(home));
            Some(nodes)
        });
        Ok(allowed.map_or(PreFilter::Skip, PreFilter::Only))
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::NodeUpdated { old, new, .. } => old.labels != new.labels,
            Change::PodRemoved { pod, .. } => pod.gang.is_some(),
            Change::NodeAdded { .. } | Change::NodeRemoved { .. } | Change::OwnUpdate { .. } => {
                true
            }
            _ => false,
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        let gang = pod.gang.as_deref().and_then(|gang| view.cluster.gang(gang));
        let is_confined = gang.is_some_and(|gang| gang.required_topology.is_some());
        match change {
            Change::OwnUpdate { old } => old.gang != pod.gang,
            Change::PodRemoved { pod: other, .. } => is_confined && other.gang == pod.gang,
            _ => is_confined,
        }
    }
}
