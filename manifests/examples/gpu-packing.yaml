# Fills one GPU node before it starts on the next, which keeps whole nodes free for large jobs.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: gpu-packing
spec:
  plugins:
    score:
      disabled:
        - name: NodeResourcesBalancedAllocation
  pluginConfig:
    - name: NodeResourcesFit
      args:
        scoringStrategy:
          type: MostAllocated
          resources:
            - {name: nvidia.com/gpu, weight: 10}
            - {name: cpu, weight: 1}
            - {name: memory, weight: 1}
    # By default the replicas of a workload are spread, which undoes the packing.
    - name: PodTopologySpread
      args:
        defaultingType: List
