//! Makes room for a pod by evicting pods of lower priority.

use berth_crds::resolved::PreemptionArgs;

use crate::{
    Attempt, Plugin, PluginError, PostFilter, Profile, Severity,
    preemption::{Search, find_candidates},
};

pub(super) struct DefaultPreemption {
    args: PreemptionArgs,
}

impl DefaultPreemption {
    pub(super) fn new(profile: &Profile) -> Self {
        Self { args: profile.args.preemption.clone() }
    }

    fn search(&self, attempt: &Attempt<'_>) -> Search {
        let share = attempt.resolvable_nodes().len()
            * usize::from(self.args.min_candidate_nodes_percentage)
            / 100;
        Search::until(share.max(self.args.min_candidate_nodes_absolute as usize))
    }
}

/// Whether victims are still leaving the node that is held for the pod.
fn awaits_victims(attempt: &Attempt<'_>) -> bool {
    let held =
        attempt.nominated_node().filter(|node| attempt.severity(*node) == Severity::Resolvable);
    let mut pods = held.into_iter().flat_map(|node| attempt.view().pods_on(node));
    pods.any(|other| {
        other.terminating && other.preempted && other.priority() < attempt.pod().priority()
    })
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
        let survey = find_candidates(attempt, self.search(attempt));
        let error = survey.errors().next().cloned();
        match (survey.best(), error) {
            (Some(candidate), _) => {
                let plan = candidate.clone();
                attempt.alternatives.replace(survey.into_candidates().collect());
                Ok(PostFilter::Preempt(plan))
            }
            (None, Some(error)) => Err(PluginError::new(format!("preemption: {error}"))),
            (None, None) => {
                Ok(PostFilter::PassAndRelease(format!("preemption: {}", survey.summary())))
            }
        }
    }
}
