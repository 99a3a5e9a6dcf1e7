//! Keeps pods off a node that holds a pod which could not be read, since the room that is left there
//! is unknown. A pod whose own demands are unknown or unsupported is kept off all nodes. Every profile
//! runs this filter first.

use crate::{Advice, Change, Plugin, PluginError, Pod, PreFilter, Severity, Sieve, View};

pub(super) struct UnreadablePods;

fn is_unreadable(pod: &Pod) -> bool {
    pod.shape.unreadable.is_some()
}

fn fits_nowhere(pod: &Pod) -> bool {
    is_unreadable(pod) || pod.shape.unsupported.is_some()
}

impl Plugin for UnreadablePods {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let has_work = fits_nowhere(pod) || !view.cluster.unreadable_pods.is_empty();
        Ok(if has_work { PreFilter::Run } else { PreFilter::Skip })
    }

    /// Preemption leaves such a pod alone, because what protects it from eviction is unknown too.
    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        if let Some(cause) = &pod.shape.unreadable {
            let reason = format_args!("node(s) cannot take a pod that cannot be read ({cause})");
            sieve.narrow(Severity::Unresolvable, reason, |nodes| nodes.clear());
        }
        if let Some(field) = pod.shape.unsupported {
            let reason = format_args!(
                "node(s) cannot take a pod with {field}, which berth does not support"
            );
            sieve.narrow(Severity::Unresolvable, reason, |nodes| nodes.clear());
        }
        for (_, holders) in view.cluster.unreadable_pods.levels() {
            let reason = "node(s) had a pod that cannot be read";
            sieve.narrow(Severity::Unresolvable, reason, |nodes| nodes.subtract(holders));
        }
        Ok(())
    }

    fn advise(&self, _: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        let note = advice.nodes().iter().find_map(|node| {
            let (pod, cause) =
                view.pods_on(node).find_map(|pod| Some((pod, pod.shape.unreadable.as_ref()?)))?;
            // The cause may quote the pod.
            let cause = if advice.may_name(pod) { format!(": {cause}") } else { String::new() };
            Some(format!(
                "{} on {} cannot be read{cause}.",
                advice.subject(pod),
                view.node(node).name()
            ))
        });
        note.into_iter().for_each(|note| advice.note(note));
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::PodRemoved { pod: old, .. }
            | Change::PodUpdated { old, .. }
            | Change::OwnUpdate { old } => is_unreadable(old),
            _ => matches!(change, Change::NodeAdded { .. }),
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, _: &Change<'_>) -> bool {
        !fits_nowhere(pod)
    }
}
