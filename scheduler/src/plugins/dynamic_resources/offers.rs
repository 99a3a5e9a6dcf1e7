//! The devices that could meet each of a pod's requests on one node.

use std::{cmp::Reverse, collections::HashSet};

use smallvec::SmallVec;

use super::{
    needs::Needs,
    steps::{SearchSteps, Stop},
};
use crate::{
    NodeId, NodeSet, Symbol, View,
    cluster::Shelf,
    object::devices::{
        Amount, Device, DeviceClass, DeviceSelector, Reach, Request, ResourceClaim, ResourceSlice,
        Way,
    },
};

/// The API's limit on the devices of one claim.
pub(super) const MAX_DEVICES: usize = 32;
/// How much of an expression's worst-case cost counts as one step.
const COST_PER_STEP: u64 = 128;

/// The slices that reach some nodes.
pub(super) struct Supply<'a> {
    view: View<'a>,
    /// For each shared slice, the nodes that it reaches.
    reached: Vec<NodeSet>,
}

/// One generation of a driver's pool, as far as it reaches the node.
struct Pool<'a> {
    /// Never empty.
    shelves: SmallVec<[&'a Shelf; 2]>,
    /// A name that two of its devices have.
    duplicate: Option<&'a Symbol>,
}

pub(super) struct Offers<'a> {
    /// For each request of each claim, an offer for each way to meet it.
    pub(super) requests: Vec<Vec<Offer<'a>>>,
    /// A field that kept a matching device out.
    pub(super) unsupported: Option<Symbol>,
}

pub(super) struct Offer<'a> {
    pub(super) claim: &'a ResourceClaim,
    pub(super) request: &'a Request,
    pub(super) way: &'a Way,
    pub(super) class: &'a DeviceClass,
    /// How many devices it takes. It is 0 for all of none, which meets no request.
    pub(super) count: usize,
    /// The free devices that pass the selectors, in the order in which they are preferred.
    pub(super) candidates: Vec<Candidate<'a>>,
    /// How many of them come before the first matching device that cannot be had.
    pub(super) unbroken: usize,
}

pub(super) struct Candidate<'a> {
    pub(super) slice: &'a ResourceSlice,
    pub(super) device: &'a Device,
    /// The error that ends the search if it gets as far as this device.
    pub(super) fault: Option<String>,
}

impl<'a> Supply<'a> {
    pub(super) fn new(view: View<'a>, nodes: &NodeSet) -> Self {
        let reach = |shelf: &Shelf| {
            let mut nodes = nodes.clone();
            if let Reach::Selected(selector, _) = &shelf.slice.reach {
                view.keep_matching(selector, &mut nodes);
            }
            nodes
        };
        Self { view, reached: view.devices().stock.shared().iter().map(reach).collect() }
    }

    pub(super) fn local_to(&self, node: NodeId) -> &'a [Shelf] {
        self.view.devices().stock.local_to(&self.view.node(node).name)
    }

    /// The places, among the shared slices, of those that reach a node.
    pub(super) fn shared_with(&self, node: NodeId) -> impl Iterator<Item = usize> {
        (0..self.reached.len()).filter(move |at| self.reached[*at].contains(node))
    }

    /// By driver and name, but with the invalid ones last: they matter only if the others fall short.
    fn pools(&self, node: NodeId) -> SmallVec<[Pool<'a>; 2]> {
        let shared = self.shared_with(node).map(|at| &self.view.devices().stock.shared()[at]);
        let mut shelves: SmallVec<[_; 8]> = self.local_to(node).iter().chain(shared).collect();
        shelves.sort_unstable_by_key(|&Shelf { slice, .. }| {
            (&slice.driver, &slice.pool.name, Reverse(slice.pool.generation), &slice.name)
        });
        let same_pool = |Shelf { slice: one, .. }: &&Shelf, Shelf { slice: other, .. }: &&Shelf| {
            one.driver == other.driver && one.pool.name == other.pool.name
        };
        let mut pools: SmallVec<[_; 2]> = shelves.chunk_by(same_pool).map(Pool::newest).collect();
        pools.sort_by_key(|pool| pool.duplicate.is_some());
        pools
    }
}

impl<'a> Pool<'a> {
    fn newest(shelves: &[&'a Shelf]) -> Self {
        let is_newest = |it: &&Shelf| it.slice.pool.generation == shelves[0].slice.pool.generation;
        let shelves: SmallVec<[_; 2]> = shelves.iter().copied().take_while(is_newest).collect();
        // Within one slice, the API server has seen to it.
        let duplicate = (shelves.len() > 1).then(|| {
            let mut seen = HashSet::new();
            let devices = shelves.iter().flat_map(|shelf| &shelf.slice.devices);
            devices.map(|device| &device.id.name).find(|name| !seen.insert(*name))
        });
        Self { duplicate: duplicate.flatten(), shelves }
    }

    /// Why nobody can say what all of its devices are.
    fn uncertainty(&self) -> Option<String> {
        let ResourceSlice { driver, pool, .. } = &*self.shelves[0].slice;
        let state = if self.shelves.len() as i64 != pool.resource_slice_count {
            "being updated"
        } else {
            self.duplicate.map(|_| "invalid")?
        };
        Some(format!("resource pool {driver}/{} is currently {state}", pool.name))
    }
}

impl<'a> Offers<'a> {
    /// Begins the work on a node.
    pub(super) fn gather(
        needs: &'a Needs,
        supply: &Supply<'a>,
        node: NodeId,
        steps: &mut SearchSteps,
    ) -> Result<Self, Stop> {
        steps.begin_node();
        let pools = supply.pools(node);
        let mut offers = Self { requests: Vec::new(), unsupported: None };
        for wish in &needs.wishes {
            let (claim, mut fewest) = (&*wish.claim, 0usize);
            for (request, classes) in claim.requests.iter().zip(&wish.classes) {
                let mut ways = Vec::with_capacity(classes.len());
                for (way, class) in request.ways.iter().zip(classes) {
                    let mut offer = Offer {
                        claim,
                        request,
                        way,
                        class,
                        count: 0,
                        candidates: Vec::new(),
                        unbroken: 0,
                    };
                    let unsupported = offer.fill(&pools, supply.view, steps)?;
                    offers.unsupported = offers.unsupported.or(unsupported);
                    ways.push(offer);
                }
                fewest = fewest.saturating_add(ways.iter().map(|it| it.count).min().unwrap_or(0));
                offers.requests.push(ways);
            }
            if fewest > MAX_DEVICES {
                return Err(Stop::Fault(format!(
                    "claim {}: number of requested devices {fewest} exceeds the claim limit of \
                     {MAX_DEVICES}",
                    claim.key
                )));
            }
        }
        Ok(offers)
    }
}

impl<'a> Offer<'a> {
    /// Finds the candidates, and returns a field that kept a matching device out.
    fn fill(
        &mut self,
        pools: &[Pool<'a>],
        view: View<'_>,
        steps: &mut SearchSteps,
    ) -> Result<Option<Symbol>, Stop> {
        let wants_all = self.way.amount == Amount::All;
        if wants_all && let Some(cause) = pools.iter().find_map(Pool::uncertainty) {
            return Err(self.fault(&format!("asks for all devices, but {cause}")));
        }
        let (mut matching, mut unsupported) = (0, None);
        for (pool, shelf) in pools.iter().flat_map(|it| it.shelves.iter().map(move |s| (it, *s))) {
            for (at, device) in shelf.slice.devices.iter().enumerate() {
                let is_free = self.way.admin_access || !view.devices().ledger.is_taken(&device.id);
                if !is_free && !wants_all {
                    continue;
                }
                let fault = match self.accepts(shelf, at, steps) {
                    Ok(false) => continue,
                    Ok(true) => pool.duplicate.map(|name| {
                        format!("pool {} is invalid: duplicate device name {name}", device.id.pool)
                    }),
                    // The selector may well be right, and read what berth does not know.
                    Err(Stop::Fault(_)) if device.unsupported.is_some() => None,
                    Err(Stop::Fault(cause)) if !wants_all => Some(cause),
                    Err(stop) => return Err(stop),
                };
                matching += 1;
                if device.unsupported.is_some() {
                    unsupported = unsupported.or(device.unsupported.clone());
                } else if is_free {
                    self.candidates.push(Candidate { slice: &shelf.slice, device, fault });
                    self.unbroken += usize::from(self.candidates.len() == matching);
                }
            }
        }
        self.count = match self.way.amount {
            Amount::Exactly(count) => count,
            Amount::All => matching,
        };
        Ok(unsupported)
    }

    /// Whether the device at a place in a slice passes the class's selectors, and then the request's.
    fn accepts(&self, shelf: &Shelf, at: usize, steps: &mut SearchSteps) -> Result<bool, Stop> {
        let mut passes = |selectors: &[DeviceSelector], owner: std::fmt::Arguments<'_>| {
            for (number, selector) in selectors.iter().enumerate() {
                let accepts = match shelf.recall(selector, at) {
                    Some(accepts) => accepts,
                    None => {
                        let cost = selector.compiled().map_or(0, |it| it.cost());
                        steps.spend(1 + cost / COST_PER_STEP)?;
                        let accepts =
                            selector.accepts(&shelf.slice.devices[at]).map_err(|error| {
                                let place = format_args!("{owner}: selector #{number}");
                                Stop::Fault(format!("{place}: CEL runtime error: {error}"))
                            })?;
                        shelf.remember(selector, at, accepts);
                        accepts
                    }
                };
                if !accepts {
                    return Ok(false);
                }
            }
            Ok::<_, Stop>(true)
        };
        Ok(passes(&self.class.selectors, format_args!("class {}", self.way.class))?
            && passes(&self.way.selectors, format_args!("claim {}", self.claim.key))?)
    }

    pub(super) fn fault(&self, cause: &str) -> Stop {
        // Here kube-scheduler names an entry of `firstAvailable` without its request.
        let name = self.way.name.rsplit('/').next().unwrap_or_default();
        Stop::Fault(format!("claim {}, request {name}: {cause}", self.claim.key))
    }
}
