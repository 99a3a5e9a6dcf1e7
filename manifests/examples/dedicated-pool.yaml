# Keeps its pods on the nodes labelled pool=batch, with no affinity in the pods themselves.
# To keep other pods off those nodes, taint them, and let these pods tolerate the taint.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: dedicated-pool
spec:
  pluginConfig:
    - name: NodeAffinity
      args:
        addedAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: pool, operator: In, values: [batch]}
