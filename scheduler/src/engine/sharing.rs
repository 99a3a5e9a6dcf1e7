//! Notices what other schedulers do to the same nodes.
//!
//! A binding checks no room, and other schedulers do not see the nominations made here. Neither
//! race can be prevented, so one is reported and the other is kept from doing harm without end.

use std::{sync::Arc, time::Duration};

use super::{Effect, Engine, Note};
use crate::{Pod, Symbol, Time, framework::Refusal};

/// A binding this soon after one of ours may have been decided without knowing of it.
const RACE_WINDOW: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// How a preemptor has fared against other schedulers.
#[derive(Default)]
pub(super) struct Contest {
    last_preemption: Option<Time>,
    /// The node on which it has lost room since then.
    lost_on: Option<Symbol>,
    /// After how many preemptions that has happened.
    losses: u32,
}

impl Contest {
    pub(super) fn count_preemption(&mut self, now: Time) {
        (self.last_preemption, self.lost_on) = (Some(now), None);
    }

    /// Where it lost room, and when it may evict again.
    pub(super) fn pause(&self) -> Option<(&Symbol, Time)> {
        let pause = FIRST_PAUSE
            .saturating_mul(2u32.saturating_pow(self.losses.checked_sub(1)?))
            .min(LONGEST_PAUSE);
        Some((self.lost_on.as_ref()?, self.last_preemption? + pause))
    }
}

impl Engine {
    /// A pod that was not assumed here has just been counted on a node.
    pub(super) fn note_foreign_binding(&mut self, pod: &Pod, node: &Symbol) {
        let robbed = self
            .cluster
            .nominated_to(node)
            .iter()
            .filter(|nominated| nominated.priority() > pod.priority());
        for nominated in robbed.cloned().collect::<Vec<_>>() {
            if let Some(entry) = self.entry_of(&nominated) {
                entry.contest.losses +=
                    u32::from(entry.contest.lost_on.replace(node.clone()).is_none());
            }
        }

        let recent =
            self.last_placed.get(node).filter(|(_, when)| self.now.since(*when) < RACE_WINDOW);
        let ours = recent
            .and_then(|(key, _)| self.pods.get(key))
            .filter(|ours| ours.node.as_ref() == Some(node));
        let Some((ours, id)) = ours.zip(self.cluster.id(node)) else { return };
        let view = self.cluster.view();
        let tipped = |(resource, amount): &(&Symbol, i64)| {
            (-amount..0).contains(&view.free(id, resource))
                && view.node(id).allocatable.get(resource) > 0
        };
        let resource =
            pod.shape.requests.actual.iter().find(tipped).map(|(resource, _)| resource.as_str());
        if let Some(resource) = resource.or((view.free_pod_slots(id) == -1).then_some("pods")) {
            self.metrics.overfilled_nodes.inc();
            let message = format!(
                "Node {node} has too little {resource} for its pods: scheduler {:?} bound a pod to it at about the same time.",
                pod.scheduler_name()
            );
            self.effects.push_back(Effect::Record(Note::warning(
                &ours.pod,
                "NodeOverfilled",
                message,
            )));
        }
    }

    /// Withholds a plan to evict while the pod's room keeps being taken, and returns until when.
    pub(super) fn pause_preemption(
        &mut self,
        pod: &Arc<Pod>,
        refusal: &mut Refusal,
    ) -> Option<Time> {
        refusal.preemption.as_ref()?;
        let now = self.now;
        let (node, until) =
            self.entry_of(pod)?.contest.pause().filter(|(_, until)| *until > now)?;
        refusal.remarks = vec![format!(
            "preemption: paused, because another scheduler filled the room that was freed on node {node}."
        )];
        refusal.preemption = None;
        Some(until)
    }
}
