//! Tells waiting pods how their quota stands, and wakes them when that has changed.
//!
//! A right to evict depends on the shares of all quotas, so any placement or deletion may bring one.
//! Asking every pod about each of those would cost more than the scheduling, so they are looked over
//! once a second.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    allowance::{Allowance, Awaited, UnitKey},
    words::{explain_wait, foremost},
};
use crate::{
    Nomination, ObjectKey, Pod, Time,
    cluster::{Claimant, Cluster, QuotaId, Quotas},
    framework::QUOTA_PLUGIN,
    intern::Map,
    planner::{Context, Plan, gang_timeout},
    queue::{Cause, Entry, PodState, Retry},
    state::{Schedulers, State},
};

const QUEUE_LIMIT: &str = "QueueLimit";
/// The name under which metrics count a pod that is woken here.
const WAKE_EVENT: &str = "SchedulerQueue";
/// How many of one quota's units a pass wakes to look for victims.
const MAX_WOKEN: usize = 64;
const STEPS_PER_POD: u64 = 100;

#[derive(Default)]
pub(super) struct Waiting {
    /// That of the quotas, whose ids hold for no other.
    generation: u64,
    allowances: Map<QuotaId, Allowance>,
    tried: Map<ObjectKey, Tried>,
    /// The quotas that have a unit which waits for room.
    quotas: BTreeSet<QuotaId>,
    /// The [`foremost`] of those, with their number and the changes of shares for which that holds.
    foremost: Option<((usize, u64), Vec<QuotaId>)>,
    /// How often a minimum runtime that stood in a claimant's way has ended.
    expiries: u64,
    /// When the last pod is woken that has a change to see.
    pub(super) last_due: Option<Time>,
}

/// A pod's latest failure.
#[derive(Clone, Copy)]
struct Tried {
    awaited: Awaited,
    /// The revision of decisions, and the expiries, that it saw.
    seen: (u64, u64),
}

/// What a pass over the waiting pods has found.
#[derive(Default)]
pub(super) struct Pass {
    pub(super) pending_pods: Map<QuotaId, u32>,
    /// When there is more to do even if nothing changes.
    pub(super) next: Option<Time>,
    pub(super) steps: u64,
    woken: Vec<Arc<Pod>>,
}

impl Pass {
    fn come_back_at(&mut self, at: Time) {
        self.next = Some(self.next.map_or(at, |next| next.min(at)));
    }
}

fn unit_of(pod: &Pod, cluster: &Cluster, schedulers: &Schedulers) -> UnitKey {
    match gang_timeout(pod, cluster, schedulers) {
        Some((gang, _)) if cluster.missing_members(gang) > Some(0) => (gang.object.clone(), true),
        _ => (pod.key.clone(), false),
    }
}

fn claimant_of<'a>(
    pod: &'a Pod,
    cluster: &'a Cluster,
    schedulers: &Schedulers,
) -> Option<Claimant<'a>> {
    Claimant::of(pod, &schedulers.of(pod)?.framework.profile, cluster)
}

impl Waiting {
    /// Forgets what was known of earlier accounts. Returns whether there are new ones.
    pub(super) fn follow_generation(&mut self, quotas: &Quotas) -> bool {
        let is_new = self.generation != quotas.generation;
        if is_new {
            *self = Self { generation: quotas.generation, ..Self::default() };
        }
        is_new
    }

    /// Gives each pod that a plan leaves pending its reason, and adds its quota to its message.
    pub(super) fn tell(&mut self, plan: &mut Plan, context: &Context<'_>) {
        let (cluster, schedulers) = (&*context.cluster, &*context.schedulers);
        let mut units = BTreeMap::new();
        for (pod, failure) in &mut plan.failures {
            let Some(quota) = cluster.quota_of(pod) else { continue };
            if matches!(failure.retry, Retry::AfterError) {
                self.tried.remove(&pod.key);
                continue;
            }
            let is_nominated = match failure.nomination {
                Nomination::Keep => schedulers.entry(pod).is_some_and(|it| it.nominated.is_some()),
                Nomination::Set(_) => true,
                Nomination::Clear => false,
            };
            let unit = units.entry((unit_of(pod, cluster, schedulers), quota, is_nominated));
            let Some((awaited, words)) = unit.or_insert_with_key(|(key, ..)| {
                let claimant = claimant_of(pod, cluster, schedulers)?;
                let awaited = match is_nominated {
                    true => Awaited::Room,
                    false => {
                        self.allowances.entry(quota).or_default().admit(key, &claimant, context.now)
                    }
                };
                self.quotas.extend((awaited == Awaited::Room).then_some(quota));
                let foremost = self.foremost(&cluster.quotas);
                Some((awaited, explain_wait(&claimant, awaited, &cluster.quotas, foremost)))
            }) else {
                continue;
            };
            let seen = (context.revisions.decisions, self.expiries);
            self.tried.insert(pod.key.clone(), Tried { awaited: *awaited, seen });

            let fit = &failure.cause.message;
            let (reason, message): (_, Arc<str>) = match awaited {
                Awaited::Room => ("Unschedulable", [&**fit, words].join(" ").into()),
                Awaited::Others(_) => (QUEUE_LIMIT, [words, &**fit].join(" ").into()),
                Awaited::Limit(_) => (QUEUE_LIMIT, words.as_str().into()),
            };
            // A gang's trial stops at the limit, and would put that down to a lack of nodes.
            if matches!(awaited, Awaited::Limit(_)) && plan.group_result.is_some() {
                let why =
                    format!("queue {} would exceed its limit", cluster.quotas.account(quota).name);
                failure.cause = Cause::without_nodes(&QUOTA_PLUGIN.into(), &why, message.clone());
            }
            failure.told = Some((reason, message));
        }
    }

    fn foremost(&mut self, quotas: &Quotas) -> &[QuotaId] {
        let now = (self.quotas.len(), quotas.share_changes);
        self.foremost.take_if(|(as_of, _)| *as_of != now);
        let find = || (now, foremost(quotas, self.quotas.iter().copied()));
        &self.foremost.get_or_insert_with(find).1
    }

    /// Makes the allowances anew, and wakes the pods that are told wrongly or may have gained a right.
    pub(super) fn look_over(&mut self, state: &mut State) -> Pass {
        let (mut pass, quotas) = (Pass::default(), &state.cluster.quotas);
        match quotas.next_expiry.get() {
            Some(expiry) if expiry <= state.now => {
                quotas.next_expiry.set(None);
                self.expiries += 1;
            }
            Some(expiry) => pass.come_back_at(expiry),
            None => {}
        }
        let mut by_quota = BTreeMap::<_, Vec<_>>::new();
        let entries = state.schedulers.occupied().flat_map(|scheduler| scheduler.queue.entries());
        for entry in entries.filter(|entry| !matches!(entry.state(), PodState::Gated(_))) {
            let is_placed = *entry.state() == PodState::InFlight
                && state.pods.get(&entry.pod.key).is_some_and(|it| it.node.is_some());
            if let Some(quota) = entry.quota().filter(|_| !is_placed) {
                by_quota.entry(quota).or_default().push(entry);
            }
            pass.steps += STEPS_PER_POD;
        }

        let mut earlier =
            Self { generation: self.generation, expiries: self.expiries, ..Self::default() };
        std::mem::swap(self, &mut earlier);
        for (quota, entries) in by_quota {
            pass.pending_pods.insert(quota, entries.len() as u32);
            self.look_over_quota(quota, entries, &mut earlier, &mut pass, state);
        }
        for pod in std::mem::take(&mut pass.woken) {
            state.wake(&pod, WAKE_EVENT);
        }
        pass
    }

    fn look_over_quota(
        &mut self,
        quota: QuotaId,
        entries: Vec<&Entry>,
        earlier: &mut Self,
        pass: &mut Pass,
        State { cluster, schedulers, revisions, now, .. }: &State,
    ) {
        let mut units = Map::<_, Vec<_>>::default();
        for entry in entries {
            let Some((key, tried)) = earlier.tried.remove_entry(&entry.pod.key) else { continue };
            self.tried.insert(key, tried);
            if entry.nominated.is_none() {
                let unit = units.entry(unit_of(&entry.pod, cluster, schedulers));
                unit.or_default().push((entry, tried));
            }
        }
        let before = earlier.allowances.remove(&quota).unwrap_or_default();
        let mut units = Vec::from_iter(units);
        units.iter_mut().for_each(|(_, members)| members.sort_by_key(|(entry, _)| entry.stamp()));
        units.sort_by_cached_key(|(key, members)| {
            let (Entry { pod, .. }, stamp) = (members[0].0, members[0].0.stamp());
            (
                before.lapsed_at(key, *now),
                Reverse(pod.priority()),
                !before.shows(key),
                pod.created,
                stamp,
            )
        });

        let (allowance, mut hopeful) = (self.allowances.entry(quota).or_default(), Vec::new());
        for (key, members) in &units {
            let (first, Tried { seen, .. }) = members[0];
            let Some(claimant) = claimant_of(&first.pod, cluster, schedulers) else { continue };
            let awaited = allowance.readmit(key, &claimant, &before, *now);
            self.quotas.extend((awaited == Awaited::Room).then_some(quota));
            let told_wrongly = members.iter().filter(|(_, tried)| tried.awaited != awaited);
            pass.woken.extend(told_wrongly.map(|(entry, _)| entry.pod.clone()));

            let has_news =
                seen != (revisions.decisions, self.expiries) && first.state().wait().is_some();
            if has_news && may_find_victims(claimant, &first.pod, awaited) {
                hopeful.push(first);
            }
        }
        hopeful.sort_by_key(|entry| (entry.backoff_ends().max(*now), entry.stamp()));
        for (at, entry) in hopeful.into_iter().enumerate() {
            if at < MAX_WOKEN && entry.backoff_ends() <= *now {
                pass.woken.push(entry.pod.clone());
            } else {
                pass.come_back_at(entry.backoff_ends());
                self.last_due = self.last_due.max(Some(entry.backoff_ends()));
            }
        }
    }
}

fn may_find_victims<'a>(claimant: Claimant<'a>, pod: &'a Pod, awaited: Awaited) -> bool {
    pod.shape.may_preempt
        && (claimant.outranks_own()
            || !matches!(awaited, Awaited::Limit(_)) && claimant.rights(pod).may_reclaim())
}
