# Generated from the types in src/ by: BERTH_UPDATE_CRD=1 cargo test --workspace --test api crd
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulerprofiles.scheduling.berth.dev
spec:
  group: scheduling.berth.dev
  names:
    kind: SchedulerProfile
    plural: schedulerprofiles
    shortNames:
    - sprof
    singular: schedulerprofile
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.schedulerName
      name: Scheduler
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Serving")].status
      name: Serving
      type: string
    - jsonPath: .status.pendingPods
      name: Pending
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A scheduler that berth runs, for the pods that name it in `spec.schedulerName`.
        properties:
          spec:
            default: {}
            description: |-
              How pods are placed: an entry of KubeSchedulerConfiguration's `profiles`, with its extenders.
              An empty spec means kube-scheduler's defaults.
            properties:
              consolidation:
                description: Moves running pods, so that nodes become empty.
                nullable: true
                properties:
                  after:
                    description: How long a pod must have run before it is moved. Defaults to 10m.
                    maxLength: 32
                    minLength: 1
                    nullable: true
                    type: string
                  alsoMove:
                    description: |-
                      Pods that are otherwise never moved: those of Jobs, members of Gangs, pods with LocalData, and
                      the LastReplicas of their workloads that are Ready.
                    items:
                      description: A sort of pod that is moved only if the profile says so.
                      enum:
                      - Jobs
                      - Gangs
                      - LocalData
                      - LastReplicas
                      type: string
                    maxItems: 4
                    type: array
                  maxNodes:
                    description: How many nodes are emptied at a time. Defaults to 3.
                    format: int32
                    maximum: 20.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  mode:
                    description: |-
                      With Report, the status says what could be done. With Evict, berth does it, if it was started
                      with `--allow-consolidation`. Defaults to Report.
                    enum:
                    - Report
                    - Evict
                    type: string
                  timeout:
                    description: How long a move may take until its new pod is Ready. Defaults to 10m.
                    maxLength: 32
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              explain:
                description: What the owner of a pod is told, beyond what kube-scheduler says.
                properties:
                  advice:
                    description: |-
                      Each waiting pod gets its advice in an Event with the reason SchedulingAdvice, and each
                      victim's Event says who needed its room. Defaults to false.
                    type: boolean
                  placements:
                    description: |-
                      Each bound pod gets the annotation scheduling.berth.dev/decision, which says how many nodes
                      fitted and how the best of them scored. Defaults to false.
                    type: boolean
                type: object
              extenders:
                description: |-
                  HTTP services that take part in decisions. berth must be started with `--allow-extender`
                  for the origin of each.
                items:
                  description: >-
                    An HTTP service that filters, ranks, vets preemption or binds. It is sent whole
                    pods.
                  properties:
                    bindVerb:
                      description: The verb that binds the pod in berth's place. Only one extender may have one.
                      maxLength: 256
                      type: string
                    enableHTTPS:
                      description: >-
                        Accepted so that kube-scheduler's configuration can be pasted. The URL sets the
                        scheme.
                      type: boolean
                    filterVerb:
                      description: The verb that rejects nodes. Empty means no such call.
                      maxLength: 256
                      type: string
                    httpTimeout:
                      description: How long one call may take. Absent or 0s means 5s.
                      maxLength: 32
                      nullable: true
                      type: string
                    ignorable:
                      description: Scheduling goes on without the extender when a call fails.
                      type: boolean
                    managedResources:
                      description: >-
                        It is called only for pods that ask for one of these; if there are none, for
                        every pod.
                      items:
                        description: An extended resource that an extender looks after.
                        properties:
                          ignoredByScheduler:
                            description: >-
                              NodeResourcesFit does not check it. Such resources replace that plugin's
                              ignoredResources.
                            type: boolean
                          name:
                            description: The resource, such as example.com/gpu.
                            maxLength: 317
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                    nodeCacheCapable:
                      description: The extender keeps its own copy of the nodes, and is sent only their names.
                      type: boolean
                    preemptVerb:
                      description: The verb that narrows preemption's candidates. Empty means no such call.
                      maxLength: 256
                      type: string
                    prioritizeVerb:
                      description: The verb that scores nodes from 0 to 10. Empty means no such call.
                      maxLength: 256
                      type: string
                    tlsConfig:
                      description: How an https extender is verified, and how berth identifies itself to it.
                      properties:
                        caData:
                          description: >-
                            The authorities that verify the extender, as PEM in base64. Takes precedence
                            over ca.crt.
                          format: byte
                          maxLength: 16384
                          nullable: true
                          type: string
                        caFile:
                          description: "Refused, since a profile must not read berth's files: use caData or secretName."
                          type: string
                        certData:
                          description: |-
                            berth's certificate, as PEM in base64. Takes precedence over tls.crt, and needs the
                            Secret's tls.key.
                          format: byte
                          maxLength: 16384
                          nullable: true
                          type: string
                        certFile:
                          description: "Refused, since a profile must not read berth's files: use secretName."
                          type: string
                        insecure:
                          description: Do not verify the extender's certificate.
                          type: boolean
                        keyData:
                          description: "Refused, since anyone who reads profiles could read the key: use secretName."
                          type: string
                        keyFile:
                          description: "Refused, since a profile must not read berth's files: use secretName."
                          type: string
                        secretName:
                          description: |-
                            A Secret in berth's namespace: tls.crt and tls.key identify berth, and ca.crt verifies the
                            extender.
                          maxLength: 253
                          type: string
                        serverName:
                          description: The name that its certificate must hold. Defaults to the URL's host.
                          maxLength: 253
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .keyData
                        message: >-
                          is not supported; put tls.crt, tls.key and ca.crt in a Secret in berth's
                          namespace and name it in tlsConfig.secretName (a CA can also go in tlsConfig.caData)
                        rule: "!has(self.keyData) || self.keyData == ''"
                      - fieldPath: .certFile
                        message: >-
                          is not supported; put tls.crt, tls.key and ca.crt in a Secret in berth's
                          namespace and name it in tlsConfig.secretName (a CA can also go in tlsConfig.caData)
                        rule: "!has(self.certFile) || self.certFile == ''"
                      - fieldPath: .keyFile
                        message: >-
                          is not supported; put tls.crt, tls.key and ca.crt in a Secret in berth's
                          namespace and name it in tlsConfig.secretName (a CA can also go in tlsConfig.caData)
                        rule: "!has(self.keyFile) || self.keyFile == ''"
                      - fieldPath: .caFile
                        message: >-
                          is not supported; put tls.crt, tls.key and ca.crt in a Secret in berth's
                          namespace and name it in tlsConfig.secretName (a CA can also go in tlsConfig.caData)
                        rule: "!has(self.caFile) || self.caFile == ''"
                    urlPrefix:
                      description: The URL to which a slash and a verb are appended.
                      maxLength: 2048
                      minLength: 1
                      type: string
                    weight:
                      description: What its scores are multiplied by. At least 1 when prioritizeVerb is set.
                      format: int64
                      type: integer
                  required:
                  - urlPrefix
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .weight
                    message: must be at least 1 when prioritizeVerb is set
                    rule: "!has(self.prioritizeVerb) || self.prioritizeVerb == '' || (has(self.weight) && self.weight > 0)"
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: only one extender can bind
                  rule: size(self.filter(it, has(it.bindVerb) && it.bindVerb != '')) <= 1
              percentageOfNodesToScore:
                description: |-
                  The search for nodes stops once this share of all nodes, and at least 100, is found to fit.
                  0 is kube-scheduler's adaptive rule. Defaults to 100, or to 0 if an extender gets whole nodes.
                format: int32
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: integer
              pluginConfig:
                description: The plugins' arguments, at most one entry for each plugin.
                items:
                  description: One plugin's arguments.
                  properties:
                    args:
                      description: The arguments. Each field's description starts with the plugin that takes it.
                      properties:
                        addedAffinity:
                          description: "NodeAffinity: applies to every pod, on top of the pod's own node affinity."
                          nullable: true
                          properties:
                            preferredDuringSchedulingIgnoredDuringExecution:
                              description: >-
                                The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                expressions specified by this field, but it may choose a node that violates one or
                                more of the expressions. The node that is most preferred is the one with the
                                greatest sum of weights, i.e. for each node that meets all of the scheduling
                                requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                compute a sum by iterating through the elements of this field and adding "weight"
                                to the sum if the node matches the corresponding matchExpressions; the node(s)
                                with the highest sum are the most preferred.
                              items:
                                description: >-
                                  An empty preferred scheduling term matches all objects with implicit weight 0
                                  (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is
                                  also a no-op).
                                properties:
                                  preference:
                                    description: A node selector term, associated with the corresponding weight.
                                    properties:
                                      matchExpressions:
                                        description: A list of node selector requirements by node's labels.
                                        items:
                                          description: >-
                                            A node selector requirement is a selector that contains values, a key, and an
                                            operator that relates the key and values.
                                          properties:
                                            key:
                                              description: The label key that the selector applies to.
                                              type: string
                                            operator:
                                              description: >-
                                                Represents a key's relationship to a set of values. Valid operators are In,
                                                NotIn, Exists, DoesNotExist. Gt, and Lt.
                                              type: string
                                            values:
                                              description: >-
                                                An array of string values. If the operator is In or NotIn, the values array
                                                must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                be empty. If the operator is Gt or Lt, the values array must have a single
                                                element, which will be interpreted as an integer. This array is replaced during a
                                                strategic merge patch.
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchFields:
                                        description: A list of node selector requirements by node's fields.
                                        items:
                                          description: >-
                                            A node selector requirement is a selector that contains values, a key, and an
                                            operator that relates the key and values.
                                          properties:
                                            key:
                                              description: The label key that the selector applies to.
                                              type: string
                                            operator:
                                              description: >-
                                                Represents a key's relationship to a set of values. Valid operators are In,
                                                NotIn, Exists, DoesNotExist. Gt, and Lt.
                                              type: string
                                            values:
                                              description: >-
                                                An array of string values. If the operator is In or NotIn, the values array
                                                must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                be empty. If the operator is Gt or Lt, the values array must have a single
                                                element, which will be interpreted as an integer. This array is replaced during a
                                                strategic merge patch.
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                    type: object
                                  weight:
                                    description: >-
                                      Weight associated with matching the corresponding nodeSelectorTerm, in the
                                      range 1-100.
                                    format: int32
                                    type: integer
                                required:
                                - preference
                                - weight
                                type: object
                              type: array
                            requiredDuringSchedulingIgnoredDuringExecution:
                              description: >-
                                If the affinity requirements specified by this field are not met at scheduling
                                time, the pod will not be scheduled onto the node. If the affinity requirements
                                specified by this field cease to be met at some point during pod execution (e.g.
                                due to an update), the system may or may not try to eventually evict the pod from
                                its node.
                              properties:
                                nodeSelectorTerms:
                                  description: Required. A list of node selector terms. The terms are ORed.
                                  items:
                                    description: >-
                                      A null or empty node selector term matches no objects. The requirements of them
                                      are ANDed. The TopologySelectorTerm type implements a subset of the
                                      NodeSelectorTerm.
                                    properties:
                                      matchExpressions:
                                        description: A list of node selector requirements by node's labels.
                                        items:
                                          description: >-
                                            A node selector requirement is a selector that contains values, a key, and an
                                            operator that relates the key and values.
                                          properties:
                                            key:
                                              description: The label key that the selector applies to.
                                              type: string
                                            operator:
                                              description: >-
                                                Represents a key's relationship to a set of values. Valid operators are In,
                                                NotIn, Exists, DoesNotExist. Gt, and Lt.
                                              type: string
                                            values:
                                              description: >-
                                                An array of string values. If the operator is In or NotIn, the values array
                                                must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                be empty. If the operator is Gt or Lt, the values array must have a single
                                                element, which will be interpreted as an integer. This array is replaced during a
                                                strategic merge patch.
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchFields:
                                        description: A list of node selector requirements by node's fields.
                                        items:
                                          description: >-
                                            A node selector requirement is a selector that contains values, a key, and an
                                            operator that relates the key and values.
                                          properties:
                                            key:
                                              description: The label key that the selector applies to.
                                              type: string
                                            operator:
                                              description: >-
                                                Represents a key's relationship to a set of values. Valid operators are In,
                                                NotIn, Exists, DoesNotExist. Gt, and Lt.
                                              type: string
                                            values:
                                              description: >-
                                                An array of string values. If the operator is In or NotIn, the values array
                                                must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                be empty. If the operator is Gt or Lt, the values array must have a single
                                                element, which will be interpreted as an integer. This array is replaced during a
                                                strategic merge patch.
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                    type: object
                                  type: array
                              required:
                              - nodeSelectorTerms
                              type: object
                          type: object
                        apiVersion:
                          description: Accepted so that kube-scheduler's configuration can be pasted; it has no effect.
                          maxLength: 317
                          nullable: true
                          type: string
                        bindTimeoutSeconds:
                          description: "VolumeBinding: how long to wait for a pod's volumes to be bound. Defaults to 600."
                          format: int64
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        bindingTimeout:
                          description: |-
                            DynamicResources: how long allocated devices may take to meet their binding conditions.
                            Defaults to 10m, and is at least 1s.
                          maxLength: 32
                          nullable: true
                          type: string
                        custom:
                          description: "Any plugin that is not built in: its arguments, in a form of its own."
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        defaultConstraints:
                          description: |-
                            PodTopologySpread: the constraints of a pod that has none, without labelSelector. Needs
                            defaultingType List.
                          items:
                            description: >-
                              TopologySpreadConstraint specifies how to spread matching pods among the given
                              topology.
                            properties:
                              labelSelector:
                                description: >-
                                  LabelSelector is used to find matching pods. Pods that match this label
                                  selector are counted to determine the number of pods in their corresponding topology
                                  domain.
                                properties:
                                  matchExpressions:
                                    description: >-
                                      matchExpressions is a list of label selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: >-
                                        A label selector requirement is a selector that contains values, a key, and an
                                        operator that relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the selector applies to.
                                          type: string
                                        operator:
                                          description: >-
                                            operator represents a key's relationship to a set of values. Valid operators
                                            are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: >-
                                            values is an array of string values. If the operator is In or NotIn, the values
                                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                            array must be empty. This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: >-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                      "key", the operator is "In", and the values array contains only "value". The
                                      requirements are ANDed.
                                    type: object
                                type: object
                              matchLabelKeys:
                                description: |-
                                  MatchLabelKeys is a set of pod label keys to select the pods over which spreading will be calculated. The keys are used to lookup values from the incoming pod labels, those key-value labels are ANDed with labelSelector to select the group of existing pods over which spreading will be calculated for the incoming pod. The same key is forbidden to exist in both MatchLabelKeys and LabelSelector. MatchLabelKeys cannot be set when LabelSelector isn't set. Keys that don't exist in the incoming pod labels will be ignored. A null or empty list means only match against labelSelector.

                                  This is a beta field and requires the MatchLabelKeysInPodTopologySpread feature gate to be enabled (enabled by default).
                                items:
                                  type: string
                                type: array
                              maxSkew:
                                description: "MaxSkew describes the degree to which pods may be unevenly distributed. When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference between the number of matching pods in the target topology and the global minimum. The global minimum is the minimum number of matching pods in an eligible domain or zero if the number of eligible domains is less than MinDomains. For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same labelSelector spread as 2/2/1: In this case, the global minimum is 1. | zone1 | zone2 | zone3 | |  P P  |  P P  |   P   | - if MaxSkew is 1, incoming pod can only be scheduled to zone3 to become 2/2/2; scheduling it onto zone1(zone2) would make the ActualSkew(3-1) on zone1(zone2) violate MaxSkew(1). - if MaxSkew is 2, incoming pod can be scheduled onto any zone. When `whenUnsatisfiable=ScheduleAnyway`, it is used to give higher precedence to topologies that satisfy it. It's a required field. Default value is 1 and 0 is not allowed."
                                format: int32
                                type: integer
                              minDomains:
                                description: |-
                                  MinDomains indicates a minimum number of eligible domains. When the number of eligible domains with matching topology keys is less than minDomains, Pod Topology Spread treats "global minimum" as 0, and then the calculation of Skew is performed. And when the number of eligible domains with matching topology keys equals or greater than minDomains, this value has no effect on scheduling. As a result, when the number of eligible domains is less than minDomains, scheduler won't schedule more than maxSkew Pods to those domains. If value is nil, the constraint behaves as if MinDomains is equal to 1. Valid values are integers greater than 0. When value is not nil, WhenUnsatisfiable must be DoNotSchedule.

                                  For example, in a 3-zone cluster, MaxSkew is set to 2, MinDomains is set to 5 and pods with the same labelSelector spread as 2/2/2: | zone1 | zone2 | zone3 | |  P P  |  P P  |  P P  | The number of domains is less than 5(MinDomains), so "global minimum" is treated as 0. In this situation, new pod with the same labelSelector cannot be scheduled, because computed skew will be 3(3 - 0) if new Pod is scheduled to any of the three zones, it will violate MaxSkew.
                                format: int32
                                type: integer
                              nodeAffinityPolicy:
                                description: |-
                                  NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector when calculating pod topology spread skew. Options are: - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations. - Ignore: nodeAffinity/nodeSelector are ignored. All nodes are included in the calculations.

                                  If this value is nil, the behavior is equivalent to the Honor policy.
                                type: string
                              nodeTaintsPolicy:
                                description: |-
                                  NodeTaintsPolicy indicates how we will treat node taints when calculating pod topology spread skew. Options are: - Honor: nodes without taints, along with tainted nodes for which the incoming pod has a toleration, are included. - Ignore: node taints are ignored. All nodes are included.

                                  If this value is nil, the behavior is equivalent to the Ignore policy.
                                type: string
                              topologyKey:
                                description: >-
                                  TopologyKey is the key of node labels. Nodes that have a label with this key
                                  and identical values are considered to be in the same topology. We consider each
                                  <key, value> as a "bucket", and try to put balanced number of pods into each
                                  bucket. We define a domain as a particular instance of a topology. Also, we define an
                                  eligible domain as a domain whose nodes meet the requirements of
                                  nodeAffinityPolicy and nodeTaintsPolicy. e.g. If TopologyKey is "kubernetes.io/hostname", each
                                  Node is a domain of that topology. And, if TopologyKey is
                                  "topology.kubernetes.io/zone", each zone is a domain of that topology. It's a required field.
                                type: string
                              whenUnsatisfiable:
                                description: |-
                                  WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy the spread constraint. - DoNotSchedule (default) tells the scheduler not to schedule it. - ScheduleAnyway tells the scheduler to schedule the pod in any location,
                                    but giving higher precedence to topologies that would help reduce the
                                    skew.
                                  A constraint is considered "Unsatisfiable" for an incoming pod if and only if every possible node assignment for that pod would violate "MaxSkew" on some topology. For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same labelSelector spread as 3/1/1: | zone1 | zone2 | zone3 | | P P P |   P   |   P   | If WhenUnsatisfiable is set to DoNotSchedule, incoming pod can only be scheduled to zone2(zone3) to become 3/2/1(3/1/2) as ActualSkew(2-1) on zone2(zone3) satisfies MaxSkew(1). In other words, the cluster can still be imbalanced, but scheduler won't make it *more* imbalanced. It's a required field.
                                type: string
                            required:
                            - maxSkew
                            - topologyKey
                            - whenUnsatisfiable
                            type: object
                          maxItems: 16
                          type: array
                        defaultingType:
                          description: |-
                            PodTopologySpread: where the constraints of a pod that has none come from. System, the
                            default, spreads softly over hosts and zones; List uses defaultConstraints.
                          enum:
                          - System
                          - List
                          - null
                          nullable: true
                          type: string
                        deniedPGExpirationTimeSeconds:
                          description: "Coscheduling: accepted so that scheduler-plugins' profiles can be pasted; it has no effect."
                          format: int64
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        disruptionMode:
                          description: |-
                            Coscheduling: with All, a gang that preemption would leave with fewer than minMember pods is
                            evicted whole. Defaults to Single, with which its other members keep running.
                          enum:
                          - Single
                          - All
                          - null
                          nullable: true
                          type: string
                        enforceDisruptionBudgets:
                          description: |-
                            DefaultPreemption: never evict more pods than their PodDisruptionBudgets allow, where
                            kube-scheduler only prefers not to.
                          nullable: true
                          type: boolean
                        filterTimeout:
                          description: |-
                            DynamicResources: how long the search for devices may take, counted in steps. Defaults to
                            10s; 0s allows the most.
                          maxLength: 32
                          nullable: true
                          type: string
                        filters:
                          description: "Rules: conditions that a node must meet, in CEL."
                          items:
                            description: A condition that a node must meet.
                            properties:
                              expression:
                                description: >-
                                  CEL over pod and node that gives a bool. A node for which it is false is
                                  rejected.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              message:
                                description: |-
                                  What a pod's message says of the rejected nodes, after their number. Defaults to one that
                                  names the rule.
                                maxLength: 256
                                minLength: 1
                                nullable: true
                                type: string
                              name:
                                description: What errors and advice call it.
                                maxLength: 63
                                minLength: 1
                                type: string
                            required:
                            - expression
                            - name
                            type: object
                          maxItems: 16
                          type: array
                        hardPodAffinityWeight:
                          description: |-
                            InterPodAffinity: what a placed pod's required affinity for the new pod adds to the score.
                            Defaults to 1.
                          format: int32
                          maximum: 100.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        ignorePreferredTermsOfExistingPods:
                          description: "InterPodAffinity: do not score placed pods' terms for a pod without preferred terms."
                          nullable: true
                          type: boolean
                        ignoredResourceGroups:
                          description: |-
                            NodeResourcesFit: groups of extended resources that the filter does not check. A group is
                            exactly the text before the slash: example.com covers example.com/gpu.
                          items:
                            maxLength: 317
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-validations:
                          - message: >-
                              a group cannot hold '/'; give only the part before the slash, such as
                              example.com
                            rule: self.all(group, !group.contains('/'))
                          - message: >-
                              each must be 1 to 63 letters, digits, '-', '_' or '.', starting and ending with
                              a letter or digit
                            rule: >-
                              self.all(group,
                              group.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                        ignoredResources:
                          description: |-
                            NodeResourcesFit: extended resources that the filter does not check. They are still
                            counted, for scoring and for other profiles.
                          items:
                            maxLength: 317
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-validations:
                          - message: each must be a resource's name, such as example.com/gpu
                            rule: >-
                              self.all(name,
                              name.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                        kind:
                          description: If given, the plugin's name followed by "Args".
                          maxLength: 132
                          nullable: true
                          type: string
                        minCandidateNodesAbsolute:
                          description: |-
                            DefaultPreemption: the least number of nodes among which victims are sought. Defaults
                            to 100.
                          format: int32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        minCandidateNodesPercentage:
                          description: "DefaultPreemption: the share of nodes among which victims are sought. Defaults to 10."
                          format: int32
                          maximum: 100.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        permitWaitingTimeSeconds:
                          description: |-
                            Coscheduling: how long room is held for a gang whose members are slow to be bound, unless
                            its PodGroup sets scheduleTimeoutSeconds. Absent or 0 means 60.
                          format: int64
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        podGroupBackoffSeconds:
                          description: "Coscheduling: how long a gang that did not fit is left alone. Defaults to 0."
                          format: int64
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        podGroupRejectPercentage:
                          description: "Coscheduling: accepted so that scheduler-plugins' profiles can be pasted; it has no effect."
                          format: int32
                          maximum: 100.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        protectedPods:
                          description: "DefaultPreemption: pods that are never evicted."
                          nullable: true
                          properties:
                            daemonSets:
                              description: Those that a DaemonSet controls.
                              nullable: true
                              type: boolean
                            selector:
                              description: Those with these labels, in any namespace.
                              nullable: true
                              properties:
                                matchExpressions:
                                  description: >-
                                    matchExpressions is a list of label selector requirements. The requirements are
                                    ANDed.
                                  items:
                                    description: >-
                                      A label selector requirement is a selector that contains values, a key, and an
                                      operator that relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the selector applies to.
                                        type: string
                                      operator:
                                        description: >-
                                          operator represents a key's relationship to a set of values. Valid operators
                                          are In, NotIn, Exists and DoesNotExist.
                                        type: string
                                      values:
                                        description: >-
                                          values is an array of string values. If the operator is In or NotIn, the values
                                          array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                          array must be empty. This array is replaced during a strategic merge patch.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                    matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                    "key", the operator is "In", and the values array contains only "value". The
                                    requirements are ANDed.
                                  type: object
                              type: object
                          type: object
                        resources:
                          description: |-
                            NodeResourcesBalancedAllocation: the resources whose use is kept level, each with a weight
                            of 1. Defaults to cpu and memory. Fragmentation: the extended resources that are kept usable.
                          items:
                            description: A resource, and how much it counts.
                            properties:
                              name:
                                description: The resource, such as cpu or example.com/gpu.
                                maxLength: 317
                                minLength: 1
                                type: string
                              weight:
                                description: Its weight among the resources. Absent or 0 means 1.
                                format: int64
                                maximum: 100.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                            required:
                            - name
                            type: object
                          maxItems: 64
                          type: array
                        scores:
                          description: "Rules: preferences among nodes, in CEL."
                          items:
                            description: A preference among nodes.
                            properties:
                              expression:
                                description: CEL over pod and node that gives a number. The higher, the better the node.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              name:
                                description: What errors and advice call it.
                                maxLength: 63
                                minLength: 1
                                type: string
                              weight:
                                description: Its weight among the scores. Defaults to 1.
                                format: int32
                                maximum: 100.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                            required:
                            - expression
                            - name
                            type: object
                          maxItems: 16
                          type: array
                        scoringStrategy:
                          description: "NodeResourcesFit: how nodes are ranked. Defaults to LeastAllocated on cpu and memory."
                          nullable: true
                          properties:
                            requestedToCapacityRatio:
                              description: The curve that RequestedToCapacityRatio needs.
                              nullable: true
                              properties:
                                shape:
                                  description: Points joined by straight lines, in order of rising utilization.
                                  items:
                                    description: A point of a curve.
                                    properties:
                                      score:
                                        default: 0
                                        description: The score there.
                                        format: int32
                                        maximum: 10.0
                                        minimum: 0.0
                                        type: integer
                                      utilization:
                                        default: 0
                                        description: The percentage of the resource that would be requested with the pod on the node.
                                        format: int32
                                        maximum: 100.0
                                        minimum: 0.0
                                        type: integer
                                    type: object
                                  maxItems: 101
                                  minItems: 1
                                  type: array
                              required:
                              - shape
                              type: object
                            resources:
                              description: The resources that are scored. Defaults to cpu and memory.
                              items:
                                description: A resource, and how much it counts.
                                properties:
                                  name:
                                    description: The resource, such as cpu or example.com/gpu.
                                    maxLength: 317
                                    minLength: 1
                                    type: string
                                  weight:
                                    description: Its weight among the resources. Absent or 0 means 1.
                                    format: int64
                                    maximum: 100.0
                                    minimum: 0.0
                                    nullable: true
                                    type: integer
                                required:
                                - name
                                type: object
                              maxItems: 64
                              type: array
                            type:
                              description: >-
                                LeastAllocated spreads, MostAllocated packs, RequestedToCapacityRatio follows a
                                curve.
                              enum:
                              - LeastAllocated
                              - MostAllocated
                              - RequestedToCapacityRatio
                              type: string
                          required:
                          - type
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .requestedToCapacityRatio
                            message: is required when type is RequestedToCapacityRatio
                            rule: self.type != 'RequestedToCapacityRatio' || has(self.requestedToCapacityRatio)
                        shape:
                          description: |-
                            VolumeBinding: the score for how full the pod's claims would leave a node's storage, as points
                            in order of rising utilization. From Kubernetes 1.37 it defaults to a line from 10 down to 0.
                            Before that, storage is scored only if this is given.
                          items:
                            description: A point of a curve.
                            properties:
                              score:
                                default: 0
                                description: The score there.
                                format: int32
                                maximum: 10.0
                                minimum: 0.0
                                type: integer
                              utilization:
                                default: 0
                                description: The percentage of the resource that would be requested with the pod on the node.
                                format: int32
                                maximum: 100.0
                                minimum: 0.0
                                type: integer
                            type: object
                          maxItems: 101
                          type: array
                        starvationTimeoutSeconds:
                          description: |-
                            Coscheduling: how long a gang waits before room that comes free is held for it. Absent means
                            never.
                          format: int64
                          maximum: 2147483647.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      type: object
                    name:
                      description: The plugin's name, such as NodeResourcesFit.
                      maxLength: 128
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .args.ignoredResources
                    message: is an argument of NodeResourcesFit only
                    rule: "!has(self.args) || !has(self.args.ignoredResources) || self.name == 'NodeResourcesFit' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.ignoredResourceGroups
                    message: is an argument of NodeResourcesFit only
                    rule: "!has(self.args) || !has(self.args.ignoredResourceGroups) || self.name == 'NodeResourcesFit' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.scoringStrategy
                    message: is an argument of NodeResourcesFit only
                    rule: "!has(self.args) || !has(self.args.scoringStrategy) || self.name == 'NodeResourcesFit' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.resources
                    message: is an argument of NodeResourcesBalancedAllocation and Fragmentation only
                    rule: "!has(self.args) || !has(self.args.resources) || self.name == 'NodeResourcesBalancedAllocation' || self.name == 'Fragmentation' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.addedAffinity
                    message: is an argument of NodeAffinity only
                    rule: "!has(self.args) || !has(self.args.addedAffinity) || self.name == 'NodeAffinity' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.minCandidateNodesPercentage
                    message: is an argument of DefaultPreemption only
                    rule: "!has(self.args) || !has(self.args.minCandidateNodesPercentage) || self.name == 'DefaultPreemption' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.minCandidateNodesAbsolute
                    message: is an argument of DefaultPreemption only
                    rule: "!has(self.args) || !has(self.args.minCandidateNodesAbsolute) || self.name == 'DefaultPreemption' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.enforceDisruptionBudgets
                    message: is an argument of DefaultPreemption only
                    rule: "!has(self.args) || !has(self.args.enforceDisruptionBudgets) || self.name == 'DefaultPreemption' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.protectedPods
                    message: is an argument of DefaultPreemption only
                    rule: "!has(self.args) || !has(self.args.protectedPods) || self.name == 'DefaultPreemption' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.filters
                    message: is an argument of Rules only
                    rule: "!has(self.args) || !has(self.args.filters) || self.name == 'Rules' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.scores
                    message: is an argument of Rules only
                    rule: "!has(self.args) || !has(self.args.scores) || self.name == 'Rules' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.defaultingType
                    message: is an argument of PodTopologySpread only
                    rule: "!has(self.args) || !has(self.args.defaultingType) || self.name == 'PodTopologySpread' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.defaultConstraints
                    message: is an argument of PodTopologySpread only
                    rule: "!has(self.args) || !has(self.args.defaultConstraints) || self.name == 'PodTopologySpread' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.hardPodAffinityWeight
                    message: is an argument of InterPodAffinity only
                    rule: "!has(self.args) || !has(self.args.hardPodAffinityWeight) || self.name == 'InterPodAffinity' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.ignorePreferredTermsOfExistingPods
                    message: is an argument of InterPodAffinity only
                    rule: "!has(self.args) || !has(self.args.ignorePreferredTermsOfExistingPods) || self.name == 'InterPodAffinity' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.shape
                    message: is an argument of VolumeBinding only
                    rule: "!has(self.args) || !has(self.args.shape) || self.name == 'VolumeBinding' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.bindTimeoutSeconds
                    message: is an argument of VolumeBinding only
                    rule: "!has(self.args) || !has(self.args.bindTimeoutSeconds) || self.name == 'VolumeBinding' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.filterTimeout
                    message: is an argument of DynamicResources only
                    rule: "!has(self.args) || !has(self.args.filterTimeout) || self.name == 'DynamicResources' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.bindingTimeout
                    message: is an argument of DynamicResources only
                    rule: "!has(self.args) || !has(self.args.bindingTimeout) || self.name == 'DynamicResources' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.permitWaitingTimeSeconds
                    message: is an argument of Coscheduling only
                    rule: "!has(self.args) || !has(self.args.permitWaitingTimeSeconds) || self.name == 'Coscheduling' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.podGroupBackoffSeconds
                    message: is an argument of Coscheduling only
                    rule: "!has(self.args) || !has(self.args.podGroupBackoffSeconds) || self.name == 'Coscheduling' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.starvationTimeoutSeconds
                    message: is an argument of Coscheduling only
                    rule: "!has(self.args) || !has(self.args.starvationTimeoutSeconds) || self.name == 'Coscheduling' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.disruptionMode
                    message: is an argument of Coscheduling only
                    rule: "!has(self.args) || !has(self.args.disruptionMode) || self.name == 'Coscheduling' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.podGroupRejectPercentage
                    message: is an argument of Coscheduling only
                    rule: "!has(self.args) || !has(self.args.podGroupRejectPercentage) || self.name == 'Coscheduling' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.deniedPGExpirationTimeSeconds
                    message: is an argument of Coscheduling only
                    rule: "!has(self.args) || !has(self.args.deniedPGExpirationTimeSeconds) || self.name == 'Coscheduling' || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.custom
                    message: is for plugins that are not built in
                    rule: "!has(self.args) || !has(self.args.custom) || !(self.name in ['SchedulingGates', 'PrioritySort', 'NodeUnschedulable', 'NodeName', 'TaintToleration', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit', 'VolumeRestrictions', 'NodeVolumeLimits', 'VolumeBinding', 'VolumeZone', 'PodTopologySpread', 'InterPodAffinity', 'DynamicResources', 'DefaultPreemption', 'NodeResourcesBalancedAllocation', 'ImageLocality', 'DefaultBinder', 'NodeDeclaredFeatures', 'Coscheduling', 'Fragmentation', 'Rules'])"
                  - fieldPath: .args.defaultingType
                    message: must be List when defaultConstraints are given
                    rule: >-
                      self.name != 'PodTopologySpread' || !has(self.args) ||
                      !has(self.args.defaultConstraints) || size(self.args.defaultConstraints) == 0 ||
                      (has(self.args.defaultingType) && self.args.defaultingType == 'List')
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              plugins:
                description: Changes to kube-scheduler's default plugins.
                properties:
                  bind:
                    description: Plugins that bind the pod. At least one is needed.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  filter:
                    description: >-
                      Plugins that reject nodes. The first to reject a node gives the reason that is
                      reported.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  multiPoint:
                    description: >-
                      Applies at every point that a plugin implements. A point's own lists take
                      precedence.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  permit:
                    description: Plugins that allow, delay or refuse the binding.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  placementGenerate:
                    description: Accepted so that kube-scheduler's configuration can be pasted; it has no effect.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  placementScore:
                    description: Accepted so that kube-scheduler's configuration can be pasted; it has no effect.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  podGroupPostFilter:
                    description: Accepted so that kube-scheduler's configuration can be pasted; it has no effect.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  postBind:
                    description: Plugins that learn that the pod is bound.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  postFilter:
                    description: Plugins that run when no node is left, such as preemption.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  preBind:
                    description: Plugins that prepare what must exist before the binding.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  preEnqueue:
                    description: Plugins that hold a pod back from the queue.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  preFilter:
                    description: Plugins that look at the pod once, before any node.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  preScore:
                    description: Plugins that look at the pod once, before scoring.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  queueSort:
                    description: The one plugin that orders the queue.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  reserve:
                    description: Plugins that set aside what the pod needs on the chosen node.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  score:
                    description: Plugins that rank the nodes that are left.
                    properties:
                      disabled:
                        description: Defaults to leave out; "*" means all of them.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      enabled:
                        description: Plugins to run beside the defaults, or defaults to give another weight or place.
                        items:
                          description: A plugin, by name.
                          properties:
                            name:
                              description: The plugin's name, such as NodeResourcesFit.
                              maxLength: 128
                              minLength: 1
                              type: string
                            weight:
                              description: >-
                                What its score is multiplied by. Absent or 0 means 1, whatever the plugin's
                                default is.
                              format: int32
                              nullable: true
                              type: integer
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                type: object
              route:
                description: |-
                  Sends new pods that name no other scheduler to this one. berth must be started with
                  `--allow-routing`.
                nullable: true
                properties:
                  namespaceSelector:
                    description: Selects by the labels of the pod's namespace.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  percentage:
                    description: |-
                      Takes only this share of the selected workloads. The pods of one controller or gang go the
                      same way, and raising it only adds workloads. Defaults to 100.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  podSelector:
                    description: Selects by the pod's own labels.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                type: object
              schedulerName:
                description: >-
                  The name that pods give in `spec.schedulerName`. Defaults to the object's name.
                  Immutable.
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
            type: object
          status:
            default: {}
            description: Whether the scheduler runs, with which plugins, and why pods wait.
            properties:
              advice:
                description: "The diagnostics in short: a line for each of the five largest groups, with its first advice."
                items:
                  type: string
                type: array
              conditions:
                description: |-
                  Ready: the current spec is in effect. Serving: some spec is. Stalled and Reconciling are
                  present while they are true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              consolidation:
                description: >-
                  Which nodes could be emptied. It is present whenever the spec asks for
                  consolidation.
                nullable: true
                properties:
                  blocked:
                    description: The emptiest of the other nodes in use, each with a reason why it stays so.
                    items:
                      description: A node that cannot be emptied.
                      properties:
                        name:
                          default: ""
                          description: Its name.
                          type: string
                        reason:
                          default: ""
                          description: The first thing that was found in the way.
                          type: string
                      type: object
                    type: array
                  emptying:
                    description: The nodes that are being emptied now.
                    items:
                      type: string
                    type: array
                  freeableNodes:
                    default: 0
                    description: How many nodes could be emptied together, counting those that are being emptied.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  message:
                    description: Why the last attempt to empty a node was given up, if it was.
                    nullable: true
                    type: string
                  nodes:
                    description: The first of them, in the order in which they would be emptied.
                    items:
                      description: A node whose pods all fit elsewhere.
                      properties:
                        moves:
                          default: []
                          description: The first of those moves.
                          items:
                            description: A pod that is evicted, and the node that its replacement gets.
                            properties:
                              from:
                                default: ""
                                description: The node that it leaves.
                                type: string
                              pod:
                                default: ""
                                description: The pod, as namespace/name.
                                type: string
                              to:
                                default: ""
                                description: The node that it goes to.
                                type: string
                            type: object
                          type: array
                        name:
                          default: ""
                          description: Its name.
                          type: string
                        pods:
                          default: 0
                          description: How many pods would move.
                          format: uint32
                          minimum: 0.0
                          type: integer
                      type: object
                    type: array
                type: object
              diagnostics:
                description: >-
                  Pods that cannot be placed, grouped by cause. Only the largest groups, the
                  largest first.
                items:
                  description: Pods that wait for the same cause.
                  properties:
                    advice:
                      description: The smallest changes that would let a pod in.
                      items:
                        type: string
                      type: array
                    causes:
                      description: The reasons for which nodes were rejected.
                      items:
                        description: One reason for which nodes were rejected.
                        properties:
                          nodes:
                            description: How many nodes.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          plugin:
                            description: The plugin that rejected them.
                            type: string
                          reason:
                            description: Its reason.
                            type: string
                        required:
                        - nodes
                        - plugin
                        - reason
                        type: object
                      type: array
                    count:
                      description: How many pods.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    examplePods:
                      description: A few of the pods, as namespace/name.
                      items:
                        type: string
                      type: array
                    message:
                      description: What the pods' PodScheduled condition says.
                      type: string
                    since:
                      description: When the first of them was found not to fit.
                      format: date-time
                      type: string
                    workloads:
                      description: A few of the workloads that own them.
                      items:
                        type: string
                      type: array
                  required:
                  - count
                  - message
                  - since
                  type: object
                type: array
              kubernetesVersion:
                description: The release of Kubernetes whose kube-scheduler berth decides as, such as 1.36.
                nullable: true
                type: string
              lastGoodSpec:
                description: The spec of servingGeneration, from which scheduling goes on after a restart.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              observedGeneration:
                default: -1
                description: >-
                  The generation that the conditions are about; -1 until berth has seen the
                  profile.
                format: int64
                type: integer
              pendingPods:
                default: 0
                description: How many pods wait for this scheduler.
                format: uint32
                minimum: 0.0
                type: integer
              plugins:
                additionalProperties:
                  items:
                    type: string
                  type: array
                description: The plugins in effect at each extension point, in the order in which they run.
                type: object
              schedulerName:
                description: The name that pods give in `spec.schedulerName`.
                nullable: true
                type: string
              scoreWeights:
                additionalProperties:
                  format: int32
                  type: integer
                description: The weight in effect of each plugin that scores.
                type: object
              servingGeneration:
                description: "The generation of the spec that is scheduling: the last good one."
                format: int64
                nullable: true
                type: integer
              warnings:
                description: Settings that are valid and probably do not do what was meant.
                items:
                  type: string
                type: array
            type: object
        title: SchedulerProfile
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.schedulerName
          message: >-
            is immutable, also when it was left to default to the object's name; create
            another profile
          rule: "(has(self.spec.schedulerName) ? self.spec.schedulerName : self.metadata.name) == (has(oldSelf.spec.schedulerName) ? oldSelf.spec.schedulerName : oldSelf.metadata.name)"
    served: true
    storage: true
    subresources:
      status: {}
