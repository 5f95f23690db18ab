apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: federatedhorizontalpodautoscalers.autoscaler.internal
spec:
  group: autoscaler.internal
  scope: Namespaced
  names:
    kind: FederatedHorizontalPodAutoscaler
    listKind: FederatedHorizontalPodAutoscalerList
    plural: federatedhorizontalpodautoscalers
    singular: federatedhorizontalpodautoscaler
    shortNames: [fedhpa]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Target, type: string, jsonPath: .spec.scaleTargetRef.name}
        - {name: Min, type: integer, jsonPath: .spec.minReplicas}
        - {name: Max, type: integer, jsonPath: .spec.maxReplicas}
        - {name: Current, type: integer, jsonPath: .status.currentReplicas}
        - {name: Desired, type: integer, jsonPath: .status.desiredReplicas}
        - {name: Members, type: integer, jsonPath: .status.sharingMembers}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Limited, type: string, jsonPath: '.status.conditions[?(@.type=="ScalingLimited")].status'}
        - {name: CPU%, type: integer, priority: 1, jsonPath: .status.currentCPUUtilizationPercentage}
        - {name: Unmanaged, type: integer, priority: 1, jsonPath: .status.unmanagedReplicas}
        - {name: Overshoot, type: integer, priority: 1, jsonPath: .status.possibleOvershoot}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Shares one horizontal pod autoscaler's minimum and maximum among member clusters.
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              description: An autoscaling/v2 HorizontalPodAutoscaler spec, and how to share it.
              required: [scaleTargetRef, maxReplicas]
              x-kubernetes-validations:
                - rule: self.minReplicas <= self.maxReplicas
                  message: minReplicas must not exceed maxReplicas
                - rule: "!has(self.members) || self.members.map(m, has(m.minReplicas) ? m.minReplicas : 0).sum() <= self.maxReplicas"
                  message: the members' minReplicas must not add up to more than maxReplicas
                - rule: "!has(self.forbiddenWindow) || has(self.allocator) && self.allocator == 'Stepwise'"
                  message: forbiddenWindow applies only to the Stepwise allocator
              properties:
                scaleTargetRef:
                  type: object
                  description: The workload, which has this name and namespace in every member.
                  required: [kind, name]
                  properties:
                    apiVersion: {type: string, minLength: 1, maxLength: 317, default: apps/v1}
                    kind: {type: string, minLength: 1, maxLength: 63}
                    name: {type: string, minLength: 1, maxLength: 253}
                minReplicas:
                  description: The least that the members' minima add up to. Each member runs at least one replica.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 2147483647
                  default: 1
                maxReplicas:
                  description: The most that the members' maxima add up to.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 2147483647
                metrics:
                  description: Copied to each member's HPA. Without any, the target is 80% of requested CPU.
                  type: array
                  maxItems: 100
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [type]
                    x-kubernetes-validations:
                      - rule: >-
                          has(self.resource) == (self.type == 'Resource') &&
                          has(self.containerResource) == (self.type == 'ContainerResource') &&
                          has(self.pods) == (self.type == 'Pods') &&
                          has(self.object) == (self.type == 'Object') &&
                          has(self.external) == (self.type == 'External')
                        message: a metric must have the field that its type names, and no other
                    properties:
                      type: {type: string, enum: [Resource, ContainerResource, Pods, Object, External]}
                      resource:
                        type: object
                        required: [name, target]
                        properties:
                          name: {type: string, minLength: 1}
                          target: &target
                            type: object
                            required: [type]
                            x-kubernetes-validations:
                              - rule: >-
                                  self.type == 'Utilization' ? has(self.averageUtilization) :
                                  self.type == 'AverageValue' ? has(self.averageValue) : has(self.value)
                                message: a target must have the amount that its type names
                            properties:
                              type: {type: string, enum: [Utilization, AverageValue, Value]}
                              averageUtilization: {type: integer, format: int32, minimum: 1}
                              averageValue: &quantity
                                x-kubernetes-int-or-string: true
                                anyOf: [{type: integer}, {type: string}]
                                pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                              value: *quantity
                      containerResource:
                        type: object
                        required: [name, container, target]
                        properties:
                          name: {type: string, minLength: 1}
                          container: {type: string, minLength: 1}
                          target: *target
                      pods: &named-metric
                        type: object
                        required: [metric, target]
                        properties:
                          metric: &metric
                            type: object
                            required: [name]
                            properties:
                              name: {type: string, minLength: 1}
                              selector: &selector
                                type: object
                                description: A label selector.
                                x-kubernetes-map-type: atomic
                                properties:
                                  matchLabels:
                                    type: object
                                    additionalProperties: {type: string}
                                  matchExpressions:
                                    type: array
                                    maxItems: 100
                                    items:
                                      type: object
                                      required: [key, operator]
                                      x-kubernetes-validations:
                                        - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                          message: In and NotIn need values; Exists and DoesNotExist take none
                                      properties:
                                        key: {type: string, minLength: 1}
                                        operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                                        values:
                                          type: array
                                          items: {type: string}
                          target: *target
                      external: *named-metric
                      object:
                        type: object
                        required: [describedObject, metric, target]
                        properties:
                          describedObject:
                            type: object
                            required: [kind, name]
                            properties:
                              apiVersion: {type: string}
                              kind: {type: string, minLength: 1}
                              name: {type: string, minLength: 1}
                          metric: *metric
                          target: *target
                behavior:
                  type: object
                  description: Copied to each member's HPA, so a policy that counts pods counts them in each member.
                  properties:
                    scaleUp: &rules
                      type: object
                      properties:
                        stabilizationWindowSeconds: {type: integer, format: int32, minimum: 0, maximum: 3600}
                        selectPolicy: {type: string, enum: [Max, Min, Disabled]}
                        tolerance: *quantity
                        policies:
                          type: array
                          minItems: 1
                          x-kubernetes-list-type: atomic
                          items:
                            type: object
                            required: [type, value, periodSeconds]
                            properties:
                              type: {type: string, enum: [Pods, Percent]}
                              value: {type: integer, format: int32, minimum: 1}
                              periodSeconds: {type: integer, format: int32, minimum: 1, maximum: 1800}
                    scaleDown: *rules
                clusterSelector: *selector
                members:
                  description: Terms for single members. Listing a member here does not select it.
                  type: array
                  maxItems: 1000
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    x-kubernetes-validations:
                      - rule: "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas"
                        message: minReplicas must not exceed maxReplicas
                    properties:
                      name: {type: string, minLength: 1, maxLength: 253}
                      weight:
                        description: Its claim relative to the others', which is 1 unless given. Stepwise ignores it.
                        type: integer
                        minimum: 1
                        maximum: 10000
                      minReplicas: {type: integer, format: int32, minimum: 1, maximum: 2147483647}
                      maxReplicas: {type: integer, format: int32, minimum: 1, maximum: 2147483647}
                allocator:
                  description: Demand, the default, moves what members need in one step. Stepwise moves a replica at a time.
                  type: string
                  enum: [Demand, Stepwise]
                forbiddenWindow:
                  description: Under Stepwise, how long after scaling a member gives nothing away. 2m unless given.
                  type: string
                  maxLength: 32
                  pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$'
                lostAfter:
                  description: How long a silent member keeps its share, such as 90s or 1h, or never. 5m unless given.
                  type: string
                  maxLength: 32
                  pattern: '^([Nn]ever|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$'
            status:
              type: object
              description: The members' figures. It is also the record of what a silent member holds, so do not edit it.
              properties:
                observedGeneration: {type: integer, format: int64}
                currentReplicas: {type: integer, description: The sum over the members that answer.}
                desiredReplicas: {type: integer, description: The sum over the members that answer.}
                lastScaleTime: {type: string, format: date-time, description: The latest time at which any member scaled.}
                currentCPUUtilizationPercentage: {type: integer, description: The members' mean by replica.}
                sharingMembers: {type: integer, description: How many members hold a share.}
                unmanagedReplicas: {type: integer, description: Replicas of the workload that no share covers.}
                possibleOvershoot:
                  type: integer
                  description: By how much all the maxima, lost members' included, exceed maxReplicas.
                members:
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [name, state]
                    properties:
                      name: {type: string}
                      state: {type: string}
                      message: {type: string}
                      since: {type: string, format: date-time}
                      minReplicas: {type: integer}
                      maxReplicas: {type: integer}
                      raise:
                        type: object
                        description: Room set aside for the member that its HPA does not show yet.
                        required: [maxReplicas, serial, since]
                        properties:
                          maxReplicas: {type: integer}
                          serial: {type: integer}
                          since: {type: string, format: date-time}
                      currentReplicas: {type: integer}
                      desiredReplicas: {type: integer}
                      wantedReplicas: {type: integer, description: What its metrics would ask for without bounds.}
                      readyReplicas: {type: integer}
                      unmanagedReplicas: {type: integer}
                      currentCPUUtilizationPercentage: {type: integer}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
