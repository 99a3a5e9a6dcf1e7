//! What a plugin can say about the nodes that it rejects.

use std::{fmt::Display, sync::Arc};

use crate::{NodeSet, Pod, object::Shape};

/// Collects one plugin's advice on one pod.
///
/// Advice may name taints and other namespaces' pods. It goes into the profile's status and
/// `berth explain`, never onto the pod.
pub struct Advice<'a> {
    nodes: &'a NodeSet,
    passes_all_else: bool,
    pub(super) notes: Vec<String>,
    pub(super) remedies: Vec<Remedy>,
}

/// A change that may get a pod past one plugin. It is only passed on if it works when it is tried.
pub(crate) struct Remedy {
    /// Fits "… would open 3 nodes", as "tolerating gpu:NoSchedule" does.
    pub(super) phrase: String,
    /// What the pod would ask for then.
    pub(super) shape: Option<Shape>,
    /// The pods that would be gone.
    pub(super) removed: Vec<Arc<Pod>>,
    pub(super) needs_new_pod: bool,
}

impl Remedy {
    /// A change to fields that Kubernetes does not let a pod change.
    pub(crate) fn recreate(phrase: String, shape: Shape) -> Self {
        Self { phrase, shape: Some(shape), removed: Vec::new(), needs_new_pod: true }
    }

    /// A change that can be made while the pod waits.
    pub(crate) fn edit(phrase: String, shape: Shape) -> Self {
        Self { needs_new_pod: false, ..Self::recreate(phrase, shape) }
    }

    /// Removing pods that are in the way, if they are few enough to name.
    pub(crate) fn remove(pods: Vec<Arc<Pod>>) -> Option<Self> {
        let phrase = format!("removing pod {}", listed(pods.iter().map(|pod| &pod.key)));
        (1..=3).contains(&pods.len()).then_some(Self {
            phrase,
            shape: None,
            removed: pods,
            needs_new_pod: false,
        })
    }
}

impl<'a> Advice<'a> {
    pub(super) fn new(nodes: &'a NodeSet, passes_all_else: bool) -> Self {
        Self { nodes, passes_all_else, notes: Vec::new(), remedies: Vec::new() }
    }

    /// The nodes to speak of: this plugin rejects them, and few others do.
    pub fn nodes(&self) -> &'a NodeSet {
        self.nodes
    }

    /// Whether no other plugin rejects those nodes.
    pub fn passes_all_else(&self) -> bool {
        self.passes_all_else
    }

    /// States a fact that explains the wait, in one or two whole sentences.
    pub fn note(&mut self, fact: impl Into<String>) {
        self.notes.push(fact.into());
    }

    /// Offers a change, the smallest first.
    pub(crate) fn suggest(&mut self, remedy: Remedy) {
        self.remedies.push(remedy);
    }
}

/// `a`, `a and b`, or `a, b and c`.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// `1 node` or `2 nodes`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
