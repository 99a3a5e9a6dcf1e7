//! Who belongs to which gang, and where they are.

use std::{collections::BTreeMap, sync::Arc};

use super::{Cluster, Domains, NodeId, NodeSet};
use crate::{
    Kind, ObjectKey, Pod, Symbol,
    intern::Map,
    object::{Gang, Phase, Record, pod_group::PodGroup},
};

#[derive(Default)]
pub(crate) struct Gangs {
    rosters: Map<ObjectKey, Roster>,
    /// The gang of each member.
    memberships: Map<ObjectKey, ObjectKey>,
    /// During a trial, the nodes to which the members are confined.
    pub(crate) fence: Option<NodeSet>,
    /// During a trial, the victims that have been taken off their nodes.
    pub(crate) doomed: Vec<Arc<Pod>>,
}

/// The pods that name one gang.
#[derive(Default)]
pub(crate) struct Roster {
    /// Finished ones too.
    pub(crate) members: BTreeMap<ObjectKey, Arc<Pod>>,
    /// The node of each member that counts on one and is not being deleted.
    pub(crate) seats: BTreeMap<ObjectKey, Symbol>,
    pub(crate) succeeded: usize,
}

static NOBODY: Roster = Roster { members: BTreeMap::new(), seats: BTreeMap::new(), succeeded: 0 };

impl Roster {
    /// How many members count towards the quorum. One that has done its work still does, or a
    /// sibling that is replaced late could never start.
    pub(crate) fn strength(&self) -> usize {
        self.seats.len() + self.succeeded
    }
}

impl Gangs {
    pub(crate) fn roster(&self, gang: &ObjectKey) -> &Roster {
        self.rosters.get(gang).unwrap_or(&NOBODY)
    }

    pub(crate) fn all_members(&self) -> impl Iterator<Item = &ObjectKey> {
        self.memberships.keys()
    }

    pub(crate) fn member(&self, key: &ObjectKey) -> Option<&Arc<Pod>> {
        self.roster(self.memberships.get(key)?).members.get(key)
    }

    /// Enrols a pod that is on no roster, if it names a gang.
    pub(crate) fn join(&mut self, pod: &Arc<Pod>) {
        let Some(gang) = pod.gang.as_deref() else { return };
        self.memberships.insert(pod.key.clone(), gang.clone());
        self.edit(gang, |roster| {
            roster.succeeded += usize::from(pod.phase == Phase::Succeeded);
            roster.members.insert(pod.key.clone(), pod.clone());
        });
    }

    /// Strikes a pod off its roster, and returns it as it was there.
    pub(crate) fn leave(&mut self, key: &ObjectKey) -> Option<Arc<Pod>> {
        let gang = self.memberships.remove(key)?;
        self.edit(&gang, |roster| {
            let pod = roster.members.remove(key)?;
            roster.succeeded -= usize::from(pod.phase == Phase::Succeeded);
            Some(pod)
        })
    }

    /// Notes the node on which a pod now counts.
    pub(super) fn seat(&mut self, pod: &Pod, node: Option<&Symbol>) {
        let Some(gang) = pod.gang.as_deref().filter(|_| !pod.terminating) else { return };
        self.edit(gang, |roster| match node {
            Some(node) => roster.seats.insert(pod.key.clone(), node.clone()),
            None => roster.seats.remove(&pod.key),
        });
    }

    fn edit<T>(&mut self, gang: &ObjectKey, edit: impl FnOnce(&mut Roster) -> T) -> T {
        let roster = self.rosters.entry(gang.clone()).or_default();
        let result = edit(roster);
        if roster.members.is_empty() && roster.seats.is_empty() {
            self.rosters.remove(gang);
        }
        result
    }
}

impl Cluster {
    pub(crate) fn pod_group(&self, key: &ObjectKey) -> Option<&Arc<PodGroup>> {
        match self.objects.get(Kind::PodGroup, &key.namespace, &key.name)? {
            Record::PodGroup(group) => Some(group),
            _ => None,
        }
    }

    /// A gang's terms, if they are declared and valid.
    pub(crate) fn gang(&self, key: &ObjectKey) -> Option<&Gang> {
        self.pod_group(key)?.gang.as_ref().ok()
    }

    /// The parts of `nodes`, each with one value of the label `key`, in which a gang could stay.
    /// Once it has members on nodes there is one part: where those are.
    pub(crate) fn homes(&self, gang: &ObjectKey, key: &Symbol, nodes: &NodeSet) -> Vec<NodeSet> {
        let domains = self.index.domains(key);
        let seats = self.gangs.roster(gang).seats.values().filter_map(|node| self.id(node));
        let mut taken: Vec<_> = seats.map(|node| domains.of(node)).collect();
        taken.retain(|domain| *domain != Domains::NONE);
        taken.sort_unstable();

        let mut parts: BTreeMap<usize, NodeSet> = BTreeMap::new();
        for node in nodes.iter().filter(|node| domains.of(*node) != Domains::NONE) {
            if taken.is_empty() {
                parts.entry(domains.of(node)).or_default().insert(node);
            } else if taken.binary_search(&domains.of(node)).is_ok() {
                parts.entry(0).or_default().insert(node);
            }
        }
        parts.into_values().collect()
    }

    /// Whether a running gang could not do without its members on `node`, of which `pod` is one.
    pub(crate) fn is_needed_by_gang(&self, pod: &Pod, node: NodeId) -> bool {
        pod.gang.as_deref().is_some_and(|gang| self.is_broken_by(gang, self.pods_on(node)))
    }

    /// How many running gangs would fall below their quorum without these pods.
    pub(crate) fn gangs_broken_by(&self, victims: &[Arc<Pod>]) -> usize {
        let mut gangs: Vec<_> = victims.iter().filter_map(|pod| pod.gang.as_deref()).collect();
        gangs.sort_unstable();
        gangs.dedup();
        gangs.into_iter().filter(|gang| self.is_broken_by(gang, victims)).count()
    }

    fn is_broken_by(&self, key: &ObjectKey, victims: &[Arc<Pod>]) -> bool {
        let lost =
            victims.iter().filter(|pod| !pod.terminating && pod.gang.as_deref() == Some(key));
        self.gang(key)
            .and_then(|gang| self.gangs.roster(key).strength().checked_sub(gang.quorum))
            .is_some_and(|spare| lost.count() > spare)
    }
}
