//! The scheduling cycle: one pod's way to a node, or to the reasons why there is none.
//!
//! ```text
//! begin:   PreFilter ─► the nominated node
//! decide:  Filter ─► sample ─► extenders filter ─┬─► extenders prioritize ─► Score ─► Placed
//!                                                └─► PostFilter ─► extenders preempt ─► Unschedulable
//! ```
//!
//! It changes nothing but caches, and it never waits. Where an extender has yet to be heard, it ends
//! with the question, and is run again from PreFilter once the reply is in the [`Replies`]. So its
//! decision holds for the cluster as it is then, and plugins keep nothing across a call.

mod record;

use std::sync::Arc;

use super::{
    CycleError, CycleInput, Decision, Framework, Replies,
    filtering::{Filters, PreFilterResult},
    post_filter,
};
use crate::{
    NodeId, NodeSet, Pod, View,
    cluster::{Cluster, Overlay},
};

/// What filtering and scoring a block of nodes takes, for a pod whose results are not cached.
const STALE_BLOCK_STEPS: usize = 64;

/// A cycle whose PreFilter has run.
pub(crate) struct Cycle<'a> {
    pub(super) framework: &'a mut Framework,
    pub(super) cluster: &'a Cluster,
    pub(super) input: &'a CycleInput<'a>,
    pub(super) pre_filtered: PreFilterResult,
    /// The pod's nominated node, if that passes the filters.
    nominated: Option<NodeId>,
}

/// The nodes among which the choice is made.
struct Candidates {
    nodes: NodeSet,
    /// How many they were before sampling, if the profile keeps records. It is not known if the
    /// nominated node was tried alone.
    feasible: Option<usize>,
}

impl<'a> Cycle<'a> {
    pub(crate) fn begin(
        framework: &'a mut Framework,
        cluster: &'a Cluster,
        input: &'a CycleInput<'a>,
    ) -> Result<Self, CycleError> {
        if cluster.node_count() == 0 {
            return Err(CycleError::NoNodes);
        }
        let mut pre_filtered = PreFilterResult::run(&mut framework.plugins, cluster, input)?;

        cluster.budget.check()?;

        let is_allowed =
            |node: &NodeId| input.allowed_nodes.is_none_or(|it| it.nodes.contains(*node));
        let nominated = input.nominated.and_then(|name| cluster.id(name)).filter(is_allowed);
        let nominated = nominated
            .filter(|node| pre_filtered.try_nominated(*node, &framework.plugins, cluster, input));
        cluster.budget.check()?;
        Ok(Self { framework, cluster, input, pre_filtered, nominated })
    }

    /// Whether the pod's nominated node passes the filters.
    pub(crate) fn fits_nominated_node(&self) -> bool {
        self.nominated.is_some()
    }

    pub(crate) fn decide(mut self) -> Result<Decision, CycleError> {
        let (cluster, replies) = (self.cluster, self.input.replies);
        let candidates = self.candidates()?;
        let nodes = &candidates.nodes;
        if nodes.is_empty() && replies.is_none_or(|replies| replies.kept().is_empty()) {
            return post_filter::run(self.framework, cluster, self.input, self.pre_filtered);
        }

        let names = || nodes.iter().map(|node| cluster.node(node).name.clone()).collect();
        let ask = replies.filter(|_| !nodes.is_empty()).and_then(|replies| {
            let ask_to_prioritize = || replies.ask_to_prioritize(names);
            replies.ask_to_filter(names).or_else(|| nodes.has_several().then(ask_to_prioritize)?)
        });
        if let Some(ask) = ask {
            return Ok(Decision::Ask(ask));
        }
        let chosen = match nodes.has_several() {
            true => self.framework.choose(cluster, self.input, nodes)?,
            false => nodes.only(),
        };
        let decision = match chosen {
            Some(node) => Decision::Placed(node, self.record(node, &candidates)),
            None => Decision::Outdated,
        };
        self.framework.buffers.feasible = candidates.nodes;
        Ok(decision)
    }

    /// The nominated node alone, or else a sample of the feasible ones that extenders have not
    /// rejected.
    fn candidates(&mut self) -> Result<Candidates, CycleError> {
        let (cluster, replies) = (self.cluster, self.input.replies);
        let kept = replies.map(Replies::kept).filter(|kept| !kept.is_empty());
        let nominated = self.nominated.filter(|node| !self.is_rejected(*node));
        if let (Some(node), None) = (nominated, kept) {
            return Ok(Candidates { nodes: node.into(), feasible: None });
        }

        let mut nodes = self.unrejected()?;
        let feasible = self.framework.profile.explain.placements.then(|| nodes.len());
        if kept.is_none() && !cluster.emptying.is_empty() {
            let emptying =
                nodes.take(&cluster.emptying.iter().filter_map(|it| cluster.id(it)).collect());
            nodes = if nodes.is_empty() { emptying } else { nodes };
        }
        match kept {
            Some(kept) => nodes.intersect(&kept.iter().filter_map(|it| cluster.id(it)).collect()),
            None => self.sample(&mut nodes),
        }
        let is_nominated = nominated.is_some() && nodes.only() == nominated;
        Ok(Candidates { nodes, feasible: feasible.filter(|_| !is_nominated) })
    }

    /// The feasible nodes that no extender has rejected.
    fn unrejected(&mut self) -> Result<NodeSet, CycleError> {
        let mut nodes = self.feasible()?;
        if self.input.replies.is_some_and(|replies| replies.rejected_count() > 0) {
            nodes.retain(|node| !self.is_rejected(node));
        }
        Ok(nodes)
    }

    fn is_rejected(&self, node: NodeId) -> bool {
        let name = || &self.cluster.node(node).name;
        self.input.replies.is_some_and(|replies| replies.rejection(name()).is_some())
    }

    /// Keeps as many nodes as `percentageOfNodesToScore` lets be scored, or sent to an extender.
    pub(crate) fn sample(&mut self, nodes: &mut NodeSet) {
        self.framework.sample(self.cluster, self.pre_filtered.scope(self.cluster), nodes);
    }

    /// The nodes that pass all filters. No order of filters can change that set, so the cached ones
    /// go first.
    pub(super) fn feasible(&mut self) -> Result<NodeSet, CycleError> {
        let (cluster, scope) = (self.cluster, self.pre_filtered.nodes.as_ref());
        let mut nodes = std::mem::take(&mut self.framework.buffers.feasible);
        nodes.clear();
        cluster.budget.charge(2 * cluster.blocks)?;
        if scope.is_none_or(|scope| !scope.is_empty()) {
            let filters = self.pre_filtered.filters(&self.framework.plugins, cluster, self.input);
            let cached = self.framework.cache.entry(&self.input.pod.shape);
            cached.refresh(cluster, |stale| {
                // That pays for scoring them too.
                cluster.budget.charge(STALE_BLOCK_STEPS * stale.blocks().len())?;
                filters.run_cached(cluster.view(), stale)
            })?;
            nodes.clone_from(scope.unwrap_or(&cached.passing));
            if scope.is_some() {
                nodes.intersect(&cached.passing);
            }
            filters.run_uncached(cluster.view(), &mut nodes)?;
            filters.respect_nominations(&mut nodes, None)?;
        }
        // As in kube-scheduler, a nominated node that passes counts even if PreFilter named others.
        self.nominated.into_iter().for_each(|node| nodes.insert(node));
        Ok(nodes)
    }

    /// Whether the node on which the pod is assumed still takes it. Only the filters that read that
    /// node alone are asked, since the others would take the pod's own reservations for obstacles.
    pub(crate) fn still_fits(&self, assumed: &Arc<Pod>, node: NodeId) -> bool {
        let overlay = Some(Overlay::without(node, std::slice::from_ref(assumed)));
        let (view, mut nodes) = (View { cluster: self.cluster, overlay }, NodeSet::from(node));
        self.filters().run_cached(view, &mut nodes).is_ok() && !nodes.is_empty()
    }

    pub(super) fn filters(&self) -> Filters<'_> {
        self.pre_filtered.filters(&self.framework.plugins, self.cluster, self.input)
    }
}
