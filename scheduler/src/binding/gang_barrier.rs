//! The barrier at which a gang's members wait for each other, so that all are bound or none is.
//!
//! A binding cannot be undone. So a member that has passed PreBind is held until `minMember` have,
//! which is at once unless a plugin keeps some of them waiting.

use std::collections::BTreeMap;

use super::cycle::{BindingCycle, Stage};
use crate::{
    Nomination, ObjectKey, Pod, Symbol, Time,
    cluster::Cluster,
    intern::Map,
    object::GangKey,
    planner::gang_timeout,
    queue::{Cause, Failure, Retry},
    state::State,
};

#[derive(Default)]
pub(super) struct GangBarrier {
    /// The gangs that have members in binding cycles, each with the deadline of the first to be held.
    gangs: BTreeMap<GangKey, Option<Time>>,
    /// The gangs of which a binding has failed since they were last whole, each with its PodGroup's
    /// UID and the time of the first failure.
    failing: Map<GangKey, (Box<str>, Time)>,
}

/// What becomes of a gang's binding cycles.
pub(super) enum BarrierAction {
    /// These stay at the barrier.
    Hold(Vec<ObjectKey>),
    /// These are bound, if their nodes all still take them.
    Release(Vec<ObjectKey>),
    /// These give their room back.
    Fail(Vec<ObjectKey>, Failure),
}

impl GangBarrier {
    /// A pod's binding cycle starts.
    pub(super) fn expect(&mut self, pod: &Pod, state: &State) {
        if let Some((gang, _)) = gang_timeout(pod, &state.cluster, &state.schedulers) {
            self.gangs.entry(gang.clone()).or_default();
        }
    }

    /// A pod has passed PreBind. Returns whether it must wait at the barrier.
    pub(super) fn holds(&mut self, pod: &Pod, state: &State) -> bool {
        let Some((gang, timeout)) = gang_timeout(pod, &state.cluster, &state.schedulers) else {
            return false;
        };
        self.gangs.entry(gang.clone()).or_default().get_or_insert(state.now + timeout);
        true
    }

    /// The gangs that need an action, until they are [closed](Self::close).
    pub(super) fn open(&self) -> Vec<GangKey> {
        self.gangs.keys().cloned().collect()
    }

    pub(super) fn close(&mut self, gang: &GangKey) {
        self.gangs.remove(gang);
    }

    pub(super) fn deadlines(&self) -> impl Iterator<Item = Time> {
        self.gangs.values().flatten().copied()
    }

    pub(super) fn action_for<'c>(
        &self,
        gang: &GangKey,
        cycles: impl Iterator<Item = &'c BindingCycle>,
        state: &State,
    ) -> BarrierAction {
        // By the label with which its cycle began: a member may have been relabelled since.
        let is_member = |cycle: &&BindingCycle| {
            gang_timeout(&cycle.pod, &state.cluster, &state.schedulers)
                .is_some_and(|it| it.0 == gang)
        };
        let mut cycles: Vec<_> = cycles.filter(|it| !it.is_binding()).filter(is_member).collect();
        cycles.sort_unstable_by_key(|cycle| (cycle.stage != Stage::Barrier, &cycle.pod.key));
        let (held, slow) = cycles.split_at(cycles.partition_point(|it| it.stage == Stage::Barrier));
        let keys = |cycles: &[&BindingCycle]| cycles.iter().map(|it| it.pod.key.clone()).collect();

        let placed = state.cluster.gangs.members(gang).placed();
        let min_member = state.cluster.gang(gang).map_or(usize::MAX, |spec| spec.min_member);
        let reason = match slow.first() {
            _ if placed < min_member => "it lost a member before it was bound".to_owned(),
            Some(first) if placed.saturating_sub(slow.len()) < min_member => {
                let deadline = self.gangs.get(gang).copied().flatten();
                if deadline.is_none_or(|deadline| deadline > state.now) {
                    return BarrierAction::Hold(keys(held));
                }
                format!("pod {} was not ready to be bound in time", first.pod.name())
            }
            _ => return BarrierAction::Release(keys(held)),
        };
        let message = format!("gang {gang} gave its room back: {reason}.").into();
        let cause = Cause::without_nodes(&gang.api.plugin().into(), &reason, message);
        let failure = Failure::new(cause, Retry::AfterBackoff);
        BarrierAction::Fail(keys(&cycles), failure)
    }

    /// Keeps the node for a member whose binding failed, since the others may be bound already. That
    /// ends at the gang's timeout, or bindings that always fail would hold the room for ever.
    pub(super) fn nomination_after_failed_binding(
        &mut self,
        pod: &Pod,
        node: &Symbol,
        state: &State,
    ) -> Nomination {
        let gang = gang_timeout(pod, &state.cluster, &state.schedulers);
        let gang = gang.filter(|(gang, _)| !is_whole(gang, &state.cluster));
        let Some(((gang, timeout), group)) =
            gang.zip(gang.and_then(|it| state.cluster.pod_group(it.0)))
        else {
            return Nomination::Clear;
        };
        let (_, since) = self.failing.entry(gang.clone()).or_insert((group.uid.clone(), state.now));
        if state.now < *since + timeout { Nomination::Set(node.clone()) } else { Nomination::Clear }
    }

    /// Forgets the failed bindings of gangs that are whole, or gone.
    pub(super) fn forget_whole_gangs(&mut self, state: &State) {
        let cluster = &state.cluster;
        self.failing.retain(|gang, (uid, _)| {
            cluster.pod_group(gang).is_some_and(|group| group.uid == *uid)
                && !is_whole(gang, cluster)
        });
    }
}

fn is_whole(gang: &GangKey, cluster: &Cluster) -> bool {
    cluster.gang(gang).is_some_and(|spec| cluster.gangs.members(gang).bound() >= spec.min_member)
}
