# Whoever may see or run a namespace's Jobs may do the same with its PodGroups. Their status is left
# to the scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-podgroup-viewer
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-podgroup-editor
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
