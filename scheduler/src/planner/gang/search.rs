//! Tries layouts of a gang, and chooses among them.
//!
//! Packing is hard in general, so this is greedy: the largest members first, each on the node that
//! its profile likes best. It is exact for replicas that only need room.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{
    layout::{Goal, Layout, Placer},
    members::{Member, Request, are_alike},
    shortfall,
};
use crate::{
    NodeId, NodeSet, Pod,
    planner::trial::{Obstacle, Trial},
    planner::turn::Context,
    preemption::Candidate,
};

pub(super) enum GangFit {
    /// Enough members fit now.
    Now(Layout),
    /// Enough fit once victims have left, which some may be doing already.
    AfterEvictions(Layout),
    /// Too few fit. This layout came closest.
    TooFew(Layout),
    /// Enough fit, but the cluster lacks the gang's `minResources`, as the text says.
    LacksMinResources(String),
    /// Too few fit, and a member met this error.
    Error(String),
}

pub(super) fn search(request: Request<'_>, seed: u64, context: &mut Context<'_>) -> GangFit {
    let mut trial = Trial::begin(context.cluster, context.schedulers, context.now);
    trial.withdraw_nominations(request.members.iter().map(|member| &member.pod));
    let fit = Placer::new(trial, Pcg64Mcg::seed_from_u64(seed)).fit(request);

    // A search that ran out of steps may have missed room that needs no eviction.
    if let (Err(error), false) = (context.cluster.budget.check(), matches!(fit, GangFit::Now(_))) {
        return GangFit::Error(error.to_string());
    }
    if let GangFit::TooFew(layout) = &fit {
        let error = layout.unplaced.iter().find_map(|(_, obstacle)| match &**obstacle {
            Obstacle::Error(error) => Some(error.to_string()),
            Obstacle::Unschedulable(_) => None,
        });
        return error.map_or(fit, GangFit::Error);
    }
    let preempts = |pod: &&Arc<Pod>| {
        let plugins = context.schedulers.of(pod).map(|scheduler| &scheduler.framework.plugins);
        pod.shape.may_preempt && plugins.is_some_and(|it| it.find("DefaultPreemption").is_some())
    };
    let preemptors = request.members.iter().map(|member| &member.pod).filter(preempts);
    let priority = preemptors.map(|pod| pod.priority()).max();
    shortfall::in_total(context.cluster, request, priority).map_or(fit, GangFit::LacksMinResources)
}

/// Another order, in which those go first that found no free room in `layout`.
fn unplaced_first(members: &[Member], layout: &Layout) -> Vec<Member> {
    let easy = layout.placements.iter().filter(|placement| placement.preemption.is_none());
    let easy: BTreeSet<_> = easy.map(|placement| &placement.pod.key).collect();
    let mut order = members.to_vec();
    order.sort_by_key(|member| easy.contains(&member.pod.key));
    order
}

/// The lower, the less harm is done by a layout's evictions.
fn harm(layout: &Layout) -> (usize, usize, usize, Option<i32>, usize) {
    (
        layout.preemptions().map(|candidate| candidate.failed_evictions).sum(),
        layout.preemptions().map(Candidate::budget_violations).sum(),
        layout.preemptions().map(|candidate| candidate.penalty).sum(),
        layout.victims().map(|victim| victim.priority()).max(),
        layout.victims().count(),
    )
}

impl Placer<'_> {
    fn fit(&mut self, request: Request<'_>) -> GangFit {
        let leaving = self.leaving_victims(request.members);
        // No more pods are evicted before the room of earlier victims has been counted.
        let mut layout = self.best_layout(request, leaving.is_empty());
        if layout.placements.len() >= request.needed && !layout.evicts() {
            return GangFit::Now(layout);
        }
        if !leaving.is_empty() {
            leaving.iter().for_each(|(node, victims)| self.trial.evict(victims, *node));
            layout = self.best_layout(request, true);
        }
        if layout.placements.len() >= request.needed {
            GangFit::AfterEvictions(layout)
        } else {
            GangFit::TooFew(layout)
        }
    }

    /// The victims that are still on the nodes held for members.
    fn leaving_victims(&self, members: &[Member]) -> Vec<(NodeId, Vec<Arc<Pod>>)> {
        let held = members.iter().filter_map(|it| self.trial.id(it.nominated.as_ref()?));
        let leaving_from = |node| {
            let pods = self.trial.pods_on(node).iter();
            (node, pods.filter(|pod| pod.terminating && pod.preempted).cloned().collect::<Vec<_>>())
        };
        let nodes: NodeSet = held.collect();
        nodes.iter().map(leaving_from).filter(|(_, victims)| !victims.is_empty()).collect()
    }

    /// The layout that does the least harm or, if none places enough members, that comes closest.
    fn best_layout(&mut self, request: Request<'_>, may_evict: bool) -> Layout {
        let Request { spec, members, needed, .. } = request;
        // Members beyond the minimum must go to the same domain, so one with room for them is better.
        let wanted = if spec.has_topology() { members.len() } else { needed };
        let goal = Goal { needed, wanted, may_evict };
        let is_ideal = |layout: &Layout| layout.placements.len() == wanted && !layout.evicts();
        let rank = |layout: &Layout, is_preferred: bool| {
            let missing = needed.saturating_sub(layout.placements.len());
            // A gang that fits should do so in a preferred domain. One that does not is told what it
            // lacks in a required domain, since a preferred one would overstate that.
            let is_wrong_kind = is_preferred == (missing > 0);
            (missing, harm(layout), is_wrong_kind, Reverse(layout.placements.len()))
        };

        let (mut best, are_alike) = (None, are_alike(members));
        for (nodes, is_preferred) in self.domains(request) {
            let first = self.try_layout(members, goal, nodes.as_ref());
            let second = (!are_alike && !is_ideal(&first))
                .then(|| self.try_layout(&unplaced_first(members, &first), goal, nodes.as_ref()));
            for layout in [first].into_iter().chain(second) {
                let rank = rank(&layout, is_preferred);
                if best.as_ref().is_none_or(|(other, _)| rank < *other) {
                    if is_ideal(&layout) {
                        return layout;
                    }
                    best = Some((rank, layout));
                }
            }
        }
        best.map(|(_, layout)| layout).unwrap_or_default()
    }

    /// The parts of the cluster to try, each with whether it honours the preferred topology.
    fn domains(&mut self, request: Request<'_>) -> Vec<(Option<NodeSet>, bool)> {
        let Request { gang, spec, members, .. } = request;
        if !spec.has_topology() {
            return vec![(None, false)];
        }
        // The domain of the node that scores best for one member is tried first.
        let one = self.try_layout(members, Goal { needed: 1, wanted: 1, may_evict: false }, None);
        let best_node = one.placements.first().map(|placement| placement.node);

        let cluster = &*self.trial;
        let mut required = match &spec.required_topology {
            Some(key) => cluster.domains_for(gang, key, &cluster.nodes),
            None => vec![cluster.nodes.clone()],
        };
        if required.is_empty() {
            required.push(NodeSet::new());
        }
        let preferred = (spec.preferred_topology.iter()).flat_map(|key| {
            required.iter().flat_map(|nodes| cluster.domains_for(gang, key, nodes))
        });
        let mut domains: Vec<_> = preferred.map(|nodes| (nodes, true)).collect();
        domains.extend(required.into_iter().map(|nodes| (nodes, false)));
        domains.sort_by_key(|(nodes, is_preferred)| {
            Reverse((*is_preferred, best_node.is_some_and(|node| nodes.contains(node))))
        });
        domains.into_iter().map(|(nodes, is_preferred)| (Some(nodes), is_preferred)).collect()
    }
}
