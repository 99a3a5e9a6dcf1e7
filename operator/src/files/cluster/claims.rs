//! What the controllers of volumes and devices do before a new pod can be scheduled.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use berth_crds::Suggestion;
use k8s_openapi::{
    api::{
        core::v1::{
            PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, Pod,
            PodResourceClaimStatus,
        },
        resource::v1::{ResourceClaim, ResourceClaimTemplate},
        storage::v1::StorageClass,
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};

use super::{contents::Cluster, inventory::Inventory};
use crate::files::{Message, Place, field};

const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

pub(super) struct Claims {
    inventory: Rc<Inventory>,
    classes: BTreeMap<String, StorageClass>,
    /// Those that some PersistentVolume has. The empty name is none.
    classes_of_volumes: BTreeSet<String>,
}

impl Claims {
    pub(super) fn new(inventory: &Rc<Inventory>) -> Result<Self, Message> {
        let classes = inventory.of("StorageClass").map(|it| Ok((it.name.clone(), it.parse()?)));
        let of_volumes = inventory.of("PersistentVolume").map(|entry| {
            let spec = entry.parse::<PersistentVolume>()?.spec;
            Ok(spec.and_then(|it| it.storage_class_name).unwrap_or_default())
        });
        Ok(Self {
            inventory: Rc::clone(inventory),
            classes: classes.collect::<Result<_, _>>()?,
            classes_of_volumes: of_volumes.collect::<Result<_, _>>()?,
        })
    }

    /// Adds a claim. A new one gets the default StorageClass, and is bound to a new volume at once
    /// unless its class is `WaitForFirstConsumer`.
    pub(super) fn add_claim(
        &self,
        mut claim: PersistentVolumeClaim,
        place: &Place,
        cluster: &mut Cluster,
    ) -> Result<(), Message> {
        if claim.metadata.uid.is_some() {
            return cluster.add(&claim, place);
        }
        let (namespace, name) = key(&claim.metadata);
        let (uid, name) = (format!("pvc.{namespace}.{name}"), name.to_owned());
        claim.metadata.uid = Some(uid.clone());
        let spec = claim.spec.get_or_insert_default();
        spec.storage_class_name = spec.storage_class_name.take().or_else(|| self.default_class());
        let class = spec.storage_class_name.as_ref().and_then(|name| self.classes.get(name));
        let mode = class.and_then(|class| class.volume_binding_mode.as_deref());
        let needs_volume = spec.volume_name.is_none() && mode != Some("WaitForFirstConsumer");
        let class = spec.storage_class_name.as_deref().unwrap_or_default();
        if let Some(cause) = self.why_unbound(class).filter(|_| needs_volume) {
            cluster.warnings.add(&format!("unbound {class}"), || {
                place.message(format_args!("claim {name} gets no volume, since {cause}"))
            });
        } else if needs_volume {
            cluster.warnings.add("provisioned", || {
                place.message("a new claim is taken to get a volume that every node can reach")
            });
            spec.volume_name = Some(uid.clone());
            let mut volume = PersistentVolume {
                metadata: ObjectMeta { name: Some(uid), ..ObjectMeta::default() },
                spec: Some(PersistentVolumeSpec::default()),
                status: None,
            };
            volume.status.get_or_insert_default().phase = Some("Bound".to_owned());
            cluster.add(&volume, place)?;
        }
        if spec.volume_name.is_some() {
            let annotations = claim.metadata.annotations.get_or_insert_default();
            annotations.insert(BIND_COMPLETED.to_owned(), "yes".to_owned());
            claim.status.get_or_insert_default().phase = Some("Bound".to_owned());
        }
        cluster.add(&claim, place)
    }

    /// Why a claim of this class would stay unbound. Files without any class say nothing about storage.
    fn why_unbound(&self, class: &str) -> Option<String> {
        if self.classes.is_empty() || self.classes_of_volumes.contains(class) {
            return None;
        }
        match self.classes.get(class) {
            Some(it) if it.provisioner != NO_PROVISIONER => None,
            Some(_) => Some(format!("StorageClass {class:?} has no provisioner and no volume")),
            None if class.is_empty() => Some("it has no StorageClass, by name or default".into()),
            None => {
                let nearest = Suggestion::nearest(class, self.classes.keys().map(String::as_str));
                Some(format!("no StorageClass is named {class:?}{nearest}"))
            }
        }
    }

    fn default_class(&self) -> Option<String> {
        let is_default = |class: &&StorageClass| {
            let annotation = class.metadata.annotations.as_ref().and_then(|it| it.get(IS_DEFAULT));
            annotation.is_some_and(|value| value == "true")
        };
        let defaults = self.classes.values().filter(is_default);
        defaults.max_by_key(|class| &class.metadata.creation_timestamp)?.metadata.name.clone()
    }

    /// Adds the claims that are made from a new pod's templates, and that it owns.
    pub(super) fn add_for(
        &self,
        pod: &mut Pod,
        place: &Place,
        cluster: &mut Cluster,
    ) -> Result<(), Message> {
        let Some(spec) = &pod.spec else { return Ok(()) };
        for volume in spec.volumes.iter().flatten() {
            if let Some(template) = volume.ephemeral.clone().and_then(|it| it.volume_claim_template)
            {
                let metadata = owned_by(&pod.metadata, &volume.name);
                let claim =
                    PersistentVolumeClaim { metadata, spec: Some(template.spec), status: None };
                self.add_claim(claim, place, cluster)?;
            }
        }

        let (namespace, _) = key(&pod.metadata);
        for (index, wanted) in spec.resource_claims.iter().flatten().enumerate() {
            let Some(name) = &wanted.resource_claim_template_name else { continue };
            let Some(entry) = self.inventory.get("ResourceClaimTemplate", namespace, name) else {
                cluster.warnings.add(&format!("claim template {namespace}/{name}"), || {
                    let path = field("spec.resourceClaims").index(index);
                    let text = format!(
                        "no ResourceClaimTemplate {name:?} is in namespace {namespace:?}, so the pod \
                         waits for its claim; if an operator creates the template, add it to the files"
                    );
                    place.message_at(&path.field("resourceClaimTemplateName"), text)
                });
                continue;
            };
            let spec = entry.parse::<ResourceClaimTemplate>()?.spec.and_then(|it| it.spec);
            let metadata = owned_by(&pod.metadata, &wanted.name);
            let statuses = &mut pod.status.get_or_insert_default().resource_claim_statuses;
            statuses.get_or_insert_default().push(PodResourceClaimStatus {
                name: wanted.name.clone(),
                resource_claim_name: metadata.name.clone(),
            });
            let claim = with_defaults(ResourceClaim { metadata, spec, status: None });
            cluster.add(&claim, &entry.place.field("spec"))?;
        }
        Ok(())
    }
}

/// Marks a volume that has no phase as `Available`, as the volume controller would.
pub(super) fn made_available(mut volume: PersistentVolume) -> PersistentVolume {
    volume.status.get_or_insert_default().phase.get_or_insert_with(|| "Available".to_owned());
    volume
}

/// Fills in the API server's defaults: a UID, and a count of one for each request that gives none.
pub(super) fn with_defaults(mut claim: ResourceClaim) -> ResourceClaim {
    let (namespace, name) = key(&claim.metadata);
    let uid = format!("claim.{namespace}.{name}");
    claim.metadata.uid.get_or_insert(uid);
    let devices = claim.spec.iter_mut().flat_map(|spec| &mut spec.devices);
    for request in devices.flat_map(|it| it.requests.iter_mut().flatten()) {
        let exact = request.exactly.iter_mut().map(|it| (&mut it.allocation_mode, &mut it.count));
        let choices = request.first_available.iter_mut().flatten();
        for (mode, count) in exact.chain(choices.map(|it| (&mut it.allocation_mode, &mut it.count)))
        {
            if mode.get_or_insert_with(|| "ExactCount".to_owned()) == "ExactCount" {
                count.get_or_insert(1);
            }
        }
    }
    claim
}

fn key(metadata: &ObjectMeta) -> (&str, &str) {
    (
        metadata.namespace.as_deref().unwrap_or_default(),
        metadata.name.as_deref().unwrap_or_default(),
    )
}

fn owned_by(pod: &ObjectMeta, suffix: &str) -> ObjectMeta {
    let (namespace, name) = key(pod);
    ObjectMeta {
        namespace: Some(namespace.to_owned()),
        name: Some(format!("{name}-{suffix}")),
        owner_references: Some(vec![OwnerReference {
            api_version: "v1".to_owned(),
            kind: "Pod".to_owned(),
            name: name.to_owned(),
            uid: pod.uid.clone().unwrap_or_default(),
            controller: Some(true),
            ..OwnerReference::default()
        }]),
        ..ObjectMeta::default()
    }
}
