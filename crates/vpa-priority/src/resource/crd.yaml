apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalers.autoscaling.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/kubernetes/pull/63797
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names:
    kind: VerticalPodAutoscaler
    plural: verticalpodautoscalers
    singular: verticalpodautoscaler
    shortNames: [vpa]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.updatePolicy.updateMode}
        - {name: CPU, type: string, jsonPath: ".status.recommendation.containerRecommendations[0].target.cpu"}
        - {name: Mem, type: string, jsonPath: ".status.recommendation.containerRecommendations[0].target.memory"}
        - {name: Provided, type: string, jsonPath: ".status.conditions[?(@.type=='RecommendationProvided')].status"}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: MinReplicas, type: integer, priority: 1, jsonPath: .spec.updatePolicy.minReplicas}
        - {name: OOMSeconds, type: integer, priority: 1, jsonPath: .spec.updatePolicy.evictAfterOOMSeconds}
      schema:
        openAPIV3Schema:
          description: Keeps the requests and limits of one workload's containers in line with their usage.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [targetRef]
              properties:
                targetRef:
                  description: The topmost controller of the pods, of a built-in kind or with a scale subresource.
                  type: object
                  required: [kind, name]
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
                recommenders:
                  description: The one recommender that serves it, if not `default`.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                updatePolicy:
                  type: object
                  properties:
                    updateMode:
                      description: Which pods are changed, and how.
                      type: string
                      enum: ["Off", Initial, Recreate, InPlaceOrRecreate, InPlace, Auto]
                    minReplicas:
                      description: With fewer live pods, none is disrupted. Replaces the updater's own minimum.
                      type: integer
                      format: int32
                    evictionRequirements:
                      description: Some container must meet all of these before its pod is disrupted.
                      type: array
                      items:
                        type: object
                        required: [resources, changeRequirement]
                        properties:
                          resources: {type: array, items: {type: string}}
                          changeRequirement: {type: string, enum: [TargetHigherThanRequests, TargetLowerThanRequests]}
                    evictAfterOOMSeconds: {description: Kept but ignored., type: integer, format: int32}
                resourcePolicy:
                  type: object
                  properties:
                    containerPolicies:
                      type: array
                      items:
                        type: object
                        properties:
                          containerName:
                            description: A name, or `*` for containers that have no policy of their own.
                            type: string
                          mode: {type: string, enum: [Auto, "Off"]}
                          minAllowed: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                          maxAllowed: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                          controlledResources:
                            description: Which of cpu and memory are scaled; both unless stated.
                            type: array
                            items: {type: string}
                          controlledValues:
                            description: Whether limits keep their ratio to requests, as they do unless stated.
                            type: string
                            enum: [RequestsAndLimits, RequestsOnly]
                          oomBumpUpRatio: {description: Kept but ignored., x-kubernetes-int-or-string: true}
                          oomMinBumpUp: {description: Kept but ignored., x-kubernetes-int-or-string: true}
                          memoryAggregationIntervalSeconds: {description: Kept but ignored., type: integer}
                          memoryAggregationIntervalCount: {description: Kept but ignored., type: integer}
                          startupBoost:
                            description: Kept but ignored.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                startupBoost: {description: Kept but ignored., type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                recommendation:
                  type: object
                  properties:
                    containerRecommendations:
                      type: array
                      items:
                        type: object
                        required: [target]
                        properties:
                          containerName: {type: string}
                          target: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                          lowerBound: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                          upperBound: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                          uncappedTarget: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
    # Listed only because a cluster may once have stored it, and the API server would then refuse this definition.
    - name: v1beta2
      served: false
      storage: false
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
