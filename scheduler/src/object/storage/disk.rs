//! What is attached to a node, and the in-tree volume plugins that CSI drivers have taken over.

use std::sync::Arc;

use serde::Deserialize;

use crate::{ObjectKey, Symbol};

/// Something that counts against a CSI driver's limit on a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Disk {
    pub(crate) driver: Symbol,
    pub(crate) handle: Handle,
    /// The plugin in whose terms it was described, if not in its driver's.
    pub(crate) in_tree: Option<InTree>,
}

/// Tells one of a driver's disks from the others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Handle {
    Existing(Arc<str>),
    /// The disk that this claim will get.
    Future(ObjectKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum InTree {
    Ebs,
    Gce,
    Azure,
    Cinder,
    Portworx,
}

impl InTree {
    const ALL: [Self; 5] = [Self::Ebs, Self::Gce, Self::Azure, Self::Cinder, Self::Portworx];

    /// The plugin's name, and its driver's.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Ebs => ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
            Self::Gce => ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
            Self::Azure => ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
            Self::Cinder => ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
            Self::Portworx => ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|plugin| plugin.names().0 == name)
    }

    pub(super) fn driver(self) -> Symbol {
        self.names().1.into()
    }

    /// The label in which its driver gives a node's zone.
    pub(super) fn zone_label(self) -> Option<&'static str> {
        match self {
            Self::Ebs => Some("topology.ebs.csi.aws.com/zone"),
            Self::Gce => Some("topology.gke.io/zone"),
            Self::Cinder => Some("topology.cinder.csi.openstack.org/zone"),
            Self::Azure | Self::Portworx => None,
        }
    }

    /// The disk with this ID. `zone` is its volume's, if that is known.
    pub(super) fn disk(self, id: &str, zone: Option<&str>) -> Disk {
        let handle = match (self, zone) {
            // Either `vol-1` or `aws://zone/vol-1`.
            (Self::Ebs, _) => id.rsplit_once('/').map_or(id, |(_, volume)| volume).into(),
            // A name is unique only within its zone.
            (Self::Gce, Some(zone)) => format!("{zone}/{id}").into(),
            _ => id.into(),
        };
        Disk { driver: self.driver(), handle: Handle::Existing(handle), in_tree: Some(self) }
    }
}

/// An in-tree source of any kind, in a pod or a PersistentVolume.
#[derive(Deserialize)]
pub(super) struct Source {
    #[serde(default, rename = "volumeID", alias = "pdName", alias = "diskURI", alias = "iqn")]
    pub(super) id: Symbol,
    #[serde(rename = "readOnly")]
    pub(super) read_only: Option<bool>,
}

/// The one source that is set, of those given in the order of [`InTree`].
pub(super) fn in_tree_source(sources: [&Option<Source>; 5]) -> Option<(InTree, &Source)> {
    InTree::ALL.into_iter().zip(sources).find_map(|(plugin, it)| Some((plugin, it.as_ref()?)))
}
