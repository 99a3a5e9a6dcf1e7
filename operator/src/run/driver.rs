//! The scheduling loop. It owns the engine, feeds it what has come in, lets it decide, and hands its
//! effects to the writer.
//!
//! The engine always follows the cluster, so a standby is warm. It decides only while this replica leads,
//! has caught up in this term, and has every watch in step.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    pin::pin,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use berth_crds::resolved::Profile;
use berth_scheduler::{Engine, Input, Kind};
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{api::DynamicObject, runtime::watcher::Event};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{sleep_until, timeout},
};

use super::{
    api::Connection,
    clock,
    controller::{Controller, Schedulers, status::reduce_to_counts},
    election::{Mandate, Term},
    health::{Health, Part},
    logging,
    metrics::Metrics,
    outlet::Outlet,
    pacing::Pacing,
    routing::Table,
    server::Scrape,
    watch::{Update, custom::News},
    writer::Writer,
};

/// How long the engine may decide before the loop looks at the network again.
const SLICE: Duration = Duration::from_millis(10);
const TICK: Duration = Duration::from_secs(1);
/// How long a watch may be out of step before the profiles' statuses say so.
const GRACE: Duration = Duration::from_secs(15);
/// How long a stop waits for writes.
const DRAIN: Duration = Duration::from_secs(3);
const PROFILES: &str = "schedulerprofiles";

pub(super) struct Inbox {
    pub(super) updates: mpsc::Receiver<Update>,
    pub(super) profiles: mpsc::Receiver<News<DynamicObject>>,
    pub(super) orphaned: watch::Receiver<BTreeSet<String>>,
    pub(super) terms: watch::Receiver<Term>,
    pub(super) scrapes: mpsc::Receiver<Scrape>,
}

pub(super) struct Surroundings {
    pub(super) writes: Connection,
    pub(super) writes_per_second: Option<NonZeroU32>,
    pub(super) status_counts_only: bool,
    pub(super) host: String,
    pub(super) table: watch::Sender<Arc<Table>>,
    /// Turns true, for good, once a profile schedules gangs.
    pub(super) wants_gangs: watch::Sender<bool>,
    pub(super) pacing: Pacing,
    pub(super) health: Health,
    pub(super) metrics: Metrics,
}

/// What exists only during a term. Dropping it drops every write.
struct Office {
    term: u64,
    outlet: Rc<Outlet>,
    writer: Writer,
    status_writes: JoinSet<()>,
    next_status: Instant,
}

pub(super) struct Driver {
    engine: Engine,
    controller: Controller,
    inbox: Inbox,
    around: Surroundings,
    office: Option<Office>,
    /// The watches that are out of step, and why.
    lagging: BTreeMap<&'static str, String>,
    lagging_since: Instant,
    caught_up_for: u64,
    next_tick: Instant,
    answers: Vec<Input>,
}

impl Driver {
    pub(super) fn new(
        engine: Engine,
        controller: Controller,
        inbox: Inbox,
        around: Surroundings,
    ) -> Self {
        let kinds = Kind::ALL.iter().filter(|kind| **kind != Kind::PodGroup);
        let watched = kinds.map(|kind| kind.plural()).chain([PROFILES]);
        let lagging = watched.map(|plural| (plural, unlisted(plural))).collect();
        let now = Instant::now();
        Self {
            engine,
            controller,
            inbox,
            around,
            office: None,
            lagging,
            lagging_since: now,
            caught_up_for: 0,
            next_tick: now,
            answers: Vec::new(),
        }
    }

    /// Runs until `stop`, and returns whether every binding and eviction that it began has been answered.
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
                match &mut self.office {
                    Some(office) => office.writer.answers(&mut self.answers).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = &mut stop => break,
                Some(update) = updates.recv() => self.update(update),
                Some(news) = profiles.recv() => self.profile_news(news),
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

    /// Does all that can be done without waiting, and returns whether the engine has more to decide.
    fn turn(&mut self) -> bool {
        while let Ok(update) = self.inbox.updates.try_recv() {
            self.update(update);
        }
        self.follow_gangs();
        let now = Instant::now();
        self.follow_election(now);
        self.collect_answers();

        let mut has_more = self.may_decide();
        while has_more && now.elapsed() < SLICE {
            has_more = self.engine.step(clock::now());
            self.pass_effects();
            has_more &= self.may_decide();
        }
        if now >= self.next_tick {
            self.tick(now);
        }
        self.pass_effects();
        if let Some(office) = &mut self.office {
            office.writer.start(now, self.lagging.is_empty());
        }
        self.around
            .pacing
            .set(self.office.as_ref().and_then(|office| office.writer.burst_latency()));
        has_more
    }

    fn may_decide(&self) -> bool {
        let is_ready =
            |office: &Office| office.term == self.caught_up_for && office.writer.has_room();
        self.lagging.is_empty() && self.office.as_ref().is_some_and(is_ready)
    }

    fn next_wakeup(&self) -> Instant {
        let engine =
            self.may_decide().then(|| self.engine.next_wakeup()).flatten().map(clock::instant_of);
        let end_of_term = self.office.as_ref().and_then(|_| self.inbox.terms.borrow().until);
        engine.into_iter().chain(end_of_term).fold(self.next_tick, Instant::min)
    }

    fn collect_answers(&mut self) {
        if let Some(office) = &mut self.office {
            office.writer.ready_answers(&mut self.answers);
        }
        let now = clock::now();
        for answer in self.answers.drain(..) {
            self.engine.handle(now, answer);
        }
    }

    fn pass_effects(&mut self) {
        while let Some(effect) = self.engine.poll_effect() {
            if let Some(office) = &mut self.office {
                office.writer.submit(effect, Instant::now());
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
                    if let (Some(pod), Some(office)) = (placed_or_gone, &mut self.office) {
                        office.writer.forget(pod);
                    }
                    if let Input::Applied(object) | Input::Deleted(object) = &input
                        && let (Kind::Node, Some(office)) = (object.kind(), &self.office)
                    {
                        office.writer.forget_node(object.key().name());
                    }
                    self.engine.handle(now, input);
                }
            }
            Update::InStep(kind) => self.set_lag(kind.plural(), None),
            Update::OutOfStep(kind, problem) => self.set_lag(kind.plural(), Some(problem)),
            Update::CaughtUp(term) => self.caught_up_for = term,
        }
    }

    fn profile_news(&mut self, news: News<DynamicObject>) {
        let event = match news {
            Ok(event) => event,
            Err(problem) => return self.set_lag(PROFILES, Some(problem)),
        };
        let (is_partial, is_list) =
            (matches!(event, Event::Init | Event::InitApply(_)), matches!(event, Event::InitDone));
        self.controller.observe(event, &mut self.engine);
        if is_partial {
            return;
        }
        self.set_lag(PROFILES, None);
        let routes = Arc::new(self.controller.routes());
        self.around
            .table
            .send_if_modified(|table| std::mem::replace(table, routes) != *table || is_list);
        let gauges = &self.around.metrics.profile_ready;
        gauges.clear();
        for (name, ready) in self.controller.readiness() {
            gauges.get_or_create(&[("profile", name.to_owned())]).set(ready.into());
        }
        self.next_tick = Instant::now();
    }

    fn set_lag(&mut self, plural: &'static str, problem: Option<String>) {
        let was_synced = self.lagging.is_empty();
        let before = match problem {
            Some(problem) => self.lagging.insert(plural, problem),
            None => self.lagging.remove(plural),
        };
        if was_synced {
            self.lagging_since = Instant::now();
        }
        if self.lagging.is_empty() && before.is_some() {
            // A watch that keeps breaking would otherwise fill the log.
            if self.lagging_since.elapsed() > 3 * TICK || logging::is_news("in step") {
                tracing::info!("in step with the cluster");
            }
            self.next_tick = Instant::now();
        }
        self.around.metrics.synced.set(self.lagging.is_empty().into());
        self.around.health.set(Part::Watches, self.lagging.values().next().cloned());
    }

    /// PodGroups are not asked for until a profile needs them.
    fn follow_gangs(&mut self) {
        if !*self.around.wants_gangs.borrow() && self.engine.schedules_gangs() {
            self.around.wants_gangs.send_replace(true);
            let plural = Kind::PodGroup.plural();
            self.set_lag(plural, Some(unlisted(plural)));
        }
    }

    fn follow_election(&mut self, now: Instant) {
        let term = *self.inbox.terms.borrow_and_update();
        let held = term.holds_at(now).then_some(term.number);
        if self.office.take_if(|office| Some(office.term) != held).is_some() {
            tracing::warn!("the Lease was not renewed in time; standing by");
            self.engine.stand_by(clock::now());
            self.pass_effects();
        }
        if let (Some(term), None) = (held, &self.office) {
            tracing::info!("leading");
            let Surroundings { writes, writes_per_second, host, metrics, .. } = &self.around;
            let mandate = Mandate::new(self.inbox.terms.clone(), term);
            let outlet =
                Rc::new(Outlet::new(writes.clone(), mandate, *writes_per_second, metrics.clone()));
            let writer = Writer::new(outlet.clone(), host, metrics.clone());
            self.office = Some(Office {
                term,
                outlet,
                writer,
                status_writes: JoinSet::new(),
                next_status: now,
            });
        }
        self.around.metrics.leading.set(held.is_some().into());
    }

    fn tick(&mut self, now: Instant) {
        self.around.health.beat(now);
        self.next_tick = now + TICK;
        let Some(office) = &mut self.office else { return };
        office.writer.tick(now);

        while office.status_writes.try_join_next().is_some() {}
        let blocked = self.lagging.values().next().map(String::as_str);
        let is_unsure = self.lagging.contains_key(PROFILES)
            || (blocked.is_some() && now < self.lagging_since + GRACE);
        if now < office.next_status {
            self.next_tick = office.next_status;
            return;
        } else if is_unsure || !office.status_writes.is_empty() {
            return;
        }
        let pending = |scheduler_name: &str| {
            let report = self.engine.report(clock::now(), scheduler_name);
            let diagnostics = match self.around.status_counts_only {
                true => report.diagnostics.into_iter().map(reduce_to_counts).collect(),
                false => report.diagnostics,
            };
            (report.pending_pods, diagnostics)
        };
        for revision in
            self.controller.revisions(pending, blocked, &Time(clock::now().to_timestamp()))
        {
            office.next_status = now + TICK;
            if let Some(complaint) = revision.complaint() {
                let (profile, reason) = (&complaint.regarding.name, &*complaint.reason);
                if logging::is_news(&format!("{profile} {}", complaint.note)) {
                    tracing::warn!(profile, reason, "the profile is not ready: {}", complaint.note);
                }
                office.writer.record(complaint, now);
            }
            // A write that fails leaves the stored status different, so a later tick tries again.
            let (outlet, call) = (office.outlet.clone(), revision.call());
            office.status_writes.spawn_local(async move {
                if let Some(error) =
                    outlet.send(&call).await.err().filter(|error| !error.is(StatusCode::NOT_FOUND))
                {
                    error.log("write a profile's status");
                }
            });
        }
    }

    /// Finishes what was begun, without deciding anything new.
    async fn drain(mut self) -> bool {
        tracing::info!("stopping");
        self.around.health.set(Part::Process, Some("stopping".into()));
        let finishing = async {
            loop {
                self.collect_answers();
                self.pass_effects();
                let Some(office) = &mut self.office else { return };
                office.writer.start(Instant::now(), self.lagging.is_empty());
                if office.writer.is_idle() {
                    return;
                }
                office.writer.answers(&mut self.answers).await;
            }
        };
        let _ = timeout(DRAIN, finishing).await;
        self.around.pacing.set(None);
        self.office.is_some_and(|office| office.writer.is_settled())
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
