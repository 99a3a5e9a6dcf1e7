//! Picks devices for all of a pod's requests together.
//!
//! The search is depth first, in the order of claims, requests, ways and candidates, and the first
//! solution wins. Within a request it tries each set of devices once, not each ordering of it, and it
//! leaves a branch as soon as too few devices remain.

use std::{collections::HashSet, ptr};

use super::{
    offers::{Candidate, MAX_DEVICES, Offer, Offers},
    steps::{SearchSteps, Stop},
};
use crate::object::devices::{Amount, Constraint};

#[derive(Clone, Copy)]
pub(super) struct Pick<'a> {
    pub(super) offer: &'a Offer<'a>,
    pub(super) candidate: &'a Candidate<'a>,
}

/// The devices for every request, in the order of the requests, if there are any.
pub(super) fn run<'a>(
    offers: &'a Offers<'a>,
    steps: &mut SearchSteps,
) -> Result<Option<Vec<Pick<'a>>>, Stop> {
    // Giving up early would hide a broken selector or constraint behind a plain lack of devices.
    let may_fault = |offer: &Offer<'_>| {
        offer.way.amount == Amount::All && !offer.claim.constraints.is_empty()
            || offer.candidates.iter().any(|candidate| candidate.fault.is_some())
    };
    let prunes = !offers.requests.iter().flatten().any(may_fault);
    if prunes && is_hopeless(offers) {
        return Ok(None);
    }
    let mut search = Search { offers, prunes, picks: Vec::new(), steps };
    Ok(search.meet(0)?.then_some(search.picks))
}

/// Whether one request, or all together, ask for more devices than there are.
fn is_hopeless(offers: &Offers<'_>) -> bool {
    let mut exclusive = 0;
    for ways in &offers.requests {
        let possible = ways.iter().filter(|it| (1..=it.candidates.len()).contains(&it.count));
        match possible.map(|it| if it.way.admin_access { 0 } else { it.count }).min() {
            Some(fewest) => exclusive += fewest,
            None => return true,
        }
    }
    let candidates = offers.requests.iter().flatten().flat_map(|offer| &offer.candidates);
    offers.requests.len() > 1
        && candidates.map(|it| &it.device.id).collect::<HashSet<_>>().len() < exclusive
}

struct Search<'a, 'b> {
    offers: &'a Offers<'a>,
    prunes: bool,
    picks: Vec<Pick<'a>>,
    steps: &'b mut SearchSteps,
}

impl<'a> Search<'a, '_> {
    /// Meets this request and the later ones, or leaves the picks as they were.
    fn meet(&mut self, request: usize) -> Result<bool, Stop> {
        let Some(ways) = self.offers.requests.get(request) else { return Ok(true) };
        for offer in ways {
            self.steps.spend(1)?;
            let room = MAX_DEVICES - self.picks_for(offer).count();
            if !(1..=room).contains(&offer.count) {
                continue;
            }
            let is_met = match offer.way.amount {
                Amount::Exactly(count) => self.pick(request, offer, &offer.candidates, count)?,
                Amount::All => self.pick_all(request, offer)?,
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
        offer: &'a Offer<'a>,
        rest: &'a [Candidate<'a>],
        count: usize,
    ) -> Result<bool, Stop> {
        if count == 0 {
            return self.meet(request + 1);
        }
        if self.prunes && count > 1 && !self.has_at_least(count, offer, rest)? {
            return Ok(false);
        }
        for (at, candidate) in rest.iter().enumerate() {
            self.steps.spend(1)?;
            let pick = Pick { offer, candidate };
            if !self.is_free(pick) {
                continue;
            }
            if let Some(cause) = &candidate.fault {
                return Err(Stop::Fault(cause.clone()));
            }
            if self.agrees(pick) {
                self.picks.push(pick);
                if self.pick(request, offer, &rest[at + 1..], count - 1)? {
                    return Ok(true);
                }
                self.picks.pop();
            }
        }
        Ok(false)
    }

    fn pick_all(&mut self, request: usize, offer: &'a Offer<'a>) -> Result<bool, Stop> {
        self.steps.spend(offer.count as u64)?;
        let before = self.picks.len();
        for candidate in &offer.candidates[..offer.unbroken] {
            let pick = Pick { offer, candidate };
            if !self.is_free(pick) {
                break;
            }
            if !self.agrees(pick) {
                return Err(offer.fault(&format!(
                    "cannot add device {} because a claim constraint would not be satisfied",
                    pick.candidate.device.id
                )));
            }
            self.picks.push(pick);
        }
        let is_met = self.picks.len() - before == offer.count && self.meet(request + 1)?;
        if !is_met {
            self.picks.truncate(before);
        }
        Ok(is_met)
    }

    fn has_at_least(
        &mut self,
        count: usize,
        offer: &'a Offer<'a>,
        rest: &'a [Candidate<'a>],
    ) -> Result<bool, Stop> {
        let picks = rest.iter().map(|candidate| Pick { offer, candidate }).enumerate();
        let last = picks.filter(|(_, it)| self.is_free(*it) && self.agrees(*it)).nth(count - 1);
        self.steps.spend(last.map_or(rest.len(), |(at, _)| at) as u64)?;
        Ok(last.is_some())
    }

    /// The picks so far for the claim of an offer, which are the latest.
    fn picks_for(&self, offer: &Offer<'_>) -> impl Iterator<Item = &Pick<'a>> {
        self.picks.iter().rev().take_while(|pick| ptr::eq(pick.offer.claim, offer.claim))
    }

    /// Admin access shares a device with other claims, but no claim has one twice.
    fn is_free(&self, Pick { offer, candidate }: Pick<'_>) -> bool {
        self.picks.iter().filter(|it| it.candidate.device.id == candidate.device.id).all(|it| {
            !ptr::eq(it.offer.claim, offer.claim)
                && (it.offer.way.admin_access || offer.way.admin_access)
        })
    }

    /// Whether a pick meets its claim's constraints, as the earlier ones do.
    fn agrees(&self, Pick { offer, candidate }: Pick<'_>) -> bool {
        let binds = |constraint: &Constraint, offer: &Offer<'_>| {
            offer.request.is_among(offer.way, &constraint.requests)
        };
        offer.claim.constraints.iter().filter(|it| binds(it, offer)).all(|constraint| {
            let value = candidate.device.attribute(&constraint.attribute);
            let earlier = self.picks_for(offer).find(|it| binds(constraint, it.offer));
            value.is_some()
                && earlier
                    .is_none_or(|it| it.candidate.device.attribute(&constraint.attribute) == value)
        })
    }
}
