//! The status of a native PodGroup: one condition, which stays true once the gang has started.

use super::{latest_failure, split};
use crate::{
    object::{ConditionStatus, GangKey, GroupCondition, PodGroup},
    state::State,
};

/// The API server refuses a longer message.
const MAX_MESSAGE_BYTES: usize = 32_768;

pub(super) fn status_of(
    gang: &GangKey,
    group: &PodGroup,
    shown: &ConditionStatus,
    state: &State,
) -> ConditionStatus {
    let bound = state.cluster.gangs.members(gang).bound();
    let has_started = group.gang.as_ref().is_ok_and(|spec| bound >= spec.min_member.max(1));
    let noted =
        |why: Option<&str>| split::noted(why.map(Into::into), gang, state).unwrap_or_default();
    let (status, reason, message) = match (&shown.condition, latest_failure(gang, state)) {
        (Some(shown), _) if shown.status == "True" => {
            let is_own = shown.message.is_empty() || split::is_noted_in(&shown.message);
            ("True", &*shown.reason, if is_own { noted(None) } else { shown.message.clone() })
        }
        _ if has_started => ("True", "Scheduled", noted(None)),
        (_, Some((reason, message))) => ("False", reason, noted(Some(message))),
        (_, None) => return shown.clone(),
    };
    let unchanged = shown.condition.as_ref().filter(|shown| shown.status == status);
    let condition = GroupCondition {
        r#type: shown.condition_type.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
        observed_generation: group.generation,
        last_transition_time: unchanged.map_or(state.now, |shown| shown.last_transition_time),
    };
    ConditionStatus { condition: Some(condition), ..*shown }
}
