//! What the members of a native gang must have in common, in kube-scheduler's words.

use crate::{Behavior, Pod, cluster::Cluster, object::GangKey};

/// The error of a gang whose `pods` cannot be scheduled together.
pub(super) fn check<'p>(
    gang: &GangKey,
    pods: impl IntoIterator<Item = &'p Pod>,
    cluster: &Cluster,
) -> Result<(), String> {
    let Some(group) = cluster.pod_group(gang).filter(|_| gang.is_native()) else { return Ok(()) };
    let must_be_uniform = cluster.view().release().has(Behavior::RequiresUniformGangs);
    let priority = group.preemption.priority.unwrap_or(0);
    let policy = |may_preempt| if may_preempt { "PreemptLowerPriority" } else { "Never" };

    let mut first = None;
    for pod in pods {
        let first: &Pod = first.get_or_insert(pod);
        let (own, common) = (pod.shape.may_preempt, first.shape.may_preempt);
        let difference = if pod.scheduler_name() != first.scheduler_name() {
            let (own, common) = (pod.scheduler_name(), first.scheduler_name());
            format!(".spec.schedulerName set, got: {own:?} and {common:?}")
        } else if !must_be_uniform {
            continue;
        } else if pod.priority() != priority {
            format!("priority as the pod group's priority, got {} and {priority}", pod.priority())
        } else if let Some(stated) = group.preemption.may_preempt.filter(|stated| *stated != own) {
            let (own, stated) = (policy(own), policy(stated));
            format!(
                "preemption policy as the pod group's preemption policy, got {own} and {stated}"
            )
        } else if own != common {
            format!("preemption policy, got {} and {}", policy(own), policy(common))
        } else {
            continue;
        };
        return Err(format!("all pods in a single pod group should have the same {difference}"));
    }
    Ok(())
}
