//! Finds out whether a gang fits: now, after evictions, or not at all.

use std::sync::Arc;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{
    choice::Choice,
    layout::Layout,
    members::{Member, Request},
    placer::{Means, Placer},
    shortfall,
};
use crate::{
    NodeId, NodeSet, Pod, Symbol,
    budget::{OutOfBudget, steps_to_confirm},
    cluster::Cluster,
    object::Gang,
    planner::{
        trial::{Obstacle, Trial},
        turn::Context,
    },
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

/// A search, which can stop when a turn runs out of steps and go on in a later one.
pub(super) struct Search {
    /// What it was asked.
    request: (Gang, Vec<Member>, usize),
    random: Pcg64Mcg,
    /// Whether members had victims that were still leaving when it began.
    awaits_victims: bool,
    /// Whether the room of those victims is counted. It is only if the gang does not fit without.
    counts_their_room: bool,
    choice: Choice,
}

impl Search {
    pub(super) fn new(request: Request<'_>, seed: u64, cluster: &Cluster) -> Self {
        Self {
            request: (request.spec.clone(), request.members.to_vec(), request.needed),
            random: Pcg64Mcg::seed_from_u64(seed),
            awaits_victims: !leaving_victims(request.members, cluster).is_empty(),
            counts_their_room: false,
            choice: Choice::default(),
        }
    }

    /// Whether what it has done so far still answers the request.
    pub(super) fn is_for(&self, request: Request<'_>) -> bool {
        let (spec, members, needed) = &self.request;
        let is_same = |(old, new): (&Member, &Member)| {
            (&old.pod.key, &old.pod.uid, &old.nominated)
                == (&new.pod.key, &new.pod.uid, &new.nominated)
                && old.pod.schedules_like(&new.pod)
        };
        (spec, members.len(), *needed) == (request.spec, request.members.len(), request.needed)
            && members.iter().zip(request.members).all(is_same)
    }

    pub(super) fn involves(&self, scheduler_name: &Symbol) -> bool {
        self.request.1.iter().any(|member| member.pod.shape.scheduler_name == *scheduler_name)
    }

    /// Stops looking for a better layout, so that the attempt is not given up with one at hand.
    pub(super) fn settle_for_best(&mut self) {
        self.choice.end_fallback();
    }

    pub(super) fn run(
        &mut self,
        request: Request<'_>,
        context: &mut Context<'_>,
    ) -> Result<GangFit, OutOfBudget> {
        let fit = self.fit(request, context)?;
        // What follows cannot be resumed.
        context.cluster.budget.allow(steps_to_confirm(request.members.len()));

        if let GangFit::TooFew(layout) = &fit {
            let error = layout.unplaced.iter().find_map(|(_, obstacle)| match &**obstacle {
                Obstacle::Error(error) => Some(error.to_string()),
                Obstacle::Unschedulable(_) => None,
            });
            return Ok(error.map_or(fit, GangFit::Error));
        }
        let preempts = |pod: &&Arc<Pod>| {
            let plugins = context.schedulers.of(pod).map(|scheduler| &scheduler.framework.plugins);
            pod.shape.may_preempt
                && plugins.is_some_and(|it| it.find("DefaultPreemption").is_some())
        };
        let preemptors = request.members.iter().map(|member| &member.pod).filter(preempts);
        let priority = preemptors.map(|pod| pod.priority()).max();
        let lacking = shortfall::in_total(context.cluster, request, priority);
        context.cluster.budget.check()?;
        Ok(lacking.map_or(fit, GangFit::LacksMinResources))
    }

    fn fit(
        &mut self,
        request: Request<'_>,
        context: &mut Context<'_>,
    ) -> Result<GangFit, OutOfBudget> {
        let mut trial = Trial::begin(context.cluster, context.schedulers, context.now);
        trial.withdraw_nominations(request.members.iter().map(|member| &member.pod));
        let placer =
            &mut Placer::new(trial, request.gang.api, &mut self.random, context.steps_per_turn);
        let has_enough = |layout: &Layout| layout.placements.len() >= request.needed;
        let after_evictions = |layout| match has_enough(&layout) {
            true => GangFit::AfterEvictions(layout),
            false => GangFit::TooFew(layout),
        };
        self.choice.resume(&placer.trial);

        if !self.counts_their_room {
            // No more pods are evicted before the room of earlier victims has been counted.
            let means = if self.awaits_victims { Means::FreeRoom } else { Means::Preemption };
            let layout = self.choice.best_layout(request, means, placer)?;
            if has_enough(&layout) && !layout.evicts() {
                return Ok(GangFit::Now(layout));
            } else if !self.awaits_victims {
                return Ok(after_evictions(layout));
            }
            (self.counts_their_room, self.choice) = (true, Choice::default());
        }
        for (node, victims) in leaving_victims(request.members, &placer.trial) {
            placer.trial.evict(&victims, node);
        }
        self.choice.best_layout(request, Means::Preemption, placer).map(after_evictions)
    }
}

/// The victims that are still on the nodes held for members.
fn leaving_victims(members: &[Member], cluster: &Cluster) -> Vec<(NodeId, Vec<Arc<Pod>>)> {
    let held = members.iter().filter_map(|it| cluster.id(it.nominated.as_ref()?));
    let leaving_from = |node| {
        let pods = cluster.pods_on(node).iter();
        (node, pods.filter(|pod| pod.terminating && pod.preempted).cloned().collect::<Vec<_>>())
    };
    let nodes: NodeSet = held.collect();
    nodes.iter().map(leaving_from).filter(|(_, victims)| !victims.is_empty()).collect()
}
