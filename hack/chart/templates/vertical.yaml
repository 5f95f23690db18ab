{{- define "autoscaler.vertical.clusterRules" }}
- { apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [get, list, watch] }
- { apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers/status], verbs: [patch] }
- { apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalercheckpoints], verbs: [list, create, patch, delete] }
- { apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list] }
- { apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch] }
- { apiGroups: [""], resources: [pods/resize], verbs: [patch] }
- { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
- { apiGroups: [""], resources: [events], verbs: [list, watch, create, patch] }
- { apiGroups: [""], resources: [limitranges, nodes, replicationcontrollers], verbs: [list, watch] }
- { apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch] }
- { apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch] }
- { apiGroups: ["*"], resources: ["*/scale"], verbs: [get] }
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [vpa-webhook-config]
  verbs: [get, patch]
{{- end }}

{{- define "autoscaler.vertical.rules" }}
- { apiGroups: [""], resources: [secrets], resourceNames: [{{ . }}], verbs: [get, update] }
- { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [vpa-admission-controller, vpa-recommender-lease, vpa-updater]
  verbs: [get, update]
{{- end }}

{{- if .Values.vertical.enabled }}
{{- $this := dict "root" $ "component" "vertical" }}
{{- $name := include "autoscaler.name" $this }}
{{- /* The controller fills in these two. Making them here spares it the right to create any Secret or webhook. */}}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "autoscaler.metadata" $this | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: vpa-webhook-config
---
apiVersion: v1
kind: Service
metadata:
  {{- include "autoscaler.metadata" $this | nindent 2 }}
spec:
  selector: {{ include "autoscaler.selector" $this }}
  ports:
    - { name: webhook, port: 443, targetPort: 8000 }
{{- $args := list "vpa" "--leader-elect" (print "--leader-elect-resource-namespace=" .Release.Namespace) }}
{{- $args = concat $args (list (print "--webhook-service=" $name) (print "--webhook-secret=" $name)) }}
{{- $roles := dict "clusterRules" (include "autoscaler.vertical.clusterRules" .) "rules" (include "autoscaler.vertical.rules" $name) }}
{{- include "autoscaler.controller" (merge (dict "args" $args) $roles $this) }}
{{- end }}
