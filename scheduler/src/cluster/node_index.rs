//! Which nodes have a label, a taint or an image.

use std::{cell::OnceCell, collections::BTreeMap, rc::Rc};

use smallvec::SmallVec;

use super::{LANES, NodeId, NodeSet, PerNode};
use crate::{
    Node, Symbol,
    intern::Map,
    object::{Operator, Requirement, Taint},
};

#[derive(Default)]
pub(crate) struct NodeIndex {
    labels: Map<Symbol, Label>,
    pub(super) taints: BTreeMap<Taint, NodeSet>,
    pub(crate) cordoned: NodeSet,
    pub(crate) images: Map<Symbol, Image>,
    /// For every label that no node has.
    no_domains: OnceCell<Rc<Domains>>,
    blocks: usize,
    /// Counts the labels that have come to their first node or left their last.
    pub(super) keys_revision: u64,
}

pub(crate) struct Image {
    /// In bytes, as reported by the first node that held the image.
    pub(crate) size: i64,
    pub(crate) nodes: NodeSet,
}

#[derive(Default)]
struct Label {
    nodes: NodeSet,
    values: Map<Symbol, NodeSet>,
    /// Built when a pod first uses the label as a topology key, and dropped when it changes.
    domains: OnceCell<Rc<Domains>>,
}

/// The nodes as one label divides them. A domain is the nodes that share a value.
#[derive(Debug, Default)]
pub(crate) struct Domains {
    /// The nodes that have the label.
    pub(crate) nodes: NodeSet,
    /// Each node's domain. Domains are numbered from 1, since 0 is [`Self::NONE`].
    of_node: PerNode<u32>,
    values: Vec<Symbol>,
    members: Vec<NodeSet>,
    node_count: usize,
}

impl Domains {
    /// The domain of the nodes that lack the label.
    pub(crate) const NONE: usize = 0;

    #[inline]
    pub(crate) fn of(&self, node: NodeId) -> usize {
        self.of_node[node] as usize
    }

    /// The domains of the nodes of one block.
    #[inline]
    pub(crate) fn block(&self, index: usize) -> &[u32; LANES] {
        self.of_node.block(index)
    }

    /// Each domain with its nodes.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &NodeSet)> {
        (1..).zip(&self.members)
    }

    /// How many nodes have the label.
    pub(crate) fn node_count(&self) -> usize {
        self.node_count
    }

    /// One more than the highest domain.
    pub(crate) fn end(&self) -> usize {
        self.values.len() + 1
    }

    pub(crate) fn value(&self, domain: usize) -> Option<&Symbol> {
        self.values.get(domain.checked_sub(1)?)
    }
}

impl NodeIndex {
    pub(crate) fn domains(&self, key: &Symbol) -> Rc<Domains> {
        let blank = || Domains { of_node: PerNode::new(self.blocks), ..Domains::default() };
        let Some(label) = self.labels.get(key) else {
            return self.no_domains.get_or_init(|| Rc::new(blank())).clone();
        };
        let build = || {
            let mut domains =
                Domains { nodes: label.nodes.clone(), node_count: label.nodes.len(), ..blank() };
            let mut sorted: Vec<_> = label.values.iter().collect();
            sorted.sort_unstable_by_key(|(value, _)| *value);
            for (value, nodes) in sorted {
                domains.values.push(value.clone());
                domains.members.push(nodes.clone());
                nodes.iter().for_each(|node| domains.of_node[node] = domains.values.len() as u32);
            }
            Rc::new(domains)
        };
        label.domains.get_or_init(build).clone()
    }

    pub(crate) fn has_label(&self, key: &Symbol) -> bool {
        self.labels.contains_key(key)
    }

    pub(crate) fn label_keys(&self) -> impl Iterator<Item = &Symbol> {
        self.labels.keys()
    }

    /// The nodes that can meet all `requirements`, if one of them lists values for a label.
    pub(crate) fn shortlist(&self, requirements: &[Requirement]) -> Option<NodeSet> {
        let listing = requirements.iter().find(|it| it.operator == Operator::In)?;
        let label = self.labels.get(&listing.key);
        let mut nodes = NodeSet::new();
        listing.values.iter().filter_map(|it| label?.values.get(it)).for_each(|it| nodes.unite(it));
        Some(nodes)
    }

    /// Keeps the nodes whose labels meet `requirement`.
    pub(crate) fn narrow(&self, requirement: &Requirement, nodes: &mut NodeSet) {
        let Some(label) = self.labels.get(&requirement.key) else {
            return if requirement.accepts(None) {
            } else {
                nodes.clear()
            };
        };
        let sets: SmallVec<[&NodeSet; 4]> = match requirement.operator {
            Operator::In | Operator::NotIn => {
                requirement.values.iter().filter_map(|it| label.values.get(it)).collect()
            }
            Operator::Exists | Operator::DoesNotExist => SmallVec::from_slice(&[&label.nodes]),
            Operator::Gt | Operator::Lt | Operator::Unknown => {
                let domains = self.domains(&requirement.key);
                return nodes.retain(|node| requirement.accepts(domains.value(domains.of(node))));
            }
        };
        let flip = if requirement.accepts(None) { u64::MAX } else { 0 };
        nodes.mask(|block| sets.iter().fold(0, |bits, set| bits | set.bits(block.index)) ^ flip);
    }

    pub(super) fn grow_to(&mut self, blocks: usize) {
        self.blocks = blocks;
        self.no_domains.take();
        self.labels.values_mut().for_each(|label| label.domains = OnceCell::new());
    }

    /// Moves a node from the sets that `old` is in to those that `new` is in.
    pub(super) fn update(&mut self, id: NodeId, old: Option<&Node>, new: Option<&Node>) {
        self.cordoned.set(id, new.is_some_and(|node| node.cordoned));

        for (key, value) in labels_only_of(old, new) {
            let Some(label) = self.labels.get_mut(key) else { continue };
            label.domains.take();
            label.nodes.remove(id);
            if label.values.get_mut(value).is_some_and(|nodes| is_empty_without(nodes, id)) {
                label.values.remove(value);
            }
            if label.nodes.is_empty() {
                self.labels.remove(key);
                self.keys_revision += 1;
            }
        }
        for (key, value) in labels_only_of(new, old) {
            let label = self.labels.entry(key.clone()).or_default();
            self.keys_revision += u64::from(label.nodes.is_empty());
            label.domains.take();
            label.nodes.insert(id);
            label.values.entry(value.clone()).or_default().insert(id);
        }

        for taint in old.iter().flat_map(|node| &node.taints) {
            if self.taints.get_mut(taint).is_some_and(|nodes| is_empty_without(nodes, id)) {
                self.taints.remove(taint);
            }
        }
        for taint in new.iter().flat_map(|node| &node.taints) {
            self.taints.entry(taint.clone()).or_default().insert(id);
        }

        for (name, _) in old.iter().flat_map(|node| &node.images) {
            if self.images.get_mut(name).is_some_and(|image| is_empty_without(&mut image.nodes, id))
            {
                self.images.remove(name);
            }
        }
        for (name, size) in new.iter().flat_map(|node| &node.images) {
            self.images
                .entry(name.clone())
                .or_insert(Image { size: *size, nodes: NodeSet::new() })
                .nodes
                .insert(id);
        }
    }
}

fn labels_only_of<'a>(
    node: Option<&'a Node>,
    other: Option<&Node>,
) -> impl Iterator<Item = (&'a Symbol, &'a Symbol)> {
    let labels = node.into_iter().flat_map(|node| node.labels.iter());
    labels.filter(move |(key, value)| {
        other.is_none_or(|other| other.labels.value(key) != Some(value))
    })
}

fn is_empty_without(nodes: &mut NodeSet, node: NodeId) -> bool {
    nodes.remove(node);
    nodes.is_empty()
}
