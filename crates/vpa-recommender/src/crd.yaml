apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalercheckpoints.autoscaling.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/kubernetes/pull/63797
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names:
    kind: VerticalPodAutoscalerCheckpoint
    plural: verticalpodautoscalercheckpoints
    singular: verticalpodautoscalercheckpoint
    shortNames: [vpacheckpoint]
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: One container's usage history, from which the recommender resumes after a restart.
          type: object
          properties:
            spec:
              type: object
              properties:
                vpaObjectName: {type: string}
                containerName: {type: string}
            status:
              type: object
              properties:
                version: {type: string}
                lastUpdateTime: {type: string, format: date-time, nullable: true}
                firstSampleStart: {type: string, format: date-time, nullable: true}
                lastSampleStart: {type: string, format: date-time, nullable: true}
                totalSamplesCount: {type: integer}
                cpuHistogram:
                  type: object
                  properties:
                    referenceTimestamp: {type: string, format: date-time, nullable: true}
                    totalWeight: {type: number}
                    bucketWeights: {type: object, x-kubernetes-preserve-unknown-fields: true}
                memoryHistogram:
                  type: object
                  properties:
                    referenceTimestamp: {type: string, format: date-time, nullable: true}
                    totalWeight: {type: number}
                    bucketWeights: {type: object, x-kubernetes-preserve-unknown-fields: true}
    # Listed only because a cluster may once have stored it, and the API server would then refuse this definition.
    - name: v1beta2
      served: false
      storage: false
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
