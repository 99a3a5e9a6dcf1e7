//! Sorts members into roles. Those of one role can swap nodes, so a search need try only one of them.

use std::collections::BTreeSet;

use super::{
    members::Member,
    ties::{ClaimName, affinity_terms, open_claims, shared_claims},
};
use crate::{
    Kind, Pod,
    cluster::Cluster,
    object::{PodClaim, storage::ClaimUse},
};

/// Each member is compared with each role, and matched against each member's rules.
const MAX_MEMBERS: usize = 64;
const MAX_RULES: usize = 256;

pub(super) struct Role {
    /// In their order.
    pub(super) members: Vec<Member>,
    /// Whether other members can only take nodes away from these, never open one. As many of them
    /// as can be are then placed by putting each wherever it fits.
    pub(super) only_needs_room: bool,
    pub(super) has_hard_spread: bool,
}

/// The roles in the order of their first members. `None` if the gang is too large to tell.
pub(super) fn of(members: &[Member], cluster: &Cluster) -> Option<Vec<Role>> {
    let rules = |member: &Member| member.pod.shape.pod_terms.len() + member.pod.shape.spread.len();
    if members.len() > MAX_MEMBERS || members.iter().map(rules).sum::<usize>() > MAX_RULES {
        return None;
    }
    let shared = shared_claims(members, cluster);
    let mut roles: Vec<(Vec<bool>, Role)> = Vec::new();
    for member in members {
        let (pod, matches) = (&member.pod, matches_of(&member.pod, members, cluster));
        cluster.budget.record(roles.len() * pod.size());
        let is_own = |(of_role, role): &&mut (Vec<bool>, Role)| {
            *of_role == matches && are_replicas(&role.members[0], member, &shared, cluster)
        };
        if let Some((_, role)) = roles.iter_mut().find(is_own) {
            role.members.push(member.clone());
            continue;
        }
        let has_hard_spread = pod.shape.spread.iter().any(|constraint| constraint.is_hard());
        let is_tied = affinity_terms(pod).next().is_some()
            || open_claims(pod, cluster).any(|claim| shared.contains(&claim));
        let only_needs_room = !has_hard_spread && !is_tied;
        let role = Role { members: vec![member.clone()], only_needs_room, has_hard_spread };
        roles.push((matches, role));
    }
    Some(roles.into_iter().map(|(_, role)| role).collect())
}

/// For each affinity term and spread constraint in the gang, whether it counts the pod.
fn matches_of(pod: &Pod, members: &[Member], cluster: &Cluster) -> Vec<bool> {
    let shapes = || members.iter().map(|member| &member.pod.shape);
    let terms = shapes().flat_map(|shape| &shape.pod_terms).map(|term| {
        cluster.budget.record(term.pods.steps(pod.labels.len()));
        cluster.objects.term_matches(term, pod)
    });
    let selectors = shapes().flat_map(|it| &it.spread).filter_map(|it| it.label_selector.as_ref());
    let selectors = selectors.map(|selector| {
        cluster.budget.record(selector.steps(pod.labels.len()));
        selector.matches(&pod.labels)
    });
    terms.chain(selectors).collect()
}

fn are_replicas(
    one: &Member,
    other: &Member,
    shared: &BTreeSet<ClaimName<'_>>,
    cluster: &Cluster,
) -> bool {
    let is_rejected = |it: &Member| it.rejections.as_ref().is_some_and(|it| it.have_rejected());
    let (pods, namespace) = ([&*one.pod, &*other.pod], &one.pod.key.namespace);
    let same_devices = |(own, other): (&PodClaim, &PodClaim)| {
        let asks = |claim: &PodClaim| {
            let name = claim.name().filter(|it| !shared.contains(&(Kind::ResourceClaim, it)))?;
            let claim = cluster.objects.resource_claim(namespace, name)?;
            claim.allocation.is_none().then_some((&claim.requests, &claim.constraints))
        };
        own == other || asks(own).is_some_and(|it| Some(it) == asks(other))
    };
    let same_volume = |(own, other): (&ClaimUse, &ClaimUse)| {
        let asks = |used: &ClaimUse| {
            let claim = cluster.volume_claim(&used.key)?;
            let is_open = claim.volume.is_none() && claim.selected_node.is_none();
            (is_open && !shared.contains(&(Kind::PersistentVolumeClaim, &used.key.name)))
                .then_some((&claim.properties, claim.request, &claim.access_modes, &claim.selector))
        };
        own == other || asks(own).is_some_and(|it| Some(it) == asks(other))
    };
    let same_mounts = || match pods.map(|pod| pod.mounts.as_deref()) {
        [Some(own), Some(other)] => {
            (own.claims.len(), own.disks.len(), &own.exclusive)
                == (other.claims.len(), other.disks.len(), &other.exclusive)
                && own.claims.iter().zip(&other.claims).all(same_volume)
        }
        [own, other] => own == other,
    };
    pods[0].shape == pods[1].shape
        && !is_rejected(one)
        && !is_rejected(other)
        && pods[0].claims.len() == pods[1].claims.len()
        && pods[0].claims.iter().zip(pods[1].claims.iter()).all(same_devices)
        && same_mounts()
}
