# Nodes, the Lease and the status ConfigMap may be updated but not patched; pods may be evicted but not deleted.
- { apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update] }
- { apiGroups: [""], resources: [events], verbs: [create, patch] }
- { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
- { apiGroups: [""], resources: [pods/status], verbs: [update] }
- apiGroups: [""]
  resources: [namespaces, persistentvolumeclaims, persistentvolumes, pods, podtemplates, replicationcontrollers, services]
  verbs: [get, list, watch]
- { apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create] }
- { apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [update, delete] }
- { apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list, watch] }
- { apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch] }
- { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch] }
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [get, list, watch]
- { apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: [get, list, watch] }
- { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
- { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, update] }
