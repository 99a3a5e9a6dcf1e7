//! What a plugin can say about the nodes that it rejects.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    Labels, MAX_ANNOTATION_BYTES, NodeSet, Pod, Symbol, Taint, Toleration, intern::Interned,
    object::Shape, text::listed,
};

/// Collects one plugin's advice on one pod.
///
/// Advice may name taints and other namespaces' pods. It goes into the profile's status and
/// `berth explain`, and reaches the pod only if the plugin [shares](Self::share_with_owner) it.
pub struct Advice<'a> {
    nodes: &'a NodeSet,
    passes_all_else: bool,
    audience: Audience,
    is_shared: bool,
    /// How many replicas of the pod's workload wait, itself included. They are counted only for a
    /// pod that could keep its replicas away.
    pub(crate) waiting_replicas: usize,
    pub(crate) root_causes: Vec<String>,
    pub(crate) notes: Vec<String>,
    pub(crate) remedies: Vec<Remedy>,
}

/// Who will read the advice.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Audience {
    /// Those who may read the whole cluster.
    Cluster,
    /// Those whose rights end at this namespace.
    Namespace(Symbol),
}

impl<'a> Advice<'a> {
    pub(crate) fn new(nodes: &'a NodeSet, passes_all_else: bool, audience: Audience) -> Self {
        Self {
            nodes,
            passes_all_else,
            audience,
            is_shared: false,
            waiting_replicas: 1,
            root_causes: Vec::new(),
            notes: Vec::new(),
            remedies: Vec::new(),
        }
    }

    /// Lets the owner of the pod read this advice, if the profile sends advice to pods. The plugin
    /// thereby promises to name no pod unless it [may](Self::may_name), and nothing else that
    /// belongs to another namespace.
    pub fn share_with_owner(&mut self) {
        self.is_shared = true;
    }

    /// Whether those who will read this advice may learn of that pod.
    pub fn may_name(&self, pod: &Pod) -> bool {
        match &self.audience {
            Audience::Cluster => true,
            Audience::Namespace(namespace) => pod.key.namespace == *namespace,
        }
    }

    /// A pod as the subject of a sentence.
    pub(crate) fn subject(&self, pod: &Pod) -> String {
        match self.may_name(pod) {
            true => format!("Pod {}", pod.key),
            false => "A pod of another namespace".into(),
        }
    }

    /// Drops what the audience must not read, and the removals that would be in vain.
    pub(crate) fn vetted(mut self, pod: &Pod) -> Self {
        if self.audience != Audience::Cluster && !self.is_shared {
            return Self::new(self.nodes, self.passes_all_else, self.audience);
        }
        // A replica's replacement would wait in the pod's place, and a daemon comes back to its node.
        let is_removable = |other: &Arc<Pod>| {
            self.may_name(other) && !other.is_replica_of(pod) && !other.is_daemon()
        };
        let usable = self.remedies.iter().filter(|it| it.removed().iter().all(is_removable));
        self.remedies = usable.cloned().collect();
        self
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

    /// As [`Self::note`], for a fact that makes all else secondary, such as a misspelling.
    pub(crate) fn note_root_cause(&mut self, fact: impl Into<String>) {
        self.root_causes.push(fact.into());
    }

    /// Offers a change. Offer the smallest first, since only the first five are tried.
    pub fn suggest(&mut self, remedy: Remedy) {
        self.remedies.push(remedy);
    }
}

/// A change that may get a pod past one plugin. Users hear of it only if it opens a node when tried.
///
/// Its phrase must fit "… would open 3 nodes", as "tolerating gpu:NoSchedule" does.
#[derive(Clone, Debug)]
pub struct Remedy {
    pub(crate) phrase: String,
    pub(crate) extent: Extent,
    edit: Edit,
}

/// How far a remedy departs from what the pod's author wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Extent {
    /// It mends a slip, and so is what was wanted.
    Correction,
    Ordinary,
    /// The pod would hardly be of use after it.
    Drastic,
}

#[derive(Clone, Debug)]
enum Edit {
    Tolerate(Vec<Toleration>),
    Request(Vec<(Symbol, i64)>),
    Label(Symbol, Option<Symbol>),
    Annotate(Symbol, Option<Symbol>),
    Reshape(Box<Shape>),
    Remove(Vec<Arc<Pod>>),
}

impl Remedy {
    /// The pod also tolerates exactly these taints.
    pub fn tolerate<'t>(
        phrase: impl Into<String>,
        taints: impl IntoIterator<Item = &'t Taint>,
    ) -> Self {
        Self::new(phrase, Edit::Tolerate(taints.into_iter().map(Toleration::of).collect()))
    }

    /// The pod is recreated with these requests, in the units of [`Pod::requests`]. Others stay.
    pub fn request(
        phrase: impl Into<String>,
        requests: impl IntoIterator<Item = (Symbol, i64)>,
    ) -> Self {
        Self::new(phrase, Edit::Request(requests.into_iter().collect()))
    }

    /// The pod gets this label or, with `None`, loses it.
    pub fn label(phrase: impl Into<String>, key: &str, value: Option<&str>) -> Self {
        Self::new(phrase, Edit::Label(key.into(), value.map(Symbol::from)))
    }

    /// The pod gets this annotation or, with `None`, loses it.
    pub fn annotate(phrase: impl Into<String>, key: &str, value: Option<&str>) -> Self {
        // The engine would not keep a longer value either.
        let value = value.filter(|value| value.len() <= MAX_ANNOTATION_BYTES);
        Self::new(phrase, Edit::Annotate(key.into(), value.map(Symbol::from)))
    }

    /// These bound pods, taken from the [`View`](crate::View), are deleted. There is no such remedy
    /// unless they are from one to three, since its phrase names each.
    pub fn remove(mut pods: Vec<Arc<Pod>>) -> Option<Self> {
        let mut seen = BTreeSet::new();
        pods.retain(|pod| seen.insert(pod.key.clone()));
        (1..=3).contains(&pods.len()).then(|| {
            let phrase = format!("removing pod {}", listed(pods.iter().map(|pod| &pod.key)));
            Self::new(phrase, Edit::Remove(pods))
        })
    }

    /// The pod is recreated with this shape.
    pub(crate) fn recreate(phrase: String, shape: Shape) -> Self {
        Self::new(phrase, Edit::Reshape(Box::new(shape)))
    }

    fn new(phrase: impl Into<String>, edit: Edit) -> Self {
        Self { phrase: phrase.into(), extent: Extent::Ordinary, edit }
    }

    pub(crate) fn of_extent(self, extent: Extent) -> Self {
        Self { extent, ..self }
    }

    /// Whether it only adds tolerations, and so suits any pod.
    pub(crate) fn only_tolerates(&self) -> bool {
        matches!(self.edit, Edit::Tolerate(_))
    }

    /// Whether it changes a field that Kubernetes does not let a pod change.
    pub(crate) fn needs_new_pod(&self) -> bool {
        matches!(self.edit, Edit::Request(_) | Edit::Reshape(_))
    }

    /// The pods that would be gone.
    pub(crate) fn removed(&self) -> &[Arc<Pod>] {
        if let Edit::Remove(pods) = &self.edit { pods } else { &[] }
    }

    /// The pod as it would be.
    pub(crate) fn applied_to(&self, pod: &Pod) -> Pod {
        let (mut pod, mut shape) = (pod.clone(), Shape::clone(&pod.shape));
        match &self.edit {
            Edit::Tolerate(more) => {
                shape.tolerations = shape.tolerations.iter().chain(more).cloned().collect();
            }
            Edit::Request(changed) => {
                let is_kept = |name: &Symbol| changed.iter().all(|(other, _)| other != name);
                let kept = shape.requests.actual.iter().filter(|(name, _)| is_kept(name));
                let kept = kept.map(|(name, amount)| (name.clone(), amount));
                shape.requests.actual = kept.chain(changed.iter().cloned()).collect();
            }
            Edit::Label(key, value) => pod.labels = with(&pod.labels, key, value.as_ref()),
            Edit::Annotate(key, value) => {
                pod.annotations = with(&pod.annotations, key, value.as_ref());
            }
            Edit::Reshape(new) => shape = Shape::clone(new),
            Edit::Remove(_) => {}
        }
        Pod { shape: Interned::new(shape), ..pod }
    }
}

fn with(labels: &Labels, key: &Symbol, value: Option<&Symbol>) -> Labels {
    let others = labels.iter().filter(|(other, _)| *other != key);
    let pairs = others.chain(value.map(|value| (key, value)));
    pairs.map(|(key, value)| (key.clone(), value.clone())).collect()
}
