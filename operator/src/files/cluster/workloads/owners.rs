//! Which pods belong to which workload.
//!
//! A pod names only its own controller, which may be a ReplicaSet or a Job of the workload and need
//! not be in the files. So a pod also counts for each workload that its labels name.

use std::collections::{BTreeMap, BTreeSet};

use berth_crds::shared::top_controller;
use berth_scheduler::ObjectKey;
use k8s_openapi::{
    api::core::v1::Pod,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
    jiff::Timestamp,
};

use super::{
    daemons,
    replicas::{Member, Slot},
};
use crate::files::cluster::{
    inventory::{Entry, Inventory},
    workload_kinds::{Identity, WORKLOADS, WorkloadKind},
};

/// A LeaderWorkerSet's worker has the longest chain. Files may hold a loop.
const MAX_OWNERS: usize = 4;

/// Members by the workload's kind, namespace and name.
#[derive(Default)]
pub(crate) struct Owners(BTreeMap<(&'static str, ObjectKey), Vec<Member>>);

impl Owners {
    /// Counts a pod of the files for each workload that it belongs to.
    pub(crate) fn count(&mut self, pod: &Pod, inventory: &Inventory) {
        let Some(owner) = controller(&pod.metadata) else { return };
        let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
        let label = |key: &str| pod.metadata.labels.as_ref()?.get(key).map(String::as_str);

        let own = WorkloadKind::find(&owner.api_version, &owner.kind).or_else(|| {
            WorkloadKind::with_id(&owner.kind)
                .filter(|it| it.is_built_in() && !owner.api_version.contains('.'))
        });
        let chain = std::iter::successors(own.map(|it| (it.id, &*owner.name)), |(id, name)| {
            let (id, name) = inventory.get(id, namespace, name)?.controller.as_ref()?;
            Some((*id, name.as_str()))
        });
        let top = Some(top_controller((&owner.kind, &owner.name), label))
            .filter(|(kind, _)| *kind != owner.kind);
        let labelled =
            WORKLOADS.iter().filter_map(|it| Some((it.id, label(it.name_labels.first()?)?)));
        let workloads: BTreeSet<_> = chain.take(MAX_OWNERS).chain(top).chain(labelled).collect();
        for (id, name) in workloads {
            WorkloadKind::with_id(id).into_iter().for_each(|kind| self.add(kind, name, pod));
        }
    }

    pub(crate) fn add(&mut self, kind: &'static WorkloadKind, name: &str, pod: &Pod) {
        let ObjectMeta { namespace, name: own_name, labels, creation_timestamp, .. } =
            &pod.metadata;
        let (namespace, own_name) =
            (namespace.as_deref().unwrap_or_default(), own_name.as_deref().unwrap_or_default());
        let label = |key: &str| labels.as_ref()?.get(key).cloned();
        let slot = match kind.identity {
            Identity::None => Some(Slot::Any),
            Identity::Ordinal => {
                own_name.rsplit('-').next().and_then(|it| it.parse().ok()).map(Slot::Ordinal)
            }
            Identity::Index(key) => label(key).and_then(|it| it.parse().ok()).map(Slot::Ordinal),
            Identity::Node => {
                let bound = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
                let pinned = || daemons::pinned_node(&serde_json::json!(pod)).map(str::to_owned);
                bound.filter(|it| !it.is_empty()).or_else(pinned).map(Slot::Node)
            }
        };
        let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
        let replica_set = controller(&pod.metadata).filter(|it| it.kind == "ReplicaSet");
        let member = slot.map(|slot| Member {
            key: ObjectKey::new(namespace, own_name),
            is_ready: !conditions.any(|it| it.type_ == "Ready" && it.status != "True"),
            created: creation_timestamp.as_ref().map_or(Timestamp::MAX, |it| it.0),
            slot,
            role: kind.role_label.and_then(label).map(|it| it.to_lowercase()),
            hash: kind.hash_label.and_then(label),
            replica_set: replica_set.filter(|_| kind.has_replica_sets).map(|it| it.name.clone()),
            group: pod.spec.as_ref().and_then(|spec| spec.scheduling_group.clone()),
        });
        self.0.entry((kind.id, ObjectKey::new(namespace, name))).or_default().extend(member);
    }

    pub(super) fn of(&self, workload: &Entry) -> &[Member] {
        let key = (workload.kind, ObjectKey::new(&workload.namespace, &workload.name));
        self.0.get(&key).map_or(&[], Vec::as_slice)
    }
}

pub(crate) fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}
