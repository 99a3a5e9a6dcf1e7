//! Slim records of the API objects that scheduling reads.
//!
//! An object is parsed once, here, straight from its JSON. Fields that no plugin reads are skipped
//! without being built, strings are interned, and selectors are compiled.

mod affinity;
mod annotations;
pub(crate) mod devices;
mod features;
mod gang;
mod group_status;
mod host_port;
mod kind;
mod labels;
mod list;
mod meta;
mod native_pod_group;
mod node;
mod node_allocatable;
mod node_selector;
mod pod;
mod pod_claims;
mod pod_group;
mod quota;
mod requests;
mod resources;
mod scheduler_queue;
mod shape;
mod sorted;
pub(crate) mod storage;
mod taint;
mod workloads;

use serde::Deserialize;

pub(crate) use self::{
    affinity::{PodMatcher, PodRules, PodTerm, SpreadConstraint, TermKind},
    features::NodeFeature,
    gang::{Flaw, Gang, GangApi, GangKey, GroupPreemption, PodGroup},
    group_status::{ConditionStatus, GroupCondition, GroupPhase, GroupStatus, PhaseStatus},
    host_port::HostPort,
    kind::Record,
    labels::{Operator, Requirement, Selector},
    list::List,
    meta::{Meta, Owner},
    node_selector::{NodeAffinity, NodeSelector, NodeTerm},
    pod::{Phase, Placeholder},
    pod_claims::PodClaim,
    quota::Quota,
    requests::ContainerRequest,
    resources::{Amounts, CPU, EPHEMERAL_STORAGE, IMPLICIT_PREFIX, MEMORY, as_quantity},
    scheduler_queue::{QueueSpec, SchedulerQueue},
    shape::Shape,
    workloads::{Controller, DisruptionBudget, Service},
};
pub use self::{
    annotations::MAX_ANNOTATION_BYTES,
    kind::{Kind, KindVersion, Object},
    labels::Labels,
    meta::ObjectKey,
    node::Node,
    pod::{Condition, Pod},
    taint::{Taint, TaintEffect, Toleration},
};
pub(crate) use crate::quantity::Quantity;
pub(crate) use berth_crds::shared::is_extended;

/// What an object's JSON is read into, before it becomes a record.
trait Decode: for<'de> Deserialize<'de> {
    type Record;

    fn meta(&self) -> &Meta;

    fn into_record(self) -> Self::Record;
}
