# Two teams share a pool of GPUs. Each is sure of four, and borrows what the other leaves idle.
# A namespace joins with the label team=vision or team=speech. All profiles obey the queues.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerQueue
metadata:
  name: vision
spec:
  namespaceSelector:
    matchLabels: {team: vision}
  guaranteed: {nvidia.com/gpu: "4"}
  limit: {nvidia.com/gpu: "24"}
---
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerQueue
metadata:
  name: speech
spec:
  namespaceSelector:
    matchLabels: {team: speech}
  guaranteed: {nvidia.com/gpu: "4"}
  # Of what is left over, it gets twice as much as vision.
  weight: 2
  # Other queues leave its pods alone for this long after they start.
  minRuntime: 10m
