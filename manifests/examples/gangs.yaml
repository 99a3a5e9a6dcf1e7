# Starts the pods of a PodGroup together or not at all. It needs the PodGroup CRD: see docs/gangs.md.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: gangs
spec:
  plugins:
    multiPoint:
      enabled:
        - name: Coscheduling
  pluginConfig:
    - name: Coscheduling
      args:
        # After ten minutes, room that comes free is held for a gang that waits.
        starvationTimeoutSeconds: 600
        # A gang that preemption must break is evicted whole.
        disruptionMode: All
