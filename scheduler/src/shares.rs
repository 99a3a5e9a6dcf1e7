//! Shares the thread between namespaces, so that costly pods wait for others and not others for them.
//!
//! Costly turns are charged to their pod's namespace. One that has had more than a short burst of
//! them is in debt, and its pods are deferred as they come up. While other pods wait, all deferred
//! ones together get less than a tenth of the time. While none does, they get all of it.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use crate::{
    Pod, Symbol, Time,
    budget::{STEPS_PER_TURN, duration_of, scaled},
    intern::Map,
    metrics::Lap,
    planner::Turn,
    queue::{Line, PodState},
    state::{Schedulers, State},
};

/// Work is paid for by this many times as long. It is above ten because the engine also takes in a
/// tenant's objects, which cannot be put off.
pub(crate) const PRICE: u32 = 16;
/// A namespace is in debt once it has this much to pay, which is after 100 ms of work at a stretch.
const CREDIT: Duration = Duration::from_millis(100).saturating_mul(PRICE);
/// A turn of up to so many steps is not charged, at 5,000 nodes or fewer.
const FREE_STEPS: u64 = 25_000;
/// The same for a turn that places its pods. A backlog of those must keep to its priority.
const FREE_STEPS_TO_PLACE: u64 = 500_000;

#[derive(Default)]
pub(crate) struct Shares {
    is_unlimited: bool,
    /// The namespaces that have something to pay.
    accounts: Map<Symbol, Account>,
    /// Until then deferred pods give way to all others.
    resting_until: Time,
    /// The line that was served last, and the steps that it has had since its turn came.
    serving: Option<(Line, u64)>,
}

struct Account {
    paid_at: Time,
    /// It stays so until all is paid, or its pods would be moved back and forth at every turn.
    is_in_debt: bool,
    /// Whether its latest turn was charged.
    is_costly: bool,
}

impl Shares {
    pub(crate) fn unlimited() -> Self {
        Self { is_unlimited: true, ..Self::default() }
    }

    /// The pod whose turn it is.
    pub(crate) fn next(&mut self, state: &mut State) -> Option<Arc<Pod>> {
        let State { schedulers, cluster, now, .. } = state;
        schedulers.reorder_quotas(cluster);
        if self.accounts.is_empty() {
            return schedulers.next().map(|head| head.pod.clone());
        }
        // Among many in debt, one may have paid while it waited for its turn, and be as costly as ever.
        let is_settled = |namespace: &Symbol, account: &mut Account| {
            let is_waiting = || deferred_pods(namespace, schedulers).next().is_some();
            account.paid_at <= *now && !(account.is_costly && is_waiting())
        };
        for (namespace, _) in Vec::from_iter(self.accounts.extract_if(is_settled)) {
            release(&namespace, schedulers);
        }
        let head = loop {
            schedulers.reorder_quotas(cluster);
            match schedulers.next().map(|head| head.pod.clone()) {
                Some(pod) if self.is_in_debt(&pod) => defer(&pod, schedulers),
                head => break head,
            }
        };
        if head.is_some() && *now < self.resting_until {
            return head;
        }
        let is_due = |pod: &Pod| head.as_ref().is_none_or(|it| !cluster.outranks(it, pod));
        let Some((line, pod)) = self.next_deferred(schedulers, is_due) else { return head };
        if self.serving.as_ref().is_none_or(|(last, steps)| last != line || is_enough(*steps)) {
            self.serving = Some((line.clone(), 0));
        }
        // A rest that nobody else has use for is over.
        self.resting_until = *now;
        Some(pod.clone())
    }

    /// Charges a turn that has just been committed.
    pub(crate) fn charge(&mut self, turn: &Turn, has_placed: bool, state: &State) {
        let (steps, now) = (state.cluster.budget.spent(), state.now);
        if !self.accounts.is_empty() && self.is_in_debt(&turn.pod) {
            // Who is in debt goes by steps alone, so that a busy machine changes no order.
            let measured = turn.lap.map(Lap::elapsed).unwrap_or_default();
            // Rests add up, since a turn that follows an extender's reply does not wait for one.
            let rest = duration_of(steps).max(measured) * PRICE;
            self.resting_until = self.resting_until.max(now) + rest;
            self.serving.iter_mut().for_each(|(_, served)| *served += steps);
        }
        let free = if has_placed { FREE_STEPS_TO_PLACE } else { FREE_STEPS };
        let namespace = &turn.pod.key.namespace;
        if steps <= free || steps <= scaled(free, state.cluster.node_count()) || self.is_unlimited {
            return self
                .accounts
                .get_mut(namespace)
                .into_iter()
                .for_each(|it| it.is_costly = false);
        }
        let opened = Account { paid_at: now, is_in_debt: false, is_costly: true };
        let account = self.accounts.entry(namespace.clone()).or_insert(opened);
        account.is_costly = true;
        // Time that nobody else wanted is not held against it.
        account.paid_at = (account.paid_at.max(now) + duration_of(steps) * PRICE).min(now + CREDIT);
        account.is_in_debt |= account.paid_at == now + CREDIT;
    }

    fn is_in_debt(&self, pod: &Pod) -> bool {
        self.accounts.get(&pod.key.namespace).is_some_and(|account| account.is_in_debt)
    }

    /// The lines take turns, each for the steps of one whole turn.
    fn next_deferred<'a>(
        &self,
        schedulers: &'a Schedulers,
        is_due: impl Fn(&Pod) -> bool,
    ) -> Option<(&'a Line, &'a Arc<Pod>)> {
        let must_wait = |line: &Line| match &self.serving {
            Some((last, steps)) if is_enough(*steps) => line <= last,
            Some((last, _)) => line < last,
            None => false,
        };
        let heads = schedulers.occupied().flat_map(|scheduler| {
            let lines = scheduler.queue.deferred();
            lines.filter_map(|(line, mut pods)| {
                Some((line, pods.next()?, scheduler.queue.last_turn))
            })
        });
        let first = heads.filter(|(_, pod, _)| is_due(pod)).min_by_key(|(line, pod, last_turn)| {
            // Profiles take turns, except that one unfinished attempt ends before the next goes on.
            let last_turn = if line.is_unfinished { 0 } else { *last_turn };
            (must_wait(line), *line, Reverse(pod.priority()), last_turn)
        });
        first.map(|(line, pod, _)| (line, pod))
    }
}

fn is_enough(steps: u64) -> bool {
    steps >= STEPS_PER_TURN
}

fn defer(pod: &Pod, schedulers: &mut Schedulers) {
    if let Some(scheduler) = schedulers.of_mut(pod) {
        let rank = scheduler.framework.plugins.rank(pod);
        scheduler.queue.move_to(&pod.key, PodState::Deferred { rank, is_unfinished: false });
    }
}

fn deferred_pods<'a>(
    namespace: &'a Symbol,
    schedulers: &'a Schedulers,
) -> impl Iterator<Item = &'a Arc<Pod>> {
    let lines = schedulers.occupied().flat_map(|scheduler| scheduler.queue.deferred());
    lines.filter(move |(line, _)| line.namespace == *namespace).flat_map(|(_, pods)| pods)
}

fn release(namespace: &Symbol, schedulers: &mut Schedulers) {
    for pod in Vec::from_iter(deferred_pods(namespace, schedulers).cloned()) {
        if let Some(scheduler) = schedulers.of_mut(&pod) {
            let rank = scheduler.framework.plugins.rank(&pod);
            scheduler.queue.move_to(&pod.key, PodState::Active { rank });
        }
    }
}
