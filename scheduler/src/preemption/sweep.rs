//! Goes through the nodes until there are enough candidates, over as many turns as that takes.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use super::{Candidate, NodeStatus, victims::DryRun};
use crate::{
    Attempt, NodeSet,
    framework::{Examined, pick},
};

/// What the passes over a saved survey take for each of its nodes, in all of one cycle.
const STEPS_PER_SAVED_NODE: usize = 5;

/// Each of the `tiers` of nodes is gone through before the next. Nothing is returned if the turn runs out of steps.
pub(super) fn run(
    dry_run: &DryRun<'_, '_>,
    attempt: &Attempt<'_>,
    tiers: &[NodeSet],
    enough: usize,
) -> Examined {
    let budget = &attempt.view().cluster.budget;
    let (number, mut examined) = attempt.resume_survey();
    if !examined.is_empty() {
        let mut outside = examined.nodes().clone();
        tiers.iter().for_each(|tier| outside.subtract(tier));
        examined.remove(&outside);
    }
    let earlier = examined.len();
    if budget.charge(STEPS_PER_SAVED_NODE * earlier).is_ok() {
        let mut stale = examined.nodes().clone();
        go_on(dry_run, attempt, tiers, enough, &mut examined);
        // A candidate that no longer holds may leave too few.
        while refresh_best(dry_run, attempt, &mut examined, &mut stale) {
            go_on(dry_run, attempt, tiers, enough, &mut examined);
        }
    }

    if budget.check().is_err() {
        attempt.save_survey(number, std::mem::take(&mut examined));
    } else if earlier > 0 || budget.is_half_spent() || attempt.shares_survey(&examined) {
        // What is left of the turn may not do for the rest of the cycle.
        attempt.save_survey(number, examined.clone());
    }
    examined
}

/// The candidate, if it has victims.
pub(super) fn found(status: &NodeStatus) -> Option<&Candidate> {
    match status {
        NodeStatus::Candidate(candidate) if !candidate.victims().is_empty() => Some(candidate),
        _ => None,
    }
}

fn go_on(
    dry_run: &DryRun<'_, '_>,
    attempt: &Attempt<'_>,
    tiers: &[NodeSet],
    enough: usize,
    examined: &mut Examined,
) {
    let budget = &attempt.view().cluster.budget;
    let done = examined.nodes().clone();
    let candidates = || examined.iter().filter_map(|(_, status)| found(status));
    let (mut count, mut has_harmless) =
        (candidates().count(), candidates().any(Candidate::is_harmless));

    let in_order = tiers.iter().flat_map(|nodes| {
        let first = nodes.nth(pick(attempt.random(), nodes.len()));
        first.into_iter().flat_map(|first| nodes.iter_round_from(first))
    });
    for node in in_order.filter(|node| !done.contains(*node)) {
        if has_harmless && count >= enough {
            return;
        }
        let status = dry_run.examine(node).unwrap_or_else(NodeStatus::Error);
        if let Err(error) = attempt.view().charge(0) {
            // A node that takes a whole turn by itself must not keep the others from being tried.
            if !budget.has_progress() {
                examined.push(node, NodeStatus::Error(error));
                budget.note_progress();
            }
            return;
        }
        if let Some(candidate) = found(&status) {
            count += 1;
            has_harmless |= candidate.is_harmless();
        }
        examined.push(node, status);
        budget.note_progress();
    }
}

/// Examines the best candidate again for as long as it is `stale`, so that victims are chosen on the
/// cluster as it is. Returns whether a status has changed.
fn refresh_best(
    dry_run: &DryRun<'_, '_>,
    attempt: &Attempt<'_>,
    examined: &mut Examined,
    stale: &mut NodeSet,
) -> bool {
    let view = attempt.view();
    let rank = |at, status: &NodeStatus| Some(Reverse((found(status)?.harm(attempt.now()), at)));
    let ranks = |examined: &Examined| -> BinaryHeap<_> {
        examined.iter().enumerate().filter_map(|(at, (_, status))| rank(at, status)).collect()
    };
    if stale.is_empty() || view.charge(2 * examined.len()).is_err() {
        return false;
    }
    let mut best = examined.iter().enumerate().filter_map(|(at, it)| rank(at, &it.1)).max();
    // The best one mostly holds, so the others are put in order only once it has not.
    let mut ranked = None;
    while let Some(Reverse((_, at))) = best
        && let (node, status) = &examined[at]
        && stale.contains(*node)
    {
        let fresh = dry_run.examine(*node).unwrap_or_else(NodeStatus::Error);
        if view.charge(0).is_err() {
            return false;
        }
        stale.remove(*node);
        if is_same(&fresh, status) {
            break;
        }
        view.note_progress();
        let fresh_rank = rank(at, &fresh);
        examined.set_status(at, fresh);
        let others = match &mut ranked {
            None => {
                view.cluster.budget.record(10 * examined.len());
                ranked.insert(ranks(examined))
            }
            Some(others) => {
                others.extend(fresh_rank);
                others
            }
        };
        best = others.pop();
    }
    ranked.is_some()
}

/// A pod that has changed and changed back is equal, but only its latest version can be evicted.
fn is_same(one: &NodeStatus, other: &NodeStatus) -> bool {
    let [ones, others] = [one, other].map(|it| found(it).map_or(&[][..], Candidate::victims));
    one == other && ones.iter().zip(others).all(|(one, other)| Arc::ptr_eq(one, other))
}
