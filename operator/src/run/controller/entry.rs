//! One SchedulerProfile: what was seen of it, what became of it, and the status that says so.

use berth_crds::{Catalog, ConditionType, SchedulerProfileSpec, SchedulerProfileStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::json;

use super::verdict::{Accepted, Objection, Policy, Verdict, judge};

pub(super) struct Entry {
    pub(super) uid: String,
    pub(super) created: Option<Time>,
    pub(super) generation: i64,
    pub(super) scheduler_name: String,
    pub(super) verdict: Verdict,
    /// The latest spec that was in effect, here or under an earlier leader.
    pub(super) last_good: Option<Accepted>,
    /// Whether `last_good` is in effect.
    pub(super) serving: bool,
    /// Why an acceptable spec is not in effect, or not all of it.
    pub(super) hindrance: Option<Objection>,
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

        let (verdict, remembered) = match earlier.filter(|earlier| earlier.uid == uid) {
            Some(earlier) => {
                ((earlier.generation == generation).then_some(earlier.verdict), earlier.last_good)
            }
            None => (None, None),
        };
        let verdict = verdict.unwrap_or_else(|| judge(name, generation, spec, catalog, policy));

        // Whoever may write the status could have put anything there.
        let is_news = |stored: i64| {
            stored <= generation && remembered.as_ref().is_none_or(|it| it.generation < stored)
        };
        let judge_again = |(generation, spec): (i64, SchedulerProfileSpec)| {
            judge(name, generation, &json!(spec), catalog, policy).outcome.ok()
        };
        let last_good = (stored.last_good())
            .filter(|(generation, _)| is_news(*generation))
            .and_then(judge_again)
            .or(remembered)
            .filter(|accepted| accepted.profile.scheduler_name == scheduler_name);

        let created = object.metadata.creation_timestamp.clone();
        Self {
            uid,
            created,
            generation,
            scheduler_name,
            verdict,
            last_good,
            serving: false,
            hindrance: None,
            stored,
        }
    }

    pub(super) fn in_effect(&self) -> Option<&Accepted> {
        self.last_good.as_ref().filter(|_| self.serving)
    }

    pub(super) fn objection(&self) -> Option<&Objection> {
        self.verdict.outcome.as_ref().err().or(self.hindrance.as_ref())
    }

    /// The status, without the pods that wait. `blocked` is why nothing at all can be scheduled.
    pub(super) fn status(&self, blocked: Option<&str>, now: &Time) -> SchedulerProfileStatus {
        use ConditionType::{Ready, Reconciling, Serving, Stalled};

        let mut status = SchedulerProfileStatus::default();
        status.observed_generation = self.generation;
        status.scheduler_name = Some(self.scheduler_name.clone());
        status.conditions.clone_from(&self.stored.conditions);
        status.warnings.clone_from(&self.verdict.warnings);
        if let Some(Accepted { generation, spec, profile }) = self.in_effect() {
            status.set_serving(*generation, spec, profile);
        }

        let objection = self.objection().map(|it| (it.reason, it.message.as_str()));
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
                objection.map_or("NotServing", |(reason, _)| reason),
                "No pods are scheduled by this profile",
            ),
        };
        let not_ready = objection.or(blocked);
        for (condition, holds, (reason, message)) in [
            (Ready, not_ready.is_none(), not_ready.unwrap_or(serving)),
            (Serving, self.serving && blocked.is_none(), blocked.unwrap_or(serving)),
            (Stalled, objection.is_some(), objection.unwrap_or_default()),
            (Reconciling, objection.is_none() && blocked.is_some(), blocked.unwrap_or_default()),
        ] {
            status.set_condition(condition, holds, reason, message, now);
        }
        status
    }
}
