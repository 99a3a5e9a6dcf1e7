//! Tries moves in a transaction, one after another as they would be made, each through the scheduling
//! cycle of its pod's own profile.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use berth_crds::PodMove;
use multiversion::multiversion;

use crate::{
    NodeId, NodeSet, Pod, Symbol, Time,
    cluster::{Block, Cluster, Column, LANES, Transaction, lanes_where},
    framework::{AllowedNodes, Cycle, CycleError, CycleInput, Observer},
    state::{Schedulers, State},
    text::listed,
};

/// What messages blame for the nodes that a move may not go to.
pub(super) const NAME: &str = "Consolidation";
const REASONS_SHOWN: usize = 2;
/// What it takes to work out how full one resource of a block of nodes would be.
const STEPS_PER_BLOCK: usize = 8;

#[derive(Clone)]
pub(crate) struct Relocation {
    pub(crate) pod: Arc<Pod>,
    pub(crate) from: Symbol,
    pub(crate) to: Symbol,
}

impl Relocation {
    /// The version of its pod that counts on the node which it is to leave, if one does.
    pub(super) fn find<'c>(&self, cluster: &'c Cluster) -> Option<&'c Arc<Pod>> {
        let pods = cluster.pods_on(cluster.id(&self.from)?);
        cluster.budget.record(pods.len());
        pods.iter().find(|pod| pod.key == self.pod.key && pod.uid == self.pod.uid)
    }

    pub(crate) fn describe(&self) -> PodMove {
        let mut described = PodMove::default();
        described.pod = self.pod.key.to_string();
        (described.from, described.to) = (self.from.to_string(), self.to.to_string());
        described
    }
}

pub(super) struct Proof<'a> {
    pub(super) cluster: Transaction<'a>,
    pub(super) schedulers: &'a mut Schedulers,
    pub(super) now: Time,
}

impl<'a> Proof<'a> {
    pub(super) fn begin(State { cluster, schedulers, now, .. }: &'a mut State) -> Self {
        Self { cluster: Transaction::begin(cluster), schedulers, now: *now }
    }

    /// Makes a move that was proven earlier, unless its pod is gone.
    pub(super) fn repeat(&mut self, relocation: &Relocation) {
        if let Some(pod) = relocation.find(&self.cluster).cloned() {
            self.cluster.remove(&pod, &relocation.from);
            self.cluster.place(&pod, &relocation.to);
        }
    }

    /// Makes such a move if every filter still allows it.
    pub(super) fn confirm(&mut self, relocation: &Relocation) -> Option<()> {
        let (pod, to) = (relocation.find(&self.cluster)?.clone(), self.cluster.id(&relocation.to)?);
        self.cluster.remove(&pod, &relocation.from);
        let is_open = self.observe(&pod, &to.into(), |it| Ok(it.feasible().contains(to))).ok()?;
        is_open.then(|| self.cluster.place(&pod, &relocation.to))
    }

    /// Moves a pod to the one of `nodes` that it leaves fullest. If none takes it, the pod stays off its node.
    pub(super) fn relocate(
        &mut self,
        pod: &Arc<Pod>,
        from: &Symbol,
        nodes: &NodeSet,
    ) -> Result<Option<Relocation>, CycleError> {
        self.cluster.remove(pod, from);
        let open = self.observe(pod, nodes, |observer| Ok(observer.feasible().clone()))?;
        self.cluster
            .budget
            .charge(STEPS_PER_BLOCK * pod.requests().count() * open.blocks().len())?;
        let Some(node) = fullest(pod, &open, &self.cluster) else { return Ok(None) };
        let to = self.cluster.node(node).name.clone();
        self.cluster.place(pod, &to);
        Ok(Some(Relocation { pod: pod.clone(), from: from.clone(), to }))
    }

    /// The commonest reasons for which `nodes` reject a pod that is on none.
    pub(super) fn reasons(&mut self, pod: &Pod, nodes: &NodeSet) -> Result<String, CycleError> {
        let mut counts = BTreeMap::<String, usize>::new();
        for plugin in self.observe(pod, nodes, |observer| observer.rejections())? {
            for (rejection, rejected) in &plugin.diagnosis.rejections {
                *counts.entry(rejection.reason().into()).or_default() += rejected.count_in(nodes);
            }
        }
        let mut counts = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count > 0));
        counts.sort_by_key(|(_, count)| Reverse(*count));
        Ok(listed(counts.into_iter().take(REASONS_SHOWN).map(|(reason, _)| reason)))
    }

    fn observe<T: Default>(
        &mut self,
        pod: &Pod,
        nodes: &NodeSet,
        read: impl FnOnce(&Observer<'_, '_>) -> Result<T, CycleError>,
    ) -> Result<T, CycleError> {
        let Some(scheduler) = self.schedulers.of_mut(pod) else { return Ok(T::default()) };
        let allowed_nodes = Some(AllowedNodes { nodes, plugin: &NAME.into() });
        let input = CycleInput { allowed_nodes, ..CycleInput::new(pod, self.now) };
        let mut cycle = Cycle::begin(&mut scheduler.framework, &self.cluster, &input)?;
        let answer = read(&Observer::of(&mut cycle)?)?;
        self.cluster.budget.check()?;
        Ok(answer)
    }
}

/// By the mean over the resources that the pod asks for. Nodes come last that have an extended resource
/// free which it does not ask for, since it would take the cpu that goes with that.
fn fullest(pod: &Pod, nodes: &NodeSet, cluster: &Cluster) -> Option<NodeId> {
    let (requests, resources) = (&pod.shape.requests.actual, &cluster.resources);
    let asked = requests.iter().filter_map(|(name, it)| Some((resources.column(name)?, it as f64)));
    let asked: Vec<_> = asked.collect();
    let others = resources.resources().filter(|it| it.contains('/') && requests.get(it) == 0);
    let mut preferred = nodes.clone();
    for column in others.filter_map(|name| resources.column(name)) {
        cluster.budget.record(2 * STEPS_PER_BLOCK * preferred.blocks().len());
        preferred.mask(|block| lanes_where(column.free.block(block.index), |free| free <= 0));
    }
    last_of_fullest(&asked, if preferred.is_empty() { nodes } else { &preferred })
}

/// `asked` has the column of each resource that the pod requests, and its request.
#[multiversion(targets("x86_64+avx+avx2"))]
fn last_of_fullest(asked: &[(&Column, f64)], nodes: &NodeSet) -> Option<NodeId> {
    let (mut best, mut highest) = (None, f64::NEG_INFINITY);
    // From the last block on, so that one whose nodes only tie is passed over at once.
    for block in nodes.blocks().iter().rev() {
        let mut loads = [0.0; LANES];
        for (column, request) in asked {
            let (used, capacity) =
                (column.used.block(block.index), column.capacity.block(block.index));
            for lane in 0..LANES {
                loads[lane] += (used[lane] + request) / capacity[lane].max(1.0);
            }
        }
        let fuller = Block { bits: block.bits & lanes_where(&loads, |it| it > highest), ..*block };
        for node in fuller.nodes() {
            if loads[node.lane()] >= highest {
                (best, highest) = (Some(node), loads[node.lane()]);
            }
        }
    }
    best
}
