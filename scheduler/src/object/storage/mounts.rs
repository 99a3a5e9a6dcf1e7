//! The volumes in a pod's spec that matter to where it runs.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};

use super::{
    Disk, InTree,
    disk::{Source, with_in_tree_sources},
};
use crate::{ObjectKey, Symbol, object::List};

/// A pod's volumes that affect scheduling. A pod for which all lists would be empty has no
/// `Mounts`.
#[derive(Debug, PartialEq)]
pub(crate) struct Mounts {
    /// In the spec's order, each once.
    pub(crate) claims: List<ClaimUse>,
    /// The inline volumes that count against a limit.
    pub(crate) disks: List<Disk>,
    /// The inline volumes that two pods of one node cannot always share.
    pub(crate) exclusive: List<Exclusive>,
}

/// A pod's reference to a claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClaimUse {
    pub(crate) key: ObjectKey,
    /// The claim is made for the pod, from a template in its spec.
    pub(crate) ephemeral: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Exclusive {
    /// The kind of disk and its name.
    pub(crate) id: Symbol,
    /// Whether it is shared with others who only read.
    only_reads: bool,
    /// For a Ceph image, the monitors. One in common shows that two names mean the same image.
    monitors: Option<List<Symbol>>,
}

impl Exclusive {
    fn new(kind: &str, name: &str, read_only: Option<bool>) -> Self {
        let id = format!("{kind}/{name}").as_str().into();
        Self { id, only_reads: read_only == Some(true), monitors: None }
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let monitors = self.monitors.as_ref().zip(other.monitors.as_ref());
        self.id == other.id
            && !(self.only_reads && other.only_reads)
            && monitors.is_none_or(|(ours, theirs)| ours.iter().any(|it| theirs.contains(it)))
    }
}

impl Mounts {
    pub(crate) fn new(pod: &ObjectKey, volumes: &[RawMount]) -> Option<Arc<Self>> {
        let mut seen = HashSet::new();
        let claims = volumes.iter().filter_map(|volume| volume.claim(pod));
        let mounts = Self {
            claims: claims.filter(|claim| seen.insert(claim.clone())).collect(),
            disks: volumes.iter().filter_map(RawMount::disk).collect(),
            exclusive: volumes.iter().filter_map(RawMount::exclusive).collect(),
        };
        (mounts.len() > 0).then(|| Arc::new(mounts))
    }

    pub(crate) fn len(&self) -> usize {
        self.claims.len() + self.disks.len() + self.exclusive.len()
    }

    /// Whether an inline volume keeps two pods from sharing a node.
    pub(crate) fn conflict_with(&self, other: &Self) -> bool {
        self.exclusive.iter().any(|ours| other.exclusive.iter().any(|it| ours.conflicts_with(it)))
    }
}

with_in_tree_sources! {
    /// An entry of a pod's `spec.volumes`.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    pub(crate) struct RawMount {
        name: Option<Box<str>>,
        persistent_volume_claim: Option<ClaimSource>,
        ephemeral: Option<IgnoredAny>,
        iscsi: Option<Source>,
        rbd: Option<CephImage>,
        image: Option<ImageSource>,
        empty_dir: Option<EmptyDir>,
        host_path: Option<IgnoredAny>,
    }
}

#[derive(Deserialize)]
struct EmptyDir {
    medium: Option<Box<str>>,
}

impl RawMount {
    /// Whether its contents stay behind when the pod goes to another node. Those in memory do not
    /// count, as with Cluster Autoscaler.
    pub(crate) fn is_local(&self) -> bool {
        let is_on_disk = |it: &EmptyDir| it.medium.as_deref().unwrap_or_default().is_empty();
        self.host_path.is_some()
            || self.ephemeral.is_some()
            || self.empty_dir.as_ref().is_some_and(is_on_disk)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Option<Arc<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CephImage {
    monitors: List<Symbol>,
    pool: Option<Symbol>,
    image: Symbol,
    read_only: Option<bool>,
}

#[derive(Deserialize)]
struct ImageSource {
    reference: Option<Symbol>,
}

impl RawMount {
    /// The image that it mounts, if it is one.
    pub(crate) fn image(&self) -> Option<&Symbol> {
        self.image.as_ref()?.reference.as_ref()
    }

    fn claim(&self, pod: &ObjectKey) -> Option<ClaimUse> {
        let name = match (&self.persistent_volume_claim, &self.ephemeral) {
            (Some(source), _) => source.claim_name.clone().unwrap_or_default(),
            (None, Some(_)) => format!("{}-{}", pod.name, self.name.as_deref()?).into(),
            (None, None) => return None,
        };
        let key = ObjectKey { namespace: pod.namespace.clone(), name };
        Some(ClaimUse { key, ephemeral: self.persistent_volume_claim.is_none() })
    }

    fn disk(&self) -> Option<Disk> {
        let (plugin, source) = self.in_tree_source()?;
        Some(plugin.disk(&source.id, None))
    }

    fn exclusive(&self) -> Option<Exclusive> {
        if let Some(ebs) = &self.aws_elastic_block_store {
            Some(Exclusive::new("ebs", &ebs.id, None))
        } else if let Some(gce) = &self.gce_persistent_disk {
            Some(Exclusive::new("gce", &gce.id, gce.read_only))
        } else if let Some(iscsi) = &self.iscsi {
            Some(Exclusive::new("iscsi", &iscsi.id, iscsi.read_only))
        } else {
            let CephImage { monitors, pool, image, read_only } = self.rbd.as_ref()?;
            let name = format!("{}/{image}", pool.as_deref().unwrap_or("rbd"));
            let monitors = Some(monitors.clone());
            Some(Exclusive { monitors, ..Exclusive::new("rbd", &name, *read_only) })
        }
    }
}
