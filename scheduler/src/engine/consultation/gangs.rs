//! Asks extenders about the members of a gang.
//!
//! A gang's trial cannot be suspended. So when one would start a member on a node that extenders have
//! not accepted, it is dropped, they are asked about each such member, and the gang is tried again
//! without the nodes that they rejected. What they said lasts until the gang's next verdict.

use std::sync::Arc;

use rand::Rng;

use super::{Consultation, Engine, Failure, Probe, State, Turn};
use crate::{ObjectKey, Pod, Symbol, engine::queue::FLUSH_AFTER, plugins::coscheduling};

impl Engine {
    /// Starts asking about the members whose nodes extenders have yet to accept. Returns whether
    /// there are any.
    pub(in crate::engine) fn canvass<'a>(
        &mut self,
        seats: impl Iterator<Item = (&'a Arc<Pod>, &'a Symbol)>,
    ) -> bool {
        let mut is_asking = false;
        for (pod, node) in seats {
            let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) else {
                continue;
            };
            let Some(transcript) = scheduler.framework.transcript_for(pod) else { continue };
            let opinion = self.consultations.opinions.get(&pod.key);
            if transcript.next_to_filter().is_some() && !opinion.is_some_and(|it| it.accepts(node))
            {
                scheduler.queue.move_to(&pod.key, State::Trying);
                self.consultations.opinions.entry(pod.key.clone()).or_default();
                let changes = self.consultations.changes;
                self.consultations.canvassed_at.entry(pod.key.clone()).or_insert(changes);
                let consultation = self.open_consultation(pod, transcript);
                self.advance(pod, Consultation { seat: Some(node.clone()), ..consultation });
                is_asking = true;
            }
        }
        is_asking
    }

    pub(super) fn go_on_canvassing(&mut self, pod: &Arc<Pod>, asking: Consultation, seat: &Symbol) {
        let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) else { return };
        let (now, random) = (self.now, self.random.next_u64());
        let turn = Turn { pod, nominated: None, now, random, probe: &Probe::default() };
        let (id, opinion) =
            (asking.id, self.consultations.opinions.entry(pod.key.clone()).or_default());
        match scheduler.framework.canvass(&self.cluster, &turn, seat, opinion, &asking.transcript) {
            Ok(Some((at, question))) => return self.ask(pod, asking, at, question),
            Ok(None) => {
                opinion.add(asking.transcript);
                scheduler.line_up(&pod.key, self.cluster.view(), now, false, "ForceActivate");
            }
            Err(message) => self.give_up_consulting(pod, &asking, message),
        }
        self.consultations.lanes.release(id);
    }

    /// Parks a member while extenders are asked about its siblings. The last of those brings the
    /// gang's next turn.
    pub(in crate::engine) fn awaits_canvass(&mut self, gang: &ObjectKey, pod: &Pod) -> bool {
        let suspended = &self.consultations.suspended;
        let mut members = self.cluster.gangs.roster(gang).members.keys();
        if suspended.is_empty() || !members.any(|key| suspended.contains_key(key)) {
            return false;
        }
        let until = self.now + FLUSH_AFTER;
        if let Some(scheduler) = self.scheduler_of(pod) {
            let plugins =
                scheduler.framework.plugins.find(coscheduling::NAME).into_iter().collect();
            scheduler.queue.move_to(&pod.key, State::Parked { until, plugins, gated: false });
        }
        true
    }

    /// A member's gang has come to a verdict. If that parks it, it waits as any pod that an extender
    /// rejected.
    pub(in crate::engine) fn drop_opinion(&mut self, key: &ObjectKey) {
        let it = &mut self.consultations;
        let (opinion, asked_at) = (it.opinions.remove(key), it.canvassed_at.remove(key));
        match opinion.filter(|opinion| opinion.has_objections()) {
            Some(_) if asked_at == Some(it.changes) => drop(it.refused.insert(key.clone())),
            Some(_) => it.overdue.push(key.clone()),
            None => {}
        }
    }

    pub(super) fn give_up_consulting(
        &mut self,
        pod: &Arc<Pod>,
        ended: &Consultation,
        error: String,
    ) {
        self.fail(pod, Failure::error(error), ended.took);
        // Its gang may have a quorum without it.
        if let Some(gang) = pod.gang.as_deref() {
            self.note_news(gang, true);
        }
    }
}
