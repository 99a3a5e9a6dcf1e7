//! Resource claims: which devices are wanted, which were given, and to which pods.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Allocation, Amount, Config, DeviceSelector, QualifiedName, Readiness, Unknown,
    conditions::DeviceStatus, taints::DeviceToleration,
};
use crate::{
    ObjectKey, Pod, Symbol, Taint, TaintEffect,
    object::{Decode, List, Meta, list::or_default},
};

/// Marks the claim that a scheduler has made for the extended resources of the pod that owns it.
pub(crate) const EXTENDED_ANNOTATION: &str = "resource.kubernetes.io/extended-resource-claim";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ResourceClaim {
    pub(crate) key: ObjectKey,
    pub(crate) uid: Box<str>,
    /// Writes apply to this version only.
    pub(crate) resource_version: Option<String>,
    pub(crate) controller_uid: Option<Box<str>>,
    /// The pod for whose extended resources it was made, if it was.
    pub(crate) made_for: Option<ObjectKey>,
    pub(crate) terminating: bool,
    pub(crate) finalizers: List<Symbol>,
    pub(crate) requests: List<Request>,
    pub(crate) constraints: List<Constraint>,
    pub(crate) config: List<Config>,
    /// A field of its spec that berth does not know, or cannot pass on.
    pub(crate) unsupported: Option<Symbol>,
    pub(crate) allocation: Option<Arc<Allocation>>,
    pub(crate) reserved_for: List<Consumer>,
    pub(crate) device_statuses: List<DeviceStatus>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) name: Symbol,
    /// The first of these that can be met is allocated.
    pub(crate) subrequests: List<Subrequest>,
}

/// A request's `exactly`, or an entry of its `firstAvailable`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Subrequest {
    /// `request`, or `request/entry`.
    pub(crate) name: Symbol,
    pub(crate) class: Symbol,
    pub(crate) selectors: List<DeviceSelector>,
    pub(crate) mode: AllocationMode,
    /// With admin access it may be given devices that are in use, and leaves them free for others.
    pub(crate) admin_access: bool,
    pub(crate) tolerations: List<DeviceToleration>,
    /// What it consumes of a shared device, and the least that any other must have.
    pub(crate) capacity: List<(Symbol, Amount)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AllocationMode {
    Exactly(usize),
    All,
}

/// An attribute that the devices of some requests must agree on, or differ in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Constraint {
    pub(crate) requests: List<Symbol>,
    pub(crate) attribute: QualifiedName,
    pub(crate) is_distinct: bool,
}

/// An entry of `status.reservedFor`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Consumer {
    #[serde(skip_serializing_if = "Option::is_none")]
    api_group: Option<Symbol>,
    resource: Symbol,
    name: Box<str>,
    uid: Box<str>,
}

impl Consumer {
    pub(crate) fn of(pod: &Pod) -> Self {
        let (name, uid) = (pod.name().into(), pod.uid.clone());
        Self { api_group: None, resource: "pods".into(), name, uid }
    }

    /// The name tells pods apart in files that give no UIDs.
    pub(crate) fn is(&self, pod: &Pod) -> bool {
        self.uid == pod.uid && (!pod.uid.is_empty() || *self.name == *pod.name())
    }
}

impl Request {
    /// Whether a constraint or a configuration that lists `names` applies to this subrequest.
    pub(crate) fn is_among(&self, subrequest: &Subrequest, names: &[Symbol]) -> bool {
        names.is_empty() || names.contains(&self.name) || names.contains(&subrequest.name)
    }
}

impl Subrequest {
    pub(crate) fn is_barred_by(&self, taint: &Taint) -> bool {
        matches!(taint.effect, TaintEffect::NoSchedule | TaintEffect::NoExecute)
            && !self.tolerations.iter().any(|it| it.toleration.tolerates(taint))
    }
}

impl ResourceClaim {
    /// What drivers have reported of the devices of its allocation, which may be a pending one.
    pub(crate) fn readiness(&self, allocation: &Allocation) -> Readiness<'_> {
        let each = allocation.awaited.iter().map(|it| it.readiness(&self.device_statuses));
        each.max().unwrap_or(Readiness::Ready)
    }

    pub(crate) fn is_reserved_for(&self, pod: &Pod) -> bool {
        self.reserved_for.iter().any(|consumer| consumer.is(pod))
    }
}

#[derive(Deserialize)]
pub(in crate::object) struct RawClaim {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
struct Spec {
    devices: Option<Wanted>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wanted {
    requests: List<RawRequest>,
    constraints: List<RawConstraint>,
    config: List<Config>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawRequest {
    name: Symbol,
    exactly: Option<RawSubrequest>,
    first_available: List<RawSubrequest>,
    /// In `v1beta1` the fields of `exactly` stand in the request itself.
    #[serde(flatten)]
    inline: RawSubrequest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawSubrequest {
    name: Option<Symbol>,
    device_class_name: Symbol,
    selectors: List<DeviceSelector>,
    allocation_mode: Symbol,
    count: Option<usize>,
    admin_access: Option<bool>,
    tolerations: List<DeviceToleration>,
    #[serde(deserialize_with = "or_default")]
    capacity: RawCapacity,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
struct RawCapacity {
    requests: Option<BTreeMap<Symbol, Amount>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawConstraint {
    requests: List<Symbol>,
    match_attribute: Symbol,
    distinct_attribute: Option<Symbol>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocation: Option<Arc<Allocation>>,
    reserved_for: List<Consumer>,
    devices: List<DeviceStatus>,
}

impl Wanted {
    fn unsupported(&self) -> Option<Symbol> {
        let of_subrequest = |subrequest: &RawSubrequest| match subrequest.allocation_mode.as_str() {
            "" | "ExactCount" | "All" => {
                subrequest.unknown.in_use().or_else(|| subrequest.capacity.unknown.in_use())
            }
            mode => Some(format!("allocationMode {mode}").as_str().into()),
        };
        let of_request = |it: &RawRequest| {
            it.exactly.iter().chain(&it.first_available).chain([&it.inline]).find_map(of_subrequest)
        };
        (self.unknown.in_use())
            .or_else(|| self.requests.iter().find_map(of_request))
            .or_else(|| self.constraints.iter().find_map(|it| it.unknown.in_use()))
            .or_else(|| Some(Config::first_too_deep(&self.config)?.as_str().into()))
    }
}

impl From<RawRequest> for Request {
    fn from(RawRequest { name, exactly, first_available, inline }: RawRequest) -> Self {
        let exactly = exactly.or((!inline.device_class_name.is_empty()).then_some(inline));
        let subrequests = exactly.into_iter().chain(first_available).map(|subrequest| Subrequest {
            name: subrequest
                .name
                .map_or(name.clone(), |entry| format!("{name}/{entry}").as_str().into()),
            class: subrequest.device_class_name,
            selectors: subrequest.selectors,
            mode: match subrequest.allocation_mode.as_str() {
                "All" => AllocationMode::All,
                _ => AllocationMode::Exactly(subrequest.count.unwrap_or(1).max(1)),
            },
            admin_access: subrequest.admin_access == Some(true),
            tolerations: subrequest.tolerations,
            capacity: subrequest.capacity.requests.into_iter().flatten().collect(),
        });
        Self { subrequests: subrequests.collect(), name }
    }
}

impl Decode for RawClaim {
    type Record = ResourceClaim;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> ResourceClaim {
        let meta = self.metadata;
        let wanted = self.spec.devices.unwrap_or_default();
        let owner =
            meta.controller().filter(|_| meta.annotations.get(EXTENDED_ANNOTATION) == Some("true"));
        ResourceClaim {
            key: meta.key(),
            made_for: owner.map(|owner| ObjectKey::new(&meta.namespace, &owner.name)),
            controller_uid: meta.controller_uid(),
            uid: meta.uid,
            resource_version: meta.resource_version,
            terminating: meta.deletion_timestamp.is_some(),
            finalizers: meta.finalizers,
            unsupported: wanted.unsupported(),
            requests: wanted.requests.into_iter().map(Request::from).collect(),
            constraints: (wanted.constraints.into_iter())
                .map(|it| Constraint {
                    attribute: QualifiedName::new(
                        it.distinct_attribute.as_ref().unwrap_or(&it.match_attribute),
                        "",
                    ),
                    is_distinct: it.distinct_attribute.is_some(),
                    requests: it.requests,
                })
                .collect(),
            config: wanted.config,
            allocation: self.status.allocation,
            reserved_for: self.status.reserved_for,
            device_statuses: self.status.devices,
        }
    }
}
