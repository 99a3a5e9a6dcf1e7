//! Tries layouts of a gang, and chooses among them.
//!
//! Packing is hard in general, so this is greedy: the largest members first, each on the node that
//! its profile likes best. It is exact for replicas that only need room.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    layout::{Draft, Goal, Layout, Placer},
    members::{Member, Request, are_alike},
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
    draft: Option<Draft>,
    /// Whether the draft is the last in its domain.
    is_last_draft: bool,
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
    is_preferred: bool,
    /// The cluster may have changed since it was made.
    is_of_earlier_turn: bool,
}

/// Another order, in which those go first that found no free room in `layout`.
fn unplaced_first(members: &[Member], layout: &Layout) -> Vec<Member> {
    let easy = layout.placements.iter().filter(|placement| placement.preemption.is_none());
    let easy: BTreeSet<_> = easy.map(|placement| &placement.member.pod.key).collect();
    let mut order = members.to_vec();
    order.sort_by_key(|member| easy.contains(&member.pod.key));
    order
}

/// The lower, the better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    missing: usize,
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
    fn of(layout: &Layout, needed: usize, is_preferred: bool) -> Self {
        let missing = needed.saturating_sub(layout.placements.len());
        Self {
            missing,
            failed_evictions: layout.preemptions().map(|it| it.failed_evictions).sum(),
            budget_violations: layout.preemptions().map(Candidate::budget_violations).sum(),
            penalty: layout.preemptions().map(|candidate| candidate.penalty).sum(),
            highest_victim: layout.victims().map(|victim| victim.priority()).max(),
            victims: layout.victims().count(),
            is_wrong_kind: is_preferred == (missing > 0),
            placed: Reverse(layout.placements.len()),
        }
    }
}

impl Choice {
    /// Begins a turn, before which nodes may have gone or changed their domains.
    pub(super) fn resume(&mut self, cluster: &Cluster) {
        let of_draft = self.draft.as_mut().and_then(Draft::allowed_nodes_mut);
        let of_best = self.best.as_mut().and_then(|best| {
            best.is_of_earlier_turn = true;
            best.layout.allowed_nodes.as_mut()
        });
        let untried = self.domains.iter_mut().flatten().filter_map(|it| it.nodes.as_mut());
        for nodes in untried.chain(of_draft).chain(of_best) {
            cluster.keep_labelled_since(self.revision, nodes);
        }
    }

    /// The layout that does the least harm or, if none places enough members, that comes closest.
    pub(super) fn best_layout(
        &mut self,
        request: Request<'_>,
        may_evict: bool,
        placer: &mut Placer<'_>,
    ) -> Result<Layout, OutOfBudget> {
        let Request { spec, members, needed, .. } = request;
        // Members beyond the minimum must go to the same domain, so one with room for them is better.
        let wanted = if spec.has_topology() { members.len() } else { needed };
        let (goal, are_alike) = (Goal { needed, wanted, may_evict }, are_alike(members));
        if self.domains.is_none() {
            self.domains = Some(self.find_domains(request, placer)?);
            self.revision = placer.trial.revision();
        }
        let domains = self.domains.get_or_insert_default();

        while let Some(&Domain { ref nodes, is_preferred }) = domains.last() {
            let draft = self.draft.get_or_insert_with(|| Draft::new(members, goal, nodes.clone()));
            let layout = placer.finish(draft)?;
            let is_ideal = layout.placements.len() == wanted && !layout.evicts();
            self.is_last_draft = !(self.is_last_draft || are_alike || is_ideal);
            self.draft = (self.is_last_draft)
                .then(|| Draft::new(&unplaced_first(members, &layout), goal, nodes.clone()));
            domains.truncate(domains.len() - usize::from(self.draft.is_none()));
            placer.trial.budget.record(if are_alike { 10 } else { 50 } * members.len());

            let rank = Rank::of(&layout, needed, is_preferred);
            if self.best.as_ref().is_none_or(|best| rank < best.rank) {
                self.best = Some(Best { layout, rank, is_preferred, is_of_earlier_turn: false });
                if is_ideal {
                    break;
                }
            }
            let is_in_doubt = |best: &mut Best| best.is_of_earlier_turn && best.rank.missing == 0;
            if domains.is_empty()
                && let Some(Best { layout, is_preferred, .. }) = self.best.take_if(is_in_doubt)
            {
                domains.push(Domain { nodes: None, is_preferred });
                (self.draft, self.is_last_draft) = (Some(Draft::reopen(layout, goal)), true);
            }
        }
        Ok(self.best.take().map(|best| best.layout).unwrap_or_default())
    }

    /// The first to try comes last.
    fn find_domains(
        &mut self,
        request: Request<'_>,
        placer: &mut Placer<'_>,
    ) -> Result<Vec<Domain>, OutOfBudget> {
        let Request { gang, spec, members, .. } = request;
        if !spec.has_topology() {
            return Ok(vec![Domain { nodes: None, is_preferred: false }]);
        }
        if let Some(key) = spec.required_topology.as_ref().filter(|_| gang.is_native()) {
            return Ok(fullest_last(request, key, &placer.trial));
        }
        // The domain of the node that scores best for one member is tried first.
        let one = Goal { needed: 1, wanted: 1, may_evict: false };
        let one =
            placer.finish(self.draft.get_or_insert_with(|| Draft::new(members, one, None)))?;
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
        let preferred = (spec.preferred_topology.iter()).flat_map(|key| {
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
