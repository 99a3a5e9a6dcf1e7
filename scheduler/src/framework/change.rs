//! The changes that can let a waiting pod in.

use crate::{Kind, Node, NodeId, ObjectKey, Pod};

/// Something that scheduling reads has changed. Heartbeats and status noise are not changes.
///
/// A pod is "on" a node when it is bound, assumed or nominated there. Pods on nodes that are not
/// known change nothing until [`Change::NodeAdded`], and leave with [`Change::NodeRemoved`].
#[derive(Clone, Copy, Debug)]
#[doc(alias = "ClusterEvent")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields' names say it all")]
pub enum Change<'a> {
    /// A node appeared.
    NodeAdded { id: NodeId, node: &'a Node },
    /// A node's labels, annotations, taints, cordon, allocatable resources, images or declared
    /// features changed.
    NodeUpdated { id: NodeId, old: &'a Node, new: &'a Node },
    /// A node is gone.
    NodeRemoved { node: &'a Node },
    /// A pod was bound or assumed on a node.
    PodAdded { node: NodeId, pod: &'a Pod },
    /// A pod on a node was relabelled or resized, or began to terminate.
    PodUpdated { node: NodeId, old: &'a Pod, new: &'a Pod },
    /// A pod left a node, or its nomination there ended.
    PodRemoved { node: NodeId, pod: &'a Pod },
    /// The waiting pod itself was edited.
    OwnUpdate { old: &'a Pod },
    /// An object of another kind was added, changed or deleted.
    Object { kind: Kind, key: &'a ObjectKey },
    /// A claim has given back devices, which any pod may now get. The claim's own change comes first.
    DevicesFreed,
}

impl Change<'_> {
    /// Whether a node appeared or changed, or the waiting pod itself did.
    pub fn is_of_node_or_self(&self) -> bool {
        matches!(self, Self::NodeAdded { .. } | Self::NodeUpdated { .. } | Self::OwnUpdate { .. })
    }

    /// Whether a node now passes a test that looks at the node alone, and did not before.
    pub fn opens_node(&self, passes: impl Fn(&Node) -> bool) -> bool {
        match self {
            Self::NodeAdded { node, .. } => passes(node),
            Self::NodeUpdated { old, new, .. } => passes(new) && !passes(old),
            _ => false,
        }
    }
}
