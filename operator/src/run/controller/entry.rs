//! The controller's state for one SchedulerProfile, and the status that reports it.

use berth_crds::{Catalog, ConditionType, SchedulerProfileSpec, SchedulerProfileStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::json;

use super::check::{Accepted, CheckedSpec, NotReady, Policy, check_spec};

pub(super) struct Entry {
    pub(super) uid: String,
    pub(super) created: Option<Time>,
    pub(super) generation: i64,
    pub(super) scheduler_name: String,
    pub(super) checked: CheckedSpec,
    /// The latest spec that was in effect, here or under an earlier leader.
    pub(super) last_good: Option<Accepted>,
    /// Whether `last_good` is in effect.
    pub(super) serving: bool,
    /// Why an acceptable spec is not in effect, or not all of it.
    pub(super) serving_error: Option<NotReady>,
    /// The status in the cluster.
    pub(super) stored: SchedulerProfileStatus,
}

impl Entry {
    /// Reads `object`, keeping what is still true of its `earlier` version.
    pub(super) fn new(
        name: &str,
        object: &DynamicObject,
        earlier: Option<Self>,
        catalog: &Catalog,
        policy: &Policy,
    ) -> Self {
        let uid = object.metadata.uid.clone().unwrap_or_default();
        let generation = object.metadata.generation.unwrap_or_default();
        let spec = &object.data["spec"];
        let scheduler_name = spec["schedulerName"].as_str().unwrap_or(name).to_owned();
        let stored =
            SchedulerProfileStatus::deserialize(&object.data["status"]).unwrap_or_default();

        let (checked, remembered) = match earlier.filter(|earlier| earlier.uid == uid) {
            Some(earlier) => {
                ((earlier.generation == generation).then_some(earlier.checked), earlier.last_good)
            }
            None => (None, None),
        };
        let checked =
            checked.unwrap_or_else(|| check_spec(name, generation, spec, catalog, policy));

        // Anyone who may write the status could have forged its last good spec. It is used only if
        // its generation is plausible and newer than ours, and it is checked like any other spec.
        let is_newer = |stored: i64| {
            stored <= generation && remembered.as_ref().is_none_or(|it| it.generation < stored)
        };
        let check_again = |(generation, spec): (i64, SchedulerProfileSpec)| {
            check_spec(name, generation, &json!(spec), catalog, policy).outcome.ok()
        };
        let last_good = (stored.last_good())
            .filter(|(generation, _)| is_newer(*generation))
            .and_then(check_again)
            .or(remembered)
            .filter(|accepted| accepted.profile.scheduler_name == scheduler_name);

        let created = object.metadata.creation_timestamp.clone();
        Self {
            uid,
            created,
            generation,
            scheduler_name,
            checked,
            last_good,
            serving: false,
            serving_error: None,
            stored,
        }
    }

    pub(super) fn in_effect(&self) -> Option<&Accepted> {
        self.last_good.as_ref().filter(|_| self.serving)
    }

    pub(super) fn not_ready(&self) -> Option<&NotReady> {
        self.checked.outcome.as_ref().err().or(self.serving_error.as_ref())
    }

    /// The status, without the pods that wait. `blocked` is why nothing at all can be scheduled.
    pub(super) fn status(&self, blocked: Option<&str>, now: &Time) -> SchedulerProfileStatus {
        use ConditionType::{Ready, Reconciling, Serving, Stalled};

        let mut status = SchedulerProfileStatus::default();
        status.observed_generation = self.generation;
        status.scheduler_name = Some(self.scheduler_name.clone());
        status.conditions.clone_from(&self.stored.conditions);
        status.warnings.clone_from(&self.checked.warnings);
        if let Some(Accepted { generation, spec, profile }) = self.in_effect() {
            status.set_serving(*generation, spec, profile);
        }

        let not_ready = self.not_ready().map(|it| (it.reason, it.message.as_str()));
        let blocked = blocked.map(|message| ("NotSynced", message)).filter(|_| self.serving);
        let scheduling =
            format!("Scheduling the pods whose schedulerName is {}", self.scheduler_name);
        let serving = match self.in_effect() {
            Some(accepted) if accepted.generation == self.generation => {
                ("Scheduling", scheduling.as_str())
            }
            Some(_) => (
                "LastGoodSpec",
                "Scheduling with the last good spec, that of status.servingGeneration",
            ),
            None => (
                not_ready.map_or("NotServing", |(reason, _)| reason),
                "No pods are scheduled by this profile",
            ),
        };
        let any_problem = not_ready.or(blocked);
        for (condition, holds, (reason, message)) in [
            (Ready, any_problem.is_none(), any_problem.unwrap_or(serving)),
            (Serving, self.serving && blocked.is_none(), blocked.unwrap_or(serving)),
            (Stalled, not_ready.is_some(), not_ready.unwrap_or_default()),
            (Reconciling, not_ready.is_none() && blocked.is_some(), blocked.unwrap_or_default()),
        ] {
            status.set_condition(condition, holds, reason, message, now);
        }
        status
    }
}
