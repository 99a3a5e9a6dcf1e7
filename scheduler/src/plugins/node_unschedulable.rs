//! Keeps pods off cordoned nodes, unless they tolerate the cordon.

use crate::{
    Change, Plugin, PluginError, Pod, Reads, Severity, Sieve, View,
    object::{Taint, TaintEffect},
};

pub(super) struct NodeUnschedulable {
    cordon: Taint,
}

impl NodeUnschedulable {
    pub(super) fn new() -> Self {
        let key = "node.kubernetes.io/unschedulable".into();
        Self { cordon: Taint { key, value: "".into(), effect: TaintEffect::NoSchedule } }
    }
}

impl Plugin for NodeUnschedulable {
    fn reads(&self) -> Reads {
        Reads::OneNode
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        if !pod.shape.tolerates(&self.cordon) {
            let cordoned = &view.cluster.index.cordoned;
            sieve.narrow(Severity::Unresolvable, "node(s) were unschedulable", |nodes| {
                nodes.subtract(cordoned)
            });
        }
        Ok(())
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        change.is_of_node_or_self()
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        pod.shape.tolerates(&self.cordon) || change.opens_node(|node| !node.cordoned)
    }
}
