//! Records why a cycle chose its node, for a profile that asks for that.
//!
//! The choice itself is made on cached totals, and knows no runner-up. So once it is made, the same
//! nodes are scored again plugin by plugin. Nothing here can change the choice or fail the attempt.

use std::cmp::Reverse;

use berth_crds::{ChosenBy, DecisionRecord, ScoredNode};

use super::{Candidates, Cycle};
use crate::framework::{CycleError, CycleInput, Record};
use crate::{
    NodeId,
    budget::{STEPS_PER_TURN, scaled},
};

/// The winner and two runners-up.
const NODES_NAMED: usize = 3;
/// Stands for all extenders among the plugins' names, which begin with a capital.
const EXTENDERS: &str = "extenders";

impl Cycle<'_> {
    pub(super) fn record(&mut self, chosen: NodeId, candidates: &Candidates) -> Option<Record> {
        let (profile, cluster) = (&self.framework.profile, self.cluster);
        if !profile.explain.placements || self.input.pod.annotations_are_full {
            return None;
        }
        let mut record = DecisionRecord::default();
        (record.profile, record.generation) = match &profile.source {
            Some((name, generation)) => (name.clone(), Some(*generation)),
            None => (profile.scheduler_name.clone(), None),
        };
        (record.nodes, record.feasible) = (cluster.node_count(), candidates.feasible);
        record.sampled = Some(candidates.nodes.len()).filter(|it| Some(*it) < candidates.feasible);
        record.chosen_by = match candidates.feasible {
            None => ChosenBy::Nomination,
            Some(_) if candidates.nodes.has_several() => ChosenBy::Score,
            Some(_) => ChosenBy::OnlyCandidate,
        };

        // The work lengthens the turn, or it could be the reason for which an attempt is given up.
        let (budget, turn) = (&cluster.budget, scaled(STEPS_PER_TURN, cluster.node_count()));
        let (ranked, steps) =
            budget.apart(turn / 2, || (self.rank(chosen, candidates, &mut record), budget.spent()));
        budget.with_extra(turn, || budget.record(steps as usize));
        if ranked.is_err() {
            record.ranking = vec![self.unscored(chosen)];
        }
        Some(record.into_annotation().into())
    }

    fn rank(
        &mut self,
        chosen: NodeId,
        candidates: &Candidates,
        record: &mut DecisionRecord,
    ) -> Result<(), CycleError> {
        let (cluster, replies) = (self.cluster, self.input.replies);
        let mut nodes = candidates.nodes.clone();
        if candidates.feasible.is_none() {
            nodes = self.unrejected()?;
            cluster.budget.check()?;
            record.feasible = Some(nodes.len());
        }
        // The plugins have been timed once already.
        let input = CycleInput { timer: None, ..*self.input };
        let by_plugin = self.framework.scores_by_plugin(cluster, &input, &nodes)?;
        cluster.budget.charge(nodes.len() * (2 + by_plugin.len()) / 4)?;

        let extenders = replies.filter(|replies| replies.has_scores());
        let given = |node| extenders.map(|replies| replies.score(&cluster.node(node).name));
        let totals = nodes.iter().enumerate().map(|(at, node)| {
            let own: i64 = by_plugin.iter().map(|(_, scores)| i64::from(scores[at])).sum();
            (node != chosen, Reverse(own.saturating_add(given(node).unwrap_or(0))), at, node)
        });
        let mut best: Vec<_> = totals.collect();
        if best.len() > NODES_NAMED {
            best.select_nth_unstable_by_key(NODES_NAMED, |(lost, total, at, _)| {
                (*lost, *total, *at)
            });
            best.truncate(NODES_NAMED);
        }
        best.sort_unstable_by_key(|(lost, total, at, _)| (*lost, *total, *at));
        if let ([(_, first, ..), (_, second, ..), ..], ChosenBy::Score) = (&*best, record.chosen_by)
            && first == second
        {
            record.chosen_by = ChosenBy::Tie;
        }

        let plugins = &self.framework.plugins;
        let describe = |(_, Reverse(total), at, node): (bool, Reverse<i64>, usize, NodeId)| {
            let mut scored = self.unscored(node);
            scored.total = Some(total);
            let own =
                by_plugin.iter().map(|(id, it)| (plugins.name(*id).to_string(), it[at].into()));
            scored.scores = own.chain(given(node).map(|score| (EXTENDERS.into(), score))).collect();
            scored
        };
        record.ranking = best.into_iter().map(describe).collect();
        Ok(())
    }

    fn unscored(&self, node: NodeId) -> ScoredNode {
        let mut scored = ScoredNode::default();
        scored.node = self.cluster.node(node).name.to_string();
        scored
    }
}
