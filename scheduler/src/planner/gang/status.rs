//! Keeps the PodGroup's status: at most one write a second for each, and only when it changes.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;

use super::members::{gang_args, pending};
use crate::{
    ApiRequest, Kind, ObjectKey, Outcome, Time,
    cluster::Members,
    intern::Map,
    io::Purpose,
    object::{
        Phase,
        pod_group::{GroupPhase, PodGroup, Status},
    },
    state::State,
    text::counted,
};

const UPDATE_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Statuses {
    /// One for each PodGroup.
    writers: Map<ObjectKey, Writer>,
    /// The gangs whose status may be stale, by when it is looked at.
    stale: BTreeSet<(Time, ObjectKey)>,
}

#[derive(Default)]
struct Writer {
    /// The status is not looked at before this.
    next_update: Time,
    is_writing: bool,
    /// The status that was last sent, if any was. From then on the PodGroup only echoes ours.
    written: Option<Status>,
}

impl Statuses {
    /// A PodGroup has been created, replaced or deleted.
    pub(super) fn reset(&mut self, gang: &ObjectKey, exists: bool) {
        if let Some(writer) = self.writers.remove(gang) {
            self.stale.remove(&(writer.next_update, gang.clone()));
        }
        self.writers.extend(exists.then(|| (gang.clone(), Writer::default())));
    }

    pub(super) fn gangs(&self) -> Vec<ObjectKey> {
        self.writers.keys().cloned().collect()
    }

    pub(super) fn mark_stale(&mut self, gang: &ObjectKey) {
        if let Some(writer) = self.writers.get(gang) {
            self.stale.insert((writer.next_update, gang.clone()));
        }
    }

    pub(super) fn next_timer(&self) -> Option<Time> {
        self.stale.first().map(|(at, _)| *at)
    }

    /// Takes a gang whose status is due to be [updated](Self::update).
    pub(super) fn pop_due(&mut self, now: Time) -> Option<ObjectKey> {
        self.next_timer().filter(|at| *at <= now)?;
        self.stale.pop_first().map(|(_, gang)| gang)
    }

    pub(super) fn update(&mut self, gang: &ObjectKey, state: &mut State) {
        let Some((writer, group)) = self.writers.get_mut(gang).zip(state.cluster.pod_group(gang))
        else {
            return;
        };
        writer.next_update = state.now + UPDATE_EVERY;
        let shown = writer.written.as_ref().unwrap_or(&group.status);
        let members = &state.cluster.gangs.members(gang).pods;
        // Another scheduler's gang has a controller of its own.
        let is_ours = if members.is_empty() {
            writer.written.is_some() || shown.phase.is_none()
        } else {
            members.values().any(|pod| gang_args(pod, &state.schedulers).is_some())
        };
        if !is_ours || writer.is_writing {
            return;
        }
        let status = status_of(gang, group, shown, state);
        if status != *shown {
            state.outbox.write(Purpose::Status { object: gang.clone() }, patch(gang, &status));
            (writer.is_writing, writer.written) = (true, Some(status));
        }
    }

    pub(super) fn answered(&mut self, gang: &ObjectKey, outcome: &Outcome, now: Time) {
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

fn patch(gang: &ObjectKey, status: &Status) -> ApiRequest {
    let (api, plural) = (Kind::PodGroup.api_version(), Kind::PodGroup.plural());
    let ObjectKey { namespace, name } = gang;
    let path = format!("/apis/{api}/namespaces/{namespace}/{plural}/{name}/status");
    ApiRequest::merge_patch(path, json!({"status": status}))
}

fn status_of(gang: &ObjectKey, group: &PodGroup, shown: &Status, state: &State) -> Status {
    let members = state.cluster.gangs.members(gang);
    let count = |phase| members.pods.values().filter(|pod| pod.phase == phase).count();
    let mut status = Status {
        phase: Some(GroupPhase::Pending),
        occupied_by: owners(members),
        running: count(Phase::Running),
        succeeded: count(Phase::Succeeded),
        failed: count(Phase::Failed),
        message: None,
    };
    let min_member = match &group.gang {
        Ok(spec) => spec.min_member,
        Err(flaw) => return Status { message: Some(flaw.clone()), ..status },
    };

    let live = members.pods.values().filter(|pod| !pod.finished && !pod.terminating).count();
    let (present, bound) = (live + status.succeeded, members.bound);
    // Cleaning up a job's pods does not change how it ended.
    if shown.phase == Some(GroupPhase::Finished) && live == 0 {
        return shown.clone();
    }
    let has_failed = shown.phase == Some(GroupPhase::Failed)
        || status.failed > 0 && present + status.failed >= min_member;
    status.phase = Some(match () {
        () if status.succeeded >= min_member && live == 0 => GroupPhase::Finished,
        () if status.running + status.succeeded >= min_member => GroupPhase::Running,
        () if present >= min_member => GroupPhase::Scheduling,
        () if has_failed => GroupPhase::Failed,
        () => GroupPhase::Pending,
    });
    status.message = (bound < min_member).then(|| {
        let mut pending = pending(gang, &state.cluster, &state.schedulers);
        let why = match pending.find_map(|entry| entry.cause.as_ref()) {
            _ if present < min_member => {
                format!(" It lacks {}.", counted(min_member - present, "member"))
            }
            Some(cause) => {
                let prefix = format!("gang {gang}: ");
                format!(" {}", cause.message.strip_prefix(&prefix).unwrap_or(&cause.message))
            }
            None => String::new(),
        };
        format!("{bound} of {min_member} members are bound.{why}")
    });
    status
}

/// The first few of the members' controllers, as `namespace/name`.
fn owners(members: &Members) -> Option<String> {
    let pods = members.pods.values();
    let owners = pods.filter_map(|pod| Some((&pod.key.namespace, &pod.owner.as_ref()?.name)));
    let owners = owners.collect::<BTreeSet<_>>().into_iter().take(5);
    let names: Vec<_> = owners.map(|(namespace, name)| format!("{namespace}/{name}")).collect();
    (!names.is_empty()).then(|| names.join(","))
}
