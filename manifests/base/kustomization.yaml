apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../crds
  - namespace.yaml
  - rbac.yaml
  - user-roles.yaml
  - flow-schemas.yaml
  - operator.yaml
configurations:
  - name-references.yaml
