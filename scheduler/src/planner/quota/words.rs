//! What a waiting pod is told about its queue.

use super::allowance::Awaited;
use crate::{
    cluster::{Claimant, QuotaId, Quotas},
    text::listed,
};

const MAX_RESOURCES: usize = 4;
const MAX_QUEUES: usize = 3;

/// What a unit waits for, unless that is room, and how its quota stands among the [`foremost`].
pub(super) fn explain_wait(
    claimant: &Claimant<'_>,
    awaited: Awaited,
    quotas: &Quotas,
    foremost: &[QuotaId],
) -> String {
    let (queue, counted) = (&claimant.account().name, &quotas.counted);
    let subject = if claimant.is_gang() { "The gang" } else { "The pod" };
    let asked = |resource| counted.in_words(resource, claimant.demand.get(resource));
    let usage = usage(claimant, awaited, quotas);
    match awaited {
        Awaited::Room => [usage, ahead(claimant, quotas, foremost)].join(" "),
        Awaited::Limit(resource) => format!(
            "{subject} asks for {}, which would take queue {queue} over its limit. {usage}",
            asked(resource)
        ),
        Awaited::Others(resource) => format!(
            "{subject} asks for {}, but the pods that are ahead of it would use up the limit of \
             queue {queue}, so no node should be added for it. {usage}",
            asked(resource)
        ),
    }
}

/// The same for a unit that has not been tried.
pub(crate) fn describe_quota(
    claimant: &Claimant<'_>,
    quotas: &Quotas,
    waiting: impl Iterator<Item = QuotaId>,
) -> String {
    let awaited = claimant.over_limit(&[]).map_or(Awaited::Room, Awaited::Limit);
    explain_wait(claimant, awaited, quotas, &foremost(quotas, waiting))
}

fn usage(claimant: &Claimant<'_>, awaited: Awaited, quotas: &Quotas) -> String {
    let (account, counted) = (claimant.account(), &quotas.counted);
    let resources: Vec<_> = match awaited {
        Awaited::Limit(resource) | Awaited::Others(resource) => vec![resource],
        Awaited::Room => {
            // Borrowing one resource makes the pod a borrower, whichever it asks for.
            let is_borrowed =
                |at| account.guaranteed.get(at).is_some_and(|it| account.used().get(at) > it);
            let matters = |at: &usize| claimant.demand.get(*at) > 0 || is_borrowed(*at);
            (0..counted.resources().len()).filter(matters).take(MAX_RESOURCES).collect()
        }
    };
    let held = claimant.held_for_gangs();
    let of_resource = |at: usize| {
        let bounds = [("guaranteed", &account.guaranteed), ("limit", &account.limit)];
        let bounds =
            bounds.map(|(word, it)| Some([word, &counted.amount(at, it.get(at)?)].join(" ")));
        let (used, bounds) =
            (counted.in_words(at, account.used().get(at)), bounds.into_iter().flatten());
        let held = (held.get(at) > 0).then(|| counted.amount(at, held.get(at)));
        let held = held.map(|it| format!("{it} more held for a gang that has waited long"));
        match Vec::from_iter(bounds.chain(held)).join(", ") {
            bounds if bounds.is_empty() => used,
            bounds => format!("{used} ({bounds})"),
        }
    };
    match resources.is_empty() {
        true => format!("It is in queue {}.", account.name),
        false => format!(
            "Queue {} uses {}.",
            account.name,
            listed(resources.into_iter().map(of_resource))
        ),
    }
}

/// Those of the quotas that any pod could be told of as being ahead of it.
pub(super) fn foremost(quotas: &Quotas, waiting: impl Iterator<Item = QuotaId>) -> Vec<QuotaId> {
    let mut foremost: Vec<_> = waiting.map(|id| (quotas.share(id), id)).collect();
    // One more than are named tells whether there are others.
    if foremost.len() > MAX_QUEUES + 1 {
        foremost.select_nth_unstable(MAX_QUEUES);
        foremost.truncate(MAX_QUEUES + 1);
    }
    foremost.sort_unstable();
    foremost.into_iter().map(|(_, id)| id).collect()
}

fn ahead(claimant: &Claimant<'_>, quotas: &Quotas, foremost: &[QuotaId]) -> String {
    let own = quotas.share(claimant.quota);
    let mut ahead = Vec::from_iter(foremost.iter().filter(|id| quotas.share(**id) < own));
    let has_more = ahead.len() > MAX_QUEUES;
    ahead.truncate(MAX_QUEUES);
    // By name, so that the message does not change whenever two of them swap places.
    ahead.sort_unstable();
    let names = ahead.iter().map(|id| quotas.account(**id).name.as_str());
    let names = listed(names.chain(has_more.then_some("others")));
    match ahead.len() {
        0 => "No other queue is ahead of it.".into(),
        1 => format!("Queue {names} has a lower share, and is ahead of it."),
        _ => format!("Queues {names} have lower shares, and are ahead of it."),
    }
}
