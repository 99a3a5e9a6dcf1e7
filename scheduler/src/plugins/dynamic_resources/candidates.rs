//! The devices that could meet each of a pod's requests on one node.

use std::fmt;

use super::{
    claims::UnallocatedClaim,
    pools::{Flaw, Pool, ReachableSlices, STEPS_PER_DEVICE},
    selection::{SelectorError, Subject},
    steps::{SearchError, SearchSteps},
    supply::{Draws, Supply, covers},
};
use crate::{
    Behavior, NodeId, Symbol, Taint, View,
    object::devices::{
        AllocationMode, Amount, Device, DeviceClass, Request, ResourceClaim, ResourceSlice,
        Subrequest,
    },
};

/// The API's limit on the devices of one claim.
pub(super) const MAX_DEVICES: usize = 32;
const STEPS_PER_SUBREQUEST: usize = 30;
const STEPS_PER_MESSAGE: usize = 30;

#[derive(Default)]
pub(super) struct NodeCandidates<'a> {
    /// For each request of each claim, an alternative for each of its subrequests.
    pub(super) requests: Vec<Vec<Alternative<'a>>>,
    /// What the candidates' draws are taken from.
    pub(super) remaining: Vec<Amount>,
    /// A field that kept a matching device out.
    pub(super) unsupported: Option<Symbol>,
    /// Whether an invalid pool was passed over.
    pub(super) skipped_invalid: bool,
}

/// One subrequest, with the devices that could meet it.
pub(super) struct Alternative<'a> {
    pub(super) claim: &'a ResourceClaim,
    pub(super) request: &'a Request,
    pub(super) subrequest: &'a Subrequest,
    pub(super) class: &'a DeviceClass,
    /// How many devices it takes. It is 0 if it asks for all and none matches, and then it cannot
    /// be met.
    pub(super) count: usize,
    /// The free devices that pass the selectors, in the order in which they are preferred.
    pub(super) candidates: Vec<Candidate<'a>>,
    /// How many of them come before the first matching device that cannot be had.
    pub(super) usable_prefix: usize,
    /// A taint that kept a free, matching device out.
    pub(super) barred_by: Option<&'a Taint>,
}

pub(super) struct Candidate<'a> {
    pub(super) slice: &'a ResourceSlice,
    pub(super) device: &'a Device,
    /// What it takes from counters, once for all of its shares.
    pub(super) counters: Draws,
    /// What this share of it takes from each of its capacities.
    pub(super) capacity: Draws,
    /// The error that ends the search if it gets as far as this device.
    pub(super) error: Option<String>,
}

/// The work on one node.
struct Gathering<'a, 'b> {
    view: View<'a>,
    pools: &'b [Pool<'a>],
    steps: &'b mut SearchSteps,
    supply: Supply<'a>,
    found: NodeCandidates<'a>,
}

impl<'a> NodeCandidates<'a> {
    pub(super) fn gather(
        claims: &'a [UnallocatedClaim],
        slices: &ReachableSlices<'a>,
        node: NodeId,
        steps: &mut SearchSteps,
    ) -> Result<Self, SearchError> {
        let (view, pools) = (slices.view, &slices.pools(node, steps)?);
        let (supply, found) = Default::default();
        let mut gathering = Gathering { view, pools, steps, supply, found };
        let outcome = claims.iter().try_for_each(|claim| gathering.add(claim));
        // After an interruption the same search comes again, and needs all that it has learnt.
        if !gathering.steps.is_interrupted_by(&outcome) {
            pools.iter().flat_map(|pool| &pool.entries).for_each(|entry| entry.matches.trim());
        }
        outcome.map(|()| Self { remaining: gathering.supply.remaining, ..gathering.found })
    }
}

impl<'a> Gathering<'a, '_> {
    fn add(&mut self, unallocated: &'a UnallocatedClaim) -> Result<(), SearchError> {
        let (claim, mut fewest) = (&*unallocated.claim, 0usize);
        for (request, classes) in claim.requests.iter().zip(&unallocated.classes) {
            let mut alternatives = Vec::with_capacity(classes.len());
            for (subrequest, class) in request.subrequests.iter().zip(classes) {
                let mut alternative = Alternative {
                    claim,
                    request,
                    subrequest,
                    class,
                    count: 0,
                    candidates: Vec::new(),
                    usable_prefix: 0,
                    barred_by: None,
                };
                self.fill(&mut alternative)?;
                alternatives.push(alternative);
            }
            fewest =
                fewest.saturating_add(alternatives.iter().map(|it| it.count).min().unwrap_or(0));
            self.found.requests.push(alternatives);
        }
        // Nodes that offer an extended resource themselves may well have that much of it.
        if fewest > MAX_DEVICES && claim.made_for.is_none() {
            return Err(SearchError::Failed(format!(
                "claim {}: number of requested devices {fewest} exceeds the claim limit of \
                 {MAX_DEVICES}",
                claim.key
            )));
        }
        Ok(())
    }

    fn fill(&mut self, alternative: &mut Alternative<'a>) -> Result<(), SearchError> {
        self.steps.spend(STEPS_PER_SUBREQUEST + self.pools.len())?;
        let mode = alternative.subrequest.mode;
        for pool in self.pools {
            if !pool.is_complete || pool.flaw.is_some() {
                if mode == AllocationMode::All {
                    let (pool, is_invalid) = (pool.id.clone(), pool.is_complete);
                    return Err(SearchError::UnknownPool { pool, is_invalid });
                } else if self.view.release().has(Behavior::SkipsUnusablePools) {
                    self.found.skipped_invalid |= pool.flaw.is_some();
                    continue;
                }
            }
            for &(entry, at) in &pool.devices {
                self.consider(Subject { entry, at, view: self.view }, pool, alternative)?;
            }
        }
        if let AllocationMode::Exactly(count) = mode {
            alternative.count = count;
        }
        Ok(())
    }

    /// Counts a device if it matches, and makes it a candidate if it can also be had.
    fn consider(
        &mut self,
        subject: Subject<'a>,
        pool: &Pool<'a>,
        alternative: &mut Alternative<'a>,
    ) -> Result<(), SearchError> {
        self.steps.spend(STEPS_PER_DEVICE)?;
        let (view, subrequest) = (self.view, alternative.subrequest);
        let (slice, device) = (&*subject.entry.slice, subject.device());
        let usage = view.usage_of(&device.id);
        let has_shares = device.is_shared && usage.is_some_and(|it| it.is_only_shared());
        let is_free = subrequest.admin_access || usage.is_none() || has_shares;
        let wants_all = subrequest.mode == AllocationMode::All;
        if !is_free && !wants_all {
            return Ok(());
        }
        let error = match (alternative.accepts(subject, self.steps)?, pool.flaw) {
            (Ok(false), _) => return Ok(()),
            (Ok(true), Some(Flaw::DuplicateDevice(name))) => {
                Some(format!("pool {} is invalid: duplicate device name {name}", pool.id.name))
            }
            (Ok(true), _) => None,
            // The selector may have failed only because it reads a field that berth does not know,
            // so the device is reported as unsupported instead.
            (Err(_), _) if device.unsupported.is_some() => None,
            (Err(cause), _) if wants_all => return Err(SearchError::Failed(cause)),
            (Err(cause), _) => Some(cause),
        };
        let capacity = self.supply.capacity_draws(device, subrequest, view, self.steps)?;
        let Some(capacity) = capacity else { return Ok(()) };
        alternative.count += 1;

        if !is_free || device.unsupported.is_some() {
            self.found.unsupported = self.found.unsupported.take().or(device.unsupported.clone());
            return Ok(());
        }
        if let Some(taint) = subject.barring_taint(subrequest, self.steps)? {
            alternative.barred_by.get_or_insert(taint);
            return Ok(());
        }
        // The first share of a device has taken its counters for all others.
        let counters = if has_shares {
            Some(Draws::new())
        } else {
            self.supply.counter_draws(pool, slice, device, view, self.steps)?
        };
        if let Some(counters) = counters.filter(|it| covers(&self.supply.remaining, it)) {
            alternative.candidates.push(Candidate { slice, device, counters, capacity, error });
            alternative.usable_prefix +=
                usize::from(alternative.candidates.len() == alternative.count);
        }
        Ok(())
    }
}

impl Alternative<'_> {
    /// Whether a device passes the class's selectors, and then the request's, or why one fails.
    fn accepts(
        &self,
        subject: Subject<'_>,
        steps: &mut SearchSteps,
    ) -> Result<Result<bool, String>, SearchError> {
        let owners: [(_, _, &dyn fmt::Display); 2] = [
            (&self.class.selectors, "class", &self.subrequest.class),
            (&self.subrequest.selectors, "claim", &self.claim.key),
        ];
        for (selectors, kind, name) in owners {
            match subject.passes(selectors, steps)? {
                Ok(true) => {}
                Ok(false) => return Ok(Ok(false)),
                Err(SelectorError(number, error)) => {
                    steps.spend(STEPS_PER_MESSAGE)?;
                    let place = format_args!("{kind} {name}: selector #{number}");
                    return Ok(Err(format!("{place}: CEL runtime error: {error}")));
                }
            }
        }
        Ok(Ok(true))
    }

    pub(super) fn error(&self, cause: &str) -> SearchError {
        // Here kube-scheduler names an entry of `firstAvailable` without its request.
        let name = self.subrequest.name.rsplit('/').next().unwrap_or_default();
        SearchError::Failed(format!("claim {}, request {name}: {cause}", self.claim.key))
    }
}
