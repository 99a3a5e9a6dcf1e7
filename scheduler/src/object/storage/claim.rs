//! PersistentVolumeClaims.

use std::sync::Arc;

use serde::Deserialize;

use super::{SELECTED_NODE, VolumeProperties};
use crate::{
    ObjectKey, Symbol,
    object::{Decode, List, Meta, Quantity, Selector, list::or_default},
};

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Claim {
    pub(crate) key: ObjectKey,
    pub(crate) uid: Box<str>,
    /// Its `metadata.resourceVersion`.
    pub(crate) version: Box<str>,
    /// The UID of its controller, which for an ephemeral volume must be the pod.
    pub(crate) controller: Option<Box<str>>,
    pub(crate) properties: VolumeProperties,
    pub(crate) request: Option<Quantity>,
    pub(crate) access_modes: List<Symbol>,
    pub(crate) selector: Selector,
    /// Its `spec.volumeName`, which a user can set long before the claim is bound.
    pub(crate) volume: Option<Arc<str>>,
    pub(crate) bind_completed: bool,
    pub(crate) selected_node: Option<Symbol>,
    pub(crate) has_annotations: bool,
    pub(crate) lost: bool,
    pub(crate) terminating: bool,
}

impl Claim {
    /// Its volume, once the volume controller has finished binding it. The phase does not tell.
    pub(crate) fn bound_volume(&self) -> Option<&Arc<str>> {
        self.volume.as_ref().filter(|_| self.bind_completed)
    }

    /// Whether a volume with these access modes has all that the claim asks for.
    pub(crate) fn accepts_modes(&self, offered: &[Symbol]) -> bool {
        self.access_modes.iter().all(|mode| offered.contains(mode))
    }

    pub(crate) fn is_for_many_nodes(&self) -> bool {
        self.access_modes.iter().any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany")
    }

    pub(crate) fn is_for_one_pod(&self) -> bool {
        self.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
    }
}

#[derive(Deserialize)]
pub(crate) struct RawClaim {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    storage_class_name: Symbol,
    volume_mode: Symbol,
    volume_attributes_class_name: Symbol,
    access_modes: List<Symbol>,
    selector: Option<Selector>,
    resources: Option<Resources>,
    volume_name: Option<Arc<str>>,
}

#[derive(Deserialize)]
struct Resources {
    requests: Option<Size>,
}

#[derive(Deserialize)]
pub(super) struct Size {
    pub(super) storage: Option<Quantity>,
}

#[derive(Default, Deserialize)]
pub(super) struct Status {
    pub(super) phase: Option<String>,
}

impl Decode for RawClaim {
    type Record = Claim;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Claim {
        let Self { metadata, spec, status } = self;
        Claim {
            key: metadata.key(),
            version: metadata.version(),
            controller: metadata.controller_uid(),
            properties: VolumeProperties::new(
                &metadata,
                spec.storage_class_name,
                &spec.volume_mode,
                spec.volume_attributes_class_name,
            ),
            request: spec.resources.and_then(|resources| resources.requests?.storage),
            access_modes: spec.access_modes,
            selector: spec.selector.unwrap_or_default(),
            volume: spec.volume_name.filter(|name| !name.is_empty()),
            bind_completed: metadata.annotations.get("pv.kubernetes.io/bind-completed").is_some(),
            selected_node: metadata.annotations.get(SELECTED_NODE).map(Symbol::from),
            has_annotations: !metadata.annotations.is_empty(),
            lost: status.phase.as_deref() == Some("Lost"),
            terminating: metadata.deletion_timestamp.is_some(),
            uid: metadata.uid,
        }
    }
}
