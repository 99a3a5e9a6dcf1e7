//! What a snapshot, and a simulation, keeps of each object.
//!
//! Fields are listed to be kept, never to be dropped: a field that Kubernetes adds later, which
//! might hold a secret, stays out until someone decides that scheduling needs it.

use std::collections::BTreeMap;

use berth_scheduler::MAX_ANNOTATION_BYTES;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

/// A path from an object's root, and the fields to keep there, whole. Paths pass through lists, and
/// `*` stands for each item or value.
type Fields = (&'static str, &'static str);

const METADATA: Fields = (
    "metadata",
    "name namespace uid labels annotations creationTimestamp deletionTimestamp ownerReferences",
);

/// The annotations that are always kept. Others may hold secrets: `last-applied-configuration`, for
/// one, repeats a pod's env.
const ANNOTATION_PREFIXES: [&str; 11] = [
    "cluster-autoscaler.kubernetes.io/",
    "descheduler.alpha.kubernetes.io/",
    "karpenter.sh/do-not-disrupt",
    "kubernetes.io/config.mirror",
    "pv.kubernetes.io/",
    "resource.kubernetes.io/extended-resource-claim",
    "scheduling.berth.dev/",
    "storage.alpha.kubernetes.io/",
    "storageclass.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "volume.kubernetes.io/",
];

const CONTAINER: &str = "name image resources ports restartPolicy restartPolicyRules";
const CONTAINER_STATUS: &str = "name resources allocatedResources";
const DISKS: &str = "awsElasticBlockStore azureDisk gcePersistentDisk portworxVolume vsphereVolume";

const POD: &[Fields] = &[
    (
        "spec",
        "schedulerName nodeName priority priorityClassName preemptionPolicy schedulingGates \
         resources overhead runtimeClassName tolerations nodeSelector affinity hostNetwork \
         hostUsers topologySpreadConstraints resourceClaims workloadRef schedulingGroup",
    ),
    ("spec.containers", CONTAINER),
    ("spec.containers.volumeMounts", "bindMountOptions"),
    ("spec.initContainers", CONTAINER),
    ("spec.initContainers.volumeMounts", "bindMountOptions"),
    ("spec.volumes", "name persistentVolumeClaim"),
    ("spec.volumes", DISKS),
    ("spec.volumes.ephemeral.volumeClaimTemplate", "spec"),
    ("spec.volumes.emptyDir", "medium"),
    ("spec.volumes.hostPath", "type"),
    ("spec.volumes.cinder", "volumeID readOnly"),
    ("spec.volumes.csi", "driver readOnly"),
    ("spec.volumes.image", "reference"),
    ("spec.volumes.iscsi", "iqn readOnly"),
    ("spec.volumes.rbd", "monitors image pool readOnly"),
    (
        "status",
        "phase nominatedNodeName startTime resourceClaimStatuses resources allocatedResources \
         nodeAllocatableResourceClaimStatuses extendedResourceClaimStatus",
    ),
    ("status.conditions", "type status reason lastTransitionTime"),
    ("status.containerStatuses", CONTAINER_STATUS),
    ("status.initContainerStatuses", CONTAINER_STATUS),
];

fn fields_of(kind: &str) -> Option<&'static [Fields]> {
    Some(match kind {
        "Namespace" => &[],
        "Node" => &[
            ("spec", "taints unschedulable"),
            ("status", "allocatable capacity images declaredFeatures"),
        ],
        "Pod" => POD,
        "Service" | "ReplicationController" | "ReplicaSet" | "StatefulSet" => {
            &[("spec", "selector")]
        }
        "PodDisruptionBudget" => &[
            ("spec", "selector minAvailable maxUnavailable"),
            ("status", "disruptionsAllowed disruptedPods"),
        ],
        "PodGroup" => &[("", "spec"), ("status", "succeeded")],
        "ResourceQuota" => &[("spec", "scopes scopeSelector"), ("status", "hard used")],
        "SchedulerQueue" => &[("", "spec")],
        "PriorityClass" => &[("", "value globalDefault preemptionPolicy")],
        "RuntimeClass" => &[("", "handler overhead scheduling")],
        "HorizontalPodAutoscaler" => &[("spec", "scaleTargetRef minReplicas maxReplicas")],
        // An extender is never called, so how to reach it safely is left out.
        "SchedulerProfile" => &[
            (
                "spec",
                "schedulerName percentageOfNodesToScore plugins pluginConfig route consolidation",
            ),
            (
                "spec.extenders",
                "urlPrefix filterVerb prioritizeVerb preemptVerb bindVerb weight nodeCacheCapable \
                 managedResources ignorable",
            ),
        ],
        "LimitRange" => &[("", "spec")],
        "PersistentVolumeClaim" => &[("", "spec"), ("status", "phase")],
        "PersistentVolume" => &[
            (
                "spec",
                "accessModes capacity claimRef nodeAffinity storageClassName volumeMode \
                 volumeAttributesClassName",
            ),
            ("spec", DISKS),
            ("spec.cinder", "volumeID"),
            ("spec.csi", "driver volumeHandle"),
            ("status", "phase"),
        ],
        "StorageClass" => &[("", "provisioner volumeBindingMode allowedTopologies")],
        "CSINode" => &[("", "spec")],
        "CSIDriver" => &[("spec", "attachRequired storageCapacity preventPodSchedulingIfMissing")],
        "CSIStorageCapacity" => &[("", "storageClassName nodeTopology capacity maximumVolumeSize")],
        "VolumeAttachment" => {
            &[("spec", "attacher nodeName"), ("spec.source", "persistentVolumeName")]
        }
        "DeviceClass" => &[("spec", "selectors extendedResourceName")],
        "DeviceTaintRule" | "ResourceSlice" => &[("", "spec")],
        "ResourceClaim" => &[
            ("spec.devices", "requests constraints"),
            ("status", "reservedFor"),
            ("status.allocation", "nodeSelector allocationTimestamp"),
            ("status.devices", "driver pool device shareID"),
            ("status.devices.conditions", "type status reason lastTransitionTime"),
            ("status.allocation.devices", "results"),
        ],
        "ResourceClaimTemplate" => &[("spec.spec.devices", "requests constraints")],
        _ => return None,
    })
}

/// The fields to keep of a value. With none listed, it is kept whole.
#[derive(Default)]
pub(crate) struct Keep(BTreeMap<&'static str, Keep>);

impl Keep {
    pub(crate) fn of(kind: &str) -> Self {
        Self::of_fields(fields_of(kind).unwrap_or_default())
    }

    /// These fields, and the metadata that every object keeps.
    pub(super) fn of_fields(fields: &[Fields]) -> Self {
        let mut root = Self::default();
        fields.iter().chain([&METADATA]).for_each(|(path, names)| root.add(path, names));
        root
    }

    pub(super) fn add(&mut self, path: &'static str, names: &'static str) {
        let steps = path.split('.').filter(|step| !step.is_empty());
        let parent = steps.fold(self, |keep, step| keep.0.entry(step).or_default());
        parent.0.extend(names.split_whitespace().map(|name| (name, Self::default())));
    }

    fn of_field(&self, name: &str) -> Option<&Self> {
        self.0.get(name).or(self.0.get("*"))
    }

    fn of_item(&self) -> &Self {
        self.0.get("*").unwrap_or(self)
    }

    /// Builds only the fields that are kept, so that nothing in the others can fail the object.
    pub(crate) fn read(&self, json: &RawValue) -> serde_json::Result<Value> {
        match json.get().bytes().next().filter(|_| !self.0.is_empty()) {
            Some(b'[') => {
                Vec::deserialize(json)?.into_iter().map(|item| self.of_item().read(item)).collect()
            }
            Some(b'{') => BTreeMap::<String, &RawValue>::deserialize(json)?
                .into_iter()
                .filter_map(|(name, value)| Some((self.of_field(&name)?, name, value)))
                .map(|(keep, name, value)| Ok((name, keep.read(value)?)))
                .collect(),
            _ => Value::deserialize(json),
        }
    }

    /// Strips an object for a snapshot, which may be shared. Only a node keeps the annotations that
    /// CEL rules can read.
    pub(crate) fn apply(&self, object: &mut Value) {
        self.strip(object, object["kind"] == "Node");
    }

    /// Strips an object for a simulation. It never leaves memory, so the annotations that CEL rules
    /// can read are kept.
    pub(crate) fn apply_for_rules(&self, object: &mut Value) {
        self.strip(object, true);
    }

    fn strip(&self, object: &mut Value, for_rules: bool) {
        self.prune(object);
        let Some(Value::Object(metadata)) = object.get_mut("metadata") else { return };
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, value| {
                ANNOTATION_PREFIXES.iter().any(|it| key.starts_with(it))
                    || for_rules
                        && value.as_str().is_some_and(|text| text.len() <= MAX_ANNOTATION_BYTES)
            });
            if annotations.is_empty() {
                metadata.remove("annotations");
            }
        }
    }

    fn prune(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.of_item().prune(item)),
            Value::Object(fields) => fields.retain(|name, value| {
                self.of_field(name).inspect(|keep| keep.prune(value)).is_some()
            }),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_that_is_saved_has_its_fields_listed() {
        for kind in crate::commands::listing::collections().map(|it| it.kind) {
            assert!(fields_of(kind).is_some(), "{kind}");
        }
    }

    #[test]
    fn a_pod_keeps_its_needs_and_loses_whatever_could_hold_a_secret() {
        let container = json!({"name": "c", "resources": {"requests": {"cpu": "1"}}});
        let mut secretive = container.clone();
        for field in ["env", "envFrom", "command", "args", "livenessProbe", "lifecycle"] {
            secretive[field] = json!(["hunter2"]);
        }
        let mut pod = json!({
            "metadata": {
                "name": "p",
                "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"},
                "managedFields": [{"manager": "hunter2"}],
            },
            "spec": {
                "containers": [secretive],
                "initContainers": [secretive],
                "ephemeralContainers": [secretive],
                "volumes": [{"name": "v", "csi": {"driver": "d", "volumeAttributes": {"k": "hunter2"}}}],
            },
            "status": {"containerStatuses": [{"name": "c", "state": {"terminated": {"message": "hunter2"}}}]},
        });
        Keep::of("Pod").apply(&mut pod);
        let expected = json!({
            "metadata": {"name": "p"},
            "spec": {
                "containers": [container],
                "initContainers": [container],
                "volumes": [{"name": "v", "csi": {"driver": "d"}}],
            },
            "status": {"containerStatuses": [{"name": "c"}]},
        });
        assert_eq!(pod, expected);
    }
}
