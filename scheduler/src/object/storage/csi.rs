//! The objects of `storage.k8s.io`.

use std::sync::Arc;

use serde::Deserialize;

use super::{Disk, Handle, InTree};
use crate::{
    Symbol,
    object::{
        Decode, List, Meta, NodeSelector, NodeTerm, Operator, Quantity, Requirement, Selector,
        list::or_default,
    },
};

/// A StorageClass.
#[derive(Debug, PartialEq)]
pub(crate) struct Class {
    /// Its claims are bound only once a pod has been given a node.
    pub(crate) waits_for_pod: bool,
    /// `None` if its volumes are made by hand.
    pub(crate) provisioner: Option<Symbol>,
    /// The nodes for which it provisions, if not all.
    pub(crate) topologies: Option<NodeSelector>,
}

impl Class {
    /// A disk that it provisions.
    pub(crate) fn disk(&self, handle: Handle) -> Option<Disk> {
        let provisioner = self.provisioner.as_ref()?;
        let in_tree = InTree::named(provisioner);
        let driver = in_tree.map_or_else(|| provisioner.clone(), InTree::driver);
        Some(Disk { driver, handle, in_tree })
    }
}

/// A CSIDriver.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Driver {
    #[serde(rename = "storageCapacity", default, deserialize_with = "or_default")]
    pub(crate) publishes_capacity: bool,
    /// A pod with its volumes may go only to nodes whose CSINode lists it.
    #[serde(rename = "preventPodSchedulingIfMissing", default, deserialize_with = "or_default")]
    pub(crate) must_be_installed: bool,
}

/// A CSIStorageCapacity.
#[derive(Debug, PartialEq)]
pub(crate) struct Capacity {
    pub(crate) class: Symbol,
    /// What is left for all volumes together.
    pub(crate) total: Option<Quantity>,
    /// The largest volume that can be made.
    pub(crate) largest: Option<Quantity>,
    /// `None` selects no node.
    pub(crate) nodes: Option<Selector>,
}

/// A CSINode.
#[derive(Debug, PartialEq)]
pub(crate) struct CsiNode {
    pub(crate) drivers: List<NodeDriver>,
    /// The in-tree plugins that drivers have taken over on this node.
    pub(crate) migrated: List<InTree>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeDriver {
    pub(crate) name: Symbol,
    pub(crate) topology_keys: List<Symbol>,
    allocatable: Option<Allocatable>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Allocatable {
    count: Option<i64>,
}

impl NodeDriver {
    /// How many disks it attaches to the node.
    pub(crate) fn limit(&self) -> Option<i64> {
        self.allocatable.as_ref()?.count
    }
}

/// A VolumeAttachment.
#[derive(Debug, PartialEq)]
pub(crate) struct Attachment {
    pub(crate) node: Symbol,
    pub(crate) driver: Symbol,
    /// `None` for an inline volume.
    pub(crate) volume: Option<Arc<str>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RawClass {
    metadata: Meta,
    #[serde(default)]
    provisioner: Symbol,
    volume_binding_mode: Option<String>,
    #[serde(default)]
    allowed_topologies: List<Topology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    match_label_expressions: List<TopologyLabel>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TopologyLabel {
    key: Symbol,
    values: List<Symbol>,
}

impl Decode for RawClass {
    type Record = Class;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Class {
        let requirement =
            |TopologyLabel { key, values }| Requirement { key, operator: Operator::In, values };
        let term = |topology: Topology| NodeTerm {
            on_labels: topology.match_label_expressions.into_iter().map(requirement).collect(),
            ..NodeTerm::default()
        };
        let terms: List<_> = self.allowed_topologies.into_iter().map(term).collect();
        Class {
            waits_for_pod: self.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            provisioner: Some(self.provisioner)
                .filter(|name| !matches!(name.as_str(), "" | "kubernetes.io/no-provisioner")),
            topologies: (!terms.is_empty()).then_some(NodeSelector { terms }),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct RawDriver {
    metadata: Meta,
    spec: Option<Driver>,
}

impl Decode for RawDriver {
    type Record = Driver;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Driver {
        self.spec.unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RawCapacity {
    metadata: Meta,
    #[serde(default)]
    storage_class_name: Symbol,
    capacity: Option<Quantity>,
    maximum_volume_size: Option<Quantity>,
    node_topology: Option<Selector>,
}

impl Decode for RawCapacity {
    type Record = Capacity;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Capacity {
        Capacity {
            class: self.storage_class_name,
            total: self.capacity,
            largest: self.maximum_volume_size.or(self.capacity),
            nodes: self.node_topology,
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct RawCsiNode {
    metadata: Meta,
    spec: Option<CsiNodeSpec>,
}

#[derive(Deserialize)]
struct CsiNodeSpec {
    #[serde(default)]
    drivers: List<NodeDriver>,
}

impl Decode for RawCsiNode {
    type Record = CsiNode;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> CsiNode {
        let migrated =
            self.metadata.annotations.get("storage.alpha.kubernetes.io/migrated-plugins");
        CsiNode {
            migrated: migrated.unwrap_or_default().split(',').filter_map(InTree::named).collect(),
            drivers: self.spec.map(|spec| spec.drivers).unwrap_or_default(),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct RawAttachment {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: AttachmentSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSpec {
    attacher: Symbol,
    node_name: Symbol,
    source: Option<AttachmentSource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Option<Arc<str>>,
}

impl Decode for RawAttachment {
    type Record = Attachment;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Attachment {
        let AttachmentSpec { attacher, node_name, source } = self.spec;
        let volume = source.and_then(|source| source.persistent_volume_name);
        Attachment { node: node_name, driver: attacher, volume }
    }
}
