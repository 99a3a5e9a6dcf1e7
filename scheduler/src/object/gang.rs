//! What a gang asks for, whichever API declared it.

use std::time::Duration;

use super::Amounts;
use crate::Symbol;

/// The spec of a group of pods that start together.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gang {
    /// How many members start together or not at all. At least 1.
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
