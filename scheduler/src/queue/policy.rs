//! Whose turn it is, among the pods of all profiles.

use std::cmp::Reverse;

use super::{Head, Queue};

pub(crate) trait TurnPolicy {
    /// The pod to try next. `queues` has at least those that hold any pod.
    fn next<'q>(&self, queues: &mut dyn Iterator<Item = &'q Queue>) -> Option<Head<'q>>;
}

/// The highest priority among the queues' heads goes first. Equals take turns, so that no profile
/// starves another.
pub(crate) struct ByPriority;

impl TurnPolicy for ByPriority {
    fn next<'q>(&self, queues: &mut dyn Iterator<Item = &'q Queue>) -> Option<Head<'q>> {
        let heads = queues.filter_map(|queue| Some((queue.head()?, queue.last_turn)));
        let first = heads.max_by_key(|(head, last_turn)| {
            (head.is_active, head.pod.priority(), Reverse(*last_turn))
        });
        first.map(|(head, _)| head)
    }
}
