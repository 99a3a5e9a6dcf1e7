//! After any history of changes, the engine decides as the plain evaluator does.
//!
//! Here the watches never lag, so the server's objects are what the engine knows, and every single
//! attempt can be judged. `faults` takes that away.

use std::collections::BTreeMap;

use berth_scheduler::{Effect, Input, Kind, Nomination, Outcome, Registry};

use crate::{
    evaluator::{Decision, Evaluator, Plan, key_of},
    support::{
        generator::{Dice, for_seeds},
        manifest::{SCHEDULER, ZONE, object},
        *,
    },
};

/// Longer than any backoff, and far shorter than the flush.
const BACKOFF_SECONDS: u64 = 11;
/// How a preemptor whose room was taken by another scheduler's pod is told to wait.
const PAUSED: &str = "preemption: paused";

#[test]
fn every_attempt_in_a_small_crowded_cluster_is_one_that_the_evaluator_allows() {
    let mut counts = EndingCounts::new();
    for_seeds(150, |seed| History::new(seed, 2 + seed as usize % 6).run(40, &mut counts));
    assert_covers(&counts, &["placed", "preempted", "refused"]);
}

#[test]
fn every_attempt_among_more_nodes_than_one_block_holds_is_one_that_the_evaluator_allows() {
    let mut counts = EndingCounts::new();
    for_seeds(6, |seed| History::new(seed, 70 + 35 * (seed as usize % 3)).run(40, &mut counts));
    assert_covers(&counts, &["placed", "refused"]);
}

#[test]
fn what_was_found_for_a_preemptor_never_misleads_its_replicas() {
    let mut counts = EndingCounts::new();
    for_seeds(20, |seed| History::of_preemptors(seed).run_preemptors(40, &mut counts));
    assert_covers(&counts, &["placed", "preempted", "refused"]);
}

/// How many attempts ended in each way.
type EndingCounts = BTreeMap<&'static str, usize>;

fn assert_covers(counts: &EndingCounts, endings: &[&str]) {
    assert!(endings.iter().all(|ending| counts.contains_key(ending)), "only {counts:?}");
}

struct History {
    cluster: Cluster,
    dice: Dice,
    profile: Manifest,
    /// The minor version of Kubernetes.
    minor: u64,
    /// The one to which the cluster is upgraded halfway.
    later_minor: u64,
    /// Most pods are replicas of these, so that cached results are used.
    templates: Vec<Manifest>,
}

impl History {
    fn new(seed: u64, nodes: usize) -> Self {
        let mut dice = Dice::new(seed, nodes + 1);
        let (profile, chance) = (dice.profile(), dice.one_of([5, 15, 30]));
        let templates = (0..5).map(|_| dice.template(chance)).collect();
        let cluster = Cluster::new(Registry::default(), seed).given(profile.clone(), []);
        let mut history =
            Self { cluster, dice, profile, minor: 34, later_minor: 34 + seed % 4, templates };
        for at in 0..nodes {
            let (node, pod) = (history.dice.node(&format!("n{at}")), history.pod());
            history.cluster.server.apply(node);
            history.cluster.server.apply(pod.on(&history.dice.node_name()));
        }
        (0..5).for_each(|_| history.cluster.server.apply(history.dice.bystander()));
        history
    }

    fn run(mut self, changes: usize, counts: &mut EndingCounts) {
        for done in 0..changes {
            if done == changes / 2 {
                self.minor = self.later_minor;
                self.cluster.engine.handle(self.cluster.now, self.release());
            }
            self.change();
            if self.dice.percent(70) {
                self.check_attempts(counts);
                self.assert_nobody_is_left_waiting(counts);
            }
        }
        self.assert_scores_agree();
    }

    fn release(&self) -> Input {
        Input::Release(format!("1.{}", self.minor).parse().unwrap())
    }

    /// The engine that has seen it all, and one that has seen only the end, give the evaluator's
    /// feasible nodes and its scores, plugin by plugin.
    fn assert_scores_agree(&mut self) {
        self.check_attempts(&mut EndingCounts::new());
        let mut fresh = Cluster::new(Registry::default(), 0).given(self.profile.clone(), []);
        fresh.engine.handle(fresh.now, self.release());
        for object in Kind::ALL.iter().flat_map(|kind| self.cluster.server.list(*kind)) {
            fresh.engine.handle(fresh.now, Input::Applied(object.decode()));
        }
        let evaluator = self.evaluator();
        for _ in 0..6 {
            let probe = self.pod();
            let expected = evaluator.score_table(&serde_json::from_value(probe.0.clone()).unwrap());
            for cluster in [&mut self.cluster, &mut fresh] {
                let explanation = cluster.engine.explain(
                    cluster.now,
                    SCHEDULER,
                    probe.decode().as_pod().unwrap(),
                );
                let table = explanation.unwrap().ranking.into_iter().map(|mut row| {
                    row.scores.retain(|_, score| *score != 0);
                    (row.node, row.scores)
                });
                assert_eq!(table.collect::<BTreeMap<_, _>>(), expected, "for {}", probe.0);
            }
        }
    }

    fn pod(&mut self) -> Manifest {
        let template = match self.dice.within(0..self.templates.len() + 1) {
            0 => self.dice.template(20),
            at => self.templates[at - 1].clone(),
        };
        self.dice.replica(&template)
    }

    fn change(&mut self) {
        let (fresh, name) = (self.pod(), self.dice.node_name());
        let Self { cluster, dice, .. } = self;
        let known = dice.among(cluster.server.list(Kind::Pod)).cloned();
        let server = &mut cluster.server;
        match (dice.within(0..100), known) {
            (0..30, _) | (_, None) => {
                (0..dice.one_of([1, 1, 3])).for_each(|_| server.apply(dice.replica(&fresh)))
            }
            (30..33, _) => server.apply(fresh.spec(json!({"schedulingGates": [{"name": "hold"}]}))),
            (33..40, _) => server.apply(fresh.scheduled_by("another").on(&name)),
            (40..52, Some(pod)) => server.delete(Kind::Pod, &pod.key()),
            (52..70, Some(pod)) => server.apply(edited(pod, dice)),
            (70..75, _) => server.apply(dice.node(&name)),
            (75..82, _) => {
                // One part of a node changes, so that a hint cannot be right by accident.
                let part = dice.one_of([
                    "/metadata/labels",
                    "/spec",
                    "/status/allocatable",
                    "/status/images",
                ]);
                let other = dice.node(&name);
                let mut node = server.get(Kind::Node, &other.key()).unwrap_or(&other).clone();
                if let Some((ours, theirs)) = node.0.pointer_mut(part).zip(other.0.pointer(part)) {
                    *ours = theirs.clone();
                }
                server.apply(node);
            }
            (82..86, _) => server.delete(Kind::Node, &node(&name).key()),
            (86..90, _) => server.apply(dice.bystander()),
            (90..92, _) => {
                let object = dice.bystander();
                server.delete(object.kind(), &object.key());
            }
            (92..95, Some(pod)) => {
                server.delete(Kind::Pod, &pod.key());
                server.delete(Kind::Node, &node(&name).key());
                cluster.start_relist(Kind::Pod);
                cluster.start_relist(Kind::Node);
            }
            (95..99, _) => {
                let verb = dice.one_of([Verb::Bind, Verb::Evict]);
                cluster.refuse_next(verb, Outcome::Failed("denied".into()));
            }
            _ => {
                self.profile = dice.profile();
                cluster.exchange();
                let profile = cluster::resolve(&self.profile, &Registry::default());
                cluster.engine.set_profile(cluster.now, &profile).expect("a valid profile");
            }
        }
        self.cluster.exchange();
    }

    fn evaluator(&self) -> Evaluator {
        let mut evaluator = Evaluator::new(&self.profile, &self.cluster.server);
        evaluator.minor = self.minor;
        evaluator.refused_evictions = self.cluster.recently_refused_evictions();
        evaluator
    }

    fn check_attempts(&mut self, counts: &mut EndingCounts) {
        for _ in 0..10_000 {
            if !self.cluster.step() {
                return;
            }
            let ending = check_attempt(&self.evaluator(), self.cluster.outbox.make_contiguous());
            *counts.entry(ending).or_default() += 1;
            self.cluster.exchange();
        }
        panic!("the engine does not come to rest");
    }

    /// A pod that could be placed, or could preempt, may wait for its backoff and for nothing else.
    fn assert_nobody_is_left_waiting(&mut self, counts: &mut EndingCounts) {
        loop {
            let soon = self.cluster.now + std::time::Duration::from_secs(BACKOFF_SECONDS);
            let Some(wakeup) = self.cluster.engine.next_wakeup().filter(|at| *at <= soon) else {
                break;
            };
            self.cluster.now = wakeup;
            self.check_attempts(counts);
        }
        let evaluator = self.evaluator();
        for pod in evaluator.pending.iter().filter(|pod| pod.spec.scheduling_gates.is_empty()) {
            let (key, decision) = (key_of(pod).to_string(), evaluator.decide(pod));
            let message = self.cluster.message(&key).unwrap_or_default();
            let may_wait = match decision {
                Decision::Place(_) => false,
                Decision::Preempt(..) => message.contains(PAUSED),
                Decision::Refuse { .. } => !message.is_empty(),
            };
            assert!(
                may_wait,
                "{key} waits with {message:?}, not {decision:?}: {}",
                self.cluster.pod(&key).0
            );
        }
    }
}

/// Full nodes whose pods differ in little, so that any change to one can change the best victims.
impl History {
    const NODES: usize = 4;

    fn of_preemptors(seed: u64) -> Self {
        let preemptor = |cpu| pod("template").priority(10).requesting(&format!("cpu={cpu}"));
        let templates = vec![preemptor(1), preemptor(2), preemptor(2).shunning("app=rare", ZONE)];
        let nodes = (0..Self::NODES).map(|at| node(&format!("n{at}")).in_zone(["a", "b"][at % 2]));
        let cluster = Cluster::new(Registry::default(), seed).given(profile(), nodes);
        let dice = Dice::new(seed, Self::NODES);
        Self { cluster, dice, profile: profile(), minor: 34, later_minor: 34, templates }
    }

    fn run_preemptors(mut self, rounds: usize, counts: &mut EndingCounts) {
        for _ in 0..rounds {
            self.fill_nodes();
            self.change_what_victims_depend_on();
            let template = self.dice.among(self.templates.clone()).unwrap();
            let preemptor = self.dice.replica(&template);
            self.cluster.server.apply(preemptor.clone());
            self.cluster.exchange();
            self.check_attempts(counts);
            self.cluster.server.delete(Kind::Pod, &preemptor.key());
        }
    }

    fn fill_nodes(&mut self) {
        for node in (0..Self::NODES).map(|at| format!("n{at}")) {
            let pods = self.cluster.server.list(Kind::Pod);
            for _ in pods.filter(|pod| pod.node_name() == Some(&node)).count()..4 {
                let app = self.dice.one_of(["web", "web", "web", "db", "db", "db", "db", "rare"]);
                let template = pod("template").requesting("cpu=1").labelled(&format!("app={app}"));
                self.cluster.server.apply(self.dice.replica(&template).on(&node));
            }
        }
    }

    fn change_what_victims_depend_on(&mut self) {
        let Self { cluster, dice, .. } = self;
        let running = cluster.server.list(Kind::Pod).filter(|pod| pod.node_name().is_some());
        let known = dice.among(running).expect("the nodes are full").clone();
        let (server, app) = (&mut cluster.server, dice.one_of(["web", "db"]));
        let budget = object(Kind::PodDisruptionBudget, &format!("default/{app}"));
        let held = pod("held").priority(10).spec(json!({"schedulingGates": [{"name": "hold"}]}));
        match dice.within(0..12) {
            0..3 => {
                let started = dice.replica(&known).0["status"].take();
                server.apply(known.status(started));
            }
            3 => server.apply(
                budget
                    .spec(json!({"selector": {"matchLabels": {"app": app}}}))
                    .status(json!({"disruptionsAllowed": dice.within(0..3)})),
            ),
            4 => server.delete(Kind::PodDisruptionBudget, &budget.key()),
            5 | 6 => {
                server.delete(Kind::Pod, &held.key());
                let held = held.requesting(dice.one_of(["cpu=1", "cpu=3"]));
                server.apply(held.status(json!({"nominatedNodeName": dice.node_name()})));
            }
            7 => server.delete(Kind::Pod, &held.key()),
            8 => _ = cluster.refuse_next(Verb::Evict, Outcome::Failed("denied".into())),
            9 => cluster.now = cluster.now + std::time::Duration::from_secs(301),
            10 => server.apply(known.labelled(dice.one_of(["app=rare", "app=web"]))),
            _ => {
                let name = dice.node_name();
                let stored = server.get(Kind::Node, &node(&name).key()).expect("it stays").clone();
                server.apply(stored.with(dice.one_of(["cpu=3", "cpu=4"])));
            }
        }
    }
}

/// A change that the API server allows in a pod.
fn edited(pod: Manifest, dice: &mut Dice) -> Manifest {
    match dice.within(0..7) {
        0 | 1 => pod.metadata(json!({"labels": dice.pod_labels()})),
        2 => pod.pushing("spec.tolerations", dice.toleration()),
        3 => pod.container(json!({"resources": {"requests": dice.requests()}})),
        4 => pod.terminating(),
        5 if pod.node_name().is_some() => pod.status(json!({"phase": "Succeeded"})),
        _ => pod.spec(json!({"schedulingGates": null})),
    }
}

/// Holds the effects of one attempt against the evaluator, and says how the attempt ended.
fn check_attempt(evaluator: &Evaluator, effects: &[Effect]) -> &'static str {
    let (key, bound_to, shown) = match effects.first() {
        Some(Effect::Bind { pod, node, .. }) => (pod.key(), node.as_str(), ""),
        Some(Effect::Record(note)) => (note.regarding.key(), "", &*note.message),
        other => panic!("an attempt began with {other:?}"),
    };
    let pod = evaluator.pending_pod(key).expect("only pending pods are tried");
    assert!(pod.spec.scheduling_gates.is_empty(), "{key} is gated");
    let mut done = Plan { node: pod.status.nominated_node_name.clone(), evictions: Vec::new() };
    for effect in effects {
        match effect {
            Effect::Evict { victim, .. } => done.evictions.push(victim.key().clone()),
            Effect::SetStatus { pod, nomination, .. } if pod.key() == key => match nomination {
                Nomination::Keep => {}
                Nomination::Set(node) => done.node = node.to_string(),
                Nomination::Clear => done.node.clear(),
            },
            _ => {}
        }
    }
    done.evictions.sort();

    let decision = evaluator.decide(pod);
    let (ending, agrees) = match &decision {
        Decision::Place(nodes) => ("placed", nodes.iter().any(|node| node == bound_to)),
        Decision::Preempt(_, message) if shown.contains(PAUSED) => {
            ("paused", shown.starts_with(message) && done.evictions.is_empty())
        }
        Decision::Preempt(plans, message) => {
            let is_done = |(plan, remark): &(Plan, String)| {
                *plan == done && shown == format!("{message}{remark}")
            };
            ("preempted", plans.iter().any(is_done))
        }
        Decision::Refuse { message, keeps_nomination } => {
            let node = if *keeps_nomination { &pod.status.nominated_node_name } else { "" };
            ("refused", shown == message && done.node == node && done.evictions.is_empty())
        }
    };
    assert!(agrees, "{key} got {bound_to:?}, {shown:?} and {done:?}, not {decision:?}: {pod:?}");
    ending
}
