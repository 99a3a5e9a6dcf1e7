//! Suspends an attempt while an extender is asked, and gives it another turn with the reply.
//!
//! ```text
//!                  ┌──────────── in line ◄──┐
//!                  ▼                        │ the extender is locked
//! the queue ──► a turn ──► a plan to call ──┤
//!                ▲ │                        ▼
//!                │ └─► any other plan     calling
//!                └─────── replied ◄─────────┘
//! ```
//!
//! A session lasts from an attempt's first question to its decision. Its pod holds no room and is in
//! flight in its queue, and other pods are tried meanwhile.

mod locks;

use std::{cmp::Reverse, collections::VecDeque, sync::Arc, time::Duration};

use self::locks::{LockRequest, Locks, Position, SessionId};
use crate::{
    Effect, ObjectKey, Pod, Symbol, Time,
    cluster::Claimant,
    extender::{Call, Extender, Reply},
    framework::{Ask, ExtenderError, Replies},
    intern::Map,
    io::Purpose,
    planner::{Resumption, Turn},
    queue::Entry,
    state::State,
};

#[derive(Default)]
pub(crate) struct Extenders {
    sessions: Map<ObjectKey, Session>,
    /// The sessions that have their replies, in the order in which those came.
    replied: VecDeque<ObjectKey>,
    locks: Locks,
    opened: SessionId,
}

struct Session {
    id: SessionId,
    phase: Phase,
    /// The revision of objects at its first call.
    since: u64,
    /// Whether its own pod has been edited since.
    was_edited: bool,
    /// The time spent on the attempt so far, calls included.
    took: Duration,
}

enum Phase {
    InLine(Replies, Position),
    /// Since this time.
    Calling(Replies, Ask, Time),
    /// It waits for the next step, since only that may decide.
    Replied(Result<Replies, ExtenderError>),
    /// A planner has its replies.
    InTurn,
}

/// Profiles that name the same URL share an extender, and its lock.
fn lock_name(extender: &Extender) -> Symbol {
    extender.url_prefix.as_str().into()
}

impl Extenders {
    /// Calls an extender, or puts the pod in line for it. The question is then worked out afresh,
    /// since the cluster will have changed.
    pub(crate) fn call(
        &mut self,
        pod: &Arc<Pod>,
        replies: Replies,
        ask: Ask,
        took: Duration,
        state: &mut State,
    ) {
        let session = self.sessions.entry(pod.key.clone()).or_insert_with(|| {
            self.opened += 1;
            Session { id: self.opened, phase: Phase::InTurn, since: 0, was_edited: false, took }
        });
        let extender = replies.extenders()[ask.extender].clone();
        let request = LockRequest {
            scheduler: pod.shape.scheduler_name.clone(),
            quota: state.cluster.quota_of(pod),
            extender: lock_name(&extender),
            needs: replies.extenders().iter().map(|it| lock_name(it)).collect(),
            has_called: self.locks.has_called(session.id),
        };
        if !request.has_called {
            (session.since, session.was_edited) = (state.revisions.objects, false);
        }
        let rank = state.schedulers.of(pod).map_or(0, |it| it.framework.plugins.rank(pod));
        let stamp = state.schedulers.entry(pod).map_or(u64::MAX, Entry::stamp);
        session.took = took;
        session.phase = match self.locks.acquire(session.id, request, pod, (Reverse(rank), stamp)) {
            Ok(()) => {
                let purpose = Purpose::Extender { pod: pod.key.clone(), session: session.id };
                let call = Call { extender, pod: pod.clone(), question: ask.question.clone() };
                state.outbox.request(purpose, |ticket| Effect::Consult { ticket, call });
                Phase::Calling(replies, ask, state.now)
            }
            Err(position) => Phase::InLine(replies, position),
        };
    }

    pub(crate) fn replied(
        &mut self,
        pod: &ObjectKey,
        id: SessionId,
        reply: Result<Reply, String>,
        now: Time,
    ) {
        let Some(session) = self.sessions.get_mut(pod).filter(|session| session.id == id) else {
            return self.locks.release(id);
        };
        session.phase = match std::mem::replace(&mut session.phase, Phase::InTurn) {
            Phase::Calling(mut replies, ask, since) => {
                session.took += now.since(since);
                self.replied.push_back(pod.clone());
                let recorded = replies.record(ask, reply.map_err(ExtenderError::Call));
                Phase::Replied(recorded.map(|()| replies))
            }
            other => other,
        };
    }

    /// The turn of an attempt that has its reply, or whose extender has become free. The caller must
    /// [end](Self::end_turn) it.
    pub(crate) fn next_turn(
        &mut self,
        state: &State,
        is_binding: impl Fn(&Pod) -> bool,
    ) -> Option<Turn> {
        self.locks.release_bound(state.now, is_binding);
        let key = self.replied.pop_front().or_else(|| self.next_in_line(state))?;
        let (session, pod) = (self.sessions.get_mut(&key)?, state.pods.latest(&key)?.clone());
        let replies = match std::mem::replace(&mut session.phase, Phase::InTurn) {
            Phase::InLine(replies, position) => {
                self.locks.leave_line(&position);
                Ok(replies)
            }
            Phase::Replied(replies) => replies,
            Phase::Calling(..) | Phase::InTurn => return None,
        };
        let has_changed = session.was_edited || session.since != state.revisions.objects;
        let resumed = Some(Box::new(Resumption { replies, has_changed }));
        Some(Turn { resumed, took: session.took, ..Turn::new(pod) })
    }

    /// Pods in line came before those in the queues, and give way only to a higher priority.
    fn next_in_line(&self, state: &State) -> Option<ObjectKey> {
        let (request, pod) = self.locks.heads().max_by_key(|(request, pod)| {
            let scheduler = state.schedulers.of(pod);
            let claimant =
                scheduler.and_then(|it| Claimant::of(pod, &it.framework.profile, &state.cluster));
            let order = &state.schedulers.fair_share;
            let standing = claimant.map(|it| (it.standing(), order.last_served(it.quota)));
            let last_turn = scheduler.map(|it| it.queue.last_turn);
            (request.has_called, Reverse(standing), pod.priority(), Reverse(last_turn))
        })?;
        let rival = state.schedulers.next().filter(|head| head.is_active && !request.has_called);
        // The next pod of a quota joins its line first, or the first quota in line would keep the turn.
        let gives_way = rival.is_some_and(|head| {
            head.pod.priority() > pod.priority() || state.cluster.quota_of(head.pod).is_some()
        });
        (!gives_way).then(|| pod.key.clone())
    }

    /// Closes a pod's session, unless its turn led to another call. If the pod is now being bound,
    /// it keeps its extenders until that is answered, since they learn of it only then.
    pub(crate) fn end_turn(&mut self, pod: &Arc<Pod>, is_binding: bool, state: &State) {
        let is_over = |session: &&Session| matches!(session.phase, Phase::InTurn);
        let Some(&Session { id, .. }) = self.sessions.get(&pod.key).filter(is_over) else { return };
        self.sessions.remove(&pod.key);
        if is_binding {
            let binder = state.schedulers.of(pod).and_then(|it| it.framework.binder_for(pod));
            self.locks.hold_while_binding(id, pod, binder.map(|it| lock_name(it)), state.now);
        } else {
            self.locks.release(id);
        }
    }

    /// When an extender may become free without any input.
    pub(crate) fn next_timer(&self) -> Option<Time> {
        self.locks.next_timer()
    }

    pub(crate) fn note_edit(&mut self, pod: &ObjectKey) {
        if let Some(session) = self.sessions.get_mut(pod) {
            session.was_edited = true;
        }
    }

    /// Calls off a pod's session, and returns whether it had one.
    pub(crate) fn cancel(&mut self, pod: &ObjectKey) -> bool {
        let Some(session) = self.sessions.remove(pod) else { return false };
        match session.phase {
            // The extender is busy until it replies, although nobody will listen.
            Phase::Calling(..) => return true,
            Phase::InLine(_, position) => self.locks.leave_line(&position),
            Phase::Replied(_) | Phase::InTurn => self.replied.retain(|other| other != pod),
        }
        self.locks.release(session.id);
        true
    }

    /// How many of a profile's pods are in line.
    pub(crate) fn in_line(&self, scheduler_name: &Symbol) -> usize {
        self.locks.waiting(scheduler_name)
    }
}
