//! Carries out the engine's effects during one term.
//!
//! Writes are *urgent* (bindings, evictions and what plugins need before a binding: a pod is
//! waiting) or *deferrable* (pod statuses and Events). In a burst the API server is the bottleneck,
//! so the deferrable ones wait, merged and bounded, until the burst is over or they are overdue.
//! Dropping the writer drops every write that it has not finished.
//!
//! Any write may hang, so none may keep the others waiting. Urgent and deferrable writes have a
//! connection each, whose [`Slots`] are shared out among kinds of write and namespaces. Calls to
//! extenders take no slot.

mod bind;
mod bodies;
mod events;
mod evict;
mod fair_queue;
mod slots;
mod statuses;
mod urgent;

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use berth_scheduler::{Effect, Input, Note, Outcome, Pod, Symbol, Ticket, extender::Extender};
use tokio::task::{JoinError, JoinSet};

pub(super) use self::events::{EventRecord, ObjectReference};
use self::{
    events::Events,
    fair_queue::FairQueue,
    slots::{SLOW, Slot, Slots, WriteKind},
    statuses::{Change, Statuses},
    urgent::Urgent,
};
use super::{extenders::Extenders, fenced_client::FencedClient, metrics::Metrics};

/// How many urgent writes may be queued before the engine waits for them.
const DECIDED_AHEAD: usize = 64;
/// How many recent writes of an urgent kind may be in flight.
const URGENT_SHARE: usize = 88;
/// How many recent writes of a deferrable kind may be in flight.
const FULL_SHARE: usize = 64;
/// How many recent writes of a kind may be in flight while it makes way for another.
const REDUCED_SHARE: usize = 32;
/// This many recent urgent writes at once are a burst.
const BURST: usize = 8;
/// How long a burst may hold back a deferrable write.
const OVERDUE: Duration = Duration::from_secs(10);

/// A binding that an extender makes.
struct Delegated {
    ticket: Ticket,
    pod: Arc<Pod>,
    node: Symbol,
    extender: Arc<Extender>,
}

enum Finished {
    Urgent(Ticket, Outcome, Option<EventRecord>),
    Status { pod: Arc<Pod>, to_retry: Option<Change> },
    Event,
}

pub(super) struct Writer {
    client: Rc<FencedClient>,
    deferrable_client: Rc<FencedClient>,
    metrics: Metrics,
    tasks: JoinSet<(Slot, Finished)>,
    urgent_slots: Slots,
    deferrable_slots: Slots,
    urgent: BTreeMap<WriteKind, FairQueue<(Ticket, Urgent)>>,
    /// Bindings that wait for a status patch in flight, by the pod's UID. If the patch arrived
    /// after the binding, it would mark a bound pod as unschedulable.
    held: HashMap<String, (Ticket, Urgent)>,
    extenders: Rc<Extenders>,
    extender_calls: JoinSet<Input>,
    delegated: JoinSet<Input>,
    /// Bindings through extenders that wait for the same reason as those in `held`.
    held_delegated: HashMap<String, Delegated>,
    statuses: Statuses,
    events: Events,
}

impl Writer {
    pub(super) fn new(
        client: Rc<FencedClient>,
        deferrable_client: Rc<FencedClient>,
        host: &str,
        metrics: Metrics,
    ) -> Self {
        Self {
            extenders: Rc::new(Extenders::new(client.clone(), metrics.clone())),
            extender_calls: JoinSet::new(),
            delegated: JoinSet::new(),
            held_delegated: HashMap::new(),
            client,
            deferrable_client,
            metrics,
            tasks: JoinSet::new(),
            urgent_slots: Slots::default(),
            deferrable_slots: Slots::default(),
            urgent: BTreeMap::new(),
            held: HashMap::new(),
            statuses: Statuses::default(),
            events: Events::new(host),
        }
    }

    /// `advises_owners` tells of a scheduler name whether its victims learn who needed their room.
    pub(super) fn submit(
        &mut self,
        effect: Effect,
        advises_owners: impl Fn(&str) -> bool,
        now: Instant,
    ) {
        match effect {
            Effect::Bind { ticket, pod, node } => self.bind(ticket, pod, node, None, now),
            Effect::BindWithRecord { ticket, pod, node, decision } => {
                self.bind(ticket, pod, node, Some(decision), now);
            }
            Effect::Evict { ticket, victim, preemptor, node } => {
                let is_explained = advises_owners(preemptor.scheduler_name());
                let note = Note::preempted(&victim, &preemptor, &node, is_explained);
                let event = Box::new(evict::event(note, &preemptor));
                self.enqueue(ticket, Urgent::Evict { victim, preemptor, event }, now);
            }
            Effect::Write { ticket, request } => self.enqueue(ticket, Urgent::Plugin(request), now),
            Effect::Consult { ticket, call } => {
                let extenders = self.extenders.clone();
                self.extender_calls.spawn_local(async move {
                    let reply = extenders.call(&call).await;
                    Input::Replied(ticket, reply.map_err(|error| error.to_string()))
                });
            }
            Effect::BindThrough { ticket, pod, node, extender } => {
                self.statuses.forget(&pod);
                let held = self.statuses.is_in_flight(&pod).then(|| pod.uid().to_owned());
                let bind = Delegated { ticket, pod, node, extender };
                match held {
                    Some(uid) => drop(self.held_delegated.insert(uid, bind)),
                    None => self.delegate(bind),
                }
            }
            Effect::SetStatus { pod, condition, nomination } => {
                self.statuses.push(Change::new(pod, condition, nomination), now);
            }
            Effect::Record(note) => {
                // Each failed attempt has an Event, but a status only if its message is new.
                self.statuses.retry_now(&note.regarding, now);
                self.record(note.into(), now);
            }
            other => tracing::error!(
                ?other,
                "the engine asked for something that the operator cannot do"
            ),
        }
    }

    fn bind(
        &mut self,
        ticket: Ticket,
        pod: Arc<Pod>,
        node: Symbol,
        decision: Option<Arc<str>>,
        now: Instant,
    ) {
        self.statuses.forget(&pod);
        let held = self.statuses.is_in_flight(&pod).then(|| pod.uid().to_owned());
        let bind = Urgent::Bind { pod, node, decision };
        match held {
            Some(uid) => drop(self.held.insert(uid, (ticket, bind))),
            None => self.enqueue(ticket, bind, now),
        }
    }

    fn enqueue(&mut self, ticket: Ticket, write: Urgent, now: Instant) {
        let namespace = write.namespace().to_owned();
        self.urgent.entry(write.kind()).or_default().push(&namespace, (ticket, write), now);
    }

    fn delegate(&mut self, Delegated { ticket, pod, node, extender }: Delegated) {
        let (client, extenders) = (self.client.clone(), self.extenders.clone());
        self.delegated.spawn_local(async move {
            let outcome = bind::bind_through(&client, &extenders, &extender, &pod, &node).await;
            Input::Answered(ticket, outcome)
        });
    }

    /// Drops a changed or deleted node from the extenders' cache. This must happen before the
    /// engine sees the change, or an extender could be sent the stale node.
    pub(super) fn forget_node(&self, name: &str) {
        self.extenders.forget_node(name);
    }

    pub(super) fn record(&mut self, record: EventRecord, now: Instant) {
        if !self.events.push(record, now, jiff::Timestamp::now()) {
            self.metrics.dropped_writes.get_or_create(&[("type", "event")]).inc();
        }
    }

    /// Drops the queued status changes of a pod that is bound or gone.
    pub(super) fn forget(&mut self, pod: &Pod) {
        self.statuses.forget(pod);
    }

    /// Until when the engine should decide nothing, because it is far enough ahead of the writes.
    ///
    /// That ends once a write has been queued for [`SLOW`]. Its namespace may be held up for long,
    /// and the pods of the others are behind it in the engine's queue.
    pub(super) fn busy_until(&self, now: Instant) -> Option<Instant> {
        if self.queued_urgent() < DECIDED_AHEAD {
            return None;
        }
        let oldest = self.urgent.values().filter_map(FairQueue::oldest).min()?;
        Some(oldest + SLOW).filter(|until| now < *until)
    }

    fn queued_urgent(&self) -> usize {
        self.urgent.values().map(FairQueue::len).sum()
    }

    /// Whether every binding and eviction that was started has been answered.
    pub(super) fn is_settled(&self) -> bool {
        self.urgent_slots.len() == 0 && self.delegated.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tasks.is_empty() && self.delegated.is_empty()
    }

    /// The latency of writes, if enough are in flight for their answers to be worth batching.
    pub(super) fn burst_latency(&self, now: Instant) -> Option<Duration> {
        let recent = self.urgent_slots.recent(now).len() + self.deferrable_slots.recent(now).len();
        (recent >= 2 * BURST).then(|| self.client.latency())
    }

    /// Starts as many writes as there is room for. Deferrable ones also wait while the cluster is
    /// out of reach.
    pub(super) fn start(&mut self, now: Instant, reachable: bool) {
        self.start_urgent(now);
        if reachable {
            self.start_deferrable(now);
        }
    }

    fn start_urgent(&mut self, now: Instant) {
        // A sustained load of bindings would otherwise cause Events to be dropped.
        let share = if self.events.is_half_full() { REDUCED_SHARE } else { URGENT_SHARE };
        let slots = &mut self.urgent_slots;
        for (&kind, queue) in &mut self.urgent {
            while queue.len() > 0
                && has_room(slots, kind, share, now)
                && let Some((namespace, (ticket, write))) =
                    queue.pop_if(|namespace, _| slots.admits(kind, namespace))
            {
                let (slot, client) = (slots.take(kind, namespace, now), self.client.clone());
                self.tasks.spawn_local(async move {
                    let (outcome, record) = write.carry_out(&client).await;
                    (slot, Finished::Urgent(ticket, outcome, record))
                });
            }
        }
    }

    fn start_deferrable(&mut self, now: Instant) {
        use WriteKind::{Event, Status};

        let urgent =
            if self.events.is_half_full() { 0 } else { self.urgent_slots.recent(now).len() };
        let share = if urgent == 0 { FULL_SHARE } else { REDUCED_SHARE };
        let least_wait = if urgent >= BURST { OVERDUE } else { Duration::ZERO };
        let is_due = |queued: Instant| now.saturating_duration_since(queued) >= least_wait;
        let slots = &mut self.deferrable_slots;

        // Statuses go before Events, because autoscalers act on a pod's status and Events only
        // inform people.
        while has_room(slots, Status, share, now)
            && let Some((namespace, change)) = (self.statuses)
                .pop_if(|namespace, queued| is_due(queued) && slots.admits(Status, namespace))
        {
            let (slot, client) =
                (slots.take(Status, namespace, now), self.deferrable_client.clone());
            self.tasks.spawn_local(async move {
                let pod = change.pod.clone();
                (slot, Finished::Status { pod, to_retry: change.write(&client).await })
            });
        }
        while has_room(slots, Event, share, now)
            && let Some((namespace, write)) = (self.events)
                .pop_if(|namespace, queued| is_due(queued) && slots.admits(Event, namespace))
        {
            let (slot, client) =
                (slots.take(Event, namespace, now), self.deferrable_client.clone());
            self.tasks.spawn_local(async move {
                events::write(&client, write).await;
                (slot, Finished::Event)
            });
        }
    }

    /// Waits for a write to finish, and adds the answers of all that have. Safe to cancel.
    pub(super) async fn answers(&mut self, answers: &mut Vec<Input>) {
        tokio::select! {
            Some(first) = self.tasks.join_next() => answers.extend(self.finish(first)),
            Some(first) = self.extender_calls.join_next() => answers.push(joined(first)),
            Some(first) = self.delegated.join_next() => answers.push(joined(first)),
            else => std::future::pending().await,
        }
        self.ready_answers(answers);
    }

    pub(super) fn ready_answers(&mut self, answers: &mut Vec<Input>) {
        while let Some(next) = self.tasks.try_join_next() {
            answers.extend(self.finish(next));
        }
        for calls in [&mut self.extender_calls, &mut self.delegated] {
            answers.extend(std::iter::from_fn(|| calls.try_join_next()).map(joined));
        }
    }

    /// To be called about once a second.
    pub(super) fn tick(&mut self, now: Instant) {
        self.statuses.sweep(now);
        self.events.sweep(now);
        self.extenders.sweep(now);
        self.gauge([
            self.urgent_slots.len() + self.queued_urgent() + self.held.len(),
            self.statuses.len(),
            self.events.len(),
        ]);
    }

    fn gauge(&self, lengths: [usize; 3]) {
        for (name, length) in ["urgent", "status", "event"].into_iter().zip(lengths) {
            self.metrics
                .pending_writes
                .get_or_create(&[("type", name)])
                .set(length.try_into().unwrap_or(i64::MAX));
        }
    }

    fn finish(&mut self, task: Result<(Slot, Finished), JoinError>) -> Option<Input> {
        let (slot, finished) = joined(task);
        match finished {
            Finished::Urgent(ticket, outcome, record) => {
                self.urgent_slots.release(&slot);
                if let Some(record) = record {
                    self.record(record, Instant::now());
                }
                return Some(Input::Answered(ticket, outcome));
            }
            Finished::Status { pod, to_retry } => {
                self.deferrable_slots.release(&slot);
                let now = Instant::now();
                self.statuses.finish(&pod, to_retry, now);
                if let Some((ticket, bind)) = self.held.remove(pod.uid()) {
                    self.enqueue(ticket, bind, now);
                }
                if let Some(bind) = self.held_delegated.remove(pod.uid()) {
                    self.delegate(bind);
                }
            }
            Finished::Event => self.deferrable_slots.release(&slot),
        }
        None
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.gauge([0; 3]);
    }
}

fn joined<T>(task: Result<T, JoinError>) -> T {
    task.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// Whether a write of this kind may start in some namespace. Slow writes do not count towards the
/// `share`, since they put no load on the API server.
fn has_room(slots: &Slots, kind: WriteKind, share: usize, now: Instant) -> bool {
    slots.admits_kind(kind) && slots.recent(now).iter().filter(|it| it.kind == kind).count() < share
}
