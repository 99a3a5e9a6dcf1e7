# A second entry for the routing webhook's configuration. It calls the same server.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zzz-berth
webhooks:
  - name: gangs.route.scheduling.berth.dev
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
    matchConditions:
      - name: routable
        expression: object.spec.schedulerName == 'default-scheduler' && !has(object.spec.nodeName)
      - name: member-of-a-gang
        expression: >-
          object.metadata.?labels[?'scheduling.x-k8s.io/pod-group'].orValue('') != '' ||
          object.spec.?schedulingGroup.?podGroupName.orValue('') != ''
    # The default scheduler would start a part of the gang. A refused member's controller tries again.
    failurePolicy: Fail
    timeoutSeconds: 3
    sideEffects: None
