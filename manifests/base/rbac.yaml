apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
rules:
  # Profiles and queues are read. Only their status is written.
  - apiGroups: [scheduling.berth.dev]
    resources: [schedulerprofiles, schedulerqueues]
    verbs: [list, watch]
  - apiGroups: [scheduling.berth.dev]
    resources: [schedulerprofiles/status, schedulerqueues/status]
    verbs: [patch]
  # Binding, marking as unschedulable, and preempting.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  # Consolidation moves pods through the Eviction API, which obeys disruption budgets.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Extenders without a node cache are sent whole nodes.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  # What placement depends on. Services and workloads give default topology spreading its selectors.
  - apiGroups: [""]
    resources: [namespaces, nodes, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Gangs. Neither API needs to be served.
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # To tell a gang that a quota keeps its other members from being created.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # Volumes: binding one to a claim, or choosing the node for which it is provisioned.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # Devices: allocating a claim and reserving it for a pod.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [list, watch, patch]
  # A pod whose extended resources are backed by devices gets a claim of its own.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, delete]
  # From Kubernetes 1.36, changing an allocation or a reservation needs both.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding, resourceclaims/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
rules:
  # Leader election. RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth]
    verbs: [get, update]
  # The keys and authorities that an extender's tlsConfig.secretName names.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth-system
