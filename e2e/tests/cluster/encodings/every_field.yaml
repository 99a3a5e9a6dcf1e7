# Together these set every field that is read in protobuf. Fields of one message differ in value, so
# that two of them cannot be taken for each other.
- apiVersion: v1
  kind: Node
  metadata: {name: a, labels: {zone: east, empty: ""}, annotations: {note: é}}
  spec: {unschedulable: true, taints: [{key: spot, value: "yes", effect: NoSchedule}, {key: bare, effect: NoExecute}]}
  status:
    capacity: {cpu: "5", pods: "11"}
    allocatable: {cpu: 4500m, pods: "10"}
    images: [{names: ["app:1", "app:2"], sizeBytes: 5000000000}]
    declaredFeatures: [RestartAllContainersOnContainerExits]
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata: {name: low}
  value: -7
  preemptionPolicy: Never
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: {name: sandboxed}
  handler: sandboxed
  overhead: {podFixed: {cpu: 333m}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: bound
    namespace: default
    finalizers: [example.com/hold]
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: owner, uid: "7", controller: true}]
  spec:
    nodeName: a
    schedulerName: other
    priorityClassName: low
    runtimeClassName: sandboxed
    hostUsers: true
    hostNetwork: true
    resources: {requests: {cpu: "2"}, limits: {cpu: "3"}}
    resourceClaims: [{name: named, resourceClaimName: claim}, {name: made, resourceClaimTemplateName: template}]
    initContainers:
    - &container
      name: sidecar
      image: app:1
      restartPolicy: Always
      ports: [{containerPort: 80, hostPort: 80, protocol: UDP, hostIP: 10.0.0.1}]
      resources: {requests: {cpu: 100m, example.com/gpu: "1"}, limits: {cpu: 200m, example.com/gpu: "1"}}
      volumeMounts: [{name: host, mountPath: /host, bindMountOptions: [noexec]}]
    - {name: setup, image: app, restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [2]}}]}
    containers:
    - <<: *container
      name: main
      ports: [{containerPort: 81, hostIP: 10.0.0.2}]
      restartPolicy: Never
      restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [1]}}]
    volumes:
    - {name: host, hostPath: {path: /}}
    - {name: scratch, emptyDir: {}}
    - {name: memory, emptyDir: {medium: Memory}}
    - {name: gce, gcePersistentDisk: &gce {pdName: g, readOnly: true}}
    - {name: ebs, awsElasticBlockStore: &ebs {volumeID: e, readOnly: true}}
    - {name: iscsi, iscsi: {targetPortal: 10.0.0.3, iqn: "iqn.2026-01.com.example:disk", lun: 0, readOnly: true}}
    - {name: claimed, persistentVolumeClaim: {claimName: data}}
    - {name: ceph, rbd: {monitors: [m1, m2], image: i, pool: p, readOnly: true}}
    - {name: cinder, cinder: &cinder {volumeID: c, readOnly: true}}
    - {name: azure, azureDisk: &azure {diskName: name, diskURI: "https://a.blob.core.windows.net/c/d.vhd", readOnly: true}}
    - {name: portworx, portworxVolume: &portworx {volumeID: p, readOnly: true}}
    - {name: own, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}
    - {name: model, image: {reference: "model:3"}}
  status:
    phase: Running
    startTime: "2026-01-05T09:12:00Z"
    conditions: [{type: Ready, status: "False", lastTransitionTime: "2026-01-05T09:13:00Z", reason: Slow, message: wait}]
    initContainerStatuses:
    - &status {name: sidecar, allocatedResources: {cpu: 110m}, resources: {requests: {cpu: 120m}, limits: {cpu: 130m}}}
    containerStatuses: [{<<: *status, name: main}]
    allocatedResources: {cpu: 2100m}
    resources: {requests: {cpu: 2200m}}
    resourceClaimStatuses: [{name: made, resourceClaimName: made-1}]
    extendedResourceClaimStatus:
      resourceClaimName: extended
      requestMappings: [{containerName: main, resourceName: example.com/gpu, requestName: gpu}]
    nodeAllocatableResourceClaimStatuses:
    - resourceClaimName: claim
      containers: [main]
      resources: {cpu: "1"}
      mapping: [{name: cpu, quantity: "2"}]
      overhead: [{name: memory, perPod: 1Mi, perContainer: 2Mi}]
- apiVersion: v1
  kind: Pod
  metadata: {name: nominated, namespace: default}
  spec: {containers: [{name: main, image: app}], schedulingGroup: {podGroupName: gang}}
  status: {nominatedNodeName: a}
- apiVersion: v1
  kind: Pod
  metadata: {name: gated, namespace: default, labels: {revision: "1"}, annotations: {note: ""}}
  spec:
    containers: [{name: main, image: app}]
    schedulingGates: [{name: example.com/gate}]
    nodeSelector: {zone: east}
    tolerations: [{key: spot, operator: Equal, value: "yes", effect: NoSchedule}, {operator: Exists}, {key: bare}]
    topologySpreadConstraints:
    - maxSkew: 2
      minDomains: 3
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: &selector {matchLabels: {app: web}, matchExpressions: [&requirement {key: tier, operator: In, values: [x, z]}]}
      nodeAffinityPolicy: Ignore
      nodeTaintsPolicy: Honor
      matchLabelKeys: [revision]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: &nodes
          nodeSelectorTerms:
          - &node-term {matchExpressions: [*requirement], matchFields: [{key: metadata.name, operator: NotIn, values: [b]}]}
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, preference: *node-term}]
      podAffinity: &rules
        requiredDuringSchedulingIgnoredDuringExecution:
        - &pod-term {topologyKey: zone, labelSelector: *selector, namespaces: [shop], namespaceSelector: *selector}
        - {topologyKey: zone, labelSelector: {}, namespaceSelector: {}}
        - {topologyKey: zone}
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 6, podAffinityTerm: *pod-term}]
      podAntiAffinity: *rules
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: default}
  spec: {selector: {app: web}, ports: [{port: 80}]}
- apiVersion: v1
  kind: ReplicationController
  metadata: {name: web, namespace: default}
  spec:
    selector: {app: web}
    template: &template {metadata: {labels: {app: web, tier: x}}, spec: {containers: [{name: main, image: app}]}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web, namespace: default}, spec: {selector: *selector, template: *template}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web, namespace: default}, spec: {selector: *selector, template: *template}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: web, namespace: default}
  spec: {selector: *selector, maxUnavailable: 3}
  status: {disruptionsAllowed: 2, disruptedPods: {gone: "2026-01-05T09:14:00Z"}}
- apiVersion: v1
  kind: ResourceQuota
  metadata: {name: quota, namespace: kube-public}
  spec:
    hard: {pods: "9"}
    scopes: [NotTerminating]
    scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: Exists}]}
  status: {hard: {pods: "8"}, used: {pods: "7"}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: csi}
  spec:
    <<: &volume {capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce]}
    csi: {driver: disk.example.com, volumeHandle: handle}
    claimRef: {namespace: default, name: data, uid: "8", resourceVersion: "9", kind: PersistentVolumeClaim}
    storageClassName: fast
    volumeMode: Block
    volumeAttributesClassName: gold
    nodeAffinity: {required: *nodes}
  status: {phase: Bound}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: gce}, spec: {<<: *volume, gcePersistentDisk: *gce}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: ebs}, spec: {<<: *volume, awsElasticBlockStore: *ebs}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: cinder}, spec: {<<: *volume, cinder: *cinder}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: azure}, spec: {<<: *volume, azureDisk: *azure}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: portworx}, spec: {<<: *volume, portworxVolume: *portworx}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: default}
  spec:
    accessModes: [ReadWriteOncePod]
    resources: {requests: {storage: 2Gi}, limits: {storage: 3Gi}}
    volumeName: csi
    selector: *selector
    storageClassName: fast
    volumeMode: Block
    volumeAttributesClassName: gold
  status: {phase: Bound}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: fast}
  provisioner: disk.example.com
  volumeBindingMode: WaitForFirstConsumer
  allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [east, west]}]}]
- apiVersion: storage.k8s.io/v1
  kind: CSIDriver
  metadata: {name: disk.example.com}
  spec: {attachRequired: false, storageCapacity: true, preventPodSchedulingIfMissing: true}
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: a}
  spec: {drivers: [{name: disk.example.com, nodeID: id, topologyKeys: [zone], allocatable: {count: 4}}]}
- apiVersion: storage.k8s.io/v1
  kind: CSIStorageCapacity
  metadata: {name: east, namespace: default}
  nodeTopology: *selector
  storageClassName: fast
  capacity: 9Gi
  maximumVolumeSize: 8Gi
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata: {name: attached}
  spec: {attacher: disk.example.com, nodeName: a, source: {persistentVolumeName: csi}}
