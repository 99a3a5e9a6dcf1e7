//! Judges a plan's victims once more, all together.
//!
//! The dry run has seen one member and one node at a time, and an extender or another crate's plugin
//! may have chosen victims of its own. Rights that held for each part need not hold for the whole.

use std::collections::BTreeSet;

use crate::{
    Nomination,
    cluster::Claimant,
    planner::{Context, Plan},
};

const NO_RIGHT: &str = "preemption: its queue has no right to the victims that it needs.";

/// Notes the right behind each eviction, or else takes all evictions out of the plan.
pub(super) fn judge_victims(plan: &mut Plan, context: &Context<'_>) {
    let cluster = &*context.cluster;
    let quotas = plan.preemptions.iter().filter_map(|(pod, _)| cluster.quota_of(pod));
    for quota in BTreeSet::from_iter(quotas) {
        let is_member = |pod: &_| cluster.quota_of(pod) == Some(quota);
        let own = || plan.preemptions.iter().filter(|(pod, _)| is_member(pod));
        let Some((foremost, _)) = own().max_by_key(|(pod, _)| pod.priority()) else { continue };
        let victims: Vec<_> = own().flat_map(|(_, it)| it.all_victims()).cloned().collect();
        let nominated = plan.failures.iter().filter(|(pod, failure)| {
            is_member(pod) && matches!(failure.nomination, Nomination::Set(_))
        });
        let claimant = Claimant::exactly(quota, nominated.map(|(pod, _)| &**pod), cluster);
        let Ok(rights) = claimant.rights(foremost).judge(&victims, context.now) else {
            return refuse(plan);
        };
        for (_, candidate) in plan.preemptions.iter_mut().filter(|(pod, _)| is_member(pod)) {
            candidate.rights.clone_from(&rights);
        }
    }
}

fn refuse(plan: &mut Plan) {
    plan.preemptions.clear();
    for (_, failure) in &mut plan.failures {
        failure.nomination = Nomination::Clear;
        failure.cause.message = format!("{} {NO_RIGHT}", failure.cause.message).into();
    }
}
