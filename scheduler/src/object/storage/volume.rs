//! PersistentVolumes.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use super::{
    Claim, Disk, Handle, InTree, VolumeProperties,
    claim::{Size, Status},
    disk::{Source, with_in_tree_sources},
};
use crate::{
    Labels, ObjectKey, Symbol,
    object::{
        Decode, List, Meta, NodeSelector, NodeTerm, Operator, Quantity, Requirement,
        list::or_default,
    },
};

/// The labels for a zone and for a region, each as it is now and as it was in beta.
pub(crate) static ZONE_LABELS: LazyLock<[[Symbol; 2]; 2]> = LazyLock::new(|| {
    ["zone", "region"].map(|part| {
        ["topology.kubernetes.io", "failure-domain.beta.kubernetes.io"]
            .map(|prefix| format!("{prefix}/{part}").as_str().into())
    })
});

/// A PersistentVolume.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Volume {
    pub(crate) name: Arc<str>,
    /// Its `metadata.resourceVersion`.
    pub(crate) version: Box<str>,
    pub(crate) labels: Labels,
    pub(crate) properties: VolumeProperties,
    pub(crate) capacity: Quantity,
    pub(crate) access_modes: List<Symbol>,
    pub(crate) claim: Option<ClaimRef>,
    /// Its phase is `Available`.
    pub(crate) available: bool,
    pub(crate) terminating: bool,
    /// The nodes from which it can be reached, if not all. It has no conditions on their names.
    pub(crate) affinity: Option<NodeSelector>,
    pub(crate) disk: Option<Disk>,
}

/// A volume's `spec.claimRef`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClaimRef {
    pub(crate) key: ObjectKey,
    /// Empty where a user has set the volume aside for any claim of that name.
    pub(crate) uid: Box<str>,
}

impl Volume {
    /// Whether its `claimRef` names this claim.
    pub(crate) fn is_pre_bound_to(&self, claim: &Claim) -> bool {
        let names =
            |it: &ClaimRef| it.key == claim.key && (it.uid.is_empty() || it.uid == claim.uid);
        self.claim.as_ref().is_some_and(names)
    }

    /// Whether any claim can have it.
    pub(crate) fn is_free(&self) -> bool {
        self.claim.is_none() && self.available && !self.terminating
    }

    /// Whether it meets the conditions that apply even to a volume that is pre-bound to the claim.
    pub(crate) fn can_hold(&self, claim: &Claim) -> bool {
        self.properties == claim.properties
            && self.capacity >= claim.request.unwrap_or_default()
            && !self.terminating
    }

    /// Whether it also meets the claim's selector and access modes, as a volume that is not
    /// pre-bound must.
    pub(crate) fn suits(&self, claim: &Claim) -> bool {
        self.can_hold(claim)
            && claim.selector.matches(&self.labels)
            && claim.accepts_modes(&self.access_modes)
    }

    /// The zones or regions that a label lists, as a condition on a node's label `key`.
    pub(crate) fn zone_requirement(&self, label: &Symbol, key: &Symbol) -> Option<Requirement> {
        let values: List<Symbol> =
            self.labels.value(label)?.split("__").map(|place| place.trim().into()).collect();
        let is_sound = values.iter().all(|place| !place.is_empty());
        is_sound.then(|| Requirement { key: key.clone(), operator: Operator::In, values })
    }

    /// For an in-tree volume, its plugin and the affinity that applies on nodes where the plugin is
    /// migrated to CSI. There the zone is matched against the driver's own label.
    pub(crate) fn migrated_affinity(&self) -> Option<(InTree, NodeSelector)> {
        let plugin = self.disk.as_ref()?.in_tree?;
        let drivers_zone = Symbol::from(plugin.zone_label()?);
        let [zones, [region, beta_region]] = &*ZONE_LABELS;
        let terms = self.affinity.as_ref().map(|affinity| &*affinity.terms);
        let is_asked = |key: &&Symbol| {
            terms.into_iter().flatten().flat_map(|term| &term.on_labels).any(|it| it.key == **key)
        };
        let asked = zones.iter().find(is_asked);
        let zone = asked.or_else(|| zones.iter().find(|key| self.labels.value(key).is_some()))?;
        let labelled = self.zone_requirement(zone, &drivers_zone).filter(|_| asked.is_none());

        let rename = |requirement: &Requirement| {
            let key = match &requirement.key {
                key if key == zone => &drivers_zone,
                key if key == beta_region && *zone == zones[1] => region,
                key => key,
            };
            Requirement { key: key.clone(), ..requirement.clone() }
        };
        let translate = |term: &NodeTerm| NodeTerm {
            on_labels: term.on_labels.iter().map(rename).chain(labelled.clone()).collect(),
            ..term.clone()
        };
        let terms = match terms {
            Some(terms) => terms.iter().map(translate).collect(),
            None => labelled.iter().map(|_| translate(&NodeTerm::default())).collect(),
        };
        Some((plugin, NodeSelector { terms })).filter(|(_, affinity)| !affinity.terms.is_empty())
    }
}

#[derive(Deserialize)]
pub(crate) struct RawVolume {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

with_in_tree_sources! {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Spec {
        storage_class_name: Symbol,
        volume_mode: Symbol,
        volume_attributes_class_name: Symbol,
        access_modes: List<Symbol>,
        capacity: Option<Size>,
        claim_ref: Option<Meta>,
        node_affinity: Option<Affinity>,
        csi: Option<CsiSource>,
    }
}

#[derive(Deserialize)]
struct Affinity {
    required: Option<NodeSelector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CsiSource {
    driver: Option<Symbol>,
    volume_handle: Option<Arc<str>>,
}

impl Spec {
    fn disk(&self, labels: &Labels) -> Option<Disk> {
        if let Some(csi) = &self.csi {
            let handle = Handle::Existing(csi.volume_handle.clone()?);
            return Some(Disk { driver: csi.driver.clone()?, handle, in_tree: None });
        }
        let (plugin, source) = self.in_tree_source()?;
        Some(plugin.disk(&source.id, ZONE_LABELS[0].iter().find_map(|key| labels.get(key))))
    }
}

/// kube-scheduler shows a volume's affinity only a node's labels, so `matchFields` always holds.
fn on_labels_only(affinity: NodeSelector) -> Option<NodeSelector> {
    let terms = affinity.terms.into_iter().map(|term| {
        let matches_all = term.can_match() && term.on_labels.is_empty();
        (!matches_all).then(|| NodeTerm { on_name: List::default(), ..term })
    });
    Some(NodeSelector { terms: terms.collect::<Option<_>>()? })
}

impl Decode for RawVolume {
    type Record = Volume;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Volume {
        let Self { metadata, spec, status } = self;
        Volume {
            version: metadata.version(),
            disk: spec.disk(&metadata.labels),
            properties: VolumeProperties::new(
                &metadata,
                spec.storage_class_name,
                &spec.volume_mode,
                spec.volume_attributes_class_name,
            ),
            capacity: spec.capacity.and_then(|size| size.storage).unwrap_or_default(),
            access_modes: spec.access_modes,
            claim: spec.claim_ref.map(|claim| ClaimRef { key: claim.key(), uid: claim.uid }),
            // Only a manifest has no phase, and once applied it would become available.
            available: status.phase.is_none_or(|phase| phase == "Available"),
            terminating: metadata.deletion_timestamp.is_some(),
            affinity: spec.node_affinity.and_then(|it| on_labels_only(it.required?)),
            name: metadata.name,
            labels: metadata.labels,
        }
    }
}
