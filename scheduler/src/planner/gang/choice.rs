//! Tries layouts of a gang, and chooses among them.
//!
//! Packing is hard in general, so this begins greedily: in each domain the largest members first,
//! each on the node that its profile likes best. That is exact for replicas that only need room.
//! Where it leaves something to be desired for others, the [`Fallback`] searches on.

use std::{cmp::Reverse, collections::BTreeSet, mem};

use super::{
    fallback::Fallback,
    layout::{Draft, Goal, Layout},
    members::{Request, are_alike},
    placer::{Means, Placer},
    ties::volume_topology,
};
use crate::{
    NodeSet, Symbol, budget::OutOfBudget, cluster::Cluster, planner::trial::Trial,
    plugins::DomainScorer, preemption::Candidate,
};

/// The choice among the layouts in all domains.
#[derive(Default)]
pub(super) struct Choice {
    /// Those that have yet to be tried, the next one last. `None` until they are known.
    domains: Option<Vec<Domain>>,
    /// The cluster's revision in which they were found.
    revision: u64,
    /// Those that have been tried and are not only preferred, each with the members that it lacked.
    tried: Vec<(usize, Option<NodeSet>)>,
    draft: Option<Draft>,
    /// Whether the draft is the last in its domain.
    is_last_draft: bool,
    fallback: Option<Fallback>,
    best: Option<Best>,
}

/// A part of the cluster to try.
struct Domain {
    /// `None` is all.
    nodes: Option<NodeSet>,
    /// Whether it honours the preferred topology.
    is_preferred: bool,
}

struct Best {
    layout: Layout,
    rank: Rank,
    /// Whether it must be made again before it is used.
    is_in_doubt: bool,
}

/// The lower, the better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    missing: usize,
    /// For how many of the members with which the gang should start others stand in.
    passed_over: usize,
    failed_evictions: usize,
    budget_violations: usize,
    penalty: usize,
    highest_victim: Option<i32>,
    victims: usize,
    /// A gang that fits should do so in a preferred domain. One that does not is told what it lacks
    /// in a required domain, since a preferred one would overstate that.
    is_wrong_kind: bool,
    placed: Reverse<usize>,
}

impl Rank {
    fn of(layout: &Layout, request: Request<'_>, is_preferred: bool) -> Self {
        let Request { members, needed, .. } = request;
        let missing = needed.saturating_sub(layout.placements.len());
        let mut passed_over = 0;
        if missing == 0 && members.len() > needed {
            let placed: BTreeSet<_> =
                layout.placements.iter().map(|it| &it.member.pod.key).collect();
            passed_over =
                members[..needed].iter().filter(|it| !placed.contains(&it.pod.key)).count();
        }
        Self {
            missing,
            passed_over,
            failed_evictions: layout.preemptions().map(|it| it.failed_evictions).sum(),
            budget_violations: layout.preemptions().map(Candidate::budget_violations).sum(),
            penalty: layout.preemptions().map(|candidate| candidate.penalty).sum(),
            highest_victim: layout.victims().map(|victim| victim.priority()).max(),
            victims: layout.victims().count(),
            is_wrong_kind: is_preferred == (missing > 0),
            placed: Reverse(layout.placements.len()),
        }
    }

    /// Whether the gang starts with the right members, and in free room.
    fn is_good(&self) -> bool {
        self.missing == 0 && self.passed_over == 0 && self.victims == 0
    }
}

impl Choice {
    /// Begins a turn, before which nodes may have gone or changed their domains.
    pub(super) fn resume(&mut self, cluster: &Cluster) {
        let of_draft = self.draft.as_mut().and_then(Draft::allowed_nodes_mut);
        let of_best = self.best.as_mut().and_then(|best| {
            best.is_in_doubt |= best.rank.missing == 0;
            best.layout.allowed_nodes.as_mut()
        });
        let untried = self.domains.iter_mut().flatten().filter_map(|it| it.nodes.as_mut());
        let tried = self.tried.iter_mut().filter_map(|(_, nodes)| nodes.as_mut());
        let of_fallback = self.fallback.iter_mut().flat_map(Fallback::node_sets_mut);
        for nodes in untried.chain(tried).chain(of_fallback).chain(of_draft).chain(of_best) {
            cluster.keep_labelled_since(self.revision, nodes);
        }
    }

    pub(super) fn end_fallback(&mut self) {
        self.fallback = Some(Fallback::default());
    }

    /// The layout that does the least harm or, if none places enough members, that comes closest.
    pub(super) fn best_layout(
        &mut self,
        request: Request<'_>,
        means: Means,
        placer: &mut Placer<'_>,
    ) -> Result<Layout, OutOfBudget> {
        let Request { spec, members, needed, .. } = request;
        // Members beyond the minimum must go to the same domain, so one with room for them is better.
        let wanted = if spec.has_topology() { members.len() } else { needed };
        let goal = Goal { needed, wanted, means };
        if self.domains.is_none() {
            self.domains = Some(self.find_domains(request, placer)?);
            self.revision = placer.trial.revision();
        }
        self.try_domains(request, goal, placer)?;
        if let Some(layout) = self.fall_back(request, means, placer)? {
            return Ok(layout);
        }
        if let Some(best) = self.best.take_if(|best| best.is_in_doubt) {
            self.draft = Some(Draft::reopen(best.layout, goal));
        }
        match &mut self.draft {
            Some(draft) => draft.finish(placer),
            None => Ok(self.best.take().map(|best| best.layout).unwrap_or_default()),
        }
    }

    fn try_domains(
        &mut self,
        request: Request<'_>,
        goal: Goal,
        placer: &mut Placer<'_>,
    ) -> Result<(), OutOfBudget> {
        let (members, are_alike) = (request.members, are_alike(request.members));
        let domains = self.domains.get_or_insert_default();
        while let Some(&Domain { ref nodes, is_preferred }) = domains.last() {
            let draft = self.draft.get_or_insert_with(|| Draft::new(members, goal, nodes.clone()));
            let layout = draft.finish(placer)?;
            placer.trial.budget.record(if are_alike { 10 } else { 50 } * members.len());
            let rank = Rank::of(&layout, request, is_preferred);
            let is_ideal = rank.is_good() && layout.placements.len() == goal.wanted;

            self.is_last_draft = !(self.is_last_draft || are_alike || is_ideal);
            self.draft = (self.is_last_draft)
                .then(|| Draft::new(&layout.hardest_first(members), goal, nodes.clone()));
            if let Some(done) = domains.pop_if(|_| self.draft.is_none()) {
                self.tried.extend((!is_preferred).then_some((rank.missing, done.nodes)));
            }
            if self.best.as_ref().is_none_or(|best| rank < best.rank) {
                self.best = Some(Best { layout, rank, is_in_doubt: false });
                if is_ideal {
                    domains.clear();
                }
            }
        }
        Ok(())
    }

    /// A layout that is better than the best so far, and has enough members.
    fn fall_back(
        &mut self,
        request: Request<'_>,
        means: Means,
        placer: &mut Placer<'_>,
    ) -> Result<Option<Layout>, OutOfBudget> {
        let Some(best) = self.best.as_mut().filter(|best| !best.rank.is_good()) else {
            return Ok(None);
        };
        let fallback = self.fallback.get_or_insert_with(|| {
            self.tried.sort_by_key(|(missing, _)| *missing);
            let domains = mem::take(&mut self.tried).into_iter().map(|(_, nodes)| nodes).collect();
            Fallback::new(request, means, &best.layout, domains, &placer.trial)
        });
        while let Some(layout) = fallback.next(placer)? {
            let rank = Rank::of(&layout, request, false);
            if rank.missing == 0 {
                return Ok(Some(layout));
            } else if rank.missing < best.rank.missing {
                // Its members that found no node have not been told why.
                *best = Best { layout, rank, is_in_doubt: true };
            }
        }
        Ok(None)
    }

    /// The first to try comes last.
    fn find_domains(
        &mut self,
        request: Request<'_>,
        placer: &mut Placer<'_>,
    ) -> Result<Vec<Domain>, OutOfBudget> {
        let Request { gang, spec, members, .. } = request;
        let preferred_key =
            spec.preferred_topology.clone().or_else(|| volume_topology(members, &placer.trial));
        if spec.required_topology.is_none() && preferred_key.is_none() {
            return Ok(vec![Domain { nodes: None, is_preferred: false }]);
        }
        if let Some(key) = spec.required_topology.as_ref().filter(|_| gang.is_native()) {
            return Ok(fullest_last(request, key, &placer.trial));
        }
        // The domain of the node that scores best for one member is tried first.
        let one = Goal { needed: 1, wanted: 1, means: Means::Probe };
        let one =
            self.draft.get_or_insert_with(|| Draft::new(members, one, None)).finish(placer)?;
        let best_node = one.placements.first().map(|placement| placement.node);
        self.draft = None;

        let cluster = &*placer.trial;
        let mut required = match &spec.required_topology {
            Some(key) => cluster.domains_for(gang, key, &cluster.nodes),
            None => vec![cluster.nodes.clone()],
        };
        if required.is_empty() {
            required.push(NodeSet::new());
        }
        let preferred = preferred_key.iter().flat_map(|key| {
            required.iter().flat_map(|nodes| cluster.domains_for(gang, key, nodes))
        });
        let mut domains: Vec<_> = preferred.map(|nodes| (nodes, true)).collect();
        domains.extend(required.into_iter().map(|nodes| (nodes, false)));
        domains.sort_by_key(|(nodes, is_preferred)| {
            Reverse((*is_preferred, best_node.is_some_and(|node| nodes.contains(node))))
        });
        let domains = domains.into_iter().rev();
        Ok(domains
            .map(|(nodes, is_preferred)| Domain { nodes: Some(nodes), is_preferred })
            .collect())
    }
}

/// The domains for a native gang, of which kube-scheduler takes the one that it would leave fullest.
fn fullest_last(request: Request<'_>, key: &Symbol, trial: &Trial<'_>) -> Vec<Domain> {
    let mut parts = trial.domains_for(request.gang, key, &trial.nodes);
    let pods: Vec<_> = request.members.iter().map(|member| &*member.pod).collect();
    if let Some(scheduler) = pods.first().and_then(|pod| trial.schedulers.of(pod)) {
        let scorer = DomainScorer::new(&scheduler.framework.profile, &pods, trial.view());
        parts.sort_by_cached_key(|nodes| scorer.score(nodes));
    }
    parts.resize_with(parts.len().max(1), NodeSet::new);
    parts.into_iter().map(|nodes| Domain { nodes: Some(nodes), is_preferred: false }).collect()
}
