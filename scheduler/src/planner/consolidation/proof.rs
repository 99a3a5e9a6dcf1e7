//! Tries moves in a transaction, one after another as they would be made, each through the scheduling
//! cycle of its pod's own profile.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use berth_crds::PodMove;

use crate::{
    NodeId, NodeSet, Pod, Symbol, Time,
    cluster::{Cluster, Transaction},
    framework::{AllowedNodes, Cycle, CycleError, CycleInput, Observer},
    state::{Schedulers, State},
    text::listed,
};

/// What messages blame for the nodes that a move may not go to.
pub(super) const NAME: &str = "Consolidation";
const REASONS_SHOWN: usize = 2;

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
        self.cluster.budget.charge(4 * open.len())?;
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
    let others: Vec<_> = others.filter_map(|name| resources.column(name)).collect();
    cluster.budget.record(nodes.len() * others.len() / 4);
    let rated = nodes.iter().map(|node| {
        let parts = asked
            .iter()
            .map(|(it, request)| (it.used[node] + request) / it.capacity[node].max(1.0));
        (others.iter().all(|column| column.free[node] <= 0), parts.sum::<f64>(), node)
    });
    let best = rated.max_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
    best.map(|(.., node)| node)
}
