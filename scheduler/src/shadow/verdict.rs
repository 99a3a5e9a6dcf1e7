//! What a rating says of one decision of the other scheduler.

use std::sync::Arc;

use serde::Serialize;

use super::mirror::Mirror;
use crate::{
    Pod, Symbol,
    diagnostics::{Outranked, Rating},
    framework::sample_size,
};

/// The other scheduler has bound a pod to a node, or has found none for it.
pub(super) struct Decision {
    /// The pod as it was before.
    pub(super) pod: Arc<Pod>,
    pub(super) node: Option<Symbol>,
}

pub(super) enum Verdict {
    Agreed {
        had_no_choice: bool,
    },
    /// The node may have been the best of a sample.
    Sampled,
    /// The profile agrees in another state in which the other scheduler may have seen the cluster.
    OutOfOrder,
    Differs(Finding),
}

/// How a profile departs from a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum DifferenceKind {
    /// The node takes the pod, but another scores higher.
    RankedLower,
    /// The profile would not have put the pod on its node.
    Refused,
    /// The pod was marked unschedulable, and the profile has a node for it.
    WouldPlace,
}

pub(super) struct Finding {
    pub(super) kind: DifferenceKind,
    pub(super) plugin: Option<Symbol>,
    pub(super) best_node: Option<Symbol>,
    pub(super) message: String,
}

impl Verdict {
    /// The verdict on the cluster as the mirror now has it. The other scheduler scores `percentage`
    /// of the nodes.
    pub(super) fn on(decision: &Decision, mirror: &mut Mirror, percentage: u8) -> Option<Self> {
        let rating = mirror.rate(&decision.pod, decision.node.as_ref())?;
        let sample = sample_size(percentage, mirror.node_count());
        Some(match (rating, &decision.node) {
            (Rating::Rejected { .. }, None) => Self::Agreed { had_no_choice: true },
            (Rating::Best { is_only_choice, .. }, Some(_)) => {
                Self::Agreed { had_no_choice: is_only_choice }
            }
            // The best node of a sample has all the others of it beside or below it.
            (Rating::Outranked(it), _) if it.feasible - it.better >= sample => Self::Sampled,
            (Rating::Outranked(outranked), _) => Self::Differs(Finding::ranked_lower(outranked)),
            (Rating::Rejected { plugin, reason }, Some(_)) => Self::Differs(Finding {
                kind: DifferenceKind::Refused,
                plugin,
                best_node: None,
                message: reason,
            }),
            (Rating::Best { node, .. }, None) => Self::Differs(Finding {
                kind: DifferenceKind::WouldPlace,
                plugin: None,
                message: format!("it fits on {node}"),
                best_node: Some(node),
            }),
        })
    }

    /// A node that fits in some state of the cluster is not reported as refused.
    pub(super) fn or_milder(self, other: Finding) -> Self {
        match self {
            Self::Differs(finding) if other.kind < finding.kind => Self::Differs(other),
            verdict => verdict,
        }
    }
}

impl Finding {
    fn ranked_lower(outranked: Outranked) -> Self {
        let Outranked { best, plugin, total, best_total, better, feasible } = outranked;
        let rank = better + 1;
        Self {
            kind: DifferenceKind::RankedLower,
            plugin: Some(plugin),
            message: format!(
                "it ranks {rank} of {feasible} with {total} points; {best} has {best_total}"
            ),
            best_node: Some(best),
        }
    }
}
