# Between them, these set every field that is read from protobuf.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: { name: low }
value: -5
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: { name: sandbox }
handler: sandbox
overhead: { podFixed: { cpu: 10m } }
---
apiVersion: v1
kind: Pod
metadata:
  name: everything
  namespace: default
  labels: { app: db, track: stable, apps.kubernetes.io/pod-index: "3" }
  annotations:
    kept: "yes"
    dropped: "yes"
    cluster-autoscaler.kubernetes.io/safe-to-evict: on-completion
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: cache,other
    cluster-autoscaler.kubernetes.io/enable-ds-eviction: "no"
    cluster-autoscaler.kubernetes.io/pod-scale-up-delay: 90s
  ownerReferences:
    - { apiVersion: v1, kind: ConfigMap, name: notes, uid: u1 }
    - { apiVersion: apps/v1, kind: StatefulSet, name: db, uid: u2, controller: true }
spec:
  nodeName: node-1
  schedulerName: packer
  priorityClassName: low
  priority: -5
  preemptionPolicy: Never
  runtimeClassName: sandbox
  overhead: { cpu: 10m }
  terminationGracePeriodSeconds: 600
  nodeSelector: { disk: ssd }
  tolerations:
    - { key: gpu, value: "yes", effect: NoSchedule }
    - { operator: Exists }
  initContainers:
    - { name: proxy, image: app, restartPolicy: Always, resources: { requests: { cpu: 100m } }, ports: [{ containerPort: 1, hostPort: 53, protocol: UDP, hostIP: 10.0.0.1 }] }
    - { name: migrate, image: app, resources: { requests: { cpu: 100m, memory: 2Gi } }, ports: [{ containerPort: 1, hostPort: 54 }] }
  containers:
    - name: main
      image: app
      env: [{ name: PASSWORD, value: hunter2 }]
      ports: [{ containerPort: 80, hostPort: 8080, hostIP: 0.0.0.0 }, { containerPort: 81 }]
      resources: { requests: { cpu: 1, memory: 1Gi, example.com/disk: 2 }, limits: { example.com/disk: 2 } }
  volumes:
    - { name: fast, emptyDir: { medium: Memory } }
    - { name: cache, emptyDir: {} }
    - { name: logs, hostPath: { path: /var/log } }
    - { name: data, persistentVolumeClaim: { claimName: data-db-3 } }
    - { name: scratch, ephemeral: { volumeClaimTemplate: { spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } } } } }
    - { name: ebs, awsElasticBlockStore: { volumeID: vol-1, readOnly: true } }
    - { name: gce, gcePersistentDisk: { pdName: pd-1, readOnly: true } }
    - { name: iscsi, iscsi: { targetPortal: portal, iqn: "iqn.2001-04.com.example:disk", lun: 0, readOnly: true } }
    - { name: rbd, rbd: { monitors: [one, two], image: image, pool: fast, readOnly: true } }
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{ key: cores, operator: Gt, values: ["4"] }]
          - matchFields: [{ key: metadata.name, operator: NotIn, values: [node-2] }]
      preferredDuringSchedulingIgnoredDuringExecution:
        - { weight: 10, preference: { matchExpressions: [{ key: spot, operator: DoesNotExist }] } }
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - { topologyKey: zone, labelSelector: { matchLabels: { app: cache } }, namespaces: [shop], namespaceSelector: {} }
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: host }]
      preferredDuringSchedulingIgnoredDuringExecution:
        - { weight: 20, podAffinityTerm: { topologyKey: zone, labelSelector: { matchExpressions: [{ key: app, operator: Exists }] } } }
  topologySpreadConstraints:
    - topologyKey: zone
      maxSkew: 2
      minDomains: 3
      whenUnsatisfiable: DoNotSchedule
      nodeAffinityPolicy: Ignore
      nodeTaintsPolicy: Honor
      labelSelector: { matchLabels: { app: db } }
      matchLabelKeys: [track, absent]
    - { topologyKey: host, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {} }
status:
  phase: Running
  conditions: [{ type: Ready, status: "True" }]
  containerStatuses:
    - { name: main, image: app, imageID: "", ready: true, restartCount: 0, allocatedResources: { cpu: 2, memory: 1Gi }, resources: { requests: { cpu: 1, memory: 3Gi } } }
  initContainerStatuses:
    - { name: proxy, image: app, imageID: "", ready: true, restartCount: 0, allocatedResources: { cpu: 300m } }
---
apiVersion: v1
kind: Pod
metadata: { name: waiting, namespace: default }
spec:
  resources: { requests: { cpu: 4 } }
  resourceClaims: [{ name: gpu, resourceClaimName: gpu }]
  containers: [{ name: main, image: app }]
status:
  nominatedNodeName: node-1
  conditions: [{ type: PodScheduled, status: "False", reason: Unschedulable }]
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels: { disk: ssd }
  annotations: { note: kept, kubectl.kubernetes.io/last-applied-configuration: "{}" }
spec:
  providerID: test://1
  unschedulable: true
  taints: [{ key: gpu, value: "yes", effect: NoSchedule }]
status:
  capacity: { cpu: 4, memory: 16Gi, pods: 110, nvidia.com/gpu: 1 }
  allocatable: { cpu: 3500m, memory: 15G, pods: 110, nvidia.com/gpu: 1 }
  conditions:
    - { type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z" }
    - { type: DiskPressure, status: "False", lastTransitionTime: "2026-01-02T00:00:00Z" }
    - { type: Suspended, status: "True", lastTransitionTime: "2026-01-03T00:00:00Z" }
