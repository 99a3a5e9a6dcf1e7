//! Finds the node on which a pod would fit soonest, if it waited for other pods to end by themselves.
//!
//! It is preemption's dry run under a policy of its own. Its victims are awaited, and never evicted.

use super::{
    Candidate,
    gangs::is_fellow_member,
    policy::{Eligibility, VictimPolicy},
    sweep,
    victims::DryRun,
};
use crate::{Attempt, ExtensionPoint, NodeId, Pod, Time};

/// Among how many nodes the best is chosen. It is enough for replicas to share the survey.
const CANDIDATES: usize = 128;

/// Which pods can be expected to end.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Endings {
    /// Pods that started before this have been waited for in vain.
    pub(crate) lasting_before: Option<Time>,
}

impl Endings {
    /// The node that is held for the pod if that will do, since it has been emptying. Otherwise the
    /// one with the fewest pods in the way.
    pub(crate) fn best_node(&self, attempt: &Attempt<'_>) -> Option<Candidate> {
        let mut nodes = attempt.resolvable_nodes();
        nodes.unite(&attempt.count_on_victims_devices());
        let policies: [&dyn VictimPolicy; 1] = [self];
        let dry_run = DryRun::new(attempt, &policies);
        let held = attempt.nominated_node().filter(|node| nodes.contains(*node));
        let examine = |node| sweep::found(&dry_run.examine(node).ok()?).cloned();
        // As a policy's penalty, this would have every node of a cluster of services examined.
        let services =
            |it: &Candidate| it.victims().iter().filter(|pod| is_of_service(pod)).count();
        let mut best = held.and_then(examine).or_else(|| {
            let examined = sweep::run(&dry_run, attempt, &[nodes], CANDIDATES);
            let candidates = examined.iter().filter_map(|(_, status)| sweep::found(status));
            let best = candidates.min_by_key(|it| (services(it), it.harm(attempt.now())))?;
            // It may have been found in an earlier turn.
            examine(best.node())
        })?;
        best.penalty = services(&best);
        Some(best)
    }

    fn has_lasted(&self, pod: &Pod) -> bool {
        let is_running = pod.node_name.is_some() && !pod.terminating;
        is_running && pod.started.or(pod.created) < self.lasting_before
    }
}

impl VictimPolicy for Endings {
    fn eligibility(&self, attempt: &Attempt<'_>, pod: &Pod) -> Eligibility {
        let stays = is_fellow_member(attempt, pod)
            || !pod.terminating && pod.is_daemon()
            || self.has_lasted(pod) && !could_be_preempted(attempt, pod);
        if stays { Eligibility::Exempt } else { Eligibility::Evictable }
    }

    fn spares_first(&self, _: &Attempt<'_>, _: NodeId, pod: &Pod) -> bool {
        is_of_service(pod)
    }
}

/// Such a pod need not end: it is evicted once that is all that the gang lacks.
fn could_be_preempted(attempt: &Attempt<'_>, pod: &Pod) -> bool {
    let (preemptor, profile) = (attempt.pod(), attempt.profile);
    let mut post_filters = profile.plugins_at(ExtensionPoint::PostFilter).iter();
    attempt.view().cluster.outranks(preemptor, pod)
        && preemptor.shape.may_preempt
        && post_filters.any(|plugin| plugin.name == super::PLUGIN)
        && profile.args.preemption.protected_labels.is_none()
        && !profile.args.preemption.enforce_disruption_budgets
}

/// Whether it ends only when its workload is changed.
fn is_of_service(pod: &Pod) -> bool {
    let kind = pod.owner.as_ref().map(|owner| owner.kind.as_str());
    !pod.terminating && matches!(kind, Some("ReplicaSet" | "ReplicationController" | "StatefulSet"))
}
