//! Works out in which other states the other scheduler may have seen the cluster.
//!
//! A watch shows a decision when it has been written, which is some time after it was made:
//!
//! - kube-scheduler decides one pod after another and sends the bindings side by side, so they
//!   overtake each other. Its queue goes by priority and then by arrival, and the watch shows both.
//! - Anything may have changed between the pod's arrival and that write.
//! - The watches of two kinds are not ordered with each other, here or in the other scheduler.
//!
//! Only the states that these causes lead to are tried. A search through all orders would find an
//! excuse for almost any difference.

use std::{cmp::Reverse, collections::VecDeque, sync::Arc, time::Duration};

use super::{
    delay::{Delay, Stamp},
    mirror::{Alternative, ObjectId, ObjectUpdate},
};
use crate::{Input, Kind, ObjectKey, Pod, Symbol, intern::Map, object::Record};

/// How long before it is shown a decision may have been made.
const LOOK_BACK: Duration = Duration::from_secs(10);
/// How far the watches of two kinds may be apart.
const SKEW: Duration = Duration::from_millis(250);
const MOST_CHANGES: usize = 1024;
/// How many objects each cause may alter in one alternative, which bounds the work for a pod.
const MOST_ALTERED: usize = 256;

#[derive(Default)]
pub(super) struct History {
    /// The other scheduler's pods that are unbound and not gated.
    queued: Map<ObjectKey, QueuePosition>,
    /// The latest changes that can bear on a decision, the oldest first.
    changes: VecDeque<PastChange>,
}

#[derive(Clone, Copy)]
struct QueuePosition {
    priority: i32,
    arrival: Stamp,
}

struct PastChange {
    stamp: Stamp,
    id: ObjectId,
    before: Option<Record>,
    /// The pod's place in the queue, if this is a binding by the other scheduler.
    bound_from: Option<QueuePosition>,
}

/// An order in which the other scheduler may have taken two pods.
#[derive(Clone, Copy)]
enum Order {
    /// It took the first before the second had arrived.
    Arrival,
    /// Both were in its queue together.
    Priority,
}

impl Order {
    fn has_before(self, first: QueuePosition, second: QueuePosition) -> bool {
        let key = |it: QueuePosition| match self {
            Self::Arrival => (Reverse(0), it.arrival.serial),
            Self::Priority => (Reverse(it.priority), it.arrival.serial),
        };
        key(first) < key(second)
    }
}

impl History {
    pub(super) fn record(&mut self, stamp: Stamp, update: ObjectUpdate, scheduler_name: &Symbol) {
        let is_pod = update.id.0 == Kind::Pod;
        let bound_from = is_pod.then(|| self.follow_queue(stamp, &update, scheduler_name));
        if bears_on_decisions(&update) {
            if self.changes.len() == MOST_CHANGES {
                self.changes.pop_front();
            }
            let (ObjectUpdate { id, before, .. }, bound_from) = (update, bound_from.flatten());
            self.changes.push_back(PastChange { stamp, id, before, bound_from });
        }
    }

    /// Returns the pod's place in the queue, if it has left that for a node.
    fn follow_queue(
        &mut self,
        arrival: Stamp,
        ObjectUpdate { id: (_, key), before, after }: &ObjectUpdate,
        scheduler_name: &Symbol,
    ) -> Option<QueuePosition> {
        let known = self.queued.remove(key);
        let pod = as_pod(after).filter(|pod| pod.shape.scheduler_name == *scheduler_name)?;
        let known = known.filter(|_| as_pod(before).is_some_and(|old| old.uid == pod.uid));
        if pod.node_name.is_none() && pod.shape.gates.is_empty() {
            let position = known.unwrap_or(QueuePosition { priority: pod.priority(), arrival });
            self.queued.insert(key.clone(), position);
        }
        known.filter(|_| pod.node_name.is_some())
    }

    pub(super) fn retain_queued(&mut self, exists: impl Fn(&ObjectKey) -> bool) {
        self.queued.retain(|key, _| exists(key));
    }

    pub(super) fn forget_changes(&mut self) {
        self.changes.clear();
    }

    /// The states, other than the present one, in which `pod` may have been decided. The likeliest
    /// come first.
    pub(super) fn alternatives(
        &self,
        pod: &Pod,
        delay: &Delay,
    ) -> impl Iterator<Item = Alternative> + use<> {
        let (mut orders, mut moments) = (Vec::new(), vec![Alternative::new()]);
        if let Some(&own) = self.queued.get(&pod.key) {
            let changes: Vec<_> = self.changes_since(own.arrival, pod, delay).collect();
            for order in [Order::Arrival, Order::Priority] {
                orders.push(self.reordered(order, own, &changes, delay));
            }
            moments.extend(earlier_moments(&changes));
        }
        orders.push(Alternative::new());
        orders.dedup();
        moments.extend(Some(with_other_watches_ahead(delay)).filter(|it| !it.is_empty()));

        let combined = moments.into_iter().flat_map(move |moment| {
            let combine = move |order| moment.clone().into_iter().chain(order).collect();
            orders.clone().into_iter().map(combine)
        });
        combined.filter(|alternative: &Alternative| !alternative.is_empty())
    }

    /// The changes that the other scheduler may not have known when it took a pod, the latest first.
    fn changes_since(
        &self,
        arrival: Stamp,
        pod: &Pod,
        delay: &Delay,
    ) -> impl Iterator<Item = &PastChange> {
        let (present, own) = (delay.present(), pod.key.clone());
        let recent = self.changes.iter().rev().take_while(move |change| {
            present.since(change.stamp.at) <= LOOK_BACK && arrival.at.since(change.stamp.at) <= SKEW
        });
        recent.filter(move |PastChange { stamp, id: (kind, key), .. }| {
            *kind != Kind::Pod || stamp.serial > arrival.serial && *key != own
        })
    }

    /// The cluster with just those pods bound that `order` has before the one at `own`.
    fn reordered(
        &self,
        order: Order,
        own: QueuePosition,
        changes: &[&PastChange],
        delay: &Delay,
    ) -> Alternative {
        let shown_early = (changes.iter())
            .filter(|change| change.bound_from.is_some_and(|other| order.has_before(own, other)))
            .map(|change| (change.id.clone(), change.before.clone()));
        let is_ahead = |key| self.queued.get(key).is_some_and(|it| order.has_before(*it, own));
        let shown_late = (delay.bound_pods())
            .filter(|pod| is_ahead(&pod.key))
            .map(|pod| ((Kind::Pod, pod.key.clone()), Some(Record::Pod(pod.clone()))));
        shown_early.take(MOST_ALTERED).chain(shown_late.take(MOST_ALTERED)).collect()
    }
}

/// The cluster without the latest 1, 2, 4, … and at last all of `changes`. The other scheduler's own
/// bindings stay, since it knew of those before they were written.
fn earlier_moments(changes: &[&PastChange]) -> Vec<Alternative> {
    let foreign = changes.iter().filter(|change| change.bound_from.is_none());
    let mut foreign = (1_usize..).zip(foreign.take(MOST_ALTERED)).peekable();
    let (mut moments, mut moment) = (Vec::new(), Alternative::new());
    while let Some((undone, change)) = foreign.next() {
        moment.insert(change.id.clone(), change.before.clone());
        if undone.is_power_of_two() || foreign.peek().is_none() {
            moments.push(moment.clone());
        }
    }
    moments
}

/// The cluster with what the watches of other kinds than pods show just after the present.
fn with_other_watches_ahead(delay: &Delay) -> Alternative {
    let soon = delay.upcoming().take_while(|(stamp, _)| stamp.at.since(delay.present()) <= SKEW);
    let versions = soon.filter_map(|(_, input)| match input {
        Input::Applied(object) => Some((object, Some(&object.record))),
        Input::Deleted(object) => Some((object, None)),
        _ => None,
    });
    let others = versions.filter(|(object, _)| object.kind() != Kind::Pod).take(MOST_ALTERED);
    others.map(|(object, record)| ((object.kind(), object.key.clone()), record.cloned())).collect()
}

fn bears_on_decisions(ObjectUpdate { id: (kind, _), before, after }: &ObjectUpdate) -> bool {
    match kind {
        Kind::Pod => match [before, after].map(|it| as_pod(it).filter(|pod| holds_room(pod))) {
            [Some(old), Some(new)] => old.node_name != new.node_name || !old.schedules_like(new),
            [old, new] => old.is_some() || new.is_some(),
        },
        // It only decides between victims, and those are not compared.
        Kind::PodDisruptionBudget => false,
        _ => before != after,
    }
}

fn holds_room(pod: &Pod) -> bool {
    !pod.finished && (pod.node_name.is_some() || pod.nominated_node.is_some())
}

fn as_pod(record: &Option<Record>) -> Option<&Arc<Pod>> {
    if let Some(Record::Pod(pod)) = record { Some(pod) } else { None }
}
