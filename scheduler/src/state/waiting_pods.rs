//! The pods that a plugin keeps waiting at Permit or PreBind, until its hint or a deadline.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Schedulers;
use crate::{Change, ObjectKey, Pod, Symbol, Time, View, framework::PluginId};

#[derive(Default)]
pub(crate) struct WaitingPods {
    pods: BTreeMap<ObjectKey, WaitingPod>,
    deadlines: BTreeSet<(Time, ObjectKey)>,
    woken: BTreeSet<ObjectKey>,
}

pub(crate) struct WaitingPod {
    pub(crate) pod: Arc<Pod>,
    pub(crate) node: Symbol,
    pub(crate) plugin: PluginId,
    pub(crate) deadline: Time,
}

impl WaitingPods {
    pub(crate) fn insert(&mut self, waiting: WaitingPod) {
        self.deadlines.insert((waiting.deadline, waiting.pod.key.clone()));
        self.pods.insert(waiting.pod.key.clone(), waiting);
    }

    pub(crate) fn remove(&mut self, key: &ObjectKey) {
        if let Some(waiting) = self.pods.remove(key) {
            self.deadlines.remove(&(waiting.deadline, key.clone()));
            self.woken.remove(key);
        }
    }

    /// The earliest first.
    pub(crate) fn deadlines(&self) -> impl DoubleEndedIterator<Item = Time> {
        self.deadlines.iter().map(|(deadline, _)| *deadline)
    }

    /// Removes a pod for which a hint has come, or whose node is gone.
    pub(crate) fn pop_woken(&mut self) -> Option<ObjectKey> {
        self.woken.pop_first().inspect(|key| self.remove(key))
    }

    /// Removes a pod whose deadline has come.
    pub(crate) fn pop_expired(&mut self, now: Time) -> Option<ObjectKey> {
        let (_, key) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now)?.clone();
        self.remove(&key);
        Some(key)
    }

    pub(super) fn wake_on_hints(
        &mut self,
        change: &Change<'_>,
        view: View<'_>,
        schedulers: &Schedulers,
    ) {
        for (key, WaitingPod { pod, node, plugin, .. }) in &self.pods {
            let Some(scheduler) = schedulers.of(pod) else { continue };
            let plugin = scheduler.framework.plugins.get(*plugin);
            if matches!(change, Change::NodeRemoved { node: removed } if removed.name == *node)
                || plugin.heeds(change) && plugin.may_be_cured_by(pod, view, change)
            {
                self.woken.insert(key.clone());
            }
        }
    }
}
