//! Runs a binding cycle's Permit and PreBind plugins.

use std::time::Duration;

use berth_crds::resolved::ExtensionPoint;

use super::cycle::{BindingCycle, Stage};
use crate::{
    ApiRequest, Halt, Placement, Progress, Resumed,
    framework::{Halted, PluginId, PluginSet},
    io::Purpose,
    state::{State, WaitingPod},
};

const MAX_PERMIT_WAIT: Duration = Duration::from_secs(15 * 60);

pub(super) enum Run {
    /// Every plugin has let the pod go on.
    Passed,
    /// The cycle awaits an answer, a hint or a deadline.
    Suspended,
    Halted(Halted),
}

/// Why the plugins stopped short of their end.
enum Stop {
    Write(ApiRequest),
    Wait(PluginId, Duration),
    Halted(Halted),
}

/// Runs the plugins from the cycle's stage on. `resumed` is for the first of them.
pub(super) fn run(cycle: &mut BindingCycle, resumed: Resumed, state: &mut State) -> Run {
    let Stage::Plugin(point, place) = cycle.stage else { return Run::Passed };
    let mut reached = place;
    let stop = cycle
        .with_plugins(state, |plugins, at| run_from(point, &mut reached, resumed, plugins, at));
    if reached != place {
        (cycle.stage, cycle.deadline) = (Stage::Plugin(point, reached), None);
    }
    let name = if point == ExtensionPoint::Permit { "Permit" } else { "PreBind" };
    match stop.flatten() {
        None => {
            cycle.end_lap(name, "Success", state);
            if point == ExtensionPoint::PreBind {
                return Run::Passed;
            }
            cycle.stage = Stage::Plugin(ExtensionPoint::PreBind, 0);
            return run(cycle, Resumed::Start, state);
        }
        Some(Stop::Halted(halted)) => {
            let status = if let Halted::Rejected(_) = halted { "Unschedulable" } else { "Error" };
            cycle.end_lap(name, status, state);
            return Run::Halted(halted);
        }
        Some(Stop::Write(request)) => {
            let purpose = Purpose::Plugin { pod: cycle.pod.key.clone() };
            cycle.ticket = Some(state.outbox.write(purpose, request));
        }
        Some(Stop::Wait(plugin, span)) => {
            let deadline = *cycle.deadline.get_or_insert(state.now + span);
            let (pod, node) = (cycle.pod.clone(), cycle.node.clone());
            state.waiting_pods.insert(WaitingPod { pod, node, plugin, deadline });
        }
    }
    cycle.suspend(state);
    Run::Suspended
}

fn run_from(
    point: ExtensionPoint,
    place: &mut usize,
    mut resumed: Resumed,
    plugins: &mut PluginSet,
    placement: &mut Placement<'_>,
) -> Option<Stop> {
    let is_permit = point == ExtensionPoint::Permit;
    loop {
        let id = plugins.nth(point, *place)?;
        let resumed = std::mem::replace(&mut resumed, Resumed::Start);
        let (timed_out, plugin) = (resumed == Resumed::TimedOut, plugins.get_mut(id));
        let progress = if is_permit {
            plugin.permit(placement, resumed)
        } else {
            plugin.pre_bind(placement, resumed)
        };
        let halt = match progress {
            Ok(Progress::Done) => {
                *place += 1;
                continue;
            }
            Ok(Progress::Write(request)) => return Some(Stop::Write(request)),
            Ok(Progress::Wait(_)) if timed_out => {
                let name = plugins.name(id);
                Halt::Rejected(format!("rejected due to timeout after waiting at plugin {name}"))
            }
            Ok(Progress::Wait(span)) if is_permit => {
                return Some(Stop::Wait(id, span.min(MAX_PERMIT_WAIT)));
            }
            Ok(Progress::Wait(span)) => return Some(Stop::Wait(id, span)),
            Err(halt) => halt,
        };
        return Some(Stop::Halted(plugins.halted(point, id, halt)));
    }
}
