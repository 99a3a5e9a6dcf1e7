//! Coscheduling and GangScheduling: each keeps the members of one API's gangs in their topology
//! domain. Every profile runs the second, and the first turns its gangs on where it is enabled.
//!
//! A plugin sees one pod at a time, so deciding for all members at once is the gang planner's work.

use std::collections::BTreeSet;

use crate::{
    Advice, Change, NodeSet, Plugin, PluginError, Pod, PreFilter, Symbol, View,
    object::{GangApi, GangKey},
    text::listed,
};

pub(super) struct Gangs(pub(super) GangApi);

impl Gangs {
    /// The pod's gang, and the node label whose value all its members must share, if there is one.
    fn topology<'a>(&self, pod: &'a Pod, view: View<'a>) -> Option<(&'a GangKey, &'a Symbol)> {
        let gang = pod.gang.as_deref().filter(|gang| gang.api == self.0)?;
        Some((gang, view.cluster.gang(gang)?.required_topology.as_ref()?))
    }
}

impl Plugin for Gangs {
    fn rank(&self, pod: &Pod) -> i64 {
        pod.priority().into()
    }

    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let Some((gang, key)) = self.topology(pod, view) else { return Ok(PreFilter::Skip) };
        let mut nodes = NodeSet::new();
        view.cluster.domains_for(gang, key, view.nodes()).iter().for_each(|it| nodes.unite(it));
        Ok(PreFilter::Only(nodes))
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        let Some((gang, key)) = self.topology(pod, view) else { return };
        let nodes = view.cluster.gangs.members(gang).placements.values();
        let domains = nodes.filter_map(|name| view.node(view.cluster.id(name)?).labels.value(key));
        let domains: BTreeSet<_> = domains.map(|value| format!("{key}={value}")).collect();
        advice.note(if domains.is_empty() {
            format!("Gang {gang} can only use nodes that have the label {key}.")
        } else {
            format!("Gang {gang} must stay in {}, where its other members are.", listed(domains))
        });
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
        let is_confined = self.topology(pod, view).is_some();
        match change {
            Change::OwnUpdate { old } => old.gang != pod.gang,
            Change::PodRemoved { pod: other, .. } => is_confined && other.gang == pod.gang,
            _ => is_confined,
        }
    }
}
