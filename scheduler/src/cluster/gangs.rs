//! Which pods belong to which gang, and where they are.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use super::{Cluster, Domains, NodeId, NodeSet, gang_runs::Run};
use crate::{
    ObjectKey, Pod, Profile, Symbol, Time,
    intern::Map,
    object::{Gang, GangKey, Phase, PodGroup, Record},
};

#[derive(Default)]
pub(crate) struct Gangs {
    by_gang: Map<GangKey, Members>,
    /// The gang of each member.
    memberships: Map<ObjectKey, GangKey>,
    /// How many of the members are in native gangs.
    native_members: usize,
    /// By scheduler name, whether a profile has its Coscheduling gangs evicted whole.
    evicts_whole: Map<Symbol, bool>,
    /// The same for the gangs of schedulers that do not run here.
    evicts_others_whole: bool,
    /// The gangs for which room is held because they have waited long, each with since when.
    pub(super) starving: Map<GangKey, Time>,
}

/// The pods that name one gang.
#[derive(Default)]
pub(crate) struct Members {
    /// All members, including those that have finished.
    pub(crate) pods: BTreeMap<ObjectKey, Arc<Pod>>,
    /// The node of each member that counts on one and is not being deleted.
    pub(crate) placements: BTreeMap<ObjectKey, Symbol>,
    /// How many of `pods` have succeeded.
    succeeded: usize,
    /// How many of `pods` the API server shows as bound or succeeded.
    bound: usize,
    run: Run,
}

static NO_MEMBERS: Members = Members {
    pods: BTreeMap::new(),
    placements: BTreeMap::new(),
    succeeded: 0,
    bound: 0,
    run: Run::NONE,
};

impl Members {
    /// How many count towards `minMember`. One that has succeeded still does, or a member that is
    /// replaced after that could never start.
    pub(crate) fn placed(&self) -> usize {
        self.placements.len() + self.succeeded()
    }

    /// With those of the present run that have been deleted since.
    pub(crate) fn succeeded(&self) -> usize {
        let has_lost_some = self.run.succeeded > self.succeeded;
        if has_lost_some && self.run.goes_on(self.pods.values()) {
            self.run.succeeded
        } else {
            self.succeeded
        }
    }

    /// How many are bound, as the API server shows it, or have succeeded.
    pub(crate) fn bound(&self) -> usize {
        self.bound - self.succeeded + self.succeeded()
    }

    /// Those that count on a node and are not being deleted, each with its node.
    pub(crate) fn on_nodes(&self) -> impl Iterator<Item = (&Arc<Pod>, &Symbol)> {
        self.placements.iter().filter_map(|(key, node)| Some((self.pods.get(key)?, node)))
    }
}

fn is_bound(pod: &Pod) -> bool {
    match pod.phase {
        Phase::Succeeded => true,
        Phase::Failed => false,
        Phase::Pending | Phase::Running => pod.node_name.is_some() && !pod.terminating,
    }
}

impl Gangs {
    pub(crate) fn members(&self, gang: &GangKey) -> &Members {
        self.by_gang.get(gang).unwrap_or(&NO_MEMBERS)
    }

    /// Takes each profile's `disruptionMode`. Other schedulers' gangs get the one that all agree on.
    pub(super) fn follow_profiles<'p>(&mut self, profiles: impl Iterator<Item = &'p Profile>) {
        let mode = |profile: &Profile| profile.gangs().map(|args| args.is_evicted_whole);
        let modes: Vec<_> =
            profiles.map(|it| (it.scheduler_name.as_str().into(), mode(it))).collect();
        self.evicts_others_whole = modes.iter().filter_map(|(_, mode)| *mode).min() == Some(true);
        self.evicts_whole =
            modes.into_iter().map(|(name, mode)| (name, mode == Some(true))).collect();
    }

    /// Whether a pod's nomination is one that its gang has for having waited long.
    pub(crate) fn is_starving(&self, pod: &Pod) -> bool {
        pod.gang.as_deref().is_some_and(|gang| self.starving.contains_key(gang))
    }

    /// Whether `pod` may have the room that is held for `nominated`, because it has waited longer.
    pub(super) fn gives_way(&self, nominated: &Pod, pod: &Pod) -> bool {
        let since = nominated.gang.as_deref().and_then(|gang| self.starving.get(gang));
        since.zip(pod.created).is_some_and(|(since, created)| created < *since)
            && pod.priority() == nominated.priority()
    }

    pub(crate) fn has_native_members(&self) -> bool {
        self.native_members > 0
    }

    pub(crate) fn all_members(&self) -> impl Iterator<Item = &ObjectKey> {
        self.memberships.keys()
    }

    pub(crate) fn member(&self, key: &ObjectKey) -> Option<&Arc<Pod>> {
        self.members(self.memberships.get(key)?).pods.get(key)
    }

    /// Adds a pod to the gang that it names, if any. No pod of its name may be in a gang already.
    pub(crate) fn join(&mut self, pod: &Arc<Pod>) {
        let Some(gang) = pod.gang.as_deref() else { return };
        self.memberships.insert(pod.key.clone(), gang.clone());
        self.native_members += usize::from(gang.is_native());
        self.edit(gang, |members| {
            members.succeeded += usize::from(pod.phase == Phase::Succeeded);
            members.bound += usize::from(is_bound(pod));
            members.pods.insert(pod.key.clone(), pod.clone());
        });
    }

    /// Takes a pod out of its gang, and returns it as it was there.
    pub(crate) fn leave(&mut self, key: &ObjectKey) -> Option<Arc<Pod>> {
        let gang = self.memberships.remove(key)?;
        self.native_members -= usize::from(gang.is_native());
        self.edit(&gang, |members| {
            let pod = members.pods.remove(key)?;
            members.succeeded -= usize::from(pod.phase == Phase::Succeeded);
            members.bound -= usize::from(is_bound(&pod));
            Some(pod)
        })
    }

    /// Follows the run of a member's gang. Call it before the member is updated or deleted.
    pub(crate) fn follow_run(&mut self, old: &Pod, new: Option<&Pod>) {
        let Some(gang) = old.gang.as_deref() else { return };
        let new = new.filter(|new| new.uid == old.uid);
        // A pod that is being deleted may exit with 0 before its work is done.
        let has_succeeded = |pod: &Pod| pod.phase == Phase::Succeeded && !pod.terminating;
        self.edit(gang, |members| {
            if old.node_name.is_some() {
                members.run.note_bound(old);
            } else if new.is_some_and(|new| new.node_name.is_some())
                && members.run.succeeded > 0
                && !members.run.goes_on(members.pods.values())
            {
                members.run = Run::NONE;
            }
            if has_succeeded(old) || new.is_some_and(has_succeeded) {
                members.run.succeeded = members.succeeded() + usize::from(!has_succeeded(old));
            }
        });
    }

    /// Takes up the run of a PodGroup that is seen for the first time, or forgets that of one that is gone.
    pub(crate) fn restore_run(&mut self, gang: &GangKey, group: Option<&PodGroup>) {
        self.edit(gang, |members| match group {
            Some(group) => members.run.restore(&group.status),
            None => members.run = Run::NONE,
        });
    }

    /// Notes the node on which a pod now counts.
    pub(super) fn set_placement(&mut self, pod: &Pod, node: Option<&Symbol>) {
        let Some(gang) = pod.gang.as_deref().filter(|_| !pod.terminating) else { return };
        self.edit(gang, |members| match node {
            Some(node) => members.placements.insert(pod.key.clone(), node.clone()),
            None => members.placements.remove(&pod.key),
        });
    }

    fn edit<T>(&mut self, gang: &GangKey, edit: impl FnOnce(&mut Members) -> T) -> T {
        let members = self.by_gang.entry(gang.clone()).or_default();
        let result = edit(members);
        if members.pods.is_empty() && members.placements.is_empty() && members.run.succeeded == 0 {
            self.by_gang.remove(gang);
        }
        result
    }
}

impl Cluster {
    pub(crate) fn pod_group(&self, GangKey { api, object }: &GangKey) -> Option<&Arc<PodGroup>> {
        match self.objects.get(api.kind(), &object.namespace, &object.name)? {
            Record::PodGroup(group) | Record::NativePodGroup(group) => Some(group),
            _ => None,
        }
    }

    /// A gang's spec, if it is declared and valid.
    pub(crate) fn gang(&self, key: &GangKey) -> Option<&Gang> {
        self.pod_group(key)?.gang.as_ref().ok()
    }

    /// How many more members a gang needs on nodes, if its spec is known.
    pub(crate) fn missing_members(&self, gang: &GangKey) -> Option<usize> {
        Some(self.gang(gang)?.min_member.saturating_sub(self.gangs.members(gang).placed()))
    }

    /// The parts of `nodes`, each with one value of the label `key`, in which a gang could stay.
    /// Once it has members on nodes there is one part: the domains in which those are.
    pub(crate) fn domains_for(
        &self,
        gang: &GangKey,
        key: &Symbol,
        nodes: &NodeSet,
    ) -> Vec<NodeSet> {
        let domains = self.index.domains(key);
        self.budget.record(3 * (nodes.len() + self.gangs.members(gang).placements.len()));
        let placed = self.gangs.members(gang).placements.values().filter_map(|node| self.id(node));
        let mut taken: Vec<_> = placed.map(|node| domains.of(node)).collect();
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

    /// A member's node, and the version of it that counts there.
    pub(crate) fn find_member(&self, member: &Pod) -> Option<(NodeId, Arc<Pod>)> {
        let node =
            self.id(self.gangs.members(member.gang.as_ref()?).placements.get(&member.key)?)?;
        self.budget.record(self.pods_on(node).len());
        Some((node, self.pods_on(node).iter().find(|pod| pod.key == member.key)?.clone()))
    }

    /// The gang that must be evicted whole if `pod` is evicted.
    #[inline]
    pub(crate) fn whole_gang_of<'p>(&self, pod: &'p Pod) -> Option<&'p GangKey> {
        pod.gang.as_deref().filter(|gang| self.takes_its_gang(pod, gang))
    }

    fn takes_its_gang(&self, pod: &Pod, gang: &GangKey) -> bool {
        if self.quotas.is_leaving(pod) {
            false
        } else if gang.is_native() {
            self.pod_group(gang).is_some_and(|group| group.preemption.is_evicted_whole)
        } else {
            let of_profile = self.gangs.evicts_whole.get(&pod.shape.scheduler_name);
            *of_profile.unwrap_or(&self.gangs.evicts_others_whole) && !self.is_spare(pod, gang)
        }
    }

    /// Whether a member's gang can do without it, and without all lesser members on the same node.
    fn is_spare(&self, pod: &Pod, gang: &GangKey) -> bool {
        let Some(size) = self.size_of(gang) else { return true };
        let members = self.gangs.members(gang);
        let spare = members.placed().saturating_sub(size);
        let node = members.placements.get(&pod.key).and_then(|node| self.id(node));
        let Some(pods) = node.filter(|_| spare > 0).map(|node| self.pods_on(node)) else {
            return false;
        };
        self.budget.record(pods.len());
        let importance = |pod: &Pod| (pod.priority(), Reverse((pod.created, pod.key.name.clone())));
        let fellows =
            pods.iter().filter(|other| other.gang == pod.gang && !self.quotas.is_leaving(other));
        fellows.filter(|other| importance(other) < importance(pod)).count() < spare
    }

    /// How many members a gang needs. One whose PodGroup cannot be read may need all that it has.
    fn size_of(&self, gang: &GangKey) -> Option<usize> {
        let presumed =
            || self.objects.outage(gang.api.kind()).map(|_| self.gangs.members(gang).placed());
        self.gang(gang).map(|spec| spec.min_member).or_else(presumed)
    }

    /// Whether `pod`'s gang would fall below `minMember` if it lost its members on `node`.
    pub(crate) fn is_needed_by_gang(&self, pod: &Pod, node: NodeId) -> bool {
        pod.gang.as_deref().is_some_and(|gang| self.is_broken_by(gang, self.pods_on(node)))
    }

    /// How many running gangs would fall below `minMember` without these pods.
    pub(crate) fn gangs_broken_by(&self, victims: &[Arc<Pod>]) -> usize {
        let mut gangs: Vec<_> = victims.iter().filter_map(|pod| pod.gang.as_deref()).collect();
        gangs.sort_unstable();
        gangs.dedup();
        gangs.into_iter().filter(|gang| self.is_broken_by(gang, victims)).count()
    }

    pub(super) fn is_broken_by(&self, key: &GangKey, victims: &[Arc<Pod>]) -> bool {
        self.budget.record(5 + victims.len());
        let members = victims.iter().filter(|pod| pod.gang.as_deref() == Some(key));
        let lost = members.filter(|pod| !self.quotas.is_leaving(pod));
        let spare = |size| self.gangs.members(key).placed().checked_sub(size);
        self.size_of(key).and_then(spare).is_some_and(|spare| lost.count() > spare)
    }
}
