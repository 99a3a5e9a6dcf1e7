//! Counts verdicts, in a space that does not grow with their number.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::verdict::{Decision, DifferenceKind, Finding, Verdict};
use crate::Pod;

/// With more groups of differences than this, the smallest makes way for a new one.
const MOST_DIFFERENCES: usize = 1000;
const LONGEST_MESSAGE: usize = 1024;

/// How a profile's decisions compare with another scheduler's.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ShadowSummary {
    /// The sum of `agreed`, `sampled`, `out_of_order`, `ranked_lower`, `refused` and `would_place`.
    pub compared: u64,
    /// The node was among the profile's best, or neither scheduler has one for the pod.
    pub agreed: u64,
    /// Those of `agreed` in which scores played no part: one node fitted, or a nominated one, or none.
    pub agreed_without_choice: u64,
    /// The node ranks lower, but may have been the best of the other scheduler's sample.
    pub sampled: u64,
    /// The profile agrees if changes that were shown close together happened in another order.
    pub out_of_order: u64,
    /// Differences of the kind [`DifferenceKind::RankedLower`].
    pub ranked_lower: u64,
    /// Differences of the kind [`DifferenceKind::Refused`].
    pub refused: u64,
    /// Differences of the kind [`DifferenceKind::WouldPlace`].
    pub would_place: u64,
    /// `ranked_lower`, by the plugin that favoured the best node the most.
    pub ranked_lower_by_plugin: BTreeMap<String, u64>,
    /// `refused`, by the first plugin that rejected the node, where one did.
    pub refused_by_plugin: BTreeMap<String, u64>,
    /// Decisions that were seen and could not be compared.
    pub skipped: u64,
    /// How often the watches broke. A pod that came and went meanwhile is in no count.
    pub interruptions: u64,
    /// At most 1,000 groups of differences, the largest first.
    pub differences: Vec<Difference>,
    /// How many differences are in none of those groups.
    pub unlisted_differences: u64,
}

/// The decisions on one workload from which a profile departs in the same way.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// How it departs.
    pub kind: DifferenceKind,
    /// The pods' controller, or the pod that has none, as `namespace/Kind/name`.
    pub workload: String,
    /// The plugin that is the cause, if one is.
    pub plugin: Option<String>,
    /// How many decisions there are.
    pub count: u64,
    /// The first of them.
    pub example: Example,
}

/// One decision from which a profile departs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Example {
    /// As `namespace/name`.
    pub pod: String,
    /// The node that the other scheduler bound it to.
    pub node: Option<String>,
    /// One of the profile's best nodes, unless it refuses the pod's.
    pub best_node: Option<String>,
    /// What the profile makes of the decision.
    pub message: String,
}

impl ShadowSummary {
    pub(super) fn count(&mut self, decision: &Decision, verdict: Verdict) {
        self.compared += 1;
        match verdict {
            Verdict::Agreed { had_no_choice } => {
                self.agreed += 1;
                self.agreed_without_choice += u64::from(had_no_choice);
            }
            Verdict::Sampled => self.sampled += 1,
            Verdict::OutOfOrder => self.out_of_order += 1,
            Verdict::Differs(finding) => self.count_difference(Difference::of(decision, finding)),
        }
    }

    fn count_difference(&mut self, new: Difference) {
        let (total, by_plugin) = match new.kind {
            DifferenceKind::RankedLower => {
                (&mut self.ranked_lower, Some(&mut self.ranked_lower_by_plugin))
            }
            DifferenceKind::Refused => (&mut self.refused, Some(&mut self.refused_by_plugin)),
            DifferenceKind::WouldPlace => (&mut self.would_place, None),
        };
        *total += 1;
        if let Some((by_plugin, plugin)) = by_plugin.zip(new.plugin.clone()) {
            *by_plugin.entry(plugin).or_default() += 1;
        }

        let groups = &mut self.differences;
        if let Some(known) = groups.iter_mut().find(|known| known.key() == new.key()) {
            known.count += 1;
            return;
        }
        // The first of the smallest is the oldest, so a new workload has time to gather a count.
        if groups.len() == MOST_DIFFERENCES
            && let Some(smallest) = (0..groups.len()).min_by_key(|at| groups[*at].count)
        {
            self.unlisted_differences += groups.remove(smallest).count;
        }
        groups.push(new);
    }

    pub(super) fn sorted(mut self) -> Self {
        let differences = &mut self.differences;
        differences.sort_by(|a, b| (Reverse(a.count), a.key()).cmp(&(Reverse(b.count), b.key())));
        self
    }
}

impl Difference {
    fn of(Decision { pod, node }: &Decision, finding: Finding) -> Self {
        let Finding { kind, plugin, best_node, mut message } = finding;
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        message.shrink_to_fit();
        let example = Example {
            pod: pod.key.to_string(),
            node: node.as_ref().map(ToString::to_string),
            best_node: best_node.map(|node| node.to_string()),
            message,
        };
        let plugin = plugin.map(|plugin| plugin.to_string());
        Self { kind, workload: workload_of(pod), plugin, count: 1, example }
    }

    fn key(&self) -> (DifferenceKind, &str, Option<&str>) {
        (self.kind, &self.workload, self.plugin.as_deref())
    }
}

fn workload_of(pod: &Pod) -> String {
    let owner = pod.owner.as_ref().map(|owner| (owner.kind.as_str(), owner.name.as_str()));
    let (kind, name) = owner.map_or(("Pod", pod.name()), |owner| {
        berth_crds::shared::top_controller(owner, |label| pod.labels.get(label))
    });
    format!("{}/{kind}/{name}", pod.namespace())
}
