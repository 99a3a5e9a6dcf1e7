# Keeps the replicas of every workload even across zones, unless its pods state constraints of their own.
# A replica waits rather than tip the balance, and nodes without a zone take none.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: zone-spreading
spec:
  pluginConfig:
    - name: PodTopologySpread
      args:
        defaultingType: List
        defaultConstraints:
          - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
          - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
