# By default, API Priority and Fairness queues berth's requests with those of every workload's
# ServiceAccount, and a busy one can delay the Lease until it runs out. These schemas give berth the
# priority levels of kube-scheduler. The lowest matchingPrecedence wins.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-leader-election
  labels:
    app.kubernetes.io/name: berth
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth, namespace: berth-system}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: ["*"]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  # The writes for one namespace's pods then do not queue behind another's.
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth, namespace: berth-system}
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
      nonResourceRules:
        - nonResourceURLs: ["*"]
          verbs: ["*"]
