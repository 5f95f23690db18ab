{{/* Each takes a dict of `root`, the chart's context, and `component`. */}}

{{- define "autoscaler.name" -}}
{{ .root.Release.Name | trunc 52 | trimSuffix "-" }}-{{ .component }}
{{- end }}

{{- define "autoscaler.selector" -}}
{{ dict "app.kubernetes.io/name" "autoscaler" "app.kubernetes.io/instance" .root.Release.Name "app.kubernetes.io/component" .component | toJson }}
{{- end }}

{{/* With `clusterScoped`, the name holds the namespace, so that releases of one name do not clash. `labels` adds labels. */}}
{{- define "autoscaler.metadata" -}}
{{- if .clusterScoped -}}
name: {{ .root.Release.Namespace }}.{{ include "autoscaler.name" . }}
{{- else -}}
name: {{ include "autoscaler.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
labels: {{ merge (include "autoscaler.selector" . | fromJson) (.labels | default dict) | toJson }}
{{- end }}
