name: Services of unlike shapes that follow the day
duration: 168h
warmUp: 1h

groups:
  - {name: general-4, price: 0.192, template: {allocatable: {cpu: 3900m, memory: 14Gi}}}
  - {name: general-8, price: 0.384, template: {allocatable: {cpu: 7900m, memory: 29Gi}}}
  - {name: general-16, price: 0.768, template: {allocatable: {cpu: 15900m, memory: 59Gi}}}
  - {name: compute-4, price: 0.17, template: {allocatable: {cpu: 3900m, memory: 7Gi}}}
  - {name: compute-16, price: 0.68, template: {allocatable: {cpu: 15900m, memory: 29Gi}}}
  - {name: memory-4, price: 0.252, template: {allocatable: {cpu: 3900m, memory: 29Gi}}}
  - {name: memory-16, price: 1.008, template: {allocatable: {cpu: 15900m, memory: 120Gi}}}

manifests:
  - kind: DaemonSet
    metadata: {name: agent, namespace: kube-system}
    spec: {template: {spec: {containers: [{resources: {requests: {cpu: 250m, memory: 500Mi}}}]}}}
  - kind: Deployment
    metadata: {name: front}
    spec:
      template:
        metadata: {labels: {app: front}}
        spec: {containers: [{resources: {requests: {cpu: 1, memory: 1536Mi}}}]}
  - kind: PodDisruptionBudget
    metadata: {name: front}
    spec: {maxUnavailable: 10%, selector: {matchLabels: {app: front}}}
  - kind: Deployment
    metadata: {name: api}
    spec:
      template:
        metadata: {labels: {app: api}}
        spec: {containers: [{resources: {requests: {cpu: 500m, memory: 2Gi}}}]}
  - kind: PodDisruptionBudget
    metadata: {name: api}
    spec: {maxUnavailable: 10%, selector: {matchLabels: {app: api}}}
  - kind: Deployment
    metadata: {name: search}
    spec:
      template:
        metadata: {labels: {app: search}}
        spec: {containers: [{resources: {requests: {cpu: 1500m, memory: 12Gi}}}]}
  - kind: Deployment
    metadata: {name: workers}
    spec:
      template:
        metadata: {labels: {app: workers}}
        spec: {containers: [{resources: {requests: {cpu: 2, memory: 3Gi}}}]}
  - kind: Deployment
    metadata: {name: cache}
    spec:
      replicas: 12
      template:
        metadata: {labels: {app: cache}}
        spec: {containers: [{resources: {requests: {cpu: 250m, memory: 6Gi}}}]}

timeline:
  - daily: {workload: front, replicas: {4h: 25, 12h: 120, 20h: 150}}
  - daily: {workload: api, replicas: {4h: 30, 11h: 110, 19h: 90}}
  - daily: {workload: search, replicas: {4h: 5, 14h: 20}}
  - daily: {workload: workers, replicas: {2h: 30, 9h: 6, 21h: 10}}
  - {at: 10h, every: 24h, rollout: {workload: api}}
