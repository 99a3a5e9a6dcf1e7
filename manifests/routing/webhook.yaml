# Each replica adds its own certificate to `caBundle`, so none is given here.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # The API server calls configurations in the order of their names. This one must come last, since
  # other schedulers' webhooks claim only the pods that still name the default scheduler.
  name: zzz-berth
  labels:
    app.kubernetes.io/name: berth
webhooks:
  - name: route.scheduling.berth.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: berth, namespace: berth-system}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, berth-system]}
    # While berth is down, new pods go to the default scheduler.
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-routing
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    # `berth` is the default of --routing-webhook, and the name that release 0.1.0 installed.
    resourceNames: [zzz-berth, berth]
    verbs: [get, update]
  # For a namespace so new that the watch has not shown it.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-routing
  labels:
    app.kubernetes.io/name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth-routing
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth-system
