//! The scheduling cycle: one pod's way from the queue to a node, or to the reasons why there is none.
//!
//! It changes nothing but caches. The engine acts on the [`Decision`].

use std::sync::Arc;

use berth_crds::resolved::ExtensionPoint;

use super::{
    Attempt, Diagnosis, Framework, PluginId, PostFilter, Probe,
    filtering::{Filters, Scope},
};
use crate::{
    ApiRequest, NodeId, NodeSet, Pod, Symbol, Time, View,
    cluster::{Cluster, Overlay},
    preemption::Candidate,
};

/// With fewer nodes than this, all are scored whatever the percentage.
const MIN_NODES_TO_SCORE: usize = 100;

/// A pod's turn.
pub(crate) struct Turn<'a> {
    pub(crate) pod: &'a Pod,
    /// The node that is held for it.
    pub(crate) nominated: Option<&'a Symbol>,
    pub(crate) now: Time,
    /// Breaks ties.
    pub(crate) random: u64,
    pub(crate) probe: &'a Probe,
}

#[expect(clippy::large_enum_variant, reason = "it is only ever returned, never stored")]
pub(crate) enum Decision {
    Place(NodeId),
    Refuse(Refusal),
}

/// No node takes the pod as things are.
pub(crate) struct Refusal {
    pub(crate) diagnosis: Diagnosis,
    /// What PostFilter adds to the message.
    pub(crate) remarks: Vec<String>,
    /// What PostFilter wants sent.
    pub(crate) writes: Vec<ApiRequest>,
    pub(crate) preemption: Option<Candidate>,
    /// The candidates among which that plan was chosen, for extenders to choose again.
    pub(crate) alternatives: Vec<Candidate>,
    /// Whether a node that is held for the pod is released.
    pub(crate) release: bool,
    /// The plugins whose cures can change this.
    pub(crate) rejectors: Vec<PluginId>,
    pub(crate) tried_preemption: bool,
}

impl Refusal {
    pub(crate) fn message(&self, node_count: usize) -> String {
        let remarks: Vec<_> =
            self.remarks.iter().map(String::as_str).filter(|remark| !remark.is_empty()).collect();
        let message = self.diagnosis.message(node_count);
        if remarks.is_empty() { message } else { format!("{message} {}", remarks.join(", ")) }
    }
}

impl Framework {
    /// An error is the message for the pod.
    pub(crate) fn decide(
        &mut self,
        cluster: &Cluster,
        turn: &Turn<'_>,
    ) -> Result<Decision, String> {
        let Turn { pod, probe, .. } = *turn;
        let mut scope = self.plugins.pre_filter(pod, cluster, probe)?;
        let nominated = turn
            .nominated
            .and_then(|name| cluster.id(name))
            .filter(|_| scope.diagnosis.blanket.is_none());
        // An error here is not the pod's: it comes again below if the node is still in question.
        if let Some(node) = nominated.filter(|node| {
            self.filters(pod, cluster, probe).passes(Overlay::without(*node, &[]), None) == Ok(true)
        }) {
            return Ok(Decision::Place(node));
        }

        if let Some(node) = nominated {
            self.filters(pod, cluster, probe).diagnose_nominated(node, &mut scope);
        }

        let mut feasible = self.feasible(pod, cluster, &scope.nodes, probe)?;
        self.sample(cluster, &scope.nodes, &mut feasible);
        if feasible.has_several() {
            feasible = self.best(pod, cluster, &feasible, probe)?;
        }
        match feasible.nth(pick(turn.random, feasible.len())) {
            Some(node) => Ok(Decision::Place(node)),
            None => self.refuse(cluster, turn, scope).map(Decision::Refuse),
        }
    }

    /// Whether the node on which a pod is assumed still takes it, as far as that node alone can tell.
    pub(crate) fn still_takes(&mut self, cluster: &Cluster, pod: &Arc<Pod>, node: NodeId) -> bool {
        let probe = Probe::default();
        let overlay = Some(Overlay::without(node, std::slice::from_ref(pod)));
        let mut nodes = NodeSet::from(node);
        self.plugins.pre_filter(pod, cluster, &probe).is_ok()
            && self
                .filters(pod, cluster, &probe)
                .narrow_part(true, View { cluster, overlay }, &mut nodes)
                .is_ok()
            && !nodes.is_empty()
    }

    pub(super) fn filters<'a>(
        &'a self,
        pod: &'a Pod,
        cluster: &'a Cluster,
        probe: &'a Probe,
    ) -> Filters<'a> {
        Filters { plugins: &self.plugins, pod, cluster, probe }
    }

    /// The nodes of `scope` that take the pod. No order of filters can change that set, so the
    /// cached ones go first.
    pub(super) fn feasible(
        &mut self,
        pod: &Pod,
        cluster: &Cluster,
        scope: &NodeSet,
        probe: &Probe,
    ) -> Result<NodeSet, String> {
        if scope.is_empty() {
            return Ok(NodeSet::new());
        }
        let filters = Filters { plugins: &self.plugins, pod, cluster, probe };
        let cached = self.cache.entry(&pod.shape);
        cached.refresh(cluster, |stale| filters.narrow_part(true, cluster.view(), stale))?;
        let mut nodes = cached.passing.clone();
        if scope.len() < cluster.node_count() {
            nodes.intersect(scope);
        }
        filters.narrow_part(false, cluster.view(), &mut nodes)?;
        filters.respect_nominations(&mut nodes, None)?;
        Ok(nodes)
    }

    /// Honours `percentageOfNodesToScore`: keeps the nodes that a search would have found first.
    pub(super) fn sample(&mut self, cluster: &Cluster, scope: &NodeSet, feasible: &mut NodeSet) {
        let percent = usize::from(self.profile.percentage_of_nodes_to_score);
        let chooses =
            self.plugins.nth(ExtensionPoint::Score, 0).is_some() || self.extenders_choose();
        if chooses && percent == 100 {
            return;
        }
        let searched = scope.len();
        let wanted = match percent {
            _ if !chooses => 1,
            0 => (searched * 50usize.saturating_sub(searched / 125).max(5) / 100)
                .max(MIN_NODES_TO_SCORE),
            percent => (searched * percent / 100).max(MIN_NODES_TO_SCORE),
        };
        if wanted >= searched || feasible.len() <= wanted {
            return;
        }
        let order = cluster.search_order();
        let from_start = (0..order.len()).map(|step| (self.search_start + step) % order.len());
        let found: Vec<_> =
            from_start.filter(|at| feasible.contains(order[*at])).take(wanted).collect();
        self.search_start = found.last().map_or(0, |at| at + 1);
        *feasible = found.into_iter().map(|at| order[at]).collect();
    }

    pub(super) fn refuse(
        &self,
        cluster: &Cluster,
        turn: &Turn<'_>,
        scope: Scope,
    ) -> Result<Refusal, String> {
        const POINT: ExtensionPoint = ExtensionPoint::PostFilter;
        let Scope { mut nodes, mut diagnosis, .. } = scope;
        let filters = self.filters(turn.pod, cluster, turn.probe);
        filters.diagnose(&mut nodes, &mut diagnosis)?;

        let attempt = Attempt::new(filters, &diagnosis, turn);
        let (mut remarks, mut preemption, mut release, mut tried_preemption) =
            (Vec::new(), None, false, false);
        let mut writes = Vec::new();
        for id in self.plugins.at(POINT) {
            tried_preemption |= *self.plugins.name(id) == *"DefaultPreemption";
            let answer = turn.probe.time(POINT, id, || self.plugins.get(id).post_filter(&attempt));
            let answer = answer.and_then(|answer| attempt.vet(answer));
            match answer.unwrap_or_else(|error| PostFilter::Stop(error.to_string())) {
                PostFilter::Pass(remark) => remarks.push(remark),
                PostFilter::PassAndRelease(remark) => {
                    remarks.push(remark);
                    release = true;
                }
                PostFilter::PassAndWrite(remark, request) => {
                    remarks.push(remark);
                    writes.push(request);
                }
                PostFilter::Stop(remark) => {
                    remarks = vec![remark];
                    break;
                }
                PostFilter::Preempt(candidate) => {
                    remarks.clear();
                    preemption = Some(candidate);
                    break;
                }
            }
        }

        let alternatives = attempt.alternatives.take();
        let mut objectors = attempt.objectors.into_inner();
        objectors.extend(diagnosis.rejections.keys().map(|rejection| rejection.plugin.clone()));
        let rejectors = objectors.iter().filter_map(|name| self.plugins.find(name)).collect();
        Ok(Refusal {
            diagnosis,
            remarks,
            writes,
            preemption,
            alternatives,
            release,
            rejectors,
            tried_preemption,
        })
    }
}

/// One of `count` choices, evenly.
pub(crate) fn pick(random: u64, count: usize) -> usize {
    ((u128::from(random) * count as u128) >> u64::BITS) as usize
}
