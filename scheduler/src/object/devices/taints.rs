//! Rules that taint devices, and the tolerations of a request.

use serde::Deserialize;
use serde_json::Value;

use super::DeviceSelector;
use crate::{
    Symbol, Taint, Toleration,
    object::{Decode, List, Meta},
};

/// Adds a taint to the devices that it selects, as if their driver had published it.
#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct DeviceTaintRule {
    /// Without one it selects no device.
    #[serde(rename = "deviceSelector")]
    pub(crate) selector: Option<RuleSelector>,
    pub(crate) taint: Taint,
}

/// Every part that is set must match. A part that berth does not know is taken to match, because a
/// device that is tainted by mistake only makes a pod wait.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RuleSelector {
    pub(crate) driver: Option<Symbol>,
    pub(crate) pool: Option<Symbol>,
    pub(crate) device: Option<Symbol>,
    /// Only Kubernetes 1.34 has these two.
    pub(crate) device_class_name: Option<Symbol>,
    pub(crate) selectors: List<DeviceSelector>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct DeviceToleration {
    pub(crate) toleration: Toleration,
    /// As it was written, for allocations to repeat.
    pub(crate) json: Value,
}

impl TryFrom<Value> for DeviceToleration {
    type Error = serde_json::Error;

    fn try_from(json: Value) -> serde_json::Result<Self> {
        Ok(Self { toleration: Toleration::deserialize(&json)?, json })
    }
}

#[derive(Deserialize)]
pub(in crate::object) struct RawTaintRule {
    metadata: Meta,
    spec: DeviceTaintRule,
}

impl Decode for RawTaintRule {
    type Record = DeviceTaintRule;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> DeviceTaintRule {
        self.spec
    }
}
