//! The part of a PodGroup's status that its scheduler writes.

use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GroupStatus {
    /// That of scheduler-plugins' PodGroup.
    Phase(PhaseStatus),
    /// That of a native one.
    Condition(ConditionStatus),
}

impl GroupStatus {
    pub(crate) fn succeeded(&self) -> usize {
        match self {
            // The CRD may accept any number, and counts of members are added to this one.
            Self::Phase(status) => status.succeeded.min(i32::MAX as usize),
            Self::Condition(_) => 0,
        }
    }

    /// The names of the members' controllers.
    pub(crate) fn owners(&self) -> impl Iterator<Item = &str> {
        let owners =
            if let Self::Phase(status) = self { status.occupied_by.as_deref() } else { None };
        owners.unwrap_or_default().split(',').filter_map(|owner| Some(owner.split_once('/')?.1))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PhaseStatus {
    pub(crate) phase: Option<GroupPhase>,
    pub(crate) occupied_by: Option<String>,
    pub(crate) running: usize,
    pub(crate) succeeded: usize,
    pub(crate) failed: usize,
    /// Says what the gang lacks. scheduler-plugins' own CRD drops this field.
    pub(crate) message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum GroupPhase {
    Pending,
    Scheduling,
    Running,
    Failed,
    Finished,
}

/// The condition that says whether the gang has started.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ConditionStatus {
    /// It depends on the API version.
    pub(crate) condition_type: &'static str,
    pub(crate) condition: Option<GroupCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GroupCondition {
    pub(crate) r#type: String,
    pub(crate) status: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) observed_generation: i64,
    #[serde(serialize_with = "in_seconds")]
    pub(crate) last_transition_time: Time,
}

fn in_seconds<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{:.0}", time.to_timestamp()))
}
