# Two pools. One node is busy, one can go, and one is held by three of its pods. Two pods are pending.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: general-1
    labels: &general
      eks.amazonaws.com/nodegroup: general
      node.kubernetes.io/instance-type: m6i.xlarge
  status: &four-cores
    capacity: {cpu: "4", memory: 16Gi, pods: "58"}
    allocatable: {cpu: 3920m, memory: 15Gi, pods: "58"}
    conditions: [{type: Ready, status: "True"}]
- {apiVersion: v1, kind: Node, metadata: {name: general-2, labels: *general}, status: *four-cores}
- {apiVersion: v1, kind: Node, metadata: {name: general-3, labels: *general}, status: *four-cores}
- apiVersion: v1
  kind: Node
  metadata:
    name: large-1
    labels:
      eks.amazonaws.com/nodegroup: large
      node.kubernetes.io/instance-type: m6i.4xlarge
  status:
    capacity: {cpu: "16", memory: 64Gi, pods: "234"}
    allocatable: {cpu: 15890m, memory: 60Gi, pods: "234"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: coredns-1
    namespace: kube-system
    ownerReferences: [{kind: ReplicaSet, name: coredns, controller: true}]
  spec:
    nodeName: general-1
    containers: &small [{name: main, resources: {requests: {cpu: 250m, memory: 256Mi}}}]
  status: &running
    phase: Running
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata: {name: db-0, namespace: shop, ownerReferences: [{kind: StatefulSet, name: db, controller: true}]}
  spec:
    nodeName: general-1
    containers: [{name: main, resources: {requests: {cpu: "3", memory: 8Gi}}}]
  status: *running
- apiVersion: v1
  kind: Pod
  metadata: {name: web-1, namespace: shop, ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}
  spec:
    nodeName: general-2
    containers: *small
    volumes: [{name: uploads, persistentVolumeClaim: {claimName: uploads}}]
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: api-1
    namespace: shop
    labels: {app: api}
    ownerReferences: [{kind: ReplicaSet, name: api, controller: true}]
  spec: {nodeName: general-3, containers: *small}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata: {name: cache-1, namespace: shop, ownerReferences: [{kind: ReplicaSet, name: cache, controller: true}]}
  spec: {nodeName: general-3, containers: *small, volumes: [{name: scratch, emptyDir: {}}]}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata: {name: debug, namespace: shop}
  spec: {nodeName: general-3, containers: *small}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata: {name: train, namespace: data, ownerReferences: [{kind: Job, name: train, controller: true}]}
  spec:
    nodeName: large-1
    containers: [{name: main, resources: {requests: {cpu: "14", memory: 32Gi}}}]
  status: *running
- apiVersion: v1
  kind: Pod
  metadata: {name: import, namespace: data}
  spec:
    containers: [{name: main, resources: {requests: {cpu: "6", memory: 8Gi}}}]
  status: &pending
    phase: Pending
    conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
- apiVersion: v1
  kind: Pod
  metadata: {name: giant, namespace: data}
  spec:
    containers: [{name: main, resources: {requests: {cpu: "64", memory: 32Gi}}}]
  status: *pending
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: api, namespace: shop}
  spec: {minAvailable: 1, selector: {matchLabels: {app: api}}}
  status: {disruptionsAllowed: 0}
kind: List
