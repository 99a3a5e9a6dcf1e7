//! Keeps pods off cordoned nodes, unless they tolerate the cordon.

use crate::{
    Advice, Change, Plugin, PluginError, Pod, Reads, Remedy, Severity, Sieve, View,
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

    fn filter_reads_pods(&self) -> bool {
        false
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        if !pod.tolerates(&self.cordon) {
            let cordoned = &view.cluster.index.cordoned;
            sieve.narrow(Severity::Unresolvable, "node(s) were unschedulable", |nodes| {
                nodes.subtract(cordoned)
            });
        }
        Ok(())
    }

    fn advise(&self, _: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        let Some(first) = advice.nodes().iter().next() else { return };
        // To the filters, lifting every cordon is the same as tolerating it.
        let others = match view.cluster.index.cordoned.len() - 1 {
            0 => String::new(),
            others => format!(" and the other {others} cordoned"),
        };
        let phrase = format!("uncordoning {}{others}", view.node(first).name());
        advice.suggest(Remedy::tolerate(phrase, [&self.cordon]));
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        change.is_of_node_or_self()
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        pod.tolerates(&self.cordon) || change.opens_node(|node| !node.cordoned)
    }
}
