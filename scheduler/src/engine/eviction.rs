//! Carries out preemptions, and holds room for nominated pods.

use std::sync::Arc;

use berth_crds::resolved::ExtensionPoint;

use super::{Effect, Engine, Errand, Nomination, Note, Outcome, queue::State};
use crate::{Change, ObjectKey, Pod, Symbol, preemption::Candidate};

impl Engine {
    /// Evicts the victims of a pod that has just been parked and nominated.
    pub(super) fn preempt(&mut self, pod: &Arc<Pod>, plan: &Candidate) {
        let node = self.cluster.node(plan.node()).name.clone();
        self.metrics.preemption_victims.observe(plan.victims().len() as f64);

        // Lesser pods that counted on this node may no longer fit, and must look again.
        let lesser = self
            .cluster
            .nominated_to(&node)
            .iter()
            .filter(|other| other.priority() < pod.priority());
        for other in lesser.cloned().collect::<Vec<_>>() {
            let nomination = self.renominate(&other, Nomination::Clear);
            self.effects.push_back(Effect::SetStatus {
                pod: other.clone(),
                condition: None,
                nomination,
            });
            self.wake(&other);
        }

        let (unbound, mut running): (Vec<_>, Vec<_>) = plan
            .victims()
            .iter()
            .partition(|victim| self.flights.is_at(&victim.key, ExtensionPoint::Permit));
        running.retain(|victim| !(victim.terminating && victim.preempted));
        let now = self.now;
        if let Some(entry) = self.entry_of(pod) {
            entry.awaited_victims = running.len();
            entry.contest.count_preemption(now);
        }
        for victim in running {
            self.cluster.draws.record(victim, &self.cluster.objects, now);
            self.victims.entry(victim.key.clone()).or_default().push(pod.clone());
            let ticket =
                self.issue(Errand::Evict { victim: victim.key.clone(), preemptor: pod.clone() });
            self.effects.push_back(Effect::Evict {
                ticket,
                victim: victim.clone(),
                preemptor: pod.clone(),
                node: node.clone(),
            });
        }
        for victim in unbound {
            let note = Note::normal(
                victim,
                "Preempted",
                "Preempting",
                format!("Preempted by pod {} on node {node}", pod.uid),
            );
            self.effects.push_back(Effect::Record(Note {
                profile: pod.shape.scheduler_name.clone(),
                ..note
            }));
            self.turn_away(&victim.key);
        }
    }

    /// Success needs no action: the watch will show the victim leaving.
    pub(super) fn eviction_ended(
        &mut self,
        victim: &ObjectKey,
        preemptor: &Arc<Pod>,
        outcome: Outcome,
    ) {
        if matches!(outcome, Outcome::Done | Outcome::Gone) {
            return;
        }
        self.victims.retain(|key, waiting| {
            waiting.retain(|pod| key != victim || pod.key != preemptor.key);
            !waiting.is_empty()
        });
        if self.entry_of(preemptor).is_none_or(|entry| entry.awaited_victims == 0) {
            return;
        }
        let now = self.now;
        let Some(scheduler) = self.scheduler_of(preemptor) else { return };
        scheduler.queue.count_failure(&preemptor.key, now, false);
        let Some(entry) = scheduler.queue.get_mut(&preemptor.key) else { return };
        entry.awaited_victims = 0;
        let backoff = State::Backoff { until: entry.backoff_ends(), rank: 0, after_error: true };
        scheduler.move_to(&preemptor.key, backoff, "ForceActivate");
    }

    /// A pod is gone, or is terminating as a victim.
    pub(super) fn victim_is_leaving(&mut self, victim: &ObjectKey) {
        for preemptor in self.victims.remove(victim).unwrap_or_default() {
            let Some(entry) = self.entry_of(&preemptor).filter(|entry| entry.awaited_victims > 0)
            else {
                continue;
            };
            entry.awaited_victims -= 1;
            if entry.cured_meanwhile {
                self.wake(&preemptor);
            }
        }
    }

    fn wake(&mut self, pod: &Pod) {
        if let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) {
            scheduler.wake(&pod.key, self.cluster.view(), self.now, "AssignedPodDelete");
        }
    }

    /// Changes a pod's nomination, and returns what must be written for its status to say the same.
    pub(super) fn renominate(&mut self, pod: &Arc<Pod>, nomination: Nomination) -> Nomination {
        let wanted = match &nomination {
            Nomination::Keep => return nomination,
            Nomination::Set(node) => Some(node.clone()),
            Nomination::Clear => None,
        };
        let Some(entry) = self.entry_of(pod) else { return Nomination::Keep };
        if entry.written_nomination.as_ref().unwrap_or(&entry.pod.nominated_node) == &wanted {
            self.hold_room(pod, wanted);
            return Nomination::Keep;
        }
        entry.written_nomination = Some(wanted.clone());
        self.hold_room(pod, wanted);
        nomination
    }

    /// Holds room for a pod on a node, or with `None` on none, and frees what was held before.
    pub(super) fn hold_room(&mut self, pod: &Arc<Pod>, node: Option<Symbol>) {
        let Some(entry) = self.entry_of(pod).filter(|entry| entry.nominated != node) else {
            return;
        };
        let (before, pod) =
            (std::mem::replace(&mut entry.nominated, node.clone()), entry.pod.clone());
        if let Some(node) = node {
            self.cluster.nominate(&node, pod.clone());
            self.changes += 1;
        }
        if let Some(before) = before {
            self.cluster.withdraw_nomination(&before, &pod);
            if let Some(node) = self.cluster.id(&before) {
                self.announce(&Change::PodRemoved { node, pod: &pod });
            }
        }
    }

    /// Ends a pod's nomination because it goes to `node`, or away. Room that it now takes up itself
    /// is not announced as free.
    pub(super) fn use_nomination(&mut self, pod: &Arc<Pod>, node: Option<&Symbol>) {
        match self
            .entry_of(pod)
            .and_then(|entry| entry.nominated.take_if(|held| Some(&*held) == node))
        {
            Some(held) => self.cluster.withdraw_nomination(&held, pod),
            None => self.hold_room(pod, None),
        }
    }
}
