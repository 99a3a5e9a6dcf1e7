//! Takes a pod from its chosen node to bound, or gives the room back.
//!
//! The pod is assumed: it counts on the node at once, so that later decisions see it. It then flies
//! through Reserve, Permit, PreBind and Bind. A plugin can suspend it on the way, and other pods are
//! tried meanwhile. It stays assumed until the watch shows it bound or gone, or the flight fails.

mod convoy;
mod flights;

use std::{sync::Arc, time::Duration};

use berth_crds::resolved::ExtensionPoint;

use self::flights::Flight;
pub(super) use self::flights::Flights;
use super::{
    Effect, Engine, Errand, Nomination, Note, Outcome, Ticket,
    attempt::{Failure, Retry},
    metrics::Verdict,
    report::Cause,
};
use crate::{
    Halt, ObjectKey, Placement, Plugin, Pod, Progress, Resumed, Symbol,
    framework::{Diagnosis, PluginId},
};

const MAX_PERMIT_WAIT: Duration = Duration::from_secs(15 * 60);

impl Engine {
    pub(super) fn assume(&mut self, pod: &Arc<Pod>, node: &Symbol, decided_in: Duration) {
        self.use_nomination(pod, Some(node));
        self.count_on(pod, node);
        self.take_off(pod, node, ExtensionPoint::Reserve, decided_in);
    }

    /// Starts the flight of a pod that counts on its node.
    pub(super) fn take_off(
        &mut self,
        pod: &Arc<Pod>,
        node: &Symbol,
        from: ExtensionPoint,
        decided_in: Duration,
    ) {
        let now = self.now;
        let history = self.entry_of(pod).map_or((1, now), |entry| (entry.attempts, entry.arrived));
        self.last_placed.insert(node.clone(), (pod.key.clone(), now));
        let flight = Flight {
            pod: pod.clone(),
            node: node.clone(),
            stage: (from, 0),
            deadline: None,
            ticket: None,
            was_suspended: false,
            binder: None,
            extender: None,
            began: now,
            decided_in,
            history,
        };
        self.fly(flight, Resumed::Start);
    }

    /// Runs plugins from the flight's stage on, until one suspends or halts it, or it is being bound.
    fn fly(&mut self, mut flight: Flight, mut resumed: Resumed) {
        let Some(scheduler) = self.schedulers.get_mut(&flight.pod.shape.scheduler_name) else {
            return;
        };
        let plugins = &mut scheduler.framework.plugins;
        loop {
            let (point, place) = flight.stage;
            let Some(id) = plugins.nth(point, place) else {
                flight.stage = match point {
                    ExtensionPoint::Reserve => (ExtensionPoint::Permit, 0),
                    ExtensionPoint::Permit => (ExtensionPoint::PreBind, 0),
                    _ => return self.bind_or_hold(flight),
                };
                continue;
            };
            let (plugin, timed_out) = (plugins.get_mut(id), resumed == Resumed::TimedOut);
            let placement =
                &mut Placement { pod: &flight.pod, node: &flight.node, cluster: &mut self.cluster };
            let resumed = std::mem::replace(&mut resumed, Resumed::Start);
            let answer = match point {
                ExtensionPoint::Reserve => plugin.reserve(placement).map(|()| Progress::Done),
                ExtensionPoint::Permit => plugin.permit(placement, resumed),
                _ => plugin.pre_bind(placement, resumed),
            };
            match answer {
                Ok(Progress::Done) => {
                    (flight.stage, flight.deadline) = ((point, place + 1), None);
                    continue;
                }
                Ok(Progress::Write(request)) => {
                    let ticket = self.issue(Errand::PluginWrite { pod: flight.pod.key.clone() });
                    self.effects.push_back(Effect::Write { ticket, request });
                    flight.ticket = Some(ticket);
                }
                Ok(Progress::Wait(_)) if timed_out => {
                    let reason = format!(
                        "rejected due to timeout after waiting at plugin {}",
                        plugins.name(id)
                    );
                    return self.halt(flight, id, Halt::Rejected(reason));
                }
                Ok(Progress::Wait(span)) => {
                    let span = if point == ExtensionPoint::Permit {
                        span.min(MAX_PERMIT_WAIT)
                    } else {
                        span
                    };
                    flight.deadline.get_or_insert(self.now + span);
                }
                Err(halt) => return self.halt(flight, id, halt),
            }
            flight.was_suspended = true;
            return self.flights.put(flight);
        }
    }

    /// Lets a flight go on, unless its node stopped taking the pod while it was suspended.
    fn recheck(&mut self, flight: Flight) -> Option<Flight> {
        let Flight { pod, node, .. } = &flight;
        let scheduler = self.schedulers.get_mut(&pod.shape.scheduler_name)?;
        let counted = || self.pods.get(&pod.key).map(|it| &it.pod).zip(self.cluster.id(node));
        if !flight.was_suspended
            || counted()
                .is_some_and(|(pod, id)| scheduler.framework.still_takes(&self.cluster, pod, id))
        {
            return Some(flight);
        }
        let failure = Failure::error(format!("node {node:?} no longer takes the pod"));
        self.crash(flight, failure);
        None
    }

    fn bind(&mut self, flight: Flight) {
        let Some(mut flight) = self.recheck(flight) else { return };
        let (pod, node) = (flight.pod.clone(), flight.node.clone());
        let Some(scheduler) = self.schedulers.get(&pod.shape.scheduler_name) else { return };
        // An extender gets one try, after which it is the plugins' turn.
        let is_first_try = flight.extender.is_none();
        flight.extender = scheduler.framework.binder_for(&pod).filter(|_| is_first_try).cloned();
        let plugins = &scheduler.framework.plugins;
        let own_way = plugins
            .at(ExtensionPoint::Bind)
            .find_map(|id| Some((plugins.name(id).clone(), plugins.get(id).bind(&pod, &node)?)));
        let ticket = self.issue(Errand::Bind { pod: pod.clone(), node: node.clone() });
        self.effects.push_back(match (flight.extender.clone(), own_way) {
            (Some(extender), _) => Effect::BindThrough { ticket, pod, node, extender },
            (None, Some((name, request))) => {
                flight.binder = Some(name);
                Effect::Write { ticket, request }
            }
            (None, None) => Effect::Bind { ticket, pod, node },
        });
        (flight.stage, flight.ticket) = ((ExtensionPoint::Bind, 0), Some(ticket));
        self.flights.put(flight);
    }

    /// The flight of a pod if it awaits this ticket, rather than being a later attempt.
    fn take_flight_awaiting(&mut self, key: &ObjectKey, ticket: Ticket) -> Option<Flight> {
        self.flights.all.get(key).filter(|flight| flight.ticket == Some(ticket))?;
        self.flights.take(key).map(|flight| Flight { ticket: None, ..flight })
    }

    pub(super) fn plugin_write_ended(&mut self, ticket: Ticket, pod: &ObjectKey, outcome: Outcome) {
        self.note_outcome(pod, &outcome);
        if let Some(flight) = self.take_flight_awaiting(pod, ticket) {
            self.fly(flight, Resumed::Answered(outcome));
        }
    }

    pub(super) fn binding_ended(
        &mut self,
        ticket: Ticket,
        pod: &Arc<Pod>,
        node: &Symbol,
        outcome: Outcome,
    ) {
        if outcome == Outcome::Done {
            let message = format!("Successfully assigned {} to {node}", pod.key);
            self.effects.push_back(Effect::Record(Note::normal(
                pod,
                "Scheduled",
                "Binding",
                message,
            )));
        }
        // The watch is often faster than the answer, and has then ended the flight.
        let Some(flight) = self.take_flight_awaiting(&pod.key, ticket) else { return };
        let cause = match outcome {
            Outcome::Done => {
                self.land(&flight);
                return self.dequeue(pod, Some(node));
            }
            // The room stays taken until the watch tells what became of the pod.
            Outcome::Gone if flight.binder.is_none() => return self.flights.put(flight),
            Outcome::Gone => "not found".to_owned(),
            Outcome::Conflict => "conflict".to_owned(),
            Outcome::Failed(cause) => cause,
        };
        let message = match &flight.extender {
            Some(extender) if extender.ignorable && self.entry_of(pod).is_some() => {
                return self.bind(Flight { was_suspended: true, ..flight });
            }
            Some(_) => cause,
            None => format!(
                "running Bind plugin {:?}: {cause}",
                flight.binder.as_deref().unwrap_or("DefaultBinder")
            ),
        };
        let nomination = self.room_after_failed_binding(pod, node);
        self.crash(flight, Failure { nomination, ..Failure::error(message) });
    }

    /// Ends a pod's flight, if it is on one, because the pod is seen on `node` or is gone.
    pub(super) fn end_flight(&mut self, key: &ObjectKey, node: Option<&Symbol>) {
        match self.flights.take(key) {
            Some(flight)
                if flight.stage.0 == ExtensionPoint::Bind && node == Some(&flight.node) =>
            {
                self.land(&flight)
            }
            Some(flight) => self.unreserve(&flight),
            None => {}
        }
    }

    fn land(&mut self, flight: &Flight) {
        let (attempts, arrived) = flight.history;
        self.metrics.observe_scheduled(attempts, self.now.since(arrived));
        let took = self.duration_of(flight);
        if let Some(scheduler) = self.scheduler_of(&flight.pod) {
            scheduler.metrics.observe_attempt(Verdict::Scheduled, took);
        }
        self.notify(flight, ExtensionPoint::PostBind, |plugin, placement| {
            plugin.post_bind(placement)
        });
    }

    fn unreserve(&mut self, flight: &Flight) {
        self.notify(flight, ExtensionPoint::Reserve, |plugin, placement| {
            plugin.unreserve(placement)
        });
    }

    fn notify(
        &mut self,
        flight: &Flight,
        point: ExtensionPoint,
        call: fn(&mut dyn Plugin, &mut Placement<'_>),
    ) {
        let Some(scheduler) = self.schedulers.get_mut(&flight.pod.shape.scheduler_name) else {
            return;
        };
        let plugins = &mut scheduler.framework.plugins;
        let mut ids: Vec<_> = plugins.at(point).collect();
        // What was reserved last is given back first.
        if point == ExtensionPoint::Reserve {
            ids.reverse();
        }
        for id in ids {
            call(
                plugins.get_mut(id),
                &mut Placement { pod: &flight.pod, node: &flight.node, cluster: &mut self.cluster },
            );
        }
    }

    fn duration_of(&self, flight: &Flight) -> Duration {
        flight.decided_in + self.now.since(flight.began)
    }

    fn halt(&mut self, flight: Flight, id: PluginId, halt: Halt) {
        let Some(scheduler) = self.schedulers.get(&flight.pod.shape.scheduler_name) else { return };
        let plugins = &scheduler.framework.plugins;
        let failure = match halt {
            Halt::Failed(error) => Failure::error(plugins.failure(flight.stage.0, id, &error)),
            Halt::Rejected(reason) => {
                let message = Diagnosis::summary(self.cluster.node_count(), [(reason.as_str(), 1)]);
                // Waking on a hint could make two such pods wake each other for ever, since each
                // frees its room as it fails. A timer also covers cures that came during the flight.
                let cause = Cause::without_nodes(plugins.name(id), &reason, message.into());
                Failure { cause, retry: Retry::AfterBackoff, nomination: Nomination::Clear }
            }
        };
        self.crash(flight, failure);
    }

    /// Gives back all that a flight holds, and reports its failure.
    fn crash(&mut self, flight: Flight, failure: Failure) {
        let Some(pod) = self.turn_back(&flight) else { return };
        if self.entry_of(&pod).is_none() {
            // Its profile was stopped meanwhile, and may have been started again.
            self.enqueue(&pod);
        } else if pod.terminating {
            self.dequeue(&pod, None);
        } else {
            self.fail(&pod, failure, self.duration_of(&flight));
        }
    }

    /// Gives back all that a flight holds, and returns the latest version of its pod.
    fn turn_back(&mut self, flight: &Flight) -> Option<Arc<Pod>> {
        self.unreserve(flight);
        self.uncount(&flight.pod.key);
        self.pods.get(&flight.pod.key).map(|tracked| tracked.pod.clone())
    }

    /// Rejects a pod that waits at Permit, in favour of a preemptor.
    pub(super) fn turn_away(&mut self, key: &ObjectKey) {
        let Some(flight) = self.flights.take(key) else { return };
        let plugin = self
            .scheduler_of(&flight.pod)
            .and_then(|it| it.framework.plugins.nth(flight.stage.0, flight.stage.1));
        if let Some(id) = plugin {
            self.halt(flight, id, Halt::Rejected("preempted".into()));
        }
    }

    /// Resumes the flights for which a change has come. Each can bring the next change.
    pub(super) fn settle(&mut self) {
        self.resume_stirred();
        while self.steer_convoys() {
            self.resume_stirred();
        }
    }

    fn resume_stirred(&mut self) {
        while let Some(key) = self.next_stirred() {
            match self.flights.take(&key) {
                Some(flight) if self.cluster.id(&flight.node).is_some() => {
                    self.fly(flight, Resumed::Changed)
                }
                Some(flight) => {
                    let failure = Failure::error(format!("node {:?} was deleted", flight.node));
                    self.crash(flight, failure);
                }
                None => {}
            }
        }
    }

    /// The next flight to resume, once waiting pods know what has been given back.
    fn next_stirred(&mut self) -> Option<ObjectKey> {
        self.tidy_up();
        self.flights.stirred.pop_first()
    }

    pub(super) fn time_out_flights(&mut self) {
        while let Some((_, key)) =
            self.flights.waiting.first().filter(|(deadline, _)| *deadline <= self.now).cloned()
        {
            if let Some(flight) = self.flights.take(&key) {
                self.fly(flight, Resumed::TimedOut);
            }
        }
        self.settle();
    }

    /// Calls back a profile's pods that are not yet being bound, before its plugins go.
    pub(super) fn recall_flights(&mut self, name: &Symbol) {
        let is_recalled = |it: &Flight| {
            it.pod.shape.scheduler_name == *name && it.stage.0 != ExtensionPoint::Bind
        };
        for key in self.flights.keys_where(is_recalled) {
            if let Some(flight) = self.flights.take(&key) {
                self.turn_back(&flight);
            }
            if let Some(scheduler) = self.schedulers.get_mut(name) {
                scheduler.line_up(&key, self.cluster.view(), self.now, false, "ForceActivate");
            }
        }
    }

    pub(super) fn abandon_flights(&mut self) {
        for key in self.flights.keys_where(|_| true) {
            if let Some(flight) = self.flights.take(&key) {
                self.turn_back(&flight);
            }
        }
    }
}
