//! The devices that could meet each of a pod's requests on one node.

use std::{cmp::Reverse, collections::HashSet};

use smallvec::SmallVec;

use super::{
    claims::UnallocatedClaim,
    steps::{SearchError, SearchSteps},
};
use crate::{
    NodeId, NodeSet, PluginError, Symbol, View,
    cluster::SliceEntry,
    object::devices::{
        AllocationMode, Device, DeviceClass, DeviceSelector, Reach, Request, ResourceClaim,
        ResourceSlice, Subrequest,
    },
};

/// The API's limit on the devices of one claim.
pub(super) const MAX_DEVICES: usize = 32;
const STEPS_PER_NODE: usize = 10;
const STEPS_PER_SLICE: usize = 20;
const STEPS_PER_SUBREQUEST: usize = 30;
const STEPS_PER_DEVICE: usize = 4;
/// For looking up what a selector has said of a device.
const STEPS_PER_MATCH: usize = 2;

/// The slices that reach some nodes.
pub(super) struct ReachableSlices<'a> {
    view: View<'a>,
    /// For each shared slice, the nodes that it reaches.
    reached: Vec<NodeSet>,
}

/// One generation of a driver's pool, as far as it reaches the node.
struct Pool<'a> {
    /// Never empty.
    entries: SmallVec<[&'a SliceEntry; 2]>,
    /// A name that two of its devices have.
    duplicate: Option<&'a Symbol>,
}

pub(super) struct NodeCandidates<'a> {
    /// For each request of each claim, an alternative for each of its subrequests.
    pub(super) requests: Vec<Vec<Alternative<'a>>>,
    /// A field that kept a matching device out.
    pub(super) unsupported: Option<Symbol>,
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
}

pub(super) struct Candidate<'a> {
    pub(super) slice: &'a ResourceSlice,
    pub(super) device: &'a Device,
    /// The error that ends the search if it gets as far as this device.
    pub(super) error: Option<String>,
}

impl<'a> ReachableSlices<'a> {
    pub(super) fn new(view: View<'a>, nodes: &NodeSet) -> Result<Self, PluginError> {
        let shared = view.devices().slices.shared();
        view.charge(shared.len() * (STEPS_PER_SLICE + nodes.blocks().len()))?;
        let reach = |entry: &SliceEntry| {
            let mut nodes = nodes.clone();
            if let Reach::Selected(selector, _) = &entry.slice.reach {
                view.keep_matching(selector, &mut nodes);
            }
            nodes
        };
        Ok(Self { view, reached: shared.iter().map(reach).collect() })
    }

    /// What finding the slices of one node takes.
    pub(super) fn steps_per_node(&self) -> usize {
        STEPS_PER_NODE + self.reached.len()
    }

    pub(super) fn local_to(&self, node: NodeId) -> &'a [SliceEntry] {
        self.view.devices().slices.local_to(&self.view.node(node).name)
    }

    /// The indices of the shared slices that reach a node.
    pub(super) fn shared_with(&self, node: NodeId) -> impl Iterator<Item = usize> {
        (0..self.reached.len()).filter(move |at| self.reached[*at].contains(node))
    }

    /// The pools that reach a node, by driver and name. Invalid pools come last, so that they cause
    /// an error only if the others do not suffice.
    fn pools(&self, node: NodeId) -> SmallVec<[Pool<'a>; 2]> {
        let shared = self.shared_with(node).map(|at| &self.view.devices().slices.shared()[at]);
        let mut entries: SmallVec<[_; 8]> = self.local_to(node).iter().chain(shared).collect();
        entries.sort_unstable_by_key(|&SliceEntry { slice, .. }| {
            (&slice.driver, &slice.pool.name, Reverse(slice.pool.generation), &slice.name)
        });
        let same_pool = |SliceEntry { slice: one, .. }: &&SliceEntry,
                         SliceEntry { slice: other, .. }: &&SliceEntry| {
            one.driver == other.driver && one.pool.name == other.pool.name
        };
        let mut pools: SmallVec<[_; 2]> = entries.chunk_by(same_pool).map(Pool::newest).collect();
        pools.sort_by_key(|pool| pool.duplicate.is_some());
        pools
    }
}

impl<'a> Pool<'a> {
    fn newest(entries: &[&'a SliceEntry]) -> Self {
        let is_newest =
            |it: &&SliceEntry| it.slice.pool.generation == entries[0].slice.pool.generation;
        let entries: SmallVec<[_; 2]> = entries.iter().copied().take_while(is_newest).collect();
        // The API server refuses duplicate names within one slice, so only a pool of several needs
        // the check.
        let duplicate = (entries.len() > 1).then(|| {
            let mut seen = HashSet::new();
            let devices = entries.iter().flat_map(|entry| &entry.slice.devices);
            devices.map(|device| &device.id.name).find(|name| !seen.insert(*name))
        });
        Self { duplicate: duplicate.flatten(), entries }
    }

    /// Why the pool's full set of devices is not known, if it is not.
    fn uncertainty(&self) -> Option<String> {
        let ResourceSlice { driver, pool, .. } = &*self.entries[0].slice;
        let state = if self.entries.len() as i64 != pool.resource_slice_count {
            "being updated"
        } else {
            self.duplicate.map(|_| "invalid")?
        };
        Some(format!("resource pool {driver}/{} is currently {state}", pool.name))
    }
}

impl<'a> NodeCandidates<'a> {
    /// Finds the candidates on a node.
    pub(super) fn gather(
        claims: &'a [UnallocatedClaim],
        slices: &ReachableSlices<'a>,
        node: NodeId,
        steps: &mut SearchSteps,
    ) -> Result<Self, SearchError> {
        let pools = slices.pools(node);
        let entries = || pools.iter().flat_map(|pool| &pool.entries);
        steps.spend(
            entries().map(|it| STEPS_PER_SLICE + STEPS_PER_DEVICE * it.slice.devices.len()).sum(),
        )?;
        let found = Self::among(claims, &pools, slices.view, steps);
        // After an interruption the same search comes again, and needs all that it has learnt.
        if !steps.is_interrupted_by(&found) {
            entries().for_each(|entry| entry.matches.trim());
        }
        found
    }

    fn among(
        claims: &'a [UnallocatedClaim],
        pools: &[Pool<'a>],
        view: View<'_>,
        steps: &mut SearchSteps,
    ) -> Result<Self, SearchError> {
        let mut on_node = Self { requests: Vec::new(), unsupported: None };
        for unallocated in claims {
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
                    };
                    let unsupported = alternative.fill(pools, view, steps)?;
                    on_node.unsupported = on_node.unsupported.or(unsupported);
                    alternatives.push(alternative);
                }
                fewest = fewest
                    .saturating_add(alternatives.iter().map(|it| it.count).min().unwrap_or(0));
                on_node.requests.push(alternatives);
            }
            if fewest > MAX_DEVICES {
                return Err(SearchError::Failed(format!(
                    "claim {}: number of requested devices {fewest} exceeds the claim limit of \
                     {MAX_DEVICES}",
                    claim.key
                )));
            }
        }
        Ok(on_node)
    }
}

impl<'a> Alternative<'a> {
    /// Finds the candidates, and returns a field that kept a matching device out.
    fn fill(
        &mut self,
        pools: &[Pool<'a>],
        view: View<'_>,
        steps: &mut SearchSteps,
    ) -> Result<Option<Symbol>, SearchError> {
        steps.spend(STEPS_PER_SUBREQUEST + pools.len())?;
        let wants_all = self.subrequest.mode == AllocationMode::All;
        if wants_all && let Some(cause) = pools.iter().find_map(Pool::uncertainty) {
            return Err(self.error(&format!("asks for all devices, but {cause}")));
        }
        let (mut matching, mut unsupported) = (0, None);
        for (pool, entry) in pools.iter().flat_map(|it| it.entries.iter().map(move |s| (it, *s))) {
            steps.spend(1 + STEPS_PER_DEVICE * entry.slice.devices.len())?;
            for (at, device) in entry.slice.devices.iter().enumerate() {
                let is_free = self.subrequest.admin_access
                    || !view.devices().allocations.is_taken(&device.id);
                if !is_free && !wants_all {
                    continue;
                }
                let error = match self.accepts(entry, at, view, steps) {
                    Ok(false) => continue,
                    Ok(true) => pool.duplicate.map(|name| {
                        format!("pool {} is invalid: duplicate device name {name}", device.id.pool)
                    }),
                    // The selector may have failed only because it reads a field that berth does
                    // not know, so the device is reported as unsupported instead.
                    Err(SearchError::Failed(_)) if device.unsupported.is_some() => None,
                    Err(SearchError::Failed(cause)) if !wants_all => Some(cause),
                    Err(error) => return Err(error),
                };
                matching += 1;
                if device.unsupported.is_some() {
                    unsupported = unsupported.or(device.unsupported.clone());
                } else if is_free {
                    self.candidates.push(Candidate { slice: &entry.slice, device, error });
                    self.usable_prefix += usize::from(self.candidates.len() == matching);
                }
            }
        }
        self.count = match self.subrequest.mode {
            AllocationMode::Exactly(count) => count,
            AllocationMode::All => matching,
        };
        Ok(unsupported)
    }

    /// Whether the device at an index in a slice passes the class's selectors, and then the
    /// request's.
    fn accepts(
        &self,
        entry: &SliceEntry,
        at: usize,
        view: View<'_>,
        steps: &mut SearchSteps,
    ) -> Result<bool, SearchError> {
        let mut passes = |selectors: &[DeviceSelector], owner: std::fmt::Arguments<'_>| {
            for (number, selector) in selectors.iter().enumerate() {
                steps.spend(STEPS_PER_MATCH)?;
                let result = match entry.matches.get(selector, at) {
                    Some(known) => known,
                    None => {
                        let (result, spent) = selector.accepts(&entry.slice.devices[at]);
                        let result = entry.matches.insert(selector, at, result);
                        steps.spend_on_selector(spent, view)?;
                        result
                    }
                };
                let accepts = result.or_else(|error| {
                    steps.spend(STEPS_PER_SUBREQUEST)?;
                    let place = format_args!("{owner}: selector #{number}");
                    Err(SearchError::Failed(format!("{place}: CEL runtime error: {error}")))
                })?;
                if !accepts {
                    return Ok(false);
                }
            }
            Ok::<_, SearchError>(true)
        };
        Ok(passes(&self.class.selectors, format_args!("class {}", self.subrequest.class))?
            && passes(&self.subrequest.selectors, format_args!("claim {}", self.claim.key))?)
    }

    pub(super) fn error(&self, cause: &str) -> SearchError {
        // Here kube-scheduler names an entry of `firstAvailable` without its request.
        let name = self.subrequest.name.rsplit('/').next().unwrap_or_default();
        SearchError::Failed(format!("claim {}, request {name}: {cause}", self.claim.key))
    }
}
