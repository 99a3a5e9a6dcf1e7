//! The PodGroup of `scheduling.k8s.io`: Kubernetes' own way to declare a [`Gang`].

use std::sync::Arc;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    Decode, List, Meta, ObjectKey,
    gang::{Flaw, Gang, GangApi, GangKey, GroupPreemption, PodGroup},
    group_status::{ConditionStatus, GroupCondition, GroupStatus},
    list::or_default,
};
use crate::Symbol;

/// A pod's `spec.schedulingGroup`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchedulingGroup {
    pod_group_name: Option<Arc<str>>,
}

impl SchedulingGroup {
    /// `None` if it names a group in some way that came after `podGroupName`.
    pub(super) fn key(&self, namespace: &Symbol) -> Option<GangKey> {
        let object = ObjectKey { namespace: namespace.clone(), name: self.pod_group_name.clone()? };
        Some(GangKey { api: GangApi::Native, object })
    }
}

pub(super) type RawGroup = Raw<false>;
pub(super) type RawGroupOfV1alpha2 = Raw<true>;

#[derive(Deserialize)]
pub(super) struct Raw<const IS_V1ALPHA2: bool> {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: RawStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scheduling_policy: Option<Policy>,
    scheduling_constraints: Option<Constraints>,
    priority: Option<i32>,
    preemption_policy: Option<String>,
    disruption_mode: Option<DisruptionMode>,
    resource_claims: List<IgnoredAny>,
    parent_composite_pod_group_name: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Policy {
    basic: Option<IgnoredAny>,
    gang: Option<GangPolicy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GangPolicy {
    #[serde(default)]
    min_count: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Constraints {
    topology: List<TopologyConstraint>,
}

#[derive(Deserialize)]
struct TopologyConstraint {
    #[serde(default)]
    key: Symbol,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "must be Pod, PodGroup, {single: {}} or {all: {}}")]
enum DisruptionMode {
    /// As v1alpha2 has it.
    Named(NamedMode),
    Union {
        #[serde(rename = "single")]
        _single: Option<IgnoredAny>,
        all: Option<IgnoredAny>,
    },
}

#[derive(PartialEq, Deserialize)]
enum NamedMode {
    Pod,
    PodGroup,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawStatus {
    conditions: List<GroupCondition>,
}

impl Spec {
    fn gang(&self) -> Result<Gang, Flaw> {
        if self.parent_composite_pod_group_name.is_some() {
            return Err(Flaw::Unsupported("spec.parentCompositePodGroupName"));
        } else if !self.resource_claims.is_empty() {
            return Err(Flaw::Unsupported("spec.resourceClaims"));
        }
        let topology = self.scheduling_constraints.as_ref().map_or(&[][..], |it| &it.topology);
        let required_topology = match topology {
            [] => None,
            [only] => Some(only.key.clone()),
            _ => Err(Flaw::Unsupported("a second key in spec.schedulingConstraints.topology"))?,
        };
        let invalid = |text: &str| Flaw::Invalid(format!("spec.schedulingPolicy{text}"));
        let min_member = match &self.scheduling_policy {
            Some(Policy { gang: Some(gang), basic: None }) => usize::try_from(gang.min_count)
                .ok()
                .filter(|count| *count > 0)
                .ok_or_else(|| invalid(".gang.minCount must be at least 1"))?,
            // The first member's turn chooses the domain for all, so it is a gang's turn.
            Some(Policy { basic: Some(_), gang: None }) => usize::from(required_topology.is_some()),
            _ => Err(invalid(" must have either basic or gang"))?,
        };
        Ok(Gang { min_member, required_topology, ..Gang::default() })
    }

    fn preemption(&self) -> GroupPreemption {
        GroupPreemption {
            priority: self.priority,
            may_preempt: self.preemption_policy.as_ref().map(|policy| policy != "Never"),
            is_evicted_whole: self.disruption_mode.as_ref().is_some_and(|mode| match mode {
                DisruptionMode::Named(name) => *name == NamedMode::PodGroup,
                DisruptionMode::Union { all, .. } => all.is_some(),
            }),
        }
    }
}

impl<const IS_V1ALPHA2: bool> Decode for Raw<IS_V1ALPHA2> {
    type Record = PodGroup;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> PodGroup {
        let condition_type =
            if IS_V1ALPHA2 { "PodGroupScheduled" } else { "PodGroupInitiallyScheduled" };
        let condition = self.status.conditions.into_iter().find(|it| it.r#type == condition_type);
        PodGroup {
            gang: self.spec.gang(),
            preemption: self.spec.preemption(),
            status: GroupStatus::Condition(ConditionStatus { condition_type, condition }),
            generation: self.metadata.generation.unwrap_or(0),
            uid: self.metadata.uid,
        }
    }
}
