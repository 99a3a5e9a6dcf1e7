//! The fields of each kind that berth's records read, with their numbers in Kubernetes' API.
//!
//! A field's number never changes and is never given to another field, so one table serves every
//! release. The kinds of devices and gangs are not here: their records must see the fields that
//! berth does not know, and by name.

use crate::schema::{
    Schema,
    Type::{self, Flag, Inlined, Integer, KeptText, List, Map, Nested, Quantity, Text, Time},
};

impl Schema {
    /// That of the objects with this `apiVersion` and `kind`, if they are read in protobuf.
    pub fn of(api_version: &str, kind: &str) -> Option<&'static Self> {
        KINDS.iter().find(|it| (it.0, it.1) == (api_version, kind)).map(|it| it.2)
    }
}

static KINDS: [(&str, &str, &Schema); 16] = [
    ("v1", "Namespace", &NAMESPACE),
    ("v1", "Node", &NODE),
    ("v1", "Pod", &POD),
    ("v1", "Service", &SELECTS_BY_LABELS),
    ("v1", "ReplicationController", &SELECTS_BY_LABELS),
    ("apps/v1", "ReplicaSet", &CONTROLLER),
    ("apps/v1", "StatefulSet", &CONTROLLER),
    ("policy/v1", "PodDisruptionBudget", &BUDGET),
    ("v1", "ResourceQuota", &QUOTA),
    ("v1", "PersistentVolume", &VOLUME),
    ("v1", "PersistentVolumeClaim", &CLAIM),
    ("storage.k8s.io/v1", "StorageClass", &STORAGE_CLASS),
    ("storage.k8s.io/v1", "CSIDriver", &CSI_DRIVER),
    ("storage.k8s.io/v1", "CSINode", &CSI_NODE),
    ("storage.k8s.io/v1", "CSIStorageCapacity", &CSI_CAPACITY),
    ("storage.k8s.io/v1", "VolumeAttachment", &ATTACHMENT),
];

macro_rules! schemas {
    ($($visibility:vis $schema:ident { $($number:literal $name:literal: $type:expr),* $(,)? })*) => {
        $($visibility static $schema: Schema = Schema::new(&[$(($number, $name, $type)),*]);)*
    };
}

const TEXTS: Type = List(&KeptText);
const LABELS: Type = Map(&KeptText);
const QUANTITIES: Type = Map(&Quantity);
/// A message of which it matters only whether it is there.
const PRESENCE: Type = Nested(&Schema::new(&[]));

// What all kinds share.
schemas! {
    pub(crate) LIST_META { 2 "resourceVersion": Text, 3 "continue": Text }
    pub(crate) STATUS { 3 "message": Text, 6 "code": Integer }
    META {
        1 "name": Text,
        3 "namespace": Text,
        5 "uid": Text,
        6 "resourceVersion": Text,
        7 "generation": Integer,
        8 "creationTimestamp": Time,
        9 "deletionTimestamp": Time,
        10 "deletionGracePeriodSeconds": Integer,
        11 "labels": LABELS,
        12 "annotations": LABELS,
        13 "ownerReferences": List(&Nested(&OWNER)),
        14 "finalizers": TEXTS,
    }
    OWNER {
        1 "kind": KeptText,
        3 "name": KeptText,
        4 "uid": KeptText,
        5 "apiVersion": KeptText,
        6 "controller": Flag,
    }
    SELECTOR { 1 "matchLabels": LABELS, 2 "matchExpressions": List(&Nested(&REQUIREMENT)) }
    REQUIREMENT { 1 "key": KeptText, 2 "operator": KeptText, 3 "values": TEXTS }
    NODE_SELECTOR { 1 "nodeSelectorTerms": List(&Nested(&NODE_TERM)) }
    NODE_TERM {
        1 "matchExpressions": List(&Nested(&REQUIREMENT)),
        2 "matchFields": List(&Nested(&REQUIREMENT)),
    }
    RESOURCES { 1 "limits": QUANTITIES, 2 "requests": QUANTITIES }
}

// Pods.
schemas! {
    POD { 1 "metadata": Nested(&META), 2 "spec": Nested(&POD_SPEC), 3 "status": Nested(&POD_STATUS) }
    POD_SPEC {
        1 "volumes": List(&Nested(&POD_VOLUME)),
        2 "containers": List(&Nested(&CONTAINER)),
        7 "nodeSelector": LABELS,
        10 "nodeName": Text,
        11 "hostNetwork": Flag,
        18 "affinity": Nested(&AFFINITY),
        19 "schedulerName": Text,
        20 "initContainers": List(&Nested(&CONTAINER)),
        22 "tolerations": List(&Nested(&TOLERATION)),
        25 "priority": Integer,
        31 "preemptionPolicy": KeptText,
        32 "overhead": QUANTITIES,
        33 "topologySpreadConstraints": List(&Nested(&SPREAD)),
        37 "hostUsers": Flag,
        38 "schedulingGates": List(&Nested(&GATE)),
        39 "resourceClaims": List(&Nested(&CLAIM_REFERENCE)),
        40 "resources": Nested(&RESOURCES),
        42 "workloadRef": PRESENCE,
        43 "schedulingGroup": Nested(&SCHEDULING_GROUP),
    }
    CONTAINER {
        1 "name": KeptText,
        2 "image": Text,
        6 "ports": List(&Nested(&PORT)),
        8 "resources": Nested(&RESOURCES),
        9 "volumeMounts": List(&Nested(&VOLUME_MOUNT)),
        24 "restartPolicy": KeptText,
        25 "restartPolicyRules": List(&Nested(&RESTART_RULE)),
    }
    PORT { 2 "hostPort": Integer, 4 "protocol": Text, 5 "hostIP": Text }
    VOLUME_MOUNT { 8 "bindMountOptions": TEXTS }
    RESTART_RULE { 1 "action": Text }
    TOLERATION { 1 "key": Text, 2 "operator": Text, 3 "value": Text, 4 "effect": Text }
    GATE { 1 "name": KeptText }
    CLAIM_REFERENCE { 1 "name": KeptText, 3 "resourceClaimName": KeptText }
    SCHEDULING_GROUP { 1 "podGroupName": KeptText }
    AFFINITY {
        1 "nodeAffinity": Nested(&NODE_AFFINITY),
        2 "podAffinity": Nested(&POD_AFFINITY),
        3 "podAntiAffinity": Nested(&POD_AFFINITY),
    }
    NODE_AFFINITY {
        1 "requiredDuringSchedulingIgnoredDuringExecution": Nested(&NODE_SELECTOR),
        2 "preferredDuringSchedulingIgnoredDuringExecution": List(&Nested(&WEIGHTED_NODE_TERM)),
    }
    WEIGHTED_NODE_TERM { 1 "weight": Integer, 2 "preference": Nested(&NODE_TERM) }
    POD_AFFINITY {
        1 "requiredDuringSchedulingIgnoredDuringExecution": List(&Nested(&POD_TERM)),
        2 "preferredDuringSchedulingIgnoredDuringExecution": List(&Nested(&WEIGHTED_POD_TERM)),
    }
    WEIGHTED_POD_TERM { 1 "weight": Integer, 2 "podAffinityTerm": Nested(&POD_TERM) }
    POD_TERM {
        1 "labelSelector": Nested(&SELECTOR),
        2 "namespaces": TEXTS,
        3 "topologyKey": KeptText,
        4 "namespaceSelector": Nested(&SELECTOR),
    }
    SPREAD {
        1 "maxSkew": Integer,
        2 "topologyKey": KeptText,
        3 "whenUnsatisfiable": KeptText,
        4 "labelSelector": Nested(&SELECTOR),
        5 "minDomains": Integer,
        6 "nodeAffinityPolicy": KeptText,
        7 "nodeTaintsPolicy": KeptText,
        8 "matchLabelKeys": TEXTS,
    }
    POD_STATUS {
        1 "phase": Text,
        2 "conditions": List(&Nested(&POD_CONDITION)),
        7 "startTime": Time,
        8 "containerStatuses": List(&Nested(&CONTAINER_STATUS)),
        10 "initContainerStatuses": List(&Nested(&CONTAINER_STATUS)),
        11 "nominatedNodeName": Text,
        15 "resourceClaimStatuses": List(&Nested(&CLAIM_STATUS)),
        18 "extendedResourceClaimStatus": PRESENCE,
        19 "allocatedResources": QUANTITIES,
        20 "resources": Nested(&RESOURCES),
        21 "nodeAllocatableResourceClaimStatuses": List(&Nested(&CLAIM_USAGE)),
    }
    POD_CONDITION {
        1 "type": KeptText,
        2 "status": KeptText,
        4 "lastTransitionTime": Time,
        5 "reason": Text,
        6 "message": Text,
    }
    CONTAINER_STATUS {
        1 "name": KeptText,
        10 "allocatedResources": QUANTITIES,
        11 "resources": Nested(&RESOURCES),
    }
    CLAIM_STATUS { 1 "name": KeptText, 2 "resourceClaimName": KeptText }
    CLAIM_USAGE {
        2 "containers": TEXTS,
        3 "resources": QUANTITIES,
        4 "mapping": List(&Nested(&MAPPED_USAGE)),
        5 "overhead": List(&Nested(&OVERHEAD_USAGE)),
    }
    MAPPED_USAGE { 1 "name": KeptText, 2 "quantity": Quantity }
    OVERHEAD_USAGE { 1 "name": KeptText, 2 "perPod": Quantity, 3 "perContainer": Quantity }
}

// A pod's volumes, and the in-tree sources that PersistentVolumes have too.
schemas! {
    POD_VOLUME { 1 "name": KeptText, 2 "volumeSource": Inlined(&POD_VOLUME_SOURCE) }
    POD_VOLUME_SOURCE {
        1 "hostPath": PRESENCE,
        2 "emptyDir": Nested(&EMPTY_DIR),
        3 "gcePersistentDisk": Nested(&GCE),
        4 "awsElasticBlockStore": Nested(&EBS),
        8 "iscsi": Nested(&ISCSI),
        10 "persistentVolumeClaim": Nested(&CLAIM_SOURCE),
        11 "rbd": Nested(&RBD),
        13 "cinder": Nested(&CINDER_OR_PORTWORX),
        22 "azureDisk": Nested(&AZURE),
        24 "portworxVolume": Nested(&CINDER_OR_PORTWORX),
        29 "ephemeral": PRESENCE,
        30 "image": Nested(&IMAGE_SOURCE),
    }
    EMPTY_DIR { 1 "medium": Text }
    CLAIM_SOURCE { 1 "claimName": KeptText }
    IMAGE_SOURCE { 1 "reference": Text }
    GCE { 1 "pdName": KeptText, 4 "readOnly": Flag }
    EBS { 1 "volumeID": KeptText, 4 "readOnly": Flag }
    ISCSI { 2 "iqn": KeptText, 6 "readOnly": Flag }
    RBD { 1 "monitors": TEXTS, 2 "image": KeptText, 4 "pool": Text, 8 "readOnly": Flag }
    CINDER_OR_PORTWORX { 1 "volumeID": KeptText, 3 "readOnly": Flag }
    AZURE { 2 "diskURI": KeptText, 5 "readOnly": Flag }
}

// Nodes, and what groups pods.
schemas! {
    NODE { 1 "metadata": Nested(&META), 2 "spec": Nested(&NODE_SPEC), 3 "status": Nested(&NODE_STATUS) }
    NODE_SPEC { 4 "unschedulable": Flag, 5 "taints": List(&Nested(&TAINT)) }
    TAINT { 1 "key": KeptText, 2 "value": Text, 3 "effect": KeptText }
    NODE_STATUS {
        2 "allocatable": QUANTITIES,
        8 "images": List(&Nested(&IMAGE)),
        14 "declaredFeatures": TEXTS,
    }
    IMAGE { 1 "names": TEXTS, 2 "sizeBytes": Integer }
    NAMESPACE { 1 "metadata": Nested(&META) }
    SELECTS_BY_LABELS { 1 "metadata": Nested(&META), 2 "spec": Nested(&SPEC_WITH_LABELS) }
    SPEC_WITH_LABELS { 2 "selector": LABELS }
    CONTROLLER { 1 "metadata": Nested(&META), 2 "spec": Nested(&SPEC_WITH_SELECTOR) }
    SPEC_WITH_SELECTOR { 2 "selector": Nested(&SELECTOR) }
    BUDGET {
        1 "metadata": Nested(&META),
        2 "spec": Nested(&SPEC_WITH_SELECTOR),
        3 "status": Nested(&BUDGET_STATUS),
    }
    BUDGET_STATUS { 2 "disruptedPods": Map(&Time), 3 "disruptionsAllowed": Integer }
    QUOTA { 1 "metadata": Nested(&META), 2 "spec": Nested(&QUOTA_SPEC), 3 "status": Nested(&QUOTA_STATUS) }
    QUOTA_SPEC { 2 "scopes": TEXTS, 3 "scopeSelector": PRESENCE }
    QUOTA_STATUS { 1 "hard": QUANTITIES, 2 "used": QUANTITIES }
}

// Storage.
schemas! {
    VOLUME { 1 "metadata": Nested(&META), 2 "spec": Nested(&VOLUME_SPEC), 3 "status": Nested(&PHASE) }
    VOLUME_SPEC {
        1 "capacity": QUANTITIES,
        2 "persistentVolumeSource": Inlined(&VOLUME_SOURCE),
        3 "accessModes": TEXTS,
        4 "claimRef": Nested(&REFERENCE),
        6 "storageClassName": Text,
        8 "volumeMode": KeptText,
        9 "nodeAffinity": Nested(&VOLUME_AFFINITY),
        10 "volumeAttributesClassName": KeptText,
    }
    VOLUME_SOURCE {
        1 "gcePersistentDisk": Nested(&GCE),
        2 "awsElasticBlockStore": Nested(&EBS),
        8 "cinder": Nested(&CINDER_OR_PORTWORX),
        16 "azureDisk": Nested(&AZURE),
        18 "portworxVolume": Nested(&CINDER_OR_PORTWORX),
        22 "csi": Nested(&CSI_SOURCE),
    }
    CSI_SOURCE { 1 "driver": KeptText, 2 "volumeHandle": KeptText }
    REFERENCE { 2 "namespace": Text, 3 "name": Text, 4 "uid": Text }
    VOLUME_AFFINITY { 1 "required": Nested(&NODE_SELECTOR) }
    PHASE { 1 "phase": Text }
    CLAIM { 1 "metadata": Nested(&META), 2 "spec": Nested(&CLAIM_SPEC), 3 "status": Nested(&PHASE) }
    CLAIM_SPEC {
        1 "accessModes": TEXTS,
        2 "resources": Nested(&RESOURCES),
        3 "volumeName": Text,
        4 "selector": Nested(&SELECTOR),
        5 "storageClassName": KeptText,
        6 "volumeMode": KeptText,
        9 "volumeAttributesClassName": KeptText,
    }
    STORAGE_CLASS {
        1 "metadata": Nested(&META),
        2 "provisioner": KeptText,
        7 "volumeBindingMode": KeptText,
        8 "allowedTopologies": List(&Nested(&TOPOLOGY)),
    }
    TOPOLOGY { 1 "matchLabelExpressions": List(&Nested(&TOPOLOGY_LABEL)) }
    TOPOLOGY_LABEL { 1 "key": KeptText, 2 "values": TEXTS }
    CSI_DRIVER { 1 "metadata": Nested(&META), 2 "spec": Nested(&CSI_DRIVER_SPEC) }
    CSI_DRIVER_SPEC { 4 "storageCapacity": Flag, 11 "preventPodSchedulingIfMissing": Flag }
    CSI_NODE { 1 "metadata": Nested(&META), 2 "spec": Nested(&CSI_NODE_SPEC) }
    CSI_NODE_SPEC { 1 "drivers": List(&Nested(&NODE_DRIVER)) }
    NODE_DRIVER { 1 "name": KeptText, 3 "topologyKeys": TEXTS, 4 "allocatable": Nested(&DISK_LIMIT) }
    DISK_LIMIT { 1 "count": Integer }
    CSI_CAPACITY {
        1 "metadata": Nested(&META),
        2 "nodeTopology": Nested(&SELECTOR),
        3 "storageClassName": KeptText,
        4 "capacity": Quantity,
        5 "maximumVolumeSize": Quantity,
    }
    ATTACHMENT { 1 "metadata": Nested(&META), 2 "spec": Nested(&ATTACHMENT_SPEC) }
    ATTACHMENT_SPEC { 1 "attacher": KeptText, 2 "source": Nested(&ATTACHMENT_SOURCE), 3 "nodeName": KeptText }
    ATTACHMENT_SOURCE { 1 "persistentVolumeName": KeptText }
}
