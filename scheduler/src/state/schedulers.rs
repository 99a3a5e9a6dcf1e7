//! All profiles' schedulers, kept so that one without pods costs the others nothing.

use super::Scheduler;
use crate::{
    Pod, Profile, Symbol,
    cluster::{Claimant, Cluster, QuotaId},
    intern::Map,
    queue::{ByPriority, Entry, FairShare, Head, TurnPolicy},
};

pub(crate) struct Schedulers {
    /// Sorted by scheduler name.
    all: Vec<(Symbol, Scheduler)>,
    places: Map<Symbol, usize>,
    /// The places of those that may have pods, sorted. Only [`Self::get_mut`] can give one a pod.
    occupied: Vec<usize>,
    policy: Box<dyn TurnPolicy>,
    pub(crate) fair_share: FairShare,
    /// Whether the latest turn was that of a pod in a quota.
    has_served_quota: bool,
    /// How many turns have been taken.
    turns: u64,
}

impl Default for Schedulers {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            places: Map::default(),
            occupied: Vec::new(),
            policy: Box::new(ByPriority),
            fair_share: FairShare::default(),
            has_served_quota: false,
            turns: 0,
        }
    }
}

impl Schedulers {
    /// The pod whose turn it is. Between the next one in a quota and the next one in none, priority
    /// decides, and equals take turns.
    pub(crate) fn next(&self) -> Option<Head<'_>> {
        let head = self.policy.next(&mut self.occupied().map(|scheduler| &scheduler.queue));
        let Some(member) = self.fair_share.next() else { return head };
        let goes_first = |head: &Head<'_>| {
            head.is_active
                && (head.pod.priority(), self.has_served_quota) > (member.priority(), false)
        };
        head.filter(goes_first).or(Some(Head { pod: member, is_active: true }))
    }

    /// Brings the order among quotas up to date with their pods and their shares.
    #[inline]
    pub(crate) fn reorder_quotas(&mut self, cluster: &mut Cluster) {
        if cluster.quotas.is_empty() {
            return;
        }
        for (_, scheduler) in &mut self.all {
            while let Some(id) = scheduler.queue.pop_changed_quota() {
                cluster.quotas.mark_changed(id);
            }
        }
        let Self { all, places, occupied, fair_share, .. } = self;
        while let Some(id) = cluster.quotas.pop_changed() {
            let standing = |pod: &Pod| {
                let (_, scheduler) = &all[*places.get(&pod.shape.scheduler_name)?];
                Claimant::of(pod, &scheduler.framework.profile, cluster).map(|it| it.standing())
            };
            fair_share.reorder(id, occupied.iter().map(|place| &all[*place].1.queue), standing);
        }
    }

    /// Puts each pod in its quota, after the accounts have been made anew.
    pub(super) fn reassign_quotas(&mut self, cluster: &Cluster) {
        for (_, Scheduler { queue, .. }) in &mut self.all {
            queue.pods().iter().for_each(|pod| queue.refresh(pod, None));
            while queue.pop_changed_quota().is_some() {}
            queue.pods().iter().for_each(|pod| queue.refresh(pod, cluster.quota_of(pod)));
        }
        self.fair_share = FairShare::default();
    }

    /// Notes that a pod's profile has had a turn, so that the policy can let others go first.
    pub(crate) fn count_turn(&mut self, pod: &Pod) -> Option<&mut Scheduler> {
        self.turns += 1;
        let turn = self.turns;
        let scheduler = self.of_mut(pod)?;
        scheduler.queue.last_turn = turn;
        Some(scheduler)
    }

    /// The same for its quota, as its turn begins.
    pub(crate) fn count_turn_of_quota(&mut self, quota: Option<QuotaId>) {
        self.has_served_quota = quota.is_some();
        quota.into_iter().for_each(|id| self.fair_share.count_turn(id));
    }

    /// The scheduler that a pod names.
    pub(crate) fn of(&self, pod: &Pod) -> Option<&Scheduler> {
        self.get(&pod.shape.scheduler_name)
    }

    pub(crate) fn of_mut(&mut self, pod: &Pod) -> Option<&mut Scheduler> {
        self.get_mut(&pod.shape.scheduler_name)
    }

    /// A pod's entry in its queue, unless another pod has taken its name.
    pub(crate) fn entry(&self, pod: &Pod) -> Option<&Entry> {
        self.of(pod)?.queue.get(&pod.key).filter(|entry| entry.pod.uid == pod.uid)
    }

    pub(crate) fn entry_mut(&mut self, pod: &Pod) -> Option<&mut Entry> {
        self.of_mut(pod)?.queue.get_mut(&pod.key).filter(|entry| entry.pod.uid == pod.uid)
    }

    pub(crate) fn profiles(&self) -> impl Iterator<Item = &Profile> + Clone {
        self.all.iter().map(|(_, scheduler)| &scheduler.framework.profile)
    }

    pub(crate) fn get(&self, name: &Symbol) -> Option<&Scheduler> {
        Some(&self.all[*self.places.get(name)?].1)
    }

    pub(crate) fn get_mut(&mut self, name: &Symbol) -> Option<&mut Scheduler> {
        let place = *self.places.get(name)?;
        if let Err(at) = self.occupied.binary_search(&place) {
            self.occupied.insert(at, place);
        }
        Some(&mut self.all[place].1)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Symbol, &Scheduler)> {
        self.all.iter().map(|(name, scheduler)| (name, scheduler))
    }

    /// Those that have pods, and perhaps some others.
    pub(crate) fn occupied(&self) -> impl Iterator<Item = &Scheduler> {
        self.occupied.iter().map(|place| &self.all[*place].1)
    }

    pub(super) fn for_each_occupied(&mut self, mut visit: impl FnMut(&mut Scheduler)) {
        self.occupied.retain(|place| {
            let scheduler = &mut self.all[*place].1;
            visit(scheduler);
            !scheduler.queue.is_empty()
        });
    }

    /// Adds one whose name is new.
    pub(crate) fn add(&mut self, name: Symbol, scheduler: Scheduler) {
        self.all.insert(self.all.partition_point(|(other, _)| *other < name), (name, scheduler));
        self.renumber();
    }

    pub(crate) fn remove(&mut self, name: &Symbol) -> Option<Scheduler> {
        let (_, scheduler) = self.all.remove(*self.places.get(name)?);
        self.renumber();
        Some(scheduler)
    }

    fn renumber(&mut self) {
        self.places = self.all.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        self.occupied = (0..self.all.len()).collect();
    }
}
