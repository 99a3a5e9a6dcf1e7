//! What ties members to each other: a required affinity, or a claim that they share and that is yet
//! to get its volume or devices. The first of them to be placed then decides where the others can go.

use std::{collections::BTreeSet, sync::Arc};

use super::members::Member;
use crate::{
    Kind, ObjectKey, Pod, Symbol,
    cluster::Cluster,
    object::{PodTerm, TermKind},
};

/// A volume claim or a resource claim in the gang's namespace.
pub(super) type ClaimName<'a> = (Kind, &'a Arc<str>);

pub(super) fn affinity_terms(pod: &Pod) -> impl Iterator<Item = &PodTerm> {
    pod.shape.pod_terms.iter().filter(|term| term.kind == TermKind::RequiredAffinity)
}

/// Whether `other` is a pod that the required affinity of `follower` asks for.
pub(super) fn follows(follower: &Pod, other: &Pod, cluster: &Cluster) -> bool {
    let mut terms = affinity_terms(follower).peekable();
    terms.peek().is_some()
        && terms.all(|term| {
            cluster.budget.record(term.pods.steps(other.labels.len()));
            cluster.objects.term_matches(term, other)
        })
}

/// Those of a pod's claims that have no volume or no devices yet.
pub(super) fn open_claims<'a>(
    pod: &'a Pod,
    cluster: &'a Cluster,
) -> impl Iterator<Item = ClaimName<'a>> {
    let volumes = pod.mounts.iter().flat_map(|mounts| &mounts.claims).filter(|used| {
        cluster.budget.record(10);
        cluster.volume_claim(&used.key).is_some_and(|claim| claim.volume.is_none())
    });
    let devices = pod.claims.iter().filter_map(|claim| claim.name()).filter(|name| {
        cluster.budget.record(10);
        let claim = cluster.objects.resource_claim(&pod.key.namespace, name);
        claim.is_some_and(|claim| claim.allocation.is_none())
    });
    let volumes = volumes.map(|used| (Kind::PersistentVolumeClaim, &used.key.name));
    volumes.chain(devices.map(|name| (Kind::ResourceClaim, name)))
}

/// The open claims that several members have.
pub(super) fn shared_claims<'a>(
    members: &'a [Member],
    cluster: &'a Cluster,
) -> BTreeSet<ClaimName<'a>> {
    let mut seen = BTreeSet::new();
    let claims = members.iter().flat_map(|member| open_claims(&member.pod, cluster));
    claims.filter(|claim| !seen.insert(*claim)).collect()
}

/// Whether some members may be tied.
pub(super) fn are_tied(members: &[Member], cluster: &Cluster) -> bool {
    members.len() > 1 && members.iter().any(|member| affinity_terms(&member.pod).next().is_some())
        || !shared_claims(members, cluster).is_empty()
}

/// Tells of any pod whether its node decides where `pod` can go.
pub(super) fn leads<'a>(pod: &'a Pod, cluster: &'a Cluster) -> impl Fn(&Pod) -> bool {
    let claims: BTreeSet<_> = open_claims(pod, cluster).collect();
    move |other| {
        let is_shared = |(kind, name): ClaimName<'_>| claims.contains(&(kind, name));
        follows(pod, other, cluster)
            || !claims.is_empty() && open_claims(other, cluster).any(is_shared)
    }
}

/// The node label within whose value a volume that is provisioned for several members is sure to be
/// reachable. It may reach further, which only its provisioner knows.
pub(super) fn volume_topology(members: &[Member], cluster: &Cluster) -> Option<Symbol> {
    let namespace = &members.first()?.pod.key.namespace;
    let mut shared = shared_claims(members, cluster).into_iter();
    let driver = shared.find_map(|(kind, name)| {
        let key = ObjectKey { namespace: namespace.clone(), name: name.clone() };
        let claim = cluster.volume_claim(&key).filter(|_| kind == Kind::PersistentVolumeClaim)?;
        cluster.storage_class(&claim.properties.class)?.provisioner.as_ref()
    })?;
    let keys = cluster.nodes.iter().find_map(|node| {
        cluster.budget.record(10);
        let drivers = &cluster.csi_node(cluster.node(node).name())?.drivers;
        Some(&drivers.iter().find(|it| it.name == *driver)?.topology_keys)
    })?;
    // Of a region and a zone, the zone.
    keys.iter().max_by_key(|key| cluster.index.domains(key).end()).cloned()
}
