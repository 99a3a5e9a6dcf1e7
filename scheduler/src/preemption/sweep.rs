//! Goes through the nodes until there are enough candidates, over as many turns as that takes.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{Candidate, NodeStatus, victims::DryRun};
use crate::{
    Attempt, NodeSet,
    framework::{Examined, pick},
};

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
        let mut nodes = NodeSet::new();
        tiers.iter().for_each(|tier| nodes.unite(tier));
        examined.retain(|(node, _)| nodes.contains(*node));
    }
    let earlier = examined.len();
    if budget.charge(30 * earlier).is_ok() {
        let mut stale: NodeSet = examined.iter().map(|(node, _)| *node).collect();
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
fn found(status: &NodeStatus) -> Option<&Candidate> {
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
    let done: NodeSet = examined.iter().map(|(node, _)| *node).collect();
    let candidates = || examined.iter().filter_map(|(_, status)| found(status));
    let (mut count, mut has_harmless) =
        (candidates().count(), candidates().any(Candidate::is_harmless));

    let in_order = tiers.iter().flat_map(|nodes| {
        let start = pick(attempt.random(), nodes.len());
        nodes.iter().skip(start).chain(nodes.iter().take(start))
    });
    for node in in_order.filter(|node| !done.contains(*node)) {
        if has_harmless && count >= enough {
            return;
        }
        let status = dry_run.examine(node).unwrap_or_else(NodeStatus::Error);
        if let Err(error) = attempt.view().charge(0) {
            // A node that takes a whole turn by itself must not keep the others from being tried.
            if !budget.has_progress() {
                examined.push((node, NodeStatus::Error(error)));
                budget.note_progress();
            }
            return;
        }
        if let Some(candidate) = found(&status) {
            count += 1;
            has_harmless |= candidate.is_harmless();
        }
        examined.push((node, status));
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
    let (view, mut has_changed) = (attempt.view(), false);
    if stale.is_empty() || view.charge(10 * examined.len()).is_err() {
        return false;
    }
    let rank = |at, status: &NodeStatus| Some(Reverse((found(status)?.harm(attempt.now()), at)));
    let mut ranked: BinaryHeap<_> =
        examined.iter().enumerate().filter_map(|(at, (_, status))| rank(at, status)).collect();
    while let Some(Reverse((_, at))) = ranked.pop()
        && let (node, status) = &mut examined[at]
        && stale.contains(*node)
    {
        let fresh = dry_run.examine(*node).unwrap_or_else(NodeStatus::Error);
        if view.charge(0).is_err() {
            return false;
        } else if fresh != *status {
            view.note_progress();
            has_changed = true;
        }
        stale.remove(*node);
        ranked.extend(rank(at, &fresh));
        *status = fresh;
    }
    has_changed
}
