//! Takes assumed pods through Permit, PreBind and Bind, or gives their room back.
//!
//! ```text
//! start ─► Permit ─► PreBind ─► barrier ─► Bind ─► finish
//!            └──────────┴──────────┴────────┴────► fail: Unreserve, and back to the queue
//! ```
//!
//! An assumed pod counts on its node, so that later decisions see it. A plugin can suspend its cycle,
//! and other pods are tried meanwhile. It stays assumed until the watch shows it bound or gone, or its
//! cycle fails.

mod cycle;
mod gang_barrier;
mod plugins;
mod records;

use std::{sync::Arc, time::Duration};

use berth_crds::resolved::ExtensionPoint;

use self::{
    cycle::{Binder, BindingCycle, Stage},
    gang_barrier::{BarrierAction, GangBarrier},
    plugins::Run,
    records::SentRecords,
};
use crate::{
    Behavior, Effect, Note, ObjectKey, Outcome, Pod, Rejection, Release, Resumed, Symbol, Ticket,
    Time,
    framework::{Cycle, CycleInput, Halted, PluginSet, Record},
    intern::Map,
    io::Purpose,
    metrics::{AttemptResult, Lap},
    object::GangKey,
    queue::{Cause, Failure, Hints, Retry},
    state::State,
};

#[derive(Default)]
pub(crate) struct Binding {
    cycles: Map<ObjectKey, BindingCycle>,
    barrier: GangBarrier,
    records: SentRecords,
    /// For each node, the pod that was last assumed there, and when.
    last_assumed: Map<Symbol, (ObjectKey, Time)>,
}

/// What other parts ask about cycles.
impl Binding {
    pub(crate) fn has(&self, pod: &ObjectKey) -> bool {
        self.cycles.contains_key(pod)
    }

    /// Whether the pod's binding has been sent.
    pub(crate) fn is_binding(&self, pod: &ObjectKey) -> bool {
        self.cycles.get(pod).is_some_and(BindingCycle::is_binding)
    }

    /// When the pod's cycle began, if it is suspended and its node will be checked again before it is
    /// bound.
    pub(crate) fn waiting_since(&self, pod: &ObjectKey) -> Option<Time> {
        self.cycles.get(pod).filter(|it| it.was_suspended && !it.is_binding()).map(|it| it.began)
    }

    /// Whether preempting the pod takes no more than calling off its cycle.
    pub(crate) fn can_be_called_off(&self, pod: &ObjectKey, release: Release) -> bool {
        match self.cycles.get(pod).map(|cycle| &cycle.stage) {
            Some(Stage::Plugin(ExtensionPoint::Permit, _) | Stage::Barrier) => true,
            Some(Stage::Plugin(..)) => release.has(Behavior::RequeuesVictimsAtPreBind),
            _ => false,
        }
    }

    pub(crate) fn last_assumed_on(&self, node: &Symbol) -> Option<&(ObjectKey, Time)> {
        self.last_assumed.get(node)
    }

    /// When pods stop waiting at the barrier. Those that wait for a plugin are in the [`State`].
    pub(crate) fn deadlines(&self) -> impl Iterator<Item = Time> {
        self.barrier.deadlines()
    }
}

/// What starts, resumes or ends a cycle.
impl Binding {
    /// Starts the cycle of a pod that has been assumed and reserved for.
    pub(crate) fn start(
        &mut self,
        pod: &Arc<Pod>,
        node: Symbol,
        record: Option<Record>,
        took: Duration,
        lap: Option<Lap>,
        state: &mut State,
    ) {
        self.last_assumed.insert(node.clone(), (pod.key.clone(), state.now));
        self.barrier.expect(pod, state);
        self.resume(BindingCycle::new(pod, node, record, took, lap, state), Resumed::Start, state);
    }

    pub(crate) fn plugin_answered(
        &mut self,
        ticket: Ticket,
        pod: &ObjectKey,
        outcome: Outcome,
        state: &mut State,
    ) {
        // Devices stay taken while their allocation may still land, even if the cycle has ended.
        if matches!(outcome, Outcome::Gone | Outcome::Failed(_)) {
            let changes = state.cluster.devices.forget_writes(|writer| writer == pod);
            state.announce_objects(changes);
        }
        if let Some(cycle) = self.take_awaiting(pod, ticket) {
            self.resume(cycle, Resumed::Answered(outcome), state);
        }
    }

    pub(crate) fn bind_answered(
        &mut self,
        ticket: Ticket,
        pod: &Arc<Pod>,
        node: &Symbol,
        outcome: Outcome,
        state: &mut State,
    ) {
        if outcome == Outcome::Done {
            let message = format!("Successfully assigned {} to {node}", pod.key);
            let decision = self.records.bound(ticket, pod, &mut state.outbox);
            let note = Note::normal(pod, "Scheduled", "Binding", message);
            state.outbox.record(Note { decision, ..note });
        } else {
            self.records.forget(ticket);
        }
        // The watch is often faster than the answer, and has then ended the cycle.
        let Some(mut cycle) = self.take_awaiting(&pod.key, ticket) else { return };
        let cause = match outcome {
            Outcome::Done => {
                finish(cycle, state);
                return state.dequeue(pod, Some(node));
            }
            Outcome::Gone if matches!(cycle.stage, Stage::Bind(Binder::Plugin(_))) => {
                "not found".into()
            }
            // The room stays taken until the watch tells what became of the pod.
            Outcome::Gone => return self.put(cycle),
            Outcome::Conflict => "conflict".into(),
            Outcome::Failed(cause) => cause,
        };
        cycle.end_lap("Bind", "Error", state);
        let message = match &cycle.stage {
            Stage::Bind(Binder::Extender { ignorable: true })
                if state.schedulers.entry(pod).is_some() =>
            {
                cycle.was_suspended = true;
                return self.bind(cycle, state);
            }
            Stage::Bind(Binder::Extender { .. }) => cause,
            Stage::Bind(Binder::Plugin(name)) => format!("running Bind plugin {name:?}: {cause}"),
            _ => format!("running Bind plugin \"DefaultBinder\": {cause}"),
        };
        let nomination = self.barrier.nomination_after_failed_binding(pod, node, state);
        fail(&cycle, Failure { nomination, ..Failure::error(message) }, state);
    }

    /// Ends a pod's cycle, if it has one, because the pod is seen on `node` or is gone.
    pub(crate) fn end(&mut self, pod: &ObjectKey, node: Option<&Symbol>, state: &mut State) {
        match self.take(pod, state) {
            Some(cycle) if cycle.is_binding() && node == Some(&cycle.node) => finish(cycle, state),
            Some(cycle) => cycle.unreserve(state),
            None => {}
        }
    }

    /// Rejects a pod that [can be called off](Self::can_be_called_off), in favour of a preemptor.
    pub(crate) fn preempt(&mut self, pod: &ObjectKey, state: &mut State) {
        let Some(cycle) = self.take(pod, state) else { return };
        let plugins = state.schedulers.of(&cycle.pod).map(|scheduler| &scheduler.framework.plugins);
        let plugin = match (plugins, &cycle.stage) {
            (_, Stage::Barrier) => cycle.pod.gang.as_ref().map(|gang| gang.api.plugin().into()),
            (Some(it), Stage::Plugin(point, place)) => {
                it.nth(*point, *place).map(|id| it.name(id).clone())
            }
            _ => None,
        };
        let rejection =
            Rejection { plugin: plugin.unwrap_or_default(), reason: "preempted".into() };
        // That plugin did not reject the pod, so its hints say nothing about when to try again.
        fail(&cycle, rejected(rejection, Retry::AfterBackoff, state), state);
    }

    /// Resumes the cycles whose waits are over.
    pub(crate) fn run_timers(&mut self, state: &mut State) {
        while let Some(pod) = state.waiting_pods.pop_expired(state.now) {
            if let Some(cycle) = self.cycles.remove(&pod) {
                self.resume(cycle, Resumed::TimedOut, state);
            }
        }
        self.settle(state);
    }

    /// Resumes the cycles for which a hint has come, and acts on those at the barrier. Each can
    /// free room, and so bring the next hint.
    pub(crate) fn settle(&mut self, state: &mut State) {
        self.barrier.forget_whole_gangs(state);
        loop {
            while let Some(pod) = state.waiting_pods.pop_woken() {
                let Some(cycle) = self.cycles.remove(&pod) else { continue };
                if state.cluster.id(&cycle.node).is_some() {
                    self.resume(cycle, Resumed::Changed, state);
                } else {
                    fail(
                        &cycle,
                        Failure::error(format!("node {:?} was deleted", cycle.node)),
                        state,
                    );
                }
            }
            let open = self.barrier.open();
            if open.iter().filter(|group| self.act_on_barrier(group, state)).count() == 0 {
                break;
            }
        }
    }

    /// Calls off the cycles of a profile whose plugins are about to go, unless they are binding.
    pub(crate) fn cancel_profile(&mut self, name: &Symbol, state: &mut State) {
        let is_wanted =
            |it: &BindingCycle| it.pod.shape.scheduler_name == *name && !it.is_binding();
        for key in self.pods_where(is_wanted) {
            if let Some(pod) = self.take(&key, state).and_then(|cycle| cycle.undo(state)) {
                state.clear_nomination(&pod);
                state.activate(&pod);
            }
        }
    }

    /// Calls off every cycle. No more writes go out, and no answer will be heard.
    pub(crate) fn stand_by(&mut self, state: &mut State) {
        for key in self.pods_where(|_| true) {
            self.take(&key, state).and_then(|cycle| cycle.undo(state));
        }
        (self.barrier, self.records) = Default::default();
        let changes = state.cluster.devices.forget_writes(|_| true);
        state.announce_objects(changes);
    }

    pub(crate) fn forget_node(&mut self, node: &Symbol) {
        self.last_assumed.remove(node);
    }
}

/// The stages.
impl Binding {
    fn resume(&mut self, mut cycle: BindingCycle, resumed: Resumed, state: &mut State) {
        let has_news = cycle.since != state.revisions.decisions;
        match plugins::run(&mut cycle, resumed, state) {
            Run::Suspended => self.put(cycle),
            Run::Passed if self.barrier.holds(&cycle.pod, state) => {
                self.put(BindingCycle { stage: Stage::Barrier, ..cycle });
            }
            Run::Passed => self.bind(cycle, state),
            Run::Halted(Halted::Failed(error)) => fail(&cycle, error.into(), state),
            // A cure may have come while the pod was not in its queue to hear of it.
            Run::Halted(Halted::Rejected(rejection)) if has_news || cycle.is_pod_edited(state) => {
                fail(&cycle, rejected(rejection, Retry::AfterBackoff, state), state);
            }
            // Each such pod frees its room as it fails, which a hint may take for a cure. Without
            // the full backoff, two of them would wake each other without pause.
            Run::Halted(Halted::Rejected(rejection)) => {
                let plugins = vec![rejection.plugin.clone()];
                let hints = Hints { plugins, full_backoff: true, ..Hints::default() };
                fail(&cycle, rejected(rejection, Retry::OnHint(hints), state), state);
            }
        }
    }

    /// Returns whether any cycle failed, which may have freed room.
    fn act_on_barrier(&mut self, group: &GangKey, state: &mut State) -> bool {
        match self.barrier.action_for(group, self.cycles.values(), state) {
            BarrierAction::Hold(held) => {
                for pod in held {
                    self.cycles.entry(pod).and_modify(|cycle| cycle.suspend(state));
                }
                false
            }
            BarrierAction::Release(held) => {
                // All nodes are checked before any pod is bound.
                for pod in &held {
                    let Some(cycle) = self.cycles.remove(pod) else { continue };
                    let Some(cycle) = recheck(cycle, state) else { return true };
                    self.put(cycle);
                }
                self.barrier.close(group);
                for pod in &held {
                    self.cycles.remove(pod).into_iter().for_each(|cycle| self.bind(cycle, state));
                }
                false
            }
            BarrierAction::Fail(pods, failure) => {
                self.barrier.close(group);
                for pod in &pods {
                    self.take(pod, state).inspect(|cycle| fail(cycle, failure.clone(), state));
                }
                true
            }
        }
    }

    fn bind(&mut self, cycle: BindingCycle, state: &mut State) {
        let Some(mut cycle) = recheck(cycle, state) else { return };
        let (pod, node) = (cycle.pod.clone(), cycle.node.clone());
        let Some(framework) = state.schedulers.of(&pod).map(|it| &it.framework) else { return };
        let (purpose, plugins) =
            (Purpose::Bind { pod: pod.clone(), node: node.clone() }, &framework.plugins);
        let by_plugin = |id| Some((plugins.name(id).clone(), plugins.get(id).bind(&pod, &node)?));

        // An extender gets one try, after which it is the plugins' turn.
        let extender = framework.binder_for(&pod).filter(|_| !cycle.is_binding()).cloned();
        let (binder, ticket) = if let Some(extender) = extender {
            let binder = Binder::Extender { ignorable: extender.ignorable };
            let effect = |ticket| Effect::BindThrough { ticket, pod, node, extender };
            (binder, state.outbox.request(purpose, effect))
        } else if let Some((name, request)) = plugins.at(ExtensionPoint::Bind).find_map(by_plugin) {
            (Binder::Plugin(name), state.outbox.write(purpose, request))
        } else {
            let effect = |ticket| match cycle.record.clone() {
                Some(decision) => Effect::BindWithRecord { ticket, pod, node, decision },
                None => Effect::Bind { ticket, pod, node },
            };
            (Binder::Default, state.outbox.request(purpose, effect))
        };
        self.records.add(ticket, cycle.record.clone(), &binder);
        (cycle.stage, cycle.ticket) = (Stage::Bind(binder), Some(ticket));
        cycle.lap = cycle.lap.map(Lap::anew);
        self.put(cycle);
    }

    fn put(&mut self, cycle: BindingCycle) {
        self.cycles.insert(cycle.pod.key.clone(), cycle);
    }

    fn take(&mut self, pod: &ObjectKey, state: &mut State) -> Option<BindingCycle> {
        self.cycles.remove(pod).inspect(|_| state.waiting_pods.remove(pod))
    }

    /// The cycle of a pod if it awaits this ticket, rather than being that of a later attempt.
    fn take_awaiting(&mut self, pod: &ObjectKey, ticket: Ticket) -> Option<BindingCycle> {
        self.cycles.get(pod).filter(|cycle| cycle.ticket == Some(ticket))?;
        self.cycles.remove(pod).map(|cycle| BindingCycle { ticket: None, ..cycle })
    }

    /// Sorted, so that what is done to them does not depend on a map's order.
    fn pods_where(&self, is_wanted: impl Fn(&BindingCycle) -> bool) -> Vec<ObjectKey> {
        let cycles = self.cycles.values().filter(|cycle| is_wanted(cycle));
        let mut pods: Vec<_> = cycles.map(|cycle| cycle.pod.key.clone()).collect();
        pods.sort_unstable();
        pods
    }
}

/// Lets a cycle go on, unless its node stopped taking the pod while it was suspended.
fn recheck(cycle: BindingCycle, state: &mut State) -> Option<BindingCycle> {
    if !cycle.was_suspended || still_fits(&cycle, state) == Some(true) {
        return Some(BindingCycle { was_suspended: false, ..cycle });
    }
    fail(&cycle, Failure::error(format!("node {:?} no longer takes the pod", cycle.node)), state);
    None
}

fn still_fits(cycle: &BindingCycle, state: &mut State) -> Option<bool> {
    let (pod, node) = (state.pods.latest(&cycle.pod.key)?, state.cluster.id(&cycle.node)?);
    let framework = &mut state.schedulers.of_mut(pod)?.framework;
    let input = CycleInput::new(pod, state.now);
    Some(Cycle::begin(framework, &state.cluster, &input).ok()?.still_fits(pod, node))
}

fn rejected(rejection: Rejection, retry: Retry, state: &State) -> Failure {
    let cause = Cause::on_chosen_node(rejection, state.cluster.node_count());
    Failure::new(cause, retry)
}

fn finish(mut cycle: BindingCycle, state: &mut State) {
    cycle.end_lap("Bind", "Success", state);
    let waited = state.now.since(cycle.queued_at);
    state.metrics.observe_scheduled(cycle.attempts, waited);
    if let Some(id) = state.cluster.quota_of(&cycle.pod) {
        state.metrics.quotas.observe_wait(&state.cluster.quotas.account(id).name, waited);
    }
    if cycle.follows_flush {
        state.metrics.scheduled_after_flush.inc();
    }
    if let Some(scheduler) = state.schedulers.of(&cycle.pod) {
        scheduler.metrics.observe_attempt(AttemptResult::Scheduled, cycle.took(state.now));
    }
    cycle.with_plugins(state, PluginSet::post_bind);
    cycle.end_lap("PostBind", "Success", state);
}

/// Gives back all that a cycle holds, and reports its failure.
fn fail(cycle: &BindingCycle, failure: Failure, state: &mut State) {
    let Some(pod) = cycle.undo(state) else { return };
    if state.schedulers.entry(&pod).is_none() {
        // Its profile was stopped meanwhile, and may have been started again.
        state.enqueue(&pod);
    } else if pod.terminating {
        state.dequeue(&pod, None);
    } else {
        state.fail(&pod, failure, cycle.took(state.now));
    }
}
