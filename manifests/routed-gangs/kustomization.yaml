# The base with routing and gangs. Members of gangs are refused while berth is down.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../routing
  - ../gangs
components:
  - refusal
