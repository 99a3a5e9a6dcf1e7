# Prefers the emptiest node, and a node of its own for each replica of a workload.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: spreading
spec:
  pluginConfig:
    - name: NodeResourcesFit
      args:
        scoringStrategy:
          type: LeastAllocated
    - name: PodTopologySpread
      args:
        defaultingType: List
        defaultConstraints:
          - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
