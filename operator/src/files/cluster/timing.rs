//! When pods arrive in a replay, and for how long they run.

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::{inventory::Entry, warnings::Warnings};
use crate::files::Message;

pub(crate) const DURATION: &str = "scheduling.berth.dev/duration";

pub(super) fn duration_of(metadata: &ObjectMeta) -> Option<&String> {
    metadata.annotations.as_ref()?.get(DURATION)
}

/// What a workload says about the times of its pods.
#[derive(Deserialize)]
pub(super) struct Timing {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl Timing {
    pub(super) fn of(entry: &Entry, warnings: &mut Warnings) -> Result<Self, Message> {
        let timing: Self = entry.parse()?;
        let job = timing.spec.pointer("/jobTemplate/spec").unwrap_or(&timing.spec);
        let succeeded = timing.status["succeeded"].as_u64().unwrap_or(0);
        let left = job["completions"].as_u64().unwrap_or(0).saturating_sub(succeeded);
        if left > job["parallelism"].as_u64().unwrap_or(1) {
            let text =
                "only the pods that this Job runs at once are replayed, not its later completions";
            warnings.add("completions", || entry.place.message(text));
        }
        Ok(timing)
    }

    pub(super) fn pass_on(&self, Pod { metadata, .. }: &mut Pod) {
        metadata.creation_timestamp.clone_from(&self.metadata.creation_timestamp);
        if let Some(duration) = duration_of(&self.metadata) {
            let annotations = metadata.annotations.get_or_insert_default();
            annotations.entry(DURATION.to_owned()).or_insert_with(|| duration.clone());
        }
    }
}
