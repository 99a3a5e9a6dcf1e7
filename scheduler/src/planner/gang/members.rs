//! Which pods are scheduled as members of a gang, and in which order they are placed.

use std::{cmp::Reverse, rc::Rc, sync::Arc, time::Duration};

use super::quotas;
use crate::{
    NodeSet, Pod, Symbol, Time,
    cluster::Cluster,
    framework::Replies,
    intern::Map,
    object::{CPU, Flaw, Gang, GangApi, GangKey, MEMORY, is_extended},
    queue::{Entry, PodState},
    state::{Schedulers, State},
    text::counted,
};

const MAX_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// kube-scheduler has no arguments for native gangs, and lets their members wait this long at Permit.
const NATIVE: Timing = Timing { timeout: Duration::from_secs(5 * 60), backoff: Duration::ZERO };

#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// How long room is held for members that are slow to be bound, unless the PodGroup says.
    timeout: Duration,
    /// How long a gang that did not fit is left alone.
    pub(super) backoff: Duration,
}

/// A pod to place.
#[derive(Clone)]
pub(super) struct Member {
    pub(super) pod: Arc<Pod>,
    /// The node to try first.
    pub(super) nominated: Option<Symbol>,
    /// The nodes that extenders are known to reject.
    pub(super) rejections: Option<Rc<Replies>>,
    /// The nodes that the search keeps it off, because it has tried them.
    pub(super) avoided: Option<Rc<NodeSet>>,
}

/// What is asked of a search.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) gang: &'a GangKey,
    pub(super) spec: &'a Gang,
    pub(super) members: &'a [Member],
    /// How many of them must be placed.
    pub(super) needed: usize,
}

/// `None` unless the pod is in a gang, and its profile runs here and schedules such gangs.
pub(super) fn timing(pod: &Pod, schedulers: &Schedulers) -> Option<Timing> {
    let (api, framework) = (pod.gang.as_ref()?.api, &schedulers.of(pod)?.framework);
    match api {
        GangApi::Native => Some(NATIVE),
        GangApi::Coscheduling => {
            framework.gangs.map(|args| Timing { timeout: args.timeout, backoff: args.backoff })
        }
    }
}

/// The gang as a member of which a pod is scheduled, and how long that may hold room unbound.
pub(crate) fn gang_timeout<'p>(
    pod: &'p Pod,
    cluster: &Cluster,
    schedulers: &Schedulers,
) -> Option<(&'p GangKey, Duration)> {
    let (gang, timing) = (pod.gang.as_deref()?, timing(pod, schedulers)?);
    let own = cluster.gang(gang).and_then(|spec| spec.timeout);
    Some((gang, own.unwrap_or(timing.timeout).min(MAX_TIMEOUT)))
}

/// The members that wait in the queue of a profile that schedules the gang, and are not gated.
pub(super) fn pending<'a>(
    gang: &GangKey,
    cluster: &'a Cluster,
    schedulers: &'a Schedulers,
) -> impl Iterator<Item = &'a Entry> + use<'a> {
    let pods = cluster.gangs.members(gang).pods.values();
    let entries = pods.filter_map(|pod| timing(pod, schedulers).and(schedulers.entry(pod)));
    entries.filter(|entry| !matches!(entry.state(), PodState::InFlight | PodState::Gated(_)))
}

/// Lets one member in a state that `is_ready` bring its gang's turn before other pods of its rank.
pub(super) fn promote(gang: &GangKey, is_ready: impl Fn(&PodState) -> bool, state: &mut State) {
    let State { cluster, schedulers, .. } = state;
    let ready = pending(gang, cluster, schedulers).find(|entry| is_ready(entry.state()));
    let Some(pod) = ready.map(|entry| entry.pod.clone()) else { return };
    if let Some(scheduler) = schedulers.of_mut(&pod) {
        let rank = scheduler.framework.plugins.rank(&pod).saturating_add(1);
        scheduler.queue.move_to(&pod.key, PodState::Active { rank });
    }
}

/// Whether a member is unschedulable for its gang's sake, and not only for its own.
pub(super) fn waits_for_gang(entry: &Entry, schedulers: &Schedulers) -> bool {
    let plugins = schedulers.of(&entry.pod).map(|scheduler| &scheduler.framework.plugins);
    let plugin = plugins.and_then(|plugins| plugins.find(entry.pod.gang.as_ref()?.api.plugin()));
    entry.state().wait().zip(plugin).is_some_and(|(wait, id)| wait.plugins.contains(&id))
}

/// A gang's spec and how many members it needs placed, or why there is nothing to try yet.
pub(super) fn check_ready(
    gang: &GangKey,
    cluster: &Cluster,
    schedulers: &Schedulers,
) -> Result<(Gang, usize), String> {
    if let Some(reason) = cluster.objects.outage(gang.api.kind()) {
        return Err(format!("{reason}."));
    }
    let group = cluster.pod_group(gang).ok_or("PodGroup not found.")?;
    let spec = group.gang.as_ref().map_err(|flaw| match flaw {
        Flaw::Invalid(_) => format!("its PodGroup is invalid: {flaw}."),
        Flaw::Unsupported(_) => format!("{flaw}, which its PodGroup has."),
    })?;
    let needed = cluster.missing_members(gang).unwrap_or_default();
    if pending(gang, cluster, schedulers).take(needed).count() < needed {
        // The message leaves out how many members there are. Otherwise each new member would change
        // it, and every member's status would be written again.
        let min_member = counted(spec.min_member, "member");
        let hint = quotas::hint(gang, cluster).unwrap_or_default();
        return Err(format!("waiting until it has {min_member} that can be scheduled.{hint}"));
    }
    Ok((spec.clone(), needed))
}

pub(super) fn created(entry: &Entry) -> Time {
    entry.pod.created.unwrap_or(entry.arrived)
}

/// The `needed` members with which the gang should start, and then those that can stand in for them.
/// In each part the most important go first, and then the largest, which are the hardest to place.
pub(super) fn in_placement_order<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    needed: usize,
) -> Vec<&'a Entry> {
    let mut entries: Vec<_> = entries.collect();
    let mut replicas: Map<_, usize> = Map::default();
    entries.iter().for_each(|entry| *replicas.entry(&entry.pod.shape).or_default() += 1);
    entries.sort_by_cached_key(|entry| {
        // Creation times are in whole seconds, so a head often has that of its many workers.
        let age = (created(entry), replicas[&entry.pod.shape], entry.arrived, entry.stamp());
        (Reverse(entry.pod.priority()), entry.nominated.is_none(), age)
    });

    let needed = needed.min(entries.len());
    let (first, rest) = entries.split_at_mut(needed);
    for part in [first, rest] {
        part.sort_by_cached_key(|entry| {
            let requests = &entry.pod.shape.requests.actual;
            let devices =
                requests.iter().filter(|(name, _)| is_extended(name)).map(|it| it.1).max();
            Reverse((entry.pod.priority(), devices, requests.get(&CPU), requests.get(&MEMORY)))
        });
    }
    entries
}

pub(super) fn are_alike(members: &[Member]) -> bool {
    let are_alike = |one: &Pod, other: &Pod| one.shape == other.shape && one.mounts == other.mounts;
    members.windows(2).all(|pair| are_alike(&pair[0].pod, &pair[1].pod))
}
