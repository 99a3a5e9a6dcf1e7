//! The record of why a pod got its node, as the pod carries it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Why a pod got its node. It is the JSON in the annotation [`Self::ANNOTATION`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DecisionRecord {
    /// The name of the SchedulerProfile.
    pub profile: String,
    /// The generation of its spec that decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// How many nodes the cluster had.
    pub nodes: usize,
    /// How many of them passed the filters and were rejected by no extender. It is absent if the pod
    /// went to its nominated node, and trying the others would have taken too long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feasible: Option<usize>,
    /// How many of those were scored, if only a sample was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled: Option<usize>,
    /// What settled the choice.
    pub chosen_by: ChosenBy,
    /// The pod's node, and then the best of the others.
    pub ranking: Vec<ScoredNode>,
}

/// What settled the choice of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ChosenBy {
    /// It had the highest total.
    #[default]
    Score,
    /// It shared the highest total with others, among which it was drawn at random.
    Tie,
    /// There was no other to choose from.
    OnlyCandidate,
    /// It was held for the pod, as after a preemption, so scores played no part.
    Nomination,
    /// A reason that a later release has added.
    #[serde(other)]
    Unknown,
}

/// A node in a [`DecisionRecord`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScoredNode {
    /// Its name.
    pub node: String,
    /// The sum of its weighted scores. It is absent if scores played no part and could not be had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<i64>,
    /// The weighted scores by plugin, and those of all extenders together under `extenders`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scores: BTreeMap<String, i64>,
}

impl DecisionRecord {
    /// The key of the annotation, on the pod and on its `Scheduled` Event.
    pub const ANNOTATION: &str = "scheduling.berth.dev/decision";
    /// The JSON is always shorter than this.
    pub const MAX_BYTES: usize = 1024;

    /// The annotation's value. Where long names leave too little room, the plugins go first that
    /// tell these nodes apart the least, and then the runners-up.
    pub fn into_annotation(mut self) -> String {
        loop {
            let json = serde_json::to_string(&self).expect("a record has only strings as keys");
            if json.len() < Self::MAX_BYTES {
                return json;
            }
            if let Some(plugin) = self.least_telling_plugin() {
                self.ranking.iter_mut().for_each(|node| _ = node.scores.remove(&plugin));
            } else if self.ranking.pop().is_none() {
                return json;
            }
        }
    }

    fn least_telling_plugin(&self) -> Option<String> {
        let gap = |(plugin, own): &(&String, &i64)| {
            let scores = self.ranking.iter().filter_map(|node| node.scores.get(*plugin));
            scores.map(|score| score.abs_diff(**own)).max()
        };
        let (plugin, _) = self.ranking.first()?.scores.iter().min_by_key(gap)?;
        Some(plugin.clone())
    }
}
