//! The pools that reach a node, and whether each is complete and valid.

use std::{cmp::Reverse, collections::HashSet};

use smallvec::SmallVec;

use super::steps::{SearchError, SearchSteps};
use crate::{
    Behavior, Node, NodeId, NodeSet, PluginError, Symbol, View,
    cluster::SliceEntry,
    object::devices::{Counters, Device, PoolId, Reach, ResourceSlice},
};

const STEPS_PER_NODE: usize = 10;
const STEPS_PER_SLICE: usize = 20;
pub(super) const STEPS_PER_DEVICE: usize = 4;

/// The slices that reach some nodes.
pub(super) struct ReachableSlices<'a> {
    pub(super) view: View<'a>,
    /// For each shared slice, the nodes that it reaches.
    reached: Vec<NodeSet>,
}

/// The newest generation of a pool that reaches a node.
pub(super) struct Pool<'a> {
    pub(super) id: &'a PoolId,
    /// Its slices that reach the node.
    pub(super) entries: SmallVec<[&'a SliceEntry; 2]>,
    /// All of them, on any node.
    pub(super) slices: SmallVec<[&'a ResourceSlice; 2]>,
    pub(super) is_complete: bool,
    pub(super) flaw: Option<Flaw<'a>>,
}

/// What makes a pool invalid.
#[derive(Clone, Copy)]
pub(super) enum Flaw<'a> {
    DuplicateDevice(&'a Symbol),
    /// Two counter sets have one name, or a device consumes a counter that does not exist.
    Counters,
}

impl<'a> ReachableSlices<'a> {
    pub(super) fn new(view: View<'a>, nodes: &NodeSet) -> Result<Self, PluginError> {
        let reach = |SliceEntry { slice, .. }: &SliceEntry| {
            let of_devices = slice.devices.iter().filter(|_| slice.reach == Reach::PerDevice);
            let mut reached = NodeSet::new();
            for reach in of_devices.map(|it| slice.reach_of(it)).chain([&slice.reach]) {
                view.charge(STEPS_PER_SLICE + nodes.blocks().len() / 4)?;
                match reach {
                    Reach::Node(name) => {
                        view.cluster.id(name).into_iter().for_each(|it| reached.insert(it))
                    }
                    Reach::Selected(selector, _) => {
                        reached.unite(&view.matching_among(selector, nodes))
                    }
                    Reach::Everywhere => reached.unite(nodes),
                    Reach::PerDevice => {}
                }
            }
            Ok(reached)
        };
        let reached = view.devices().slices.shared().iter().map(reach);
        Ok(Self { view, reached: reached.collect::<Result<_, PluginError>>()? })
    }

    /// What finding the slices of one node takes.
    pub(super) fn steps_per_node(&self) -> usize {
        STEPS_PER_NODE + self.reached.len()
    }

    /// The indices of the shared slices that reach a node, if it has the same devices as any other
    /// node that just these reach.
    pub(super) fn only_shared_with(&self, node: NodeId) -> Option<SmallVec<[usize; 2]>> {
        let shared = self.view.devices().slices.shared();
        let is_whole = |at: usize| (shared[at].slice.reach != Reach::PerDevice).then_some(at);
        self.local_to(node).is_empty().then(|| self.shared_with(node).map(is_whole).collect())?
    }

    fn local_to(&self, node: NodeId) -> &'a [SliceEntry] {
        self.view.devices().slices.local_to(&self.view.node(node).name)
    }

    fn shared_with(&self, node: NodeId) -> impl Iterator<Item = usize> {
        (0..self.reached.len()).filter(move |at| self.reached[*at].contains(node))
    }

    /// The pools that reach a node, by driver and name. Those for which a pod may have to wait come
    /// later, and invalid ones last, so that they cause an error only if the others do not suffice.
    pub(super) fn pools(
        &self,
        node: NodeId,
        steps: &mut SearchSteps,
    ) -> Result<SmallVec<[Pool<'a>; 2]>, SearchError> {
        let shared = self.shared_with(node).map(|at| &self.view.devices().slices.shared()[at]);
        let mut entries: SmallVec<[_; 8]> = self.local_to(node).iter().chain(shared).collect();
        steps.spend(STEPS_PER_SLICE * entries.len())?;
        entries.sort_unstable_by_key(|&SliceEntry { slice, .. }| {
            (&slice.pool, Reverse(slice.generation), &slice.name)
        });
        let mut pools = SmallVec::<[_; 2]>::new();
        for entries in entries.chunk_by(|one, other| one.slice.pool == other.slice.pool) {
            pools.push(Pool::newest(entries, self.view, steps)?);
        }
        pools.sort_by_cached_key(|pool| (pool.flaw.is_some(), pool.has_binding_conditions()));
        Ok(pools)
    }
}

impl<'a> Pool<'a> {
    /// `entries` are not empty, and the newest come first.
    fn newest(
        entries: &[&'a SliceEntry],
        view: View<'a>,
        steps: &mut SearchSteps,
    ) -> Result<Self, SearchError> {
        let ResourceSlice { pool: id, generation, slice_count, .. } = &*entries[0].slice;
        let is_newest = |it: &ResourceSlice| it.generation == *generation;
        let entries: SmallVec<[_; 2]> =
            entries.iter().copied().take_while(|it| is_newest(&it.slice)).collect();
        let mut slices: SmallVec<[_; 2]> = entries.iter().map(|it| &*it.slice).collect();
        let mut is_complete = slices.len() as i64 == *slice_count;
        if !is_complete {
            let everywhere = view.devices().slices.of_pool(id);
            steps.spend(everywhere.len())?;
            slices = everywhere.iter().map(|it| &**it).filter(|it| is_newest(it)).collect();
            is_complete = slices.len() as i64 == *slice_count
                && everywhere.iter().all(|it| it.generation <= *generation);
        }
        steps.spend(slices.iter().map(|it| STEPS_PER_DEVICE * it.devices.len()).sum())?;
        let mut pool = Self { id, entries, slices, is_complete, flaw: None };
        if !view.release().has(Behavior::SkipsUnusablePools) {
            pool.flaw = pool.duplicate_device().map(Flaw::DuplicateDevice);
        } else if is_complete {
            let of_counters = pool.has_flawed_counters(steps)?.then_some(Flaw::Counters);
            pool.flaw = pool.duplicate_device().map(Flaw::DuplicateDevice).or(of_counters);
        }
        Ok(pool)
    }

    /// Its devices that reach the node, each as its slice and its index there.
    pub(super) fn devices_on(&self, node: &Node) -> impl Iterator<Item = (&'a SliceEntry, usize)> {
        self.entries.iter().flat_map(move |&entry @ SliceEntry { slice, .. }| {
            let devices = slice.devices.iter().enumerate().filter(move |(_, device)| {
                slice.reach != Reach::PerDevice || slice.reach_of(device).includes(node)
            });
            devices.map(move |(at, _)| (entry, at))
        })
    }

    /// The counter set that a device of `slice` means by a name. In Kubernetes 1.34 it is in the
    /// device's own slice, and later in another of the pool.
    pub(super) fn counter_set(
        &self,
        slice: &'a ResourceSlice,
        name: &Symbol,
    ) -> Option<&'a Counters> {
        let slices = [slice].into_iter().chain(self.slices.iter().copied());
        slices.flat_map(|it| &it.counter_sets).find(|it| it.set == *name)
    }

    /// What looking up everything that a device consumes takes.
    pub(super) fn steps_for_counters(&self, device: &Device) -> usize {
        device.consumes.iter().map(|it| self.slices.len() + 4 * it.amounts.len()).sum()
    }

    fn has_binding_conditions(&self) -> bool {
        self.entries.iter().flat_map(|it| &it.slice.devices).any(|it| it.conditions.is_some())
    }

    /// The API server refuses duplicate names within one slice, so only several need the check.
    fn duplicate_device(&self) -> Option<&'a Symbol> {
        let mut seen = HashSet::new();
        let devices =
            self.slices.iter().filter(|_| self.slices.len() > 1).flat_map(|it| &it.devices);
        devices.map(|device| &device.id.name).find(|name| !seen.insert(*name))
    }

    fn has_flawed_counters(&self, steps: &mut SearchSteps) -> Result<bool, SearchError> {
        let mut seen = HashSet::new();
        if !self.slices.iter().flat_map(|it| &it.counter_sets).all(|it| seen.insert(&it.set)) {
            return Ok(true);
        }
        for (slice, device) in
            self.slices.iter().flat_map(|it| it.devices.iter().map(move |d| (it, d)))
        {
            steps.spend(self.steps_for_counters(device))?;
            let exists = |used: &Counters| {
                let set = self.counter_set(slice, &used.set);
                set.is_some_and(|set| used.amounts.iter().all(|(name, _)| set.get(name).is_some()))
            };
            if !device.consumes.iter().all(exists) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
