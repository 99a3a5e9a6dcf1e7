//! What a gang asks for, whichever API declared it.

use std::{fmt, time::Duration};

use super::{Amounts, ObjectKey, group_status::GroupStatus};
use crate::Symbol;

/// An API in which gangs are declared. Both call their kind PodGroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum GangApi {
    /// That of scheduler-plugins, which holds under the profiles that enable Coscheduling.
    Coscheduling,
    /// That of Kubernetes itself, which holds under every profile.
    Native,
}

impl GangApi {
    /// The plugin that stands for its gangs in messages and queueing hints.
    pub(crate) const fn plugin(self) -> &'static str {
        match self {
            Self::Coscheduling => "Coscheduling",
            Self::Native => "GangScheduling",
        }
    }
}

/// Names a PodGroup. Each API may have one of the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GangKey {
    pub(crate) api: GangApi,
    pub(crate) object: ObjectKey,
}

impl GangKey {
    pub(crate) fn is_native(&self) -> bool {
        self.api == GangApi::Native
    }
}

impl fmt::Display for GangKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct PodGroup {
    pub(crate) uid: Box<str>,
    pub(crate) generation: i64,
    pub(crate) gang: Result<Gang, Flaw>,
    /// It holds for running members even if the rest of the spec has a flaw.
    pub(crate) preemption: GroupPreemption,
    pub(crate) status: GroupStatus,
}

/// Why no member of a PodGroup can be placed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Flaw {
    /// The text names the field and the cause.
    #[error("{0}")]
    Invalid(String),
    #[error("berth does not support {0}")]
    Unsupported(&'static str),
}

/// The spec of a group of pods that start together.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Gang {
    /// How many members start together or not at all. With 0, each is placed by itself.
    pub(crate) min_member: usize,
    /// What all nodes together must have to spare before it starts.
    pub(crate) min_resources: Amounts,
    /// How long room is held for members that are slow to be bound.
    pub(crate) timeout: Option<Duration>,
    /// The node label whose value all members must share.
    pub(crate) required_topology: Option<Symbol>,
    /// The node label whose value they share if they can.
    pub(crate) preferred_topology: Option<Symbol>,
}

impl Gang {
    pub(crate) fn has_topology(&self) -> bool {
        self.required_topology.is_some() || self.preferred_topology.is_some()
    }
}

/// What a PodGroup says about its members as preemptors and as victims.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GroupPreemption {
    pub(crate) priority: Option<i32>,
    pub(crate) may_preempt: Option<bool>,
    /// No member is evicted without all the others.
    pub(crate) is_evicted_whole: bool,
}
