# No role is aggregated into `view` or `edit`: a profile's status names pods of every namespace,
# and its spec decides where they run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-profile-viewer
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [scheduling.berth.dev]
    resources: [schedulerprofiles]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-profile-editor
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [scheduling.berth.dev]
    resources: [schedulerprofiles]
    verbs: [get, list, watch, create, update, patch, delete]
---
# A queue holds nothing but amounts, and its teams need to see why they wait. Bind it with a
# ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-queue-viewer
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [scheduling.berth.dev]
    resources: [schedulerqueues]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-queue-editor
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [scheduling.berth.dev]
    resources: [schedulerqueues]
    verbs: [get, list, watch, create, update, patch, delete]
