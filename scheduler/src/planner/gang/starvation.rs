//! Holds room for a gang that has waited for its profile's `starvationTimeoutSeconds`.
//!
//! ```text
//! waiting ─ the timeout ─► holding ─ no pod in its way has ended for long ─► resting
//!                           │   ▲                                              │
//!                           │   └─ it could fit without those pods ending ─────┘
//!                           └─► started
//! ```
//!
//! Room is held by nominating the members, as after a preemption, but nobody is evicted. Nothing says
//! when a pod will end, so a gang learns which pods last by waiting for them in vain.

use std::{collections::BTreeMap, mem, time::Duration};

use super::{
    layout::Layout,
    members::{Member, Request, created, pending, promote},
};
use crate::{
    NodeSet, ObjectKey, Symbol, Time,
    cluster::Cluster,
    object::GangKey,
    planner::turn::Context,
    plugins::uses_devices,
    preemption::Endings,
    queue::PodState,
    state::{Schedulers, State},
};

/// Room is held for this many timeouts without any pod in the way ending.
const PATIENCE_IN_TIMEOUTS: u32 = 3;
/// And for as long again as the gang has been starving, up to this, so that long jobs are outwaited.
const MAX_ADDED_PATIENCE: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Starvation {
    gangs: BTreeMap<GangKey, Starving>,
    /// Whether the cluster has yet to learn of a change in who holds room.
    has_changed: bool,
    /// The revision of room in which the gangs that hold some were last put first.
    room: u64,
}

struct Starving {
    waits_since: Time,
    /// When it was first seen to starve. A restart must not find a gang with days of patience.
    noticed: Time,
    endings: Endings,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Holding {
        /// The fewest pods that have been in its way, and since when they have been.
        awaited: usize,
        since: Time,
        until: Time,
    },
    Resting {
        until: Time,
    },
}

/// A node for each member.
pub(super) type Nodes = BTreeMap<ObjectKey, Symbol>;

/// What becomes of a gang that does not fit.
#[derive(Default)]
pub(super) struct Hold {
    /// Empty if no room is held.
    pub(super) nodes: Nodes,
    /// When that is to be decided again.
    pub(super) until: Option<Time>,
}

/// How long a gang has waited, and may.
#[derive(Clone, Copy)]
struct Wait {
    since: Time,
    timeout: Duration,
}

pub(super) fn timeout_of(member: &Member, schedulers: &Schedulers) -> Option<Duration> {
    schedulers.of(&member.pod)?.framework.profile.gangs()?.starvation_timeout
}

impl Wait {
    /// A gang waits from when it has the members with which it should start.
    fn of(request: Request<'_>, schedulers: &Schedulers) -> Option<Self> {
        let timeout = timeout_of(request.members.first()?, schedulers)?;
        let members = request.members.iter().take(request.needed);
        let since =
            members.filter_map(|member| schedulers.entry(&member.pod)).map(created).max()?;
        Some(Self { since, timeout })
    }

    /// The wait if it is over, so that a gang which does not fit has the right to hold room.
    fn if_over(self, now: Time) -> Option<Self> {
        (now >= self.since + self.timeout).then_some(self)
    }
}

impl Starvation {
    /// Which pods a search may count on to end, if it is to look for room to hold.
    pub(super) fn endings(&self, request: Request<'_>, context: &Context<'_>) -> Option<Endings> {
        let wait = Wait::of(request, context.schedulers)?.if_over(context.now)?;
        let Some(gang) = self.gangs.get(request.gang).filter(|it| it.waits_since == wait.since)
        else {
            return Some(Endings::default());
        };
        let looks = match gang.stage {
            Stage::Resting { until } => until <= context.now,
            Stage::Holding { .. } => nodes_to_keep(request, context).is_none(),
        };
        looks.then_some(gang.endings)
    }

    /// Decides for a gang that does not fit now, but would in the layout `later`.
    pub(super) fn decide(
        &mut self,
        request: Request<'_>,
        later: Option<Layout>,
        context: &Context<'_>,
    ) -> Hold {
        let (now, wait) = (context.now, Wait::of(request, context.schedulers));
        let Some(Wait { since: waits_since, timeout }) = wait.and_then(|it| it.if_over(now)) else {
            self.forget(request.gang);
            let until = wait.map(|wait| wait.since + wait.timeout).filter(|until| *until > now);
            return Hold { until, ..Hold::default() };
        };
        let known = self.gangs.remove(request.gang).filter(|it| it.waits_since == waits_since);
        let mut gang = known.unwrap_or(Starving {
            waits_since,
            noticed: now,
            endings: Endings::default(),
            stage: Stage::Resting { until: now },
        });

        let kept = gang.is_holding().then(|| nodes_to_keep(request, context)).flatten();
        let found = match (kept, later) {
            (Some(nodes), _) => Some((users_of_devices(&nodes, context.cluster), nodes)),
            (None, later) => later.and_then(|it| nodes_of(&it, request, context.cluster)),
        };
        gang.advance(found.as_ref().map(|(awaited, _)| *awaited), timeout, now);
        let (Stage::Holding { until, .. } | Stage::Resting { until }) = gang.stage;
        let nodes = found.filter(|_| gang.is_holding()).map(|(_, nodes)| nodes).unwrap_or_default();
        self.gangs.insert(request.gang.clone(), gang);
        self.has_changed = true;
        Hold { nodes, until: Some(until) }
    }

    pub(super) fn knows(&self, gang: &GangKey) -> bool {
        self.gangs.contains_key(gang)
    }

    pub(super) fn forget(&mut self, gang: &GangKey) {
        self.has_changed |= self.gangs.remove(gang).is_some();
    }

    pub(super) fn forget_all(&mut self) {
        self.has_changed |= !mem::take(&mut self.gangs).is_empty();
    }

    /// Frees what is still held for the further members of a gang that has started. They now go one
    /// by one, and a pod that may not preempt would never give up its nomination.
    pub(super) fn release_if_started(&mut self, gang: &GangKey, state: &mut State) {
        if self.knows(gang) && state.cluster.missing_members(gang) == Some(0) {
            let members = pending(gang, &state.cluster, &state.schedulers);
            for pod in members.map(|entry| entry.pod.clone()).collect::<Vec<_>>() {
                state.clear_nomination(&pod);
            }
            self.forget(gang);
        }
    }

    /// Tells the cluster who holds room. Those gangs see room that has come free before other pods do.
    pub(super) fn before_turn(&mut self, state: &mut State) {
        let holding = || self.gangs.iter().filter(|(_, gang)| gang.is_holding());
        if mem::take(&mut self.has_changed) {
            let since = |(key, gang): (&GangKey, &Starving)| (key.clone(), gang.waits_since);
            state.cluster.set_starving(holding().map(since).collect());
        }
        if mem::replace(&mut self.room, state.revisions.room) != state.revisions.room {
            let is_woken = |state: &PodState| {
                matches!(state, PodState::Active { .. } | PodState::Backoff { .. })
            };
            holding().for_each(|(gang, _)| promote(gang, is_woken, state));
        }
    }
}

impl Starving {
    fn is_holding(&self) -> bool {
        matches!(self.stage, Stage::Holding { .. })
    }

    /// `awaited` is how many pods are in the way on the nodes that it could hold, if there are such.
    fn advance(&mut self, awaited: Option<usize>, timeout: Duration, now: Time) {
        let rest = Stage::Resting { until: now + timeout };
        self.stage = match (self.stage, awaited) {
            (Stage::Resting { until }, _) if now < until => self.stage,
            (_, None) => rest,
            (Stage::Holding { awaited: fewest, since, until }, Some(awaited))
                if awaited >= fewest =>
            {
                if now < until {
                    return;
                }
                self.endings.lasting_before = Some(since);
                rest
            }
            (_, Some(awaited)) => {
                let added = now.since(self.noticed).min(MAX_ADDED_PATIENCE);
                let until = now + timeout * PATIENCE_IN_TIMEOUTS + added;
                Stage::Holding { awaited, since: now, until }
            }
        };
    }
}

/// How many pods a layout waits for, and its members' nodes. `None` if waiting is not what it lacks.
fn nodes_of(layout: &Layout, request: Request<'_>, cluster: &Cluster) -> Option<(usize, Nodes)> {
    let placements = layout.placements.iter();
    let nodes =
        placements.map(|it| (it.member.pod.key.clone(), cluster.node(it.node).name.clone()));
    let nodes = layout.evicts().then(|| nodes.collect())?;
    let awaited = match has_devices(request, cluster) {
        true => users_of_devices(&nodes, cluster),
        false => layout.victims().count(),
    };
    Some((awaited, nodes))
}

/// The nodes that a gang with devices holds, if they still stand. A claim is freed a moment after its
/// pod has ended, and a search in between would give up the very node that is coming free.
fn nodes_to_keep(request: Request<'_>, context: &Context<'_>) -> Option<Nodes> {
    let cluster = &*context.cluster;
    let held = request.members.iter().take(request.needed).map(|member| {
        let node = context.schedulers.entry(&member.pod)?.nominated.clone()?;
        (!cluster.node(cluster.id(&node)?).cordoned).then(|| (member.pod.key.clone(), node))
    });
    has_devices(request, cluster).then(|| held.collect()).flatten()
}

fn has_devices(request: Request<'_>, cluster: &Cluster) -> bool {
    request.members.iter().take(request.needed).any(|it| uses_devices(&it.pod, cluster.view()))
}

fn users_of_devices(nodes: &Nodes, cluster: &Cluster) -> usize {
    let nodes: NodeSet = nodes.values().filter_map(|node| cluster.id(node)).collect();
    let pods = nodes.iter().flat_map(|node| cluster.pods_on(node));
    pods.inspect(|_| cluster.budget.record(3))
        .filter(|pod| uses_devices(pod, cluster.view()))
        .count()
}
