//! Generated clusters, in which the plain evaluator plays the other scheduler.

use std::{cmp::Reverse, collections::BTreeMap};

use berth_scheduler::Kind;

use super::*;
use crate::{
    evaluator::{Decision, Evaluator},
    support::{
        generator::{Dice, for_seeds},
        server::Server,
    },
};

struct Other {
    dice: Dice,
    profile: Manifest,
    server: Server,
    watched: Watched,
}

impl Other {
    fn new(seed: u64) -> Self {
        let nodes = 3 + seed as usize % 5;
        let (mut dice, mut server) = (Dice::new(seed, nodes), Server::default());
        (0..nodes).for_each(|at| server.apply(dice.node(&format!("n{at}"))));
        (0..5).for_each(|_| server.apply(dice.bystander()));
        let profile = dice.profile();
        let objects = Kind::ALL.iter().flat_map(|kind| server.list(*kind)).cloned();
        let watched = shadowing(&profile, objects);
        Self { dice, profile, server, watched }
    }

    /// Stores a pod, and returns it as a watch would show it.
    fn store(&mut self, pod: Manifest) -> Manifest {
        let key = pod.key();
        self.server.apply(pod);
        self.server.get(Kind::Pod, &key).unwrap().clone()
    }

    fn create(&mut self) -> Manifest {
        let template = self.dice.template(15);
        let pod = self.dice.replica(&template);
        let pod = self.store(pod);
        self.watched.show([Applied(pod.clone())]);
        pod
    }

    /// The evaluator's best nodes for a pod, and all that take it.
    fn nodes_for(&self, pod: &Manifest) -> (Vec<String>, Vec<String>) {
        let evaluator = Evaluator::new(&self.profile, &self.server);
        let pod = evaluator.pending_pod(&pod.key()).unwrap();
        match evaluator.decide(pod) {
            Decision::Place(best) => (best, evaluator.score_table(pod).into_keys().collect()),
            _ => Default::default(),
        }
    }

    fn decide(&mut self, pod: Manifest, node: Option<&str>) -> Manifest {
        self.store(node.map_or_else(|| unschedulable(pod.clone()), |node| pod.clone().on(node)))
    }

    /// Decides some pods in the queue's order, and shows the decisions in any.
    fn burst(&mut self, size: usize) {
        let mut queue: Vec<_> = (0..size).map(|_| self.create()).collect();
        queue.sort_by_key(|pod| Reverse(pod.0["spec"]["priority"].as_i64()));
        let mut decided = Vec::new();
        for pod in queue {
            let (best, _) = self.nodes_for(&pod);
            let node = self.dice.among(best);
            let pod = self.decide(pod, node.as_deref());
            decided.insert(self.dice.within(0..decided.len() + 1), Applied(pod));
        }
        self.watched.show(decided).show([LONG_PAUSE]);
    }
}

#[test]
fn the_same_profile_never_differs_in_whatever_order_a_bursts_decisions_are_shown() {
    let mut out_of_order = 0;
    for_seeds(30, |seed| {
        let mut other = Other::new(seed);
        (0..3).for_each(|_| other.burst(6));
        let summary = other.watched.finish();
        assert_eq!(summary.agreed + summary.out_of_order, 18, "{summary:?}");
        out_of_order += summary.out_of_order;
    });
    assert!(out_of_order > 0);
}

/// The burst before makes the shadow try other states, which must leave no trace.
#[test]
fn arbitrary_decisions_get_the_evaluators_verdicts() {
    let mut seen = BTreeMap::new();
    for_seeds(30, |seed| {
        let mut other = Other::new(seed);
        other.burst(6);
        for _ in 0..10 {
            let (pod, name) = (other.create(), other.dice.node_name());
            let (node, (best, feasible)) =
                (other.dice.percent(80).then_some(name), other.nodes_for(&pod));
            let expected = match &node {
                None if best.is_empty() => "agreed",
                None => "wouldPlace",
                Some(node) if best.contains(node) => "agreed",
                Some(node) if feasible.contains(node) => "rankedLower",
                Some(_) => "refused",
            };
            let count = |other: &Other| json!(other.watched.shadow.summary())[expected].as_u64();
            let (before, pod) = (count(&other), other.decide(pod, node.as_deref()));
            other.watched.show([Applied(pod.clone()), LONG_PAUSE]);
            assert_eq!(count(&other), before.map(|it| it + 1), "not {expected}: {}", pod.0);
            *seen.entry(expected).or_insert(0) += 1;
        }
    });
    assert_eq!(seen.len(), 4, "only {seen:?}");
}
