//! One device of a slice, and what a selector sees of it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    Amount, DeviceId, PoolId, QualifiedName, Reach, Unknown, capacity::Capacity,
    conditions::BindingConditions, reach::RawReach,
};
use crate::{
    Symbol, Taint,
    expression::{Field, RunError, Value, Variable},
    object::List,
};

/// What a selector sees, with the API's limits.
pub(super) const DEVICE: Variable = Variable {
    name: "device",
    fields: &[
        Field { name: "driver", lengths: &[], text: 63 },
        Field { name: "attributes", lengths: &[32, 32], text: 64 },
        Field { name: "capacity", lengths: &[32, 32], text: 63 },
        Field { name: "allowMultipleAllocations", lengths: &[], text: 0 },
    ],
};

#[derive(Debug, PartialEq)]
pub(crate) struct Device {
    pub(crate) id: DeviceId,
    attributes: List<(QualifiedName, Attribute)>,
    /// By the names as they were written, which is how requests and allocations refer to them.
    pub(crate) capacity: List<(Symbol, Capacity)>,
    /// Several allocations may each have a share of its capacities.
    pub(crate) is_shared: bool,
    /// What it takes from its pool's counters while it is allocated.
    pub(crate) consumes: List<Counters>,
    pub(crate) taints: List<Taint>,
    /// Set if its slice leaves the choice of nodes to each device.
    pub(crate) reach: Option<Box<Reach>>,
    pub(crate) conditions: Option<Box<BindingConditions>>,
    /// Once it is allocated, only the node for which that was done can use it.
    pub(crate) binds_to_node: bool,
    /// A field of it or of its slice that berth does not know.
    pub(crate) unsupported: Option<Symbol>,
    /// The field by which it takes CPU or memory from its node. Releases name it differently.
    pub(crate) node_resources: Option<Symbol>,
}

/// A counter set of a pool, or what a device consumes of one.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "RawCounters")]
pub(crate) struct Counters {
    pub(crate) set: Symbol,
    pub(crate) amounts: List<(Symbol, Amount)>,
    pub(super) unsupported: Option<Symbol>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Attribute {
    Bool(bool),
    Int(i64),
    String(Symbol),
    Version(Symbol),
}

impl Counters {
    pub(crate) fn get(&self, counter: &Symbol) -> Option<Amount> {
        self.amounts.iter().find(|(name, _)| name == counter).map(|(_, amount)| *amount)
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
        let attributes = self
            .attributes
            .iter()
            .map(|(name, it)| Ok(((&*name.domain, &*name.name), it.to_value()?)));
        let attributes = attributes.collect::<Result<Vec<_>, RunError>>()?;
        let driver = self.id.pool.driver.as_str();
        let capacity = (self.capacity.iter())
            .map(|(name, it)| (name.split_once('/').unwrap_or((driver, name)), it.value.into()));
        Ok(Value::map([
            ("driver", driver.into()),
            ("attributes", by_domain(attributes)),
            ("capacity", by_domain(capacity)),
            ("allowMultipleAllocations", self.is_shared.into()),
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
fn by_domain<'a>(entries: impl IntoIterator<Item = ((&'a str, &'a str), Value)>) -> Value {
    let mut domains: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for ((domain, name), value) in entries {
        domains.entry(domain).or_default().push((name, value));
    }
    let domains = domains.into_iter().map(|(domain, entries)| (domain, Value::map(entries)));
    Value::map_or(domains, Value::map([]))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RawDevice {
    name: Symbol,
    /// In `v1beta1` this holds all fields but the name.
    basic: Option<Box<RawDevice>>,
    attributes: Option<BTreeMap<String, RawAttribute>>,
    capacity: Option<BTreeMap<Symbol, Capacity>>,
    allow_multiple_allocations: Option<bool>,
    consumes_counters: List<Counters>,
    taints: List<Taint>,
    binds_to_node: Option<bool>,
    #[serde(flatten)]
    conditions: BindingConditions,
    #[serde(flatten)]
    reach: RawReach,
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawCounters {
    #[serde(alias = "counterSet")]
    name: Symbol,
    counters: Option<BTreeMap<Symbol, Counter>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
struct Counter {
    #[serde(default)]
    value: Amount,
}

impl From<RawCounters> for Counters {
    fn from(RawCounters { name, counters, unknown }: RawCounters) -> Self {
        let amounts = counters.into_iter().flatten().map(|(name, it)| (name, it.value)).collect();
        Self { set: name, amounts, unsupported: unknown.in_use() }
    }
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
    pub(super) fn into_device(mut self, pool: &PoolId, of_slice: Option<Symbol>) -> Device {
        if let Some(basic) = self.basic.take() {
            self = Self { name: self.name, ..*basic };
        }
        let attributes = self.attributes.unwrap_or_default();
        let capacity: List<_> = self.capacity.into_iter().flatten().collect();
        let unsupported = of_slice
            .or_else(|| self.unknown.in_use())
            .or_else(|| attributes.values().find_map(|attribute| attribute.unknown.in_use()))
            .or_else(|| capacity.iter().find_map(|(_, it)| it.unsupported()))
            .or_else(|| self.consumes_counters.iter().find_map(|it| it.unsupported.clone()));
        let qualified = |name: String| QualifiedName::new(&name, &pool.driver);
        Device {
            id: DeviceId { pool: pool.clone(), name: self.name },
            attributes: attributes
                .into_iter()
                .filter_map(|(name, it)| Some((qualified(name), it.into_attribute()?)))
                .collect(),
            capacity,
            is_shared: self.allow_multiple_allocations == Some(true),
            consumes: self.consumes_counters,
            taints: self.taints,
            reach: self.reach.into_reach().map(Box::new),
            conditions: Some(self.conditions).filter(|it| !it.required.is_empty()).map(Box::new),
            binds_to_node: self.binds_to_node == Some(true),
            unsupported,
            node_resources: (self.unknown.all_in_use())
                .find(|field| field.starts_with("nodeAllocatable"))
                .cloned(),
        }
    }
}
