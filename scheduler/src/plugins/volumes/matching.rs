//! Finds, for many nodes at once, what a pod's claims would get on each.
//!
//! It goes through a class's free volumes once per claim, the smallest first, and gives each volume to
//! those of its nodes that have none yet. Local volumes are gone through for a block of nodes at a time.

use std::sync::Arc;

use super::{check_owner, not_found, uses};
use crate::{
    NodeId, NodeSet, Pod, View,
    cluster::{BindingTarget, Block, LocalSearch, SufficientCapacities, TakenLocally, VolumeMatch},
    intern::Map,
    object::storage::{Claim, ClaimUse, Class, Volume},
};

/// Going through the free volumes cannot be resumed, and their number is not a tenant's choice. So a
/// turn is lengthened for this many claims, and no number of volumes keeps an ordinary pod out.
const ORDINARY_CLAIMS: usize = 8;
/// What a free volume costs an ordinary claim at most, in the filter and the score together.
const STEPS_PER_VOLUME: usize = 64;

/// A pod's claims, when all of them are bound or can be bound with the pod.
#[derive(Default)]
pub(super) struct PodVolumeClaims<'a> {
    /// The names of the bound claims' volumes.
    bound: Vec<&'a str>,
    /// The claims that wait for the pod, in the order in which they are matched to volumes.
    delayed: Vec<(&'a Claim, &'a Class)>,
    /// Whether the pod cannot be bound without other pods.
    is_in_gang: bool,
}

/// The nodes on which the claims cannot be met, by reason. A node can have two.
#[derive(Default)]
pub(super) struct Conflicts {
    pub(super) out_of_reach: NodeSet,
    pub(super) volume_missing: NodeSet,
    pub(super) nothing_to_bind: NodeSet,
    pub(super) no_capacity: NodeSet,
}

impl Conflicts {
    pub(super) fn by_reason(&self) -> [(&'static str, &NodeSet); 4] {
        const MISSING: &str =
            "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)";
        [
            ("node(s) didn't match PersistentVolume's node affinity", &self.out_of_reach),
            ("node(s) didn't find available persistent volumes to bind", &self.nothing_to_bind),
            ("node(s) did not have enough free storage", &self.no_capacity),
            (MISSING, &self.volume_missing),
        ]
    }
}

/// The class of a claim that is bound only once its pod has a node.
pub(super) fn delaying_class<'a>(claim: &Claim, view: View<'a>) -> Option<&'a Class> {
    let class = view.cluster.storage_class(&claim.properties.class)?;
    (class.waits_for_pod && claim.volume.is_none()).then_some(class)
}

/// The claim, or why no node would do for it.
fn usable<'a>(pod: &Pod, used: &ClaimUse, view: View<'a>) -> Result<&'a Claim, String> {
    let name = used.key.name();
    match view.cluster.volume_claim(&used.key) {
        None if used.ephemeral => Err(format!(
            "waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}"
        )),
        None => Err(not_found(used)),
        Some(claim) if claim.lost => Err(format!(
            "persistentvolumeclaim {name:?} bound to non-existent persistentvolume {:?}",
            claim.volume.as_deref().unwrap_or_default()
        )),
        Some(claim) if claim.terminating => {
            Err(format!("persistentvolumeclaim {name:?} is being deleted"))
        }
        Some(claim) => check_owner(pod, used, claim).map(|()| &**claim),
    }
}

impl<'a> PodVolumeClaims<'a> {
    /// An error is the reason for which no node takes the pod.
    pub(super) fn of(pod: &Pod, view: View<'a>) -> Result<Self, String> {
        let claims: Vec<_> = uses(pod).map(|it| usable(pod, it, view)).collect::<Result<_, _>>()?;
        let gang = pod.gang.as_ref().and_then(|gang| view.cluster.gang(gang));
        let is_in_gang = gang.is_some_and(|gang| gang.min_member > 1);
        Ok(Self { is_in_gang, ..Self::of_claims(claims, view)? })
    }

    pub(super) fn of_claims(
        claims: impl IntoIterator<Item = &'a Claim>,
        view: View<'a>,
    ) -> Result<Self, String> {
        let mut volume_claims = Self::default();
        for claim in claims {
            match (claim.bound_volume(), delaying_class(claim, view)) {
                (Some(volume), _) => volume_claims.bound.push(volume),
                (None, Some(class)) => volume_claims.delayed.push((claim, class)),
                (None, None) => {
                    return Err("pod has unbound immediate PersistentVolumeClaims".into());
                }
            }
        }
        // Those that have a node already go first, and then the small before the large.
        volume_claims.delayed.sort_by_key(|(claim, _)| {
            let has_node = view.cluster.storage.selected_node(claim).is_some();
            (!has_node).then(|| claim.request.unwrap_or_default())
        });
        Ok(volume_claims)
    }

    /// Finds those of `nodes` on which the claims cannot be met.
    pub(super) fn check(&self, view: View<'_>, nodes: &NodeSet) -> Conflicts {
        self.search(view, nodes, |_, _| {}, |_, _| {})
    }

    /// What each delayed claim gets on one node, or the reason for which the node does not do.
    pub(super) fn targets(
        &self,
        view: View<'_>,
        node: NodeId,
    ) -> Result<Vec<(&'a Claim, BindingTarget)>, &'static str> {
        let (mut targets, mut new) = (Vec::new(), Vec::new());
        let matched = |at: usize, it: VolumeMatch<'_>| {
            targets.push((self.delayed[at].0, BindingTarget::Volume(it.volume.name.clone())));
        };
        let conflicts =
            self.search(view, &node.into(), matched, |at, _| new.push(self.delayed[at].0));
        targets.extend(new.into_iter().map(|claim| {
            let selected = view.cluster.storage.selected_node(claim);
            (claim, BindingTarget::Node(selected.unwrap_or(&view.node(node).name).clone()))
        }));
        let conflict = conflicts.by_reason().into_iter().find(|(_, nodes)| !nodes.is_empty());
        conflict.map_or(Ok(targets), |(reason, _)| Err(reason))
    }

    /// The claims that wait for the pod, each with its class.
    pub(super) fn delayed(&self) -> &[(&'a Claim, &'a Class)] {
        &self.delayed
    }

    /// Calls `matched` with each volume that a claim gets, and `provisioned` with the nodes on which it
    /// needs a new one. Both are told the claim's place among the [delayed](Self::delayed).
    pub(super) fn search(
        &self,
        view: View<'_>,
        nodes: &NodeSet,
        matched: impl FnMut(usize, VolumeMatch<'_>),
        provisioned: impl FnMut(usize, &NodeSet),
    ) -> Conflicts {
        let ordinary = self.delayed.iter().take(ORDINARY_CLAIMS);
        let volumes: usize =
            ordinary.map(|(claim, _)| view.cluster.storage.free_count(claim)).sum();
        let extra = (STEPS_PER_VOLUME * volumes) as u64;
        view.cluster
            .budget
            .with_extra(extra, || self.match_claims(view, nodes, matched, provisioned))
    }

    /// Whether the pod may go to any node while the claim's volume is provisioned for one.
    ///
    /// Another pod would wait until the volume exists and tells which nodes it reaches. But none is
    /// provisioned for a gang until all members have nodes, so PreBind checks their reach instead.
    fn may_join(&self, claim: &Claim, view: View<'_>) -> bool {
        self.is_in_gang
            && claim.is_for_many_nodes()
            && view.cluster.storage.selected_node(claim).is_some()
    }

    fn match_claims(
        &self,
        view: View<'_>,
        nodes: &NodeSet,
        mut matched: impl FnMut(usize, VolumeMatch<'_>),
        mut provisioned: impl FnMut(usize, &NodeSet),
    ) -> Conflicts {
        let mut conflicts = Conflicts::default();
        let mut open = nodes.clone();
        for name in &self.bound {
            match view.cluster.volume(name) {
                Some(volume) => {
                    let reached = reach_once_bound(volume, view, &open);
                    conflicts.out_of_reach.unite(&keep_only(&mut open, &reached));
                }
                None => conflicts.volume_missing.unite(&std::mem::take(&mut open)),
            }
        }

        let (mut open, storage) = (nodes.clone(), &view.cluster.storage);
        let confining = self.delayed.iter().filter(|(claim, _)| !self.may_join(claim, view));
        for node in confining.filter_map(|(claim, _)| storage.selected_node(claim)) {
            let selected = view.cluster.id(node).into_iter().collect();
            conflicts.nothing_to_bind.unite(&keep_only(&mut open, &selected));
        }
        let (mut taken, mut taken_locally) = (Map::default(), TakenLocally::default());
        for (at, &(claim, class)) in self.delayed.iter().enumerate() {
            if view.charge(view.cluster.blocks).is_err() {
                break;
            }
            let mut wanting = open.clone();
            if storage.selected_node(claim).is_none() {
                let search = &mut LocalSearch {
                    claim,
                    taken: &mut taken_locally,
                    has_successor: at + 1 < self.delayed.len(),
                    budget: &view.cluster.budget,
                    offered: Map::default(),
                };
                match_volumes(search, view, &mut wanting, &mut taken, |it| matched(at, it));
            }
            if wanting.is_empty() {
                continue;
            }
            provisioned(at, &wanting);
            open.subtract(&wanting);
            let allowed = provisionable(class, view, &wanting);
            conflicts.nothing_to_bind.unite(&keep_only(&mut wanting, &allowed));
            if !self.may_join(claim, view)
                && let Some(capacities) = sufficient_capacities(claim, class, view)
            {
                let mut with_enough = wanting.clone();
                capacities.keep_reached(&mut with_enough);
                conflicts.no_capacity.unite(&keep_only(&mut wanting, &with_enough));
            }
            open.unite(&wanting);
        }
        conflicts
    }
}

/// Keeps the nodes that are also in `kept`, and returns the others.
fn keep_only(nodes: &mut NodeSet, kept: &NodeSet) -> NodeSet {
    let mut others = nodes.clone();
    others.subtract(kept);
    nodes.intersect(kept);
    others
}

/// Takes out of `wanting` the nodes on which an existing volume serves the search's claim. `taken`
/// has, by shared or reserved volume, the nodes on which one of the pod's other claims gets it.
fn match_volumes(
    search: &mut LocalSearch<'_>,
    view: View<'_>,
    wanting: &mut NodeSet,
    taken: &mut Map<Arc<str>, NodeSet>,
    mut found: impl FnMut(VolumeMatch<'_>),
) {
    let served_by = |volume: &Volume, wanting: &NodeSet, taken: &Map<Arc<str>, NodeSet>| {
        let mut served = reach(volume, view, wanting);
        taken.get(&volume.name).into_iter().for_each(|nodes| served.subtract(nodes));
        served
    };
    let (claim, cluster) = (search.claim, view.cluster);
    // A claim with a pre-bound or assumed volume can get no other.
    let reserved = cluster.volume_reserved_for(claim);
    let local = reserved.is_none().then(|| cluster.local_volumes_for(claim)).flatten();
    let (one, all) = match (reserved, wanting.only()) {
        (Some(reserved), _) => (Some(reserved), None),
        (None, Some(node)) => {
            let serves = |volume: &Volume| !served_by(volume, wanting, taken).is_empty();
            (cluster.first_shared_volume_on(node, claim, serves), None)
        }
        (None, None) => (None, Some(cluster.shared_volumes_for(claim))),
    };
    for volume in one.into_iter().chain(all.into_iter().flatten()) {
        if wanting.is_empty() {
            return;
        }
        let mut served = served_by(volume, wanting, taken);
        if served.is_empty() {
            continue;
        }
        if let Some(local) = local {
            // A local volume that comes before this one also comes before all that follow it.
            let mut nearby = NodeSet::new();
            for &Block { index, .. } in served.blocks() {
                nearby.insert_block(Block { index, bits: wanting.bits(index) });
            }
            let mut unserved = nearby.clone();
            local.serve(search, Some(volume), &mut unserved, &mut found);
            wanting.subtract(&keep_only(&mut nearby, &unserved));
            served.intersect(&unserved);
        }
        wanting.subtract(&served);
        let bytes = volume.capacity.to_units();
        served.blocks().iter().for_each(|&nodes| found(VolumeMatch { volume, bytes, nodes }));
        taken.entry(volume.name.clone()).or_default().unite(&served);
    }
    if let Some(local) = local {
        local.serve(search, None, wanting, &mut found);
    }
}

/// Those of `nodes` that a volume's affinity allows.
fn reach(volume: &Volume, view: View<'_>, nodes: &NodeSet) -> NodeSet {
    volume.affinity.as_ref().map_or_else(|| nodes.clone(), |it| view.matching_among(it, nodes))
}

/// As [`reach`], but an in-tree volume is seen as its driver sees it wherever that has taken over.
pub(super) fn reach_once_bound(volume: &Volume, view: View<'_>, nodes: &NodeSet) -> NodeSet {
    let mut reached = reach(volume, view, nodes);
    if let Some((plugin, affinity)) = volume.migrated_affinity() {
        let mut migrated = nodes.clone();
        migrated.retain(|node| {
            let csi_node = view.cluster.csi_node(view.node(node).name());
            csi_node.is_some_and(|it| it.migrated.contains(&plugin))
        });
        reached.subtract(&migrated);
        reached.unite(&view.matching_among(&affinity, &migrated));
    }
    reached
}

/// Those of `nodes` for which a class makes volumes.
fn provisionable(class: &Class, view: View<'_>, nodes: &NodeSet) -> NodeSet {
    match (&class.provisioner, &class.topologies) {
        (None, _) => NodeSet::new(),
        (Some(_), None) => nodes.clone(),
        (Some(_), Some(topologies)) => view.matching_among(topologies, nodes),
    }
}

/// The capacities that have room for the claim's volume, if its driver publishes any.
pub(super) fn sufficient_capacities<'a>(
    claim: &Claim,
    class: &Class,
    view: View<'a>,
) -> Option<SufficientCapacities<'a>> {
    let request = claim.request?;
    view.cluster.csi_driver(class.provisioner.as_ref()?).filter(|it| it.publishes_capacity)?;
    Some(view.cluster.capacities_for(&claim.properties.class, request))
}
