//! The engine: all profiles' schedulers over one cluster, as a state machine.
//!
//! | File | Its part |
//! |---|---|
//! | `inputs` | Follows objects into the cluster and the queues, and tells waiting pods what changed. |
//! | `attempt` | Gives the next pod its turn, and reports a failure. |
//! | `consultation`, `lanes` | Suspend an attempt while an extender is asked, one pod at a time. |
//! | `binding` | Takes a pod from its chosen node to bound, or gives the room back. |
//! | `aftermath` | Tidies up after attempts that have ended. |
//! | `eviction` | Carries out preemptions, and holds room for nominated pods. |
//! | `gang` | Decides for pods that start together or not at all. |
//! | `sharing` | Notices what other schedulers do to the same nodes. |
//! | `report`, `metrics` | Say how things stand. |
//! | `counsel`, `strays`, `explain` | Say what would help. |

mod aftermath;
mod attempt;
mod binding;
mod consultation;
mod counsel;
mod eviction;
mod explain;
mod gang;
mod inputs;
mod io;
mod lanes;
mod metrics;
mod queue;
mod report;
mod scheduler;
mod schedulers;
mod sharing;
mod strays;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use self::{
    binding::Flights,
    metrics::Metrics,
    queue::{Queue, State},
    scheduler::Scheduler,
    schedulers::Schedulers,
};
pub use self::{
    explain::{Eviction, Explanation, RankedNode, RejectedNodes},
    io::{ApiRequest, Condition, Effect, Input, Nomination, Note, Outcome, Ticket},
    report::Report,
};
use crate::{
    Kind, ObjectKey, Pod, Profile, ProfileError, Registry, Symbol, Time, View, cluster::Cluster,
    framework::Framework, intern::Map,
};

/// What an engine takes from its surroundings.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Decides between equally good nodes.
    pub seed: u64,
    /// Reads a monotonic clock, for metrics alone. Without one, decisions are not timed.
    pub stopwatch: Option<fn() -> Duration>,
}

/// Schedules the pods of any number of profiles. See the [crate's documentation](crate).
pub struct Engine {
    registry: Registry,
    cluster: Cluster,
    schedulers: Schedulers,
    pods: Map<ObjectKey, Tracked>,
    /// For each kind that is being listed, the objects seen so far. Pods carry a mark instead.
    listing: Map<Kind, Map<ObjectKey, ()>>,
    unbound: strays::Unbound,
    /// How many changes waiting pods have been told of.
    changes: u64,
    consultations: consultation::Consultations,
    flights: Flights,
    gangs: gang::Ledger,
    /// For each victim that is not yet seen to be leaving, the pods that wait for that.
    victims: Map<ObjectKey, Vec<Arc<Pod>>>,
    /// For each node, the pod that was last given to it here, and when.
    last_placed: Map<Symbol, (ObjectKey, Time)>,
    tickets: Map<Ticket, Errand>,
    effects: VecDeque<Effect>,
    metrics: Metrics,
    random: Pcg64Mcg,
    stopwatch: Option<fn() -> Duration>,
    now: Time,
    /// Numbers tickets and arrivals.
    serial: u64,
    attempts: u64,
}

/// A pod that exists and has not finished.
struct Tracked {
    pod: Arc<Pod>,
    /// The node on which it counts, being bound or assumed there.
    node: Option<Symbol>,
    arrival: u64,
    /// Whether the current list has shown it.
    listed: bool,
}

/// What a ticket was issued for.
enum Errand {
    Bind { pod: Arc<Pod>, node: Symbol },
    Consult { pod: ObjectKey, id: lanes::AttemptId },
    PluginWrite { pod: ObjectKey },
    GangStatus { gang: ObjectKey },
    Unawaited,
    Evict { victim: ObjectKey, preemptor: Arc<Pod> },
}

impl Engine {
    /// An engine that knows no object and no profile.
    pub fn new(registry: Registry, options: Options) -> Self {
        Self {
            registry,
            cluster: Cluster::default(),
            schedulers: Schedulers::default(),
            pods: Map::default(),
            listing: Map::default(),
            unbound: strays::Unbound::default(),
            changes: 0,
            consultations: Default::default(),
            flights: Flights::default(),
            gangs: gang::Ledger::default(),
            victims: Map::default(),
            last_placed: Map::default(),
            tickets: Map::default(),
            effects: VecDeque::new(),
            metrics: Metrics::new(),
            random: Pcg64Mcg::seed_from_u64(options.seed),
            stopwatch: options.stopwatch,
            now: Time::default(),
            serial: 0,
            attempts: 0,
        }
    }

    /// Starts a profile's scheduler, or replaces the one of the same scheduler name and tries its
    /// pending pods again. After an error, or if the profile is the same, nothing has changed.
    pub fn set_profile(&mut self, now: Time, profile: &Profile) -> Result<(), ProfileError> {
        self.now = now;
        let name = Symbol::from(profile.scheduler_name.as_str());
        if self.schedulers.get(&name).is_some_and(|running| running.framework.profile == *profile) {
            return Ok(());
        }
        let framework = Framework::new(&self.registry, profile)?;
        self.recall_consultations(&name);
        self.recall_flights(&name);
        if let Some(scheduler) = self.schedulers.get_mut(&name) {
            scheduler.framework = framework;
            self.changes += 1;
            for key in scheduler.queue.keys() {
                let Some(entry) = scheduler.queue.get_mut(&key) else { continue };
                match entry.state() {
                    State::Trying => {}
                    State::Parked { until, .. } if entry.awaited_victims > 0 => {
                        let parked =
                            State::Parked { until: *until, plugins: Vec::new(), gated: false };
                        entry.cured_meanwhile = true;
                        scheduler.queue.move_to(&key, parked);
                    }
                    _ => scheduler.line_up(&key, self.cluster.view(), now, false, "ForceActivate"),
                }
            }
        } else {
            let metrics = self.metrics.for_profile(&name);
            self.schedulers.add(
                name.clone(),
                Scheduler {
                    framework,
                    queue: Queue::default(),
                    metrics,
                    counsel: Default::default(),
                    last_turn: 0,
                },
            );
            self.adopt_pods(&name);
        }
        self.review_all_gangs();
        self.settle();
        Ok(())
    }

    /// Stops a profile's scheduler. Its pending pods stay pending, and bindings under way finish.
    pub fn remove_profile(&mut self, now: Time, scheduler_name: &str) {
        self.now = now;
        let name = Symbol::from(scheduler_name);
        self.recall_flights(&name);
        self.drop_pods(&name);
        if self.schedulers.remove(&name).is_some() {
            self.metrics.forget_profile(&name);
        }
        self.settle();
    }

    /// Takes in what happened.
    pub fn handle(&mut self, now: Time, input: Input) {
        self.now = now;
        self.follow_members(&input);
        match input {
            Input::Applied(object) => self.apply(object),
            Input::Deleted(object) => self.delete(&object),
            Input::ListStarted(kind) => self.start_list(kind),
            Input::ListFinished(kind) => self.finish_list(kind),
            Input::Answered(ticket, outcome) => match self.tickets.remove(&ticket) {
                Some(Errand::Bind { pod, node }) => {
                    self.binding_ended(ticket, &pod, &node, outcome)
                }
                Some(Errand::PluginWrite { pod }) => self.plugin_write_ended(ticket, &pod, outcome),
                Some(Errand::Evict { victim, preemptor }) => {
                    self.eviction_ended(&victim, &preemptor, outcome)
                }
                Some(Errand::GangStatus { gang }) => self.gang_status_ended(&gang, &outcome),
                Some(Errand::Consult { pod, id }) => self.hear(
                    &pod,
                    id,
                    Err(format!("the call to an extender ended as {outcome:?}")),
                ),
                Some(Errand::Unawaited) | None => {}
            },
            Input::Replied(ticket, reply) => {
                if let Some(Errand::Consult { pod, id }) = self.tickets.remove(&ticket) {
                    self.hear(&pod, id, reply)
                }
            }
        }
        self.settle();
    }

    /// Acts on the timers that are due, and tries one pod. Returns whether there was one to try.
    ///
    /// Call it only while the engine has seen every object and may write.
    pub fn step(&mut self, now: Time) -> bool {
        self.now = now;
        self.time_out_flights();
        self.schedulers
            .for_each_occupied(|scheduler| scheduler.run_timers(self.cluster.view(), now));
        self.attend_to_gangs();
        let tried = self.resume_consultation() || self.try_next_pod();
        self.settle();
        tried
    }

    /// The next thing to do, in the order in which it was decided.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When [`Self::step`] has something to do even if no input comes, once it has returned false.
    pub fn next_wakeup(&self) -> Option<Time> {
        let timers =
            self.schedulers.occupied().filter_map(|scheduler| scheduler.queue.next_timer());
        timers
            .map(|(until, _)| until)
            .chain(self.flights.next_deadline())
            .chain(self.gangs.next_timer())
            .min()
    }

    /// Forgets all that has not been confirmed, because another process may now be deciding.
    ///
    /// Effects that were not polled are dropped, and the answers to the others are ignored. Pending
    /// pods are again as their status shows them.
    pub fn stand_by(&mut self, now: Time) {
        self.now = now;
        self.abandon_flights();
        self.forget_writes();
        for name in self.schedulers.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.drop_pods(&name);
            self.adopt_pods(&name);
        }
        self.forget_gang_writes();
        self.consultations = Default::default();
        self.victims.clear();
        self.tickets.clear();
        self.effects.clear();
    }

    /// The cluster as the engine sees it.
    pub fn view(&self) -> View<'_> {
        self.cluster.view()
    }

    /// Queues the unbound pods that name a scheduler, in the order in which they were first seen.
    fn adopt_pods(&mut self, scheduler_name: &Symbol) {
        let unbound = self
            .unbound
            .naming(scheduler_name)
            .filter_map(|key| self.pods.get(key))
            .filter(|it| it.node.is_none());
        let mut pods: Vec<_> =
            unbound.map(|tracked| (tracked.arrival, tracked.pod.clone())).collect();
        pods.sort_unstable_by_key(|(arrival, _)| *arrival);
        pods.iter().for_each(|(_, pod)| self.enqueue(pod));
    }

    fn drop_pods(&mut self, scheduler_name: &Symbol) {
        for key in self
            .schedulers
            .get(scheduler_name)
            .map(|scheduler| scheduler.queue.keys())
            .unwrap_or_default()
        {
            if let Some(pod) = self.pods.get(&key).map(|tracked| tracked.pod.clone()) {
                self.dequeue(&pod, None);
            }
        }
    }

    fn issue(&mut self, errand: Errand) -> Ticket {
        self.serial += 1;
        self.tickets.insert(Ticket(self.serial), errand);
        Ticket(self.serial)
    }

    fn scheduler_of(&mut self, pod: &Pod) -> Option<&mut Scheduler> {
        self.schedulers.get_mut(&pod.shape.scheduler_name)
    }

    /// A pod's place in its queue, unless another pod has taken its name.
    fn entry_of(&mut self, pod: &Pod) -> Option<&mut queue::Entry> {
        self.scheduler_of(pod)?.queue.get_mut(&pod.key).filter(|entry| entry.pod.uid == pod.uid)
    }
}
