//! The devices that a claim has been given.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{
    Amount, DeviceId,
    conditions::{Awaited, BindingConditions, Instance},
};
use crate::{
    Symbol, Time,
    object::{List, NodeSelector},
};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "RawAllocation")]
pub(crate) struct Allocation {
    /// What no other claim can have. Admin access holds nothing.
    pub(crate) held: List<Held>,
    /// The entries of `firstAvailable` that were chosen, each as `request/entry`.
    pub(crate) alternatives: List<Symbol>,
    /// The nodes that can use the claim, if not all.
    pub(crate) node_selector: Option<NodeSelector>,
    /// The devices that must report that they are ready before a pod is bound.
    pub(crate) awaited: List<Awaited>,
    /// When the wait for them began.
    pub(crate) timestamp: Option<Time>,
}

impl Allocation {
    /// The node that can use it, if only one can.
    pub(crate) fn node(&self) -> Option<&Symbol> {
        let [term] = &*self.node_selector.as_ref()?.terms else { return None };
        let named = term.on_name.iter().find(|it| !it.accepts(None) && it.values.len() == 1)?;
        named.values.first()
    }
}

/// A device, or a share of it.
#[derive(Debug, PartialEq)]
pub(crate) struct Held {
    pub(crate) device: DeviceId,
    /// What it was given for: `request`, or `request/entry`.
    pub(crate) request: Symbol,
    /// What a share consumes of each capacity.
    pub(crate) share: Option<List<(Symbol, Amount)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawAllocation {
    devices: Option<Results>,
    node_selector: Option<NodeSelector>,
    allocation_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    results: List<Given>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Given {
    request: Symbol,
    #[serde(flatten)]
    instance: Instance,
    consumed_capacity: Option<BTreeMap<Symbol, Amount>>,
    admin_access: Option<bool>,
    #[serde(flatten)]
    conditions: BindingConditions,
}

impl Given {
    fn awaited(&self) -> Option<Awaited> {
        let awaited =
            || Awaited { instance: self.instance.clone(), conditions: self.conditions.clone() };
        (!self.conditions.required.is_empty()).then(awaited)
    }

    fn into_held(self) -> Held {
        let consumed = || self.consumed_capacity.into_iter().flatten().collect();
        Held {
            device: self.instance.device(),
            request: self.request,
            share: self.instance.share_id.is_some().then(consumed),
        }
    }
}

impl From<RawAllocation> for Allocation {
    fn from(raw: RawAllocation) -> Self {
        let results = raw.devices.unwrap_or_default().results;
        let alternatives: BTreeSet<_> =
            results.iter().map(|it| &it.request).filter(|name| name.contains('/')).collect();
        Self {
            alternatives: alternatives.into_iter().cloned().collect(),
            awaited: results.iter().filter_map(Given::awaited).collect(),
            timestamp: raw.allocation_timestamp,
            held: (results.into_iter().filter(|it| it.admin_access != Some(true)))
                .map(Given::into_held)
                .collect(),
            node_selector: raw.node_selector,
        }
    }
}
