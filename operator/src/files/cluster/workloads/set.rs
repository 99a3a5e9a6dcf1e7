//! The replicas of a workload that share their templates.

use berth_crds::FieldPath;
use k8s_openapi::api::{batch::v1::JobSchedulingConfiguration, core::v1::Pod};
use serde_json::Value;

use super::{
    likeness::could_have_made,
    replicas::{Replica, Slot, Wanted},
};
use crate::files::{
    Message, Place,
    cluster::{
        inventory::{Entry, Inventory},
        workload_kinds::{Field, Strategy, digest_of},
    },
    keep::Keep,
};

/// Replicas that are made, counted and replaced together.
pub(crate) struct PodSet {
    pub(crate) role: String,
    pub(crate) wanted: Wanted,
    pub(crate) strategy: Strategy,
    /// Equal for sets whose pods need not be replaced.
    pub(crate) digest: String,
    /// The template of each pod of a replica, with how many it stands for.
    pub(super) templates: Vec<(Template, u64)>,
    /// A Job's `spec.scheduling`.
    pub(super) scheduling: Option<JobSchedulingConfiguration>,
    /// The field that an error about its count names.
    pub(super) count: FieldPath,
}

#[derive(Clone)]
pub(super) struct Template {
    /// Only the fields that scheduling reads.
    pub(super) json: Value,
    pub(super) place: Place,
}

impl PodSet {
    /// Whether a replica was made from other templates than this set's. `earlier` is the set in the
    /// version of the workload that the cluster has, if that is known.
    pub(crate) fn outdates(
        &self,
        replica: &Replica,
        earlier: Option<&Self>,
        cluster: &Inventory,
    ) -> bool {
        if earlier.is_some_and(|earlier| earlier.digest == self.digest) {
            return false;
        }
        replica.members.iter().any(|member| {
            let find = |kind, name: &str| cluster.get(kind, member.key.namespace(), name);
            // An older ReplicaSet may have this very template, as when a rollout is taken back.
            let replica_set = member.replica_set.as_deref().and_then(|it| find("ReplicaSet", it));
            match replica_set.and_then(|it| it.digests.first()) {
                Some(digest) => *digest != self.digest,
                None if earlier.is_some() => true,
                None => find("Pod", member.key.name()).and_then(|it| it.parse().ok()).is_some_and(
                    |pod| !self.templates.iter().any(|(it, _)| could_have_made(&it.json, &pod)),
                ),
            }
        })
    }

    /// Whether the strategy leaves a replica in this slot with the template that it has.
    pub(crate) fn spares(&self, slot: &Slot) -> bool {
        let first = if let Wanted::Ordinals(range) = &self.wanted { range.start } else { 0 };
        self.strategy.held_by.is_some()
            || matches!(slot, Slot::Ordinal(it) if it.saturating_sub(first) < self.strategy.partition)
    }

    /// Why [`Self::spares`] is true of a slot.
    pub(crate) fn why_spared(&self) -> &'static str {
        self.strategy.held_by.unwrap_or("they are below its partition")
    }

    pub(crate) fn place(&self) -> &Place {
        &self.templates[0].0.place
    }
}

impl Template {
    /// The template with its digest, or `None` if the field is absent.
    pub(super) fn read(field: &Field, entry: &Entry) -> Result<Option<(Self, String)>, Message> {
        let Some(fields) = field.parse().map_err(|error| entry.locate(error))? else {
            return Ok(None);
        };
        let mut json = Value::Object(fields);
        let digest = digest_of(&json);
        Keep::of("Pod").apply_for_rules(&mut json);
        Ok(Some((Self { json, place: entry.place.at(&field.path) }, digest)))
    }

    pub(super) fn parse(&self) -> Result<Pod, Message> {
        let parsed = Field::root(&self.json).parse().map(Option::unwrap_or_default);
        parsed.map_err(|error| self.place.message_at(&error.path, error.cause))
    }
}
