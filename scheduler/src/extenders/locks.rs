//! Which pod may call which extender.
//!
//! An extender keeps state: what it tells one pod depends on where the pod before went. So an attempt
//! that has asked an extender keeps it until the attempt ends, starts to wait at Permit or PreBind,
//! or has its binding answered. Other pods wait in line meanwhile.
//!
//! There are two exceptions. An attempt that is held up by a second extender lets pods that need only
//! the first use it, so that no pod waits for an extender that it does not need. And a binding that
//! is overdue holds up only its own namespace, since an admission webhook may be holding it.
//!
//! An extender is known by its URL prefix, whichever profiles name it.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use crate::{Pod, Symbol, Time, cluster::QuotaId};

/// A binding that has had no answer for this long is overdue.
const BINDING_PATIENCE: Duration = Duration::from_secs(2);

/// Tells one session from all others.
pub(super) type SessionId = u64;

/// What an attempt wants. Pods with equal requests stand in one line.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LockRequest {
    pub(super) scheduler: Symbol,
    /// Each quota has a line of its own, so that their shares decide who is next.
    pub(super) quota: Option<QuotaId>,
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
    Binding {
        pod: Arc<Pod>,
        /// The extender that binds it, if one does.
        by: Option<Symbol>,
        /// `None` once it is overdue.
        due: Option<Time>,
    },
}

impl Holder {
    fn blocks(&self, request: &LockRequest) -> bool {
        self.asked.contains(&request.extender)
            && match &self.holding {
                Holding::Binding { by: None, .. } => true,
                Holding::Calling(at) | Holding::Binding { by: Some(at), .. } => {
                    request.needs.contains(at)
                }
                // Two attempts that blocked each other while in line would wait for ever.
                Holding::InLineFor(at) => !request.has_called && request.needs.contains(at),
            }
    }

    /// The only namespace that it can hold up, if its binding is overdue.
    fn overdue_in(&self) -> Option<&Symbol> {
        match &self.holding {
            Holding::Binding { pod, due: None, .. } => Some(&pod.key.namespace),
            _ => None,
        }
    }
}

/// A pod's rank and stamp in its queue. An attempt that goes on in a new session keeps its place.
pub(super) type QueueOrder = (Reverse<i64>, u64);
type Order = (QueueOrder, SessionId);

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
    /// The other attempts that are in the way of a request.
    fn blockers(&self, id: SessionId, request: &LockRequest) -> impl Iterator<Item = &Holder> {
        let others = self.holders.iter().filter(move |(other, _)| **other != id);
        others.map(|(_, holder)| holder).filter(|holder| holder.blocks(request))
    }

    fn is_free(&self, id: SessionId, request: &LockRequest, pod: &Pod) -> bool {
        let is_elsewhere = |namespace: &Symbol| *namespace != pod.key.namespace;
        self.blockers(id, request).all(|holder| holder.overdue_in().is_some_and(is_elsewhere))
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
        in_queue: QueueOrder,
    ) -> Result<(), Position> {
        if self.is_free(id, &request, pod) {
            let mut asked = self.holders.remove(&id).map(|it| it.asked).unwrap_or_default();
            asked.push(request.extender.clone());
            self.holders.insert(id, Holder { asked, holding: Holding::Calling(request.extender) });
            return Ok(());
        }
        if let Some(holder) = self.holders.get_mut(&id) {
            holder.holding = Holding::InLineFor(request.extender.clone());
        }
        let order = (in_queue, id);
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

    /// The first pod of each line for which the extender is free.
    pub(super) fn heads(&self) -> impl Iterator<Item = (&LockRequest, &Arc<Pod>)> {
        self.lines.iter().filter_map(|(request, line)| {
            let (_, first) = line.keys().next()?;
            if self.blockers(*first, request).any(|holder| holder.overdue_in().is_none()) {
                return None;
            }
            let (_, pod) = line.iter().find(|((_, id), pod)| self.is_free(*id, request, pod))?;
            Some((request, pod))
        })
    }

    /// How many of a scheduler's pods are in line.
    pub(super) fn waiting(&self, scheduler: &Symbol) -> usize {
        let lines = self.lines.iter().filter(|(request, _)| request.scheduler == *scheduler);
        lines.map(|(_, line)| line.len()).sum()
    }

    /// Lets an attempt keep its extenders until [`Self::release_bound`] finds its binding ended.
    pub(super) fn hold_while_binding(
        &mut self,
        id: SessionId,
        pod: &Arc<Pod>,
        by: Option<Symbol>,
        now: Time,
    ) {
        if let Some(holder) = self.holders.get_mut(&id) {
            let due = Some(now + BINDING_PATIENCE);
            holder.holding = Holding::Binding { pod: pod.clone(), by, due };
        }
    }

    /// Releases the attempts whose bindings have ended, and notes which others are overdue.
    pub(super) fn release_bound(&mut self, now: Time, is_binding: impl Fn(&Pod) -> bool) {
        self.holders.retain(|_, holder| match &mut holder.holding {
            Holding::Binding { pod, due, .. } => {
                due.take_if(|due| *due <= now);
                is_binding(pod)
            }
            Holding::Calling(_) | Holding::InLineFor(_) => true,
        });
    }

    /// When the next binding becomes overdue.
    pub(super) fn next_timer(&self) -> Option<Time> {
        let due = |holder: &Holder| match holder.holding {
            Holding::Binding { due, .. } => due,
            Holding::Calling(_) | Holding::InLineFor(_) => None,
        };
        self.holders.values().filter_map(due).min()
    }

    pub(super) fn release(&mut self, id: SessionId) {
        self.holders.remove(&id);
    }
}
