//! Carries out the engine's effects during one term.
//!
//! Writes are *urgent* (bindings, evictions and what plugins need before a binding: a pod is
//! waiting) or *deferrable* (pod statuses and Events). In a burst the API server is the bottleneck,
//! so the deferrable ones wait, merged and bounded, until the burst is over or they are overdue.
//! Dropping the writer drops every write that it has not finished.
//!
//! Calls to extenders do not count towards the limit on writes in flight, so a slow extender delays
//! no write.

mod bind;
mod bodies;
mod events;
mod evict;
mod statuses;

use std::{
    collections::{HashMap, VecDeque},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use berth_scheduler::{
    ApiRequest, Effect, Input, Outcome, Pod, Symbol, Ticket, extender::Extender,
};
use http::{Method, StatusCode};
use tokio::task::{JoinError, JoinSet};

pub(super) use self::events::{EventRecord, ObjectReference};
use self::{
    events::Events,
    statuses::{Change, Statuses},
};
use super::{api::Call, extenders::Extenders, fenced_client::FencedClient, metrics::Metrics};

/// The API server allows 100 requests at a time on one connection.
const IN_FLIGHT: usize = 96;
/// How many of those may be urgent writes. The deferrable ones get this share instead while no
/// urgent write is in flight.
const LARGER_SHARE: usize = 64;
/// This many urgent writes at once are a burst.
const BURST: usize = 8;
/// How long a burst may hold back a deferrable write.
const OVERDUE: Duration = Duration::from_secs(10);

enum Urgent {
    Bind { ticket: Ticket, pod: Arc<Pod>, node: Symbol },
    Evict { ticket: Ticket, victim: Arc<Pod>, preemptor: Arc<Pod>, node: Symbol },
    Other { ticket: Ticket, request: ApiRequest },
}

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
    metrics: Metrics,
    tasks: JoinSet<Finished>,
    urgent_tasks: usize,
    urgent: VecDeque<Urgent>,
    /// Bindings that wait for a status patch in flight, by the pod's UID. If the patch arrived
    /// after the binding, it would mark a bound pod as unschedulable.
    held: HashMap<String, Urgent>,
    extenders: Rc<Extenders>,
    extender_calls: JoinSet<Input>,
    delegated: JoinSet<Input>,
    /// Bindings through extenders that wait for the same reason as those in `held`.
    held_delegated: HashMap<String, Delegated>,
    statuses: Statuses,
    events: Events,
}

impl Writer {
    pub(super) fn new(client: Rc<FencedClient>, host: &str, metrics: Metrics) -> Self {
        Self {
            extenders: Rc::new(Extenders::new(client.clone(), metrics.clone())),
            extender_calls: JoinSet::new(),
            delegated: JoinSet::new(),
            held_delegated: HashMap::new(),
            client,
            metrics,
            tasks: JoinSet::new(),
            urgent_tasks: 0,
            urgent: VecDeque::new(),
            held: HashMap::new(),
            statuses: Statuses::default(),
            events: Events::new(host),
        }
    }

    pub(super) fn submit(&mut self, effect: Effect, now: Instant) {
        match effect {
            Effect::Bind { ticket, pod, node } => {
                self.statuses.forget(&pod);
                let held = self.statuses.is_in_flight(&pod).then(|| pod.uid().to_owned());
                let bind = Urgent::Bind { ticket, pod, node };
                match held {
                    Some(uid) => drop(self.held.insert(uid, bind)),
                    None => self.urgent.push_back(bind),
                }
            }
            Effect::Evict { ticket, victim, preemptor, node } => {
                self.urgent.push_back(Urgent::Evict { ticket, victim, preemptor, node });
            }
            Effect::Write { ticket, request } => {
                self.urgent.push_back(Urgent::Other { ticket, request })
            }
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
            Effect::Record(note) => self.record(note.into(), now),
            other => tracing::error!(
                ?other,
                "the engine asked for something that the operator cannot do"
            ),
        }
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

    /// Whether another decision would be carried out at once.
    pub(super) fn has_room(&self) -> bool {
        self.urgent_tasks + self.urgent.len() < self.urgent_share()
    }

    /// Whether every binding and eviction has been answered.
    pub(super) fn is_settled(&self) -> bool {
        self.urgent_tasks + self.urgent.len() + self.held.len() == 0
            && self.delegated.len() + self.held_delegated.len() == 0
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tasks.is_empty() && self.delegated.is_empty()
    }

    /// The latency of writes, if enough are in flight for their answers to be worth batching.
    pub(super) fn burst_latency(&self) -> Option<Duration> {
        (self.tasks.len() >= 2 * BURST).then(|| self.client.latency())
    }

    /// Starts as many writes as there is room for. Deferrable ones also wait while the cluster is
    /// out of reach.
    pub(super) fn start(&mut self, now: Instant, reachable: bool) {
        while self.urgent_tasks < self.urgent_share()
            && let Some(write) = self.urgent.pop_front()
        {
            self.urgent_tasks += 1;
            self.tasks.spawn_local(carry_out(self.client.clone(), write));
        }

        let deferring = self.urgent_tasks >= BURST && !self.events.is_half_full();
        let least_wait = if deferring { OVERDUE } else { Duration::ZERO };
        let is_due = |queued: Instant| now.saturating_duration_since(queued) >= least_wait;
        let share =
            if self.urgent_tasks == 0 { LARGER_SHARE } else { IN_FLIGHT - self.urgent_share() };
        while reachable && self.tasks.len() - self.urgent_tasks < share {
            let client = self.client.clone();
            // Statuses go before Events, because autoscalers act on a pod's status and Events only
            // inform people.
            if let Some(change) = self.statuses.pop_if(is_due) {
                self.tasks.spawn_local(async move {
                    Finished::Status {
                        pod: change.pod.clone(),
                        to_retry: change.write(&client).await,
                    }
                });
            } else if let Some(call) = self.events.pop_if(is_due) {
                self.tasks.spawn_local(async move {
                    events::write(&client, call).await;
                    Finished::Event
                });
            } else {
                break;
            }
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
        self.events.sweep(now);
        self.extenders.sweep(now);
        self.gauge([
            self.urgent_tasks + self.urgent.len() + self.held.len(),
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

    fn finish(&mut self, task: Result<Finished, JoinError>) -> Option<Input> {
        match joined(task) {
            Finished::Urgent(ticket, outcome, record) => {
                self.urgent_tasks -= 1;
                if let Some(record) = record {
                    self.record(record, Instant::now());
                }
                return Some(Input::Answered(ticket, outcome));
            }
            Finished::Status { pod, to_retry } => {
                self.statuses.finish(&pod, to_retry, Instant::now());
                self.urgent.extend(self.held.remove(pod.uid()));
                if let Some(bind) = self.held_delegated.remove(pod.uid()) {
                    self.delegate(bind);
                }
            }
            Finished::Event => {}
        }
        None
    }

    /// How many urgent writes may be in flight. The share shrinks while the queue of Events is half
    /// full, since a sustained load of bindings would otherwise cause Events to be dropped.
    fn urgent_share(&self) -> usize {
        if self.events.is_half_full() { IN_FLIGHT - LARGER_SHARE } else { LARGER_SHARE }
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

async fn carry_out(client: Rc<FencedClient>, write: Urgent) -> Finished {
    match write {
        Urgent::Bind { ticket, pod, node } => {
            Finished::Urgent(ticket, bind::bind(&client, &pod, &node).await, None)
        }
        Urgent::Evict { ticket, victim, preemptor, node } => {
            let outcome = evict::evict(&client, &victim, &preemptor).await;
            let event =
                matches!(outcome, Outcome::Done).then(|| evict::event(&victim, &preemptor, &node));
            Finished::Urgent(ticket, outcome, event)
        }
        Urgent::Other { ticket, request } => {
            Finished::Urgent(ticket, write_for_plugin(&client, request).await, None)
        }
    }
}

async fn write_for_plugin(client: &FencedClient, request: ApiRequest) -> Outcome {
    let Ok(method) = request.method.parse::<Method>() else {
        return Outcome::Failed(format!("{:?} is no HTTP method", request.method));
    };
    let call = Call::new(method, request.path).with(request.content_type, &request.body);
    match client.send_with_retries(&call, OVERDUE).await {
        Ok(()) => Outcome::Done,
        Err(error) if error.is(StatusCode::NOT_FOUND) => Outcome::Gone,
        Err(error) if error.is(StatusCode::CONFLICT) => Outcome::Conflict,
        Err(error) => {
            error.log("prepare a pod's volumes or devices");
            Outcome::Failed(error.to_string())
        }
    }
}
