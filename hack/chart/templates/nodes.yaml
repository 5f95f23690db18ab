{{- define "autoscaler.nodes.clusterRules" }}
- { apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update] }
- { apiGroups: [""], resources: [pods], verbs: [get, list, watch] }
- { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
- { apiGroups: [""], resources: [events], verbs: [create, patch] }
- { apiGroups: [""], resources: [namespaces, persistentvolumeclaims, persistentvolumes, replicationcontrollers], verbs: [list, watch] }
- { apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [list, watch] }
- { apiGroups: [batch], resources: [jobs], verbs: [list, watch] }
- { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch] }
- { apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses], verbs: [list, watch] }
{{- if get .args "steer-pods" }}
- { apiGroups: [""], resources: [pods/status], verbs: [update] }
{{- end }}
{{- if eq .cloudProvider "kwok" }}
- { apiGroups: [""], resources: [nodes], verbs: [create, delete] }
{{- else if eq .cloudProvider "clusterapi" }}
- { apiGroups: [cluster.x-k8s.io], resources: [machinedeployments, machinepools, machinesets], verbs: [get, list, watch] }
- { apiGroups: [cluster.x-k8s.io], resources: [machinedeployments/scale, machinepools/scale, machinesets/scale], verbs: [update] }
- { apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list, watch, update] }
- { apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [list] }
{{- end }}
{{- end }}

{{- define "autoscaler.nodes.rules" }}
- { apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create] }
- { apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [update, delete] }
- { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
- { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, update] }
{{- end }}

{{- with .Values.nodes }}
{{- if .enabled }}
{{- $this := dict "root" $ "component" "nodes" }}
{{- $provider := required "nodes.cloudProvider is required" .cloudProvider }}
{{- $args := list (print "--cloud-provider=" $provider) (print "--namespace=" $.Release.Namespace) }}
{{- if .cloudConfig }}
{{- $args = append $args "--cloud-config=/etc/autoscaler/cloud-config" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "autoscaler.metadata" $this | nindent 2 }}
data:
  cloud-config: {{ quote .cloudConfig }}
{{- end }}
{{- $roles := dict "clusterRules" (include "autoscaler.nodes.clusterRules" .) "rules" (include "autoscaler.nodes.rules" .) }}
{{- include "autoscaler.controller" (merge (dict "args" $args) $roles $this) }}
{{- end }}
{{- end }}
