# Fills the busiest node first, so that an autoscaler can remove the empty ones.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: bin-packing
spec:
  plugins:
    score:
      disabled:
        # It favours empty nodes, on which cpu and memory are the most even.
        - name: NodeResourcesBalancedAllocation
  pluginConfig:
    - name: NodeResourcesFit
      args:
        scoringStrategy:
          type: MostAllocated
    # By default the replicas of a workload are spread, which undoes the packing.
    # Constraints that a pod states itself still apply.
    - name: PodTopologySpread
      args:
        defaultingType: List
