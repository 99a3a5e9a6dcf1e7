# The guard alone, to add to an installation that has the base already, such as `routing`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - guard.yaml
patches:
  - target: {kind: Deployment, name: berth}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --guard-bindings
  # Routing adds the same ports. These two patches merge, so that none is listed twice.
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: berth, namespace: berth-system}
      spec:
        template:
          spec:
            containers:
              - name: berth
                env:
                  - name: BERTH_POD_IP
                    valueFrom:
                      fieldRef: {fieldPath: status.podIP}
                ports:
                  - {name: http, containerPort: 8080}
                  - {name: webhook, containerPort: 8443}
  - patch: |
      apiVersion: v1
      kind: Service
      metadata: {name: berth, namespace: berth-system}
      spec:
        ports:
          - {name: http, port: 8080}
          - {name: webhook, port: 443, targetPort: webhook}
