image:
  repository: berth
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 2

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

# SchedulerProfiles to install: each key is a name, and its value the spec.
#   packed:
#     pluginConfig:
#       - name: NodeResourcesFit
#         args: {scoringStrategy: {type: MostAllocated}}
profiles: {}

# SchedulerQueues to install, in the same way.
#   vision:
#     namespaceSelector: {matchLabels: {team: vision}}
#     guaranteed: {nvidia.com/gpu: 8}
queues: {}

# Lets a profile move running pods, with `spec.consolidation.mode: Evict`.
consolidation: false

# Installs the webhook that sends new pods to the profile whose `spec.route` selects them.
routing: false

# Installs the webhook that refuses other schedulers' bindings to nodes without room.
guard: false

# Installs the PodGroup CRD, which gangs need, and gives `view` and `edit` their rights on PodGroups.
# Leave it off if scheduler-plugins' own CRD is there.
podGroups: false

# With routing, refuses new members of gangs while berth is down, so that their controllers try again.
# Otherwise the default scheduler gets them, and may start a part of a gang. `auto` follows `podGroups`.
refuseGangsWhileDown: auto

# The origins at which profiles may call extenders, such as http://127.0.0.1:8888.
allowedExtenders: []

# More flags for `berth run`, and more variables for its container.
extraArgs: []
extraEnv: []

# Containers beside the operator, such as an extender, and their volumes.
extraContainers: []
extraVolumes: []

# An existing PriorityClass. Empty creates one named `berth`.
priorityClassName: ""

podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Empty prefers a node of its own for each replica.
affinity: {}

# Set runAsUser and runAsGroup to null where the platform assigns them, as OpenShift does.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # Labels for all three, by which Prometheus may select them.
  labels: {}
