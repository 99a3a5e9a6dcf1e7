//! Claims, volumes and what offers them, and the volumes in a pod's spec.
//!
//! ```text
//! pod ──► Mounts ──► Claim ──► Volume ──► Disk ◄── Attachment
//!            │         └─────► Class ◄── Capacity, Driver
//!            └──► inline Disk
//! ```

mod claim;
mod csi;
mod disk;
mod mounts;
mod volume;

pub(crate) use self::{
    claim::{Claim, RawClaim},
    csi::{
        Attachment, Capacity, Class, CsiNode, Driver, RawAttachment, RawCapacity, RawClass,
        RawCsiNode, RawDriver,
    },
    disk::{Disk, Handle, InTree},
    mounts::{ClaimUse, Mounts, RawMount},
    volume::{ClaimRef, RawVolume, Volume, ZONE_LABELS},
};
use super::Meta;
use crate::Symbol;

/// On a claim, the node for which its volume is to be provisioned.
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// The properties in which a volume must equal the claim that it is bound to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VolumeProperties {
    /// The StorageClass, or the empty string.
    pub(crate) class: Symbol,
    is_block: bool,
    attributes_class: Symbol,
}

impl VolumeProperties {
    fn new(metadata: &Meta, class: Symbol, mode: &Symbol, attributes_class: Symbol) -> Self {
        let annotated = metadata.annotations.get("volume.beta.kubernetes.io/storage-class");
        Self {
            class: annotated.map_or(class, Symbol::from),
            is_block: mode == "Block",
            attributes_class,
        }
    }
}
