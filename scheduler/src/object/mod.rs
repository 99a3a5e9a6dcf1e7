//! Slim records of the API objects that scheduling reads.
//!
//! An object is parsed once, here, straight from its JSON. Fields that no plugin reads are skipped
//! without being built, strings are interned, and selectors are compiled.

mod affinity;
mod annotations;
pub(crate) mod devices;
mod gang;
mod labels;
mod list;
mod meta;
mod node;
mod node_selector;
mod pod;
pub(crate) mod pod_group;
mod quantity;
mod requests;
mod resources;
mod shape;
pub(crate) mod storage;
mod taint;
mod workloads;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, de::DeserializeSeed};

pub(crate) use self::{
    affinity::{PodMatcher, PodRules, PodTerm, Role, SpreadConstraint},
    gang::Gang,
    labels::{Operator, Requirement, Selector},
    list::List,
    meta::Meta,
    node_selector::{NodeAffinity, NodeSelector, NodeTerm},
    pod::Phase,
    quantity::Quantity,
    resources::{Amounts, CPU, EPHEMERAL_STORAGE, MEMORY, is_extended},
    shape::{HostPort, Shape},
    taint::{Taint, TaintEffect, Toleration},
    workloads::{Budget, Controller, Namespace, Service},
};
pub use self::{
    annotations::MAX_ANNOTATION_BYTES, labels::Labels, meta::ObjectKey, node::Node, pod::Pod,
};

/// What an object's JSON is read into, before it becomes a record.
trait Decode: for<'de> Deserialize<'de> {
    type Record;

    fn meta(&self) -> &Meta;

    fn into_record(self) -> Self::Record;
}

/// Declares each kind once: its record, what that is decoded from, and where it is served.
macro_rules! kinds {
    ($($kind:ident($record:ty) from $raw:ty, $api_version:literal, $plural:literal;)*) => {
        /// A kind of object that the engine follows.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = concat!("`", $plural, "` of `", $api_version, "`.")] $kind,)*
        }

        #[derive(Clone, Debug, PartialEq)]
        pub(crate) enum Record {
            $($kind(Arc<$record>),)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            /// As in an object's `kind`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => stringify!($kind),)* }
            }

            /// As in an object's `apiVersion`.
            pub fn api_version(self) -> &'static str {
                match self { $(Self::$kind => $api_version,)* }
            }

            /// The name of its collection in a URL.
            pub fn plural(self) -> &'static str {
                match self { $(Self::$kind => $plural,)* }
            }
        }

        impl<'de> DeserializeSeed<'de> for Kind {
            type Value = Object;

            fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Object, D::Error> {
                Ok(match self {
                    $(Self::$kind => Object::new(self, <$raw>::deserialize(deserializer)?, Record::$kind),)*
                })
            }
        }
    };
}

kinds! {
    Namespace(Namespace) from workloads::RawNamespace, "v1", "namespaces";
    Node(Node) from node::RawNode, "v1", "nodes";
    Pod(Pod) from pod::RawPod, "v1", "pods";
    Service(Service) from workloads::RawService, "v1", "services";
    ReplicationController(Controller) from workloads::RawController<Labels>, "v1", "replicationcontrollers";
    ReplicaSet(Controller) from workloads::RawController<Selector>, "apps/v1", "replicasets";
    StatefulSet(Controller) from workloads::RawController<Selector>, "apps/v1", "statefulsets";
    PodDisruptionBudget(Budget) from workloads::RawBudget, "policy/v1", "poddisruptionbudgets";
    StorageClass(storage::Class) from storage::RawClass, "storage.k8s.io/v1", "storageclasses";
    CSIDriver(storage::Driver) from storage::RawDriver, "storage.k8s.io/v1", "csidrivers";
    CSINode(storage::CsiNode) from storage::RawCsiNode, "storage.k8s.io/v1", "csinodes";
    CSIStorageCapacity(storage::Capacity) from storage::RawCapacity, "storage.k8s.io/v1", "csistoragecapacities";
    VolumeAttachment(storage::Attachment) from storage::RawAttachment, "storage.k8s.io/v1", "volumeattachments";
    PersistentVolume(storage::Volume) from storage::RawVolume, "v1", "persistentvolumes";
    PersistentVolumeClaim(storage::Claim) from storage::RawClaim, "v1", "persistentvolumeclaims";
    PodGroup(pod_group::PodGroup) from pod_group::RawPodGroup, "scheduling.x-k8s.io/v1alpha1", "podgroups";
    DeviceClass(devices::DeviceClass) from devices::RawClass, "resource.k8s.io/v1", "deviceclasses";
    ResourceSlice(devices::ResourceSlice) from devices::RawSlice, "resource.k8s.io/v1", "resourceslices";
    ResourceClaim(devices::ResourceClaim) from devices::RawClaim, "resource.k8s.io/v1", "resourceclaims";
}

impl Kind {
    /// The kind of an object with this `apiVersion` and `kind`, if the engine follows it.
    pub fn find(api_version: &str, name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|kind| kind.name() == name && kind.api_version() == api_version)
    }

    /// Whether a supported cluster may lack this kind, which then has no objects.
    pub fn is_optional(self) -> bool {
        self == Self::PodGroup || self.api_version().starts_with("resource.k8s.io/")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An object as the engine takes it. A [`Kind`] decodes one, as a [`DeserializeSeed`].
#[derive(Clone, Debug)]
pub struct Object {
    kind: Kind,
    resource_version: String,
    pub(crate) key: ObjectKey,
    pub(crate) record: Record,
}

impl Object {
    fn new<R: Decode>(kind: Kind, raw: R, wrap: fn(Arc<R::Record>) -> Record) -> Self {
        let (key, resource_version) =
            (raw.meta().key(), raw.meta().resource_version.clone().unwrap_or_default());
        Self { kind, resource_version, key, record: wrap(Arc::new(raw.into_record())) }
    }

    pub(crate) fn of_pod(pod: Arc<Pod>) -> Self {
        Self {
            kind: Kind::Pod,
            resource_version: String::new(),
            key: pod.key.clone(),
            record: Record::Pod(pod),
        }
    }

    /// Its kind.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its namespace and name.
    pub fn key(&self) -> &ObjectKey {
        &self.key
    }

    /// Its `metadata.resourceVersion`, or the empty string.
    pub fn resource_version(&self) -> &str {
        &self.resource_version
    }

    /// The pod that it is, if it is one.
    pub fn as_pod(&self) -> Option<&Arc<Pod>> {
        if let Record::Pod(pod) = &self.record { Some(pod) } else { None }
    }

    /// The node that it is, if it is one.
    pub fn as_node(&self) -> Option<&Arc<Node>> {
        if let Record::Node(node) = &self.record { Some(node) } else { None }
    }
}
