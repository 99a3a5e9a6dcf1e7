//! What a scheduler's first attempt did with a pod, and when two schedulers did the same.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Bound(String),
    Refused {
        message: String,
        nomination: Option<String>,
        preemption: Preemption,
    },
    /// The attempt ended in an error. It holds the pod's status.
    Failed(String),
}

impl Outcome {
    pub(super) fn node(&self) -> Option<&str> {
        match self {
            Self::Bound(node) => Some(node),
            _ => None,
        }
    }

    pub(super) fn nomination(&self) -> Option<&str> {
        match self {
            Self::Refused { nomination, .. } => nomination.as_deref(),
            _ => None,
        }
    }
}

/// What a preemption did to other pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Preemption {
    pub(super) victims: BTreeSet<String>,
    /// The pods that lost their nomination, as indexes into the case's nominated pods.
    pub(super) cleared_nominations: BTreeSet<usize>,
}

/// kube-scheduler's outcome, with the scores that show which other nodes it could have chosen.
pub(super) struct Decision {
    pub(super) outcome: Outcome,
    /// Weighted scores by node and plugin. There are none if at most one node was feasible.
    pub(super) scores: BTreeMap<String, BTreeMap<String, i64>>,
}

impl Decision {
    /// Whether `other` is a decision that this scheduler could have made too.
    pub(super) fn allows(&self, other: &Outcome) -> bool {
        match other {
            Outcome::Bound(node) => self.best_nodes().contains(&node.as_str()),
            Outcome::Refused { .. } => self.outcome == *other,
            Outcome::Failed(_) => false,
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
            None => self.outcome.node().into_iter().collect(),
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match &self.outcome {
            Outcome::Bound(_) if self.scores.is_empty() => "placed with no choice",
            Outcome::Bound(_) => "placed by score",
            Outcome::Refused { preemption, .. } if preemption.victims.is_empty() => "refused",
            Outcome::Refused { .. } => "preempted",
            Outcome::Failed(_) => "failed",
        }
    }
}
