# Refuses members of gangs while berth is down. Add it to an overlay that has routing.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: gang-webhook.yaml
