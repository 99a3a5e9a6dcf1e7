//! SchedulerQueues.

use std::time::Duration;

use berth_crds::{SchedulerQueueStatus, shared::parse_duration};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Decode, List, Meta, Selector,
    list::or_default,
    resources::{Quantities, in_units},
};
use crate::Symbol;

#[derive(Debug, PartialEq)]
pub(crate) struct SchedulerQueue {
    pub(crate) name: Symbol,
    pub(crate) uid: Box<str>,
    pub(crate) generation: i64,
    pub(crate) spec: QueueSpec,
    pub(crate) status: SchedulerQueueStatus,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "RawSpec")]
pub(crate) struct QueueSpec {
    pub(crate) namespaces: Selector,
    /// By resource, in the units of pods' requests. An amount may be 0.
    pub(crate) guaranteed: List<(Symbol, i64)>,
    pub(crate) limit: List<(Symbol, i64)>,
    pub(crate) weight: u32,
    pub(crate) min_runtime: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawSpec {
    namespace_selector: Selector,
    #[serde(default, deserialize_with = "or_default")]
    guaranteed: Quantities,
    #[serde(default, deserialize_with = "or_default")]
    limit: Quantities,
    weight: Option<u32>,
    min_runtime: Option<String>,
}

impl TryFrom<RawSpec> for QueueSpec {
    type Error = String;

    fn try_from(raw: RawSpec) -> Result<Self, String> {
        let amounts = |quantities: &Quantities| -> List<_> {
            quantities.iter().map(|(name, it)| (name.clone(), in_units(name, *it).max(0))).collect()
        };
        let (guaranteed, limit) = (amounts(&raw.guaranteed), amounts(&raw.limit));
        let is_above_limit = |(name, amount): &&(Symbol, i64)| {
            limit.iter().any(|(limited, most)| limited == name && most < amount)
        };
        if let Some((name, _)) = guaranteed.iter().find(is_above_limit) {
            return Err(format!("guaranteed: the amount of {name:?} must not be above the limit"));
        }
        let min_runtime = raw.min_runtime.as_deref().unwrap_or("0");
        let min_runtime = parse_duration(min_runtime)
            .ok_or_else(|| format!("minRuntime: {min_runtime:?} is not a duration, such as 10m"))?;
        let weight = raw.weight.unwrap_or(1).max(1);
        Ok(Self { namespaces: raw.namespace_selector, guaranteed, limit, weight, min_runtime })
    }
}

#[derive(Deserialize)]
pub(super) struct RawQueue {
    metadata: Meta,
    spec: QueueSpec,
    /// One that cannot be read is written anew, and must not take the queue's limit with it.
    #[serde(default)]
    status: Value,
}

impl Decode for RawQueue {
    type Record = SchedulerQueue;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> SchedulerQueue {
        SchedulerQueue {
            name: (*self.metadata.name).into(),
            uid: self.metadata.uid,
            generation: self.metadata.generation.unwrap_or(0),
            spec: self.spec,
            status: Deserialize::deserialize(self.status).unwrap_or_default(),
        }
    }
}
