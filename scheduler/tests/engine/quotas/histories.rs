//! Whatever teams do, with victims that come back, restarts and failed writes, the rules hold.

use berth_scheduler::{Effect, Nomination, Outcome};

use super::{
    oracle::{Oracle, team},
    *,
};
use crate::support::generator::{Dice, for_seeds};

const TEAMS: [&str; 3] = ["a", "b", "c"];

struct History {
    teams: Teams,
    dice: Dice,
}

fn random_queue(name: &str, dice: &mut Dice) -> Manifest {
    let guarantee = dice.within(0..7);
    let mut queue = queue(name).guaranteed(guarantee).weighing(dice.within(1..4));
    if dice.within(0..3) == 0 {
        queue = queue.limited(guarantee + dice.within(0..6));
    }
    queue.spec(json!({"minRuntime": if dice.within(0..4) == 0 { "20s" } else { "0s" }}))
}

impl History {
    fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed, 1);
        let mut objects = Vec::from(TEAMS.map(|name| random_queue(name, &mut dice)));
        objects.extend(
            (0..dice.within(1..4)).map(|at| gpu_node(&format!("n{at}"), dice.within(2..9))),
        );
        Self { teams: Teams::new(objects), dice }
    }

    fn change_something(&mut self, serial: usize) {
        let Self { teams, dice } = self;
        let (name, server) = (TEAMS[dice.within(0..3)], &mut teams.cluster.server);
        match dice.within(0..12) {
            0 => server.apply(random_queue(name, dice)),
            1 => server.apply(gpu_node(&format!("more{serial}"), dice.within(1..5))),
            2 => {
                let pods = Vec::from_iter(server.list(Kind::Pod).map(Manifest::key));
                pods.get(dice.within(0..20))
                    .into_iter()
                    .for_each(|key| server.delete(Kind::Pod, key));
            }
            3 => {
                let verb = [Verb::Evict, Verb::Bind, Verb::Write][dice.within(0..3)];
                teams.cluster.refuse_next(verb, Outcome::Failed("no".into()));
            }
            4 => teams.cluster.replace_engine(&gangs()),
            kind => {
                let template = job(&format!("{name}/w{serial}"), [1, 1, 2, 3][dice.within(0..4)]);
                let template = template.priority(dice.within(0..3) as i32);
                let template = if dice.within(0..2) == 0 { template.lingering() } else { template };
                match kind {
                    5 | 6 => teams.add_gang(dice.within(2..5), template),
                    _ => teams.add(dice.within(1..6), template),
                };
            }
        }
    }

    /// Lets seconds pass, and checks each turn against the server as it is just before.
    fn watch(&mut self, seconds: u64) {
        for second in 0..seconds {
            let server = &mut self.teams.cluster.server;
            let ending =
                server.list(Kind::Pod).filter(|pod| pod.is_terminating() && second % 3 == 2);
            Vec::from_iter(ending.map(Manifest::key))
                .iter()
                .for_each(|key| server.delete(Kind::Pod, key));
            while self.take_turn() {}
            self.teams.cluster.now = self.teams.cluster.now + std::time::Duration::from_secs(1);
        }
    }

    fn take_turn(&mut self) -> bool {
        self.teams.reconcile();
        let cluster = &mut self.teams.cluster;
        cluster.exchange();
        let has_tried = cluster.step();
        let (oracle, stored) =
            (Oracle(&cluster.server), |pod| cluster.server.stored(pod).expect("it exists"));
        let (mut claimants, mut victims, mut bound) = (Vec::new(), Vec::new(), Vec::new());
        for effect in &cluster.outbox {
            match effect {
                Effect::Evict { victim, .. } => victims.push(stored(victim)),
                Effect::Bind { pod, .. } => bound.push(stored(pod)),
                Effect::Record(note) if note.reason == "FailedScheduling" => {
                    let node = nomination_of(&note.regarding, cluster);
                    claimants.extend(node.map(|node| (stored(&note.regarding), node)));
                }
                _ => {}
            }
        }
        if let Some(first) = bound.first() {
            let used =
                oracle.used(team(first)) + bound.iter().map(|pod| oracle::gpus(pod)).sum::<i64>();
            assert!(used <= oracle.limit(team(first)), "{} passes the limit", first.name());
        }
        if !victims.is_empty() {
            oracle.check_preemption(&claimants, &victims, cluster.now.to_timestamp().as_second());
        }
        cluster.exchange();
        has_tried
    }

    fn evictions(&self) -> usize {
        self.teams.cluster.server.evicted.len()
    }

    fn shares(&self) -> [f64; 3] {
        TEAMS.map(|name| {
            self.teams.cluster.metric(&format!(r#"berth_queue_share{{queue="{name}"}}"#))
        })
    }
}

/// The node to which a pod is nominated once the effects under way are written.
fn nomination_of<'a>(pod: &berth_scheduler::Pod, cluster: &'a Cluster) -> Option<&'a str> {
    let written = cluster.outbox.iter().find_map(|effect| match effect {
        Effect::SetStatus { pod: it, nomination, .. } if it.key() == pod.key() => Some(nomination),
        _ => None,
    });
    match written {
        Some(Nomination::Set(node)) => Some(node),
        Some(Nomination::Clear) => None,
        Some(Nomination::Keep) | None => cluster.server.stored(pod)?.nominated_node(),
    }
}

#[test]
fn limits_and_rights_hold_and_the_cluster_comes_to_rest() {
    let mut evictions = 0;
    for_seeds(60, |seed| {
        let mut history = History::new(seed);
        for serial in 0..14 {
            history.change_something(serial);
            let seconds = history.dice.within(1..5);
            history.watch(seconds as u64);
        }
        // Longer than any backoff and minimum runtime, and shorter than the retry of all pods.
        let is_quiet = |history: &mut History| {
            let before = history.evictions();
            history.watch(45);
            history.evictions() == before
        };
        assert!((0..5).any(|_| is_quiet(&mut history)), "evictions do not stop");
        Oracle(&history.teams.cluster.server).check_nothing_fits();

        let at_rest = (history.shares(), history.evictions());
        history.teams.add(3, job("a/stuck", 1).priority(9).selecting("no=where"));
        history.watch(3);
        assert_eq!((history.shares(), history.evictions()), at_rest, "pods that fit nowhere");
        history.teams.cluster.replace_engine(&gangs());
        history.watch(3);
        assert_eq!((history.shares(), history.evictions()), at_rest, "a restart");
        evictions += history.evictions();
    });
    assert!(evictions > 0);
}
