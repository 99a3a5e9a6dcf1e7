//! The status of scheduler-plugins' PodGroup: its phase, and counts of its members.

use std::collections::BTreeSet;

use super::{latest_failure, split};
use crate::{
    cluster::Members,
    object::{GangKey, GroupPhase, Phase, PhaseStatus, PodGroup},
    planner::gang::quotas,
    state::State,
    text::counted,
};

pub(super) fn status_of(
    gang: &GangKey,
    group: &PodGroup,
    shown: &PhaseStatus,
    state: &State,
) -> PhaseStatus {
    let members = state.cluster.gangs.members(gang);
    let count = |phase| members.pods.values().filter(|pod| pod.phase == phase).count();
    let mut status = PhaseStatus {
        phase: Some(GroupPhase::Pending),
        occupied_by: owners(members),
        running: count(Phase::Running),
        succeeded: members.succeeded(),
        failed: count(Phase::Failed),
        message: None,
    };
    let min_member = match &group.gang {
        Ok(spec) => spec.min_member,
        Err(flaw) => return PhaseStatus { message: Some(flaw.to_string()), ..status },
    };

    let live = members.pods.values().filter(|pod| !pod.finished && !pod.terminating).count();
    let (present, bound) = (live + status.succeeded, members.bound());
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
        let why = if present < min_member {
            let hint = quotas::hint(gang, &state.cluster).unwrap_or_default();
            format!(" It lacks {}.{hint}", counted(min_member - present, "member"))
        } else {
            latest_failure(gang, state).map(|(_, why)| format!(" {why}")).unwrap_or_default()
        };
        format!("{bound} of {min_member} members are bound.{why}")
    });
    PhaseStatus { message: split::noted(status.message, gang, state), ..status }
}

/// The first few of the members' controllers, as `namespace/name`.
fn owners(members: &Members) -> Option<String> {
    let pods = members.pods.values();
    let owners = pods.filter_map(|pod| Some((&pod.key.namespace, &pod.owner.as_ref()?.name)));
    let owners = owners.collect::<BTreeSet<_>>().into_iter().take(5);
    let names: Vec<_> = owners.map(|(namespace, name)| format!("{namespace}/{name}")).collect();
    (!names.is_empty()).then(|| names.join(","))
}
