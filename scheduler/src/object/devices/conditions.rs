//! Binding conditions: what a driver must report of a device before its pod is bound.

use serde::{Deserialize, Serialize};

use super::{DeviceId, PoolId};
use crate::{
    Symbol,
    object::{List, list::or_default},
};

/// These fields stand in a device, and again in each result that allocates it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct BindingConditions {
    /// All of these must become true.
    #[serde(rename = "bindingConditions", deserialize_with = "or_default")]
    pub(crate) required: Vec<Symbol>,
    /// None of these may.
    #[serde(rename = "bindingFailureConditions", deserialize_with = "or_default")]
    failing: Vec<Symbol>,
}

/// A device or a share of it, as a result of an allocation and an entry of `status.devices` name it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Instance {
    driver: Symbol,
    pool: Symbol,
    device: Symbol,
    #[serde(rename = "shareID")]
    pub(super) share_id: Option<Box<str>>,
}

/// An entry of a claim's `status.devices`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct DeviceStatus {
    #[serde(flatten)]
    instance: Instance,
    #[serde(default)]
    conditions: List<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Symbol,
    status: Symbol,
    reason: Symbol,
    message: Option<Box<str>>,
}

/// A result of an allocation that has binding conditions.
#[derive(Debug, PartialEq)]
pub(crate) struct Awaited {
    pub(super) instance: Instance,
    pub(super) conditions: BindingConditions,
}

/// Later variants outweigh earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness<'a> {
    Ready,
    Pending,
    Failed { reason: &'a str, message: &'a str },
}

impl Instance {
    pub(super) fn device(&self) -> DeviceId {
        let pool = PoolId { driver: self.driver.clone(), name: self.pool.clone() };
        DeviceId { pool, name: self.device.clone() }
    }
}

impl Awaited {
    pub(crate) fn driver(&self) -> &Symbol {
        &self.instance.driver
    }

    pub(super) fn readiness<'a>(&self, statuses: &'a [DeviceStatus]) -> Readiness<'a> {
        let own = statuses.iter().filter(|it| it.instance == self.instance);
        let holding = own.flat_map(|it| &it.conditions).filter(|it| it.status == *"True");
        let find = |name: &Symbol| holding.clone().find(|it| it.r#type == *name);
        match self.conditions.failing.iter().find_map(find) {
            Some(Condition { reason, message, .. }) => {
                Readiness::Failed { reason, message: message.as_deref().unwrap_or_default() }
            }
            None if self.conditions.required.iter().all(|it| find(it).is_some()) => {
                Readiness::Ready
            }
            None => Readiness::Pending,
        }
    }

    /// What a driver reports once the device is ready.
    pub(crate) fn ready_status(&self) -> DeviceStatus {
        let holding = |name: &Symbol| Condition {
            r#type: name.clone(),
            status: "True".into(),
            ..Default::default()
        };
        let conditions = self.conditions.required.iter().map(holding).collect();
        DeviceStatus { instance: self.instance.clone(), conditions }
    }
}
