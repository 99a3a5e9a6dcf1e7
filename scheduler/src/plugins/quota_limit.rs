//! Keeps a pod pending that would take its SchedulerQueue over its limit. Every profile runs it.
//!
//! It is a filter, so that a pod can preempt less important ones of its own queue to get under the
//! limit, and a gang's trial sees the members before it.

use super::written;
use crate::{
    Advice, Change, Plugin, PluginError, Pod, PreFilter, Severity, Sieve, View, cluster::Claimant,
};

pub(super) struct QuotaLimit;

/// The pod by itself, if its quota has a limit.
fn limited<'a>(pod: &'a Pod, view: View<'a>) -> Option<Claimant<'a>> {
    let cluster = view.cluster;
    let quota = cluster.quota_of(pod).filter(|id| !cluster.quotas.account(*id).limit.is_empty())?;
    Some(Claimant::exactly(quota, [pod], cluster))
}

fn exceeded(claimant: &Claimant<'_>, view: View<'_>) -> Option<usize> {
    let removed = view.overlay.map_or(&[][..], |overlay| overlay.removed);
    claimant.over_limit(removed).or_else(|| claimant.over_limit_at_once(removed))
}

fn reason(claimant: &Claimant<'_>, resource: usize, view: View<'_>) -> String {
    let resource = &view.cluster.quotas.counted.resources()[resource].name;
    format!("queue {} would exceed its limit of {resource}", claimant.account().name)
}

impl Plugin for QuotaLimit {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let Some(claimant) = limited(pod, view) else { return Ok(PreFilter::Skip) };
        let Some(resource) = exceeded(&claimant, view) else { return Ok(PreFilter::Skip) };
        // A preemptor whose victims are leaving must keep its node.
        let can_be_resolved = claimant.outranks_own() || claimant.awaits_leaving_pods();
        let severity = if can_be_resolved { Severity::Resolvable } else { Severity::Unresolvable };
        Ok(PreFilter::Reject(severity, reason(&claimant, resource, view)))
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        let Some(claimant) = limited(pod, view) else { return Ok(()) };
        view.charge(20 + 10 * view.overlay.map_or(0, |overlay| overlay.removed.len()))?;
        if let Some(resource) = exceeded(&claimant, view) {
            let reason = reason(&claimant, resource, view);
            sieve.narrow(Severity::Resolvable, reason, |nodes| nodes.clear());
        }
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        let Some(claimant) = limited(pod, view) else { return };
        let Some(at) = claimant.over_limit(&[]) else { return };
        let resource = &view.cluster.quotas.counted.resources()[at].name;
        let needed = claimant.after(&[]).get(at) + claimant.held_for_gangs().get(at);
        let needed = needed.try_into().unwrap_or(i64::MAX);
        advice.note(format!(
            "Queue {} would need a limit of {resource}={} to take the pod as well.",
            claimant.account().name,
            written(resource, needed)
        ));
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        matches!(
            change,
            Change::PodRemoved { .. } | Change::PodUpdated { .. } | Change::OwnUpdate { .. }
        )
    }

    /// The quotas' planner wakes pods for the rarer cures, such as a claim that shrinks.
    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        let (Change::PodRemoved { pod: other, .. } | Change::PodUpdated { old: other, .. }) =
            change
        else {
            return true;
        };
        let quota = view.cluster.quota_of(pod);
        quota.is_some() && quota == view.cluster.quota_of(other)
    }
}
