# The scenario of `autoscaler simulate --demo`.
name: A day in the life of an online shop
duration: 24h
warmUp: 1h

groups:
  - name: general-a
    price: 0.384
    min: 1
    max: 30
    template: {zone: a, allocatable: {cpu: 7900m, memory: 30Gi}}
  - name: general-b
    price: 0.384
    min: 1
    max: 30
    template: {zone: b, allocatable: {cpu: 7900m, memory: 30Gi}}
  - name: general-c
    price: 0.384
    min: 1
    max: 30
    template: {zone: c, allocatable: {cpu: 7900m, memory: 30Gi}}
  - name: compute-a
    price: 0.68
    max: 20
    template: {zone: a, allocatable: {cpu: 15900m, memory: 29Gi}}
  - name: compute-b
    price: 0.68
    max: 20
    template: {zone: b, allocatable: {cpu: 15900m, memory: 29Gi}}
  - name: memory-a
    price: 0.504
    max: 20
    template: {zone: a, allocatable: {cpu: 7900m, memory: 61Gi}}
  - name: gpu-b
    price: 1.21
    max: 8
    bootTime: 4m
    template:
      zone: b
      allocatable: {cpu: 7900m, memory: 30Gi, nvidia.com/gpu: 1}
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]

manifests:
  - kind: DaemonSet
    metadata: {name: log-agent, namespace: kube-system}
    spec:
      template:
        spec:
          tolerations: [{operator: Exists}]
          containers: [{resources: {requests: {cpu: 200m, memory: 400Mi}}}]
  - kind: Deployment
    metadata: {name: storefront, namespace: shop}
    spec:
      template:
        metadata: {labels: {app: storefront}}
        spec:
          containers: [{resources: {requests: {cpu: 1, memory: 1536Mi}}}]
  - kind: PodDisruptionBudget
    metadata: {name: storefront, namespace: shop}
    spec: {maxUnavailable: 15%, selector: {matchLabels: {app: storefront}}}
  - kind: Deployment
    metadata: {name: checkout, namespace: shop}
    spec:
      template:
        metadata: {labels: {app: checkout}}
        spec:
          containers: [{resources: {requests: {cpu: 500m, memory: 2Gi}}}]
          topologySpreadConstraints:
            - topologyKey: topology.kubernetes.io/zone
              maxSkew: 2
              nodeTaintsPolicy: Honor
              whenUnsatisfiable: DoNotSchedule
              labelSelector: {matchLabels: {app: checkout}}
  - kind: Deployment
    metadata: {name: search, namespace: shop}
    spec:
      template:
        metadata: {labels: {app: search}}
        spec:
          containers: [{resources: {requests: {cpu: 1500m, memory: 12Gi}}}]
  - kind: StatefulSet
    metadata: {name: database, namespace: shop}
    spec:
      replicas: 3
      template:
        metadata: {labels: {app: database}}
        spec:
          containers: [{resources: {requests: {cpu: 3, memory: 20Gi}}}]
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: database}}}
  - kind: PodDisruptionBudget
    metadata: {name: database, namespace: shop}
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: database}}}
  - kind: Job
    metadata: {name: nightly-reports, namespace: data}
    spec:
      parallelism: 24
      completions: 72
      template:
        metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}
        spec:
          containers: [{resources: {requests: {cpu: 1800m, memory: 14Gi}}}]
  - kind: Job
    metadata: {name: train-recommender, namespace: data}
    spec:
      parallelism: 4
      template:
        metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers: [{resources: {requests: {cpu: 6, memory: 24Gi}, limits: {nvidia.com/gpu: 1}}}]

timeline:
  - daily: {workload: storefront, replicas: {1h: 28, 5h: 20, 9h: 100, 13h: 140, 16h: 110, 20h: 170, 23h: 50}}
  - daily: {workload: checkout, replicas: {4h: 8, 10h: 36, 20h: 60, 23h: 16}}
  - daily: {workload: search, replicas: {4h: 4, 12h: 14, 20h: 18}}
  - {at: 1h30m, runJob: {workload: nightly-reports, podTime: 35m}}
  - {at: 4h30m, runJob: {workload: train-recommender, podTime: 2h}}
  - {at: 10h, rollout: {workload: checkout, requests: {memory: 3Gi}}}
  - {at: 11h40m, for: 2h, stockOut: {group: compute-a}}
  - {at: 12h15m, for: 50m, scale: {workload: storefront, replicas: 300}}
  - {at: 17h, for: 45m, fail: {zone: c}}
