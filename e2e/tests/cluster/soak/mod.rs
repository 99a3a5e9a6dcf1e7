//! Churn, failovers and hostile tenants together, judged by an [`Oracle`].
//!
//! A round has a storm, in which pods come and go, every tenant appears and the leader is killed.
//! Once the cluster has come to rest, a few preemptors come one at a time. The seed decides all that
//! the test does, but not how that interleaves with what berth does.

mod history;
mod oracle;
mod planted;
mod resources;
mod tenants;
mod workloads;

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use berth_e2e::objects::{SCHEDULER, pod, profile};
use berth_e2e::{Berth, Object, Scheduler, World, wait};
use serde_json::json;

use self::history::{History, Pod};
use self::oracle::Oracle;
use self::tenants::HUNG;
use crate::gangs::{coscheduling, install_the_crd};
use crate::leadership::leads;
use crate::random::Random;
use crate::{berth, setting};

/// A storm has this many steps, with a pause after each. It outlasts the Lease, so that the next
/// leader begins in the middle of one.
const STEPS: usize = 240;
const PAUSE: Duration = Duration::from_millis(30);
/// How many ordinary pods and gangs are kept. They ask for more than the nodes have.
const POPULATION: usize = 90;
const LONE_PREEMPTORS: usize = 4;

#[test]
fn churn_failovers_and_hostile_tenants_break_no_rule() -> Result<()> {
    let (seed, rounds) = (setting("SOAK_SEED", 0), setting("SOAK_ROUNDS", 4));
    let world = World::disposable_reference();
    let (webhook, _silent) = tenants::hang_bindings(&world)?;
    let mut soak = Soak::start(&world, seed)?;
    let mut run = || {
        (0..rounds).try_for_each(|at| soak.round().with_context(|| format!("in round {at}")))?;
        let hangs = |pod: &Pod| pod.namespace == HUNG && pod.is_pending();
        ensure!(soak.history.pods.iter().any(hangs), "no binding hangs");
        world.delete(&webhook);
        soak.rest(|_| true)?;
        soak.judge()
    };
    if let Err(error) = run() {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("soak-{seed}.txt"));
        soak.history.save(&path)?;
        // A panic also prints the end of each replica's log.
        panic!(
            "{error:#}\nSOAK_SEED={seed} SOAK_ROUNDS={rounds}; the history is in {}",
            path.display()
        );
    }

    let count = |holds: fn(&&Pod) -> bool| soak.history.pods.iter().filter(holds).count();
    let (pods, bound) = (count(|_| true), count(|pod| pod.bound.is_some()));
    let members = count(|pod| pod.gang.is_some() && pod.bound.is_some());
    let victims = count(|pod| pod.evicted.is_some());
    println!("{pods} pods, {bound} bound, {members} of them in gangs, {victims} evicted");
    ensure!(members > 0 && victims > 0, "the run did not reach gangs or preemption");
    Ok(())
}

struct Soak<'a> {
    world: &'a World,
    random: Random,
    history: History,
    oracle: Oracle,
    operator: Berth,
    replicas: [Scheduler; 2],
    /// The objects of each ordinary pod or gang that has not been deleted. It may have been evicted.
    population: Vec<Vec<Object>>,
    /// The objects that last until the next round.
    visitors: Vec<Object>,
    names: usize,
}

impl<'a> Soak<'a> {
    fn start(world: &'a World, seed: u64) -> Result<Self> {
        install_the_crd(world);
        world.add(profile(SCHEDULER, coscheduling()));
        let (history, nodes) = (History::record(world)?, world.add_all(workloads::nodes()));
        tenants::prepare(world, &nodes);
        let operator = berth().electing().flag("--lease-seconds=6");
        Ok(Self {
            world,
            random: Random::new(seed),
            history,
            oracle: Oracle::new(&nodes)?,
            replicas: [operator.start(world)?, operator.start(world)?],
            operator,
            population: Vec::new(),
            visitors: Vec::new(),
            names: 0,
        })
    }

    fn round(&mut self) -> Result<()> {
        let is_not_hung = |pod: &Pod| pod.namespace != HUNG;
        self.dismiss_visitors()?;
        self.storm()?;
        self.rest(is_not_hung)?;
        for _ in 0..LONE_PREEMPTORS {
            let name = self.name("alone");
            self.visitors.push(self.world.add(workloads::lone_preemptor(&self.random, &name)));
            self.rest(is_not_hung)?;
        }
        self.judge()
    }

    fn storm(&mut self) -> Result<()> {
        let failover = self.random.between(0..=STEPS / 3);
        let arrivals = tenants::ALL.map(|tenant| (self.random.between(0..=STEPS - 1), tenant));
        for step in 0..STEPS {
            for (_, tenant) in arrivals.iter().filter(|(at, _)| *at == step) {
                let name = self.name("tenant");
                self.visitors.extend(tenant(self.world, &self.random, &name));
            }
            if self.random.between(POPULATION / 2..=POPULATION * 3 / 2) < self.population.len() {
                let at = self.random.between(0..=self.population.len() - 1);
                self.world.api().delete_all(&self.population.swap_remove(at))?;
            } else {
                self.arrive();
            }
            if step == failover {
                // These are on their way to a node, or to their victims, when the leader dies.
                let leader = self.leader()?;
                (0..8).for_each(|_| self.arrive());
                self.replicas[leader].kill();
                self.replicas[leader] = self.operator.spawn(self.world)?;
            }
            sleep(PAUSE);
        }
        Ok(())
    }

    fn arrive(&mut self) {
        let name = self.name("job");
        self.population.push(self.world.add_all(workloads::ordinary(&self.random, &name)));
    }

    fn leader(&self) -> Result<usize> {
        wait::until("a replica leads", || Ok(self.replicas.iter().position(leads)))
    }

    /// Waits until berth has nothing left to do for the pods that `counts` accepts.
    fn rest(&mut self, counts: fn(&Pod) -> bool) -> Result<()> {
        // Once the history shows this pod bound, both it and berth have seen every earlier one.
        let marker = self.world.add(pod(&self.name("marker")));
        let mut left = Vec::new();
        let rested = wait::until("the cluster comes to rest", || {
            self.replicas.iter_mut().try_for_each(|replica| replica.ensure_running())?;
            self.history.update()?;
            left = self.oracle.work_left(&self.history, counts);
            Ok((left.is_empty() && self.history.of(&marker).is_some()).then_some(()))
        });
        self.visitors.push(marker);
        rested.with_context(|| format!("{left:?}"))
    }

    fn judge(&mut self) -> Result<()> {
        self.history.read_preemptors(self.world)?;
        let faults = self.oracle.past_faults(&self.history);
        ensure!(faults.is_empty(), "{faults:?}");
        Ok(())
    }

    fn dismiss_visitors(&mut self) -> Result<()> {
        // No controller runs that would release a claim.
        for claim in self.visitors.iter().filter(|it| it["kind"] == "ResourceClaim") {
            self.world.api().patch(claim, json!({"metadata": {"finalizers": null}}))?;
        }
        self.world.api().delete_all(&std::mem::take(&mut self.visitors))
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}-{}", self.names)
    }
}
