//! Holds inputs back, so that a decision is compared when what followed it is known.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use crate::{Input, Pod, Time};

/// How much later than a binding that was decided after it a binding may be shown.
const DELAY: Duration = Duration::from_secs(2);
/// With more events than this, the oldest are due at once.
const MOST_EVENTS: usize = 10_000;

pub(super) enum Event {
    Input(Input),
    Synced(bool),
}

/// When an event was received.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    /// Rises with each event.
    pub(super) serial: u64,
    pub(super) at: Time,
}

#[derive(Default)]
pub(super) struct Delay {
    events: VecDeque<(Stamp, Event)>,
    received: u64,
    /// The serial of the last event that becomes due, once that is fixed.
    last: Option<u64>,
    /// When the event that was last taken had been received.
    present: Time,
}

impl Delay {
    pub(super) fn push(&mut self, now: Time, event: Event) {
        self.received += 1;
        self.events.push_back((Stamp { serial: self.received, at: now }, event));
    }

    /// Later events are kept to be looked at, and never become due.
    pub(super) fn close(&mut self) {
        self.last.get_or_insert(self.received);
    }

    pub(super) fn is_full(&self) -> bool {
        self.events.len() > MOST_EVENTS
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        let (first, _) = self.events.front()?;
        let due = if self.is_full() { first.at } else { first.at + DELAY };
        self.last.is_none_or(|last| first.serial <= last).then_some(due)
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<(Stamp, Event)> {
        self.next_due().filter(|due| *due <= now)?;
        self.events.pop_front().inspect(|(stamp, _)| self.present = stamp.at)
    }

    /// The time up to which events have been taken.
    pub(super) fn present(&self) -> Time {
        self.present
    }

    /// The inputs that are held, in order, up to the next break in the watches.
    pub(super) fn upcoming(&self) -> impl Iterator<Item = (Stamp, &Input)> {
        self.events.iter().map_while(|(stamp, event)| match event {
            Event::Input(input) => Some((*stamp, input)),
            Event::Synced(_) => None,
        })
    }

    /// The versions of pods among them that are on a node.
    pub(super) fn bound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.upcoming().filter_map(|(_, input)| match input {
            Input::Applied(object) => object.as_pod().filter(|pod| pod.node_name.is_some()),
            _ => None,
        })
    }
}
