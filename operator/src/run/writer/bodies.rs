//! The bodies of the writes to a pod. They borrow their strings, which is cheaper than building a
//! `serde_json::Value` for every write.

use std::collections::BTreeMap;

use berth_crds::DecisionRecord;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;

/// Carries the pod's UID, so that a write cannot reach a new pod of the same name.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<&'a str>,
    pub(super) uid: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) resource_version: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) annotations: Option<Annotations<'a>>,
}

pub(super) type Annotations<'a> = BTreeMap<&'static str, &'a str>;

/// The annotations that hold the record of a decision.
pub(super) fn recording(decision: &str) -> Annotations<'_> {
    [(DecisionRecord::ANNOTATION, decision)].into()
}

impl<'a> Metadata<'a> {
    pub(super) fn uid(uid: &'a str) -> Self {
        Self { uid, ..Self::default() }
    }
}

#[derive(Serialize)]
pub(super) struct Binding<'a> {
    pub(super) metadata: Metadata<'a>,
    pub(super) target: Target<'a>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "Node")]
pub(super) struct Target<'a> {
    pub(super) name: &'a str,
}

#[derive(Serialize)]
pub(super) struct DeleteOptions<'a> {
    pub(super) preconditions: Metadata<'a>,
}

#[derive(Serialize)]
pub(super) struct StatusPatch<'a> {
    pub(super) metadata: Metadata<'a>,
    pub(super) status: Status<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) conditions: Option<[Condition<'a>; 1]>,
    /// `Some(None)` clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) nominated_node_name: Option<Option<&'a str>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Condition<'a> {
    pub(super) r#type: &'a str,
    pub(super) status: &'a str,
    pub(super) reason: &'a str,
    pub(super) message: &'a str,
    pub(super) observed_generation: i64,
    pub(super) last_transition_time: Time,
}
