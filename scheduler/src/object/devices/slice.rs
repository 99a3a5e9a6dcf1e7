//! Resource slices: the devices that a driver offers, and the nodes that can use them.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::Deserialize;

use super::{QualifiedName, Unknown};
use crate::{
    Symbol,
    expression::{Field, RunError, Value, Variable},
    object::{Decode, List, Meta, NodeSelector, Quantity, list::or_default},
};

/// What a selector sees, with the API's limits.
pub(super) const DEVICE: Variable = Variable {
    name: "device",
    fields: &[
        Field { name: "driver", lengths: &[], text: 63 },
        Field { name: "attributes", lengths: &[32, 32], text: 64 },
        Field { name: "capacity", lengths: &[32, 32], text: 63 },
    ],
};

#[derive(Debug, PartialEq)]
pub(crate) struct ResourceSlice {
    pub(crate) name: Arc<str>,
    pub(crate) driver: Symbol,
    pub(crate) pool: Pool,
    pub(crate) reach: Reach,
    pub(crate) devices: List<Device>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Pool {
    pub(crate) name: Symbol,
    pub(crate) generation: i64,
    pub(crate) resource_slice_count: i64,
}

/// The nodes that can use a slice's devices.
#[derive(Debug, PartialEq)]
pub(crate) enum Reach {
    Node(Symbol),
    /// With the selector as it was written, for allocations to repeat.
    Selected(NodeSelector, serde_json::Value),
    Everywhere,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DeviceId {
    pub(crate) driver: Symbol,
    pub(crate) pool: Symbol,
    pub(crate) name: Symbol,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Device {
    pub(crate) id: DeviceId,
    attributes: List<(QualifiedName, Attribute)>,
    capacity: List<(QualifiedName, Quantity)>,
    /// A field of it or of its slice that berth does not know.
    pub(crate) unsupported: Option<Symbol>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Attribute {
    Bool(bool),
    Int(i64),
    String(Symbol),
    Version(Symbol),
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.driver, self.pool, self.name)
    }
}

impl Device {
    pub(crate) fn attribute(&self, wanted: &QualifiedName) -> Option<&Attribute> {
        self.attributes.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
    }

    pub(super) fn steps_to_value(&self) -> usize {
        Value::STEPS_PER_ENTRY * (DEVICE.fields.len() + self.attributes.len() + self.capacity.len())
    }

    pub(super) fn to_value(&self) -> Result<Value, RunError> {
        let attributes = self.attributes.iter().map(|(name, it)| Ok((name, it.to_value()?)));
        let capacity = self.capacity.iter().map(|(name, amount)| (name, Value::from(*amount)));
        Ok(Value::map([
            ("driver", self.id.driver.as_str().into()),
            ("attributes", by_domain(attributes.collect::<Result<Vec<_>, RunError>>()?)),
            ("capacity", by_domain(capacity)),
        ]))
    }
}

impl Attribute {
    fn to_value(&self) -> Result<Value, RunError> {
        Ok(match self {
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::String(text) => text.as_str().into(),
            Self::Version(text) => Value::version(text)?,
        })
    }
}

/// A domain that the device does not use is empty, so that `has` can ask about any name.
fn by_domain<'a>(entries: impl IntoIterator<Item = (&'a QualifiedName, Value)>) -> Value {
    let mut domains: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (QualifiedName { domain, name }, value) in entries {
        domains.entry(domain).or_default().push((name.as_str(), value));
    }
    let domains = domains.into_iter().map(|(domain, entries)| (domain, Value::map(entries)));
    Value::map_or(domains, Value::map([]))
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
    pool: Pool,
    node_name: Symbol,
    node_selector: serde_json::Value,
    all_nodes: Option<bool>,
    devices: List<RawDevice>,
    /// Ignored, because counters affect only the devices that consume them, and those are marked as
    /// unsupported by a field of their own.
    #[serde(rename = "sharedCounters")]
    _counters: serde::de::IgnoredAny,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawDevice {
    name: Symbol,
    attributes: Option<BTreeMap<String, RawAttribute>>,
    capacity: Option<BTreeMap<String, Capacity>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
struct RawAttribute {
    bool: Option<bool>,
    int: Option<i64>,
    string: Option<Symbol>,
    version: Option<Symbol>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
struct Capacity {
    #[serde(default)]
    value: Quantity,
}

impl RawAttribute {
    fn into_attribute(self) -> Option<Attribute> {
        (self.bool.map(Attribute::Bool))
            .or(self.int.map(Attribute::Int))
            .or(self.string.map(Attribute::String))
            .or(self.version.map(Attribute::Version))
    }
}

impl RawDevice {
    fn into_device(self, driver: &Symbol, pool: &Symbol, of_slice: Option<Symbol>) -> Device {
        let attributes = self.attributes.unwrap_or_default();
        let unsupported = of_slice
            .or_else(|| self.unknown.in_use())
            .or_else(|| attributes.values().find_map(|attribute| attribute.unknown.in_use()));
        let qualified = |name: String| QualifiedName::new(&name, driver);
        let capacity = self.capacity.into_iter().flatten();
        Device {
            id: DeviceId { driver: driver.clone(), pool: pool.clone(), name: self.name },
            attributes: attributes
                .into_iter()
                .filter_map(|(name, it)| Some((qualified(name), it.into_attribute()?)))
                .collect(),
            capacity: capacity.map(|(name, it)| (qualified(name), it.value)).collect(),
            unsupported,
        }
    }
}

impl Decode for RawSlice {
    type Record = ResourceSlice;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> ResourceSlice {
        let Spec { driver, pool, node_name, node_selector, all_nodes, devices, unknown, .. } =
            self.spec;
        let unsupported = unknown.in_use();
        let reach = if !node_name.is_empty() {
            Reach::Node(node_name)
        } else if node_selector.is_null() && (all_nodes == Some(true) || unsupported.is_some()) {
            // Devices with their own node selection are unsupported and never allocated. They count
            // as reaching every node, so that a pod's message can name the field.
            Reach::Everywhere
        } else {
            let selector = NodeSelector::deserialize(&node_selector).unwrap_or_default();
            Reach::Selected(selector, node_selector)
        };
        let devices = devices.into_iter();
        let devices =
            devices.map(|it| it.into_device(&driver, &pool.name, unsupported.clone())).collect();
        ResourceSlice { name: self.metadata.name, driver, pool, reach, devices }
    }
}
