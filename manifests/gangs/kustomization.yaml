# The PodGroup CRD and its users' roles, for a cluster that does not have scheduler-plugins' own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - podgroups.yaml
  - podgroup-roles.yaml
