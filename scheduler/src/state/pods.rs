//! The pods that exist and have not finished, whichever scheduler they name.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{ObjectKey, Pod, Symbol, intern::Map};

#[derive(Default)]
pub(crate) struct Pods {
    all: Map<ObjectKey, KnownPod>,
    /// Those that the watch does not show as bound, by the scheduler that they name.
    unbound: BTreeMap<Symbol, BTreeSet<ObjectKey>>,
    arrivals: u64,
}

pub(crate) struct KnownPod {
    /// Its latest version.
    pub(crate) pod: Arc<Pod>,
    /// The node on which it counts, being bound or assumed there.
    pub(crate) node: Option<Symbol>,
    arrival: u64,
    /// Whether the current list has shown it.
    pub(crate) listed: bool,
}

impl Pods {
    pub(crate) fn get(&self, key: &ObjectKey) -> Option<&KnownPod> {
        self.all.get(key)
    }

    pub(crate) fn get_mut(&mut self, key: &ObjectKey) -> Option<&mut KnownPod> {
        self.all.get_mut(key)
    }

    pub(crate) fn latest(&self, key: &ObjectKey) -> Option<&Arc<Pod>> {
        Some(&self.get(key)?.pod)
    }

    /// In no particular order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &KnownPod> {
        self.all.values()
    }

    /// Adds a pod whose name is new. It counts on no node yet.
    pub(crate) fn insert(&mut self, pod: &Arc<Pod>) {
        self.arrivals += 1;
        let known = KnownPod { pod: pod.clone(), node: None, arrival: self.arrivals, listed: true };
        self.all.insert(pod.key.clone(), known);
        if pod.node_name.is_none() {
            let scheduler = pod.shape.scheduler_name.clone();
            self.unbound.entry(scheduler).or_default().insert(pod.key.clone());
        }
    }

    pub(crate) fn mark_bound(&mut self, pod: &Pod) {
        let name = &pod.shape.scheduler_name;
        if self.unbound.get_mut(name).is_some_and(|keys| keys.remove(&pod.key) && keys.is_empty()) {
            self.unbound.remove(name);
        }
    }

    pub(crate) fn remove(&mut self, pod: &Pod) {
        self.mark_bound(pod);
        self.all.remove(&pod.key);
    }

    pub(crate) fn mark_all_unlisted(&mut self) {
        self.all.values_mut().for_each(|known| known.listed = false);
    }

    /// The schedulers that unbound pods name.
    pub(crate) fn scheduler_names(&self) -> impl Iterator<Item = &Symbol> {
        self.unbound.keys()
    }

    /// The unbound pods that name a scheduler, in the order in which they were first seen.
    pub(crate) fn unbound(&self, scheduler_name: &Symbol) -> Vec<&KnownPod> {
        let keys = self.unbound.get(scheduler_name).into_iter().flatten();
        let mut pods: Vec<_> = keys.filter_map(|key| self.get(key)).collect();
        pods.sort_unstable_by_key(|known| known.arrival);
        pods
    }
}
