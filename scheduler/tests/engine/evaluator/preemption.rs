//! Preemption, with every node examined.

use std::cmp::Reverse;

use berth_scheduler::ObjectKey;

use super::{Decision, Evaluator, Refusal, key_of, model::Pod};

#[derive(Debug, PartialEq)]
pub(crate) struct Plan {
    pub(crate) node: String,
    /// The victims that are not already leaving as victims, sorted.
    pub(crate) evictions: Vec<ObjectKey>,
}

struct Candidate<'a> {
    node: usize,
    /// The most important first.
    victims: Vec<&'a Pod>,
    violations: usize,
    refusals: usize,
}

/// Generated pods have start times, all distinct and written alike, so their text orders them.
fn importance(pod: &Pod) -> (Reverse<i64>, &str) {
    (Reverse(pod.spec.priority), &pod.status.start_time)
}

impl Candidate<'_> {
    fn harm(&self) -> impl Ord {
        let sum: i64 = self.victims.iter().map(|victim| victim.spec.priority + (1 << 31)).sum();
        let dearest = self.victims[0];
        let started = Reverse(&dearest.status.start_time);
        (self.refusals, self.violations, dearest.spec.priority, sum, self.victims.len(), started)
    }
}

impl Evaluator {
    /// `refusals` holds one for each node.
    pub(super) fn preempt(&self, pod: &Pod, refusals: &[Refusal]) -> Decision {
        let message = self.summary(refusals.iter().flat_map(|refusal| &refusal.reasons));
        let refuse = |remark: &str, keeps_nomination| Decision::Refuse {
            message: format!("{message} preemption: {remark}"),
            keeps_nomination,
        };
        let awaits_victims = |node: usize| {
            self.name(node) == pod.status.nominated_node_name
                && refusals[node].resolvable
                && self.lesser_pods(pod, node).iter().any(|other| other.is_leaving_as_victim())
        };
        if pod.spec.preemption_policy == "Never" {
            return refuse("not eligible due to preemptionPolicy=Never.", true);
        }
        if (0..self.nodes.len()).any(awaits_victims) {
            return refuse("not eligible due to a terminating pod on the nominated node.", true);
        }

        let (mut candidates, mut reasons) = (Vec::new(), Vec::new());
        for (node, refusal) in refusals.iter().enumerate() {
            let lesser = self.lesser_pods(pod, node);
            if !refusal.resolvable {
                reasons.push("Preemption is not helpful for scheduling".into());
            } else if lesser.is_empty() {
                reasons.push("No preemption victims found for incoming pod".into());
            } else if let Err(refusal) = self.fits(pod, node, &lesser) {
                let freed: Vec<_> = lesser.iter().flat_map(|it| it.host_ports()).collect();
                let theirs = self.fits_with_ports(pod, node, &lesser, &freed).err();
                reasons.extend(theirs.unwrap_or(refusal).reasons);
            } else {
                candidates.push(self.reprieve(pod, node, lesser));
            }
        }
        let Some(least) = candidates.iter().map(Candidate::harm).min() else {
            return refuse(&self.summary(reasons.iter()), false);
        };
        let plan = |candidate: &Candidate<'_>| {
            let running = candidate.victims.iter().filter(|victim| !victim.is_leaving_as_victim());
            let mut evictions: Vec<_> = running.map(|victim| key_of(victim)).collect();
            evictions.sort();
            let node = self.name(candidate.node);
            let mut remarks = Vec::new();
            if self.minor >= 37 {
                let count = candidate.victims.len();
                remarks.push(format!(
                    " preemption: found a potential placement for pod on node {node}, preempting {count} victims"
                ));
            }
            if candidate.refusals > 0 {
                remarks.push(format!(
                    " preemption: an eviction on node {node} has failed, and no other node can be freed."
                ));
            }
            let remark = remarks.join(",");
            (Plan { node: node.into(), evictions }, remark)
        };
        Decision::Preempt(
            candidates.iter().filter(|it| it.harm() == least).map(plan).collect(),
            message,
        )
    }

    /// The most important first.
    fn lesser_pods(&self, pod: &Pod, node: usize) -> Vec<&Pod> {
        let mut pods: Vec<_> =
            self.placed[node].iter().filter(|it| it.spec.priority < pod.spec.priority).collect();
        pods.sort_by_key(|pod| importance(pod));
        pods
    }

    fn reprieve<'a>(&self, pod: &Pod, node: usize, mut victims: Vec<&'a Pod>) -> Candidate<'a> {
        let mut allowed: Vec<_> =
            self.budgets.iter().map(|it| it.status.disruptions_allowed).collect();
        let (violating, others): (Vec<&Pod>, Vec<&Pod>) = victims.iter().partition(|victim| {
            let mut violates = false;
            for (budget, allowed) in self.budgets.iter().zip(&mut allowed) {
                let (selector, labels) = (&budget.spec.selector, &victim.metadata.labels);
                // Unlike kube-scheduler's, an empty selector covers the whole namespace.
                let selects = selector.is_empty() || !labels.is_empty() && selector.matches(labels);
                if selects && budget.metadata.namespace == victim.metadata.namespace {
                    *allowed -= 1;
                    violates |= *allowed < 0;
                }
            }
            violates
        });
        let mut violations = 0;
        let mut in_turn: Vec<_> = violating.iter().chain(&others).enumerate().collect();
        in_turn.sort_by_key(|(_, victim)| Reverse(self.refused_evictions_of(victim)));
        for (turn, spared) in in_turn {
            let rest: Vec<_> =
                victims.iter().copied().filter(|it| !std::ptr::eq(*it, *spared)).collect();
            if self.fits(pod, node, &rest).is_ok() {
                victims = rest;
            } else if turn < violating.len() {
                violations += 1;
            }
        }
        let refusals = victims.iter().map(|victim| self.refused_evictions_of(victim)).sum();
        Candidate { node, victims, violations, refusals }
    }

    fn refused_evictions_of(&self, pod: &Pod) -> usize {
        let refused = self.refused_evictions.get(&key_of(pod));
        refused.filter(|_| !pod.is_leaving_as_victim()).copied().unwrap_or(0)
    }
}
