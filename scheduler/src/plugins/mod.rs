//! The built-in plugins. Each holds its filter, its score and the changes that cure its rejections.

mod balanced_allocation;
mod declared_features;
mod default_preemption;
mod domain_counts;
mod dynamic_resources;
mod fit;
mod fragmentation;
mod gangs;
mod image_locality;
mod inter_pod_affinity;
mod node_affinity;
mod node_ports;
mod node_unschedulable;
mod queueing;
mod quota_limit;
mod replicas;
mod rules;
mod taint_toleration;
mod topology_spread;
mod unreadable_pods;
mod volumes;

use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::{
    dynamic_resources::{count_devices, uses_devices},
    fit::{DomainScorer, written},
};
use crate::{
    Plugin, PluginError, Registry,
    framework::{MANDATORY_FILTER, QUOTA_PLUGIN},
    object::GangApi,
};

impl Default for Registry {
    fn default() -> Self {
        let mut registry = Self::empty();
        register(&mut registry);
        registry
    }
}

fn register(registry: &mut Registry) {
    registry
        .provide("SchedulingGates", |_| Ok(queueing::SchedulingGates))
        .provide("PrioritySort", |_| Ok(queueing::PrioritySort))
        .provide("NodeUnschedulable", |_| Ok(node_unschedulable::NodeUnschedulable::new()))
        .provide("NodeName", |_| Ok(NodeName))
        .provide("TaintToleration", |_| Ok(taint_toleration::TaintToleration))
        .provide("NodeAffinity", node_affinity::NodeAffinity::new)
        .provide("NodePorts", |_| Ok(node_ports::NodePorts))
        .provide("NodeResourcesFit", |profile| Ok(fit::Fit::new(profile)))
        .provide("VolumeRestrictions", |_| Ok(volumes::VolumeRestrictions::default()))
        .provide("NodeVolumeLimits", |_| Ok(volumes::NodeVolumeLimits::default()))
        .provide("VolumeBinding", |profile| Ok(volumes::VolumeBinding::new(profile)))
        .provide("VolumeZone", |_| Ok(volumes::VolumeZone::default()))
        .provide("PodTopologySpread", topology_spread::TopologySpread::new)
        .provide("InterPodAffinity", |profile| {
            Ok(inter_pod_affinity::InterPodAffinity::new(profile))
        })
        .provide("DynamicResources", |profile| {
            Ok(dynamic_resources::DynamicResources::new(profile))
        })
        .provide("DefaultPreemption", default_preemption::DefaultPreemption::new)
        .provide("NodeResourcesBalancedAllocation", |profile| {
            Ok(balanced_allocation::Balanced::new(profile))
        })
        .provide(GangApi::Coscheduling.plugin(), |_| Ok(gangs::Gangs(GangApi::Coscheduling)))
        .provide(GangApi::Native.plugin(), |_| Ok(gangs::Gangs(GangApi::Native)))
        .provide("ImageLocality", |_| Ok(image_locality::ImageLocality))
        .provide("NodeDeclaredFeatures", |_| Ok(declared_features::NodeDeclaredFeatures))
        .provide("Fragmentation", |profile| Ok(fragmentation::Fragmentation::new(profile)))
        .provide("Rules", rules::Rules::new)
        .provide(MANDATORY_FILTER, |_| Ok(unreadable_pods::UnreadablePods))
        .provide(QUOTA_PLUGIN, |_| Ok(quota_limit::QuotaLimit))
        .provide("DefaultBinder", |_| Ok(DefaultBinder));
}

/// Keeps a pod that names its node on that node. Such a pod is bound already and is never
/// scheduled, so this exists for the profiles that mention it.
struct NodeName;

impl Plugin for NodeName {
    fn pre_filter(
        &mut self,
        _: &crate::Pod,
        _: crate::View<'_>,
    ) -> Result<crate::PreFilter, PluginError> {
        Ok(crate::PreFilter::Skip)
    }

    /// It rejects no node, so no change is a cure. A planner may still ask every filter for hints.
    fn heeds(&self, _: &crate::Change<'_>) -> bool {
        false
    }
}

/// Leaves the pod to the ordinary Binding, which the engine asks for when no binder does otherwise.
struct DefaultBinder;

impl Plugin for DefaultBinder {}

/// Reads an argument that is a piece of a pod's spec into the record that a pod would have.
fn as_record<T: DeserializeOwned>(
    field: &str,
    argument: &impl Serialize,
) -> Result<T, PluginError> {
    let record = serde_json::to_value(argument).and_then(serde_json::from_value);
    record.map_err(|error| PluginError::new(format!("{field}: {error}")))
}
