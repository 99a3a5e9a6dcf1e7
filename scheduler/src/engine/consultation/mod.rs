//! Suspends an attempt while an extender is asked, and resumes it.
//!
//! ```text
//!            ┌──► in line ──┐
//! its turn ──┴─► the cycle ◄┴── replied ◄── calling
//!                 │ │ └─── a question ─────────▲
//!                 │ └─► placed
//!                 └───► refused, or an error
//! ```
//!
//! A suspended pod holds no room and stands in no queue, and other pods are tried meanwhile.

mod gangs;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use rand::Rng;

use super::{
    Effect, Engine, Errand,
    attempt::Failure,
    lanes::{AttemptId, Claim, Lanes, Place},
    queue::State,
};
use crate::{
    Change, Kind, Object, ObjectKey, Pod, Symbol, Time,
    extender::{Call, Extender, Question, Reply},
    framework::{Decision, Opinion, Probe, Refusal, Step, Transcript, Turn},
    intern::Map,
};

/// An attempt in which extenders have a say.
struct Consultation {
    id: AttemptId,
    transcript: Transcript,
    /// For a gang's member, the node on which a trial would start it. Then nothing is decided here.
    seat: Option<Symbol>,
    /// How many changes there had been when it first called an extender.
    changes_before: u64,
    /// Whether its own pod has been edited since.
    was_edited: bool,
    /// The time spent on it so far, calls included.
    took: Duration,
}

enum Wait {
    InLine(Place),
    /// For the extender at this place in the transcript, since this time.
    Reply(usize, Question, Time),
    /// For the next step, which alone may decide. An error ends the attempt then.
    Step(Result<(), String>),
}

#[derive(Default)]
pub(super) struct Consultations {
    suspended: Map<ObjectKey, (Consultation, Wait)>,
    /// Those that wait for the next step.
    replied: VecDeque<ObjectKey>,
    pub(super) lanes: Lanes,
    /// Parked pods in whose way an extender stood.
    refused: BTreeSet<ObjectKey>,
    /// Those of them for which a change has come already.
    overdue: Vec<ObjectKey>,
    changes: u64,
    /// Of gangs' members.
    pub(super) opinions: Map<ObjectKey, Opinion>,
    /// For each opinion, how many changes there had been when it was first asked for.
    canvassed_at: Map<ObjectKey, u64>,
}

impl Consultations {
    /// Forgets a pod that leaves its queue.
    pub(super) fn forget(&mut self, key: &ObjectKey) {
        self.refused.remove(key);
        if self.suspended.is_empty() && self.opinions.is_empty() {
            return;
        }
        self.opinions.remove(key);
        self.canvassed_at.remove(key);
        let Some((consultation, wait)) = self.suspended.remove(key) else { return };
        match wait {
            // The extender is busy until it replies, although nobody will listen.
            Wait::Reply(..) => return,
            Wait::InLine(place) => self.lanes.leave_line(&place),
            Wait::Step(_) => self.replied.retain(|other| other != key),
        }
        self.lanes.release(consultation.id);
    }
}

fn lane_of(extender: &Extender) -> Symbol {
    extender.url_prefix.as_str().into()
}

impl Engine {
    /// Takes over the turn of a pod that extenders look after.
    pub(super) fn consult(&mut self, pod: &Arc<Pod>, transcript: Transcript) {
        self.consultations.forget(&pod.key);
        let consultation = self.open_consultation(pod, transcript);
        self.advance(pod, consultation);
    }

    fn open_consultation(&mut self, pod: &Pod, transcript: Transcript) -> Consultation {
        self.serial += 1;
        self.consultations.refused.remove(&pod.key);
        Consultation {
            seat: None,
            id: self.serial,
            transcript,
            changes_before: 0,
            was_edited: false,
            took: Duration::ZERO,
        }
    }

    /// Goes on with an attempt that has its reply, or whose extender has become free. Returns whether
    /// there was one.
    pub(super) fn resume_consultation(&mut self) -> bool {
        while let Some(key) = self.consultations.overdue.pop() {
            self.retry_after_backoff(&key);
        }
        self.consultations.lanes.release_bound(|pod| self.flights.is_binding(&pod.key));
        let next = self.consultations.replied.pop_front().or_else(|| self.next_in_line());
        let Some(key) = next else { return false };
        let Some((consultation, wait)) = self.consultations.suspended.remove(&key) else {
            return false;
        };
        if let Wait::InLine(place) = &wait {
            self.consultations.lanes.leave_line(place);
        }
        match (self.pods.get(&key).map(|tracked| tracked.pod.clone()), wait) {
            (Some(pod), Wait::Step(Err(message))) => {
                self.consultations.lanes.release(consultation.id);
                self.give_up_consulting(&pod, &consultation, message);
            }
            (Some(pod), _) => self.advance(&pod, consultation),
            (None, _) => self.consultations.lanes.release(consultation.id),
        }
        true
    }

    /// Pods in line came before those in the queues, and give way only to a higher priority.
    fn next_in_line(&self) -> Option<ObjectKey> {
        let (claim, pod) = self.consultations.lanes.heads().max_by_key(|(claim, pod)| {
            let last_turn = self.schedulers.get(&claim.scheduler).map(|it| it.last_turn);
            (claim.is_under_way, pod.priority(), Reverse(last_turn))
        })?;
        let mut rivals = self.schedulers.occupied().filter_map(|scheduler| scheduler.queue.head());
        let gives_way = !claim.is_under_way
            && rivals.any(|(rival, is_active)| is_active && rival.priority() > pod.priority());
        (!gives_way).then(|| pod.key.clone())
    }

    /// Runs the cycle on what has been heard so far, and acts on how far it gets.
    fn advance(&mut self, pod: &Arc<Pod>, mut consultation: Consultation) {
        if let Some(seat) = consultation.seat.clone() {
            return self.go_on_canvassing(pod, consultation, &seat);
        }
        let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) else { return };
        self.attempts += 1;
        scheduler.last_turn = self.attempts;
        let turn = Turn {
            pod,
            nominated: scheduler.queue.get(&pod.key).and_then(|entry| entry.nominated.as_ref()),
            now: self.now,
            random: self.random.next_u64(),
            probe: &Probe::default(),
        };
        let read_stopwatch = || self.stopwatch.map(|read| read()).unwrap_or_default();
        let began = read_stopwatch();
        let step = match self.cluster.node_count() {
            0 => Ok(Step::Outdated),
            _ => scheduler.framework.decide_with(&self.cluster, &turn, &consultation.transcript),
        };
        consultation.took += read_stopwatch().saturating_sub(began);
        let (id, took) = (consultation.id, consultation.took);
        if let Ok(Step::Decided(_)) = step {
            self.metrics.observe_decision(took, &[], &scheduler.framework);
        }

        match step {
            Ok(Step::Ask(at, question)) => return self.ask(pod, consultation, at, question),
            Ok(Step::Decided(Decision::Place(node))) => {
                let binder = scheduler.framework.binder_for(pod).map(|it| lane_of(it));
                self.consultations.lanes.hold_while_binding(id, pod, binder);
                return self.assume(pod, &self.cluster.node(node).name.clone(), took);
            }
            Ok(Step::Decided(Decision::Refuse(refusal))) => {
                self.refuse_after(pod, refusal, &consultation)
            }
            Ok(Step::Outdated) => {
                scheduler.line_up(&pod.key, self.cluster.view(), self.now, false, "ForceActivate")
            }
            Err(message) => self.fail(pod, Failure::error(message), took),
        }
        self.consultations.lanes.release(id);
    }

    /// Calls an extender, or puts the pod in line for it. The question is then worked out afresh.
    fn ask(&mut self, pod: &Arc<Pod>, mut asking: Consultation, at: usize, question: Question) {
        let rank = self.scheduler_of(pod).map_or(0, |it| it.framework.plugins.rank(pod));
        let Consultations { lanes, changes, .. } = &mut self.consultations;
        let extender = asking.transcript.extenders[at].clone();
        let claim = Claim {
            scheduler: pod.shape.scheduler_name.clone(),
            extender: lane_of(&extender),
            needs: asking.transcript.extenders.iter().map(|it| lane_of(it)).collect(),
            is_under_way: lanes.is_under_way(asking.id),
        };
        if !claim.is_under_way {
            (asking.changes_before, asking.was_edited) = (*changes, false);
        }
        let wait = match lanes.enter(asking.id, claim, pod, rank) {
            Ok(()) => {
                let ticket = self.issue(Errand::Consult { pod: pod.key.clone(), id: asking.id });
                let call = Call { extender, pod: pod.clone(), question: question.clone() };
                self.effects.push_back(Effect::Consult { ticket, call });
                Wait::Reply(at, question, self.now)
            }
            Err(place) => Wait::InLine(place),
        };
        self.consultations.suspended.insert(pod.key.clone(), (asking, wait));
    }

    pub(super) fn hear(&mut self, key: &ObjectKey, id: AttemptId, reply: Result<Reply, String>) {
        let Consultations { suspended, replied, lanes, .. } = &mut self.consultations;
        let Some((consultation, wait)) = suspended.get_mut(key).filter(|(it, _)| it.id == id)
        else {
            return lanes.release(id);
        };
        if let Wait::Reply(at, question, since) = std::mem::replace(wait, Wait::Step(Ok(()))) {
            consultation.took += self.now.since(since);
            *wait = Wait::Step(consultation.transcript.hear(at, question, reply));
        }
        replied.push_back(key.clone());
    }

    fn refuse_after(&mut self, pod: &Arc<Pod>, refusal: Refusal, consultation: &Consultation) {
        let Consultation { transcript, changes_before, was_edited, took, .. } = consultation;
        let is_up_to_extenders = transcript.has_objections() && refusal.preemption.is_none();
        let may_be_cured = *was_edited || *changes_before != self.consultations.changes;
        self.refuse(pod, refusal, *took);
        if is_up_to_extenders && (may_be_cured || transcript.has_fault()) {
            self.retry_after_backoff(&pod.key);
        } else if is_up_to_extenders {
            self.consultations.refused.insert(pod.key.clone());
        }
    }

    /// A PodGroup does not count: its status is written here after each attempt.
    pub(super) fn note_change_for_extenders(&mut self, change: &Change<'_>) {
        if !matches!(change, Change::Object { kind: Kind::PodGroup, .. }) {
            self.stir_extenders();
        }
    }

    /// An object is about to be applied. Extenders may read any part of it, such as annotations.
    pub(super) fn note_object_for_extenders(&mut self, object: &Object) {
        match object.as_pod() {
            Some(pod) => self.stir_extenders_for(pod),
            None if object.kind() == Kind::PodGroup => {}
            None => self.stir_extenders(),
        }
    }

    fn stir_extenders(&mut self) {
        self.consultations.changes += 1;
        while let Some(key) = self.consultations.refused.pop_first() {
            self.retry_after_backoff(&key);
        }
    }

    /// A pending pod matters to itself alone, and not by the status that it was given here.
    fn stir_extenders_for(&mut self, pod: &Pod) {
        let Consultations { suspended, refused, .. } = &mut self.consultations;
        if suspended.is_empty() && refused.is_empty() {
            return;
        } else if pod.node_name.is_some() {
            return self.stir_extenders();
        }
        let is_edit = self.pods.get(&pod.key).is_some_and(|old| {
            !old.pod.schedules_like(pod)
                || old.pod.unscheduled == pod.unscheduled
                    && old.pod.nominated_node == pod.nominated_node
        });
        if let Some((consultation, _)) = suspended.get_mut(&pod.key) {
            consultation.was_edited |= is_edit;
        } else if is_edit && refused.remove(&pod.key) {
            self.retry_after_backoff(&pod.key);
        }
    }

    /// The backoff is never cut short for a change that is only perhaps a cure: an extender that
    /// writes to a node as it answers would be called without pause. A plugin's hint still wakes the
    /// pod at once.
    fn retry_after_backoff(&mut self, key: &ObjectKey) {
        let Some(pod) = self.pods.get(key).map(|tracked| tracked.pod.clone()) else { return };
        let Some(queue) = self.scheduler_of(&pod).map(|it| &mut it.queue) else { return };
        let Some(entry) = queue.get(key).filter(|entry| entry.awaited_victims == 0) else { return };
        if let State::Parked { until, plugins, gated: false } = entry.state().clone() {
            let until = until.min(entry.backoff_ends());
            queue.move_to(key, State::Parked { until, plugins, gated: false });
        }
    }

    /// Ends the suspended attempts of a profile whose extenders may be about to change.
    pub(super) fn recall_consultations(&mut self, name: &Symbol) {
        let Some(scheduler) = self.schedulers.get_mut(name) else { return };
        for key in scheduler.queue.keys() {
            let was_suspended = self.consultations.suspended.contains_key(&key);
            self.consultations.forget(&key);
            if was_suspended {
                scheduler.line_up(&key, self.cluster.view(), self.now, false, "ForceActivate");
            }
        }
    }
}
