//! Picks devices for all of a pod's requests together.
//!
//! The search is depth first, in the order of claims, requests, subrequests and candidates, and the
//! first solution wins. Within a request it tries each set of devices once, not each ordering of
//! it, and it leaves a branch as soon as too few devices remain.

use std::{collections::HashSet, ptr};

use super::{
    candidates::{Alternative, Candidate, MAX_DEVICES, NodeCandidates},
    steps::{SearchError, SearchSteps},
    supply::covers,
};
use crate::object::devices::{AllocationMode, Amount, Constraint};

#[derive(Clone, Copy)]
pub(super) struct Pick<'a> {
    pub(super) alternative: &'a Alternative<'a>,
    pub(super) candidate: &'a Candidate<'a>,
}

/// The devices for every request, in the order of the requests, if there are any.
pub(super) fn run<'a>(
    on_node: &'a NodeCandidates<'a>,
    steps: &mut SearchSteps,
) -> Result<Option<Vec<Pick<'a>>>, SearchError> {
    // Giving up early would hide a broken selector or constraint behind a plain lack of devices.
    let may_fail = |alternative: &Alternative<'_>| {
        alternative.subrequest.mode == AllocationMode::All
            && !alternative.claim.constraints.is_empty()
            || alternative.candidates.iter().any(|candidate| candidate.error.is_some())
    };
    let prunes = !on_node.requests.iter().flatten().any(may_fail);
    if prunes && has_too_few_devices(on_node) {
        return Ok(None);
    }
    let remaining = on_node.remaining.clone();
    steps.spend(remaining.len())?;
    let mut search = Search { on_node, prunes, picks: Vec::new(), remaining, steps };
    Ok(search.meet(0)?.then_some(search.picks))
}

/// Whether one request, or all together, ask for more devices than there are.
fn has_too_few_devices(on_node: &NodeCandidates<'_>) -> bool {
    let mut exclusive = 0;
    for alternatives in &on_node.requests {
        let possible =
            alternatives.iter().filter(|it| (1..=it.candidates.len()).contains(&it.count));
        let unshared = |it: &Alternative<'_>| {
            let shared = it.candidates.iter().filter(|it| it.device.is_shared).count();
            if it.subrequest.admin_access { 0 } else { it.count.saturating_sub(shared) }
        };
        match possible.map(unshared).min() {
            Some(fewest) => exclusive += fewest,
            None => return true,
        }
    }
    let candidates =
        on_node.requests.iter().flatten().flat_map(|alternative| &alternative.candidates);
    on_node.requests.len() > 1
        && candidates.map(|it| &it.device.id).collect::<HashSet<_>>().len() < exclusive
}

struct Search<'a, 'b> {
    on_node: &'a NodeCandidates<'a>,
    prunes: bool,
    picks: Vec<Pick<'a>>,
    /// What the picks leave of counters and capacities.
    remaining: Vec<Amount>,
    steps: &'b mut SearchSteps,
}

impl<'a> Search<'a, '_> {
    /// Meets this request and the later ones, or leaves the picks as they were.
    fn meet(&mut self, request: usize) -> Result<bool, SearchError> {
        let Some(alternatives) = self.on_node.requests.get(request) else { return Ok(true) };
        for alternative in alternatives {
            self.steps.spend(2)?;
            let remaining = MAX_DEVICES - self.picks_for(alternative).count();
            if !(1..=remaining).contains(&alternative.count) {
                continue;
            }
            let is_met = match alternative.subrequest.mode {
                AllocationMode::Exactly(count) => {
                    self.pick(request, alternative, &alternative.candidates, count)?
                }
                AllocationMode::All => self.pick_all(request, alternative)?,
            };
            if is_met {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Picks `count` more of `rest`, and goes on to the next request.
    fn pick(
        &mut self,
        request: usize,
        alternative: &'a Alternative<'a>,
        rest: &'a [Candidate<'a>],
        count: usize,
    ) -> Result<bool, SearchError> {
        if count == 0 {
            return self.meet(request + 1);
        }
        if self.prunes && count > 1 && !self.has_at_least(count, alternative, rest)? {
            return Ok(false);
        }
        for (at, candidate) in rest.iter().enumerate() {
            let pick = Pick { alternative, candidate };
            self.spend_on(pick)?;
            if !self.is_free(pick) {
                continue;
            }
            if let Some(cause) = &candidate.error {
                return Err(SearchError::Failed(cause.clone()));
            }
            if self.meets_constraints(pick) {
                self.push(pick);
                if self.pick(request, alternative, &rest[at + 1..], count - 1)? {
                    return Ok(true);
                }
                self.pop();
            }
        }
        Ok(false)
    }

    fn pick_all(
        &mut self,
        request: usize,
        alternative: &'a Alternative<'a>,
    ) -> Result<bool, SearchError> {
        let before = self.picks.len();
        for candidate in &alternative.candidates[..alternative.usable_prefix] {
            let pick = Pick { alternative, candidate };
            self.spend_on(pick)?;
            if !self.is_free(pick) {
                break;
            }
            if !self.meets_constraints(pick) {
                return Err(alternative.error(&format!(
                    "cannot add device {} because a claim constraint would not be satisfied",
                    pick.candidate.device.id
                )));
            }
            self.push(pick);
        }
        let is_met = self.picks.len() - before == alternative.count && self.meet(request + 1)?;
        while !is_met && self.picks.len() > before {
            self.pop();
        }
        Ok(is_met)
    }

    fn has_at_least(
        &mut self,
        count: usize,
        alternative: &'a Alternative<'a>,
        rest: &'a [Candidate<'a>],
    ) -> Result<bool, SearchError> {
        let mut found = 0;
        for candidate in rest {
            let pick = Pick { alternative, candidate };
            self.spend_on(pick)?;
            found += usize::from(self.is_free(pick) && self.meets_constraints(pick));
            if found == count {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Trying a device compares it with the picks so far, and again for each constraint.
    fn spend_on(&mut self, Pick { alternative, candidate }: Pick<'_>) -> Result<(), SearchError> {
        let (picks, draws) =
            (self.picks.len(), candidate.counters.len() + candidate.capacity.len());
        let checks = alternative.claim.constraints.iter().map(|it| {
            let per_pick = it.requests.len() + if it.is_distinct { 16 } else { 0 };
            3 + per_pick * picks.min(MAX_DEVICES) / 16
        });
        self.steps.spend(2 + picks / 8 + draws / 2 + checks.sum::<usize>())
    }

    fn push(&mut self, pick: Pick<'a>) {
        for (index, amount) in self.draws(pick.candidate).into_iter().flatten() {
            self.remaining[*index] -= *amount;
        }
        self.picks.push(pick);
    }

    fn pop(&mut self) {
        let Some(pick) = self.picks.pop() else { return };
        for (index, amount) in self.draws(pick.candidate).into_iter().flatten() {
            self.remaining[*index] += *amount;
        }
    }

    /// What picking a candidate next takes. Only a device's first share takes its counters.
    fn draws<'c>(&self, candidate: &'c Candidate<'_>) -> [&'c [(usize, Amount)]; 2] {
        let has_share = candidate.device.is_shared
            && self.picks.iter().any(|it| it.candidate.device.id == candidate.device.id);
        [if has_share { &[] } else { &candidate.counters }, &candidate.capacity]
    }

    /// The picks so far for an alternative's claim. Claims are met in order, so these are the last
    /// picks.
    fn picks_for(&self, alternative: &Alternative<'_>) -> impl Iterator<Item = &Pick<'a>> {
        self.picks
            .iter()
            .rev()
            .take_while(|pick| ptr::eq(pick.alternative.claim, alternative.claim))
    }

    /// Admin access may take a device that an earlier claim has, but as in kube-scheduler an ordinary
    /// request avoids every earlier pick. No claim has a device twice unless it is made for sharing.
    fn is_free(&self, Pick { alternative, candidate }: Pick<'_>) -> bool {
        let mut users =
            self.picks.iter().filter(|it| it.candidate.device.id == candidate.device.id);
        let is_apart = |it: &Pick<'_>| {
            !ptr::eq(it.alternative.claim, alternative.claim) && alternative.subrequest.admin_access
        };
        (candidate.device.is_shared || users.all(is_apart))
            && self.draws(candidate).into_iter().all(|draws| covers(&self.remaining, draws))
    }

    /// Whether a pick meets its claim's constraints, as the earlier ones do.
    fn meets_constraints(&self, Pick { alternative, candidate }: Pick<'_>) -> bool {
        let binds = |constraint: &Constraint, alternative: &Alternative<'_>| {
            alternative.request.is_among(alternative.subrequest, &constraint.requests)
        };
        alternative.claim.constraints.iter().filter(|it| binds(it, alternative)).all(|constraint| {
            let value = candidate.device.attribute(&constraint.attribute);
            let earlier =
                self.picks_for(alternative).filter(|it| binds(constraint, it.alternative));
            let mut values = earlier.map(|it| it.candidate.device.attribute(&constraint.attribute));
            value.is_some()
                && match constraint.is_distinct {
                    true => values.all(|other| other != value),
                    false => values.next().is_none_or(|other| other == value),
                }
        })
    }
}
