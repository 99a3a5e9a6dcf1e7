//! Makes room for a pod by evicting pods of lower priority.

use std::cell::RefCell;

use berth_crds::resolved::PreemptionArgs;

use crate::{
    Attempt, Change, Kind, Plugin, PluginError, Pod, PostFilter, Profile, Severity,
    cluster::Claimant,
    preemption::{Protection, Search, StatusCache, find_candidates_under},
};

pub(super) struct DefaultPreemption {
    args: PreemptionArgs,
    protection: Protection,
    cache: RefCell<StatusCache>,
}

impl DefaultPreemption {
    pub(super) fn new(profile: &Profile) -> Result<Self, PluginError> {
        let args = profile.args.preemption.clone();
        let protection = Protection {
            enforces_budgets: args.enforce_disruption_budgets,
            protects_daemon_sets: args.protect_daemon_sets,
            protected_labels: super::as_record("protectedPods.selector", &args.protected_labels)?,
        };
        Ok(Self { args, protection, cache: RefCell::default() })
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
    let Some(held) = attempt.nominated_node() else { return false };
    let is_resolvable = attempt.severity(held) == Severity::Resolvable;
    let mut pods = cluster.pods_on(held).iter();
    let Some(quota) = cluster.quota_of(pod) else {
        let is_victim = |it: &Pod| it.terminating && it.preempted && it.priority() < pod.priority();
        return is_resolvable && pods.any(|it| is_victim(it));
    };
    // Its victims may have any priority, and those that bring it under its limit any node.
    let lacks_devices = attempt.nodes_without_devices().contains(held);
    (is_resolvable || lacks_devices) && pods.any(|other| cluster.quotas.is_leaving(other))
        || is_resolvable && Claimant::exactly(quota, [pod], cluster).awaits_leaving_pods()
        || lacks_devices && cluster.is_releasing_devices(held)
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
        let (cache, search) = (&mut *self.cache.borrow_mut(), self.search(attempt));
        let survey = find_candidates_under(&self.protection, Some(cache), attempt, search);
        let error = survey.errors().next().cloned();
        match (survey.best(), error) {
            (Some(candidate), _) => {
                attempt.offer_to_extenders(survey.candidates().cloned());
                Ok(PostFilter::Preempt(candidate.clone()))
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
