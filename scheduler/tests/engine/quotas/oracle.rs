//! The rules of queues, worked out from the server's objects alone. Only GPUs count.

use std::{
    cmp::{Ordering, Reverse},
    collections::BTreeMap,
};

use super::*;
use crate::support::server::Server;

fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

pub(super) fn gpus(pod: &Manifest) -> i64 {
    number(&pod.0["spec"]["containers"][0]["resources"]["requests"][GPU]).unwrap_or(0)
}

fn sum(pods: &[&Manifest]) -> i64 {
    pods.iter().map(|pod| gpus(pod)).sum()
}

pub(super) fn team(pod: &Manifest) -> &str {
    pod.text("/metadata/namespace")
}

fn priority(pod: &Manifest) -> i64 {
    number(&pod.0["spec"]["priority"]).unwrap_or(0)
}

fn gang(pod: &Manifest) -> Option<&str> {
    pod.0["metadata"]["labels"][MEMBER_LABEL].as_str()
}

fn started(pod: &Manifest) -> i64 {
    pod.text("/status/startTime").parse::<jiff::Timestamp>().expect("a start").as_second()
}

/// Borrowed GPUs and a weight.
#[derive(Clone, Copy, Debug)]
struct Fraction(i64, i64);

impl Fraction {
    fn compare(self, other: Self) -> Ordering {
        (self.0 * other.1).cmp(&(other.0 * self.1))
    }
}

pub(super) struct Oracle<'a>(pub(super) &'a Server);

impl<'a> Oracle<'a> {
    fn spec(&self, team: &str) -> &'a Value {
        &self.0.get(Kind::SchedulerQueue, &queue(team).key()).expect("a queue").0["spec"]
    }

    fn guarantee(&self, team: &str) -> Option<i64> {
        number(&self.spec(team)["guaranteed"][GPU])
    }

    pub(super) fn limit(&self, team: &str) -> i64 {
        number(&self.spec(team)["limit"][GPU]).unwrap_or(i64::MAX)
    }

    fn share(&self, team: &str, used: i64) -> Fraction {
        let borrowed = used - self.guarantee(team).unwrap_or(0);
        Fraction(borrowed.max(0), number(&self.spec(team)["weight"]).unwrap_or(1))
    }

    fn pods(&self, wanted: impl Fn(&Manifest) -> bool) -> Vec<&'a Manifest> {
        self.0.list(Kind::Pod).filter(|pod| wanted(pod)).collect()
    }

    pub(super) fn used(&self, name: &str) -> i64 {
        sum(&self.pods(|pod| team(pod) == name && pod.node_name().is_some()))
    }

    fn running(&self, name: &str) -> Vec<&'a Manifest> {
        self.pods(|pod| team(pod) == name && pod.node_name().is_some() && !pod.is_terminating())
    }

    fn nominated(&self, wanted: impl Fn(&Manifest) -> bool) -> Vec<&'a Manifest> {
        self.pods(|pod| pod.node_name().is_none() && pod.nominated_node().is_some() && wanted(pod))
    }

    fn min_member(&self, pod: &Manifest) -> usize {
        let key = |gang| group(&format!("{}/{gang}", team(pod)), 0).key();
        let group = gang(pod).and_then(|gang| self.0.get(Kind::PodGroup, &key(gang)));
        group.map_or(1, |it| number(&it.0["spec"]["minMember"]).unwrap() as usize)
    }

    /// The guaranteed pods of a team.
    fn guaranteed(&self, name: &str) -> Vec<&'a Manifest> {
        let mut pods = self.running(name);
        pods.sort_by_key(|pod| (Reverse(priority(pod)), started(pod), pod.name()));
        let (mut kept, mut seen) = (Vec::<&Manifest>::new(), BTreeMap::<_, usize>::new());
        for &pod in &pods {
            let place = gang(pod)
                .map_or(0, |gang| *seen.entry(gang).and_modify(|it| *it += 1).or_default());
            let fellows = pods
                .iter()
                .copied()
                .filter(|it| *it == pod || gang(pod).is_some() && gang(it) == gang(pod));
            let unit: Vec<_> = match place {
                0 => fellows.take(self.min_member(pod)).collect(),
                _ if place >= self.min_member(pod)
                    && kept.iter().any(|it| gang(it) == gang(pod)) =>
                {
                    vec![pod]
                }
                _ => continue,
            };
            if sum(&kept) + sum(&unit) <= self.guarantee(name).unwrap_or(0) {
                kept.extend(unit);
            }
        }
        kept
    }

    /// The GPUs of a node, less those of the pods that hold or are promised them.
    fn free(&self, node: &str, counts: impl Fn(&Manifest) -> bool) -> i64 {
        let all = &self.0.get(Kind::Node, &gpu_node(node, 0).key()).expect("a node").0["status"];
        let is_there = |pod: &Manifest| pod.node_name().or(pod.nominated_node()) == Some(node);
        number(&all["allocatable"][GPU]).unwrap()
            - sum(&self.pods(|pod| is_there(pod) && counts(pod)))
    }

    /// Checks a turn that nominates `claimants` and evicts `victims`, before any of that is written.
    pub(super) fn check_preemption(
        &self,
        claimants: &[(&Manifest, &str)],
        victims: &[&Manifest],
        now: i64,
    ) {
        let (first, _) = claimants[0];
        let (own, unit) = (team(first), Vec::from_iter(claimants.iter().map(|(pod, _)| *pod)));
        let is_rival = |pod: &Manifest| {
            !unit.contains(&pod) && (team(pod) != own || priority(pod) >= priority(first))
        };
        let committed = |name: &str| {
            sum(&self.running(name)) + sum(&self.nominated(|it| team(it) == name && is_rival(it)))
        };
        let lost = |name: &str, victims: &[&Manifest]| {
            victims.iter().filter(|it| team(it) == name).map(|it| gpus(it)).sum::<i64>()
        };
        let (before, after) = (committed(own), committed(own) + sum(&unit) - lost(own, victims));

        for &victim in victims {
            let name = team(victim);
            let is_guaranteed = self.guaranteed(name).contains(&victim);
            if name == own {
                let mut ahead = self.guaranteed(own);
                ahead.retain(|pod| priority(pod) >= priority(first));
                let would_borrow = sum(&ahead) + sum(&unit) > self.guarantee(own).unwrap_or(0);
                assert!(
                    priority(victim) < priority(first),
                    "{} is no less important",
                    victim.name()
                );
                assert!(!(is_guaranteed && would_borrow), "a borrower evicts {}", victim.name());
                continue;
            }
            assert!(!is_guaranteed, "{} is guaranteed", victim.name());
            let safe_for = self.spec(name)["minRuntime"]
                .as_str()
                .map_or(0, |it| it.trim_end_matches('s').parse().unwrap());
            assert!(now >= started(victim) + safe_for, "{} has only just started", victim.name());
            let theirs = self.share(name, committed(name) - lost(name, victims));
            let is_fair = theirs.compare(self.share(own, after)).is_ge()
                && theirs.compare(self.share(own, before)).is_gt();
            assert!(
                after <= self.guarantee(own).unwrap_or(0) || is_fair,
                "no right to {}",
                victim.name()
            );

            let left = self
                .running(name)
                .into_iter()
                .filter(|it| gang(it).is_some() && gang(it) == gang(victim));
            let left = Vec::from_iter(left.map(|it| victims.contains(&it)));
            let stay = left.iter().filter(|is_victim| !**is_victim).count();
            let was_whole = left.len() >= self.min_member(victim);
            assert!(
                !was_whole || stay == 0 || stay >= self.min_member(victim),
                "{} leaves a broken gang",
                victim.name()
            );
        }

        let starts_without = |victims: &[&Manifest]| {
            let counts = |it: &Manifest| {
                !it.is_terminating()
                    && !victims.contains(&it)
                    && (it.node_name().is_some() || is_rival(it))
            };
            let has_room = |(_, node): &(_, &str)| {
                let coming =
                    claimants.iter().filter(|(_, it)| it == node).map(|(pod, _)| gpus(pod));
                self.free(node, counts) >= coming.sum()
            };
            claimants.iter().all(has_room)
                && before + sum(&unit) - lost(own, victims) <= self.limit(own)
        };
        let fellows = self
            .running(own)
            .into_iter()
            .filter(|it| gang(first).is_some() && gang(it) == gang(first));
        assert!(
            unit.len() + fellows.count() >= self.min_member(first),
            "only a part of a gang claims"
        );
        assert!(starts_without(victims), "{} would not start", first.name());
        for &victim in victims {
            let goes_with =
                |it: &Manifest| it == victim || gang(it).is_some() && gang(it) == gang(victim);
            let others = Vec::from_iter(victims.iter().copied().filter(|it| !goes_with(it)));
            assert!(!starts_without(&others), "{} is not needed", victim.name());
        }
    }

    /// Checks that no waiting unit within its limit fits in room that is free and not held.
    pub(super) fn check_nothing_fits(&self) {
        let waits =
            |pod: &Manifest| pod.node_name().is_none() && pod.0["spec"]["nodeSelector"].is_null();
        for pod in self.pods(waits) {
            let fellows = |it: &Manifest| it == pod || gang(pod).is_some() && gang(it) == gang(pod);
            let running = self.running(team(pod)).into_iter().filter(|it| fellows(it)).count();
            let needed = self.min_member(pod).saturating_sub(running).max(1) as i64;
            let slots = |node: &Manifest| {
                self.free(node.name(), |it| it.node_name().is_some() || !fellows(it)).max(0)
                    / gpus(pod)
            };
            let held = sum(&self.nominated(|it| team(it) == team(pod) && !fellows(it)));
            let fits = self.0.list(Kind::Node).map(slots).sum::<i64>() >= needed
                && self.pods(|it| waits(it) && fellows(it)).len() as i64 >= needed
                && self.used(team(pod)) + held + needed * gpus(pod) <= self.limit(team(pod));
            assert!(!fits, "{} fits, and waits: {:?}", pod.name(), pod.condition("PodScheduled"));
        }
    }
}
