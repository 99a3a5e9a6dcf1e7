//! Which pod may call which extender.
//!
//! An extender keeps state: what it tells one pod depends on where the pod before went. So an attempt
//! that has asked an extender keeps it until the attempt ends, starts to wait at Permit or PreBind,
//! or has its binding answered. Other pods wait in line meanwhile.
//!
//! There is one exception, so that no pod waits for an extender that it does
//! not need: an attempt that is held up by a second extender lets pods that need only the first use it.
//!
//! An extender is known by its URL prefix, whichever profiles name it.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use crate::{Pod, Symbol};

/// Tells one session from all others, and orders them by when they began.
pub(super) type SessionId = u64;

/// What an attempt wants. Pods with equal requests stand in one line.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LockRequest {
    pub(super) scheduler: Symbol,
    /// The extender that it calls next.
    pub(super) extender: Symbol,
    /// All that manage its pod.
    pub(super) needs: Vec<Symbol>,
    /// Whether it has called an extender already.
    pub(super) has_called: bool,
}

/// An attempt that has called an extender.
struct Holder {
    asked: Vec<Symbol>,
    holding: Holding,
}

enum Holding {
    Calling(Symbol),
    InLineFor(Symbol),
    /// This pod is being bound, by this extender or by the API server.
    Binding(Arc<Pod>, Option<Symbol>),
}

impl Holder {
    fn blocks(&self, request: &LockRequest) -> bool {
        self.asked.contains(&request.extender)
            && match &self.holding {
                Holding::Binding(_, None) => true,
                Holding::Calling(at) | Holding::Binding(_, Some(at)) => request.needs.contains(at),
                // Two attempts that blocked each other while in line would wait for ever.
                Holding::InLineFor(at) => !request.has_called && request.needs.contains(at),
            }
    }
}

/// By the pod's rank in its queue, and then by age.
type Order = (Reverse<i64>, SessionId);

/// Where an attempt stands in line.
pub(super) struct Position {
    request: LockRequest,
    order: Order,
}

#[derive(Default)]
pub(super) struct Locks {
    holders: BTreeMap<SessionId, Holder>,
    lines: BTreeMap<LockRequest, BTreeMap<Order, Arc<Pod>>>,
}

impl Locks {
    fn is_free(&self, id: SessionId, request: &LockRequest) -> bool {
        self.holders.iter().all(|(other, holder)| *other == id || !holder.blocks(request))
    }

    pub(super) fn has_called(&self, id: SessionId) -> bool {
        self.holders.contains_key(&id)
    }

    /// Lets an attempt make its call, or else puts it in line.
    pub(super) fn acquire(
        &mut self,
        id: SessionId,
        request: LockRequest,
        pod: &Arc<Pod>,
        rank: i64,
    ) -> Result<(), Position> {
        if self.is_free(id, &request) {
            let mut asked = self.holders.remove(&id).map(|it| it.asked).unwrap_or_default();
            asked.push(request.extender.clone());
            self.holders.insert(id, Holder { asked, holding: Holding::Calling(request.extender) });
            return Ok(());
        }
        if let Some(holder) = self.holders.get_mut(&id) {
            holder.holding = Holding::InLineFor(request.extender.clone());
        }
        let order = (Reverse(rank), id);
        self.lines.entry(request.clone()).or_default().insert(order, pod.clone());
        Err(Position { request, order })
    }

    pub(super) fn leave_line(&mut self, place: &Position) {
        if let Some(line) = self.lines.get_mut(&place.request) {
            line.remove(&place.order);
            if line.is_empty() {
                self.lines.remove(&place.request);
            }
        }
    }

    /// The first pod of each line whose extender is free.
    pub(super) fn heads(&self) -> impl Iterator<Item = (&LockRequest, &Arc<Pod>)> {
        self.lines.iter().filter_map(|(request, line)| {
            let ((_, id), pod) = line.first_key_value()?;
            self.is_free(*id, request).then_some((request, pod))
        })
    }

    /// How many of a scheduler's pods are in line.
    pub(super) fn waiting(&self, scheduler: &Symbol) -> usize {
        let lines = self.lines.iter().filter(|(request, _)| request.scheduler == *scheduler);
        lines.map(|(_, line)| line.len()).sum()
    }

    /// Lets an attempt keep its extenders until [`Self::release_bound`] finds its binding ended.
    pub(super) fn hold_while_binding(&mut self, id: SessionId, pod: &Arc<Pod>, by: Option<Symbol>) {
        if let Some(holder) = self.holders.get_mut(&id) {
            holder.holding = Holding::Binding(pod.clone(), by);
        }
    }

    pub(super) fn release_bound(&mut self, is_binding: impl Fn(&Pod) -> bool) {
        self.holders.retain(|_, holder| match &holder.holding {
            Holding::Binding(pod, _) => is_binding(pod),
            Holding::Calling(_) | Holding::InLineFor(_) => true,
        });
    }

    pub(super) fn release(&mut self, id: SessionId) {
        self.holders.remove(&id);
    }
}
