//! In generated clusters, moves harm no workload, leave fewer nodes in use, and come to an end.

use super::*;
use crate::support::generator::{Dice, for_seeds};

fn generate(seed: u64) -> World {
    let mut dice = Dice::new(seed, 1);
    let (nodes, mut world) = (dice.within(3..9), World::new(profile(), 0));
    let zones = ["x", "y", "z"];
    world
        .cluster
        .apply((0..nodes).map(|at| node(&format!("n{at}")).with("cpu=8").in_zone(zones[at % 3])));
    for at in 0..dice.within(1..5) {
        let (app, selector) =
            (format!("app{at}"), json!({"matchLabels": {"app": format!("app{at}")}}));
        let spread = json!({"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
        let template = replica(&app, dice.within(1..3)).priority(dice.within(0..3) as i32);
        let template = template.spec(json!({"preemptionPolicy": "Never"}));
        let template = match dice.within(0..8) {
            0 => template.shunning(&format!("app={app}"), "kubernetes.io/hostname"),
            1 => template.shunning(&format!("app={app}"), "topology.kubernetes.io/zone"),
            2 => template.pushing("spec.topologySpreadConstraints", spread),
            3 => {
                template.metadata(json!({"ownerReferences": []})).controlled_by("StatefulSet", &app)
            }
            _ => template,
        };
        world.workloads.push((template, dice.within(2..4)));
    }
    world.run(40);
    // What does not fit at first would take any room that a move frees.
    for (template, replicas) in &mut world.workloads {
        let own = world.cluster.server.list(Kind::Pod).filter(|pod| pod.app() == template.app());
        *replicas = own.filter(|pod| pod.is_serving()).count();
    }
    let waiting = Vec::from_iter(world.pods().filter(|pod| !pod.is_serving()).map(Manifest::key));
    waiting.iter().for_each(|key| world.cluster.server.delete(Kind::Pod, key));
    world
}

/// Lets time pass. `app0` has a budget of one, and `app1` shares it.
fn watch(world: &mut World, seconds: usize) {
    let mut used = BTreeSet::from_iter(world.nodes_in_use().into_iter().map(str::to_owned));
    for _ in 0..seconds {
        let lacking = |(template, replicas): &(Manifest, usize)| {
            replicas
                - world.pods().filter(|pod| pod.app() == template.app() && pod.is_serving()).count()
        };
        let lacking: Vec<_> = world.workloads.iter().map(lacking).collect();
        let covered: usize = lacking.iter().take(2).sum();
        assert!(covered <= 1 && lacking.iter().all(|it| *it <= 1), "{lacking:?} are down");
        let both = json!({"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "In", "values": ["app0", "app1"]}]});
        world.cluster.server.apply(budget("app0", 1 - covered).spec(json!({"selector": both})));

        let before: BTreeMap<_, _> = world
            .pods()
            .map(|pod| (pod.text("/metadata/uid").to_owned(), pod.node_name().is_some()))
            .collect();
        let emptying = world.status().emptying;
        world.second();
        for pod in world.pods().filter(|pod| before.get(pod.text("/metadata/uid")) != Some(&true)) {
            let Some(node) = pod.node_name() else { continue };
            assert!(used.contains(node), "{} goes to the empty node {node}", pod.name());
            assert!(emptying.iter().all(|it| it != node), "{} goes back to {node}", pod.name());
        }
        used.retain(|node| world.nodes_in_use().contains(&**node));
    }
}

#[test]
fn every_plan_is_finished_and_a_second_pass_evicts_nothing() {
    let mut evictions = 0;
    for_seeds(25, |seed| {
        let mut world = generate(seed);
        let before = world.nodes_in_use().len();
        world.cluster.set_profile(&evicting());
        let is_quiet = |world: &mut World| {
            let earlier = world.evictions();
            watch(world, 50);
            world.evictions() == earlier
        };
        assert!((0..8).any(|_| is_quiet(&mut world)), "evictions do not stop");
        assert!(world.pods().all(Manifest::is_serving), "a pod is left pending");
        let [emptied, given_up] = ["emptied", "given_up"].map(|it| {
            world.cluster.metric(&format!("berth_consolidation_{it}_nodes_total")) as usize
        });
        assert_eq!(
            (world.nodes_in_use().len() + emptied, given_up),
            (before, 0),
            "{:?}",
            world.status()
        );

        world.cluster.restart_with(&evicting());
        assert!(is_quiet(&mut world), "a second pass evicts");
        evictions += world.evictions();
    });
    assert!(evictions > 25);
}

#[test]
fn restarts_and_refused_writes_leave_no_pod_pending_and_no_room_held() {
    for_seeds(15, |seed| {
        let (mut world, mut dice) = (generate(seed), Dice::new(seed, 2));
        world.cluster.set_profile(&evicting());
        for _ in 0..4 {
            world.run(dice.within(5..30));
            let refusal = berth_scheduler::Outcome::Failed("no".into());
            match dice.within(0..4) {
                0 => world.cluster.replace_engine(&evicting()),
                1 => world.cluster.engine.stand_by(world.cluster.now),
                2 => _ = world.cluster.refuse_next(Verb::Bind, refusal),
                _ => _ = world.cluster.refuse_next(Verb::Write, refusal),
            }
        }
        world.cluster.set_profile(&profile());
        assert!(world.run(30).pods().all(Manifest::is_serving), "a pod is left pending");
        for node in
            Vec::from_iter(world.cluster.server.list(Kind::Node).map(|it| it.name().to_owned()))
        {
            let cpu = |pod: &Manifest| {
                pod.text("/spec/containers/0/resources/requests/cpu").parse::<usize>().unwrap()
            };
            let used: usize =
                world.pods().filter(|pod| pod.node_name() == Some(&node)).map(cpu).sum();
            let filler =
                pod(&format!("fills-{node}")).requesting(&format!("cpu={}", 8 - used)).priority(-1);
            let filler = filler.selecting(&format!("kubernetes.io/hostname={node}"));
            world.cluster.when(filler).wait_secs(30).then(Bound);
        }
    });
}
