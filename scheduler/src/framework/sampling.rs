//! `percentageOfNodesToScore`: which of the feasible nodes are scored.

use berth_crds::resolved::ExtensionPoint;

use super::Framework;
use crate::{NodeSet, cluster::Cluster};

/// With fewer nodes than this, all are scored whatever the percentage.
const MIN_NODES_TO_SCORE: usize = 100;

/// How many feasible nodes end a search through `searched` nodes. 0 percent is the adaptive rule.
pub(crate) fn sample_size(percent: u8, searched: usize) -> usize {
    let percent = match percent {
        0 => 50usize.saturating_sub(searched / 125).max(5),
        percent => percent.into(),
    };
    (searched * percent / 100).max(MIN_NODES_TO_SCORE)
}

impl Framework {
    /// Keeps the nodes that kube-scheduler's search through `scope` would have found first.
    pub(super) fn sample(&mut self, cluster: &Cluster, scope: &NodeSet, feasible: &mut NodeSet) {
        let percent = self.profile.percentage_of_nodes_to_score;
        let tells_nodes_apart = self.plugins.nth(ExtensionPoint::Score, 0).is_some()
            || (self.extenders.iter())
                .any(|it| it.filter_verb.is_some() || it.prioritize_verb.is_some());
        if tells_nodes_apart && percent == 100 {
            return;
        }
        let searched = scope.len();
        let wanted = if tells_nodes_apart { sample_size(percent, searched) } else { 1 };
        if wanted >= searched || feasible.len() <= wanted {
            return;
        }
        let order = cluster.search_order();
        let from_start = (0..order.len()).map(|step| (self.search_start + step) % order.len());
        let found: Vec<_> =
            from_start.filter(|at| feasible.contains(order[*at])).take(wanted).collect();
        self.search_start = found.last().map_or(0, |at| at + 1);
        *feasible = found.into_iter().map(|at| order[at]).collect();
    }
}
