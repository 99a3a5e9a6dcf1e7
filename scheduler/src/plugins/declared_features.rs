//! Keeps a pod off nodes whose kubelets do not declare the features that it needs.

use crate::{
    Advice, Behavior, Change, Node, Plugin, PluginError, Pod, PreFilter, Reads, Severity, Sieve,
    View, text::counted,
};

pub(super) struct NodeDeclaredFeatures;

fn suits(node: &Node, pod: &Pod) -> bool {
    pod.shape.features.iter().all(|feature| node.features.contains(feature))
}

impl Plugin for NodeDeclaredFeatures {
    fn reads(&self) -> Reads {
        Reads::OneNode
    }

    fn filter_reads_pods(&self) -> bool {
        false
    }

    /// Kubelets of earlier releases declare nothing, even if they have the feature.
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let runs = !pod.shape.features.is_empty()
            && view.release().has(Behavior::RequiresDeclaredFeatures);
        Ok(if runs { PreFilter::Run } else { PreFilter::Skip })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        view.charge(sieve.nodes().len())?;
        let reason = "node(s) didn't match Pod's required features";
        sieve.reject_if(Severity::Unresolvable, reason, |node| !suits(view.node(node), pod));
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        for feature in &pod.shape.features {
            let nodes = advice.nodes().iter();
            let lacking = nodes.filter(|node| !view.node(*node).features.contains(feature)).count();
            if lacking > 0 {
                let nodes = counted(lacking, "node");
                advice.note(format!("The kubelet does not declare {feature} on {nodes}."));
            }
        }
    }

    /// The fields that make a pod need a feature are immutable.
    fn heeds(&self, change: &Change<'_>) -> bool {
        matches!(change, Change::NodeAdded { .. } | Change::NodeUpdated { .. })
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        change.opens_node(|node| suits(node, pod))
    }
}
