//! Makes room for a pod by evicting pods of lower priority.

use berth_crds::resolved::PreemptionArgs;

use crate::{
    Attempt, Change, Kind, Plugin, PluginError, PostFilter, Profile, Severity,
    cluster::Claimant,
    preemption::{Protection, Search, find_candidates_under},
};

pub(super) struct DefaultPreemption {
    args: PreemptionArgs,
    protection: Protection,
}

impl DefaultPreemption {
    pub(super) fn new(profile: &Profile) -> Result<Self, PluginError> {
        let args = profile.args.preemption.clone();
        let protection = Protection {
            enforces_budgets: args.enforce_disruption_budgets,
            protects_daemon_sets: args.protect_daemon_sets,
            protected_labels: super::as_record("protectedPods.selector", &args.protected_labels)?,
        };
        Ok(Self { args, protection })
    }

    fn search(&self, attempt: &Attempt<'_>) -> Search {
        let share = attempt.resolvable_nodes().len()
            * usize::from(self.args.min_candidate_nodes_percentage)
            / 100;
        Search::until(share.max(self.args.min_candidate_nodes_absolute as usize))
    }
}

/// Whether victims are still terminating on the pod's nominated node.
fn awaits_victims(attempt: &Attempt<'_>) -> bool {
    let (pod, cluster) = (attempt.pod(), attempt.view().cluster);
    let Some(held) =
        attempt.nominated_node().filter(|node| attempt.severity(*node) == Severity::Resolvable)
    else {
        return false;
    };
    let mut pods = cluster.pods_on(held).iter();
    match cluster.quota_of(pod) {
        None => pods.any(|it| it.terminating && it.preempted && it.priority() < pod.priority()),
        // Its victims may have any priority, and those that bring it under its limit any node.
        Some(quota) => {
            pods.any(|other| cluster.quotas.is_leaving(other))
                || Claimant::exactly(quota, [pod], cluster).awaits_leaving_pods()
        }
    }
}

impl Plugin for DefaultPreemption {
    fn post_filter(&self, attempt: &Attempt<'_>) -> Result<PostFilter, PluginError> {
        let ineligible =
            |cause| Ok(PostFilter::Pass(format!("preemption: not eligible due to {cause}.")));
        if !attempt.pod().shape.may_preempt {
            return ineligible("preemptionPolicy=Never");
        }
        if awaits_victims(attempt) {
            return ineligible("a terminating pod on the nominated node");
        }
        let survey = find_candidates_under(&self.protection, attempt, self.search(attempt));
        let error = survey.errors().next().cloned();
        match (survey.best(), error) {
            (Some(candidate), _) => {
                let plan = candidate.clone();
                attempt.offer_to_extenders(survey.into_candidates().collect());
                Ok(PostFilter::Preempt(plan))
            }
            (None, Some(error)) => Err(PluginError::new(format!("preemption: {error}"))),
            (None, None) => {
                Ok(PostFilter::PassAndRelease(format!("preemption: {}", survey.summary())))
            }
        }
    }

    /// It is asked only about pods that could not preempt on some node because of [`Protection`], or
    /// because a gang protects its members.
    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::Object { kind, .. } => {
                matches!(kind, Kind::PodDisruptionBudget | Kind::PodGroup | Kind::NativePodGroup)
            }
            Change::PodRemoved { pod, .. } => pod.gang.is_some(),
            _ => matches!(change, Change::PodUpdated { .. }),
        }
    }
}
