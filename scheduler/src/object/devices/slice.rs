//! Resource slices: the devices that a driver offers, and the nodes that can use them.

use std::{fmt, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};

use super::{Counters, Device, Unknown, device::RawDevice};
use crate::{
    Node, Symbol,
    object::{Decode, List, Meta, NodeSelector, list::or_default},
};

#[derive(Debug, PartialEq)]
pub(crate) struct ResourceSlice {
    pub(crate) name: Arc<str>,
    pub(crate) pool: PoolId,
    pub(crate) generation: i64,
    /// How many slices this generation of the pool has once it is complete.
    pub(crate) slice_count: i64,
    pub(crate) reach: Reach,
    pub(crate) devices: List<Device>,
    pub(crate) counter_sets: List<Counters>,
    /// Whether any of its devices takes resources from its node.
    pub(crate) uses_node_resources: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PoolId {
    pub(crate) driver: Symbol,
    pub(crate) name: Symbol,
}

/// The nodes that can use a device, or a slice's devices.
#[derive(Debug, PartialEq)]
pub(crate) enum Reach {
    Node(Symbol),
    /// With the selector as it was written, for allocations to repeat.
    Selected(NodeSelector, serde_json::Value),
    Everywhere,
    /// Each of the slice's devices says. One that does not reaches no node.
    PerDevice,
}

impl ResourceSlice {
    pub(crate) fn reach_of<'a>(&'a self, device: &'a Device) -> &'a Reach {
        device.reach.as_deref().filter(|_| self.reach == Reach::PerDevice).unwrap_or(&self.reach)
    }
}

impl Reach {
    pub(crate) fn includes(&self, node: &Node) -> bool {
        match self {
            Self::Node(name) => *name == node.name,
            Self::Selected(selector, _) => selector.matches(node),
            Self::Everywhere => true,
            Self::PerDevice => false,
        }
    }

    /// The most steps that [`Self::includes`] takes.
    pub(crate) fn steps(&self) -> usize {
        let Self::Selected(selector, _) = self else { return 1 };
        let requirements =
            selector.terms.iter().flat_map(|it| it.on_labels.iter().chain(&it.on_name));
        requirements.map(|it| 3 + it.values.len() / 16).sum()
    }
}

impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.driver, self.name)
    }
}

#[derive(Deserialize)]
pub(in crate::object) struct RawSlice {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    driver: Symbol,
    #[serde(deserialize_with = "or_default")]
    pool: RawPool,
    per_device_node_selection: Option<bool>,
    devices: List<RawDevice>,
    shared_counters: List<Counters>,
    /// It only says how to group partitions in reports.
    #[serde(rename = "partitionTypeAttribute")]
    _partition_type: IgnoredAny,
    #[serde(flatten)]
    reach: RawReach,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawPool {
    name: Symbol,
    generation: i64,
    resource_slice_count: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RawReach {
    node_name: Option<Symbol>,
    node_selector: serde_json::Value,
    all_nodes: Option<bool>,
}

impl RawReach {
    pub(super) fn into_reach(self) -> Option<Reach> {
        if let Some(name) = self.node_name.filter(|name| !name.is_empty()) {
            Some(Reach::Node(name))
        } else if self.node_selector.is_null() {
            (self.all_nodes == Some(true)).then_some(Reach::Everywhere)
        } else {
            let selector = NodeSelector::deserialize(&self.node_selector).unwrap_or_default();
            Some(Reach::Selected(selector, self.node_selector))
        }
    }
}

impl Decode for RawSlice {
    type Record = ResourceSlice;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> ResourceSlice {
        let Self { metadata, spec } = self;
        let pool = PoolId { driver: spec.driver, name: spec.pool.name };
        let unsupported = (spec.unknown.in_use())
            .or_else(|| spec.shared_counters.iter().find_map(|it| it.unsupported.clone()));
        // A field that berth does not know may select nodes in a new way. Its devices are never
        // allocated, and count as reaching every node so that a pod's message can name the field.
        let otherwise = match spec.per_device_node_selection {
            None | Some(false) if unsupported.is_some() => Reach::Everywhere,
            _ => Reach::PerDevice,
        };
        let devices = spec.devices.into_iter().map(|it| it.into_device(&pool, unsupported.clone()));
        let devices: List<_> = devices.collect();
        ResourceSlice {
            name: metadata.name,
            generation: spec.pool.generation,
            slice_count: spec.pool.resource_slice_count,
            reach: spec.reach.into_reach().unwrap_or(otherwise),
            uses_node_resources: devices.iter().any(|device| device.node_resources.is_some()),
            devices,
            counter_sets: spec.shared_counters,
            pool,
        }
    }
}
