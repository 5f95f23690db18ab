name: One kind of pod on one kind of node
duration: 168h
warmUp: 1h

groups:
  - {name: general-8, price: 0.384, template: {allocatable: {cpu: 7900m, memory: 29Gi}}}

manifests:
  - kind: DaemonSet
    metadata: {name: agent, namespace: kube-system}
    spec: {template: {spec: {containers: [{resources: {requests: {cpu: 250m, memory: 500Mi}}}]}}}
  - kind: Deployment
    metadata: {name: app}
    spec:
      template:
        metadata: {labels: {app: app}}
        spec: {containers: [{resources: {requests: {cpu: 500m, memory: 1792Mi}}}]}
  - kind: PodDisruptionBudget
    metadata: {name: app}
    spec: {maxUnavailable: 10%, selector: {matchLabels: {app: app}}}

timeline:
  - daily: {workload: app, replicas: {4h: 150, 14h: 450}}
