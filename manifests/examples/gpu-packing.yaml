# Hands out as many GPUs as it can. Each pod goes where it leaves the most to the other kinds of pods,
# and among equals to the fullest node, which keeps whole nodes free for large jobs.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: gpu-packing
spec:
  plugins:
    score:
      enabled:
        # At a weight of 1, how full a node is would decide instead.
        - {name: Fragmentation, weight: 10}
      disabled:
        - name: NodeResourcesBalancedAllocation
  pluginConfig:
    - name: Fragmentation
      args:
        resources: [{name: nvidia.com/gpu}]
    - name: NodeResourcesFit
      args:
        scoringStrategy:
          type: MostAllocated
          resources: [{name: nvidia.com/gpu}, {name: cpu}, {name: memory}]
    # By default the replicas of a workload are spread, which undoes the packing.
    - name: PodTopologySpread
      args:
        defaultingType: List
