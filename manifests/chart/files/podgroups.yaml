apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  annotations:
    # Deleting it would delete every job's PodGroup.
    helm.sh/resource-policy: keep
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    plural: podgroups
    singular: podgroup
    shortNames: [pg, pgs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: >-
            Pods that start together or not at all. A pod joins by the label
            scheduling.x-k8s.io/pod-group, whose value is the PodGroup's name.
          type: object
          properties:
            spec:
              description: What the gang needs in order to start.
              type: object
              properties:
                minMember:
                  description: How many pods start together. Further ones are placed singly.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: What all nodes together must have to spare before the gang starts.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                scheduleTimeoutSeconds:
                  description: How long room is held for members that are slow to be bound.
                  type: integer
                  format: int32
                  minimum: 0
            status:
              description: How the gang stands.
              type: object
              properties:
                phase:
                  description: Pending, Scheduling, Running, Finished or Failed.
                  type: string
                message:
                  description: What is missing, while fewer than minMember pods are bound.
                  type: string
                occupiedBy:
                  description: The members' controllers, as namespace/name.
                  type: string
                running:
                  description: How many members are running.
                  type: integer
                  format: int32
                succeeded:
                  description: How many members have succeeded.
                  type: integer
                  format: int32
                failed:
                  description: How many members have failed.
                  type: integer
                  format: int32
                scheduleStartTime:
                  description: Part of scheduler-plugins' API. It is never set.
                  type: string
                  format: date-time
