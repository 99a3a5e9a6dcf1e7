//! Pods that wait for a scheduler that does not exist, because its name is misspelt.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::Engine;
use crate::{ObjectKey, Pod, Symbol};

/// A scheduler that runs elsewhere would have bound or marked its pod by then.
const PATIENCE: Duration = Duration::from_secs(3);

/// All unbound pods, by the scheduler that they name.
#[derive(Default)]
pub(super) struct Unbound(BTreeMap<Symbol, BTreeSet<ObjectKey>>);

impl Unbound {
    pub(super) fn insert(&mut self, pod: &Pod) {
        self.0.entry(pod.shape.scheduler_name.clone()).or_default().insert(pod.key.clone());
    }

    pub(super) fn remove(&mut self, pod: &Pod) {
        let name = &pod.shape.scheduler_name;
        if self.0.get_mut(name).is_some_and(|keys| keys.remove(&pod.key) && keys.is_empty()) {
            self.0.remove(name);
        }
    }

    pub(super) fn naming(
        &self,
        scheduler_name: &Symbol,
    ) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        self.0.get(scheduler_name).into_iter().flatten()
    }
}

fn is_near_miss(written: &str, meant: &str) -> bool {
    let slips = if meant.len() < 6 { 1 } else { 2 };
    written.len().abs_diff(meant.len()) <= slips && strsim::osa_distance(written, meant) <= slips
}

impl Engine {
    /// Each near miss of a scheduler's name that nobody serves, with the pods that ask for it.
    pub(super) fn strays_of(&self, meant: &str) -> impl Iterator<Item = (&Symbol, Vec<&Pod>)> {
        let is_unserved =
            |name: &Symbol| self.schedulers.get(name).is_none() && *name != *"default-scheduler";
        let is_neglected = |pod: &&Pod| {
            pod.unscheduled.is_none()
                && pod.created.is_none_or(|created| self.now.since(created) >= PATIENCE)
        };
        let names = self
            .unbound
            .0
            .keys()
            .filter(move |name| is_unserved(name) && is_near_miss(name, meant));
        let pods = move |name| {
            self.unbound
                .naming(name)
                .filter_map(|key| Some(&*self.pods.get(key)?.pod))
                .filter(is_neglected)
        };
        names.map(move |name| (name, pods(name).collect()))
    }
}
