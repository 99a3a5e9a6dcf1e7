//! Which pod may call which extender.
//!
//! An extender keeps state: what it tells one pod depends on where the pod before went. So an attempt
//! that has asked an extender keeps it until the attempt has failed or the binding is answered, and
//! other pods wait in line. The exception is a pod that would in effect be waiting for something it
//! does not need: an attempt that is held up by a second extender lets such pods use the first.
//!
//! An extender is known by its URL prefix, whichever profiles name it.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use crate::{Pod, Symbol};

/// Tells one attempt from all others, and orders them by when they began.
pub(super) type AttemptId = u64;

/// What an attempt wants. Pods with equal claims stand in one line.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    pub(super) scheduler: Symbol,
    /// The extender that it calls next.
    pub(super) extender: Symbol,
    /// All that look after its pod.
    pub(super) needs: Vec<Symbol>,
    /// Whether it has called an extender already.
    pub(super) is_under_way: bool,
}

/// An attempt that is under way.
struct Holder {
    asked: Vec<Symbol>,
    phase: Phase,
}

enum Phase {
    Calling(Symbol),
    InLineFor(Symbol),
    /// This pod is being bound, by this extender or by the API server.
    Binding(Arc<Pod>, Option<Symbol>),
}

impl Holder {
    fn bars(&self, claim: &Claim) -> bool {
        self.asked.contains(&claim.extender)
            && match &self.phase {
                Phase::Binding(_, None) => true,
                Phase::Calling(at) | Phase::Binding(_, Some(at)) => claim.needs.contains(at),
                // Two attempts that barred each other while in line would wait for ever.
                Phase::InLineFor(at) => !claim.is_under_way && claim.needs.contains(at),
            }
    }
}

/// By the pod's rank in its queue, and then by age.
type Order = (Reverse<i64>, AttemptId);

/// Where an attempt stands in line.
pub(super) struct Place {
    claim: Claim,
    order: Order,
}

#[derive(Default)]
pub(super) struct Lanes {
    holders: BTreeMap<AttemptId, Holder>,
    lines: BTreeMap<Claim, BTreeMap<Order, Arc<Pod>>>,
}

impl Lanes {
    fn is_free(&self, id: AttemptId, claim: &Claim) -> bool {
        self.holders.iter().all(|(other, holder)| *other == id || !holder.bars(claim))
    }

    pub(super) fn is_under_way(&self, id: AttemptId) -> bool {
        self.holders.contains_key(&id)
    }

    /// Lets an attempt make its call, or else puts it in line.
    pub(super) fn enter(
        &mut self,
        id: AttemptId,
        claim: Claim,
        pod: &Arc<Pod>,
        rank: i64,
    ) -> Result<(), Place> {
        if self.is_free(id, &claim) {
            let mut asked = self.holders.remove(&id).map(|it| it.asked).unwrap_or_default();
            asked.push(claim.extender.clone());
            self.holders.insert(id, Holder { asked, phase: Phase::Calling(claim.extender) });
            return Ok(());
        }
        if let Some(holder) = self.holders.get_mut(&id) {
            holder.phase = Phase::InLineFor(claim.extender.clone());
        }
        let order = (Reverse(rank), id);
        self.lines.entry(claim.clone()).or_default().insert(order, pod.clone());
        Err(Place { claim, order })
    }

    pub(super) fn leave_line(&mut self, place: &Place) {
        if let Some(line) = self.lines.get_mut(&place.claim) {
            line.remove(&place.order);
            if line.is_empty() {
                self.lines.remove(&place.claim);
            }
        }
    }

    /// The first pod of each line whose extender is free.
    pub(super) fn heads(&self) -> impl Iterator<Item = (&Claim, &Arc<Pod>)> {
        self.lines.iter().filter_map(|(claim, line)| {
            let ((_, id), pod) = line.first_key_value()?;
            self.is_free(*id, claim).then_some((claim, pod))
        })
    }

    /// How many of a scheduler's pods are in line.
    pub(super) fn waiting(&self, scheduler: &Symbol) -> usize {
        let lines = self.lines.iter().filter(|(claim, _)| claim.scheduler == *scheduler);
        lines.map(|(_, line)| line.len()).sum()
    }

    /// Lets an attempt keep its extenders until [`Self::release_bound`] finds its binding ended.
    pub(super) fn hold_while_binding(&mut self, id: AttemptId, pod: &Arc<Pod>, by: Option<Symbol>) {
        if let Some(holder) = self.holders.get_mut(&id) {
            holder.phase = Phase::Binding(pod.clone(), by);
        }
    }

    pub(super) fn release_bound(&mut self, is_binding: impl Fn(&Pod) -> bool) {
        self.holders.retain(|_, holder| match &holder.phase {
            Phase::Binding(pod, _) => is_binding(pod),
            Phase::Calling(_) | Phase::InLineFor(_) => true,
        });
    }

    pub(super) fn release(&mut self, id: AttemptId) {
        self.holders.remove(&id);
    }
}
