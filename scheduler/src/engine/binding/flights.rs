//! The pods that are between their chosen node and their binding, and what each waits for.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use berth_crds::resolved::ExtensionPoint;

use crate::{
    Change, ObjectKey, Pod, Symbol, Ticket, Time, View, engine::schedulers::Schedulers,
    extender::Extender, intern::Map,
};

pub(super) struct Flight {
    pub(super) pod: Arc<Pod>,
    pub(super) node: Symbol,
    /// The extension point that it has reached, and the place of the plugin there.
    pub(super) stage: (ExtensionPoint, usize),
    /// When that plugin's wait ends, if it has asked to wait.
    pub(super) deadline: Option<Time>,
    /// The write whose answer it awaits.
    pub(super) ticket: Option<Ticket>,
    /// Whether the cluster may have changed since the node was chosen.
    pub(super) was_suspended: bool,
    /// The name of the plugin that binds it, for the message if that fails.
    pub(super) binder: Option<Symbol>,
    /// The extender that binds it instead.
    pub(super) extender: Option<Arc<Extender>>,
    pub(super) began: Time,
    pub(super) decided_in: Duration,
    /// The pod's attempts so far, and when it was first queued.
    pub(super) history: (u32, Time),
}

#[derive(Default)]
pub(in crate::engine) struct Flights {
    pub(super) all: Map<ObjectKey, Flight>,
    /// Those that wait for a change, by their deadlines.
    pub(super) waiting: BTreeSet<(Time, ObjectKey)>,
    /// Those of them for which one has come.
    pub(super) stirred: BTreeSet<ObjectKey>,
}

impl Flights {
    pub(in crate::engine) fn has(&self, key: &ObjectKey) -> bool {
        self.all.contains_key(key)
    }

    pub(in crate::engine) fn is_binding(&self, key: &ObjectKey) -> bool {
        self.is_at(key, ExtensionPoint::Bind)
    }

    pub(in crate::engine) fn is_at(&self, key: &ObjectKey, point: ExtensionPoint) -> bool {
        self.all.get(key).is_some_and(|flight| flight.stage.0 == point)
    }

    pub(in crate::engine) fn next_deadline(&self) -> Option<Time> {
        self.waiting.first().map(|(deadline, _)| *deadline)
    }

    pub(in crate::engine) fn note_change(
        &mut self,
        change: &Change<'_>,
        view: View<'_>,
        schedulers: &Schedulers,
    ) {
        let is_stirred = |flight: &Flight| {
            let plugins = &schedulers.get(&flight.pod.shape.scheduler_name)?.framework.plugins;
            let plugin = plugins.get(plugins.nth(flight.stage.0, flight.stage.1)?);
            let lost_its_node =
                matches!(change, Change::NodeRemoved { node } if node.name == flight.node);
            Some(
                lost_its_node
                    || plugin.heeds(change) && plugin.may_be_cured_by(&flight.pod, view, change),
            )
        };
        let waiting = self.waiting.iter().map(|(_, key)| key);
        self.stirred.extend(
            waiting.filter(|key| self.all.get(key).and_then(is_stirred) == Some(true)).cloned(),
        );
    }

    pub(super) fn take(&mut self, key: &ObjectKey) -> Option<Flight> {
        let flight = self.all.remove(key)?;
        if let Some(deadline) = flight.deadline {
            self.waiting.remove(&(deadline, key.clone()));
            self.stirred.remove(key);
        }
        Some(flight)
    }

    pub(super) fn put(&mut self, flight: Flight) {
        if let Some(deadline) = flight.deadline.filter(|_| flight.ticket.is_none()) {
            self.waiting.insert((deadline, flight.pod.key.clone()));
        }
        self.all.insert(flight.pod.key.clone(), flight);
    }

    pub(super) fn keys_where(&self, wanted: impl Fn(&Flight) -> bool) -> Vec<ObjectKey> {
        let keys: BTreeSet<_> =
            self.all.iter().filter(|(_, flight)| wanted(flight)).map(|(key, _)| key).collect();
        keys.into_iter().cloned().collect()
    }
}
