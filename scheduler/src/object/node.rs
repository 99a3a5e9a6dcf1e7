//! Nodes.

use serde::Deserialize;

use super::{
    Amounts, Decode, Labels, List, Meta, NodeFeature, Taint, list::or_default,
    resources::Quantities,
};
use crate::{Symbol, Time};

/// What scheduling needs of a node. Its heartbeats change nothing here.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub(crate) name: Symbol,
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    pub(crate) created: Option<Time>,
    pub(crate) taints: List<Taint>,
    pub(crate) cordoned: bool,
    pub(crate) allocatable: Amounts,
    pub(crate) max_pods: i64,
    /// Each name of each image, with its size in bytes.
    pub(crate) images: List<(Symbol, i64)>,
    /// The declared features that a pod can need.
    pub(crate) features: List<NodeFeature>,
}

impl Node {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its labels.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Its annotations, but for those whose values are longer than
    /// [`MAX_ANNOTATION_BYTES`](crate::MAX_ANNOTATION_BYTES).
    pub fn annotations(&self) -> &Labels {
        &self.annotations
    }

    /// Its `spec.taints`.
    pub fn taints(&self) -> &[Taint] {
        &self.taints
    }

    /// Its `spec.unschedulable`: whether it is cordoned.
    pub fn is_unschedulable(&self) -> bool {
        self.cordoned
    }

    /// What it offers to pods: millicores of `cpu`, whole units of anything else.
    pub fn allocatable(&self) -> impl Iterator<Item = (&str, i64)> {
        self.allocatable.iter().map(|(name, amount)| (name.as_str(), amount))
    }

    /// How many pods it takes.
    pub fn max_pods(&self) -> i64 {
        self.max_pods
    }
}

#[derive(Deserialize)]
pub(super) struct RawNode {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: List<Taint>,
    unschedulable: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocatable: Option<Quantities>,
    images: List<Image>,
    declared_features: List<NodeFeature>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Image {
    names: List<Symbol>,
    size_bytes: Option<i64>,
}

impl Decode for RawNode {
    type Record = Node;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Node {
        let offered = self.status.allocatable.unwrap_or_default();
        let images = self.status.images.into_iter();
        let features = self.status.declared_features.into_iter();
        Node {
            name: Symbol::from(&*self.metadata.name),
            labels: self.metadata.labels,
            annotations: self.metadata.annotations.keep(),
            created: self.metadata.creation_timestamp,
            taints: self.spec.taints,
            cordoned: self.spec.unschedulable.unwrap_or_default(),
            // `i64::MAX` stands for a request that is too large to count. Allocatable amounts stay
            // below it, so that such a request fits nowhere.
            allocatable: Amounts::new(&offered)
                .iter()
                .map(|(name, amount)| (name.clone(), amount.min(i64::MAX - 1)))
                .collect(),
            max_pods: offered.get(&"pods".into()).map_or(0, |pods| pods.to_units()),
            features: features.filter(|feature| *feature != NodeFeature::Other).collect(),
            images: images
                .flat_map(|Image { names, size_bytes }| {
                    names.into_iter().map(move |name| (name, size_bytes.unwrap_or(0)))
                })
                .collect(),
        }
    }
}
