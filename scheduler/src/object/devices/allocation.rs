//! The devices that a claim has been given.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::{Amount, DeviceId, PoolId};
use crate::{
    Symbol,
    object::{List, NodeSelector},
};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "RawAllocation")]
pub(crate) struct Allocation {
    /// What no other claim can have. Admin access holds nothing.
    pub(crate) held: List<Held>,
    /// The nodes that can use the claim, if not all.
    pub(crate) node_selector: Option<NodeSelector>,
    /// A pod would have to wait for the devices to report that they are ready.
    pub(crate) has_binding_conditions: bool,
}

/// A device, or a share of it.
#[derive(Debug, PartialEq)]
pub(crate) struct Held {
    pub(crate) device: DeviceId,
    /// What a share consumes of each capacity.
    pub(crate) share: Option<List<(Symbol, Amount)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawAllocation {
    devices: Option<Results>,
    node_selector: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    results: List<Given>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Given {
    driver: Symbol,
    pool: Symbol,
    device: Symbol,
    #[serde(rename = "shareID")]
    share_id: Option<Box<str>>,
    consumed_capacity: Option<BTreeMap<Symbol, Amount>>,
    admin_access: Option<bool>,
    binding_conditions: List<IgnoredAny>,
}

impl Given {
    fn device(&self) -> DeviceId {
        let pool = PoolId { driver: self.driver.clone(), name: self.pool.clone() };
        DeviceId { pool, name: self.device.clone() }
    }

    fn into_held(self) -> Held {
        let device = self.device();
        let share = self.share_id.map(|_| self.consumed_capacity.into_iter().flatten().collect());
        Held { device, share }
    }
}

impl From<RawAllocation> for Allocation {
    fn from(raw: RawAllocation) -> Self {
        let results = raw.devices.unwrap_or_default().results;
        Self {
            has_binding_conditions: results.iter().any(|it| !it.binding_conditions.is_empty()),
            held: (results.into_iter().filter(|it| it.admin_access != Some(true)))
                .map(Given::into_held)
                .collect(),
            node_selector: raw.node_selector,
        }
    }
}
