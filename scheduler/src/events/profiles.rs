//! Starts, replaces and stops the schedulers of profiles.

use std::sync::Arc;

use super::EventHandlers;
use crate::{Pod, Symbol, framework::Framework, state::Scheduler};

impl EventHandlers<'_> {
    /// Starts a profile's scheduler, or gives the running one other plugins.
    pub(crate) fn set_profile(&mut self, name: &Symbol, framework: Framework) {
        // Extenders and plugins may be about to change, so no attempt can go on.
        for pod in self.queued_pods(name) {
            if self.extenders.cancel(&pod.key) {
                self.state.activate(&pod);
            }
        }
        self.binding.cancel_profile(name, self.state);

        let state = &mut *self.state;
        state.revisions.decisions += 1;
        if let Some(scheduler) = state.schedulers.get_mut(name) {
            scheduler.reconfigure(framework, state.cluster.view(), state.now);
        } else {
            let scheduler = Scheduler::new(framework, state.metrics.for_profile(name));
            state.schedulers.add(name.clone(), scheduler);
            self.enqueue_all(name);
        }
        self.state.cluster.follow_profiles(self.state.schedulers.profiles());
    }

    pub(crate) fn remove_profile(&mut self, name: &Symbol) {
        self.binding.cancel_profile(name, self.state);
        self.dequeue_all(name);
        if self.state.schedulers.remove(name).is_some() {
            self.state.metrics.forget_profile(name);
            self.state.cluster.follow_profiles(self.state.schedulers.profiles());
        }
    }

    /// Forgets every attempt, and queues each pending pod anew as its status shows it.
    pub(crate) fn stand_by(&mut self) {
        self.binding.stand_by(self.state);
        let names: Vec<_> = self.state.schedulers.iter().map(|(name, _)| name.clone()).collect();
        for name in &names {
            self.dequeue_all(name);
            self.enqueue_all(name);
        }
        self.evictions.stand_by(self.state);
        *self.extenders = Default::default();
        self.state.outbox.clear();
    }

    fn enqueue_all(&mut self, name: &Symbol) {
        // A pod that counts on a node is being bound for an earlier scheduler of this name.
        let pending =
            self.state.pods.unbound(name).into_iter().filter(|known| known.node.is_none());
        for pod in pending.map(|known| known.pod.clone()).collect::<Vec<_>>() {
            self.state.enqueue(&pod);
        }
    }

    fn dequeue_all(&mut self, name: &Symbol) {
        for pod in self.queued_pods(name) {
            self.extenders.cancel(&pod.key);
            self.state.dequeue(&pod, None);
        }
    }

    fn queued_pods(&self, name: &Symbol) -> Vec<Arc<Pod>> {
        self.state.schedulers.get(name).map(|it| it.queue.pods()).unwrap_or_default()
    }
}
