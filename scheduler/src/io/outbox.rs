//! The effects that wait to be polled, and what each unanswered ticket was issued for.

use std::{collections::VecDeque, sync::Arc};

use super::{ApiRequest, Effect, Note, Ticket};
use crate::{Kind, ObjectKey, Pod, Symbol, intern::Map};

/// Why a request was made, which tells the engine where to route its answer.
pub(crate) enum Purpose {
    /// To bind a pod, in any of the ways in which that can be done.
    Bind {
        pod: Arc<Pod>,
        node: Symbol,
    },
    /// A write that a plugin awaits at Permit or PreBind.
    Plugin {
        pod: ObjectKey,
    },
    /// A call to an extender in the session with this number.
    Extender {
        pod: ObjectKey,
        session: u64,
    },
    Evict {
        victim: ObjectKey,
        preemptor: Arc<Pod>,
    },
    /// The status of an object that a planner looks after, or the eviction of a pod that it moves.
    Status {
        kind: Kind,
        object: ObjectKey,
    },
    /// Nothing waits for the answer.
    Unawaited,
}

#[derive(Default)]
pub(crate) struct Outbox {
    effects: VecDeque<Effect>,
    unanswered: Map<Ticket, Purpose>,
    issued: u64,
}

impl Outbox {
    /// Queues an effect that gets no answer.
    pub(crate) fn push(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    pub(crate) fn record(&mut self, note: Note) {
        self.push(Effect::Record(note));
    }

    /// Queues an effect that is answered under its ticket.
    pub(crate) fn request(
        &mut self,
        purpose: Purpose,
        effect: impl FnOnce(Ticket) -> Effect,
    ) -> Ticket {
        self.issued += 1;
        let ticket = Ticket(self.issued);
        self.unanswered.insert(ticket, purpose);
        self.push(effect(ticket));
        ticket
    }

    pub(crate) fn write(&mut self, purpose: Purpose, request: ApiRequest) -> Ticket {
        self.request(purpose, |ticket| Effect::Write { ticket, request })
    }

    pub(crate) fn poll(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub(crate) fn purpose(&self, ticket: Ticket) -> Option<&Purpose> {
        self.unanswered.get(&ticket)
    }

    /// Closes a ticket. One that is not open gives `None`, and its answer is to be ignored.
    pub(crate) fn close(&mut self, ticket: Ticket) -> Option<Purpose> {
        self.unanswered.remove(&ticket)
    }

    /// Drops all effects and closes all tickets. No ticket's number is ever issued again.
    pub(crate) fn clear(&mut self) {
        self.effects.clear();
        self.unanswered.clear();
    }
}
