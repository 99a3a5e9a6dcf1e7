//! Evicts a preemptor's victims, and keeps it waiting until they are leaving.

mod justification;

use std::{sync::Arc, time::Duration};

use self::justification::Justification;
use crate::{
    Behavior, Effect, Nomination, Note, ObjectKey, Outcome, Pod, Symbol, binding::Binding,
    intern::Map, io::Purpose, preemption::Candidate, queue::PodState, state::State,
};

/// The name under which metrics count a pod that is woken here.
const WAKE_EVENT: &str = "AssignedPodDelete";

#[derive(Default)]
pub(crate) struct Evictions {
    /// For each victim that is not yet seen to be leaving, the pods that wait for that.
    preemptors: Map<ObjectKey, Vec<Arc<Pod>>>,
    /// What the victims of quotas are told once their eviction has succeeded.
    justifications: Map<ObjectKey, Justification>,
}

impl Evictions {
    /// Evicts the victims of a pod that has just been marked unschedulable and nominated.
    pub(crate) fn start(
        &mut self,
        pod: &Arc<Pod>,
        candidate: &Candidate,
        binding: &mut Binding,
        state: &mut State,
    ) {
        let node = state.cluster.node(candidate.node()).name.clone();
        state.metrics.preemption_victims.observe(candidate.all_victims().len() as f64);
        clear_lower_nominations(pod, &node, state);

        let release = state.cluster.view().release();
        let (waiting, mut running): (Vec<_>, Vec<_>) = candidate
            .all_victims()
            .iter()
            .partition(|victim| binding.can_be_called_off(&victim.key, release));
        // A member of a quota takes the room of a pod that leaves anyway, and has no right against it.
        let is_in_quota = state.cluster.quota_of(pod).is_some();
        running.retain(|victim| !(victim.terminating && (victim.preempted || is_in_quota)));
        if let Some(entry) = state.schedulers.entry_mut(pod) {
            entry.awaited_victims = running.len();
            entry.preemption_backoff.count_preemption(state.now);
        }
        for victim in running {
            self.preemptors.entry(victim.key.clone()).or_default().push(pod.clone());
            if is_in_quota && state.cluster.quotas.is_leaving(victim) {
                continue;
            }
            state.cluster.disruptions.record(victim, &state.cluster.objects, state.now);
            let justification = Justification::new(victim, pod, candidate, &state.cluster);
            self.justifications.extend(justification.map(|it| (victim.key.clone(), it)));
            set_evicted(&victim.key, true, state);
            let purpose = Purpose::Evict { victim: victim.key.clone(), preemptor: pod.clone() };
            let (victim, preemptor, node) = (victim.clone(), pod.clone(), node.clone());
            state.outbox.request(purpose, |ticket| Effect::Evict {
                ticket,
                victim,
                preemptor,
                node,
            });
        }
        // These are not bound yet, so they need not be deleted.
        let in_memory = release.has(Behavior::RequeuesVictimsAtPreBind);
        let suffix = if in_memory { " (in kube-scheduler memory)." } else { "" };
        let is_explained =
            state.schedulers.of(pod).is_some_and(|it| it.framework.profile.explain.advice);
        for victim in waiting {
            let mut message = format!("Preempted by pod {} on node {node}{suffix}", pod.uid);
            if is_explained {
                message = format!(
                    "{}. {}",
                    message.trim_end_matches('.'),
                    Note::who_needed_room(victim, pod)
                );
            }
            let note = Note::normal(victim, "Preempted", "Preempting", message);
            state.outbox.record(Note { profile: pod.shape.scheduler_name.clone(), ..note });
            binding.preempt(&victim.key, state);
        }
    }

    /// Success needs no action: the watch will show the victim leaving.
    pub(crate) fn answered(
        &mut self,
        victim: &ObjectKey,
        preemptor: &Arc<Pod>,
        outcome: &Outcome,
        state: &mut State,
    ) {
        if let Some(it) = self.justifications.remove(victim).filter(|_| *outcome == Outcome::Done) {
            it.record(state);
        }
        let cause = match outcome {
            Outcome::Done | Outcome::Gone => return,
            Outcome::Conflict => "conflict",
            Outcome::Failed(cause) => cause,
        };
        if let Some(node) = state.pods.get(victim).and_then(|known| known.node.as_ref()) {
            state.cluster.record_failed_eviction(victim, state.now);
            // The server's words name the victim, of which another namespace must learn nothing.
            let message = if victim.namespace == preemptor.key.namespace {
                format!("Evicting pod {} from node {node} failed: {cause}", victim.name)
            } else {
                format!("Evicting a pod of another namespace from node {node} failed.")
            };
            state.outbox.record(Note::warning(preemptor, "FailedPreemption", message));
        }
        set_evicted(victim, false, state);
        state.revisions.decisions += u64::from(!state.cluster.quotas.is_empty());
        let mut waiting = self.preemptors.remove(victim).unwrap_or_default();
        // Members of quotas have sent no request of their own for a victim that seemed to be leaving.
        let is_let_down =
            |pod: &mut Arc<Pod>| pod.key != preemptor.key && state.cluster.quota_of(pod).is_some();
        for pod in Vec::from_iter(waiting.extract_if(.., is_let_down)).iter().chain([preemptor]) {
            Self::back_off(pod, state);
        }
        waiting.retain(|pod| pod.key != preemptor.key);
        self.preemptors.extend((!waiting.is_empty()).then(|| (victim.clone(), waiting)));
    }

    /// Has a pod choose victims again, after its backoff.
    fn back_off(preemptor: &Pod, state: &mut State) {
        if state.schedulers.entry(preemptor).is_none_or(|entry| entry.awaited_victims == 0) {
            return;
        }
        let Some(scheduler) = state.schedulers.of_mut(preemptor) else { return };
        scheduler.queue.count_failure(&preemptor.key, state.now, false, Duration::ZERO);
        let Some(entry) = scheduler.queue.get_mut(&preemptor.key) else { return };
        entry.awaited_victims = 0;
        let backoff = PodState::FullBackoff { until: entry.backoff_ends() };
        scheduler.move_to(&preemptor.key, backoff, "ForceActivate");
    }

    /// A pod is gone, or is terminating as a victim.
    pub(crate) fn note_leaving(&mut self, victim: &ObjectKey, state: &mut State) {
        state.cluster.failed_evictions.forget(victim);
        set_evicted(victim, false, state);
        for preemptor in self.preemptors.remove(victim).unwrap_or_default() {
            let entry = state.schedulers.entry_mut(&preemptor);
            let Some(entry) = entry.filter(|entry| entry.awaited_victims > 0) else { continue };
            entry.awaited_victims -= 1;
            if entry.woken_meanwhile {
                state.wake(&preemptor, WAKE_EVENT);
            }
        }
    }

    /// Forgets the evictions under way, whose answers will be ignored.
    pub(crate) fn stand_by(&mut self, state: &mut State) {
        std::mem::take(self).preemptors.keys().for_each(|it| set_evicted(it, false, state));
    }
}

fn set_evicted(victim: &ObjectKey, is_evicted: bool, state: &mut State) {
    let placed = state.pods.get(victim).and_then(|known| Some((&known.pod, known.node.as_ref()?)));
    state.cluster.set_evicted(victim, placed, is_evicted);
}

/// Pods of lower priority that counted on the node may no longer fit there, and must look again.
fn clear_lower_nominations(preemptor: &Pod, node: &Symbol, state: &mut State) {
    let nominated = state.cluster.nominated_to(node).iter();
    let lower = nominated
        .filter(|other| other.placeholder.is_none() && state.cluster.outranks(preemptor, other));
    for pod in lower.cloned().collect::<Vec<_>>() {
        let nomination = state.renominate(&pod, Nomination::Clear);
        state.outbox.push(Effect::SetStatus { pod: pod.clone(), condition: None, nomination });
        state.wake(&pod, WAKE_EVENT);
    }
}
