//! What a scheduler did with a pod, and when two schedulers did the same.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Bound(String),
    Refused {
        message: String,
        nomination: Option<String>,
        fallout: Fallout,
    },
    /// The pod is neither bound nor unschedulable. It holds the pod's status.
    Undecided(String),
}

/// What a preemption did to other pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Fallout {
    pub(super) victims: BTreeSet<String>,
    /// The places, among the case's companions, of the pods that lost their nomination.
    pub(super) displaced: BTreeSet<usize>,
}

pub(super) struct Decision {
    pub(super) outcome: Outcome,
    /// Weighted scores by node and plugin. Only kube-scheduler's are known, if it had a choice.
    pub(super) scores: BTreeMap<String, BTreeMap<String, i64>>,
}

impl Decision {
    /// Whether `other` is a decision that this scheduler could have made too.
    pub(super) fn allows(&self, other: &Self) -> bool {
        match &other.outcome {
            Outcome::Bound(node) => self.best_nodes().contains(&node.as_str()),
            Outcome::Refused { .. } => self.outcome == other.outcome,
            Outcome::Undecided(_) => false,
        }
    }

    pub(super) fn node(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Bound(node) => Some(node),
            _ => None,
        }
    }

    /// The nodes among which the choice was left to chance, by name.
    pub(super) fn best_nodes(&self) -> Vec<&str> {
        let totals = || {
            self.scores.iter().map(|(node, scores)| (node.as_str(), scores.values().sum::<i64>()))
        };
        match totals().map(|(_, total)| total).max() {
            Some(best) => {
                totals().filter(|&(_, total)| total == best).map(|(node, _)| node).collect()
            }
            None => self.node().into_iter().collect(),
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match &self.outcome {
            Outcome::Bound(_) if self.scores.is_empty() => "placed with no choice",
            Outcome::Bound(_) => "placed by score",
            Outcome::Refused { fallout, .. } if fallout.victims.is_empty() => "refused",
            Outcome::Refused { .. } => "preempted",
            Outcome::Undecided(_) => "undecided",
        }
    }
}
