//! Keeps the PodGroup's status: at most one write a second for each, and only when it changes.

mod condition;
mod phase;
mod split;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use berth_crds::shared::DEFAULT_SCHEDULER;
use serde_json::json;

use super::members::{pending, timing};
use crate::{
    ApiRequest, ObjectKey, Outcome, Pod, Time,
    intern::Map,
    io::Purpose,
    object::{GangKey, GroupStatus},
    state::State,
};

const UPDATE_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Statuses {
    /// One for each PodGroup.
    writers: Map<GangKey, Writer>,
    /// The gangs whose status may be stale, by when it is looked at.
    stale: BTreeSet<(Time, GangKey)>,
}

#[derive(Default)]
struct Writer {
    /// The status is not looked at before this.
    next_update: Time,
    is_writing: bool,
    /// The status that was last sent, if any was. From then on the PodGroup only echoes ours.
    written: Option<GroupStatus>,
}

impl Statuses {
    /// A PodGroup has been created, replaced or deleted.
    pub(super) fn reset(&mut self, gang: &GangKey, exists: bool) {
        if let Some(writer) = self.writers.remove(gang) {
            self.stale.remove(&(writer.next_update, gang.clone()));
        }
        self.writers.extend(exists.then(|| (gang.clone(), Writer::default())));
    }

    pub(super) fn gangs(&self) -> Vec<GangKey> {
        self.writers.keys().cloned().collect()
    }

    pub(super) fn mark_stale(&mut self, gang: &GangKey) {
        if let Some(writer) = self.writers.get(gang) {
            self.stale.insert((writer.next_update, gang.clone()));
        }
    }

    pub(super) fn next_timer(&self) -> Option<Time> {
        self.stale.first().map(|(at, _)| *at)
    }

    /// Takes a gang whose status is due to be [updated](Self::update).
    pub(super) fn pop_due(&mut self, now: Time) -> Option<GangKey> {
        self.next_timer().filter(|at| *at <= now)?;
        self.stale.pop_first().map(|(_, gang)| gang)
    }

    pub(super) fn update(&mut self, gang: &GangKey, state: &mut State) {
        let Some((writer, group)) = self.writers.get_mut(gang).zip(state.cluster.pod_group(gang))
        else {
            return;
        };
        writer.next_update = state.now + UPDATE_EVERY;
        let shown = writer.written.as_ref().unwrap_or(&group.status);
        let members = &state.cluster.gangs.members(gang).pods;
        // Another scheduler's gang has a controller of its own.
        let is_ours = if members.is_empty() {
            writer.written.is_some()
                || matches!(shown, GroupStatus::Phase(it) if it.phase.is_none())
        } else {
            members.values().any(|pod| timing(pod, &state.schedulers).is_some())
                || is_unattended(&group.status, members.values())
        };
        if !is_ours || writer.is_writing {
            return;
        }
        let status = match shown {
            GroupStatus::Phase(it) => GroupStatus::Phase(phase::status_of(gang, group, it, state)),
            GroupStatus::Condition(it) => {
                GroupStatus::Condition(condition::status_of(gang, group, it, state))
            }
        };
        if status != *shown {
            let purpose = Purpose::Status { kind: gang.api.kind(), object: gang.object.clone() };
            state.outbox.write(purpose, patch(gang, &group.uid, &status));
            (writer.is_writing, writer.written) = (true, Some(status));
        }
    }

    pub(super) fn answered(&mut self, gang: &GangKey, outcome: &Outcome, now: Time) {
        let Some(writer) = self.writers.get_mut(gang) else { return };
        writer.is_writing = false;
        if !matches!(outcome, Outcome::Done | Outcome::Gone) {
            self.stale.remove(&(writer.next_update, gang.clone()));
            (writer.next_update, writer.written) = (now + RETRY_AFTER, None);
        }
        // It may have changed while the write was under way.
        self.mark_stale(gang);
    }
}

/// Whether nobody else keeps the status of a gang that the default scheduler has got whole, as while
/// routing is down. That scheduler does not know these PodGroups, and only berth writes a message.
fn is_unattended<'a>(
    stored: &GroupStatus,
    mut members: impl Iterator<Item = &'a Arc<Pod>>,
) -> bool {
    matches!(stored, GroupStatus::Phase(it) if it.phase.is_none() || it.message.is_some())
        && members.all(|pod| pod.scheduler_name() == DEFAULT_SCHEDULER)
}

fn patch(gang: &GangKey, uid: &str, status: &GroupStatus) -> ApiRequest {
    let (api, plural) = (gang.api.kind().api_version(), gang.api.kind().plural());
    let ObjectKey { namespace, name } = &gang.object;
    let path = format!("/apis/{api}/namespaces/{namespace}/{plural}/{name}/status");
    match status {
        GroupStatus::Phase(status) => ApiRequest::merge_patch(path, json!({"status": status})),
        // A true condition is never taken back, so it must not reach a successor of the same name.
        GroupStatus::Condition(status) => ApiRequest::strategic_merge_patch(
            path,
            json!({"metadata": {"uid": uid}, "status": {"conditions": [status.condition]}}),
        ),
    }
}

/// The reason and the message that some pending member was last given, without the gang's name.
fn latest_failure<'a>(gang: &GangKey, state: &'a State) -> Option<(&'a str, &'a str)> {
    let mut pending = pending(gang, &state.cluster, &state.schedulers);
    let (cause, condition) = pending.find_map(|it| it.cause.as_ref().zip(it.condition.as_ref()))?;
    let message = cause.message.strip_prefix(&format!("gang {gang}: "));
    Some((&condition.reason, message.unwrap_or(&cause.message)))
}
