//! What the pods of each SchedulerQueue use, and what follows from that.
//!
//! In the engine a queue is a profile's pending pods, so a SchedulerQueue is called a quota here.
//!
//! | File | Its part |
//! |---|---|
//! | `counted`, `tally` | Which resources count, and amounts of them. |
//! | `inventory` | How many devices the cluster has of those. |
//! | `membership` | Which quota a pod is in. |
//! | `usage`, `account` | What one quota's pods use, and which of them are guaranteed. |
//! | `claimant` | What a pending unit would make of its quota. |
//! | `rights` | Whom it may evict. |
//!
//! Pods are counted as they come and go, also in a transaction. A change to the rules only marks the
//! accounts as stale, and they are made anew once before the next turn, however many queues changed.
//! Nothing here depends on history, so a restart changes no share.

mod account;
mod claimant;
mod counted;
mod inventory;
mod membership;
mod rights;
mod tally;
mod usage;

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeSet,
    sync::Arc,
};

pub(crate) use self::{
    account::Account,
    claimant::{Claimant, Standing},
    counted::{Counted, Resource},
    inventory::DeviceHolder,
    rights::{Right, Rights, Shield},
    tally::{Bounds, Tally},
};
use self::{inventory::Inventory, membership::Membership, usage::Demands};
use super::{Cluster, NodeCounts, NodeId};
use crate::{
    Kind, ObjectKey, Pod, Profile, Symbol, Time,
    intern::Map,
    object::{GangKey, Placeholder, Record, SchedulerQueue, devices::Reach},
};

/// A quota's place in the order of their names. It holds until the accounts are made anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QuotaId(usize);

/// The part of the cluster that a quota borrows, for its weight. It is never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Share(u64);

impl Share {
    pub(crate) const MAX: Self = Self(f64::INFINITY.to_bits());

    /// Floats that are not negative are in the same order as their bits.
    fn new(value: f64) -> Self {
        Self(value.to_bits())
    }

    pub(crate) fn value(self) -> f64 {
        f64::from_bits(self.0)
    }
}

#[derive(Default)]
pub(crate) struct Quotas {
    accounts: Vec<Account>,
    pub(crate) counted: Counted,
    /// Whether no queue names a resource, so that all that the cluster offers are counted.
    counts_all: bool,
    capacity: Tally,
    pub(crate) inventory: Inventory,
    membership: Membership,
    /// The schedulers whose pods are in a quota only once they are bound.
    stand_ins: Vec<Symbol>,
    /// The victims that the watch does not yet show to be terminating.
    evicted: Map<ObjectKey, ()>,
    /// How many leaving members of any quota each node has.
    pub(crate) leaving: NodeCounts,
    is_stale: bool,
    /// The quotas whose place in the order of turns may have changed.
    changed: BTreeSet<QuotaId>,
    /// How often a share may have changed.
    pub(crate) share_changes: u64,
    /// How often the accounts have been made anew.
    pub(crate) generation: u64,
    /// The revision of nodes for which `capacity` holds, unless devices have changed since.
    capacity_as_of: Option<u64>,
    highest_share: OnceCell<Option<Share>>,
    /// When the first minimum runtime ends that has kept a claimant from a victim.
    pub(crate) next_expiry: Cell<Option<Time>>,
}

impl Quotas {
    pub(crate) fn is_empty(&self) -> bool {
        self.accounts.is_empty()
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (QuotaId, &Account)> {
        self.accounts.iter().enumerate().map(|(at, account)| (QuotaId(at), account))
    }

    pub(crate) fn account(&self, id: QuotaId) -> &Account {
        &self.accounts[id.0]
    }

    /// How much of each counted resource the cluster has.
    pub(crate) fn capacity(&self) -> &Tally {
        &self.capacity
    }

    pub(crate) fn share(&self, id: QuotaId) -> Share {
        let account = self.account(id);
        *account.share.get_or_init(|| self.share_with(id, account.committed()))
    }

    pub(crate) fn share_with(&self, id: QuotaId, used: &Tally) -> Share {
        let account = self.account(id);
        let of_resource = |at| {
            let borrowed = used.get(at) - account.guaranteed.get(at).unwrap_or(0);
            // One division of whole numbers, so that equal fractions give equal floats.
            let whole = self.capacity.get(at) * i128::from(account.spec.weight);
            (borrowed > 0 && whole > 0).then(|| Share::new(borrowed as f64 / whole as f64))
        };
        (0..self.counted.resources().len()).filter_map(of_resource).max().unwrap_or_default()
    }

    /// Among the quotas that may have a borrowed unit, if any may.
    fn highest_share(&self) -> Option<Share> {
        let borrowers = self.iter().filter(|(_, account)| account.may_borrow());
        let highest = || borrowers.map(|(id, _)| self.share(id)).max();
        *self.highest_share.get_or_init(highest)
    }

    /// Whether a pod on a node is terminating, or is about to be as a victim.
    pub(crate) fn is_leaving(&self, pod: &Pod) -> bool {
        pod.terminating || self.evicted.contains_key(&pod.key)
    }

    pub(crate) fn pop_changed(&mut self) -> Option<QuotaId> {
        self.changed.pop_first()
    }

    pub(crate) fn mark_changed(&mut self, id: QuotaId) {
        self.changed.insert(id);
    }

    fn note_change(&mut self, id: QuotaId) {
        self.mark_changed(id);
        self.accounts[id.0].share.take();
        self.highest_share.take();
        self.share_changes += 1;
    }
}

impl Cluster {
    #[inline]
    pub(crate) fn quota_of(&self, pod: &Pod) -> Option<QuotaId> {
        let Quotas { accounts, membership, stand_ins, .. } = &self.quotas;
        let is_exempt = || pod.node_name.is_none() && stand_ins.contains(&pod.shape.scheduler_name);
        if accounts.is_empty() || pod.placeholder == Some(Placeholder::OfRunning) || is_exempt() {
            return None;
        }
        membership.of(pod, accounts, &self.objects)
    }

    pub(crate) fn follow_profiles<'p>(
        &mut self,
        profiles: impl Iterator<Item = &'p Profile> + Clone,
    ) {
        self.gangs.follow_profiles(profiles.clone());
        let stand_ins = profiles.filter(|profile| profile.is_stand_in);
        let stand_ins: Vec<_> = stand_ins.map(|it| it.scheduler_name.as_str().into()).collect();
        self.quotas.is_stale |= self.quotas.stand_ins != stand_ins;
        self.quotas.stand_ins = stand_ins;
    }

    /// Sets the gangs for which room is held because they have waited long, each with since when.
    pub(crate) fn set_starving(&mut self, gangs: Map<GangKey, Time>) {
        let is_concerned = |pod: &&Arc<Pod>| {
            let gang = pod.gang.as_deref();
            gang.is_some_and(|gang| gangs.contains_key(gang)) != self.gangs.is_starving(pod)
        };
        let pods =
            Vec::from_iter(self.nominations.values().flatten().filter(is_concerned).cloned());
        pods.iter().for_each(|pod| self.count_nomination_in_quota(pod, -1));
        self.gangs.starving = gangs;
        pods.iter().for_each(|pod| self.count_nomination_in_quota(pod, 1));
    }

    pub(crate) fn scheduler_queue(&self, name: &str) -> Option<&Arc<SchedulerQueue>> {
        as_queue(self.objects.get(Kind::SchedulerQueue, &Symbol::default(), name)?)
    }

    fn demands(&self) -> Demands<'_> {
        Demands { counted: &self.quotas.counted, objects: &self.objects }
    }

    /// Counts a pod on a node in its quota, or with a `sign` of -1 takes it out.
    #[inline]
    pub(super) fn count_in_quota(&mut self, node: NodeId, pod: &Arc<Pod>, sign: i32) {
        let Some(id) = self.quota_of(pod) else { return };
        let (is_leaving, quotas) = (self.quotas.is_leaving(pod), &mut self.quotas);
        let demands = Demands { counted: &quotas.counted, objects: &self.objects };
        let account = &mut quotas.accounts[id.0];
        account.held.count(pod, sign, demands);
        if is_leaving {
            quotas.leaving.add(node, sign);
        } else {
            account.count_running((pod, node), sign, demands);
        }
        quotas.membership.count(pod, sign);
        quotas.note_change(id);
    }

    /// The same for a pod that is nominated.
    pub(super) fn count_nomination_in_quota(&mut self, pod: &Arc<Pod>, sign: i32) {
        let Some(id) = self.quota_of(pod) else { return };
        let demands = Demands { counted: &self.quotas.counted, objects: &self.objects };
        let account = &mut self.quotas.accounts[id.0];
        let pods = if self.gangs.is_starving(pod) {
            &mut account.starving
        } else {
            account.committed.count(pod, sign, demands);
            &mut account.nominated
        };
        match sign {
            1 => pods.insert(pod.key.clone(), pod.clone()),
            _ => pods.remove(&pod.key),
        };
        self.quotas.membership.count(pod, sign);
        self.quotas.note_change(id);
    }

    /// Notes whether the eviction of a pod is under way. `placed` is the pod as it counts on a node.
    pub(crate) fn set_evicted(
        &mut self,
        key: &ObjectKey,
        placed: Option<(&Arc<Pod>, &Symbol)>,
        is_evicted: bool,
    ) {
        let is_news = self.quotas.evicted.contains_key(key) != is_evicted;
        if !is_news || is_evicted && self.quotas.is_empty() {
            return;
        }
        if let Some((pod, node)) = placed {
            self.gangs.set_placement(pod, (!is_evicted).then_some(node));
        }
        let placed = placed.and_then(|(pod, node)| Some((self.id(node)?, pod)));
        placed.into_iter().for_each(|(node, pod)| self.count_in_quota(node, pod, -1));
        match is_evicted {
            true => self.quotas.evicted.insert(key.clone(), ()),
            false => self.quotas.evicted.remove(key),
        };
        placed.into_iter().for_each(|(node, pod)| self.count_in_quota(node, pod, 1));
    }

    /// Follows a record that has been added, changed or dropped.
    pub(super) fn update_quotas(
        &mut self,
        key: &ObjectKey,
        old: Option<&Record>,
        new: Option<&Record>,
    ) {
        let quotas = &mut self.quotas;
        match new.or(old) {
            Some(Record::SchedulerQueue(_)) => {
                let [old, new] = [old, new].map(|record| Some(&as_queue(record?)?.spec));
                quotas.is_stale |= old != new;
            }
            _ if quotas.is_empty() => {}
            Some(Record::DeviceClass(_)) => quotas.is_stale = true,
            Some(Record::ResourceSlice(_)) => {
                let holders = old.into_iter().chain(new).filter_map(holder_of);
                holders.for_each(|holder| quotas.inventory.note_change(holder));
                quotas.capacity_as_of = None;
            }
            Some(Record::Namespace(_)) => {
                let name = key.name().into();
                quotas.is_stale |= quotas.membership.update(&name, &quotas.accounts, &self.objects);
            }
            Some(Record::ResourceClaim(_)) => {
                for id in quotas.membership.known_for(&key.namespace) {
                    let demands = Demands { counted: &quotas.counted, objects: &self.objects };
                    if quotas.accounts[id.0].recount_claim(key, demands) {
                        quotas.note_change(id);
                    }
                }
            }
            // A gang's minimum decides which of its members are one unit.
            Some(Record::PodGroup(_) | Record::NativePodGroup(_)) => {
                for id in quotas.membership.known_for(&key.namespace) {
                    quotas.accounts[id.0].forget_cover();
                    quotas.mark_changed(id);
                }
            }
            _ => {}
        }
    }

    /// Makes the accounts anew if the rules have changed, and returns whether it did.
    #[inline]
    pub(crate) fn renew_quotas(&mut self) -> bool {
        let lacks = |name| self.quotas.counted.position(name).is_none();
        let is_stale =
            self.quotas.is_stale || self.quotas.counts_all && self.resources.resources().any(lacks);
        is_stale.then(|| self.recount_quotas()).is_some()
    }

    fn recount_quotas(&mut self) {
        let all = |kind| self.objects.within(kind, &Symbol::default());
        let queues = all(Kind::SchedulerQueue).filter_map(as_queue);
        let classes = all(Kind::DeviceClass).filter_map(|record| match record {
            Record::DeviceClass(class) => Some(class.clone()),
            _ => None,
        });
        let (queues, classes) = (Vec::from_iter(queues), Vec::from_iter(classes));
        let named = queues.iter().flat_map(|it| it.spec.guaranteed.iter().chain(&it.spec.limit));
        let mut names: BTreeSet<_> = named.map(|(name, _)| name.clone()).collect();
        let counts_all = names.is_empty() && !queues.is_empty();
        if counts_all {
            names.extend(self.resources.resources().cloned());
            names.extend(classes.iter().filter_map(|class| counted::request_keys(class).next()));
        }
        let counted = Counted::new(names, &classes);
        let has_devices = counted.resources().iter().any(|it| !it.classes.is_empty());
        let names = || self.nodes.iter().map(|id| self.node(id).name.clone());
        self.quotas = Quotas {
            inventory: if has_devices { Inventory::of(names()) } else { Inventory::default() },
            accounts: queues.iter().map(|queue| Account::new(queue, &counted)).collect(),
            counted,
            counts_all,
            evicted: std::mem::take(&mut self.quotas.evicted),
            stand_ins: std::mem::take(&mut self.quotas.stand_ins),
            generation: self.quotas.generation + 1,
            ..Quotas::default()
        };
        for node in self.nodes.clone().iter() {
            let pods = self.pods_on(node).to_vec();
            pods.iter().for_each(|pod| self.count_in_quota(node, pod, 1));
        }
        for pod in Vec::from_iter(self.nominations.values().flatten().cloned()) {
            self.count_nomination_in_quota(&pod, 1);
        }
    }

    /// Whether nodes or devices have changed since the capacity was set.
    #[inline]
    pub(crate) fn needs_quota_capacity(&self) -> bool {
        !self.quotas.is_empty() && self.quotas.capacity_as_of != Some(self.node_revision)
    }

    /// Takes what the nodes offer, and the devices that have been counted, as what the cluster has.
    pub(crate) fn set_quota_capacity(&mut self) {
        let offered = |resource: &Resource| {
            let columns = resource.requested_as.iter().filter_map(|key| self.resources.column(key));
            let columns = columns.chain(resource.is_pod_count.then_some(&self.resources.pods));
            columns.map(|column| column.total).sum()
        };
        let mut capacity: Tally = self.quotas.counted.resources().iter().map(offered).collect();
        capacity += self.quotas.inventory.total();
        self.quotas.capacity_as_of = Some(self.node_revision);
        if capacity != self.quotas.capacity {
            self.quotas.capacity = capacity;
            (0..self.quotas.accounts.len()).for_each(|at| self.quotas.note_change(QuotaId(at)));
        }
    }
}

fn holder_of(record: &Record) -> Option<DeviceHolder> {
    let Record::ResourceSlice(slice) = record else { return None };
    Some(match &slice.reach {
        Reach::Node(name) => DeviceHolder::Node(name.clone()),
        _ => DeviceHolder::Shared,
    })
}

fn as_queue(record: &Record) -> Option<&Arc<SchedulerQueue>> {
    if let Record::SchedulerQueue(queue) = record { Some(queue) } else { None }
}
