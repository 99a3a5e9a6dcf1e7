# Generated from the types in src/ by: BERTH_UPDATE_CRD=1 cargo test --workspace --test api crd
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulerqueues.scheduling.berth.dev
spec:
  group: scheduling.berth.dev
  names:
    kind: SchedulerQueue
    plural: schedulerqueues
    shortNames:
    - squeue
    singular: schedulerqueue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.summary.used
      name: Used
      type: string
    - jsonPath: .status.summary.guaranteed
      name: Guaranteed
      type: string
    - jsonPath: .status.summary.limit
      name: Limit
      type: string
    - jsonPath: .status.share
      name: Share
      type: string
    - jsonPath: .status.pendingPods
      name: Pending
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A team's part of the cluster: a guarantee, a limit, and a weight for what is left over."
        properties:
          spec:
            description: >-
              What the pods of some namespaces are sure to get, and may use at most. All
              profiles share it.
            properties:
              guaranteed:
                additionalProperties:
                  maxLength: 32
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: |-
                  What the queue can take back from others at any time, by resource. While it is idle, it is
                  lent.
                maxProperties: 32
                type: object
              limit:
                additionalProperties:
                  maxLength: 32
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: |-
                  The most that its pods may use together, by resource. A resource that is not named has no
                  limit.
                maxProperties: 32
                type: object
              minRuntime:
                description: |-
                  How long its pods are safe from other queues after they start, such as 10m or 1h30m.
                  Defaults to 0.
                maxLength: 32
                minLength: 1
                nullable: true
                pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,9})?(h|m|s|ms))+)$
                type: string
              namespaceSelector:
                description: |-
                  The namespaces whose pods are in this queue. An empty selector takes what no other queue does,
                  except kube-system and pods of a system-critical priority.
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
              weight:
                description: >-
                  Room above the guarantees is divided in proportion to the weights. Defaults to
                  1.
                format: int32
                maximum: 1000000.0
                minimum: 1.0
                nullable: true
                type: integer
            required:
            - namespaceSelector
            type: object
            x-kubernetes-validations:
            - fieldPath: .guaranteed
              message: each key must be a resource as pods request it, such as cpu or nvidia.com/gpu
              rule: "!has(self.guaranteed) || self.guaranteed.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || (name.contains('/') && !name.startsWith('requests.') && !name.startsWith('limits.')))"
            - fieldPath: .limit
              message: each key must be a resource as pods request it, such as cpu or nvidia.com/gpu
              rule: "!has(self.limit) || self.limit.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || (name.contains('/') && !name.startsWith('requests.') && !name.startsWith('limits.')))"
            - fieldPath: .guaranteed
              message: must not be above the limit
              rule: "!has(self.guaranteed) || !has(self.limit) || self.guaranteed.all(name, !(name in self.limit) || !quantity(string(self.guaranteed[name])).isGreaterThan(quantity(string(self.limit[name]))))"
            - fieldPath: .namespaceSelector.matchExpressions
              message: the operators In and NotIn take values, and Exists and DoesNotExist take none
              rule: "!has(self.namespaceSelector.matchExpressions) || self.namespaceSelector.matchExpressions.all(it, has(it.values) && size(it.values) > 0 ? it.operator == 'In' || it.operator == 'NotIn' : it.operator == 'Exists' || it.operator == 'DoesNotExist')"
          status:
            default: {}
            description: What a queue's pods use, and how many wait.
            properties:
              borrowed:
                additionalProperties:
                  description: |-
                    Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                    The serialization format is:

                    ``` <quantity>        ::= <signedNumber><suffix>

                    	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                    <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                    	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                    <decimalSI>       ::= m | "" | k | M | G | T | P | E

                    	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                    <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                    No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                    When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                    Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                    - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                    The sign will be omitted unless the number is negative.

                    Examples:

                    - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                    Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                    Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                    This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                  x-kubernetes-int-or-string: true
                description: How much of that is above its guarantee.
                type: object
              conditions:
                description: |-
                  OverLimit: it uses more than its limit. Overcommitted: the cluster has less of a resource that
                  it is guaranteed than all queues together are.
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
              observedGeneration:
                default: -1
                description: The generation that is in effect; -1 until berth has seen the queue.
                format: int64
                type: integer
              pendingPods:
                default: 0
                description: How many of its pods wait for one of berth's profiles. Gated pods do not count.
                format: uint32
                minimum: 0.0
                type: integer
              share:
                description: |-
                  The largest part of the cluster that it borrows of any resource, divided by its weight. The
                  queue with the lowest share is served first.
                nullable: true
                type: string
              summary:
                description: Amounts as text, for the columns of `kubectl get`.
                nullable: true
                properties:
                  guaranteed:
                    description: Its guarantee.
                    type: string
                  limit:
                    description: Its limit.
                    type: string
                  used:
                    description: What it uses.
                    type: string
                type: object
              used:
                additionalProperties:
                  description: |-
                    Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                    The serialization format is:

                    ``` <quantity>        ::= <signedNumber><suffix>

                    	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                    <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                    	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                    <decimalSI>       ::= m | "" | k | M | G | T | P | E

                    	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                    <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                    No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                    When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                    Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                    - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                    The sign will be omitted unless the number is negative.

                    Examples:

                    - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                    Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                    Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                    This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                  x-kubernetes-int-or-string: true
                description: What its pods on nodes request, of each resource that counts towards shares.
                type: object
            type: object
        required:
        - spec
        title: SchedulerQueue
        type: object
    served: true
    storage: true
    subresources:
      status: {}
