# The base, and the webhook that sends new pods to the profile whose `spec.route` selects them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - webhook.yaml
patches:
  - target: {kind: Deployment, name: berth}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --allow-routing
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --routing-webhook=zzz-berth
      - op: add
        path: /spec/template/spec/containers/0/ports/-
        value: {name: webhook, containerPort: 8443}
  - target: {kind: Service, name: berth}
    patch: |
      - op: add
        path: /spec/ports/-
        value: {name: webhook, port: 443, targetPort: webhook}
