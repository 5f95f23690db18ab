{{- define "autoscaler.federation.clusterRules" }}
- { apiGroups: [autoscaler.internal], resources: [federatedhorizontalpodautoscalers], verbs: [list, watch, patch] }
- { apiGroups: [autoscaler.internal], resources: [federatedhorizontalpodautoscalers/status], verbs: [update] }
- { apiGroups: [apps], resources: [controllerrevisions], verbs: [get, create, delete] }
- { apiGroups: [""], resources: [events], verbs: [create, patch] }
{{- end }}

{{- define "autoscaler.federation.rules" }}
- { apiGroups: [""], resources: [secrets], verbs: [list, watch] }
- { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
- { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [autoscaler-federate], verbs: [get, update] }
{{- end }}

{{- if .Values.federation.enabled }}
{{- $this := dict "root" $ "component" "federation" "args" (list "federate" (print "--namespace=" .Release.Namespace)) }}
{{- $roles := dict "clusterRules" (include "autoscaler.federation.clusterRules" .) "rules" (include "autoscaler.federation.rules" .) }}
{{- include "autoscaler.controller" (merge $roles $this) }}
{{- end }}
