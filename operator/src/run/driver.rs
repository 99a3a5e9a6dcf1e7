//! The scheduling loop. It owns the engine, feeds it what has come in, lets it decide, and hands
//! its effects to the writer.
//!
//! The engine follows the cluster on every replica, so a standby can take over without listing it.
//! It schedules only while this replica leads, has seen the previous leader's bindings, and has
//! every required watch synced. While an optional kind cannot be read, the engine holds up only the
//! pods that need it.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    pin::pin,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use berth_crds::resolved::Profile;
use berth_scheduler::{Effect, Engine, Guard, Input, Kind};
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{api::DynamicObject, runtime::watcher::Event};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{sleep, sleep_until, timeout},
};

use super::{
    api::{Batching, Connection, Traffic},
    clock,
    controller::{Controller, Schedulers, status::reduce_to_counts},
    election::{LeaseGuard, Term},
    fenced_client::FencedClient,
    health::{Health, Part},
    logging,
    metrics::Metrics,
    routing::Table,
    server::Scrape,
    watch::{RESERVING, Update, custom::WatchResult, resource, served::ServedVersions},
    writer::Writer,
};

/// How long the engine may decide before the loop looks at the network again.
const SLICE: Duration = Duration::from_millis(10);
const TICK: Duration = Duration::from_secs(1);
/// How long a watch may be unsynced before the profiles' statuses report it.
const UNSYNCED_GRACE: Duration = Duration::from_secs(15);
/// How long all pods wait for an optional kind once everything else is synced.
const OPTIONAL_GRACE: Duration = Duration::from_secs(1);
/// How long the guard goes on judging if the loop stops turning, and so stops following the cluster.
const GUARD_GRACE: Duration = Duration::from_secs(3);
/// How long a shutdown waits for the writes in flight.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
/// How much of that time is left for the answers to the last writes that were started.
const LAST_ANSWERS: Duration = Duration::from_secs(1);
/// How long after a write the watches are read at once. Pods often follow one another, and the
/// changes that one of them causes must not delay the next.
const PROMPT_AFTER_WRITE: Duration = Duration::from_millis(250);
const PROFILES: &str = "schedulerprofiles";
/// Stands for the API server's version among the watches that all pods wait for.
const VERSION: &str = "version";

pub(super) struct Inbox {
    pub(super) updates: mpsc::Receiver<Update>,
    pub(super) profiles: mpsc::Receiver<WatchResult<DynamicObject>>,
    pub(super) orphaned: watch::Receiver<BTreeSet<String>>,
    pub(super) terms: watch::Receiver<Term>,
    pub(super) scrapes: mpsc::Receiver<Scrape>,
}

pub(super) struct Context {
    pub(super) writes: Connection,
    pub(super) deferrable_writes: Connection,
    pub(super) writes_per_second: Option<NonZeroU32>,
    pub(super) status_counts_only: bool,
    pub(super) host: String,
    pub(super) table: watch::Sender<Arc<Table>>,
    /// The kinds that the engine has come to need. None is ever taken out.
    pub(super) needed: watch::Sender<BTreeSet<Kind>>,
    pub(super) guard: Option<Guard>,
    pub(super) batching: Batching,
    pub(super) health: Health,
    pub(super) metrics: Metrics,
}

/// The state that exists only while this replica leads. Dropping it cancels every unfinished write.
struct LeaderState {
    term: u64,
    deferrable_client: Rc<FencedClient>,
    writer: Writer,
    status_writes: JoinSet<()>,
    next_status: Instant,
}

pub(super) struct Driver {
    engine: Engine,
    controller: Controller,
    inbox: Inbox,
    context: Context,
    leader: Option<LeaderState>,
    /// The watches for which all pods wait, each with the reason.
    unsynced: BTreeMap<&'static str, String>,
    unsynced_since: Instant,
    /// The optional kinds that the engine has been told are unavailable.
    unavailable: BTreeSet<Kind>,
    served: ServedVersions,
    /// Since when scheduling has waited for optional kinds alone.
    awaiting_optional_since: Option<Instant>,
    /// For each of the [`RESERVING`] kinds, the last term for which it has caught up.
    caught_up_for: BTreeMap<Kind, u64>,
    next_tick: Instant,
    /// Until when updates do not gather.
    prompt_until: Instant,
    answers: Vec<Input>,
}

impl Driver {
    pub(super) fn new(
        engine: Engine,
        controller: Controller,
        inbox: Inbox,
        context: Context,
    ) -> Self {
        let kinds: BTreeSet<_> = Kind::ALL.iter().copied().filter(|it| engine.needs(*it)).collect();
        context.needed.send_replace(kinds.clone());
        let watched = kinds.into_iter().map(resource).chain([PROFILES]);
        let version = (VERSION, "the API server has not told its version yet".to_owned());
        let unsynced = watched.map(|plural| (plural, unlisted(plural))).chain([version]).collect();
        let now = Instant::now();
        Self {
            engine,
            controller,
            inbox,
            context,
            leader: None,
            unsynced,
            unsynced_since: now,
            unavailable: BTreeSet::new(),
            served: ServedVersions::default(),
            awaiting_optional_since: None,
            caught_up_for: RESERVING.map(|kind| (kind, 0)).into(),
            next_tick: now,
            prompt_until: now,
            answers: Vec::new(),
        }
    }

    /// Runs until `stop`, and returns whether every binding and eviction that it began has been
    /// answered.
    pub(super) async fn run(mut self, stop: impl Future<Output = ()>) -> bool {
        let mut stop = pin!(stop);
        let mut timer = pin!(sleep_until(Instant::now().into()));
        loop {
            let has_more = self.turn();
            let wakeup = self.next_wakeup().into();
            if timer.deadline() != wakeup {
                timer.as_mut().reset(wakeup);
            }
            let Inbox { updates, profiles, orphaned, terms, scrapes } = &mut self.inbox;
            let answers = async {
                match &mut self.leader {
                    Some(leader) => leader.writer.answers(&mut self.answers).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = &mut stop => break,
                Some(update) = updates.recv() => self.update(update),
                Some(result) = profiles.recv() => self.handle_profile_event(result),
                Ok(()) = orphaned.changed() => {
                    let orphaned = orphaned.borrow_and_update().clone();
                    self.controller.adopt(orphaned, &mut self.engine);
                }
                Some(scrape) = scrapes.recv() => {
                    let mut text = String::new();
                    self.engine.encode_metrics(&mut text);
                    let _ = scrape.send(text);
                }
                Ok(()) = terms.changed() => {}
                () = answers => {}
                () = &mut timer => {}
                () = tokio::task::yield_now(), if has_more => {}
            }
        }
        self.drain().await
    }

    /// Does all that can be done without waiting, and returns whether the engine has more to
    /// decide.
    fn turn(&mut self) -> bool {
        while let Ok(update) = self.inbox.updates.try_recv() {
            self.update(update);
        }
        self.start_needed_watches();
        let now = Instant::now();
        self.follow_election(now);
        self.collect_answers();
        self.renew_guard(now);

        let mut has_more = self.may_decide();
        while has_more && now.elapsed() < SLICE {
            has_more = self.engine.step(clock::now());
            self.pass_effects();
            has_more &= self.may_decide();
        }
        let was_held_up = !self.may_decide();
        if now >= self.next_tick {
            self.tick(now);
        }
        self.pass_effects();
        if let Some(leader) = &mut self.leader {
            leader.writer.start(now, self.unsynced.is_empty());
        }
        // The engine may have stopped for the writes that have just been started.
        has_more |= was_held_up && self.may_decide();
        if self.leader.as_ref().is_some_and(|leader| !leader.writer.is_idle()) {
            self.prompt_until = now + PROMPT_AFTER_WRITE;
        }
        self.context.batching.set(self.traffic(now));
        has_more
    }

    /// Says when the API server's answers may gather, because nothing waits for a single one.
    fn traffic(&self, now: Instant) -> Option<Traffic> {
        match &self.leader {
            Some(leader) if now < self.prompt_until => {
                leader.writer.burst_latency(now).map(Traffic::Burst)
            }
            _ if !self.unsynced.is_empty() => Some(Traffic::Lists),
            // The guard judges each binding of another scheduler by what has been read.
            Some(_) if self.context.guard.is_some() => None,
            _ => Some(Traffic::Updates),
        }
    }

    fn may_decide(&self) -> bool {
        let is_ready = |leader: &LeaderState| {
            !RESERVING.into_iter().any(|kind| self.is_catching_up(kind))
                && leader.writer.busy_until(Instant::now()).is_none()
        };
        self.unsynced.is_empty() && self.leader.as_ref().is_some_and(is_ready)
    }

    /// Lets the guard judge while this replica leads and has seen every pod.
    fn renew_guard(&self, now: Instant) {
        let Some(guard) = &self.context.guard else { return };
        let is_in_step = self.unsynced.is_empty() && !self.is_catching_up(Kind::Pod);
        let term = self.inbox.terms.borrow().until;
        let left = term.map_or(GUARD_GRACE, |until| until.saturating_duration_since(now));
        guard.judge_until(match self.leader {
            Some(_) if is_in_step => clock::now() + left.min(GUARD_GRACE),
            _ => Default::default(),
        });
    }

    /// Whether scheduling waits to see what the previous leader wrote to this kind.
    fn is_catching_up(&self, kind: Kind) -> bool {
        let terms = self.caught_up_for.get(&kind).zip(self.leader.as_ref());
        terms.is_some_and(|(term, leader)| *term != leader.term)
            && !self.unavailable.contains(&kind)
    }

    fn next_wakeup(&self) -> Instant {
        let engine =
            self.may_decide().then(|| self.engine.next_wakeup()).flatten().map(clock::instant_of);
        let end_of_term = self.leader.as_ref().and_then(|_| self.inbox.terms.borrow().until);
        let writer = self.leader.as_ref().and_then(|it| it.writer.busy_until(Instant::now()));
        [engine, end_of_term, writer].into_iter().flatten().fold(self.next_tick, Instant::min)
    }

    fn collect_answers(&mut self) {
        if let Some(leader) = &mut self.leader {
            leader.writer.ready_answers(&mut self.answers);
        }
        let now = clock::now();
        for answer in self.answers.drain(..) {
            self.engine.handle(now, answer);
        }
    }

    fn pass_effects(&mut self) {
        while let Some(mut effect) = self.engine.poll_effect() {
            if let Effect::Write { request, .. } = &mut effect {
                self.served.redirect(request);
            }
            if let Some(leader) = &mut self.leader {
                let advises_owners = |name: &str| self.controller.advises_owners(name);
                leader.writer.submit(effect, advises_owners, Instant::now());
            }
        }
    }

    fn update(&mut self, update: Update) {
        match update {
            Update::Inputs(inputs) => {
                let now = clock::now();
                for input in inputs {
                    let placed_or_gone = match &input {
                        Input::Applied(object) => {
                            object.as_pod().filter(|pod| pod.node_name().is_some())
                        }
                        Input::Deleted(object) => object.as_pod(),
                        _ => None,
                    };
                    if let (Some(pod), Some(leader)) = (placed_or_gone, &mut self.leader) {
                        leader.writer.forget(pod);
                    }
                    if let Input::Applied(object) | Input::Deleted(object) = &input
                        && let (Kind::Node, Some(leader)) = (object.kind(), &self.leader)
                    {
                        leader.writer.forget_node(object.key().name());
                    }
                    self.engine.handle(now, input);
                }
            }
            Update::Served(version) => self.served.set(version),
            Update::Synced(kind) => {
                if self.unavailable.remove(&kind) {
                    self.engine.handle(clock::now(), Input::Available(kind));
                }
                self.set_sync_problem(resource(kind), None);
            }
            Update::Unsynced(kind, problem) if kind.is_optional() => {
                self.unavailable.insert(kind);
                self.engine.handle(clock::now(), Input::Unavailable(kind, problem));
                self.set_sync_problem(resource(kind), None);
            }
            Update::Unsynced(kind, problem) => self.set_sync_problem(resource(kind), Some(problem)),
            Update::CaughtUp(kind, term) => _ = self.caught_up_for.insert(kind, term),
            Update::Release(release) => {
                if self.unsynced.contains_key(VERSION) || release != self.engine.view().release() {
                    tracing::info!(%release, "deciding as this release of kube-scheduler");
                    self.engine.handle(clock::now(), Input::Release(release));
                    self.set_sync_problem(VERSION, None);
                }
            }
        }
    }

    fn handle_profile_event(&mut self, result: WatchResult<DynamicObject>) {
        let event = match result {
            Ok(event) => event,
            Err(problem) => return self.set_sync_problem(PROFILES, Some(problem)),
        };
        let (is_partial, is_list) =
            (matches!(event, Event::Init | Event::InitApply(_)), matches!(event, Event::InitDone));
        self.controller.observe(event, &mut self.engine);
        if is_partial {
            return;
        }
        self.set_sync_problem(PROFILES, None);
        let routes = Arc::new(self.controller.routes());
        self.context
            .table
            .send_if_modified(|table| std::mem::replace(table, routes) != *table || is_list);
        let gauges = &self.context.metrics.profile_ready;
        gauges.clear();
        for (name, ready) in self.controller.readiness() {
            gauges.get_or_create(&[("profile", name.to_owned())]).set(ready.into());
        }
        self.next_tick = Instant::now();
    }

    fn set_sync_problem(&mut self, plural: &'static str, problem: Option<String>) {
        let was_synced = self.unsynced.is_empty();
        let before = match problem {
            Some(problem) => self.unsynced.insert(plural, problem),
            None => self.unsynced.remove(plural),
        };
        if was_synced {
            self.unsynced_since = Instant::now();
        }
        if self.unsynced.is_empty() && before.is_some() {
            // A watch that keeps breaking would otherwise fill the log.
            if self.unsynced_since.elapsed() > 3 * TICK || logging::should_log("in step") {
                tracing::info!("in step with the cluster");
            }
            self.next_tick = Instant::now();
        }
        self.context
            .metrics
            .synced
            .set((self.unsynced.is_empty() && self.unavailable.is_empty()).into());
        self.context.health.set(Part::Watches, self.unsynced.values().next().cloned());
    }

    /// Goes on without the optional kinds whose lists are late. Waiting briefly spares their pods a
    /// failed attempt at every start.
    fn limit_wait_for_optional(&mut self, now: Instant) {
        let is_awaited =
            |kind: &Kind| self.unsynced.contains_key(resource(*kind)) || self.is_catching_up(*kind);
        let late: Vec<_> = Kind::ALL.iter().copied().filter(is_awaited).collect();
        // Until the queues are known, any pod may be over a limit.
        let are_optional = late.iter().all(|it| it.is_optional() && *it != Kind::SchedulerQueue);
        let awaits_more = [PROFILES, VERSION].iter().any(|it| self.unsynced.contains_key(it));
        if late.is_empty() || !are_optional || awaits_more {
            self.awaiting_optional_since = None;
        } else if now >= *self.awaiting_optional_since.get_or_insert(now) + OPTIONAL_GRACE {
            for kind in late {
                self.update(Update::Unsynced(kind, unlisted(resource(kind))));
            }
        }
    }

    /// Starts the watch on a kind once the engine needs it, and pauses scheduling for its list.
    fn start_needed_watches(&mut self) {
        for kind in [Kind::PodGroup, Kind::NativePodGroup] {
            let add = |kinds: &mut BTreeSet<Kind>| kinds.insert(kind);
            if self.engine.needs(kind) && self.context.needed.send_if_modified(add) {
                self.set_sync_problem(resource(kind), Some(unlisted(resource(kind))));
            }
        }
        // Quotas only go into messages, so nothing waits for them.
        if self.engine.needs(Kind::ResourceQuota) {
            self.context.needed.send_if_modified(|kinds| kinds.insert(Kind::ResourceQuota));
        }
    }

    fn follow_election(&mut self, now: Instant) {
        let term = *self.inbox.terms.borrow_and_update();
        let held = term.holds_at(now).then_some(term.number);
        if self.leader.take_if(|leader| Some(leader.term) != held).is_some() {
            tracing::warn!("the Lease was not renewed in time; standing by");
            self.engine.stand_by(clock::now());
            self.pass_effects();
        }
        if let (Some(term), None) = (held, &self.leader) {
            tracing::info!("leading");
            let Context { writes, deferrable_writes, writes_per_second, host, metrics, .. } =
                &self.context;
            let lease_guard = LeaseGuard::new(self.inbox.terms.clone(), term);
            let client = Rc::new(FencedClient::new(
                writes.clone(),
                lease_guard,
                *writes_per_second,
                metrics.clone(),
            ));
            let deferrable_client = Rc::new(client.on(deferrable_writes.clone()));
            let writer = Writer::new(client, deferrable_client.clone(), host, metrics.clone());
            self.leader = Some(LeaderState {
                term,
                deferrable_client,
                writer,
                status_writes: JoinSet::new(),
                next_status: now,
            });
        }
        self.context.metrics.leading.set(held.is_some().into());
    }

    fn tick(&mut self, now: Instant) {
        self.context.health.heartbeat(now);
        self.next_tick = now + TICK;
        self.limit_wait_for_optional(now);
        let Some(leader) = &mut self.leader else { return };
        leader.writer.tick(now);

        while leader.status_writes.try_join_next().is_some() {}
        let blocked = self.unsynced.values().next().map(String::as_str);
        let is_unsure = self.unsynced.contains_key(PROFILES)
            || (blocked.is_some() && now < self.unsynced_since + UNSYNCED_GRACE);
        if now < leader.next_status {
            self.next_tick = leader.next_status;
            return;
        } else if is_unsure || !leader.status_writes.is_empty() {
            return;
        }
        let release = (!self.unsynced.contains_key(VERSION)).then(|| self.engine.view().release());
        let pending = |scheduler_name: &str| {
            let report = self.engine.report(clock::now(), scheduler_name);
            if self.context.status_counts_only { reduce_to_counts(report) } else { report }
        };
        for update in self.controller.status_updates(
            pending,
            release,
            blocked,
            &Time(clock::now().to_timestamp()),
        ) {
            leader.next_status = now + TICK;
            if let Some(event) = update.warning_event() {
                let (profile, reason) = (&event.regarding.name, &*event.reason);
                if logging::should_log(&format!("{profile} {}", event.note)) {
                    tracing::warn!(profile, reason, "the profile is not ready: {}", event.note);
                }
                leader.writer.record(event, now);
            }
            // A write that fails leaves the stored status different, so a later tick tries again.
            let (client, call) = (leader.deferrable_client.clone(), update.call());
            leader.status_writes.spawn_local(async move {
                if let Some(error) =
                    client.send(&call).await.err().filter(|error| !error.is(StatusCode::NOT_FOUND))
                {
                    error.log("write a profile's status");
                    sleep(error.retry_after().unwrap_or_default()).await;
                }
            });
        }
    }

    /// Finishes what was begun, without deciding anything new.
    async fn drain(mut self) -> bool {
        tracing::info!("stopping");
        self.context.health.set(Part::Process, Some("stopping".into()));
        self.context.guard.iter().for_each(|guard| guard.judge_until(Default::default()));
        let last_start = Instant::now() + DRAIN_TIMEOUT - LAST_ANSWERS;
        let finishing = async {
            loop {
                self.collect_answers();
                self.pass_effects();
                let Some(leader) = &mut self.leader else { return };
                let now = Instant::now();
                if now < last_start {
                    leader.writer.start(now, self.unsynced.is_empty());
                }
                if leader.writer.is_idle() {
                    return;
                }
                leader.writer.answers(&mut self.answers).await;
            }
        };
        let _ = timeout(DRAIN_TIMEOUT, finishing).await;
        self.context.batching.set(None);
        self.leader.is_some_and(|leader| leader.writer.is_settled())
    }
}

fn unlisted(plural: &str) -> String {
    format!("{plural} have not been listed yet")
}

impl Schedulers for Engine {
    fn start(&mut self, profile: &Profile) -> Result<(), String> {
        self.set_profile(clock::now(), profile).map_err(|error| error.to_string())?;
        tracing::info!(scheduler_name = profile.scheduler_name, "serving");
        Ok(())
    }

    fn stop(&mut self, scheduler_name: &str) {
        self.remove_profile(clock::now(), scheduler_name);
        tracing::info!(scheduler_name, "no longer serving");
    }
}
