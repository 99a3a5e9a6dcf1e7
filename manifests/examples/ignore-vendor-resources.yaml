# Does not check that a node has room for a vendor's resources, which something else accounts for.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: ignore-vendor-resources
spec:
  pluginConfig:
    - name: NodeResourcesFit
      args:
        # Every resource whose name starts with `vendor.example/`.
        ignoredResourceGroups: [vendor.example]
        # One resource of another group.
        ignoredResources: [example.com/licence]
