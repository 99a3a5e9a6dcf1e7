//! The kinds of object that the engine follows, and the API versions in which it reads each.
//!
//! A kind is known by its group and its name, since two groups may use one name. All its versions
//! decode into the same record, so nothing past this file knows which version was read.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, de::DeserializeSeed};

use super::{
    Decode, GangApi, GangKey, Labels, ObjectKey, PodGroup, Selector, devices, native_pod_group,
    node::{self, Node},
    pod::{self, Pod},
    pod_group, quota, scheduler_queue, storage, workloads,
};

/// Declares each kind once: its record, its plural, and what each `apiVersion` is decoded from. The
/// preferred version comes first. `as` gives the kind's name where another group has taken it.
macro_rules! kinds {
    ($($kind:ident($record:ty) $(as $name:literal)?, $plural:literal, { $($api_version:literal => $raw:ty),+ $(,)? })*) => {
        /// A kind of object that the engine follows.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = concat!("`", $plural, "`, read in:" $(, " `", $api_version, "`")+)] $kind,)*
        }

        #[derive(Clone, Debug, PartialEq)]
        pub(crate) enum Record {
            $($kind(Arc<$record>),)*
        }

        impl Record {
            fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind,)* }
            }
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            /// As in an object's `kind`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => [$($name,)? stringify!($kind)][0],)* }
            }

            /// The name of its collection in a URL.
            pub fn plural(self) -> &'static str {
                match self { $(Self::$kind => $plural,)* }
            }

            /// Each `apiVersion` in which it can be read, the preferred one first.
            pub fn api_versions(self) -> &'static [&'static str] {
                match self { $(Self::$kind => &[$($api_version),+],)* }
            }
        }

        impl<'de> DeserializeSeed<'de> for KindVersion {
            type Value = Object;

            fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Object, D::Error> {
                match (self.kind, self.api_version) {
                    $($((Kind::$kind, $api_version) => {
                        Ok(Object::new(self.kind, <$raw>::deserialize(deserializer)?, Record::$kind))
                    })+)*
                    _ => unreachable!("a KindVersion is only made from this table"),
                }
            }
        }
    };
}

kinds! {
    Namespace(workloads::Namespace), "namespaces", { "v1" => workloads::RawNamespace }
    Node(Node), "nodes", { "v1" => node::RawNode }
    Pod(Pod), "pods", { "v1" => pod::RawPod }
    Service(workloads::Service), "services", { "v1" => workloads::RawService }
    ReplicationController(workloads::Controller), "replicationcontrollers", { "v1" => workloads::RawController<Labels> }
    ReplicaSet(workloads::Controller), "replicasets", { "apps/v1" => workloads::RawController<Selector> }
    StatefulSet(workloads::Controller), "statefulsets", { "apps/v1" => workloads::RawController<Selector> }
    PodDisruptionBudget(workloads::DisruptionBudget), "poddisruptionbudgets", { "policy/v1" => workloads::RawBudget }
    StorageClass(storage::Class), "storageclasses", { "storage.k8s.io/v1" => storage::RawClass }
    CSIDriver(storage::Driver), "csidrivers", { "storage.k8s.io/v1" => storage::RawDriver }
    CSINode(storage::CsiNode), "csinodes", { "storage.k8s.io/v1" => storage::RawCsiNode }
    CSIStorageCapacity(storage::Capacity), "csistoragecapacities", { "storage.k8s.io/v1" => storage::RawCapacity }
    VolumeAttachment(storage::Attachment), "volumeattachments", { "storage.k8s.io/v1" => storage::RawAttachment }
    PersistentVolume(storage::Volume), "persistentvolumes", { "v1" => storage::RawVolume }
    PersistentVolumeClaim(storage::Claim), "persistentvolumeclaims", { "v1" => storage::RawClaim }
    PodGroup(PodGroup), "podgroups", { "scheduling.x-k8s.io/v1alpha1" => pod_group::RawPodGroup }
    DeviceClass(devices::DeviceClass), "deviceclasses", {
        "resource.k8s.io/v1" => devices::RawClass,
        "resource.k8s.io/v1beta2" => devices::RawClass,
        "resource.k8s.io/v1beta1" => devices::RawClass,
    }
    ResourceSlice(devices::ResourceSlice), "resourceslices", {
        "resource.k8s.io/v1" => devices::RawSlice,
        "resource.k8s.io/v1beta2" => devices::RawSlice,
        "resource.k8s.io/v1beta1" => devices::RawSlice,
    }
    ResourceClaim(devices::ResourceClaim), "resourceclaims", {
        "resource.k8s.io/v1" => devices::RawClaim,
        "resource.k8s.io/v1beta2" => devices::RawClaim,
        "resource.k8s.io/v1beta1" => devices::RawClaim,
    }
    DeviceTaintRule(devices::DeviceTaintRule), "devicetaintrules", {
        "resource.k8s.io/v1" => devices::RawTaintRule,
        "resource.k8s.io/v1beta2" => devices::RawTaintRule,
        "resource.k8s.io/v1alpha3" => devices::RawTaintRule,
    }
    NativePodGroup(PodGroup) as "PodGroup", "podgroups", {
        "scheduling.k8s.io/v1beta1" => native_pod_group::RawGroup,
        "scheduling.k8s.io/v1alpha3" => native_pod_group::RawGroup,
        "scheduling.k8s.io/v1alpha2" => native_pod_group::RawGroupOfV1alpha2,
    }
    ResourceQuota(quota::Quota), "resourcequotas", { "v1" => quota::RawQuota }
    SchedulerQueue(scheduler_queue::SchedulerQueue), "schedulerqueues", {
        "scheduling.berth.dev/v1alpha1" => scheduler_queue::RawQueue,
    }
}

impl Kind {
    /// The kind of an object with this `apiVersion` and `kind`, if the engine follows it and that is
    /// its preferred version. [`KindVersion::find`] also knows the others.
    pub fn find(api_version: &str, name: &str) -> Option<Self> {
        let found = KindVersion::find(api_version, name)?.kind;
        (found.api_version() == api_version).then_some(found)
    }

    /// The preferred `apiVersion`, which is the one that a `Kind` decodes.
    pub fn api_version(self) -> &'static str {
        self.api_versions()[0]
    }

    /// Its API group. That of pods and nodes is the empty string.
    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    /// The versions in which it can be read, the preferred one first.
    pub fn versions(self) -> impl Iterator<Item = KindVersion> {
        self.api_versions().iter().map(move |api_version| KindVersion { kind: self, api_version })
    }

    /// Whether scheduling goes on without this kind. A supported cluster may lack most such kinds,
    /// which then have no objects.
    pub fn is_optional(self) -> bool {
        GangApi::of(self).is_some()
            || matches!(self, Self::ResourceQuota | Self::SchedulerQueue)
            || self.group() == "resource.k8s.io"
    }

    /// Whether the engine rewrites the status of such objects after attempts. An update is then most
    /// likely the echo of that write, and retrying pods for it would never end.
    pub(crate) fn has_status_from_scheduler(self) -> bool {
        GangApi::of(self).is_some() || self == Self::SchedulerQueue
    }
}

impl GangApi {
    pub(crate) fn of(kind: Kind) -> Option<Self> {
        [Self::Coscheduling, Self::Native].into_iter().find(|api| api.kind() == kind)
    }

    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Coscheduling => Kind::PodGroup,
            Self::Native => Kind::NativePodGroup,
        }
    }
}

impl GangKey {
    /// That of an object, if it is a PodGroup.
    pub(crate) fn of(kind: Kind, object: &ObjectKey) -> Option<Self> {
        Some(Self { api: GangApi::of(kind)?, object: object.clone() })
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl<'de> DeserializeSeed<'de> for Kind {
    type Value = Object;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Object, D::Error> {
        KindVersion::from(self).deserialize(deserializer)
    }
}

/// A kind in one of the versions that the engine reads. It decodes an object, as a [`DeserializeSeed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KindVersion {
    kind: Kind,
    api_version: &'static str,
}

/// The preferred version.
impl From<Kind> for KindVersion {
    fn from(kind: Kind) -> Self {
        Self { kind, api_version: kind.api_version() }
    }
}

impl KindVersion {
    /// That of an object with this `apiVersion` and `kind`, if the engine can read it.
    pub fn find(api_version: &str, name: &str) -> Option<Self> {
        let is_it = |kind: &&Kind| kind.name() == name && kind.group() == group_of(api_version);
        Kind::ALL.iter().find(is_it)?.versions().find(|it| it.api_version == api_version)
    }

    /// The kind.
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// As in an object's `apiVersion`.
    pub fn api_version(self) -> &'static str {
        self.api_version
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

impl From<Arc<Pod>> for Object {
    fn from(pod: Arc<Pod>) -> Self {
        Self::of_pod(pod)
    }
}

impl Object {
    fn new<R: Decode>(kind: Kind, raw: R, wrap: fn(Arc<R::Record>) -> Record) -> Self {
        let (key, resource_version) =
            (raw.meta().key(), raw.meta().resource_version.clone().unwrap_or_default());
        Self { kind, resource_version, key, record: wrap(Arc::new(raw.into_record())) }
    }

    /// Reads what stands in for a pod that [`Kind::Pod`] could not decode, for this `cause`.
    ///
    /// Its demands are unknown. So if it is bound, its node takes no other pod, and if it is not, it
    /// fits no node. That ends when it is deleted, or a version that can be read is applied.
    pub fn unreadable_pod<'de, D: Deserializer<'de>>(
        pod: D,
        cause: &str,
    ) -> Result<Self, D::Error> {
        let raw = pod::PodIdentity::deserialize(pod)?.unreadable(cause);
        Ok(Self::new(Kind::Pod, raw, Record::Pod))
    }

    /// An object that no API server has sent, and that therefore has no resource version.
    pub(crate) fn simulated(key: ObjectKey, record: Record) -> Self {
        Self { kind: record.kind(), resource_version: String::new(), key, record }
    }

    pub(crate) fn of_pod(pod: Arc<Pod>) -> Self {
        Self::simulated(pod.key.clone(), Record::Pod(pod))
    }

    /// The same object, but if it is a pod, it asks for this scheduler.
    pub fn with_scheduler_name(self, scheduler_name: &str) -> Self {
        let Record::Pod(pod) = &self.record else { return self };
        let shape = super::Shape {
            scheduler_name: scheduler_name.into(),
            ..super::Shape::clone(&pod.shape)
        };
        let pod = Pod { shape: crate::intern::Interned::new(shape), ..Pod::clone(pod) };
        Self { record: Record::Pod(Arc::new(pod)), ..self }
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
