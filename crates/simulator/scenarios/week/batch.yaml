name: Bursts of jobs that may not be evicted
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
    metadata: {name: control}
    spec:
      replicas: 6
      template:
        metadata: {labels: {app: control}}
        spec: {containers: [{resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
  - kind: Job
    metadata: {name: builds}
    spec:
      parallelism: 20
      completions: 40
      template:
        metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}
        spec: {containers: [{resources: {requests: {cpu: 3, memory: 4Gi}}}]}
  - kind: Job
    metadata: {name: etl}
    spec:
      parallelism: 40
      completions: 120
      template:
        metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}
        spec: {containers: [{resources: {requests: {cpu: 1800m, memory: 14Gi}}}]}
  - kind: Job
    metadata: {name: render}
    spec:
      parallelism: 12
      completions: 24
      template:
        metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}
        spec: {containers: [{resources: {requests: {cpu: 7, memory: 10Gi}}}]}
  - kind: Job
    metadata: {name: tests}
    spec:
      parallelism: 60
      completions: 60
      template:
        metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}
        spec: {containers: [{resources: {requests: {cpu: 700m, memory: 2Gi}}}]}

timeline:
  - {at: 30m, every: 3h, runJob: {workload: builds, podTime: 18m}}
  - {at: 1h, every: 12h, runJob: {workload: etl, podTime: 45m}}
  - {at: 5h, every: 17h, runJob: {workload: render, podTime: 2h}}
  - {at: 50m, every: 2h, runJob: {workload: tests, podTime: 12m}}
