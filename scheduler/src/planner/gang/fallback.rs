//! What is tried when placing each member on its best node has not done for the gang.
//!
//! It makes several passes over the domains, first in free room and then with victims. Each is
//! bounded by a count of scheduling cycles and not of steps, so that turns change no decision.

use std::{collections::VecDeque, rc::Rc};

use super::{
    anchors::Anchors,
    backtracking::Backtracking,
    layout::{Goal, Layout},
    members::{Member, Request},
    placer::{Means, Placer},
    roles::{self, Role},
    ties::are_tied,
};
use crate::{NodeSet, budget::OutOfBudget, cluster::Cluster};

const MAX_CYCLES_FOR_ANCHORS: usize = 20_000;
const MAX_CYCLES_FOR_BACKTRACKING: usize = 2_000;
/// A search for victims counts as one more cycle for so many nodes.
const NODES_PER_CYCLE: usize = 16;
/// Replicas share what one has found, so a layout takes about this many searches for victims.
const SEARCHES_PER_LAYOUT: usize = 4;

#[derive(Default)]
pub(super) struct Fallback {
    /// The most promising first. `None` is all nodes.
    domains: Vec<Option<NodeSet>>,
    passes: VecDeque<Pass>,
}

struct Pass {
    method: Method,
    goal: Goal,
    domain: usize,
    cycles_left: usize,
}

/// Each with its state in the domain under way.
enum Method {
    Anchors(Vec<Member>, Option<Anchors>),
    Backtracking(Rc<[Role]>, Option<Backtracking>),
}

impl Fallback {
    /// Any layout with enough members that it finds is better than `best`.
    pub(super) fn new(
        request: Request<'_>,
        means: Means,
        best: &Layout,
        domains: Vec<Option<NodeSet>>,
        cluster: &Cluster,
    ) -> Self {
        let Request { members, needed, .. } = request;
        let (mut fallback, is_short) =
            (Self { domains, passes: VecDeque::new() }, best.placements.len() < needed);
        for (members, means, is_wanted) in [
            // A gang waits only once it is known not to fit in free room.
            (&members[..needed], Means::Probe, !matches!(means, Means::Waiting(_))),
            (members, Means::Probe, is_short && members.len() > needed),
            (members, means, is_short && may_find_victims(members, means, cluster)),
        ] {
            if is_wanted {
                let goal = Goal { needed, wanted: needed, means };
                fallback.add_passes(best.hardest_first(members), goal, cluster);
            }
        }
        fallback
    }

    fn add_passes(&mut self, members: Vec<Member>, goal: Goal, cluster: &Cluster) {
        let mut add = |method, cycles_left| {
            self.passes.push_back(Pass { method, goal, domain: 0, cycles_left });
        };
        let roles = roles::of(&members, cluster);
        if are_tied(&members, cluster) {
            add(Method::Anchors(members, None), MAX_CYCLES_FOR_ANCHORS);
        }
        // For replicas of one role, all else has been exact.
        if let Some(roles) =
            roles.filter(|it| it.len() > 1 || it.iter().any(|it| it.has_hard_spread))
        {
            let cycles = MAX_CYCLES_FOR_BACKTRACKING / (1 + cycles_for_victims(goal, cluster));
            add(Method::Backtracking(roles.into(), None), cycles);
        }
    }

    pub(super) fn node_sets_mut(&mut self) -> impl Iterator<Item = &mut NodeSet> {
        let under_way = self.passes.front_mut().and_then(|pass| match &mut pass.method {
            Method::Anchors(_, anchors) => anchors.as_mut()?.allowed_nodes_mut(),
            Method::Backtracking(_, search) => search.as_mut()?.allowed_nodes_mut(),
        });
        self.domains.iter_mut().flatten().chain(under_way)
    }

    /// The next layout, which may have too few members. After an error it can be called again.
    pub(super) fn next(&mut self, placer: &mut Placer<'_>) -> Result<Option<Layout>, OutOfBudget> {
        while let Some(Pass { method, goal, domain, cycles_left }) = self.passes.front_mut() {
            let Some(nodes) = self.domains.get(*domain).filter(|_| *cycles_left > 0) else {
                self.passes.pop_front();
                continue;
            };
            match method {
                Method::Anchors(members, under_way) => {
                    let new = || Anchors::new(members, *goal, nodes.clone());
                    if let Some(layout) = under_way.get_or_insert_with(new).next(placer)? {
                        let searches =
                            SEARCHES_PER_LAYOUT * cycles_for_victims(*goal, &placer.trial);
                        let cycles = 1 + layout.placements.len() + searches;
                        *cycles_left = cycles_left.saturating_sub(cycles);
                        return Ok(Some(layout));
                    }
                    (*under_way, *domain) = (None, *domain + 1);
                }
                Method::Backtracking(roles, under_way) => {
                    let new = || Backtracking::new(roles.clone(), *goal, nodes.clone());
                    let layout = under_way.get_or_insert_with(new).run(placer, cycles_left)?;
                    (*under_way, *domain) = (None, *domain + 1);
                    if layout.is_some() {
                        return Ok(layout);
                    }
                }
            }
        }
        Ok(None)
    }
}

fn cycles_for_victims(goal: Goal, cluster: &Cluster) -> usize {
    if goal.means.has_victims() { cluster.node_count() / NODES_PER_CYCLE } else { 0 }
}

fn may_find_victims(members: &[Member], means: Means, cluster: &Cluster) -> bool {
    if means != Means::Preemption {
        return means.has_victims();
    }
    let preemptors = members.iter().filter(|member| member.pod.shape.may_preempt);
    // Priority does not say whom a member of a quota may evict.
    if preemptors.clone().any(|member| cluster.quota_of(&member.pod).is_some()) {
        return true;
    }
    let priority = preemptors.map(|member| member.pod.priority()).max();
    cluster.budget.record(cluster.node_count());
    cluster.nodes.iter().any(|node| Some(cluster.lowest_priority[node]) < priority)
}
