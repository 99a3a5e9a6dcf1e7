//! The nodes on which a DaemonSet runs, and what its controller adds to a pod.

use std::{collections::BTreeSet, sync::Arc};

use berth_scheduler::{Node, Pod, TaintEffect};
use k8s_openapi::api::core::v1::{
    NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, Toleration,
};
use serde_json::Value;

use super::replicas::Wanted;

/// A daemon stays on a node that is unwell or cordoned, and starts on one too.
pub(super) fn tolerate_conditions(spec: &mut PodSpec) {
    let conditions = [
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    let network =
        (spec.host_network == Some(true)).then_some(("network-unavailable", "NoSchedule"));
    let tolerations = conditions.into_iter().chain(network).map(|(condition, effect)| Toleration {
        key: Some(format!("node.kubernetes.io/{condition}")),
        operator: Some("Exists".to_owned()),
        effect: Some(effect.to_owned()),
        ..Toleration::default()
    });
    spec.tolerations.get_or_insert_default().extend(tolerations);
}

pub(super) fn nodes_for(pod: &Pod, nodes: &[Arc<Node>]) -> Wanted {
    let bears = |node: &Node, effect| {
        node.taints().iter().all(|taint| taint.effect() != effect || pod.tolerates(taint))
    };
    let (mut starts_on, mut stays_on) = (BTreeSet::new(), BTreeSet::new());
    for node in nodes {
        let is_named = pod.node_name().is_none_or(|name| name == node.name());
        if is_named && pod.selects(node) && bears(node, TaintEffect::NoExecute) {
            let set =
                if bears(node, TaintEffect::NoSchedule) { &mut starts_on } else { &mut stays_on };
            set.insert(node.name().to_owned());
        }
    }
    Wanted::Nodes { starts_on, stays_on }
}

/// Leaves the pod to a scheduler, which can put it on this node only.
pub(crate) fn pin(spec: &mut PodSpec, node: &str) {
    let name = NodeSelectorRequirement {
        key: "metadata.name".to_owned(),
        operator: "In".to_owned(),
        values: Some(vec![node.to_owned()]),
    };
    let term = NodeSelectorTerm { match_fields: Some(vec![name]), match_expressions: None };
    let affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    affinity.required_during_scheduling_ignored_during_execution =
        Some(NodeSelector { node_selector_terms: vec![term] });
    spec.node_name = None;
}

/// The node that [`pin`] or a DaemonSet's controller has given a pod.
pub(super) fn pinned_node(pod: &Value) -> Option<&str> {
    let required =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str()
}
