//! Finds out whether a gang fits: now, after evictions, or not at all.

use std::{cmp::Reverse, sync::Arc};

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
    preemption::Endings,
};

pub(super) enum GangFit {
    /// Enough members fit now.
    Now(Layout),
    /// Enough fit once victims have left, which some may be doing already.
    AfterEvictions(Layout),
    TooFew {
        closest: Layout,
        /// If it was asked for, one in which enough fit once other pods have ended.
        later: Option<Layout>,
    },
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
    /// Once too few are known to fit, the closest layout and the cluster's revision at that time.
    too_few: Option<(Layout, u64)>,
    choice: Choice,
}

impl Search {
    pub(super) fn new(request: Request<'_>, seed: u64, cluster: &Cluster) -> Self {
        Self {
            request: (request.spec.clone(), request.members.to_vec(), request.needed),
            random: Pcg64Mcg::seed_from_u64(seed),
            awaits_victims: !leaving_victims(request.members, cluster).is_empty(),
            counts_their_room: false,
            too_few: None,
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

    /// With `endings`, a gang that does not fit is also laid out in the room of pods that will end.
    pub(super) fn run(
        &mut self,
        request: Request<'_>,
        endings: Option<Endings>,
        context: &mut Context<'_>,
    ) -> Result<GangFit, OutOfBudget> {
        let fit = self.fit(request, endings, context)?;
        // What follows cannot be resumed.
        context.cluster.budget.allow(steps_to_confirm(request.members.len()));

        if let GangFit::TooFew { closest, .. } = &fit {
            let error = closest.unplaced.iter().find_map(|(_, obstacle)| match &**obstacle {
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
        endings: Option<Endings>,
        context: &mut Context<'_>,
    ) -> Result<GangFit, OutOfBudget> {
        let mut trial = Trial::begin(context.cluster, context.schedulers, context.now);
        trial.withdraw_nominations(request.members.iter().map(|member| &member.pod));
        let placer =
            &mut Placer::new(trial, request.gang.api, &mut self.random, context.steps_per_turn);
        let has_enough = |layout: &Layout| layout.placements.len() >= request.needed;
        self.choice.resume(&placer.trial);

        while self.too_few.is_none() {
            // No more pods are evicted before the room of earlier victims has been counted.
            let may_evict = !self.awaits_victims || self.counts_their_room;
            let means = if may_evict { Means::Preemption } else { Means::FreeRoom };
            let savepoint = placer.trial.savepoint();
            if self.counts_their_room {
                for (node, victims) in leaving_victims(request.members, &placer.trial) {
                    placer.trial.evict(&victims, node);
                }
            }
            let layout = self.choice.best_layout(request, means, placer)?;
            if has_enough(&layout) && !layout.evicts() && !self.counts_their_room {
                return Ok(GangFit::Now(layout));
            } else if has_enough(&layout) {
                return Ok(GangFit::AfterEvictions(layout));
            } else if !may_evict {
                self.counts_their_room = true;
            } else {
                self.too_few = Some((layout, placer.trial.revision()));
            }
            placer.trial.roll_back_to(savepoint);
            self.choice = Choice::default();
        }

        let later = endings.map(|endings| {
            let members = &by_need_of_a_node(&request.members[..request.needed], &placer.trial);
            self.choice.best_layout(Request { members, ..request }, Means::Waiting(endings), placer)
        });
        let later = later.transpose()?.filter(has_enough);
        let (mut closest, revision) = self.too_few.take().unwrap_or_default();
        if let Some(nodes) = &mut closest.allowed_nodes {
            placer.trial.keep_labelled_since(revision, nodes);
        }
        Ok(GangFit::TooFew { closest, later })
    }
}

/// First the members whose held nodes have room for them, so that no other takes those. Then those
/// that lack the most, which gain the most from a node that has come free elsewhere.
fn by_need_of_a_node(members: &[Member], cluster: &Cluster) -> Vec<Member> {
    let mut members = members.to_vec();
    members.sort_by_cached_key(|Member { pod, nominated, .. }| {
        cluster.budget.record(10 + pod.size());
        let percent_lacking =
            nominated.as_ref().and_then(|it| cluster.id(it)).map_or(100, |node| {
                let lacking = pod.shape.requests.actual.iter().map(|(resource, amount)| {
                    let free = i128::from(cluster.view().free(node, resource).clamp(0, amount));
                    100 - 100 * free / i128::from(amount)
                });
                lacking.max().unwrap_or(0)
            });
        (percent_lacking > 0, Reverse(percent_lacking))
    });
    members
}

/// The victims that are still on the nodes held for members.
fn leaving_victims(members: &[Member], cluster: &Cluster) -> Vec<(NodeId, Vec<Arc<Pod>>)> {
    let held = members.iter().filter_map(|it| cluster.id(it.nominated.as_ref()?));
    let leaving_from = |node| {
        let pods = cluster.pods_on(node).iter();
        // A member of a quota counts on the room of other quotas' pods, whyever they leave.
        let is_victim = |pod: &&Arc<Pod>| {
            pod.terminating && pod.preempted
                || cluster.quotas.is_leaving(pod) && cluster.quota_of(pod).is_some()
        };
        (node, pods.filter(is_victim).cloned().collect::<Vec<_>>())
    };
    let nodes: NodeSet = held.collect();
    nodes.iter().map(leaving_from).filter(|(_, victims)| !victims.is_empty()).collect()
}
