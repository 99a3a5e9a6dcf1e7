//! Keeps pods with devices pending, since placing them blindly would misplace them.

use crate::{Attempt, Change, Plugin, PluginError, Pod, PostFilter, PreFilter, Severity, View};

pub(super) struct Devices;

fn refuse_if(needed: bool, what: &str) -> PreFilter {
    if !needed {
        return PreFilter::Skip;
    }
    PreFilter::Reject(
        Severity::Unresolvable,
        format!("berth does not schedule pods with {what} yet"),
    )
}

impl Plugin for Devices {
    fn pre_filter(&mut self, pod: &Pod, _: View<'_>) -> Result<PreFilter, PluginError> {
        Ok(refuse_if(pod.needs_devices, "resource claims"))
    }

    fn post_filter(&self, attempt: &Attempt<'_>) -> Result<PostFilter, PluginError> {
        // In kube-scheduler PostFilter ends here when an earlier PreFilter has rejected the pod.
        Ok(if attempt.reached("DynamicResources") {
            PostFilter::Pass(String::new())
        } else {
            PostFilter::Stop(String::new())
        })
    }

    fn heeds(&self, _: &Change<'_>) -> bool {
        false
    }
}
