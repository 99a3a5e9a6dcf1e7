//! Keeps a pod away from disks and claims that another pod holds for itself.

use super::{not_found, uses};
use crate::{
    Advice, Change, Kind, NodeSet, Plugin, PluginError, Pod, PreFilter, Remedy, Severity, Sieve,
    View, object::storage::ClaimUse,
};

const DISK_TAKEN: &str = "node(s) had no available disk";
const CLAIM_TAKEN: &str = "node(s) unavailable due to PersistentVolumeClaim with \
    ReadWriteOncePod access mode already in-use by another pod";

#[derive(Default)]
pub(in crate::plugins) struct VolumeRestrictions {
    /// The pod's ReadWriteOncePod claims.
    single_pod_claims: Vec<ClaimUse>,
    /// How often placed pods use those.
    other_users: i32,
}

/// Past the turn's budget they count as conflicting.
fn disks_conflict(pod: &Pod, other: &Pod, view: View<'_>) -> bool {
    pod.mounts.as_ref().zip(other.mounts.as_ref()).is_some_and(|(ours, theirs)| {
        view.charge(ours.len() * theirs.len() / 2).is_err() || ours.conflict_with(theirs)
    })
}

impl Plugin for VolumeRestrictions {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let Some(mounts) = &pod.mounts else { return Ok(PreFilter::Skip) };
        self.single_pod_claims.clear();
        for used in mounts.claims.iter().filter(|claim| !claim.ephemeral) {
            match view.cluster.volume_claim(&used.key) {
                None => return Ok(PreFilter::Reject(Severity::Unresolvable, not_found(used))),
                Some(claim) if claim.is_for_one_pod() => self.single_pod_claims.push(used.clone()),
                Some(_) => {}
            }
        }
        let users =
            self.single_pod_claims.iter().flat_map(|claim| view.cluster.storage.users_of(claim));
        self.other_users = users.map(|(_, pods)| pods).sum();
        let is_free = self.other_users == 0 && mounts.exclusive.is_empty();
        Ok(if is_free { PreFilter::Skip } else { PreFilter::Run })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        let disks = pod.mounts.iter().flat_map(|mounts| &mounts.exclusive);
        let to_check: NodeSet = match view.overlay {
            Some(overlay) => overlay.node.into(),
            None => disks.flat_map(|disk| view.cluster.storage.nodes_mounting(&disk.id)).collect(),
        };
        let conflicting = to_check
            .iter()
            .filter(|node| view.pods_on(*node).any(|it| disks_conflict(pod, it, view)));
        sieve.narrow(Severity::Resolvable, DISK_TAKEN, |nodes| {
            nodes.subtract(&conflicting.collect())
        });

        let moved = view.overlay.iter().flat_map(|overlay| overlay.changes());
        let their_claims: usize = moved.map(|(other, _)| uses(other).count()).sum();
        view.charge(self.single_pod_claims.len() * their_claims)?;
        let shift_of = |claim| {
            let is_user = |other: &Pod| uses(other).any(|used| used == claim);
            view.overlay.map_or(0, |overlay| overlay.shift(is_user))
        };
        if self.other_users + self.single_pod_claims.iter().map(shift_of).sum::<i32>() > 0 {
            sieve.narrow(Severity::Resolvable, CLAIM_TAKEN, NodeSet::clear);
        }
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        let mut holders = Vec::new();
        for claim in &self.single_pod_claims {
            let nodes = view.cluster.storage.users_of(claim).map(|(node, _)| node);
            let pods = nodes.flat_map(|node| view.pods_on(node));
            for holder in pods.filter(|other| uses(other).any(|used| used == claim)) {
                let (claim, user) = (claim.key.name(), &holder.key);
                let mut note =
                    format!("Claim {claim} is ReadWriteOncePod, and pod {user} uses it.");
                if holder.is_replica_of(pod) {
                    note += " Replicas cannot share it: each needs a claim of its own, and a rollout must stop the old pod first.";
                }
                advice.note_root_cause(note);
                holders.push(holder.clone());
            }
        }
        let neighbours = advice.nodes().iter().take(1).flat_map(|node| view.pods_on(node));
        for holder in neighbours.filter(|other| disks_conflict(pod, other, view)) {
            let holder_name = advice.subject(holder);
            advice
                .note(format!("{holder_name} mounts one of its disks, and they cannot share it."));
            holders.push(holder.clone());
        }
        holders.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        holders.dedup();
        if let Some(remedy) = Remedy::remove(holders) {
            advice.suggest(remedy);
        }
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::PodRemoved { pod, .. } => pod.mounts.is_some(),
            Change::Object { kind, .. } => *kind == Kind::PersistentVolumeClaim,
            // A node that is removed takes its pods with it.
            _ => matches!(change, Change::NodeAdded { .. } | Change::NodeRemoved { .. }),
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::PodRemoved { pod: other, .. } => {
                disks_conflict(pod, other, view)
                    || uses(pod).any(|ours| uses(other).any(|it| it == ours))
            }
            Change::Object { .. } => super::is_of_own_storage(pod, view, change),
            Change::NodeRemoved { .. } => super::claims(pod, view).any(|it| it.is_for_one_pod()),
            _ => true,
        }
    }
}
