//! One pod between its chosen node and its binding.

use std::{sync::Arc, time::Duration};

use berth_crds::resolved::ExtensionPoint;

use crate::{
    Placement, Pod, Symbol, Ticket, Time,
    framework::{PluginOutput, PluginSet, Record},
    metrics::Lap,
    state::State,
};

pub(super) struct BindingCycle {
    /// As it was when its node was chosen.
    pub(super) pod: Arc<Pod>,
    pub(super) node: Symbol,
    /// Why it got that node, if its profile asks for that.
    pub(super) record: Option<Record>,
    pub(super) stage: Stage,
    /// When the current plugin's wait ends, if it has asked to wait.
    pub(super) deadline: Option<Time>,
    /// The request whose answer it awaits.
    pub(super) ticket: Option<Ticket>,
    /// Whether the cluster may have changed since the node was last checked.
    pub(super) was_suspended: bool,
    /// The revision of decisions at its start.
    pub(super) since: u64,
    pub(super) began: Time,
    pub(super) decided_in: Duration,
    /// The pod's attempts so far.
    pub(super) attempts: u32,
    /// Whether this attempt is the retry that every pod gets after five minutes.
    pub(super) follows_flush: bool,
    /// When the pod first entered its queue.
    pub(super) queued_at: Time,
    /// Set in a sample of cycles, to time the present stage.
    pub(super) lap: Option<Lap>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Stage {
    /// At Permit or PreBind, with the plugin at this place there.
    Plugin(ExtensionPoint, usize),
    /// Past PreBind, and held until the pods that must be bound with it are.
    Barrier,
    Bind(Binder),
}

#[derive(Clone, PartialEq)]
pub(super) enum Binder {
    Default,
    Plugin(Symbol),
    Extender { ignorable: bool },
}

impl BindingCycle {
    pub(super) fn new(
        pod: &Arc<Pod>,
        node: Symbol,
        record: Option<Record>,
        decided_in: Duration,
        lap: Option<Lap>,
        state: &State,
    ) -> Self {
        let entry = state.schedulers.entry(pod);
        Self {
            pod: pod.clone(),
            node,
            record,
            stage: Stage::Plugin(ExtensionPoint::Permit, 0),
            deadline: None,
            ticket: None,
            was_suspended: false,
            since: state.revisions.decisions,
            began: state.now,
            decided_in,
            attempts: entry.map_or(1, |entry| entry.attempts),
            follows_flush: entry.is_some_and(|entry| entry.was_flushed),
            queued_at: entry.map_or(state.now, |entry| entry.arrived),
            lap: lap.map(Lap::anew),
        }
    }

    /// Whether its binding has been sent, and so can no longer be called off.
    pub(super) fn is_binding(&self) -> bool {
        matches!(self.stage, Stage::Bind(_))
    }

    /// Whether the pod has changed since its node was chosen, other than by its own nomination.
    pub(super) fn is_pod_edited(&self, state: &State) -> bool {
        state.pods.latest(&self.pod.key).is_none_or(|latest| {
            !latest.schedules_like(&self.pod) || latest.annotations != self.pod.annotations
        })
    }

    /// Notes that the pod has to wait before it is bound.
    pub(super) fn suspend(&mut self, state: &mut State) {
        self.was_suspended = true;
        state.show_assumed_node(&self.pod, &self.node);
    }

    /// How long the whole attempt has taken.
    pub(super) fn took(&self, now: Time) -> Duration {
        self.decided_in + now.since(self.began)
    }

    /// Lets the plugins of the pod's profile act on its placement, and publishes what they did.
    pub(super) fn with_plugins<T>(
        &self,
        state: &mut State,
        call: impl FnOnce(&mut PluginSet, &mut Placement<'_>) -> T,
    ) -> Option<T> {
        let plugins = &mut state.schedulers.of_mut(&self.pod)?.framework.plugins;
        let (cluster, mut output) = (&mut state.cluster, PluginOutput::default());
        let placement = &mut Placement {
            pod: &self.pod,
            node: &self.node,
            now: state.now,
            cluster,
            output: &mut output,
        };
        let answer = call(plugins, placement);
        state.publish(output);
        Some(answer)
    }

    /// Times an extension point, with its waits, unless the pod's profile has been stopped.
    #[inline]
    pub(super) fn end_lap(&mut self, point: &str, status: &str, state: &mut State) {
        if let Some(lap) = self.lap.as_mut().filter(|_| state.schedulers.of(&self.pod).is_some()) {
            state.metrics.observe_lap(lap, point, &self.pod, status);
        }
    }

    pub(super) fn unreserve(&self, state: &mut State) {
        let lap = self.lap.map(Lap::anew);
        if let Some(((), mut lap)) = self.with_plugins(state, PluginSet::unreserve).zip(lap) {
            state.metrics.observe_lap(&mut lap, "Unreserve", &self.pod, "Success");
        }
    }

    /// Gives back all that the pod was given, and returns its latest version.
    pub(super) fn undo(&self, state: &mut State) -> Option<Arc<Pod>> {
        self.unreserve(state);
        state.remove_from_node(&self.pod.key);
        state.pods.latest(&self.pod.key).cloned()
    }
}
