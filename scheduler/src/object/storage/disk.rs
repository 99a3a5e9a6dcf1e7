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

/// Declares a struct with the given fields and one more for each [`InTree`] plugin, which a pod's
/// volumes and PersistentVolumes spell alike.
///
/// A shared struct under `#[serde(flatten)]` would make serde buffer every field that it now skips,
/// for every volume of every pod.
macro_rules! with_in_tree_sources {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
        $visibility struct $name {
            $($fields)*
            aws_elastic_block_store: Option<Source>,
            gce_persistent_disk: Option<Source>,
            azure_disk: Option<Source>,
            cinder: Option<Source>,
            portworx_volume: Option<Source>,
        }

        impl $name {
            /// The in-tree source that is set, with its plugin. The API allows at most one.
            fn in_tree_source(&self) -> Option<(InTree, &Source)> {
                let sources = [
                    (InTree::Ebs, &self.aws_elastic_block_store),
                    (InTree::Gce, &self.gce_persistent_disk),
                    (InTree::Azure, &self.azure_disk),
                    (InTree::Cinder, &self.cinder),
                    (InTree::Portworx, &self.portworx_volume),
                ];
                sources.into_iter().find_map(|(plugin, source)| Some((plugin, source.as_ref()?)))
            }
        }
    };
}
pub(super) use with_in_tree_sources;
