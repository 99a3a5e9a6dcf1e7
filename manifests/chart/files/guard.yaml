# berth fills in `caBundle` and the Service's `path`, so neither is given here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
webhooks:
  - name: guard.scheduling.berth.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: berth, namespace: berth-system}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/binding, bindings]
        operations: [CREATE]
    matchConditions:
      - name: not-from-berth
        expression: request.userInfo.username != 'system:serviceaccount:berth-system:berth'
    # While berth is down, the other schedulers go on as they would without it.
    failurePolicy: Ignore
    timeoutSeconds: 2
    # A binding that passes takes room in berth's view.
    sideEffects: NoneOnDryRun
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-guard
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [berth]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-guard
  labels:
    app.kubernetes.io/name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth-guard
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth-system
