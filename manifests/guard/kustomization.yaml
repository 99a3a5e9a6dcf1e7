# The base, and the webhook that refuses other schedulers' bindings to nodes without room.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
components:
  - component
