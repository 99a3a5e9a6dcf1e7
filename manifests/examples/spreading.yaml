# Spreads the replicas of a workload evenly over nodes, and otherwise prefers the emptiest node.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: spreading
spec:
  plugins:
    score:
      enabled:
        # Enough to outweigh an emptier node.
        - {name: PodTopologySpread, weight: 5}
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
