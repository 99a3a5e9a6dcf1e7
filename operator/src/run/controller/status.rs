//! Finds the profiles whose status has changed, and builds the requests and Events that report it.

use berth_crds::{ConditionType, Diagnostic, SchedulerProfileStatus, shared::counted};
use berth_scheduler::{Release, Report};
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::Controller;
use crate::run::{
    api::{Call, JSON_PATCH},
    writer::{EventRecord, ObjectReference},
};

const API_VERSION: &str = "scheduling.berth.dev/v1alpha1";
const GROUPS_IN_SHORT: usize = 5;

pub(in crate::run) struct StatusUpdate {
    pub(super) name: String,
    uid: String,
    pub(super) status: SchedulerProfileStatus,
    /// Whether the Ready condition is false in a way that the stored one is not.
    has_new_warning: bool,
}

impl Controller {
    /// `report` says how the pods of a scheduler name stand.
    /// `release` is `None` while it is not known. `blocked` is why nothing at all can be scheduled.
    pub(in crate::run) fn status_updates(
        &self,
        mut report: impl FnMut(&str) -> Report,
        release: Option<Release>,
        blocked: Option<&str>,
        now: &Time,
    ) -> Vec<StatusUpdate> {
        let updates = self.entries.iter().filter_map(|(name, entry)| {
            let mut status = entry.status(blocked, now);
            if entry.serving {
                let report = report(&entry.scheduler_name);
                (status.pending_pods, status.diagnostics) =
                    (report.pending_pods, report.diagnostics);
                status.consolidation = report.consolidation;
            }
            let has_new_warning = entry.not_ready().is_some()
                && status.condition(ConditionType::Ready)
                    != entry.stored.condition(ConditionType::Ready);
            // Helm does not upgrade CRDs, and an older one drops these fields. Their absence alone is
            // therefore no reason to write, or the status would be written every second.
            let version = release.map(|release| release.to_string());
            status.kubernetes_version =
                entry.stored.kubernetes_version.as_ref().and(version.clone());
            status.advice.clone_from(&entry.stored.advice);
            let has_changed = status != entry.stored;
            status.advice = status.diagnostics.iter().take(GROUPS_IN_SHORT).map(in_short).collect();
            status.kubernetes_version = version;
            has_changed.then(|| StatusUpdate {
                name: name.clone(),
                uid: entry.uid.clone(),
                status,
                has_new_warning,
            })
        });
        updates.collect()
    }
}

/// `kubectl describe` sorts fields by name, so these lines stand at the head of the status.
fn in_short(Diagnostic { count, message, example_pods, advice, .. }: &Diagnostic) -> String {
    let pods = match (count, example_pods.first()) {
        (1, Some(pod)) => format!("Pod {pod} waits"),
        (_, Some(pod)) => format!("{count} pods wait, such as {pod}"),
        (_, None) => counted(*count as usize, "waiting pod"),
    };
    format!("{pods}. {}", advice.first().unwrap_or(message))
}

impl StatusUpdate {
    /// The request that replaces the whole status. It tests the UID, so that it cannot reach a new
    /// profile of the same name.
    pub(in crate::run) fn call(&self) -> Call {
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": self.uid},
            {"op": "add", "path": "/status", "value": self.status},
        ]);
        Call::new(
            Method::PATCH,
            format!("/apis/{API_VERSION}/schedulerprofiles/{}/status", self.name),
        )
        .with(JSON_PATCH, &patch)
    }

    pub(in crate::run) fn warning_event(&self) -> Option<EventRecord> {
        let ready = self.status.condition(ConditionType::Ready).filter(|_| self.has_new_warning)?;
        let (name, uid) = (self.name.clone(), self.uid.clone());
        Some(EventRecord {
            regarding: ObjectReference {
                api_version: API_VERSION,
                kind: "SchedulerProfile",
                namespace: String::new(),
                name,
                uid,
            },
            related: None,
            controller: "berth".into(),
            warning: true,
            reason: ready.reason.clone().into(),
            action: "Validating",
            note: ready.message.clone(),
            decision: None,
            is_standing: false,
        })
    }
}

/// Removes everything from a report that could name an object in the cluster. Counts, times and the
/// plugins' names remain.
pub(in crate::run) fn reduce_to_counts(mut report: Report) -> Report {
    report.diagnostics = report.diagnostics.into_iter().map(without_names).collect();
    if let Some(status) = &mut report.consolidation {
        status.freeable_nodes = std::mem::take(status).freeable_nodes;
    }
    report
}

fn without_names(diagnostic: Diagnostic) -> Diagnostic {
    let Diagnostic { count, since, mut causes, .. } = diagnostic;
    causes.iter_mut().for_each(|cause| cause.reason = "withheld".into());
    let message = "Details are withheld here; each pod's own status has its message.".into();
    let mut reduced = Diagnostic::new(count, since, message);
    reduced.causes = causes;
    reduced
}
