//! Shares out the requests that may be in flight on a `Connection`.
//!
//! An admission webhook can hold any kind of write, in any namespace, for many seconds, and a
//! request that has been sent cannot be taken back. So slots are kept free in advance. A *flow* is
//! the writes of one kind in one namespace. The more slots a flow holds, the more it must leave
//! free, and the last ones are only for flows and kinds that hold none.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

/// These fill four HTTP/2 connections. Only writes that hang take more than one or two.
const ALL: usize = 384;
/// The slots that only the first write of a kind may take.
const KEPT_FOR_KINDS: usize = 4;
/// The slots that only the first write of a flow may take.
const KEPT_FOR_FLOWS: usize = 304;
/// The most that one kind may hold.
const PER_KIND: usize = 320;
/// A flow leaves one more slot free for each this many that it holds, so a lone one gets 64.
const HELD_PER_FREE: usize = 4;
/// A write that takes longer than this is held up by something other than our own load.
pub(super) const SLOW: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WriteKind {
    Binding,
    Eviction,
    /// What a plugin or a planner writes to claims, volumes and PodGroups.
    Plugin,
    Status,
    Event,
}

/// One write in flight. It keeps its slot between retries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub(super) since: Instant,
    pub(super) kind: WriteKind,
    pub(super) namespace: Rc<str>,
}

/// The slots that are taken, the oldest first.
#[derive(Default)]
pub(super) struct Slots(Vec<Slot>);

impl Slots {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The writes in flight that are not [`SLOW`].
    pub(super) fn recent(&self, now: Instant) -> &[Slot] {
        &self.0[self.0.partition_point(|slot| slot.since + SLOW <= now)..]
    }

    /// Whether a write of this kind may start in a namespace that has none in flight.
    pub(super) fn admits_kind(&self, kind: WriteKind) -> bool {
        match self.0.iter().filter(|slot| slot.kind == kind).count() {
            0 => self.len() < ALL,
            held => self.len() < ALL - KEPT_FOR_KINDS && held < PER_KIND,
        }
    }

    pub(super) fn admits(&self, kind: WriteKind, namespace: &str) -> bool {
        let is_in_flow = |slot: &&Slot| slot.kind == kind && *slot.namespace == *namespace;
        match self.0.iter().filter(is_in_flow).count() {
            0 => self.admits_kind(kind),
            held => self.len() + held / HELD_PER_FREE < ALL - KEPT_FOR_FLOWS,
        }
    }

    pub(super) fn take(&mut self, kind: WriteKind, namespace: Rc<str>, now: Instant) -> Slot {
        let slot = Slot { since: now, kind, namespace };
        self.0.push(slot.clone());
        slot
    }

    pub(super) fn release(&mut self, slot: &Slot) {
        if let Some(at) = self.0.iter().position(|taken| taken == slot) {
            self.0.remove(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{
        WriteKind::{Binding, Eviction, Plugin},
        *,
    };

    /// Starts all that a flow may start, and returns how many that is.
    fn fill(slots: &mut Slots, kind: WriteKind, namespace: &str) -> usize {
        let before = slots.len();
        while slots.admits(kind, namespace) {
            slots.take(kind, namespace.into(), Instant::now());
        }
        slots.len() - before
    }

    #[test]
    fn a_lone_flow_gets_64_slots_and_later_ones_fewer() {
        let mut slots = Slots::default();
        assert_eq!(["a", "b", "c"].map(|it| fill(&mut slots, Plugin, it)), [64, 13, 3]);
    }

    #[test]
    fn two_hundred_namespaces_whose_bindings_hang_leave_a_slot_for_another() {
        let mut slots = Slots::default();
        (0..200).for_each(|namespace| _ = fill(&mut slots, Binding, &namespace.to_string()));
        assert!(slots.admits(Binding, "other"));
    }

    #[test]
    fn a_namespace_in_which_every_kind_hangs_leaves_slots_for_another() {
        let mut slots = Slots::default();
        for namespace in ["hung", "other"] {
            for kind in [Binding, Eviction, Plugin] {
                assert!(fill(&mut slots, kind, namespace) > 0, "{kind:?} in {namespace}");
            }
        }
    }

    #[test]
    fn kinds_that_hang_in_every_namespace_leave_a_slot_for_another_kind() {
        let mut slots = Slots::default();
        for kind in [Eviction, Plugin] {
            (0..ALL).for_each(|namespace| _ = fill(&mut slots, kind, &namespace.to_string()));
        }
        assert!(fill(&mut slots, Binding, "0") > 0);
        assert!(slots.len() <= ALL);
    }

    #[test]
    fn a_slow_write_keeps_its_slot_but_is_not_recent() {
        let (mut slots, start) = (Slots::default(), Instant::now());
        let slow = slots.take(Binding, "a".into(), start);
        let recent = [slots.take(Binding, "a".into(), start + SLOW)];
        assert_eq!((slots.len(), slots.recent(start + SLOW)), (2, &recent[..]));
        slots.release(&slow);
        assert_eq!(slots.0, recent);
    }
}
