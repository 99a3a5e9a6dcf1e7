//! Resource slices: the devices that a driver offers, and the nodes that can use them.

use std::sync::Arc;

use serde::{Deserialize, de::IgnoredAny};

use super::{Counters, Device, PoolId, Reach, Unknown, device::RawDevice, reach::RawReach};
use crate::{
    Symbol,
    object::{Decode, List, Meta, list::or_default},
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

impl ResourceSlice {
    pub(crate) fn reach_of<'a>(&'a self, device: &'a Device) -> &'a Reach {
        device.reach.as_deref().filter(|_| self.reach == Reach::PerDevice).unwrap_or(&self.reach)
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
