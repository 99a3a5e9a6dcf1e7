//! What a profile can forbid preemption to do.

use crate::{Pod, object::Selector};

pub(super) const NEEDS_PROTECTED_PODS: &str =
    "node(s) could be freed only by evicting protected pods";
pub(super) const BREAKS_BUDGET: &str =
    "node(s) could be freed only by breaking a disruption budget";

/// By default, nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Restraint {
    pub(crate) enforces_budgets: bool,
    pub(crate) protects_daemon_sets: bool,
    pub(crate) protected_labels: Option<Selector>,
}

impl Restraint {
    pub(super) fn protects(&self, pod: &Pod) -> bool {
        self.protects_daemon_sets
            && pod.owner.as_ref().is_some_and(|owner| owner.kind == *"DaemonSet")
            || self.protected_labels.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}
