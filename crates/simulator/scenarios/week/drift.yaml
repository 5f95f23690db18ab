name: Steady services whose requests change from release to release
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
    metadata: {name: orders}
    spec:
      replicas: 40
      template:
        metadata: {labels: {app: orders}}
        spec: {containers: [{resources: {requests: {cpu: 1, memory: 7Gi}}}]}
  - kind: PodDisruptionBudget
    metadata: {name: orders}
    spec: {maxUnavailable: 10%, selector: {matchLabels: {app: orders}}}
  - kind: Deployment
    metadata: {name: catalogue}
    spec:
      replicas: 30
      template:
        metadata: {labels: {app: catalogue}}
        spec: {containers: [{resources: {requests: {cpu: 2, memory: 3Gi}}}]}
  - kind: PodDisruptionBudget
    metadata: {name: catalogue}
    spec: {maxUnavailable: 10%, selector: {matchLabels: {app: catalogue}}}
  - kind: Deployment
    metadata: {name: sessions}
    spec:
      replicas: 40
      template:
        metadata: {labels: {app: sessions}}
        spec: {containers: [{resources: {requests: {cpu: 500m, memory: 4Gi}}}]}
  - kind: Deployment
    metadata: {name: gateway}
    spec:
      replicas: 30
      template:
        metadata: {labels: {app: gateway}}
        spec: {containers: [{resources: {requests: {cpu: 750m, memory: 1Gi}}}]}

timeline:
  - {at: 14h, rollout: {workload: orders, requests: {memory: 2Gi}}}
  - {at: 38h, rollout: {workload: catalogue, requests: {cpu: 1200m}}}
  - {at: 62h, rollout: {workload: sessions, requests: {cpu: 800m, memory: 1Gi}}}
  - {at: 86h, scale: {workload: gateway, replicas: 60}}
  - {at: 110h, rollout: {workload: catalogue, requests: {memory: 8Gi}}}
