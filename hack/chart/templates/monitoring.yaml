{{- if .Values.monitoring.enabled }}
{{- $metadata := include "autoscaler.metadata" (dict "root" $ "component" "monitoring" "labels" .Values.monitoring.labels) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: autoscaler, app.kubernetes.io/instance: {{ quote .Release.Name }} }
  podMetricsEndpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata | nindent 2 }}
spec:
  groups:
    {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
    {{- if (get $.Values (trimPrefix "autoscaler-" .name)).enabled }}
    {{- toYaml (list .) | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
