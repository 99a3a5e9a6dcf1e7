//! The pools that reach a node, and whether each is complete and valid.

use std::{cell::RefCell, cmp::Reverse, collections::HashSet, rc::Rc};

use smallvec::SmallVec;

use super::{
    generation::Generation,
    steps::{SearchError, SearchSteps},
};
use crate::{
    Behavior, NodeId, NodeSet, PluginError, Symbol, View,
    cluster::SliceEntry,
    intern::Map,
    object::devices::{PoolId, Reach, ResourceSlice},
};

const STEPS_PER_NODE: usize = 10;
const STEPS_PER_SLICE: usize = 20;
pub(super) const STEPS_PER_DEVICE: usize = 4;

/// The slices that reach some nodes.
pub(super) struct ReachableSlices<'a> {
    pub(super) view: View<'a>,
    /// For each shared slice, the nodes that it reaches.
    reached: Vec<NodeSet>,
    /// The generations of pools that span nodes. Examining one for each of its nodes would take
    /// quadratic time.
    spanning: RefCell<Map<(&'a PoolId, i64), Rc<Generation<'a>>>>,
}

/// The newest generation of a pool that reaches a node.
pub(super) struct Pool<'a> {
    pub(super) id: &'a PoolId,
    /// Its slices that reach the node.
    pub(super) entries: SmallVec<[&'a SliceEntry; 2]>,
    /// Its devices that do, each as its slice and its index there.
    pub(super) devices: Vec<(&'a SliceEntry, usize)>,
    pub(super) generation: Rc<Generation<'a>>,
    pub(super) is_complete: bool,
    pub(super) flaw: Option<Flaw<'a>>,
}

/// What makes a pool invalid.
#[derive(Clone, Copy)]
pub(super) enum Flaw<'a> {
    /// Two of the slices that reach the node have a device of this name.
    DuplicateDevice(&'a Symbol),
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
        let reached = reached.collect::<Result<_, PluginError>>()?;
        Ok(Self { view, reached, spanning: RefCell::default() })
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
            pools.extend(self.newest(entries, node, steps)?);
        }
        pools.sort_by_cached_key(|pool| (pool.flaw.is_some(), pool.has_binding_conditions()));
        Ok(pools)
    }

    /// The pool of these slices, unless it no longer reaches the node. `entries` are not empty, and
    /// the newest come first.
    fn newest(
        &self,
        entries: &[&'a SliceEntry],
        node: NodeId,
        steps: &mut SearchSteps,
    ) -> Result<Option<Pool<'a>>, SearchError> {
        let ResourceSlice { pool: id, generation: number, slice_count, .. } = &*entries[0].slice;
        let entries: SmallVec<[_; 2]> =
            entries.iter().copied().take_while(|it| it.slice.generation == *number).collect();
        let generation = if entries.len() as i64 == *slice_count {
            let (found, spent) = Generation::among(entries.iter().map(|&it| &*it.slice), *number);
            steps.spend(spent)?;
            Rc::new(found)
        } else {
            self.on_all_nodes(id, *number).map_err(SearchError::Interrupted)?
        };
        let is_strict = self.view.release().has(Behavior::SkipsUnusablePools);
        if is_strict && generation.is_obsolete {
            return Ok(None);
        }

        let mut devices = Vec::new();
        for &entry in &entries {
            let slice = &*entry.slice;
            for (at, device) in slice.devices.iter().enumerate() {
                let reach =
                    Some(slice.reach_of(device)).filter(|_| slice.reach == Reach::PerDevice);
                steps.spend(STEPS_PER_DEVICE + reach.map_or(0, Reach::steps))?;
                if reach.is_none_or(|reach| reach.includes(self.view.node(node))) {
                    devices.push((entry, at));
                }
            }
        }
        let is_complete = generation.slices.len() as i64 == *slice_count && !generation.is_obsolete;
        let of_counters = (is_strict && generation.has_flawed_counters).then_some(Flaw::Counters);
        let flaw = duplicate_device(&entries).map(Flaw::DuplicateDevice).or(of_counters);
        let flaw = flaw.filter(|_| is_complete || !is_strict);
        Ok(Some(Pool { id, entries, devices, generation, is_complete, flaw }))
    }

    /// The work is charged to the turn, so that a node's result does not depend on which came first.
    fn on_all_nodes(&self, id: &'a PoolId, number: i64) -> Result<Rc<Generation<'a>>, PluginError> {
        let mut spanning = self.spanning.borrow_mut();
        if let Some(known) = spanning.get(&(id, number)) {
            return Ok(known.clone());
        }
        let slices = self.view.devices().slices.of_pool(id);
        let (found, spent) = Generation::among(slices.iter().map(|it| &**it), number);
        self.view.charge(spent)?;
        Ok(spanning.entry((id, number)).or_insert(Rc::new(found)).clone())
    }
}

impl Pool<'_> {
    fn has_binding_conditions(&self) -> bool {
        self.entries.iter().flat_map(|it| &it.slice.devices).any(|it| it.conditions.is_some())
    }
}

/// The API server refuses duplicate names within one slice, so only several need the check.
fn duplicate_device<'a>(entries: &[&'a SliceEntry]) -> Option<&'a Symbol> {
    let mut seen = HashSet::new();
    let devices = entries.iter().filter(|_| entries.len() > 1).flat_map(|&it| &it.slice.devices);
    devices.map(|device| &device.id.name).find(|name| !seen.insert(*name))
}
