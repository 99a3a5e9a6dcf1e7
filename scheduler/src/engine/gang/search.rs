//! Chooses among trials, and comes to a verdict. It leaves the cluster as it found it.
//!
//! Packing is hard in general, so this is greedy: the largest members first, each on the node that
//! its profile likes best. It is exact for replicas that only need room.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use super::{
    shortfall,
    trial::{Goal, Layout, Member, Trial},
};
use crate::{
    NodeSet, ObjectKey, Pod,
    object::{CPU, Gang, MEMORY, is_extended},
    preemption::Candidate,
};

pub(super) enum Verdict {
    /// A quorum fits now.
    Start(Layout),
    /// A quorum fits once victims have left, which some may be doing already.
    MakeRoom(Layout),
    /// The trial that came closest.
    Short(Layout),
    /// A quorum fits, but the cluster lacks the gang's `min_resources`, as the text says.
    ShortInTotal(String),
}

/// What is asked of the search.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) gang: &'a ObjectKey,
    pub(super) terms: &'a Gang,
    pub(super) members: &'a [Member],
    pub(super) needed: usize,
}

/// The order in which members are placed: the most important first, then the largest.
pub(super) fn hardest_first(member: &Member) -> impl Ord + use<> {
    let requests = &member.pod.shape.requests.actual;
    let devices = requests.iter().filter(|(name, _)| is_extended(name)).map(|(_, it)| it).max();
    Reverse((member.pod.priority(), devices, requests.get(&CPU), requests.get(&MEMORY)))
}

pub(super) fn are_alike(members: &[Member]) -> bool {
    let are_twins = |one: &Pod, other: &Pod| one.shape == other.shape && one.mounts == other.mounts;
    members.windows(2).all(|pair| are_twins(&pair[0].pod, &pair[1].pod))
}

/// Another order, in which those go first that found no free room in `layout`.
fn crowded_out_first(members: &[Member], layout: &Layout) -> Vec<Member> {
    let easy = layout.seats.iter().filter(|seat| seat.eviction.is_none());
    let easy: BTreeSet<_> = easy.map(|seat| &seat.pod.key).collect();
    let mut order = members.to_vec();
    order.sort_by_key(|member| easy.contains(&member.pod.key));
    order
}

/// The lower, the less harm is done by a layout's evictions.
fn harm(layout: &Layout) -> (usize, usize, Option<i32>, usize) {
    (
        layout.evictions().map(Candidate::budget_violations).sum(),
        layout.evictions().map(|plan| plan.broken_gangs).sum(),
        layout.victims().map(|victim| victim.priority()).max(),
        layout.victims().count(),
    )
}

impl Trial<'_> {
    pub(super) fn judge(&mut self, request: Request<'_>) -> Verdict {
        let verdict = self.without_nominations(request.members, |trial| trial.weigh(request));
        if matches!(verdict, Verdict::Short(_)) {
            return verdict;
        }
        let preempts = |pod: &Pod| {
            let scheduler = self.schedulers.get(&pod.shape.scheduler_name);
            pod.shape.may_preempt
                && scheduler
                    .is_some_and(|it| it.framework.plugins.find("DefaultPreemption").is_some())
        };
        let outranks = request.members.iter().filter(|it| preempts(&it.pod));
        let outranks = outranks.map(|member| member.pod.priority()).max();
        shortfall::in_total(self.cluster, request, outranks).map_or(verdict, Verdict::ShortInTotal)
    }

    fn weigh(&mut self, request: Request<'_>) -> Verdict {
        let leaving = self.leaving_victims(request.members);
        // While earlier victims are leaving, only the room that they will not free is fought for.
        let mut layout = self.best_layout(request, leaving.is_empty());
        if layout.seats.len() >= request.needed && layout.victims().next().is_none() {
            return Verdict::Start(layout);
        }
        if !leaving.is_empty() {
            self.lift(&leaving);
            layout = self.best_layout(request, true);
            self.put_back(&leaving);
        }
        if layout.seats.len() >= request.needed {
            Verdict::MakeRoom(layout)
        } else {
            Verdict::Short(layout)
        }
    }

    /// The victims that are still on the nodes held for members.
    fn leaving_victims(&self, members: &[Member]) -> Vec<Arc<Pod>> {
        let held = members.iter().filter_map(|it| self.cluster.id(it.nominated.as_ref()?));
        let nodes: NodeSet = held.collect();
        let pods = nodes.iter().flat_map(|node| self.cluster.pods_on(node));
        pods.filter(|pod| pod.terminating && pod.preempted).cloned().collect()
    }

    /// The layout that does the least harm or, if none has a quorum, that comes closest.
    fn best_layout(&mut self, request: Request<'_>, may_evict: bool) -> Layout {
        let Request { terms, members, needed, .. } = request;
        // Members beyond the quorum will have to follow, so a home with room for them is better.
        let wanted = if terms.has_topology() { members.len() } else { needed };
        let goal = Goal { needed, wanted, may_evict };
        let rank = |layout: &Layout, is_preferred: bool| {
            let missing = needed.saturating_sub(layout.seats.len());
            // What a gang lacks is told of where it must be, not of where it would like to be.
            let is_second_best = is_preferred == (missing > 0);
            (missing, harm(layout), is_second_best, Reverse(layout.seats.len()))
        };

        let (mut best, are_alike) = (None, are_alike(members));
        for (fence, is_preferred) in self.fences(request) {
            let is_ideal = |it: &Layout| it.seats.len() == wanted && it.victims().next().is_none();
            let first = self.rehearse(members, goal, fence.as_ref());
            let second = (!are_alike && !is_ideal(&first))
                .then(|| self.rehearse(&crowded_out_first(members, &first), goal, fence.as_ref()));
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

    fn rehearse(&mut self, members: &[Member], goal: Goal, fence: Option<&NodeSet>) -> Layout {
        let layout = self.lay_out(members, goal, fence);
        self.undo(&layout);
        layout
    }

    /// The parts of the cluster to try, each with whether it honours the preferred topology.
    fn fences(&mut self, request: Request<'_>) -> Vec<(Option<NodeSet>, bool)> {
        let Request { gang, terms, members, .. } = request;
        if !terms.has_topology() {
            return vec![(None, false)];
        }
        // The profile's taste in nodes decides which home is looked at first.
        let scout = self.rehearse(members, Goal { needed: 1, wanted: 1, may_evict: false }, None);
        let cluster = &*self.cluster;
        let favourite = scout.seats.first().and_then(|seat| cluster.id(&seat.node));

        let mut allowed = match &terms.required_topology {
            Some(key) => cluster.homes(gang, key, &cluster.nodes),
            None => vec![cluster.nodes.clone()],
        };
        if allowed.is_empty() {
            allowed.push(NodeSet::new());
        }
        let preferred = (terms.preferred_topology.iter())
            .flat_map(|key| allowed.iter().flat_map(|nodes| cluster.homes(gang, key, nodes)));
        let mut fences: Vec<_> = preferred.map(|nodes| (nodes, true)).collect();
        fences.extend(allowed.into_iter().map(|nodes| (nodes, false)));
        fences.sort_by_key(|(nodes, is_preferred)| {
            Reverse((*is_preferred, favourite.is_some_and(|node| nodes.contains(node))))
        });
        fences.into_iter().map(|(nodes, is_preferred)| (Some(nodes), is_preferred)).collect()
    }
}
