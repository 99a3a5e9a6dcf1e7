//! Joins an engine to the simulated server, under a clock that moves only when told to.
//!
//! Requests, answers and watch events travel in [`Lane`]s. Each keeps its order, and one that is
//! held delays only its own traffic. Every method that changes something then runs the cluster
//! until nothing moves; to make several changes first, use `server` and then [`Cluster::settle`].

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use berth_crds::DecisionRecord;
use berth_scheduler::{
    Effect, Engine, Input, Kind, ObjectKey, Options, Outcome, Pod, Profile, Registry, Release,
    Report, Time,
};

use super::{
    Manifest, Verb,
    manifest::{SCHEDULER, object, qualified},
    server::{Server, classify},
};

/// More steps than any test needs to come to rest.
const MAX_STEPS: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    /// From the engine to the server.
    Requests(Verb),
    /// From the server, which has carried the requests out, to the engine.
    Answers(Verb),
    Watch(Kind),
}

/// What is expected of a pod, as the server shows it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Expected<'a> {
    Bound,
    BoundTo(&'a str),
    /// Unbound, with this text in the message of its condition.
    Pending(&'a str),
    /// Unbound, and nominated to this node.
    NominatedTo(&'a str),
    /// Unbound, and without a condition.
    Untouched,
    Gone,
}

pub(crate) struct Cluster {
    pub(crate) engine: Engine,
    pub(crate) server: Server,
    pub(crate) now: Time,
    /// How many times a pod has been tried.
    pub(crate) attempts: usize,
    /// Effects on their way to the server.
    pub(crate) outbox: VecDeque<Effect>,
    /// Inputs on their way to the engine.
    pub(crate) inbox: VecDeque<(Lane, Input)>,
    /// The victims of evictions that were refused, and when.
    refused_evictions: Vec<(Arc<Pod>, Time)>,
    registry: Registry,
    held: BTreeSet<Lane>,
    refusals: VecDeque<(Verb, Outcome)>,
    /// The pod that [`Self::then`] is about.
    subject: String,
}

/// 2026-01-01T00:00:00Z.
pub(crate) fn start() -> Time {
    Time::from_unix(Duration::from_secs(1_767_225_600))
}

/// A cluster with the built-in plugins, one profile and these objects, at rest.
pub(crate) fn given(profile: Manifest, objects: impl IntoIterator<Item = Manifest>) -> Cluster {
    Cluster::new(Registry::default(), 0).given(profile, objects)
}

/// The profile that a spec stands for.
pub(crate) fn resolve(spec: &Manifest, registry: &Registry) -> Profile {
    let resolution = berth_crds::resolve_json(SCHEDULER, &spec.0, &registry.catalog());
    resolution.profile.unwrap_or_else(|errors| panic!("{errors:?} in {}", spec.0))
}

impl Cluster {
    pub(crate) fn new(registry: Registry, seed: u64) -> Self {
        let mut options = Options::default();
        options.seed = seed;
        Self::with_options(registry, options)
    }

    pub(crate) fn with_options(registry: Registry, options: Options) -> Self {
        Self {
            engine: Engine::new(registry.clone(), options),
            server: Server::default(),
            now: start(),
            attempts: 0,
            outbox: VecDeque::new(),
            inbox: VecDeque::new(),
            registry,
            refused_evictions: Vec::new(),
            held: BTreeSet::new(),
            refusals: VecDeque::new(),
            subject: String::new(),
        }
    }

    pub(crate) fn given(
        mut self,
        profile: Manifest,
        objects: impl IntoIterator<Item = Manifest>,
    ) -> Self {
        self.set_profile(&profile).apply(objects);
        self
    }

    /// Creates or replaces one object. A pod becomes the subject of [`Self::then`].
    pub(crate) fn when(&mut self, object: Manifest) -> &mut Self {
        if object.kind() == Kind::Pod {
            self.subject = object.key().to_string();
        }
        self.apply([object])
    }

    #[track_caller]
    pub(crate) fn then(&mut self, expected: Expected<'_>) -> &mut Self {
        self.expect(&self.subject.clone(), expected)
    }

    #[track_caller]
    pub(crate) fn expect(&mut self, name: &str, expected: Expected<'_>) -> &mut Self {
        let pod = self.find(Kind::Pod, &qualified(name));
        let (node, message) = (pod.and_then(Manifest::node_name), self.message(name));
        let is_unbound = pod.is_some() && node.is_none();
        let holds = match expected {
            Expected::Bound => node.is_some(),
            Expected::BoundTo(wanted) => node == Some(wanted),
            Expected::Pending(text) => is_unbound && message.is_some_and(|it| it.contains(text)),
            Expected::NominatedTo(wanted) => {
                is_unbound && pod.and_then(Manifest::nominated_node) == Some(wanted)
            }
            Expected::Untouched => is_unbound && message.is_none(),
            Expected::Gone => pod.is_none(),
        };
        assert!(holds, "{name} is not {expected:?}: {:#}", pod.map_or(&().into(), |pod| &pod.0));
        self
    }

    /// Creates or replaces objects, all of which the engine sees before it tries a pod.
    pub(crate) fn apply(&mut self, objects: impl IntoIterator<Item = Manifest>) -> &mut Self {
        objects.into_iter().for_each(|object| self.server.apply(object));
        self.settle()
    }

    /// Changes the stored version of an object, such as `pod("a")`.
    pub(crate) fn edit(
        &mut self,
        object: Manifest,
        change: impl FnOnce(Manifest) -> Manifest,
    ) -> &mut Self {
        let stored = self.server.get(object.kind(), &object.key()).expect("the object exists");
        self.apply([change(stored.clone())])
    }

    pub(crate) fn delete(&mut self, object: Manifest) -> &mut Self {
        self.server.delete(object.kind(), &object.key());
        self.settle()
    }

    pub(crate) fn set_profile(&mut self, spec: &Manifest) -> &mut Self {
        let profile = resolve(spec, &self.registry);
        self.engine.set_profile(self.now, &profile).expect("the plugins can be built");
        self.settle()
    }

    /// Puts a new engine with this profile in place of the old one, whose requests are lost.
    pub(crate) fn restart_with(&mut self, spec: &Manifest) -> &mut Self {
        self.replace_engine(spec);
        self.settle()
    }

    /// As [`Self::restart_with`], but the new engine tries no pod yet.
    pub(crate) fn replace_engine(&mut self, spec: &Manifest) {
        self.collect();
        self.engine = Engine::new(self.registry.clone(), Options::default());
        self.outbox.clear();
        self.inbox.clear();
        for object in Kind::ALL.iter().flat_map(|kind| self.server.list(*kind)) {
            self.engine.handle(self.now, Input::Applied(object.decode()));
        }
        let profile = resolve(spec, &self.registry);
        self.engine.set_profile(self.now, &profile).expect("the plugins can be built");
    }

    /// Tells the engine of the cluster's release.
    pub(crate) fn upgrade_to(&mut self, release: Release) -> &mut Self {
        self.engine.handle(self.now, Input::Release(release));
        self.settle()
    }

    pub(crate) fn hold(&mut self, lane: Lane) -> &mut Self {
        self.held.insert(lane);
        self
    }

    pub(crate) fn release(&mut self, lane: Lane) -> &mut Self {
        self.held.remove(&lane);
        self.settle()
    }

    /// Lets one item through a lane that is held.
    pub(crate) fn pass_next(&mut self, lane: Lane) -> &mut Self {
        self.held.remove(&lane);
        assert!(self.pass_one(|other| other == lane), "nothing waits in {lane:?}");
        self.hold(lane).settle()
    }

    /// The next request of this verb that reaches the server has no effect, and gets this answer.
    pub(crate) fn refuse_next(&mut self, verb: Verb, outcome: Outcome) -> &mut Self {
        self.refusals.push_back((verb, outcome));
        self
    }

    /// Loses the events of a kind that are under way, and lists it afresh.
    pub(crate) fn relist(&mut self, kind: Kind) -> &mut Self {
        self.start_relist(kind);
        self.settle()
    }

    /// As [`Self::relist`], but leaves the list in its lane.
    pub(crate) fn start_relist(&mut self, kind: Kind) {
        self.collect();
        self.inbox.retain(|(lane, _)| *lane != Lane::Watch(kind));
        let items = self.server.list(kind).map(|object| Input::Applied(object.decode()));
        let list = [Input::ListStarted(kind)].into_iter().chain(items);
        let list = list.chain([Input::ListFinished(kind)]);
        self.inbox.extend(list.map(|input| (Lane::Watch(kind), input)));
    }

    /// Lets time pass, stopping at each of the engine's timers on the way.
    pub(crate) fn wait(&mut self, span: Duration) -> &mut Self {
        let end = self.now + span;
        while let Some(wakeup) = self.settle().engine.next_wakeup().filter(|at| *at <= end) {
            assert!(wakeup > self.now, "a timer that is due was not acted on");
            self.now = wakeup;
        }
        self.now = end;
        self.settle()
    }

    pub(crate) fn wait_secs(&mut self, seconds: u64) -> &mut Self {
        self.wait(Duration::from_secs(seconds))
    }

    /// Runs until nothing moves without time passing.
    pub(crate) fn settle(&mut self) -> &mut Self {
        for _ in 0..MAX_STEPS {
            self.exchange();
            if !self.step() && !self.exchange() {
                return self;
            }
        }
        panic!("the engine does not come to rest");
    }

    /// Lets the engine try one pod, and moves nothing along the lanes.
    pub(crate) fn step(&mut self) -> bool {
        let tried = self.engine.step(self.now);
        self.attempts += usize::from(tried);
        self.collect();
        tried
    }

    /// Empties the lanes that are not held. Returns whether anything moved.
    pub(crate) fn exchange(&mut self) -> bool {
        let mut moved = false;
        while self.pass_one(|_| true) {
            moved = true;
        }
        moved
    }

    /// Moves the oldest item in any wanted lane that is not held. Returns whether there was one.
    pub(crate) fn pass_one(&mut self, wanted: impl Fn(Lane) -> bool) -> bool {
        self.collect();
        let is_open = |lane| !self.held.contains(&lane) && wanted(lane);
        let request = self.outbox.iter().position(|it| is_open(Lane::Requests(classify(it).0)));
        let input = self.inbox.iter().position(|(lane, _)| is_open(*lane));
        if let Some(effect) = request.and_then(|place| self.outbox.remove(place)) {
            self.send(effect);
        } else if let Some((_, input)) = input.and_then(|place| self.inbox.remove(place)) {
            self.engine.handle(self.now, input);
        } else {
            return false;
        }
        self.collect();
        true
    }

    fn send(&mut self, effect: Effect) {
        let (verb, ticket) = classify(&effect);
        let refusal = self.refusals.iter().position(|(refused, _)| *refused == verb);
        if let (Effect::Evict { victim, .. }, Some(_)) = (&effect, refusal) {
            self.refused_evictions.push((victim.clone(), self.now));
        }
        let answer = match refusal.and_then(|place| self.refusals.remove(place)) {
            Some((_, outcome)) => ticket.map(|ticket| Input::Answered(ticket, outcome)),
            None => self.server.serve(effect),
        };
        self.inbox.extend(answer.map(|answer| (Lane::Answers(verb), answer)));
    }

    /// For each pod that still exists, how many of its evictions were refused since it last went five
    /// minutes without that.
    pub(crate) fn recently_refused_evictions(&self) -> BTreeMap<ObjectKey, usize> {
        let mut runs = BTreeMap::new();
        let existing =
            self.refused_evictions.iter().filter(|it| self.server.stored(&it.0).is_some());
        for (victim, at) in existing.rev() {
            let (count, next) = runs.entry(victim.key().clone()).or_insert((0, self.now));
            if next.since(*at) < Duration::from_secs(300) {
                (*count, *next) = (*count + 1, *at);
            }
        }
        runs.into_iter().map(|(victim, (count, _))| (victim, count)).collect()
    }

    /// Puts what the engine and the server have emitted into the lanes.
    pub(crate) fn collect(&mut self) {
        self.outbox.extend(std::iter::from_fn(|| self.engine.poll_effect()));
        let events = self.server.events.drain(..);
        self.inbox.extend(events.map(|(kind, event)| (Lane::Watch(kind), event)));
    }

    /// The stored object called `name` or `namespace/name`.
    pub(crate) fn find(&self, kind: Kind, name: &str) -> Option<&Manifest> {
        let key: ObjectKey = object(kind, name).key();
        self.server.get(kind, &key)
    }

    #[track_caller]
    pub(crate) fn pod(&self, name: &str) -> &Manifest {
        self.find(Kind::Pod, &qualified(name)).expect("the pod exists")
    }

    /// The message of a pod's `PodScheduled` condition.
    pub(crate) fn message(&self, pod: &str) -> Option<&str> {
        self.find(Kind::Pod, &qualified(pod))?.condition("PodScheduled")?["message"].as_str()
    }

    /// The messages of the Events with this reason about a pod, oldest first.
    pub(crate) fn events(&self, pod: &str, reason: &str) -> Vec<&str> {
        let notes = self.server.notes.iter();
        let wanted = notes.filter(|note| note.regarding.name() == pod && note.reason == reason);
        wanted.map(|note| &*note.message).collect()
    }

    /// One plugin's weighted scores for a pod that need not exist, in the order of the nodes' names.
    pub(crate) fn scores(&mut self, plugin: &str, pod: &Manifest) -> Vec<i32> {
        let pod = pod.decode().as_pod().expect("a pod").clone();
        let mut ranking =
            self.engine.explain(self.now, SCHEDULER, &pod).expect("a profile").ranking;
        ranking.sort_by(|first, second| first.node.cmp(&second.node));
        ranking.iter().map(|node| node.scores.get(plugin).copied().unwrap_or(0)).collect()
    }

    /// How many of a pod's attempts have failed.
    pub(crate) fn failures(&self, pod: &str) -> usize {
        self.events(pod, "FailedScheduling").len()
    }

    /// The value of a series, written as it is exposed, or 0 if there is none.
    pub(crate) fn metric(&self, series: &str) -> f64 {
        let mut text = String::new();
        self.engine.encode_metrics(&mut text);
        text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).unwrap_or(0.0)
    }

    /// The advice in the profile's status, of all groups.
    pub(crate) fn advice(&mut self) -> Vec<String> {
        self.report().diagnostics.into_iter().flat_map(|group| group.advice).collect()
    }

    /// Lets seconds pass with a report in each, as under the operator.
    pub(crate) fn report_for(&mut self, seconds: u64) -> &mut Self {
        for _ in 0..seconds {
            self.wait_secs(1).report();
        }
        self.settle()
    }

    /// The record of a decision that a pod carries.
    pub(crate) fn record(&self, pod: &str) -> Option<DecisionRecord> {
        let json =
            self.pod(pod).0["metadata"]["annotations"][DecisionRecord::ANNOTATION].as_str()?;
        assert!(json.len() < 1024, "{json}");
        Some(serde_json::from_str(json).expect("a record"))
    }

    pub(crate) fn report(&mut self) -> Report {
        self.engine.report(self.now, SCHEDULER)
    }
}
