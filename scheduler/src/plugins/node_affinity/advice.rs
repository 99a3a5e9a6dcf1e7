//! Which requirements keep a pod off the nodes that come closest, and what may have been meant.

use crate::{
    Advice, Node, NodeSet, Pod, Remedy, View,
    framework::Extent,
    object::{NodeSelector, NodeTerm, Operator, Requirement, Shape},
    text::{counted, listed},
};

pub(super) fn advise(
    added: Option<&NodeSelector>,
    pod: &Pod,
    view: View<'_>,
    advice: &mut Advice<'_>,
) {
    let mut nodes = advice.nodes().clone();
    if let Some(added) = added {
        view.keep_matching(added, &mut nodes);
        if nodes.len() < advice.nodes().len() && advice.passes_all_else() {
            let excluded = counted(advice.nodes().len() - nodes.len(), "node");
            advice.note(format!("The profile's addedAffinity rules out {excluded} on which nothing else is in the way."));
        }
    }
    let terms = pod.shape.node_affinity.required.iter().flat_map(|required| &required.terms);
    for flaw in terms.filter_map(|term| term.flaw.as_ref()) {
        advice.note(format!("A term of the pod's node affinity matches no node: {flaw}."));
    }
    let terms = pod.shape.node_affinity.required.iter().flat_map(|required| &required.terms);
    let requirements = terms.flat_map(|term| term.on_labels.iter().chain(&term.on_name));
    let requirements = requirements.chain(pod.shape.node_selector.requirements());
    let size: usize = requirements.map(|requirement| 3 + requirement.values.len() / 16).sum();
    // Each may be compared with every node, with every other, and with every label's name.
    if view.charge(size * (nodes.len() + size + 1000)).is_err() {
        return;
    }
    let Some(unmet) =
        nodes.iter().filter_map(|node| unmet(&pod.shape, view.node(node))).min_by_key(Vec::len)
    else {
        return;
    };

    // A DaemonSet's pod is of no use on another node.
    let is_daemon = pod.workload().is_some_and(|(kind, _)| kind == "DaemonSet");
    if is_daemon && unmet.iter().any(|requirement| requirement.key == *"metadata.name") {
        return;
    }

    let mut meant = Vec::new();
    for requirement in unmet.iter().filter(|requirement| requirement.key != *"metadata.name") {
        let mut matching = view.nodes().clone();
        view.cluster.index.narrow(requirement, &mut matching);
        if matching.is_empty() {
            let nearest = nearest(requirement, view, &nodes);
            let hint = nearest
                .as_ref()
                .map(|it| format!("; the nearest label is {it}"))
                .unwrap_or_default();
            advice.note_root_cause(format!("No node matches {requirement}{hint}."));
            meant.extend(nearest.map(|nearest| (*requirement, nearest)));
        }
    }
    if let ([(written, nearest)], [_]) = (&meant[..], &unmet[..]) {
        let shape =
            rewritten(&pod.shape, |it| Some(if it == *written { nearest } else { it }.clone()));
        let phrase = format!("selecting {nearest} in place of {written}");
        advice.suggest(Remedy::recreate(phrase, shape).of_extent(Extent::Correction));
    }
    let shape = rewritten(&pod.shape, |it| (!unmet.contains(&it)).then(|| it.clone()));
    advice.suggest(Remedy::recreate(format!("no longer requiring {}", listed(&unmet)), shape));
}

/// What a node fails of the node selector and of the term that it comes closest to.
fn unmet<'a>(shape: &'a Shape, node: &Node) -> Option<Vec<&'a Requirement>> {
    let on_labels = |all: &'a [Requirement]| {
        all.iter().filter(|requirement| !requirement.matches(&node.labels))
    };
    let of_term = |term: &'a NodeTerm| {
        on_labels(&term.on_labels)
            .chain(term.on_name.iter().filter(|it| !it.accepts(Some(&node.name))))
            .collect::<Vec<_>>()
    };
    let closest = match &shape.node_affinity.required {
        Some(required) => required
            .terms
            .iter()
            .filter(|term| term.can_match())
            .map(of_term)
            .min_by_key(Vec::len)?,
        None => Vec::new(),
    };
    let mut unmet: Vec<_> = on_labels(shape.node_selector.requirements()).collect();
    unmet.extend(closest.into_iter().filter(|it| !shape.node_selector.requirements().contains(it)));
    Some(unmet)
}

/// The label on `nodes` that was most likely meant, if the requirement is misspelt.
fn nearest(requirement: &Requirement, view: View<'_>, nodes: &NodeSet) -> Option<Requirement> {
    let index = &view.cluster.index;
    let keys = index.label_keys().map(|key| (strsim::osa_distance(key, &requirement.key), key));
    let (_, key) =
        keys.filter(|(distance, _)| *distance <= requirement.key.len().div_ceil(3)).min()?;
    match requirement.operator {
        Operator::Exists => Some(Requirement { key: key.clone(), ..requirement.clone() }),
        Operator::In => {
            let domains = index.domains(key);
            let values: std::collections::BTreeSet<_> =
                nodes.iter().filter_map(|node| domains.value(domains.of(node))).collect();
            let distance = |value: &str| {
                requirement.values.iter().take(8).map(|it| strsim::osa_distance(it, value)).min()
            };
            Some(Requirement::equals(key, values.into_iter().min_by_key(|value| distance(value))?))
        }
        _ => None,
    }
}

/// The shape with each requirement on nodes changed, or dropped.
fn rewritten(shape: &Shape, change: impl Fn(&Requirement) -> Option<Requirement>) -> Shape {
    let mut shape = shape.clone();
    shape.node_selector = shape.node_selector.requirements().iter().filter_map(&change).collect();
    shape.node_affinity.required = shape.node_affinity.required.and_then(|required| {
        let terms = required.terms.iter().filter(|term| term.can_match()).map(|term| {
            let [on_labels, on_name] = [&term.on_labels, &term.on_name]
                .map(|all| all.iter().filter_map(&change).collect());
            // A term without requirements matches nothing, so the whole affinity has to go instead.
            Some(NodeTerm { on_labels, on_name, flaw: None }).filter(NodeTerm::can_match)
        });
        Some(NodeSelector { terms: terms.collect::<Option<_>>()? })
    });
    shape
}
