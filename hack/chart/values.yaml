image:
  # Required: where you pushed the image built from hack/image/Dockerfile.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullSecrets: []

# Each of the three controllers takes the settings shown for `nodes`, apart from its first two.
nodes:
  # Required: aws, clusterapi, externalgrpc, kwok, or a provider of your own.
  cloudProvider: ""
  # The text of the file that --cloud-config names. Mount a Secret instead if it holds credentials.
  cloudConfig: ""
  enabled: true
  replicas: 2
  # Flags by name, without dashes. A list repeats the flag.
  #   scale-down-unneeded-time: 5m
  #   nodes: ["1:10:workers", "0:4:gpus"]
  args: {}
  env: []
  volumes: []
  volumeMounts: []
  resources:
    requests: { cpu: 50m, memory: 256Mi }
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  # By default, replicas prefer different nodes.
  affinity: {}
  podAnnotations: {}
  # Such as eks.amazonaws.com/role-arn.
  serviceAccountAnnotations: {}
  # Added to the ClusterRole.
  extraRules: []

# These two need `autoscaler crds | kubectl apply --server-side -f -`.
vertical:
  enabled: false
  replicas: 2
  args: {}
  resources:
    requests: { cpu: 50m, memory: 256Mi }
  priorityClassName: system-cluster-critical

federation:
  enabled: false
  replicas: 2
  args: {}
  resources:
    requests: { cpu: 50m, memory: 64Mi }

# A PodMonitor and a PrometheusRule, for the Prometheus Operator.
monitoring:
  enabled: false
  # Labels by which your Prometheus selects the two.
  labels: {}
