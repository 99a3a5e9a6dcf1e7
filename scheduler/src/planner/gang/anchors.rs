//! Moves tied members from domain to domain, until one holds them all.
//!
//! A member's anchor is the first placed member to which it is [tied](super::ties). When the member
//! finds no node, the layout is made again, and its anchor avoids the nodes that have been tried.

use std::rc::Rc;

use super::{
    layout::{Draft, Goal, Layout},
    members::Member,
    placer::{MemberPlacement, Placer},
    ties::{affinity_terms, follows, leads},
};
use crate::{NodeSet, ObjectKey, budget::OutOfBudget, cluster::Cluster, intern::Map};

/// For how many of the members without a node an anchor is looked for.
const MAX_FOLLOWERS: usize = 8;

pub(super) struct Anchors {
    members: Vec<Member>,
    goal: Goal,
    /// `None` once there is nothing left to try.
    draft: Option<Draft>,
    /// For each anchor, the domains in which a member could not follow it.
    failed: Map<ObjectKey, NodeSet>,
}

impl Anchors {
    pub(super) fn new(members: &[Member], goal: Goal, allowed_nodes: Option<NodeSet>) -> Self {
        let draft = Some(Draft::new(members, goal, allowed_nodes));
        Self { members: members.to_vec(), goal, draft, failed: Map::default() }
    }

    pub(super) fn allowed_nodes_mut(&mut self) -> Option<&mut NodeSet> {
        self.draft.as_mut()?.allowed_nodes_mut()
    }

    pub(super) fn next(&mut self, placer: &mut Placer<'_>) -> Result<Option<Layout>, OutOfBudget> {
        let Some(draft) = &mut self.draft else { return Ok(None) };
        let layout = draft.finish(placer)?;
        placer.trial.budget.record(20 * self.members.len());
        self.draft = (self.move_anchor(&layout, &placer.trial))
            .map(|()| Draft::new(&self.members, self.goal, layout.allowed_nodes.clone()));
        Ok(Some(layout))
    }

    /// `None` if no anchor is to blame, or the one that is has been everywhere.
    fn move_anchor(&mut self, layout: &Layout, cluster: &Cluster) -> Option<()> {
        let mut unplaced = layout.unplaced.iter().map(|(member, _)| member);
        let (follower, anchor) = match unplaced.clone().find(|member| member.avoided.is_some()) {
            // An anchor that has been everywhere may itself follow one that can still move.
            Some(spent) => {
                let anchor = anchor_of(spent, layout, cluster)?;
                (anchor.member.pod.shape != spent.pod.shape).then_some((spent, anchor))?
            }
            None => (unplaced.by_ref().take(MAX_FOLLOWERS))
                .find_map(|member| Some((member, anchor_of(member, layout, cluster)?)))?,
        };

        let (leads_follower, pod) = (leads(&follower.pod, cluster), &anchor.member.pod);
        let tied = layout.placements.iter().filter(|placement| {
            leads_follower(&placement.member.pod) || follows(&placement.member.pod, pod, cluster)
        });
        let mut tried: NodeSet = tied.map(|placement| placement.node).collect();
        if follows(&follower.pod, pod, cluster) {
            // The anchor may only have taken a follower's room, so it gets a second try in a domain.
            let failed = self.failed.entry(pod.key.clone()).or_default();
            let domain = domain_beside(follower, anchor, cluster);
            if failed.contains(anchor.node) { tried.unite(&domain) } else { failed.unite(&domain) }
        }

        for member in &mut self.members {
            if member.pod.key == pod.key {
                Rc::make_mut(member.avoided.get_or_insert_default()).unite(&tried);
            } else if member.pod.key == follower.pod.key {
                member.avoided = None;
            }
        }
        Some(())
    }
}

fn anchor_of<'l>(
    member: &Member,
    layout: &'l Layout,
    cluster: &Cluster,
) -> Option<&'l MemberPlacement> {
    let leads = leads(&member.pod, cluster);
    layout.placements.iter().find(|placement| leads(&placement.member.pod))
}

/// The nodes that agree with the anchor's in every topology key of the follower's affinity.
fn domain_beside(follower: &Member, anchor: &MemberPlacement, cluster: &Cluster) -> NodeSet {
    let mut nodes = cluster.nodes.clone();
    for term in affinity_terms(&follower.pod) {
        cluster.budget.record(nodes.len());
        let domains = cluster.index.domains(&term.topology_key);
        nodes.retain(|node| domains.of(node) == domains.of(anchor.node));
    }
    nodes
}
