//! Dynamic resource allocation: drivers publish devices in slices, and claims ask for them by class.
//!
//! A field that these records do not know may change what an allocation means. It is therefore not
//! skipped, as elsewhere, but noted, and keeps its device or claim from being allocated.

mod allocation;
mod capacity;
mod claim;
mod class;
mod conditions;
mod device;
mod id;
mod reach;
mod slice;
mod taints;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::{
    allocation::{Allocation, Held},
    capacity::Amount,
    claim::{
        AllocationMode, Constraint, Consumer, EXTENDED_ANNOTATION, Request, ResourceClaim,
        Subrequest,
    },
    class::{Config, DeviceClass, DeviceSelector},
    conditions::Readiness,
    device::{Counters, Device},
    id::{DeviceId, PoolId},
    reach::Reach,
    slice::ResourceSlice,
    taints::{DeviceTaintRule, RuleSelector},
};
pub(super) use self::{claim::RawClaim, class::RawClass, slice::RawSlice, taints::RawTaintRule};
use crate::Symbol;

/// The fields that are left over when the known ones have been read.
#[derive(Debug, Default, PartialEq, Deserialize)]
struct Unknown(BTreeMap<Symbol, Value>);

impl Unknown {
    fn in_use(&self) -> Option<Symbol> {
        self.all_in_use().next().cloned()
    }

    /// The names of the fields that are set to something other than null, false or empty.
    fn all_in_use(&self) -> impl Iterator<Item = &Symbol> {
        let is_blank = |value: &Value| match value {
            Value::Null | Value::Bool(false) => true,
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.is_empty(),
            _ => false,
        };
        self.0.iter().filter(move |(_, value)| !is_blank(value)).map(|(name, _)| name)
    }
}

/// An attribute's or a capacity's name, which is in its driver's domain unless it gives another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct QualifiedName {
    domain: Symbol,
    name: Symbol,
}

impl QualifiedName {
    fn new(text: &str, driver: &str) -> Self {
        let (domain, name) = text.split_once('/').unwrap_or((driver, text));
        Self { domain: domain.into(), name: name.into() }
    }
}
