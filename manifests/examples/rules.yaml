# Placement rules of your own, without a compiler.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: rules
spec:
  plugins:
    multiPoint:
      # Outweighs the default scores, which prefer empty nodes and spread replicas.
      enabled: [{name: Rules, weight: 20}]
  pluginConfig:
    - name: Rules
      args:
        filters:
          - name: reserve-gpu-nodes
            expression: pod.requests['nvidia.com/gpu'] > 0 || node.allocatable['nvidia.com/gpu'] == 0
            message: node(s) are kept for pods with GPUs
        scores:
          - name: cheapest
            expression: -double(node.annotations[?'example.com/price'].orValue('1000'))
            weight: 3
          - name: oldest
            expression: -node.created
