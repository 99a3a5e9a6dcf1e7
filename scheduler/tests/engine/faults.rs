//! Seeded histories in which everything between the engine and the server goes wrong.
//!
//! Requests are refused and overtake each other, answers are late or lost, watches lag and expire,
//! pods are recreated under their names, nodes vanish, and the lead passes between two engines.
//! Nobody else binds and no node shrinks, so the server itself must never show an overfull node.

use std::{collections::BTreeMap, time::Duration};

use berth_scheduler::{Effect, Engine, Input, Kind, Options, Outcome, Profile, Registry};

use crate::{
    evaluator::{Decision, Evaluator, key_of},
    support::{
        generator::{Dice, for_seeds},
        manifest::HOSTNAME,
        *,
    },
};

const NODES: usize = 3;
const POD_NAMES: usize = 8;
const TICKS: usize = 80;

#[test]
fn no_fault_overfills_a_node_strands_a_pod_or_evicts_in_vain() {
    let profile = cluster::resolve(&profile(), &Registry::default());
    let (mut bound, mut evicted) = (0, 0);
    for_seeds(2000, |seed| {
        let mut history = History::new(seed, &profile);
        (0..TICKS).for_each(|_| history.tick());
        history.recover();
        bound += history.cluster.server.bound.len();
        evicted += history.cluster.server.evicted.len();
    });
    println!("{bound} pods were bound, and {evicted} evicted");
    assert!(bound > 0, "the histories are idle");
}

struct History {
    cluster: Cluster,
    /// It sees every watch event, and is never stepped.
    standby: Engine,
    dice: Dice,
}

fn sized(name: &str) -> Manifest {
    node(name).with("cpu=4000m,pods=3")
}

impl History {
    fn new(seed: u64, profile: &Profile) -> Self {
        let mut cluster = Cluster::new(Registry::default(), seed);
        let mut standby = Engine::new(Registry::default(), Options::default());
        for engine in [&mut cluster.engine, &mut standby] {
            engine.set_profile(cluster.now, profile).expect("the default plugins build");
        }
        (1..NODES).for_each(|at| cluster.server.apply(sized(&format!("n{at}"))));
        Self { cluster, standby, dice: Dice::new(seed, NODES) }
    }

    fn tick(&mut self) {
        match self.dice.within(0..100) {
            0..15 => self.create_pod(),
            15..21 => self.disturb(),
            21..45 => _ = self.step(),
            45..62 => (0..self.dice.within(1..4)).for_each(|_| self.serve()),
            62..80 => self.watch(Kind::Pod, 4),
            80..85 => self.watch(Kind::Node, 4),
            85..93 => self.answer(),
            93..96 => {
                self.cluster.now = self.cluster.now + Duration::from_secs(self.dice.one_of([1, 5]))
            }
            96..98 => self.cluster.start_relist(self.dice.one_of([Kind::Pod, Kind::Node])),
            _ => self.change_leader(),
        }
    }

    /// Often under a name that is taken, whose pod then goes first.
    fn create_pod(&mut self) {
        let (number, millicores) =
            (self.dice.within(0..POD_NAMES), self.dice.one_of([1000, 2000, 3000]));
        let mut pod = pod(&format!("p{number}")).requesting(&format!("cpu={millicores}m"));
        pod = pod.priority(self.dice.one_of([0, 0, 5, 9]));
        pod = match self.dice.within(0..6) {
            0 => rules::apart_from(pod.labelled("app=db"), "app=db", HOSTNAME),
            1 | 2 => pod.lingering(),
            _ => pod,
        };
        self.cluster.server.delete(Kind::Pod, &pod.key());
        self.cluster.server.apply(pod);
    }

    fn disturb(&mut self) {
        let (server, node) = (&mut self.cluster.server, sized(&self.dice.node_name()));
        match (self.dice.within(0..7), self.dice.among(server.list(Kind::Pod)).cloned()) {
            (0 | 1, Some(pod)) => server.delete(Kind::Pod, &pod.key()),
            (2, Some(pod)) => server.apply(pod.terminating()),
            (3, _) => server.delete(Kind::Node, &node.key()),
            (4, _) => server.apply(node.cordoned()),
            _ => server.apply(node),
        }
    }

    fn step(&mut self) -> bool {
        self.cluster.collect();
        let earlier = self.cluster.outbox.len();
        let tried = self.cluster.step();
        let Cluster { engine, outbox, .. } = &mut self.cluster;
        assert_plans_hold(engine, &outbox.make_contiguous()[earlier..]);
        tried
    }

    /// Lets one request reach the server. Only a pod's status patches keep their order.
    fn serve(&mut self) {
        self.cluster.outbox.retain(|effect| !matches!(effect, Effect::Record(_)));
        let Some(verb) = self.dice.among(&self.cluster.outbox).map(|it| server::classify(it).0)
        else {
            return;
        };
        if verb != Verb::SetStatus {
            let place = self.dice.within(0..self.cluster.outbox.len());
            if server::classify(&self.cluster.outbox[place]).0 == verb {
                self.cluster.outbox.make_contiguous()[..=place].rotate_right(1);
            }
            if self.dice.percent(15) {
                self.cluster.refuse_next(verb, Outcome::Failed("unavailable".into()));
            }
        }
        self.cluster.pass_one(|lane| lane == Lane::Requests(verb));
        self.assert_no_node_is_overfull();
    }

    /// Delivers any one answer. News of a success can be lost, or for an eviction be mistaken.
    fn answer(&mut self) {
        let answers = self
            .cluster
            .inbox
            .iter()
            .enumerate()
            .filter(|(_, it)| matches!(it.0, Lane::Answers(_)));
        let place = self.dice.among(answers.map(|(place, _)| place));
        let input = match place.and_then(|place| self.cluster.inbox.remove(place)) {
            Some((_, Input::Answered(_, Outcome::Done))) if self.dice.percent(20) => return,
            Some((Lane::Answers(Verb::Evict), Input::Answered(ticket, _)))
                if self.dice.percent(20) =>
            {
                Input::Answered(ticket, Outcome::Failed("timed out".into()))
            }
            Some((_, input)) => input,
            None => return,
        };
        self.cluster.engine.handle(self.cluster.now, input);
    }

    /// Shows both engines up to `most` events.
    fn watch(&mut self, kind: Kind, most: usize) {
        self.cluster.collect();
        for _ in 0..most {
            let place = self.cluster.inbox.iter().position(|(lane, _)| *lane == Lane::Watch(kind));
            let Some((_, event)) = place.and_then(|place| self.cluster.inbox.remove(place)) else {
                return;
            };
            let copy = match &event {
                Input::Applied(object) => Input::Applied(object.clone()),
                Input::Deleted(object) => Input::Deleted(object.clone()),
                Input::ListStarted(kind) => Input::ListStarted(*kind),
                _ => Input::ListFinished(kind),
            };
            self.standby.handle(self.cluster.now, copy);
            self.cluster.engine.handle(self.cluster.now, event);
        }
    }

    /// Requests that were not sent in time never are, and a new leader first catches up on pods.
    fn change_leader(&mut self) {
        (0..self.dice.within(0..4)).for_each(|_| self.serve());
        self.cluster.engine.stand_by(self.cluster.now);
        self.cluster.outbox.clear();
        if self.dice.percent(60) {
            self.cluster.inbox.retain(|(lane, _)| matches!(lane, Lane::Watch(_)));
            std::mem::swap(&mut self.cluster.engine, &mut self.standby);
        }
        self.watch(Kind::Pod, usize::MAX);
    }

    /// The faults end, and terminating pods go. Backoffs run out, but the flush never comes.
    fn recover(&mut self) {
        for _ in 0..1000 {
            self.cluster.exchange();
            let leaving = self.cluster.server.list(Kind::Pod).find(|pod| pod.is_terminating());
            if let Some(key) = leaving.map(Manifest::key) {
                self.cluster.server.delete(Kind::Pod, &key);
            } else if !self.step() {
                let soon = self.cluster.now + Duration::from_secs(45);
                match self.cluster.engine.next_wakeup().filter(|at| *at <= soon) {
                    Some(wakeup) => self.cluster.now = wakeup,
                    None => return self.assert_all_is_well(),
                }
            }
        }
        panic!("the engine does not come to rest");
    }

    fn assert_no_node_is_overfull(&self) {
        let mut loads: BTreeMap<&str, [u32; 3]> = BTreeMap::new();
        for pod in self.cluster.server.list(Kind::Pod) {
            let Some(node) = pod.node_name() else { continue };
            let [millicores, pods, loners] = loads.entry(node).or_default();
            let request = pod.text("/spec/containers/0/resources/requests/cpu");
            *millicores += request.trim_end_matches('m').parse::<u32>().expect("millicores");
            *pods += 1;
            *loners += u32::from(pod.text("/metadata/labels/app") == "db");
            assert!(*millicores <= 4000 && *pods <= 3 && *loners <= 1, "{node} is overfull");
        }
    }

    fn assert_all_is_well(&self) {
        self.assert_no_node_is_overfull();
        let (evaluator, view) =
            (Evaluator::new(&profile(), &self.cluster.server), self.cluster.engine.view());
        for pod in &evaluator.pending {
            let (key, decision) = (key_of(pod).to_string(), evaluator.decide(pod));
            let is_told_why = self.cluster.message(&key).is_some();
            assert!(
                is_told_why && matches!(decision, Decision::Refuse { .. }),
                "{key} is stranded: {decision:?}"
            );
        }
        assert_eq!(view.nodes().len(), evaluator.nodes.len());
        for (node, pods) in evaluator.nodes.iter().zip(&evaluator.placed) {
            let id = view.find_node(&node.metadata.name).expect("the engine knows every node");
            let mut counted: Vec<_> = view.pods_on(id).map(|pod| pod.key().clone()).collect();
            counted.sort();
            assert_eq!(counted, pods.iter().map(key_of).collect::<Vec<_>>());
        }
    }
}

/// The victims are lesser pods of that node, and with them and those already leaving gone, the
/// preemptor has room there as far as the engine knows.
fn assert_plans_hold(engine: &Engine, effects: &[Effect]) {
    let evictions = effects.iter().filter_map(|effect| match effect {
        Effect::Evict { victim, preemptor, node, .. } => Some((victim, preemptor, node)),
        _ => None,
    });
    for (victim, preemptor, node) in evictions.clone() {
        let view = engine.view();
        let pods = || view.pods_on(view.find_node(node).expect("the node is known"));
        assert!(victim.priority() < preemptor.priority() && pods().any(|pod| pod == victim));
        let staying =
            pods().filter(|pod| !pod.is_terminating() && evictions.clone().all(|it| it.0 != *pod));
        let requests: Vec<i64> =
            staying.chain([preemptor]).flat_map(|pod| pod.requests().map(|it| it.1)).collect();
        assert!(
            requests.len() <= 3 && requests.iter().sum::<i64>() <= 4000,
            "the plan makes no room"
        );
    }
}
